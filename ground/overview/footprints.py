"""The outlines of captures on the Earth."""

import numpy as np
import shapely
from shapely.affinity import translate

from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.grid import WGS84

Rings = list[list[tuple[float, float]]]
_POINTS_A_SIDE = 8


def footprint(grid: Grid) -> Rings:
    """Anticlockwise rings of longitudes and latitudes, cut at the antimeridian. Empty if it is not placed."""
    if not (grid.is_placed and grid.crs and (grid.crs.is_projected or grid.crs.is_geographic)):
        return []
    along = np.linspace(0, 4, 4 * _POINTS_A_SIDE + 1)
    columns, rows = (np.interp(along, range(5), corners) for corners in ([0, 1, 1, 0, 0], [0, 0, 1, 1, 0]))
    x, y = grid.places(columns * grid.columns, rows * grid.rows, WGS84)
    if not np.isfinite([x, y]).all():
        return []
    x = np.unwrap((x + 180) % 360 - 180, period=360)
    if abs(x[-1] - x[0]) > 180:  # it goes round a pole
        x, y = np.r_[x, x[-1], x[0]], np.r_[y, np.copysign([90, 90], y[0])]
    whole = shapely.make_valid(
        shapely.Polygon(np.column_stack([x, y])), method="structure", keep_collapsed=False
    )
    world = shapely.box(-180, -90, 180, 90)
    turns = [shapely.intersection(translate(whole, turn), world, grid_size=1e-6) for turn in (-360, 0, 360)]
    parts = shapely.get_parts(shapely.orient_polygons(shapely.union_all(turns)))
    return [list(part.exterior.coords) for part in parts if part.area]


def bounds(rings: Rings) -> list[float]:
    """West, south, east and north. Across the antimeridian, west is the greater, as in GeoJSON."""
    x, y = np.concatenate(rings).T
    crosses = len(rings) > 1 and x.min() == -180 and x.max() == 180
    west, east = (x[x > 0].min(), x[x < 0].max()) if crosses else (x.min(), x.max())
    return [float(each) for each in (west, y.min(), east, y.max())]
