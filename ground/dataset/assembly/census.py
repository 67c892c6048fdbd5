"""Where a scene's labels lie, found without reading the scene."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.labels import Labels
from orbayes.ground.labels.label_file import DISPUTED
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.grid import bounding_window

CELL_SIDE = 64
_SCAN_SIDE = 16 * CELL_SIDE


@dataclass(frozen=True)
class Cell:
    """The smallest window around the labels in one square of a scene, and the pixels of each class there."""

    scene: int
    window: Window
    counts: NDArray[np.int64]


@dataclass
class Census:
    """The labelled cells of all scenes, the features of each file that reach a pixel, and disputed pixels."""

    cells: list[Cell] = field(default_factory=list)
    seen: dict[Labels, set[int]] = field(default_factory=dict)
    grids: dict[Labels, list[Grid]] = field(default_factory=dict)
    disputed: int = 0

    def add(self, scene: int, grid: Grid, label_files: Sequence[Labels]) -> None:
        for labels in label_files:
            self.grids.setdefault(labels, []).append(grid)
            self.seen.setdefault(labels, set())
        for window in grid.windows(_SCAN_SIDE, _SCAN_SIDE) if label_files else ():
            layers = []
            for labels in label_files:
                placed = labels.place(grid, window)
                layers.append(placed.classes)
                self.disputed += int((placed.classes == DISPUTED).sum())
                if placed.features is not None:
                    self.seen[labels].update(np.unique(placed.features[placed.features >= 0]).tolist())
            self.cells += _cells(scene, window, np.stack(layers), len(label_files[0].classes))


def _cells(scene: int, window: Window, layers: NDArray[np.int16], classes: int) -> Iterator[Cell]:
    labelled = layers.max(axis=0) >= 0
    for rows, columns in Grid(*labelled.shape).windows(CELL_SIDE, CELL_SIDE):
        if labelled[rows, columns].any():
            top, left = window[0].start + rows.start, window[1].start + columns.start
            found = layers[:, rows, columns]
            counts = np.bincount(found[found >= 0], minlength=classes)
            yield Cell(scene, bounding_window(labelled[rows, columns], top, left), counts)
