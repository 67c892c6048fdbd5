"""How much ground a pixel covers."""

import numpy as np
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.warp import transform

from orbayes.ground.data.scenes import Grid

_EQUAL_AREA = 6933  # EPSG code of the cylindrical equal-area projection of WGS 84
_TOLERATED_DISTORTION = 0.01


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
    xs, ys = grid.transform * (columns, rows)
    try:
        corners = transform(grid.crs, CRS.from_epsg(_EQUAL_AREA), xs.ravel(), ys.ravel())
    except CPLE_BaseError:
        return None
    x, y = np.reshape(corners, (2, -1, 4))
    areas = np.abs((x[:, 2] - x[:, 0]) * (y[:, 3] - y[:, 1]) - (x[:, 3] - x[:, 1]) * (y[:, 2] - y[:, 0])) / 2
    return areas if np.isfinite(areas).all() else None
