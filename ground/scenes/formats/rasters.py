"""Whatever GDAL opens."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window as RasterWindow

from orbayes.ground.scenes.formats.envi import files_of, open_raw
from orbayes.ground.scenes.formats.metadata import bands_of, exposure_time_of, nodata_of, sun_elevation_of
from orbayes.ground.scenes.formats.reader import Reader, check_real
from orbayes.ground.scenes.grid import Grid, Window, window_shape
from orbayes.shared.errors import FileFormatError
from orbayes.shared.formats import envi
from orbayes.shared.navigation.placing import navigation_beside, place_capture

# GDAL's own default, a twentieth of the machine's memory, would fill with blocks that are never read again.
GDAL_CACHE_BYTES = 48 * 2**20
_STRIP_ROWS, _MOST_STRIPS = 4, 16
_ONE_PIXEL = {"samples": 1, "lines": 1, "header offset": 0, "data type": 5, "interleave": "bip"}


@contextmanager
def gdal(name: object) -> Iterator[None]:
    """Call GDAL with a bounded cache, and turn its failures into ours."""
    try:
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            warnings.simplefilter("ignore", NodataShadowWarning)
            yield
    except RasterioError as error:
        raise FileFormatError(
            f"Cannot read {name}. {_explain(name, str(error.__cause__ or error))}"
        ) from error


def open_dataset(name: str | Path) -> Any:
    with gdal(name):
        if (dataset := open_raw(Path(name))) is not None:
            return dataset
        dataset = rasterio.open(name)
        if dataset.driver == "ENVI" and Path(name).is_file() and not envi.header_of(Path(name)):
            raise FileFormatError(
                f"{name} is not what the ENVI header beside it describes. Name the data file."
            )
        if dataset.driver != "netCDF" or not dataset.transform.is_identity:
            return dataset
        # With no coordinates to go by, GDAL would turn the rows upside down.
        with dataset, rasterio.Env(GDAL_NETCDF_BOTTOMUP="NO"):
            return rasterio.open(name)


@contextmanager
def one_pixel(header: bytes, bands: int) -> Iterator[Any]:
    """The dataset of one pixel under an ENVI header, which then means what it means in any other scene."""
    entries = envi.header_entries(header) | _ONE_PIXEL | {"bands": bands}
    text = "".join(f"{key} = {value}\n" for key, value in entries.items() if key != "geo points")
    with TemporaryDirectory() as folder:
        Path(folder, "capture.img").write_bytes(bytes(8 * bands))
        Path(folder, "capture.hdr").write_bytes(f"ENVI\n{text}".encode("latin-1", errors="replace"))
        with open_dataset(Path(folder, "capture.img")) as dataset:
            yield dataset


def grid_in_header(lines: bytes, rows: int, columns: int) -> Grid:
    """Where a header's georeferencing lines put a scene. It has no transform if GDAL can read none."""
    with suppress(FileFormatError), one_pixel(lines.decode(errors="replace").encode(), 1) as dataset:
        placed = Grid.of(dataset)
        return Grid(rows, columns, placed.transform, placed.crs)
    return Grid(rows, columns)


class RasterReader(Reader):
    """The bands of a rasterio dataset, less an alpha band, which is a mask."""

    def __init__(self, dataset: Any, name: str) -> None:
        self.dataset = dataset
        self.name = name
        with gdal(name):
            for dtype in set(dataset.dtypes):
                check_real(name, dtype)
            self.grid = Grid.of(dataset)
            self.files = files_of(dataset)
            self._alpha = _alpha_band(dataset)
            self._indexes = [index for index in dataset.indexes if index != self._alpha]
            self.bands = self._own(bands_of(dataset))
            self.sun_elevation, self.exposure_time = sun_elevation_of(dataset), exposure_time_of(dataset)
            self.dtype = np.result_type(*set(self._own(dataset.dtypes)))
            self.nodata = self._own(nodata_of(dataset))
            self.block = dataset.block_shapes[0]
            flags = dataset.mask_flag_enums
            # A band with a mask of its own has no flag. A no-data colour is per dataset, like a shared mask.
            self._masks_by_band = not all(flags)
            shared = MaskFlags.per_dataset in flags[0] and MaskFlags.alpha not in flags[0]
            self.has_mask = self._alpha is not None or shared or self._masks_by_band
            # Only raw files are quicker to read a pixel at a time: the others pass through a cache of bands.
            self._by_pixel = dataset.driver == "ENVI" and dataset.interleaving == Interleaving.pixel
            self._one_type = len(set(dataset.dtypes)) == 1
        if dataset.driver == "ENVI" and (header := envi.header_of(self.files[0])):
            navigation = navigation_beside(header)
            placing = place_capture(envi.header_bytes(header), self.grid.shape, navigation)
            self.grid, self.warnings = self.grid.placed_by(placing.places, placing.camera), placing.warnings
            self.files = [*self.files, *filter(None, [navigation])]
            self.sun_elevation = self.sun_elevation or placing.sun_elevation

    def read(self, window: Window, bands: Sequence[int]) -> NDArray:
        area = RasterWindow.from_slices(*window)
        if self._by_pixel:
            planes = np.empty((*window_shape(window), len(bands)), self.dtype).transpose(2, 0, 1)
        else:
            planes = np.empty((len(bands), *window_shape(window)), self.dtype)
        with gdal(self.name):
            if self._one_type:
                self.dataset.read([self._indexes[band] for band in bands], out=planes, window=area)
            else:
                for plane, band in zip(planes, bands, strict=True):
                    plane[...] = self.dataset.read(self._indexes[band], window=area)
        return planes.transpose(1, 2, 0)

    def masked(self, window: Window, bands: Sequence[int]) -> NDArray[np.bool_]:
        if not self.has_mask:
            return super().masked(window, bands)
        area = RasterWindow.from_slices(*window)
        with gdal(self.name):
            if self._alpha is not None:
                return self.dataset.read(self._alpha, window=area)[..., None] == 0
            indexes = [self._indexes[band] for band in bands] if self._masks_by_band else [1]
            return self.dataset.read_masks(indexes, window=area).transpose(1, 2, 0) == 0

    def close(self) -> None:
        self.dataset.close()

    def _own(self, values: Sequence[Any]) -> list[Any]:
        return [values[index - 1] for index in self._indexes]


def _alpha_band(dataset: Any) -> int | None:
    """The last band's number, if it is transparency.

    GDAL calls the fourth of four byte bands alpha unless told otherwise, and it is often near infrared.
    Real transparency is nearly all on or off.
    """
    if dataset.count < 2 or dataset.colorinterp[-1] != ColorInterp.alpha:
        return None
    # Strips from all over the tile, since much of it may be empty, or saturated under cloud.
    tops = np.random.default_rng(0).permutation(range(0, dataset.height, _STRIP_ROWS)).tolist()
    strips = (
        dataset.read(
            dataset.count, window=((top, min(top + _STRIP_ROWS, dataset.height)), (0, dataset.width))
        )
        for top in tops
    )
    shown = list(islice((strip[strip > 0] for strip in strips if strip.any()), _MOST_STRIPS))
    if not shown:
        return dataset.count
    visible = np.concatenate(shown)
    return dataset.count if np.mean(visible == visible.max()) > 0.5 else None


def _explain(name: object, message: str) -> str:
    if "Spectral Library" in message:
        return "It is an ENVI spectral library: a list of spectra, not a scene. Give an image."
    if re.search(r"not recognized as|Invalid dataset dimensions", message):
        if Path(str(name)).is_dir():
            return "This folder holds no scene of its own. Name the files, or the folder they are in."
        return (
            "It is in no raster format that GDAL knows, nor a MATLAB, HDF5 or NumPy file. "
            "Raw data needs its ENVI header (.hdr) beside it."
        )
    if "statistics file" in message:
        return "It is an ENVI statistics file, not a scene. Give the data file or its header."
    return f"GDAL says: {message.strip().rstrip('.')}. Check that the file is whole."
