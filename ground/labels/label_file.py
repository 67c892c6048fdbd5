"""What every form of labels provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.labels.classes import UNLABELLED, Tag
from orbayes.ground.scenes import Grid, Window

DISPUTED = -2


@dataclass(frozen=True)
class Placed:
    """Labels on a window: class indices, UNLABELLED or DISPUTED, and the feature that gave each, or -1."""

    classes: NDArray[np.int16]
    features: NDArray[np.int32] | None = None


class LabelFile(ABC):
    """The labels of one file. A `lookup` has the class index of each of `tags`, or UNLABELLED."""

    name: str
    tags: Sequence[Tag]
    files: Sequence[Path]
    extent: str  # for a message that shows why labels miss a scene
    has_polygons: bool = False
    notes: Sequence[str] = ()  # how its classes were read, where a user might expect otherwise

    @abstractmethod
    def check(self, grid: Grid) -> list[str]:
        """Refuse a grid on which the labels cannot be placed, and warn if they are placed on a guess."""

    @abstractmethod
    def place(self, grid: Grid, window: Window, lookup: NDArray[np.int16]) -> Placed: ...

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
