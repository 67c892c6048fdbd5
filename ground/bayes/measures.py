"""How good a set of class probabilities is. Every measure is a fraction, not a percentage."""

from dataclasses import dataclass
from operator import add
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Indices = NDArray[np.integer]
Flags = NDArray[np.bool_]

_SMALLEST_PROBABILITY = 1e-12  # keeps logarithms finite


@dataclass(frozen=True)
class Reliability:
    """Predictions gathered in equal bins of confidence. Adding two merges their predictions."""

    counts: Indices
    confidence_sums: Floats
    correct_counts: Floats

    def __add__(self, other: Self) -> "Reliability":
        return Reliability(*map(add, vars(self).values(), vars(other).values()))

    @property
    def confidence(self) -> Floats:
        """Each bin's mean confidence; NaN where it is empty."""
        return self.confidence_sums / np.where(self.counts > 0, self.counts, np.nan)

    @property
    def accuracy(self) -> Floats:
        """Each bin's share of right answers; NaN where it is empty."""
        return self.correct_counts / np.where(self.counts > 0, self.counts, np.nan)

    @property
    def ece(self) -> float:
        """The expected calibration error: the mean gap between confidence and accuracy."""
        gap = float(np.abs(self.confidence_sums - self.correct_counts).sum())
        return gap / int(self.counts.sum()) if self.counts.any() else float("nan")


def reliability(confidence: Floats, correct: Flags, bins: int = 15) -> Reliability:
    index = np.clip((np.asarray(confidence, np.float64) * bins).astype(np.intp), 0, bins - 1)
    return Reliability(
        np.bincount(index, minlength=bins),
        np.bincount(index, weights=confidence, minlength=bins).astype(np.float64),
        np.bincount(index, weights=correct, minlength=bins).astype(np.float64),
    )


def accuracy(probabilities: Floats, truth: Indices) -> float:
    """The fraction of examples whose most probable class is the true one.

    Parameters
    ----------
    probabilities, truth
        (examples, classes), with rows that sum to 1, and each example's class index.
    """
    return float(np.mean(probabilities.argmax(axis=-1) == truth))


def accuracy_above(probabilities: Floats, truth: Indices, confidence: float) -> float:
    """The `accuracy` of the predictions whose top probability exceeds `confidence`; NaN if there are none.

    Parameters
    ----------
    probabilities, truth, confidence
        As for `accuracy`, and a probability from 0 to 1.
    """
    sure = probabilities.max(axis=-1) > confidence
    return accuracy(probabilities[sure], truth[sure]) if sure.any() else float("nan")


def brier(probabilities: Floats, truth: Indices) -> float:
    """The squared error summed over classes, from 0 to 2. McGregor (2020), eq. 8.1.

    Parameters
    ----------
    probabilities, truth
        (examples, classes), with rows that sum to 1, and each example's class index.
    """
    squares = np.square(probabilities, dtype=np.float64).sum(axis=-1)
    return float(np.mean(squares - 2 * _of_truth(probabilities, truth) + 1))


def log_loss(probabilities: Floats, truth: Indices) -> float:
    """The mean negative log probability of the truth, in nats.

    Parameters
    ----------
    probabilities, truth
        (examples, classes), with rows that sum to 1, and each example's class index.
    """
    return float(-np.mean(np.log(np.maximum(_of_truth(probabilities, truth), _SMALLEST_PROBABILITY))))


def ece(probabilities: Floats, truth: Indices) -> float:
    """The expected calibration error, as a fraction, over 15 equal bins of confidence.

    Parameters
    ----------
    probabilities, truth
        (examples, classes), with rows that sum to 1, and each example's class index.
    """
    return reliability(probabilities.max(axis=-1), probabilities.argmax(axis=-1) == truth).ece


def auroc(scores: Floats, positive: Flags) -> float:
    """The chance that a positive outscores a negative, ties counting half; NaN without both kinds."""
    positives, negatives = scores[positive], np.sort(scores[~positive])
    if not len(positives) or not len(negatives):
        return float("nan")
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))


def _of_truth(probabilities: Floats, truth: Indices) -> Floats:
    return probabilities[np.arange(len(truth)), truth].astype(np.float64)
