"""Several files as the bands of one scene."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.formats.reader import Reader
from orbayes.ground.scenes.grid import Grid, Window, window_shape
from orbayes.ground.scenes.overlap import nearest
from orbayes.shared.errors import OrbayesError


class StackReader(Reader):
    """Files in the order given, on the grid of the one with the smallest pixels."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        finest = _finest(readers)
        self.name = f"the stack of {readers[0].name} and {len(readers) - 1} more"
        self.grid = finest.grid
        self._readers = [_on_grid_of(reader, finest) for reader in readers]
        self.warnings = [
            f"{before.name} lies on another grid, and was resampled to that of {finest.name}."
            for before, after in zip(readers, self._readers, strict=True)
            if after is not before
        ]
        self.bands = [band for reader in readers for band in reader.bands]
        self.nodata = [value for reader in readers for value in _stored_nodata(reader)]
        self.files = list(dict.fromkeys(file for reader in readers for file in reader.files))
        self.dtype = np.result_type(*{reader.dtype for reader in readers})
        self.block = finest.block
        suns = [reader.sun_elevation for reader in readers if reader.sun_elevation is not None]
        # Files of several dates have no one sun.
        self.sun_elevation = suns[0] if suns and max(suns) - min(suns) < 0.5 else None
        self.has_mask = any(reader.has_mask for reader in self._readers)

    def read(self, window: Window, bands: Sequence[int]) -> NDArray:
        planes = np.empty((len(bands), *window_shape(window)), self.dtype)
        for reader, places, own in self._shares(bands):
            planes[places] = reader.read(window, own).transpose(2, 0, 1)
        return planes.transpose(1, 2, 0)

    def masked(self, window: Window, bands: Sequence[int]) -> NDArray[np.bool_]:
        planes = np.zeros((len(bands), *window_shape(window)), bool)
        for reader, places, own in self._shares(bands):
            if reader.has_mask:
                planes[places] = reader.masked(window, own).transpose(2, 0, 1)
        return planes.transpose(1, 2, 0)

    def close(self) -> None:
        for reader in self._readers:
            reader.close()

    def _shares(self, bands: Sequence[int]) -> Iterator[tuple[Reader, NDArray[np.intp], list[int]]]:
        """Each file that has some of `bands`, with their places among those and their indices in it."""
        first = 0
        for reader in self._readers:
            own = np.subtract(bands, first)
            places = np.flatnonzero((own >= 0) & (own < len(reader.bands)))
            if places.size:
                yield reader, places, own[places].tolist()
            first += len(reader.bands)


class _Resampled(Reader):
    """A file on another grid, each pixel taking the nearest value."""

    has_mask = True

    def __init__(self, reader: Reader, grid: Grid) -> None:
        self._reader, self.grid, self.bands = reader, grid, reader.bands

    def read(self, window: Window, bands: Sequence[int]) -> NDArray:
        return nearest(partial(self._reader.read, bands=bands), self._reader.grid, self.grid, window, 0)

    def masked(self, window: Window, bands: Sequence[int]) -> NDArray[np.bool_]:
        def own(part: Window) -> NDArray[np.bool_]:
            return (
                self._reader.masked(part, bands)
                if self._reader.has_mask
                else np.zeros((*window_shape(part), 1), bool)
            )

        return nearest(own, self._reader.grid, self.grid, window, True)

    def close(self) -> None:
        self._reader.close()


def _stored_nodata(reader: Reader) -> list[float]:
    """Rounded as the file's own values are, since the stack's type may be wider."""
    with np.errstate(over="ignore"):
        return np.array(reader.nodata).astype(np.result_type(reader.dtype, np.float32)).tolist()


def _finest(readers: Sequence[Reader]) -> Reader:
    placed = [reader for reader in readers if reader.grid.transform]
    comparable = [reader for reader in placed if reader.grid.crs == placed[0].grid.crs]
    return min(comparable, key=lambda reader: _pixel_area(reader.grid), default=readers[0])


def _pixel_area(grid: Grid) -> float:
    assert grid.transform is not None
    return float(f"{abs(grid.transform.determinant):.4g}")


def _on_grid_of(reader: Reader, finest: Reader) -> Reader:
    if reader.grid.coincides(finest.grid):
        return reader
    if all(each.grid.transform and each.grid.crs for each in (reader, finest)):
        return _Resampled(reader, finest.grid)
    raise OrbayesError(
        f"Cannot stack {reader.name} ({reader.grid}) with {finest.name} ({finest.grid}). "
        "Bands need the same size or a projection. Leave out --stack if these are separate scenes."
    )
