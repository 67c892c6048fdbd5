"""95% intervals for pixels that err together: in a labelled region, in a block of ground, or in a capture.

A grouping gives each pixel the number of its unit. Any of several may be the one in which errors come, so
an interval is the widest that they give.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import betaincinv, stdtrit

from orbayes.ground.scenes.overlap import numbered

_TAIL = 0.025
_ENOUGH_BLOCKS, _FEWEST_BLOCKS = 20, 6
_SIDES = (1024, 512, 256, 128, 64, 32, 16, 8, 4, 2, 1)
_REGION_CELLS = 1024  # along a frame's longer side
_REGION_REACH = 4  # cells; a sample of a field's pixels is still one region


@dataclass(frozen=True)
class Estimate:
    """A fraction, a difference of two or an area, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"

    def in_points(self) -> str:
        return f"{100 * self.value:+.1f} points ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


def spatial_groupings(frames: NDArray, rows: NDArray, columns: NDArray, classes: NDArray) -> list[NDArray]:
    """Labelled regions, the largest blocks of which 20 hold labels, and those of twice the side."""
    blocks: list[NDArray] = []
    for side in _SIDES:
        blocks = [*blocks[-1:], numbered(frames, rows // side, columns // side)]
        if blocks[-1].max() + 1 >= _ENOUGH_BLOCKS:
            break
    return [
        _regions(frames, rows, columns, classes),
        *(each for each in blocks if each.max() >= _FEWEST_BLOCKS - 1),
    ]


def _regions(frames: NDArray, rows: NDArray, columns: NDArray, classes: NDArray) -> NDArray[np.intp]:
    """Each pixel's region: labels of one class that touch, or nearly so with no other between them."""
    parts = np.zeros(len(frames), np.intp)
    for frame in np.unique(frames):
        own = frames == frame
        places = np.array([rows[own] - rows[own].min(), columns[own] - columns[own].min()])
        places //= places.max() // _REGION_CELLS + 1
        cells = np.full(places.max(axis=1) + 1, -1, np.int16)
        cells[*places] = classes[own]
        distances, nearest = ndimage.distance_transform_edt(cells < 0, return_indices=True)
        cells = np.where(distances <= _REGION_REACH, cells[*nearest], -1)
        parts[own] = sum(ndimage.label(cells == each)[0] for each in np.unique(classes[own]))[*places]  # type: ignore[index]
    return numbered(frames, classes, parts)


def mean_difference(values: NDArray, groupings: Sequence[NDArray]) -> Estimate:
    """The mean of values from -1 to 1, with Student's interval."""
    mean = float(np.mean(values, dtype=float))
    noise = [_noise(values, units) for units in groupings]
    reach = max(_student(free) * math.sqrt(variance) if free else math.inf for variance, free, _ in noise)
    return Estimate(mean, max(mean - reach, -1.0), min(mean + reach, 1.0))


def proportion(flags: NDArray[np.bool_], groupings: Sequence[NDArray]) -> Estimate:
    """The share of true flags, with a Clopper-Pearson interval at the effective sample size.

    That is Korn and Graubard's interval. Where the flags all agree, each unit counts as one pixel.
    """
    share, size = float(flags.mean()), float(len(flags))
    for variance, free, units in (_noise(flags, each) for each in groupings):
        if free and variance:
            few = (_student(len(flags) - 1) / _student(free)) ** 2
            units = max(units, share * (1 - share) / variance * few)
        size = min(size, units)
    hits, misses = share * size, (1 - share) * size
    low = betaincinv(hits, misses + 1, _TAIL) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1
    return Estimate(share, float(low), float(high))


def _student(freedom: float) -> float:
    return float(stdtrit(freedom, 1 - _TAIL))


def _noise(values: NDArray, units: NDArray) -> tuple[float, float, float]:
    """The variance of the mean, its degrees of freedom, and Kish's effective count of units.

    The jackknife is too hopeful when the large units happen to be right. An analysis of variance is too
    gloomy, since it takes them to vary as the small ones do. Where it says more, the two are averaged.
    """
    sizes, sums = np.bincount(units), np.bincount(units, values)
    sizes, sums, total = sizes[sizes > 0], sums[sizes > 0], len(values)
    shares, gaps, count = sizes / total, sums / sizes - sums.sum() / total, len(sizes)
    if count == 1:
        return 0.0, 0.0, 1.0
    concentration, among = float(shares @ shares), float(sizes @ gaps**2)
    within = max(total * np.var(values, dtype=float) - among, 0) / max(total - count, 1)
    between = max(among - (count - 1) * within, 0) / (total * (1 - concentration))
    jackknife = np.sum((shares * gaps / (1 - shares)) ** 2) * (count - 1) / count
    variance = max(jackknife, math.sqrt(jackknife * (between * concentration + within / total)))
    weights = (sizes * between + within) * (1 - shares)  # Satterthwaite's rule
    freedom = max(weights.sum() ** 2 / (weights @ weights) - 1, 1) if weights.any() else count - 1
    return float(variance), float(freedom), 1 / concentration
