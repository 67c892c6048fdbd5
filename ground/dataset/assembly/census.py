"""Where a scene's labels lie, found without reading the scene."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.dataset.assembly.ledger import Ledger
from orbayes.ground.labels import Labels
from orbayes.ground.labels.label_file import DISPUTED
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.grid import bounding_window

CLAIMED_TWICE = "pixels that two classes claim"
CELL_SIDE = 64
_SCAN_SIDE = 16 * CELL_SIDE


@dataclass(frozen=True)
class Cell:
    """The smallest window around the labels in one square of a scene, and the pixels of each class there."""

    scene: int
    window: Window
    counts: NDArray[np.int64]


def take_census(grids: Sequence[Grid], files: Sequence[Sequence[Labels]], ledger: Ledger) -> list[Cell]:
    """The labelled cells of scenes with these files. The ledger hears of guesses, and of what is lost."""
    laid_on: dict[Labels, list[Grid]] = defaultdict(list)
    seen: dict[Labels, set[int]] = defaultdict(set)  # the features that reach a pixel
    cells: list[Cell] = []
    disputed = 0
    for scene, (grid, own) in enumerate(zip(grids, files, strict=True)):
        for labels in own:
            ledger.warnings += labels.check(grid)
            laid_on[labels].append(grid)
        for window in grid.windows(_SCAN_SIDE, _SCAN_SIDE) if own else ():
            placed = {labels: labels.place(grid, window) for labels in own}
            for labels, each in placed.items():
                if each.features is not None:
                    seen[labels].update(np.unique(each.features[each.features >= 0]).tolist())
            layers = np.stack([placed[labels].classes for labels in own])
            disputed += int((layers == DISPUTED).sum())
            cells += _cells(scene, window, layers, ledger)
    for labels, its_grids in laid_on.items():
        for reason, by_tag in labels.unplaced(its_grids, np.fromiter(seen[labels], np.intp)):
            ledger.lose(reason, ledger.count(labels.lookup, by_tag[:-1]), by_tag[-1])
    ledger.lose(CLAIMED_TWICE, 0 * ledger.by_class, disputed)
    return cells


def _cells(scene: int, window: Window, layers: NDArray[np.int16], ledger: Ledger) -> Iterator[Cell]:
    labelled = layers.max(axis=0) >= 0
    for rows, columns in Grid(*labelled.shape).windows(CELL_SIDE, CELL_SIDE):
        if labelled[rows, columns].any():
            top, left = window[0].start + rows.start, window[1].start + columns.start
            counts = ledger.count(layers[:, rows, columns])
            yield Cell(scene, bounding_window(labelled[rows, columns], top, left), counts)
