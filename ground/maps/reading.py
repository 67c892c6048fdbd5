"""Maps and probability layers, whether Orbayes wrote them or another program did."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.windows import Window as RasterWindow

from orbayes.flight import NO_DATA, UNKNOWN
from orbayes.ground.maps.geotiff import RECORD_TAG, Layer
from orbayes.ground.maps.record import Kind, Record
from orbayes.ground.maps.writing import is_npy
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.formats.rasters import gdal
from orbayes.ground.scenes.grid import strips
from orbayes.shared.errors import FileFormatError, OrbayesError

MAX_MAP_PIXELS = 2**30  # for a map that is held in memory; a Sentinel-2 tile at 10 m has a ninth of it
_PIXELS_AT_ONCE = 2**22
_SUM_TOLERANCE = 0.02  # allows for probabilities stored with few digits


@dataclass(frozen=True)
class StoredLayer:
    """A raster on disk. Its record is None if another program wrote it.

    `read` gives (rows, columns, bands) values, and `unknown` the pixels that the file's mask leaves out.
    """

    path: Path
    grid: Grid
    bands: int
    dtype: np.dtype
    nodata: float | None
    record: Record | None
    read: Layer
    unknown: Layer | None
    tile_rows: int = 1

    def strips(self, first_row: int = 0) -> Iterator[tuple[slice, NDArray]]:
        """Its rows and their (rows, columns, bands) values, a few megabytes at a time."""
        rest = slice(first_row, self.grid.rows), self.grid.whole[1]
        height = _PIXELS_AT_ONCE // (self.grid.columns * self.bands)
        # A tile is decompressed for each strip that cuts it, so strips end with the tiles if memory allows.
        height = min(max(height // self.tile_rows, 1) * self.tile_rows, 4 * height)
        return ((window[0], self.read(window)) for window in strips(rest, height))


def open_layer(path: Path, kind: Kind | None = None) -> StoredLayer:
    """With a `kind`, a file that says it is of another is refused."""
    if not path.is_file():
        found = "a folder" if path.is_dir() else "nothing"
        raise OrbayesError(f"There is {found} at {path}. Name a map or layer file (.tif or .npy).")
    layer = _open_npy(path) if is_npy(path) else _open_geotiff(path)
    if kind and layer.record and layer.record.kind != kind:
        flag = "out" if kind == "map" else kind
        raise OrbayesError(
            f"{path} holds a {layer.record.kind} layer. Give the file that `classify --{flag}` writes."
        )
    return layer


def open_map(path: Path) -> StoredLayer:
    """A map of class ids that is small enough to hold."""
    layer = open_layer(path, "map")
    if layer.bands != 1:
        raise OrbayesError(
            f"{path} holds {layer.bands} bands, but a map is one band of class ids. Check the path."
        )
    if layer.grid.rows * layer.grid.columns > MAX_MAP_PIXELS:
        raise OrbayesError(f"{path} has more than {MAX_MAP_PIXELS:,} pixels. Assess it tile by tile.")
    return layer


def read_labels(layer: StoredLayer, labels_by_id: Mapping[int, int]) -> NDArray[np.uint8]:
    """A whole map as the labels that its ids stand for, or NO_DATA or UNKNOWN."""
    meaning = dict(labels_by_id)
    if layer.record and layer.record.unknown is not None:
        meaning[layer.record.unknown] = UNKNOWN
    labels = np.empty(layer.grid.shape, np.uint8)
    for rows, strip in layer.strips():
        held = np.unique(strip)
        lookup, has_data = np.full(len(held), NO_DATA, np.uint8), np.isfinite(held) & (held != layer.nodata)
        try:
            lookup[has_data] = [meaning[value] for value in held[has_data].tolist()]
        except KeyError as error:
            raise OrbayesError(
                f"{layer.path} holds the value {error}, which is none of the classes that it lists. "
                "If it was resampled, do that again with nearest neighbours."
            ) from error
        labels[rows] = lookup[np.searchsorted(held, strip[..., 0])]
    return labels


def check_probabilities(values: NDArray, path: Path) -> None:
    """Refuse (pixels, classes) values that are none."""
    sound = (values >= 0).all(axis=-1) & (np.abs(values.sum(axis=-1) - 1) <= _SUM_TOLERANCE)
    if not sound.all():
        worst = values[sound.argmin()]
        raise OrbayesError(
            f"{path} has a pixel whose values run from {worst.min():g} and sum to {worst.sum():g}. "
            "Probabilities are at least 0 and sum to 1: convert percentages or logits first."
        )


def _open_geotiff(path: Path) -> StoredLayer:
    def read(window: Window) -> NDArray:
        with _opened(path) as dataset:
            return np.moveaxis(dataset.read(window=RasterWindow.from_slices(*window)), 0, -1)

    def unknown(window: Window) -> NDArray:
        with _opened(path) as dataset:
            return dataset.read_masks(1, window=RasterWindow.from_slices(*window)) == 0

    with _opened(path) as dataset:
        text, dtype = dataset.tags().get(RECORD_TAG), np.dtype(dataset.dtypes[0])
        record = Record.from_text(text, path) if text else None
        mask = unknown if MaskFlags.per_dataset in dataset.mask_flag_enums[0] else None
        grid, tile_rows = Grid.of(dataset), dataset.block_shapes[0][0]
        return StoredLayer(path, grid, dataset.count, dtype, dataset.nodata, record, read, mask, tile_rows)


def _open_npy(path: Path) -> StoredLayer:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
        with path.open("rb") as file:
            file.seek(array.offset + array.nbytes)
            following = np.lib.format.read_array(file) if file.peek(1) else None
            mask = np.lib.format.read_array(file) if file.peek(1) else None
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

    def read(window: Window) -> NDArray:  # mapped anew, so that no page stays resident
        return np.array(np.atleast_3d(np.load(path, mmap_mode="r"))[window])

    unknown = (
        mask.__getitem__ if mask is not None and (mask.shape, mask.dtype) == ((rows, columns), bool) else None
    )
    return StoredLayer(path, Grid(rows, columns), bands, array.dtype, nodata, record, read, unknown)


@contextmanager
def _opened(path: Path) -> Iterator[rasterio.DatasetReader]:
    with gdal(path), rasterio.open(path) as dataset:
        if not dataset.count:
            raise FileFormatError(f"{path} holds no raster of its own. Save the map as .tif or .npy.")
        yield dataset
