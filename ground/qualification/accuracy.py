"""Accuracy, calibration and the change from an old model, each with its interval."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import UNKNOWN
from orbayes.ground.bayes.measures import reliability
from orbayes.ground.evaluation.faults import FEWEST_CLASS_PIXELS
from orbayes.ground.evaluation.intervals import Estimate, mean_difference, proportion, spatial_groupings
from orbayes.ground.evaluation.scores import Scores, score
from orbayes.ground.model.traces import learnt_share
from orbayes.ground.qualification.answers import Answers
from orbayes.shared.errors import LabelError
from orbayes.shared.formats.description import LandClass

# A class in two or three regions has an interval too wide to show even the loss of half its pixels.
_GROSS_CHANGE = 0.25
_KEPT_SHARES = np.linspace(1, 0.1, 19)


@dataclass(frozen=True)
class CaptureAccuracy:
    """`learnt` estimates the share of its labelled pixels that the model learnt; None is unknown."""

    name: str
    pixels: int
    accuracy: Estimate | None
    unknown_pixels: int
    learnt: float | None
    correction: str
    overconfidence: float | None


@dataclass(frozen=True)
class ClassAccuracy:
    land_class: LandClass
    in_model: bool
    pixels: int
    mapped_pixels: int
    recall: Estimate | None
    precision: Estimate | None


@dataclass(frozen=True)
class Kept:
    """The pixels of at least some confidence."""

    least_confidence: float
    share: float
    accuracy: float


@dataclass(frozen=True)
class Accuracy:
    """Unknown pixels count as errors, but not in `overconfidence`: mean confidence less accuracy."""

    pixels: int
    regions: int
    overall: Estimate
    learnt: float | None
    overconfidence: Estimate | None
    calibration_error: float | None
    captures: tuple[CaptureAccuracy, ...]
    classes: tuple[ClassAccuracy, ...]
    kept: tuple[Kept, ...]


@dataclass(frozen=True)
class Change:
    """Accuracy or recall of the old model and the new, on the same pixels."""

    name: str
    pixels: int
    old: float
    new: float
    difference: Estimate
    verdict: Literal["better", "worse", "within noise"]


@dataclass(frozen=True)
class Comparison:
    overall: Change
    captures: tuple[Change, ...]
    classes: tuple[Change, ...]


def scores_of(answers: Answers) -> Scores:
    """Its reliability leaves out unknown pixels, for which the model claims nothing."""
    pixels = answers.pixels[answers.pixels["counted"]]
    classed = pixels[pixels["answer"] != UNKNOWN]
    bins = reliability(classed["confidence"], classed["truth"] == classed["answer"]) if len(classed) else None
    return replace(score(pixels["truth"], pixels["answer"], answers.classes), reliability=bins)


def _groupings(pixels: NDArray) -> tuple[list[NDArray], list[NDArray]]:
    """The units in which pixels may err together: within a capture, and overall, which adds the captures."""
    frames, rows, columns = pixels["ground"].T
    spatial = spatial_groupings(frames, rows, columns, pixels["truth"])
    return spatial, [*spatial, pixels["capture"]] if np.ptp(pixels["capture"]) else spatial


def measure_accuracy(answers: Answers) -> Accuracy:
    pixels, right, traces = answers.pixels, answers.right, answers.model._traces
    (spatial, overall), counted, gaps = _groupings(pixels), pixels["counted"], pixels["confidence"] - right
    classed, known = pixels["answer"] != UNKNOWN, {each.id for each in answers.model.description.classes}

    def right_among(chosen: NDArray[np.bool_], groupings: list[NDArray] = overall) -> Estimate | None:
        return proportion(right[chosen], [units[chosen] for units in groupings]) if chosen.any() else None

    captures, classes = [], []
    for number, capture in enumerate(answers.captures):
        own = pixels["capture"] == number
        figures = int(own.sum()), right_among(own, spatial), int((own & ~classed).sum())
        learnt = learnt_share(traces, pixels["hash"][own])
        gap = float(gaps[own & classed].mean()) if classed[own].any() else None
        captures.append(CaptureAccuracy(capture.source.name, *figures, learnt, str(capture.findings), gap))
    for index, each in enumerate(answers.classes):
        labelled = counted & (pixels["truth"] == index)
        counts = int(labelled.sum()), int(answers.mapped[index])
        rates = right_among(labelled), right_among(counted & (pixels["answer"] == index))
        classes.append(ClassAccuracy(each, each.id in known, *counts, *rates))
    claims = counted & classed
    overconfidence = mean_difference(gaps[claims], [u[claims] for u in overall]) if claims.any() else None
    return Accuracy(
        pixels=int(counted.sum()),
        regions=int(spatial[0].max()) + 1,
        overall=proportion(right[counted], [units[counted] for units in overall]),
        learnt=learnt_share(traces, pixels["hash"]),
        overconfidence=overconfidence,
        calibration_error=scores_of(answers).ece,
        captures=tuple(captures),
        classes=tuple(classes),
        kept=_kept(pixels["confidence"][counted], right[counted]),
    )


def compare(new: Answers, old: Answers) -> Comparison:
    """A paired comparison, on the pixels for which both models have data."""
    shape = len(new.captures), *np.max([capture.grid.shape for capture in new.captures], axis=0)
    new_places, old_places = (
        np.ravel_multi_index([each.pixels[axis] for axis in ("capture", "row", "column")], shape)
        for each in (new, old)
    )
    _, in_new, in_old = np.intersect1d(new_places, old_places, assume_unique=True, return_indices=True)
    if not len(in_new):
        raise LabelError(f"No labelled pixel has data for both {new.model.name} and {old.model.name}.")
    pixels, now, before = new.pixels[in_new], new.right[in_new], old.right[in_old]
    (spatial, overall), counted = _groupings(pixels), pixels["counted"]

    def change(name: str, chosen: NDArray[np.bool_], groupings: list[NDArray] = overall) -> Change:
        gains = now[chosen].astype(float) - before[chosen]
        found = mean_difference(gains, [units[chosen] for units in groupings])
        gross = abs(found.value) >= _GROSS_CHANGE and abs(gains.sum()) >= FEWEST_CLASS_PIXELS
        clear = gross or (len(gains) >= FEWEST_CLASS_PIXELS and not found.low <= 0 <= found.high)
        rates = float(before[chosen].mean()), float(now[chosen].mean())
        if not clear:
            return Change(name, len(gains), *rates, found, "within noise")
        return Change(name, len(gains), *rates, found, "better" if found.value > 0 else "worse")

    captures = [
        change(new.captures[number].source.name, pixels["capture"] == number, spatial)
        for number in np.unique(pixels["capture"])
    ]
    classes = [
        change(new.classes[index].name, counted & (pixels["truth"] == index))
        for index in np.unique(pixels["truth"][counted])
    ]
    return Comparison(change("All pixels", counted), tuple(captures), tuple(classes))


def _kept(confidence: NDArray[np.float32], right: NDArray[np.bool_]) -> tuple[Kept, ...]:
    thresholds = np.unique(np.quantile(confidence, 1 - _KEPT_SHARES, method="lower"))
    masks = ((float(least), confidence >= least) for least in thresholds)
    return tuple(Kept(least, float(kept.mean()), float(right[kept].mean())) for least, kept in masks)
