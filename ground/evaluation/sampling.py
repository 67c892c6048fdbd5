"""Areas and accuracies from a probability sample, corrected for the map's errors.

These are the estimators of Olofsson et al. (2014), "Good practices for estimating area and assessing accuracy
of land change", eq. 1 to 11. Each is a ratio of two stratified means, with the map's classes as strata.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.evaluation.intervals import Estimate
from orbayes.ground.evaluation.scores import Scores
from orbayes.ground.maps.areas import Extent
from orbayes.shared.errors import LabelError

Design = Literal["random", "stratified"]
_Z = 1.96


@dataclass(frozen=True)
class ClassEstimates:
    """`share` is of the ground that has data. A figure that the sample or the map cannot give is None."""

    share: Estimate | None
    hectares: Estimate | None
    recall: Estimate | None
    precision: Estimate | None


@dataclass(frozen=True)
class SampleEstimates:
    """What holds for the whole maps, with 95% intervals."""

    accuracy: Estimate | None
    classes: tuple[ClassEstimates, ...]


def estimate_from_sample(scores: Scores, extent: Extent, design: Design) -> SampleEstimates:
    """Unknown pixels are a stratum too. A random sample that hardly meets a stratum is not stratified."""
    counts = np.column_stack([scores.confusion, scores.unknown]).T  # mapped class by labelled class
    areas = extent.pixels if extent.hectares is None else extent.hectares
    sizes, weights, strata = counts.sum(axis=1), areas / areas.sum(), np.eye(len(counts))[areas > 0]
    if (thin := np.flatnonzero((areas > 0) & (sizes < 2))).size:
        if design == "stratified" or sizes.sum() < 2:
            name = [*(each.name for each in scores.classes), "unknown"][thin[0]]
            raise LabelError(
                f"{sizes[thin[0]]} labels lie where the map says {name!r}, and an estimate needs 2 or more "
                "in each mapped class. Label more of the sample there."
            )
        strata = np.ones((1, len(counts)))
    sizes, weights = strata @ sizes, strata @ weights

    def means(values: NDArray) -> NDArray:
        return strata @ (counts * values).sum(axis=1) / sizes

    def ratio(part: NDArray, whole: NDArray | int = 1, scale: float = 1.0) -> Estimate | None:
        if not (base := weights @ means(np.asarray(whole))):
            return None
        value = weights @ means(part) / base
        residuals = part - value * whole
        spread = np.maximum(means(residuals**2) - means(residuals) ** 2, 0)
        reach = _Z * np.sqrt(weights**2 @ (spread / (sizes - 1))) / base
        return Estimate(*(scale * np.clip([value, value - reach, value + reach], 0, 1)).tolist())

    mapped, labelled = np.indices(counts.shape)
    classes = []
    for index in range(len(scores.classes)):
        truly, said = labelled == index, mapped == index
        hectares = None if extent.hectares is None else ratio(truly, scale=areas.sum())
        classes.append(
            ClassEstimates(ratio(truly), hectares, ratio(truly & said, truly), ratio(truly & said, said))
        )
    return SampleEstimates(ratio(mapped == labelled), tuple(classes))
