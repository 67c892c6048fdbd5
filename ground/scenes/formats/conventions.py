"""What an array's attributes say of its values: the netCDF and CF conventions, and NEON's.

No library gives stored values together with all of these. GDAL takes the last two axes for the map and
only one missing value; xarray leaves out the valid range and the default fill.
"""

import math
import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.formats.stored import (
    Attributes,
    Container,
    StoredArray,
    last_name,
    numbers_in,
    text_in,
)
from orbayes.ground.scenes.wavelengths import band_name, bands_at, unit_length
from orbayes.shared.formats.description import Band

_CENTRES = "(?!good)(.*_)?wavelengths?(_3d)?|wl|wvl|lambda"
_WIDTHS = "fwhm|.*_bandpass"
_NAMED_BY_WAVELENGTH = re.compile(r"(?i)(?:l[tw]|rrs|rho[a-z]*|r[a-z]+nce)_?([3-9]\d\d|[12]\d{3})")
_NODATA_NAMES = ("_FillValue", "Data_Ignore_Value", "data_ignore_value", "missing_value", "nodata")
# What netCDF leaves where nothing was written (netcdf.h, NC_FILL_*). Bytes use their whole range.
_DEFAULT_FILL = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


@dataclass(frozen=True)
class Encoding:
    """The type of an array's values, its no-data value or NaN, and which other values are no measurements."""

    dtype: np.dtype
    nodata: float
    missing: tuple[float, ...]
    valid_range: tuple[float, float]

    @classmethod
    def of(cls, array: StoredArray, file: Container) -> "Encoding":
        attributes = array.attributes
        dtype = np.dtype(np.uint8) if array.dtype == bool else array.dtype.newbyteorder("=")
        unsigned = dtype.kind == "i" and text_in(attributes, "_Unsigned").lower() == "true"

        def stored(name: str) -> list[float]:
            values = numbers_in(attributes, name)
            return [value % 2 ** (8 * dtype.itemsize) for value in values] if unsigned else values

        missing = [value for name in _NODATA_NAMES for value in stored(name) if not math.isnan(value)]
        nodata = missing[0] if missing else math.nan
        if file.is_netcdf and "_FillValue" not in attributes and not unsigned and dtype.itemsize > 1:
            missing.append(_DEFAULT_FILL.get(dtype.str[1:], nodata))

        def limit(name: str, end: int, default: float) -> float:
            name = "valid_range" if len(stored("valid_range")) == 2 else name
            if not stored(name):
                return default
            # Limits have the type of the stored values, so fractions on whole numbers are physical values.
            if dtype.kind == "f" or np.ravel(attributes[name]).dtype.kind != "f":
                return stored(name)[end]
            gains, offsets = _packing(array)
            return float(np.round((numbers_in(attributes, name)[end] - offsets[0]) / gains[0]))

        low, high = sorted((limit("valid_min", 0, -math.inf), limit("valid_max", -1, math.inf)))
        dtype = np.dtype(f"u{dtype.itemsize}") if unsigned else dtype
        return cls(dtype, nodata, tuple(value for value in missing if value != nodata), (low, high))

    @property
    def has_invalid(self) -> bool:
        return bool(self.missing) or self.valid_range != (-math.inf, math.inf)

    def invalid(self, values: NDArray) -> NDArray[np.bool_]:
        with np.errstate(over="ignore"):
            found = (values < self.valid_range[0]) | (values > self.valid_range[1])
            for value in self.missing:
                found |= values == value
        return found


def unpacked(array: StoredArray, part: tuple[slice, ...] | None = None) -> NDArray[np.float64]:
    """The physical values of a whole array, or of a part."""
    gains, offsets = _packing(array)
    return np.asarray(array.fetch(part or (slice(None),) * len(array.shape)), float) * gains[0] + offsets[0]


def listed_counts(key: str, file: Container) -> set[int]:
    """The lengths of the lists of wavelengths that an array may have."""
    return {len(values) for values, _ in _lists(key, file, _CENTRES)}


def _lists(key: str, file: Container, names: str) -> list[tuple[list[float], str]]:
    """The attributes and arrays with one of these names, and their units. The array's own come first."""

    def among(attributes: Attributes) -> list[tuple[list[float], str]]:
        unit = text_in(attributes, "wavelength_units", "wavelengths_units", "wavelength_unit")
        found = (name for name in attributes if re.fullmatch(names, name, re.IGNORECASE))
        return [(numbers_in(attributes, name), unit) for name in found]

    # PACE's rhot_blue has the list blue_wavelength.
    part = last_name(key).rpartition("_")[2]
    keys = sorted(file.arrays, key=lambda other: not last_name(other).startswith(f"{part}_"))
    arrays = [file.arrays[other] for other in keys if re.fullmatch(names, last_name(other), re.IGNORECASE)]
    apart = [
        (unpacked(array).ravel().tolist(), text_in(array.attributes, "units", "Units"))
        for array in arrays
        if math.prod(array.shape) == max(array.shape, default=1) <= 2**16
    ]
    return [*among(file.arrays[key].attributes), *apart, *among(file.attributes)]


def bands_of(key: str, file: Container, count: int) -> list[Band]:
    def per_band(names: str) -> tuple[list[float], str]:
        return next((found for found in _lists(key, file, names) if len(found[0]) == count), ([], ""))

    array = file.arrays[key]
    (centres, unit), (widths, width_unit) = per_band(_CENTRES), per_band(_WIDTHS)
    if not centres and array.band_axis is not None:
        along = per_band(re.escape(array.axis_names[array.band_axis]))
        centres, unit = along if unit_length(along[1]) else ([], "")
    if not centres and count == 1 and (named := _NAMED_BY_WAVELENGTH.fullmatch(last_name(key))):
        centres, unit = [float(named[1])], "nm"
    of_centres, of_widths = unit_length(unit), unit_length(width_unit)
    if of_centres and of_widths:
        widths = [width * of_widths / of_centres for width in widths]
    good, (gains, offsets) = per_band("bbl|good_wavelengths")[0], _packing(array)
    return [
        replace(
            band,
            gain=gains[index % len(gains)],
            offset=offsets[index % len(offsets)],
            used=len(good) != count or good[index] != 0,
            name=band_name(last_name(key)) if count == 1 else None,
        )
        for index, band in enumerate(bands_at(centres, widths, unit, count))
    ]


def _packing(array: StoredArray) -> tuple[list[float], list[float]]:
    """Gains and offsets. NEON's `Scale_Factor` of 10,000 divides, where CF's `scale_factor` multiplies."""
    neon = [1 / factor if factor > 1 else factor for factor in numbers_in(array.attributes, "Scale_Factor")]
    gains = numbers_in(array.attributes, "scale_factor") or neon or [1.0]
    return [gain or 1.0 for gain in gains], numbers_in(array.attributes, "add_offset") or [0.0]
