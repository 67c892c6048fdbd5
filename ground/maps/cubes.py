"""Fetched raw data as a cube that any program opens."""

import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import rasterio

from orbayes.ground.maps.writing import MapFiles, is_npy, whole_raster
from orbayes.ground.scenes.formats.fetched import FetchedReader


def decode_raw(fetched: str | PathLike, out: str | PathLike, *, overwrite: bool = False) -> tuple[str, ...]:
    """Write the cube in a ``.ccsds123`` file, a row at a time, and return warnings.

    Parameters
    ----------
    out
        A ``.tif`` has the cube's place, wavelengths, gains and no-data value. A ``.npy`` has only the
        stored values, as (rows, columns, bands).

    Raises
    ------
    FileFormatError
        If the file is damaged, or uses an option of CCSDS 123 that the decoder lacks.
    """
    out = Path(out)
    MapFiles(out).check([Path(fetched)], overwrite=overwrite)
    reader = FetchedReader(Path(fetched))
    with whole_raster(out, overwrite=overwrite) as draft:
        (_write_npy if is_npy(out) else _write_geotiff)(draft, reader)
    if is_npy(out):
        return (
            *reader.warnings,
            f"{out} has no room for the cube's place, wavelengths, gains and no-data value. "
            f"To keep them, decode to .tif, or give {fetched} itself as the scene.",
        )
    return tuple(reader.warnings)


def _write_npy(path: Path, reader: FetchedReader) -> None:
    with path.open("wb") as file:
        header = {"descr": reader.dtype.str, "fortran_order": False, "shape": reader.raw.shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(row.tobytes() for row in reader.raw.rows())


def _write_geotiff(path: Path, reader: FetchedReader) -> None:
    raw, nodata = reader.raw, reader.nodata[0]
    limits = np.finfo(raw.dtype) if raw.dtype.kind == "f" else np.iinfo(raw.dtype)
    profile = {
        **reader.grid.profile,
        "count": raw.shape[2],
        "dtype": raw.dtype.name,
        "nodata": nodata
        if math.isfinite(nodata) and float(limits.min) <= nodata <= float(limits.max)
        else None,
        "photometric": "minisblack",  # or GDAL takes the fourth of four byte bands for transparency
        "blockysize": 1,
    }
    tags = {"ACQUISITION_TIME": raw.time, "TARGET": raw.target, "SUN_ELEVATION": reader.sun_elevation}
    tags["EXPOSURE_TIME"] = reader.exposure_time
    with rasterio.open(path, "w", "GTiff", **profile) as dataset:
        dataset.update_tags(**_stated(tags), LARGEST_ERROR=raw.error)
        dataset.scales = [band.gain for band in reader.bands]
        dataset.offsets = [band.offset for band in reader.bands]
        dataset.descriptions = [f"band {band + 1}" for band in raw.bands]
        for number, band in enumerate(reader.bands, 1):
            unit = band.wavelength and "Nanometers"
            spectral = {"wavelength": band.wavelength, "fwhm": band.width, "wavelength_units": unit}
            dataset.update_tags(number, **_stated(spectral), bbl=int(band.used))
        for index, row in enumerate(raw.rows()):
            dataset.write(row.T[:, None], window=((index, index + 1), (0, raw.shape[1])))


def _stated(tags: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in tags.items() if value is not None}
