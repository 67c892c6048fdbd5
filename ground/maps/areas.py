"""How much ground pixels cover."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.warp import transform

from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.grid import relative
from orbayes.shared.formats.description import LandClass
from orbayes.shared.navigation.earth import surface_points

_EQUAL_AREA = 6933  # EPSG code of the cylindrical equal-area projection of WGS 84
_TOLERATED_DISTORTION = 0.01


class Areas:
    """Sums the ground that each label covers: in a `whole` map, or window by window."""

    def __init__(self, grid: Grid, whole: NDArray[np.uint8] | None = None) -> None:
        self._grid, self._by_row = grid, pixel_areas(grid)
        self._pixels, self.metres = np.zeros(256), np.zeros(256)
        if whole is not None:
            for window in grid.windows(256, grid.columns):
                self.add(window, whole[window])

    def add(self, window: Window, labels: NDArray[np.uint8]) -> None:
        if self._by_row is not None:
            counts = np.reshape([np.bincount(row, minlength=256) for row in labels], (-1, 256))
            self._pixels += counts.sum(axis=0)
            self.metres += self._by_row[window[0]] @ counts
        elif self._grid.swath and labels.size:
            around = self._grid.around(window, 1)
            down, across = np.gradient(surface_points(self._grid.normals(around)), axis=(0, 1))
            areas = np.linalg.norm(np.cross(down, across), axis=-1)[relative(window, around)]
            known = np.isfinite(areas)
            self._pixels += np.bincount(labels[known], minlength=256)
            self.metres += np.bincount(labels[known], areas[known], 256)

    def by_id(self, classes: Sequence[LandClass], counts: Sequence[int]) -> dict[int, float] | None:
        """The hectares of each class, or None if the map is not placed.

        Its true count of pixels is taken, at the mean size of those that were added, as from a coarse map.
        """
        if not self._pixels.any():
            return None
        usual = np.full(256, self.metres.sum() / self._pixels.sum())
        sizes = np.divide(self.metres, self._pixels, out=usual, where=self._pixels > 0).tolist()
        return {entry.id: round(counts[k] * sizes[k] / 1e4, 4) for k, entry in enumerate(classes)}


def pixel_areas(grid: Grid) -> NDArray[np.float64] | None:
    """Square metres of a pixel in each row, or None if the grid is not placed on the Earth.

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
    assert grid.transform is not None
    columns = grid.columns // 2 + np.array([0, 1, 1, 0])
    rows = np.arange(grid.rows)[:, None] + np.array([0, 0, 1, 1])
    xs, ys = grid.transform @ (columns, rows)
    try:
        corners = transform(grid.crs, CRS.from_epsg(_EQUAL_AREA), np.ravel(xs), np.ravel(ys))
    except CPLE_BaseError:
        return None
    x, y = np.reshape(corners, (2, -1, 4))
    areas = np.abs((x[:, 2] - x[:, 0]) * (y[:, 3] - y[:, 1]) - (x[:, 3] - x[:, 1]) * (y[:, 2] - y[:, 0])) / 2
    return areas if np.isfinite(areas).all() else None
