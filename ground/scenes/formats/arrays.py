"""Plain arrays as scenes: which one of a file's, and which axis is which."""

import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.formats import conventions, prisma
from orbayes.ground.scenes.formats.metadata import sun_elevation_in
from orbayes.ground.scenes.formats.placement import LATITUDE_NAMES, place
from orbayes.ground.scenes.formats.reader import Reader, check_real, find_variable
from orbayes.ground.scenes.formats.stack import StackReader
from orbayes.ground.scenes.formats.stored import Container, StoredArray, last_name, readable
from orbayes.ground.scenes.grid import Window, window_shape
from orbayes.shared.errors import FileFormatError, OrbayesError

# A part of a scene: one band, such as B8A or Lt_400, or one spectrometer's cube, such as rhot_blue.
_SPECTROMETERS = ("blue", "red", "vnir", "swir")
_PART = re.compile(
    r"((?:.*/)?(?:band|b|sr_b|l[tw]|rrs|rho[a-z]*|reflectance|radiance))_?"
    rf"(?:(\d+)(a?)|({'|'.join(_SPECTROMETERS)}))",
    re.IGNORECASE,
)
_QUALITY = re.compile("(?i)uncert|_unc$|qual|mask|flag")


@dataclass(frozen=True)
class Wanted:
    """Which part of a file to read. Labels and masks are `flat`: they have no bands."""

    variable: str | None = None
    index: int | None = None
    band_axis: int | None = None
    flat: bool = False


def choose_arrays(name: str, arrays: Mapping[str, StoredArray], wanted: Wanted) -> list[str]:
    """The array that is asked for; else the only one shaped as a scene or labels, or those of its bands."""
    flag = "--label-variable" if wanted.flat else "--variable"
    listing = ", ".join(f"{key} {array.shape}" for key, array in list(arrays.items())[:12]) or "no numbers"
    listing += ", ..." * (len(arrays) > 12)
    families = {} if wanted.flat else _families(arrays)
    if wanted.variable is not None:
        if found := find_variable(wanted.variable, arrays):
            return [found]
        if found := find_variable(wanted.variable, families):
            return families[found]
        raise OrbayesError(f"{name} has no array {wanted.variable!r}. It holds {listing}.")
    axes = {key: sum(length > 1 for length in array.shape) for key, array in arrays.items()}
    fitting = [key for key in arrays if (axes[key] == 2 if wanted.flat else axes[key] in (3, 4))]
    if not wanted.flat:
        neon = [key for key in fitting if last_name(key) == "Reflectance_Data"]
        if parts := neon[:1] or prisma.cubes_among(fitting):
            return parts
        fitting = [key for key in fitting if not _QUALITY.search(last_name(key))]
    families = {start: keys for start, keys in families.items() if not fitting or keys[0] in fitting}
    joined = {key for keys in families.values() for key in keys}
    choices = {key: [key] for key in fitting if key not in joined} | families
    if len(choices) == 1 or len(arrays) == 1:
        return next(iter(choices.values()), list(arrays))
    if choices:
        listing = ", ".join(f"{key} {arrays[keys[0]].shape}" for key, keys in list(choices.items())[:12])
        raise OrbayesError(f"{name} holds several arrays that fit: {listing}. Choose one with {flag}.")
    kind = "map of rows and columns" if wanted.flat else "cube of rows, columns and bands"
    raise OrbayesError(
        f"{name} holds no {kind}. It holds {listing}. Name one with {flag}"
        + ("." if wanted.flat else ", and repeat that to join several as bands.")
    )


def _families(arrays: Mapping[str, StoredArray]) -> dict[str, list[str]]:
    """The arrays that are parts of one scene, in order, under the start of their names."""

    def position(match: re.Match[str]) -> tuple[int, str]:
        return (int(match[2]), match[3]) if match[2] else (_SPECTROMETERS.index(match[4].lower()), "")

    found: dict[str, list[str]] = {}
    for match in sorted(filter(None, map(_PART.fullmatch, arrays)), key=position):
        if len(arrays[match[0]].shape) > 1:
            found.setdefault(match[1], []).append(match[0])
    return {start: keys for start, keys in found.items() if len(keys) > 1}


class ArrayReader(Reader):
    """(rows, columns), (rows, columns, bands) or one date of a series of either."""

    def __init__(self, name: str, key: str, file: Container, wanted: Wanted) -> None:
        array = file.arrays[key]
        check_real(name, array.dtype)
        if len(array.shape) not in (2, 3, 4) or 0 in array.shape:
            raise FileFormatError(
                f"{name} has shape {array.shape}. Expected (rows, columns), (rows, columns, bands) "
                "or (dates, rows, columns, bands)."
            )
        self.name = name
        self._array = array
        self._close = file.close
        # Dates of one quantity may be taken as bands.
        date_axis = None if wanted.band_axis is not None and len(array.shape) == 3 else array.date_axis
        self._date = _date(name, array.shape, date_axis, wanted)
        *pixel_axes, band_axis = _axes(key, file, date_axis, wanted)
        self._placement = place(name, key, file, (pixel_axes[0], pixel_axes[1]))
        self._axes, self.grid = (*self._placement.axes, band_axis), self._placement.grid
        rows, columns, count = ((*array.shape, 1)[axis] for axis in self._axes)
        self._encoding = conventions.Encoding.of(array, file)
        self.dtype, self.has_mask = self._encoding.dtype, self._encoding.has_invalid
        bands = dict(enumerate(conventions.bands_of(key, file, count)))
        if prisma.is_cube(key):
            bands = prisma.bands_of(key, file.attributes, count)
        self._in_array, self.bands = list(bands), list(bands.values())
        self.nodata = [self._encoding.nodata] * len(bands)
        self.sun_elevation = sun_elevation_in(ChainMap(array.attributes, file.attributes))  # type: ignore[arg-type]
        if array.chunks:
            self.block = array.chunks[self._axes[0]], array.chunks[self._axes[1]]
        else:
            self.block = (min(rows, 1024), 1) if array.column_major else (1, columns)

    def read(self, window: Window, bands: Sequence[int]) -> NDArray:
        bands = [self._in_array[band] for band in bands]
        first, last = min(bands), max(bands)
        if self._placement.south_first:
            window = slice(self.grid.rows - window[0].stop, self.grid.rows - window[0].start), window[1]
        parts = dict(zip(self._axes, (*window, slice(first, last + 1)), strict=True))
        key = (parts.get(axis, slice(self._date, self._date + 1)) for axis in range(len(self._array.shape)))
        with readable(self.name):
            values = self._array.fetch(tuple(key))
        values = np.moveaxis(values[..., None], self._axes, (-3, -2, -1)).reshape(*window_shape(window), -1)
        if list(bands) != list(range(first, last + 1)):
            values = np.take(values, np.subtract(bands, first), axis=-1)
        if self._placement.south_first:
            return values[::-1].astype(self.dtype)
        return values.astype(self.dtype, copy=False)

    def masked(self, window: Window, bands: Sequence[int]) -> NDArray[np.bool_]:
        if not self.has_mask:
            return super().masked(window, bands)
        return self._encoding.invalid(self.read(window, bands))

    def close(self) -> None:
        self._close()


def read_from(path: Path, file: Container, wanted: Wanted) -> Reader:
    keys = choose_arrays(str(path), file.arrays, wanted)
    readers = [ArrayReader(str(path), key, file, wanted) for key in keys]
    reader = readers[0] if len(readers) == 1 else StackReader(readers)
    reader.name, reader.files = str(path), [path]
    return reader


def _date(name: str, shape: tuple[int, ...], axis: int | None, wanted: Wanted) -> int:
    dates = 1 if axis is None else shape[axis]
    if wanted.index is None and dates > 1:
        raise OrbayesError(
            f"{name} has shape {shape}: a series of {dates} dates. "
            f"Choose with --index, from 0 to {dates - 1}."
            + f" To take the dates as bands, pass --band-axis {axis}."
            * (len(shape) == 3)
        )
    if wanted.index is None or (wanted.flat and dates == 1):
        return 0
    if not 0 <= wanted.index < dates:
        held = f"dates 0 to {dates - 1}" if dates > 1 else f"shape {shape}, which is one date"
        raise OrbayesError(f"--index is {wanted.index}, but {name} has {held}.")
    return wanted.index


def _axes(key: str, file: Container, date_axis: int | None, wanted: Wanted) -> tuple[int, int, int]:
    """The axes of rows, columns and bands. That of a single band lies past the array's last."""
    array = file.arrays[key]
    axes = [axis for axis in range(len(array.shape)) if axis != date_axis]
    if len(axes) == 2:
        return axes[0], axes[1], len(array.shape)
    counts = conventions.listed_counts(key, file)
    places = [each.shape for each in file.called(LATITUDE_NAMES)]
    as_long = [axis for axis in axes if array.shape[axis] in counts]
    unplaced = [
        axis for axis in axes if tuple(array.shape[other] for other in axes if other != axis) in places
    ]
    if wanted.band_axis is not None:
        band_axis = axes[wanted.band_axis]
    elif array.band_axis is not None:
        band_axis = array.band_axis
    elif prisma.is_cube(key):
        band_axis = axes[prisma.BAND_AXIS]
    elif array.map_axes:
        band_axis = next(axis for axis in axes if axis not in array.map_axes)
    elif wanted.flat and array.shape[-3] == 1 < array.shape[-1]:
        band_axis = axes[0]
    else:
        told = [found[0] for found in (as_long, unplaced) if len(found) == 1 and not wanted.flat]
        band_axis = [*told, axes[-1]][0]
    rows, columns = (axis for axis in axes if axis != band_axis)
    return rows, columns, band_axis
