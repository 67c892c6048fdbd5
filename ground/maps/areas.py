"""How much ground pixels cover."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS

from orbayes.flight import UNKNOWN
from orbayes.ground.maps.projecting import equal_area_crs, nearest_pixels, passes
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.grid import relative
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import LandClass
from orbayes.shared.navigation.earth import surface_points

PixelAreas = Callable[[Window], NDArray[np.float64]]  # square metres of each pixel in a window

_EQUAL_AREA = 6933  # EPSG code of the cylindrical equal-area projection of WGS 84
_TOLERATED_DISTORTION = 0.01
_CELLS_A_PIXEL = 4  # in which ground that is seen twice is counted


class Extent:
    """Sums each class's pixels, with unknown last, and its hectares unless a map is not placed."""

    def __init__(self, classes: int) -> None:
        self._counted = [*range(classes), UNKNOWN]
        self.pixels = np.zeros(classes + 1, np.int64)
        self.hectares: NDArray[np.float64] | None = np.zeros(classes + 1)

    def add(self, labels: NDArray[np.uint8], window: Window, areas: PixelAreas | None) -> None:
        self.pixels += np.bincount(labels.ravel(), minlength=256)[self._counted]
        if areas is None:
            self.hectares = None
        elif self.hectares is not None and labels.size:
            self.hectares += np.bincount(labels.ravel(), areas(window).ravel(), 256)[self._counted] / 1e4

    def add_map(self, labels: NDArray[np.uint8], grid: Grid | None = None) -> None:
        grid = grid or Grid(*labels.shape)
        areas = pixel_areas(grid)
        for window in grid.windows(256, grid.columns):
            self.add(labels[window], window, areas)

    def by_id(self, classes: Sequence[LandClass], counts: Sequence[int]) -> dict[int, float] | None:
        """The hectares of each class, or None if the map is not placed.

        Its true count of pixels is taken, at the mean size of those that were added, as from a coarse map.
        """
        if self.hectares is None:
            return None
        usual = np.full_like(self.hectares, self.hectares.sum() / max(self.pixels.sum(), 1))
        sizes = np.divide(self.hectares, self.pixels, out=usual, where=self.pixels > 0).tolist()
        return {entry.id: round(counts[k] * sizes[k], 4) for k, entry in enumerate(classes)}


def pixel_areas(grid: Grid) -> PixelAreas | None:
    """None if the grid is not placed on the Earth. Ground that a swath passes twice is the first pass's."""
    if not grid.swath or min(grid.shape) < 2:  # a swath's areas come from the steps between its pixels
        by_row = _row_areas(grid)
        return None if by_row is None else np.broadcast_to(by_row[:, None], grid.shape).__getitem__
    if len(passes(grid)) == 1:
        return partial(_swath_areas, grid)
    cells, sources = nearest_pixels(grid, equal_area_crs(grid), _CELLS_A_PIXEL)
    assert cells.transform
    covered = np.bincount(sources[sources >= 0], minlength=grid.rows * grid.columns).reshape(grid.shape)
    metres: NDArray = covered * abs(cells.transform.determinant)
    return metres.__getitem__


def _swath_areas(grid: Grid, window: Window) -> NDArray[np.float64]:
    around = grid.around(window, 1)
    down, across = np.gradient(surface_points(grid.normals(around)), axis=(0, 1))
    return np.nan_to_num(np.linalg.norm(np.cross(down, across), axis=-1)[relative(window, around)])


def _row_areas(grid: Grid) -> NDArray[np.float64] | None:
    """Square metres of a pixel in each row.

    A projection's own figure is kept where it is within 1% of the truth, so that a 30 m pixel in UTM
    is 900 m². Degrees and Web Mercator are measured on the ellipsoid, down the middle column.
    """
    if grid.transform is None or not grid.crs or not (grid.crs.is_projected or grid.crs.is_geographic):
        return None
    true = _on_the_ellipsoid(grid)
    if grid.crs.is_geographic:
        return true
    planar = abs(grid.transform.determinant) * grid.crs.linear_units_factor[1] ** 2
    if true is None or np.allclose(true, planar, rtol=_TOLERATED_DISTORTION):
        return np.full(grid.rows, planar)
    return true


def _on_the_ellipsoid(grid: Grid) -> NDArray[np.float64] | None:
    columns = grid.columns // 2 + np.array([0, 1, 1, 0])
    rows = np.arange(grid.rows)[:, None] + np.array([0, 0, 1, 1])
    try:
        x, y = grid.places(columns, rows, CRS.from_epsg(_EQUAL_AREA))
    except OrbayesError:
        return None
    areas = np.abs((x[:, 2] - x[:, 0]) * (y[:, 3] - y[:, 1]) - (x[:, 3] - x[:, 1]) * (y[:, 2] - y[:, 0])) / 2
    return areas if np.isfinite(areas).all() else None
