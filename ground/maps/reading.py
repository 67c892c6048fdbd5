"""Maps and probability layers, whether Orbayes wrote them or another program did."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import NO_DATA, UNKNOWN
from orbayes.ground.maps.geotiff import RECORD_TAG, Layer
from orbayes.ground.maps.record import Kind, Record
from orbayes.ground.maps.writing import is_npy
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.formats.arrays import Wanted
from orbayes.ground.scenes.formats.detection import open_reader
from orbayes.ground.scenes.formats.rasters import RasterReader
from orbayes.ground.scenes.formats.stored import readable
from orbayes.ground.scenes.grid import strips
from orbayes.shared.errors import OrbayesError

MAX_MAP_PIXELS = 2**30  # for a map that is held in memory; a Sentinel-2 tile at 10 m has a ninth of it
_PIXELS_AT_ONCE = 2**22
_SUM_TOLERANCE = 0.05  # allows for probabilities stored with few digits


@dataclass(frozen=True)
class StoredLayer:
    """A raster on disk. Its record is None if another program wrote it, and `nodata` NaN if it has none.

    `read` gives (rows, columns, bands) values, and `masked` the pixels that the file's mask leaves out.
    """

    path: Path
    grid: Grid
    bands: int
    dtype: np.dtype
    nodata: float
    record: Record | None
    read: Layer
    masked: Layer | None
    tile_rows: int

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
    # The file is opened for each read, since a folder may have more than a process can keep open.
    opener = partial(open_reader, path, Wanted(flat=kind == "map"))

    def read(window: Window) -> NDArray:
        with closing(opener()) as reader:
            return reader.read(window, range(bands))

    def masked(window: Window) -> NDArray:
        with closing(opener()) as reader:
            return np.any(reader.masked(window, range(bands)), axis=-1)

    with closing(opener()) as reader:
        bands, tags = len(reader.bands), reader.dataset.tags() if isinstance(reader, RasterReader) else {}
    mask: Layer | None = masked if reader.has_mask else None
    text, mask = _after_the_array(path) if is_npy(path) else (tags.get(RECORD_TAG), mask)
    record = Record.from_text(text, path) if text else None
    if kind and record and record.kind != kind:
        flag = "out" if kind == "map" else kind
        raise OrbayesError(
            f"{path} holds a {record.kind} layer. Give the file that `classify --{flag}` writes."
        )
    nodata = record.nodata if record and record.kind == "map" and is_npy(path) else reader.nodata[0]
    return StoredLayer(path, reader.grid, bands, reader.dtype, nodata, record, read, mask, reader.block[0])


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
        if layer.masked:
            strip = np.where(layer.masked((rows, layer.grid.whole[1]))[..., None], np.nan, strip)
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


def _after_the_array(path: Path) -> tuple[str, Layer | None]:
    """The record and the mask that may follow the values in a ``.npy`` file."""
    with readable(path), path.open("rb") as file:
        values = np.lib.format.open_memmap(path, mode="r")
        file.seek(values.offset + values.nbytes)
        record, mask = (np.lib.format.read_array(file) if file.peek(1) else np.empty(0) for _ in range(2))
    text = record.tobytes().decode(errors="replace") if record.dtype.kind == "S" else ""
    return text, mask.__getitem__ if (mask.shape, mask.dtype) == (values.shape[:2], bool) else None
