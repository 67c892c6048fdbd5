"""Keeping count of the labels that are lost on the way, and why."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.dataset.assembly.census import Census
from orbayes.ground.dataset.assembly.tile_reading import Patch
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.scenes.wavelengths import name_bands


class Ledger:
    """Lost labels by reason and by class index."""

    def __init__(self, classes: int) -> None:
        self.by_reason: Counter[str] = Counter()
        self.by_class = np.zeros(classes, np.int64)
        self._reasons_of: list[Counter[str]] = [Counter() for _ in range(classes)]

    def lose(self, reason: str, counts: NDArray, classless: int = 0) -> None:
        if counts.any() or classless:
            self.by_reason[reason] += int(counts.sum()) + int(classless)
            self.by_class += counts
            for index in np.flatnonzero(counts):
                self._reasons_of[index][reason] += int(counts[index])

    def count(self, labels: NDArray[np.int16]) -> NDArray[np.int64]:
        return np.bincount(labels[labels >= 0], minlength=len(self.by_class))

    def erase(self, reason: str, labels: NDArray[np.int16], where: NDArray[np.bool_]) -> None:
        self.lose(reason, self.count(labels[where]))
        labels[where] = UNLABELLED

    def explain(self, index: int | None = None) -> str:
        """What was lost, of one class or of all, as a clause."""
        reasons = self.by_reason if index is None else self._reasons_of[index]
        return "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())

    def note_unplaced(self, census: Census) -> None:
        """Labels that reached no pixel, or one that another class claims too."""
        for labels, grids in census.grids.items():
            kept = labels.lookup != UNLABELLED
            for reason, by_tag in labels.file.unplaced(grids, np.fromiter(census.seen[labels], np.intp)):
                counts = np.zeros_like(self.by_class)
                np.add.at(counts, labels.lookup[kept], by_tag[:-1][kept])
                self.lose(reason, counts, by_tag[-1])
        self.lose("pixels that two classes claim", np.zeros_like(self.by_class), census.disputed)

    def erase_unusable(self, patches: Sequence[Patch], used: NDArray[np.bool_]) -> None:
        """Labels on pixels that are masked or lack a band."""
        partial = np.zeros_like(self.by_class)
        culprits = np.zeros_like(used)
        for patch in patches:
            incomplete = np.isnan(patch.values).any(axis=-1)
            for labels in (patch.training, patch.validation):
                self.erase("pixels under a mask", labels, patch.masked)
                where = np.nonzero((labels >= 0) & incomplete)
                missing = np.isnan(patch.values[where]) & used
                lacking, empty = missing.any(axis=1), missing[:, used].all(axis=1)
                self.lose("pixels where the scene has no data", self.count(labels[where][empty]))
                partial += self.count(labels[where][lacking & ~empty])
                culprits |= missing[~empty].any(axis=0)
                labels[where[0][lacking], where[1][lacking]] = UNLABELLED
        if partial.any():
            self.lose(f"pixels with no data in {name_bands(np.flatnonzero(culprits))}", partial)
