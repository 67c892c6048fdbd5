"""Which parts of the scenes to hold in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orbayes.ground.dataset.assembly.census import CELL_SIDE, Cell
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.grid import window_shape
from orbayes.shared.errors import BudgetError
from orbayes.shared.units import format_size

# The widest margin covers the default context and smoothing; the narrowest, the context alone.
_MARGINS = (12, 8, 4)
_LABELLED_SHARE = 0.8
_CELLS_RESERVED_A_CLASS = 8
_USUAL_BLOCK_SIDE = 256


@dataclass(frozen=True)
class Cut:
    """A window of a scene to read. Its labels count only inside `core`; without one it is unlabelled."""

    scene: int
    window: Window
    core: Window | None


def plan_cuts(
    grids: Sequence[Grid], cells: Sequence[Cell], bands: int, memory: int, random: np.random.Generator
) -> list[Cut]:
    """Whole scenes if they fit. Otherwise the labels with a margin, then unlabelled squares at random."""
    budget = memory // (4 * bands + 4)
    if sum(math.prod(grid.shape) for grid in grids) <= budget:
        return [Cut(scene, grid.whole, grid.whole) for scene, grid in enumerate(grids)]

    for margin in _MARGINS:
        around = [
            Cut(cell.scene, grids[cell.scene].around(cell.window, margin), cell.window) for cell in cells
        ]
        if sum(map(_pixels, around)) <= budget * _LABELLED_SHARE:
            break
    cuts = _fitting([around[index] for index in _by_need(cells, random)], int(budget * _LABELLED_SHARE))
    if not cuts:
        least = min(map(_pixels, around)) * (4 * bands + 4) / _LABELLED_SHARE
        raise BudgetError(
            f"No labelled tile fits in {format_size(memory)}: one takes {format_size(least)}. Raise --memory."
        )
    # More unlabelled pixels than this would add time and no knowledge.
    spare = min(budget - sum(map(_pixels, cuts)), int(budget * 2 * (1 - _LABELLED_SHARE)))
    taken = {(cut.scene, *(part.start // CELL_SIDE for part in cut.core or ())) for cut in cuts}
    cuts += _fitting(_random_squares(grids, taken, spare // CELL_SIDE**2 + 1, random), spare)
    return sorted(cuts, key=_reading_order)


def _reading_order(cut: Cut) -> tuple[int, ...]:
    """Neighbours follow each other, while the file's block that holds them is still in the cache."""
    top, left = (part.start for part in cut.core or cut.window)
    return cut.scene, top // _USUAL_BLOCK_SIDE, left // _USUAL_BLOCK_SIDE, top, left


def _pixels(cut: Cut) -> int:
    return math.prod(window_shape(cut.window))


def _fitting(cuts: Sequence[Cut], budget: int) -> list[Cut]:
    kept = []
    for cut in cuts:
        if _pixels(cut) <= budget:
            budget -= _pixels(cut)
            kept.append(cut)
    return kept


def _by_need(cells: Sequence[Cell], random: np.random.Generator) -> list[int]:
    """A random order, but with a few cells of every class first, the rarest leading."""
    shuffled = random.permutation(len(cells))
    present = np.array([cells[index].counts > 0 for index in shuffled])
    holders = sorted((shuffled[column] for column in present.T), key=len)
    reserved = [
        found[turn] for turn in range(_CELLS_RESERVED_A_CLASS) for found in holders if turn < len(found)
    ]
    return list(dict.fromkeys([*reserved, *shuffled]))


def _random_squares(
    grids: Sequence[Grid], taken: set[tuple[int, ...]], count: int, random: np.random.Generator
) -> list[Cut]:
    lattices = [(-(-grid.rows // CELL_SIDE), -(-grid.columns // CELL_SIDE)) for grid in grids]
    starts = np.cumsum([0, *map(math.prod, lattices)])
    cuts = []
    for number in random.choice(starts[-1], min(count + len(taken), starts[-1]), replace=False).tolist():
        scene = int(np.searchsorted(starts, number, side="right")) - 1
        down, across = divmod(number - int(starts[scene]), lattices[scene][1])
        if (scene, down, across) not in taken:
            square = tuple(slice(place * CELL_SIDE, (place + 1) * CELL_SIDE) for place in (down, across))
            cuts.append(Cut(scene, grids[scene].around((square[0], square[1]), 0), None))
    return cuts
