"""Maps and probability layers, whether Orbayes wrote them or another program did."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.windows import Window as RasterWindow

from orbayes.flight import NO_DATA, UNKNOWN
from orbayes.ground.maps.geotiff import RECORD_TAG
from orbayes.ground.maps.record import Kind, Record
from orbayes.ground.maps.writing import SUFFIXES
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.formats.rasters import gdal
from orbayes.ground.scenes.grid import strips
from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.formats.description import MAX_CLASSES

MAX_MAP_PIXELS = 2**30  # for a map that is held in memory; a Sentinel-2 tile at 10 m has a ninth of it
_PIXELS_AT_ONCE = 2**22
_area = RasterWindow.from_slices


@dataclass(frozen=True)
class StoredLayer:
    """A raster on disk. Its record is None if another program wrote it."""

    path: Path
    grid: Grid
    bands: int
    dtype: np.dtype
    nodata: float | None
    record: Record | None
    tile_rows: int = 1

    def strips(self, first_row: int = 0) -> Iterator[tuple[slice, NDArray]]:
        """Its rows and their (rows, columns, bands) values, a few megabytes at a time."""
        rest = slice(first_row, self.grid.rows), self.grid.whole[1]
        height = _PIXELS_AT_ONCE // (self.grid.columns * self.bands)
        # A tile is decompressed for each strip that cuts it, so strips end with the tiles if memory allows.
        height = min(max(height // self.tile_rows, 1) * self.tile_rows, 4 * height)
        return ((window[0], self._read(window)) for window in strips(rest, height))

    def _read(self, window: Window) -> NDArray:
        if _is_npy(self.path):
            return np.array(np.atleast_3d(np.load(self.path, mmap_mode="r"))[window])
        with _opened(self.path) as dataset:
            return np.moveaxis(dataset.read(window=_area(*window)), 0, -1)

    def known(self, window: Window) -> NDArray[np.float32]:
        """The (rows, columns, bands) values in a window, with NaN where it is unknown or lacks data."""
        values, unknown = self._read(window).astype(np.float32, copy=False), self._unknown(window)
        if unknown is None and self.record and self.record.unknown is not None:
            raise OrbayesError(
                f"The map of {self.path} has unknown pixels, but this file does not say which. "
                "Classify its scene again."
            )
        values[(values == self.nodata).all(axis=-1) | (False if unknown is None else unknown)] = np.nan
        return values

    def _unknown(self, window: Window) -> NDArray[np.bool_] | None:
        """By a GeoTIFF's mask, or the array in which a ``.npy`` file ends."""
        if not _is_npy(self.path):
            with _opened(self.path) as dataset:
                has_mask = MaskFlags.per_dataset in dataset.mask_flag_enums[0]
                return dataset.read_masks(1, window=_area(*window)) == 0 if has_mask else None
        values = np.load(self.path, mmap_mode="r")
        with self.path.open("rb") as file, suppress(ValueError, EOFError):
            file.seek(values.offset + values.nbytes)
            np.lib.format.read_array(file)
            np.lib.format.read_magic(file)
            if np.lib.format.read_array_header_1_0(file) == (self.grid.shape, False, np.dtype(bool)):
                return np.memmap(self.path, bool, "r", file.tell(), self.grid.shape)[window]
        return None


@dataclass(frozen=True)
class ClassMap:
    """A whole map as indices into `ids`, or NO_DATA or UNKNOWN."""

    layer: StoredLayer
    ids: tuple[int, ...]
    indices: NDArray[np.uint8]


def open_layer(path: Path) -> StoredLayer:
    path = Path(path)
    if not path.is_file():
        found = "a folder" if path.is_dir() else "nothing"
        raise OrbayesError(f"There is {found} at {path}. Name a map or layer file (.tif or .npy).")
    if _is_npy(path):
        return _open_npy(path)
    with _opened(path) as dataset:
        text = dataset.tags().get(RECORD_TAG)
        record = Record.from_text(text, path) if text else None
        dtype, tile_rows = np.dtype(dataset.dtypes[0]), dataset.block_shapes[0][0]
        return StoredLayer(path, Grid.of(dataset), dataset.count, dtype, dataset.nodata, record, tile_rows)


def files_in(folder: Path, kind: Kind) -> dict[str, Path]:
    """The files of one kind in a folder of maps, by the name of their scene."""
    found = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            record = open_layer(path).record
            if record is None or record.kind == kind:
                found[path.stem.removesuffix(f".{kind}")] = path
    return found


def read_map(path: Path, nodata: float | None = None) -> ClassMap:
    """Read a map of class ids. `nodata` serves a file that declares none."""
    layer = open_layer(path)
    if layer.bands != 1 or (layer.record and layer.record.kind != "map"):
        found = layer.record.kind if layer.record else f"{layer.bands} bands"
        raise OrbayesError(f"{path} holds {found}, but a map is one band of class ids. Check the path.")
    if layer.grid.rows * layer.grid.columns > MAX_MAP_PIXELS:
        raise OrbayesError(f"{path} has more than {MAX_MAP_PIXELS:,} pixels. Assess it tile by tile.")
    nodata = nodata if layer.nodata is None else layer.nodata
    unknown = layer.record.unknown if layer.record else None
    ids = {entry.id for entry in layer.record.classes} if layer.record else set()
    for _, values in layer.strips():
        found_values = np.unique(values)
        found_values = found_values[np.isfinite(found_values) & (found_values != nodata)]
        ids |= {int(value) for value in found_values[: MAX_CLASSES + 2]} - {unknown}
        if (found_values != np.rint(found_values)).any() or len(ids) > MAX_CLASSES:
            raise OrbayesError(
                f"{path} holds fractions or more than {MAX_CLASSES} different values, but a map holds "
                "class ids. Check that it is not a scene or a confidence layer."
            )
    ascending = np.array(sorted(ids), np.int64)
    indices = np.empty(layer.grid.shape, np.uint8)
    for rows, strip in layer.strips():
        values = strip[..., 0]
        indices[rows] = np.searchsorted(ascending, values)
        indices[rows][~np.isfinite(values) | (values == nodata)] = NO_DATA
        if unknown is not None:
            indices[rows][values == unknown] = UNKNOWN
    return ClassMap(layer, tuple(ascending.tolist()), indices)


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _open_npy(path: Path) -> StoredLayer:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
        with path.open("rb") as file:
            file.seek(array.offset + array.nbytes)
            following = np.lib.format.read_array(file) if file.peek(1) else None
    except (ValueError, EOFError) as error:
        raise FileFormatError(
            f"{path} is not a whole NumPy array of numbers ({error}). Save it again."
        ) from error
    if array.ndim not in (2, 3) or array.dtype.kind not in "buif" or not array.size:
        raise OrbayesError(
            f"{path} holds {array.dtype} of shape {array.shape}. A map is (rows, columns) numbers, "
            "and probabilities are (rows, columns, classes)."
        )
    record = None
    if following is not None and following.dtype.kind == "S":
        record = Record.from_text(following.tobytes().decode(errors="replace"), path)
    rows, columns, bands = np.atleast_3d(array).shape
    nodata = record.nodata if record and record.kind == "map" else None
    return StoredLayer(path, Grid(rows, columns), bands, array.dtype, nodata, record)


@contextmanager
def _opened(path: Path) -> Iterator[rasterio.DatasetReader]:
    with gdal(path), rasterio.open(path) as dataset:
        if not dataset.count:
            raise FileFormatError(f"{path} holds no raster of its own. Save the map as .tif or .npy.")
        yield dataset
