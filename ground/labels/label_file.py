"""What every form of labels provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.labels.classes import UNLABELLED, Tag
from orbayes.ground.scenes import Grid, Window
from orbayes.shared.formats.description import LandClass

DISPUTED = -2


@dataclass(frozen=True)
class Placed:
    """Labels on a window: class indices, UNLABELLED or DISPUTED, and the feature that gave each, or -1."""

    classes: NDArray[np.int16]
    features: NDArray[np.int32] | None = None


class Labels(ABC):
    """The labels of one file. `open_labels` sets `classes`, and in `lookup` each tag's index among them."""

    name: str
    tags: Sequence[Tag]
    files: Sequence[Path]
    classes: tuple[LandClass, ...]
    lookup: NDArray[np.int16]
    extent: str  # for a message that shows why labels miss a scene
    has_polygons: bool = False
    products: Sequence[str] | None = None  # the downlink product of each label, if the file names them
    notes: Sequence[str] = ()  # how its classes were read, where a user might expect otherwise

    def on(self, grid: Grid, window: Window | None = None) -> NDArray[np.int16]:
        """Each pixel's index into `classes`, or UNLABELLED.

        Labels are placed by georeferencing if both sides have it, and otherwise by position.
        """
        self.check_place(grid)
        return np.maximum(self.place(grid, window or grid.whole).classes, UNLABELLED)

    def check(self, grid: Grid) -> list[str]:
        """Refuse a grid that the labels cannot be placed on, and warn of a guess at their place or class."""
        return [*self.check_place(grid), *self.notes]

    @abstractmethod
    def check_place(self, grid: Grid) -> list[str]: ...

    @abstractmethod
    def place(self, grid: Grid, window: Window) -> Placed:
        """On a grid that has been checked."""

    @abstractmethod
    def cover(self, grid: Grid) -> float:
        """About what share of a grid the file speaks for: 0 if it lies elsewhere."""

    @abstractmethod
    def unplaced(self, grids: Sequence[Grid], seen: NDArray) -> Iterator[tuple[str, NDArray]]:
        """Why labels reached no pixel of any grid, with a count for each tag and then one for no tag.

        `seen` has the features that did reach one.
        """


def unlabelled(shape: tuple[int, int]) -> NDArray[np.int16]:
    return np.full(shape, UNLABELLED, np.int16)
