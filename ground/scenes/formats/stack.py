"""Several files as the bands of one scene."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike, NDArray

from orbayes.ground.scenes.formats.reader import Reader
from orbayes.ground.scenes.grid import Grid, Window, window_shape
from orbayes.ground.scenes.overlap import nearest
from orbayes.shared.errors import OrbayesError


class StackReader(Reader):
    """Files in the order given, on the grid of the one with the smallest pixels, by nearest neighbour."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        finest = _finest(readers)
        self.name = f"the stack of {readers[0].name} and {len(readers) - 1} more"
        self.grid = finest.grid
        self._readers = readers
        self._resampled = [reader for reader in readers if _needs_resampling(reader, finest)]
        self.warnings = [warning for reader in readers for warning in reader.warnings] + [
            f"{reader.name} lies on another grid, and was resampled to that of {finest.name}."
            for reader in self._resampled
        ]
        self.bands = [band for reader in readers for band in reader.bands]
        self.nodata = [value for reader in readers for value in _stored_nodata(reader)]
        self.files = list(dict.fromkeys(file for reader in readers for file in reader.files))
        self.dtype = np.result_type(*{reader.dtype for reader in readers})
        self.block = finest.block
        suns = [reader.sun_elevation for reader in readers if reader.sun_elevation is not None]
        # Files of several dates have no one sun.
        self.sun_elevation = suns[0] if suns and max(suns) - min(suns) < 0.5 else None
        exposures = {reader.exposure_time for reader in readers} - {None}
        self.exposure_time = exposures.pop() if len(exposures) == 1 else None
        self.has_mask = any(reader.has_mask or reader in self._resampled for reader in readers)

    def read(self, window: Window, bands: Sequence[int]) -> NDArray:
        return self._gathered(lambda reader: reader.read, window, bands, self.dtype, outside=0)

    def masked(self, window: Window, bands: Sequence[int]) -> NDArray[np.bool_]:
        return self._gathered(lambda reader: reader.masked, window, bands, bool, outside=True)

    def close(self) -> None:
        for reader in self._readers:
            reader.close()

    def _gathered(
        self, method: Callable, window: Window, bands: Sequence[int], dtype: DTypeLike, outside: float
    ) -> NDArray:
        """What the `method` of each file gives for its share of `bands`."""
        planes, first = np.empty((len(bands), *window_shape(window)), dtype), 0
        for reader in self._readers:
            own = np.subtract(bands, first)
            places = np.flatnonzero((own >= 0) & (own < len(reader.bands)))
            if places.size:
                read = partial(method(reader), bands=own[places].tolist())
                if reader in self._resampled:
                    read = partial(nearest, read, reader.grid, self.grid, outside=outside)
                planes[places] = read(window).transpose(2, 0, 1)
            first += len(reader.bands)
        return planes.transpose(1, 2, 0)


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


def _needs_resampling(reader: Reader, finest: Reader) -> bool:
    if reader.grid.coincides(finest.grid):
        return False
    if all(each.grid.transform and each.grid.crs for each in (reader, finest)):
        return True
    raise OrbayesError(
        f"Cannot stack {reader.name} ({reader.grid}) with {finest.name} ({finest.grid}). "
        "Bands need the same size or a projection. Leave out --stack if these are separate scenes."
    )
