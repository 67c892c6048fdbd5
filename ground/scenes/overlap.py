"""Which pixels of different files show the same ground. Training and assessment all decide it here."""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.antimeridian import project_around
from orbayes.ground.scenes.grid import WGS84, Grid, Window, window_shape
from orbayes.shared.errors import OrbayesError

_NUDGE = 1e-6  # so that rounding does not decide for a centre that lies on the edge between two pixels


def pixels_on(grid: Grid, rows: NDArray, columns: NDArray, other: Grid) -> tuple[NDArray, NDArray, NDArray]:
    """Which of a grid's pixels have their centre on another grid, and the rows and columns of those there."""
    across, down = (each + _NUDGE for each in project_around(grid, columns + 0.5, rows + 0.5, other))
    held = other.holds(across, down)
    return held, down[held].astype(np.intp), across[held].astype(np.intp)


def nearest(
    read: Callable[[Window], NDArray], source: Grid, grid: Grid, window: Window, outside: float
) -> NDArray:
    """What `read` gives on one grid, at the centres of a window of another. They are `outside` off it."""
    rows, columns = (np.arange(part.start, part.stop) + 0.5 for part in window)
    if grid.crs == source.crs and all(
        g.transform and g.transform.b == g.transform.d == 0 for g in (grid, source)
    ):
        down = project_around(grid, 0 * rows, rows, source)[1][:, None]  # far quicker
        across = project_around(grid, columns, 0 * columns, source)[0]
    else:
        columns, rows = np.meshgrid(columns, rows)
        across, down = project_around(grid, columns, rows, source)
    held = source.holds(across + _NUDGE, down + _NUDGE)
    y, x = (
        np.nan_to_num(each + _NUDGE).clip(0, length - 1).astype(np.intp)
        for each, length in zip((down, across), source.shape, strict=True)
    )
    values = read((slice(int(y.min()), int(y.max()) + 1), slice(int(x.min()), int(x.max()) + 1)))
    found = values[y - y.min(), x - x.min()]
    found[~held] = outside
    return found


def footprint(grid: Grid, other: Grid) -> Window | None:
    """A window of the other grid that holds all of this one, if they meet."""
    # Near a pole, a few of a swath's pixels say little of the others' longitudes.
    down, across = (np.linspace(0, size, min(size + 1, 257) if grid.swath else 9) for size in grid.shape)
    columns, rows = project_around(grid, *np.meshgrid(across, down), other)
    if np.isnan(rows).all():
        return None
    high, wide = (slice(math.floor(np.nanmin(each)), math.ceil(np.nanmax(each))) for each in (rows, columns))
    window = other.around((high, wide), 2 + max(window_shape((high, wide))) // 100)
    return window if min(window_shape(window)) > 0 else None


def neighbours(grids: Sequence[Grid]) -> list[list[int]]:
    """For each grid, those that may share ground with it, itself among them, the coarsest first."""
    centres, radii = np.split(np.array([_ball(grid) for grid in grids]), [3], axis=1)
    order = np.argsort(-np.round(np.log2(radii[:, 0] / [math.hypot(*g.shape) for g in grids])), kind="stable")
    near = (
        np.linalg.norm(centres - centres[own], axis=1) < (radii + radii[own])[:, 0]
        for own in range(len(grids))
    )
    return [order[each[order]].tolist() or [own] for own, each in enumerate(near)]


def common_ground(
    grids: Sequence[Grid], labels: Sequence[Hashable], scenes: NDArray, rows: NDArray, columns: NDArray
) -> NDArray[np.int64]:
    """The scene, row and column that stand for each pixel's ground, whichever scene shows it.

    Scenes that have no place show the same ground if they have the same size and the same `labels`.
    """
    ground = np.array([scenes, rows, columns], np.int64)
    by_scene = np.split(
        np.argsort(scenes, kind="stable"), np.cumsum(np.bincount(scenes, minlength=len(grids)))
    )
    unplaced: dict[Hashable, int] = {}
    for own, (grid, near) in enumerate(zip(grids, neighbours(grids), strict=True)):
        left = by_scene[own]
        if not grid.is_placed:
            ground[0, left] = unplaced.setdefault((grid.shape, labels[own]), own)
        for other in near[: near.index(own)]:
            held, down, across = pixels_on(grid, rows[left], columns[left], grids[other])
            ground[:, left[held]] = np.full_like(down, other), down, across
            left = left[~held]
    return ground


def numbered(*keys: NDArray) -> NDArray[np.intp]:
    """A number for each combination of keys, which are whole numbers from 0."""
    return np.unique(
        np.ravel_multi_index(keys, [int(key.max(initial=0)) + 1 for key in keys]), return_inverse=True
    )[1]


def joined(groups: NDArray, links: NDArray) -> NDArray[np.int32]:
    """Each item's group, after joining the groups whose items share a link. Both are numbered from 0."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    nodes = groups.max() + links.max() + 2
    graph = coo_array((np.ones(len(groups), bool), (groups, groups.max() + 1 + links)), (nodes, nodes))
    return csgraph.connected_components(graph, directed=False)[1][groups]


def _ball(grid: Grid) -> list[float]:
    """The centre and radius of a ball that holds the grid, in Earth radii, or NaN."""
    columns, rows = np.meshgrid(*(np.linspace(0, length, 5) for length in (grid.columns, grid.rows)))
    try:
        if not grid.is_placed:
            return [math.nan] * 4
        x, y = grid.places(columns.ravel(), rows.ravel(), WGS84)
    except OrbayesError:  # a projection that is not of the Earth
        return [math.nan] * 4
    east, north = np.radians([x, y])
    on_earth = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    points = np.column_stack(on_earth if grid.crs else (x, y, np.full_like(x, 1e12)))  # a plane apart
    centre = np.ma.masked_invalid(points).mean(axis=0).filled(math.nan)
    return [*centre, 1.1 * np.fmax.reduce(np.linalg.norm(points - centre, axis=1))]
