"""Keeping count of the labels that are lost on the way, and why."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.labels.classes import UNLABELLED


class Ledger:
    """Lost labels by reason and by class index, and what else a user should be told."""

    def __init__(self, classes: int) -> None:
        self.warnings: list[str] = []
        self.by_reason: Counter[str] = Counter()
        self.by_class = np.zeros(classes, np.int64)
        self._reasons_of: list[Counter[str]] = [Counter() for _ in range(classes)]

    def lose(self, reason: str, counts: NDArray, classless: int = 0) -> None:
        if counts.any() or classless:
            self.by_reason[reason] += int(counts.sum()) + int(classless)
            self.by_class += counts
            for index in np.flatnonzero(counts):
                self._reasons_of[index][reason] += int(counts[index])

    def count(self, labels: NDArray[np.int16], times: NDArray | None = None) -> NDArray[np.int64]:
        """The labels of each class. Each stands for one, or for its number in `times`."""
        weights = None if times is None else times[labels >= 0]
        return np.bincount(labels[labels >= 0], weights, len(self.by_class)).astype(np.int64)

    def erase(self, reason: str, labels: NDArray[np.int16], where: NDArray[np.bool_]) -> None:
        self.lose(reason, self.count(labels[where]))
        labels[where] = UNLABELLED

    def explain(self, index: int | None = None) -> str:
        """What was lost, of one class or of all, as a clause."""
        reasons = self.by_reason if index is None else self._reasons_of[index]
        return "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
