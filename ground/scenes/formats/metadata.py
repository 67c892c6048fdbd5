"""What a raster's tags, ENVI header and product files say of its bands and of the sun."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from orbayes.ground.scenes.formats.envi import envi_header, envi_list, files_of
from orbayes.ground.scenes.formats.stored import text_in
from orbayes.ground.scenes.wavelengths import band_name, bands_at
from orbayes.shared.errors import FileFormatError
from orbayes.shared.files import read_at_most
from orbayes.shared.formats.description import Band

Tags = Mapping[str, str]

_SUN_TAG = re.compile(r"(?:mean)?(?:sun|solar)(?:angle)?(elevation|zenith)(?:angle)?")
_BAND_FILE = re.compile(r"(?i)(?:^|[_.-])(B\d\d?A?|red|green|blue|nir)(_\d+m)?$")
_SENTINEL2_BANDS = ("01", "02", "03", "04", "05", "06", "07", "08", "8A", "09", "10", "11", "12")
_SENTINEL2_COUNTS = 10_000.0  # for a reflectance of 1, in every product so far
_MAX_PRODUCT_FILE_BYTES = 2**26


def bands_of(dataset: Any) -> list[Band]:
    """Wavelengths, scales and bad-band flags, from an ENVI header, band tags or GDAL's imagery domain."""
    header = envi_header(dataset)
    tags = [_lowered(dataset.tags(band) | dataset.tags(band, "IMAGERY")) for band in dataset.indexes]

    def numbers(key: str) -> list[float]:
        try:
            texts = envi_list(header[key]) if key in header else [band[key] for band in tags]
            return [float(text) for text in texts if text]
        except (KeyError, ValueError):
            return []

    if numbers("wavelength"):
        unit = header.get("wavelength_units") or tags[0].get("wavelength_units", "")
        bands = bands_at(numbers("wavelength"), numbers("fwhm"), unit, dataset.count)
    else:
        bands = bands_at(numbers("central_wavelength_um"), numbers("fwhm_um"), "um", dataset.count)
    good = numbers("bbl") if len(numbers("bbl")) == dataset.count else [1.0] * dataset.count
    common, scales = _lowered(dataset.tags()) | _sentinel2_tags(dataset), []
    for own, name, gain, offset in zip(
        tags, dataset.descriptions, dataset.scales, dataset.offsets, strict=True
    ):
        # Tags outlive a conversion that turns them into GDAL's own scale, which therefore comes first.
        by_tags = gain in (0, 1) and dataset.driver != "ENVI"
        scales.append(
            _by_tags({**header, **common, **own}, name or "", offset) if by_tags else (gain, offset)
        )
    if dataset.driver == "ENVI" or any(re.fullmatch(r"data_\w+_values", key) for key in header):
        scales = _by_header(header, dataset) or scales
    named = _BAND_FILE.search(_path_of(dataset).stem)
    in_file_name = named[1] if named and dataset.count == 1 else ""
    if stated := _enmap_bands(dataset):
        bands = bands if bands[0].wavelength else stated
    if set(scales) == {(1, 0)} and "int" in dataset.dtypes[0]:
        scales = [(band.gain, band.offset) for band in stated] or _landsat_scale(dataset) or scales
    return [
        replace(band, gain=gain, offset=offset, used=flag != 0, name=band_name(name or in_file_name))
        for band, (gain, offset), flag, name in zip(bands, scales, good, dataset.descriptions, strict=True)
    ]


def nodata_of(dataset: Any) -> list[float]:
    """Each band's own, or else that of the ENVI header beside a TIFF, or NaN."""
    stated = _number(envi_header(dataset).get("data_ignore_value", "").strip("{}"))
    return [stated if value is None else value for value in dataset.nodatavals]


def exposure_time_of(dataset: Any) -> float | None:
    """In milliseconds, from the header's `exposure time` or a tag of that name."""
    tags = {key.lower(): value for key, value in (envi_header(dataset) | dataset.tags()).items()}
    time = _number(tags.get("exposure_time", "").strip("{}"))
    return time if 0 < time < 1e9 else None


def sun_elevation_in(attributes: Mapping[str, Any]) -> float | None:
    """Degrees above the horizon, from a tag such as `SUN_ELEVATION` or `Sun_zenith_angle`."""
    for key in attributes:
        if match := _SUN_TAG.fullmatch(re.sub("[^a-z]", "", re.split("[.#:]", key.lower())[-1])):
            angle = _number(text_in(attributes, key).strip("{}"))
            elevation = angle if match[1] == "elevation" else 90 - angle
            if -90 <= elevation <= 90:
                return elevation
    return None


def sun_elevation_of(dataset: Any) -> float | None:
    """From a raster's header or tags, or the metadata file of its Landsat, EnMAP or Sentinel-2 product."""
    tags = envi_header(dataset) | dataset.tags() | dataset.tags(1)
    if (elevation := sun_elevation_in(tags)) is not None:
        return elevation
    path = _path_of(dataset)
    granules = [folder / "MTD_TL.xml" for folder in path.parents if folder.parent.name == "GRANULE"]
    for file, key, pattern in (
        (_landsat_file(path), "sun_elevation", r"SUN_ELEVATION *= *(\S+)"),
        (_enmap_file(path), "sun_elevation", r"<sunElevationAngle>.*?<center[^>]*>([^<]+)"),
        *((file, "sun_zenith", r"<Mean_Sun_Angle>.*?<ZENITH_ANGLE[^>]*>([^<]+)") for file in granules),
    ):
        if match := re.search(pattern, _product_text(file), re.DOTALL):
            return sun_elevation_in({key: match[1]})
    return None


def _by_header(header: Tags, dataset: Any) -> list[tuple[float, float]]:
    """ENVI's gains and offsets, with the meaning that the flight core gives them."""

    def listed(key: str, default: Any) -> Any:
        values = [_number(item) for item in envi_list(header.get(key, "")) if item]
        if values and (len(values) not in (1, dataset.count) or not all(map(math.isfinite, values))):
            raise FileFormatError(
                f"The header of {_path_of(dataset)} has `{key.replace('_', ' ')} = {header[key][:40]}`. "
                f"Give a number for each of its {dataset.count} bands."
            )
        return values * (dataset.count // len(values)) if values else default

    if "data_reflectance_gain_values" in header or "data_reflectance_offset_values" in header:
        gains = listed("data_reflectance_gain_values", [1.0] * dataset.count)
        offsets = listed("data_reflectance_offset_values", [0.0] * dataset.count)
    else:
        gains = listed("data_gain_values", dataset.scales)
        offsets = listed("data_offset_values", dataset.offsets)
    divisor = listed("reflectance_scale_factor", [1.0])[0] or 1.0
    return [((gain or 1.0) / divisor, offset / divisor) for gain, offset in zip(gains, offsets, strict=True)]


def _by_tags(tags: Tags, name: str, offset: float) -> tuple[float, float]:
    """Sentinel-2's reflectance is (count + offset) / quantification value."""

    def first(*keys: str) -> float | None:
        return next((value for key in keys if math.isfinite(value := _number(tags.get(key, "")))), None)

    if tags.get("bandname", "B")[:1] != "B":  # a layer such as SCL or AOT
        return 1.0, offset
    ends = ("", f"_{name.lower()}")
    added = first(*(f"{kind}_add_offset{end}" for kind in ("boa", "radio") for end in ends))
    divisor = first(*(f"{kind}quantification_value" for kind in ("boa_", "l2a_boa_", "")))
    divisor = divisor or first("reflectance_scale_factor") or (1.0 if added is None else _SENTINEL2_COUNTS)
    return 1 / divisor, (offset if added is None else added) / divisor


def _sentinel2_tags(dataset: Any) -> dict[str, str]:
    """For a band's file in a .SAFE folder, which has no tags, those that GDAL gives the whole product."""
    path = _path_of(dataset)
    band = re.search(r"_B(0[1-9]|1[0-2]|8A)(_\d0m)?$", path.stem)
    if not band or path.suffix.lower() != ".jp2":
        return {}
    products = [folder.parent for folder in path.parents if folder.name == "GRANULE"]
    text = "".join(_product_text(file) for folder in products for file in folder.glob("MTD_MSIL*.xml"))
    own = rf'\w+_ADD_OFFSET(?= band_id="{_SENTINEL2_BANDS.index(band[1])}")'
    return _lowered(dict(re.findall(rf"<(\w*QUANTIFICATION_VALUE|{own})\b[^>]*>([^<]+)", text)))


def _enmap_bands(dataset: Any) -> list[Band]:
    """With the gains and offsets of this one product. Level 1B has a file for each spectrometer."""
    path = _path_of(dataset)
    if not (text := _product_text(_enmap_file(path))):
        return []
    try:
        listed = ElementTree.fromstring(text).findall(".//{*}bandCharacterisation/{*}bandID")
        tags = ("wavelengthCenterOfBand", "FWHMOfBand", "GainOfBand", "OffsetOfBand")
        rows = [[float(band.findtext(f"{{*}}{tag}", "")) for tag in tags] for band in listed]
    except (ElementTree.ParseError, ValueError) as error:
        raise FileFormatError(
            f"The bands in {_enmap_file(path)} cannot be read ({error}). Copy it again."
        ) from error
    bands = [Band(centre, width, gain, offset) for centre, width, gain, offset in rows]
    if re.search("_(VNIR|SWIR)", path.stem):
        bands = bands[: dataset.count] if "_VNIR" in path.stem else bands[-dataset.count :]
    return bands if len(bands) == dataset.count else []


def _enmap_file(path: Path) -> Path:
    names = (path.stem.partition("-SPECTRAL_IMAGE")[0] + f"-METADATA.{suffix}" for suffix in ("XML", "xml"))
    return max(map(path.with_name, names), key=Path.is_file)


def _landsat_scale(dataset: Any) -> list[tuple[float, float]]:
    """Of a band's file. The metadata of level 2 lists its own factors before those of level 1."""
    path = _path_of(dataset)
    if dataset.count > 1 or not (band := re.search(r"(?:_SR|_T[12]|_RT)_B(\d+)$", path.stem)):
        return []
    text = _product_text(_landsat_file(path))
    gain, offset = (
        re.search(rf"REFLECTANCE_{kind}_BAND_{band[1]} *= *(\S+)", text) for kind in ("MULT", "ADD")
    )
    return [(_number(gain[1]), _number(offset[1]))] if gain and offset and _number(gain[1]) > 0 else []


def _landsat_file(path: Path) -> Path:
    return path.with_name("_".join([*path.stem.split("_")[:7], "MTL.txt"]))


def _path_of(dataset: Any) -> Path:
    return next(iter(files_of(dataset)), Path(dataset.name)).absolute()


def _product_text(path: Path) -> str:
    content = read_at_most(path, _MAX_PRODUCT_FILE_BYTES, "metadata file") if path.is_file() else b""
    return content.decode("latin-1")


def _lowered(tags: Tags) -> dict[str, str]:
    return {key.lower(): value for key, value in tags.items()}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
