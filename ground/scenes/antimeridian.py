"""Longitudes on a grid in degrees, where 181 and -179 are the same place."""

import math

import numpy as np
import shapely
from numpy.typing import NDArray

from orbayes.ground.scenes.grid import Coordinates, Grid

# A shape from 179 to -179 crosses the line. One from -100 to 100 is as wide as it says.
_WIDEST_CROSSING = 1 / 6  # of a turn


def project_around(grid: Grid, columns: NDArray, rows: NDArray, other: Grid) -> Coordinates:
    """`Grid.project`, going round the Earth whichever way ends nearest to the other grid."""
    columns, rows = grid.project(columns, rows, other)
    if (turn := _turn(other)) is None:
        return columns, rows
    turns = np.round(_turns_east(other, columns, rows))
    return columns - turns * turn[0], rows - turns * turn[1]


def wrapped_onto(grid: Grid, shapes: NDArray) -> NDArray:
    """Shapes in a grid's pixels, whole across the antimeridian and repeated wherever they meet the grid."""
    if (turn := _turn(grid)) is None:
        return shapes
    parts, owners = shapely.get_parts(shapes, return_index=True)
    points, part_of = shapely.get_coordinates(parts, return_index=True)
    east = _turns_east(grid, points[:, 0], points[:, 1])
    jumps = np.round(east - east[np.searchsorted(part_of, part_of)])
    highest, lowest = np.full(len(parts), -np.inf), np.full(len(parts), np.inf)
    np.maximum.at(highest, part_of, east - jumps)
    np.minimum.at(lowest, part_of, east - jumps)
    width = (highest - lowest)[part_of]  # 0 for a box around the whole world
    jumps *= (width > 1e-12) & (width < _WIDEST_CROSSING)
    parts = shapely.set_coordinates(parts.copy(), points - np.outer(jumps, turn))

    frame, changed = shapely.box(0, 0, grid.columns, grid.rows), [owners[part_of[jumps != 0]]]
    copies, copied = [parts], [owners]
    for step in (turn, -turn):
        meets = shapely.intersects(parts, shapely.transform(frame, lambda corners: corners - step))  # noqa: B023
        copies.append(shapely.transform(parts[meets], lambda corners: corners + step))  # noqa: B023
        copied.append(owners[meets])
    parts, owners = np.concatenate(copies), np.concatenate(copied)
    chosen = np.flatnonzero(np.isin(owners, np.concatenate(changed + copied[1:])))
    chosen = chosen[np.argsort(owners[chosen], kind="stable")]
    if not chosen.size:
        return shapes
    return shapely.geometrycollections(parts[chosen], indices=owners[chosen], out=shapes.copy())


def _turn(grid: Grid) -> NDArray[np.float64] | None:
    """The columns and rows that one turn eastwards moves a point by, on a grid of longitudes."""
    if grid.transform is None or not grid.crs or not grid.crs.is_geographic:
        return None
    inverse = ~grid.transform
    return np.array([inverse.a, inverse.d]) * _full_circle(grid)


def _turns_east(grid: Grid, columns: NDArray, rows: NDArray) -> NDArray[np.float64]:
    """How far points lie east of the grid's centre."""
    assert grid.transform is not None
    east = grid.transform.a * (columns - grid.columns / 2) + grid.transform.b * (rows - grid.rows / 2)
    return east / _full_circle(grid)


def _full_circle(grid: Grid) -> int:
    assert grid.crs
    return round(math.tau / grid.crs.units_factor[1])  # 360 degrees, or 400 grads
