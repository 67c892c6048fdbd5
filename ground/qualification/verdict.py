"""Measurements against limits: a check for each, and warnings of what the checks cannot show."""

from collections.abc import Iterator, Mapping, Sequence

from orbayes.ground.evaluation.faults import FEWEST_CLASS_PIXELS
from orbayes.ground.evaluation.intervals import Estimate
from orbayes.ground.labels.class_names import find_class
from orbayes.ground.qualification.accuracy import Accuracy, Comparison
from orbayes.ground.qualification.costs import Costs
from orbayes.ground.qualification.requirements import Requirements
from orbayes.ground.qualification.stress import Curve
from orbayes.ground.report.checks import Check


def accuracy_checks(accuracy: Accuracy, limits: Requirements) -> Iterator[Check]:
    enough, counted = accuracy.pixels >= limits.pixels, f"They number {accuracy.pixels:,}."
    yield Check(f"At least {limits.pixels:,} labelled pixels are scored", enough, counted, shown=enough)
    unmapped = " ".join(
        f"Every labelled pixel of {each.name} is unknown: {each.correction}."
        for each in accuracy.captures
        if each.unknown_pixels == each.pixels > 0
    )
    yield Check("Each capture is mapped", not unmapped, unmapped or "None is wholly unknown.")
    yield _classes_are_found(accuracy, limits)
    gap, most = accuracy.overconfidence, limits.overconfidence
    yield Check(
        f"Confidence is at most {_points(most)} above accuracy",
        gap is not None and gap.high <= most,
        f"Confidence less accuracy is {gap.in_points()}." if gap else "Every labelled pixel is unknown.",
        shown=gap is None or not gap.low <= most < gap.high,
    )
    yield _captures_keep_their_word(accuracy, limits)
    if (least := limits.accuracy) is not None:
        yield _at_least("Accuracy", least, {"It": accuracy.overall})
    if (least := limits.capture_accuracy) is not None:
        yield _at_least(
            "Each capture's accuracy", least, {each.name: each.accuracy for each in accuracy.captures}
        )
    if (least := limits.class_precision) is not None:
        own = {repr(each.land_class.name): each.precision for each in accuracy.classes if each.in_model}
        yield _at_least("Each class's precision", least, own)
    classes = [each.land_class for each in accuracy.classes]
    for measure in ("recall", "precision"):
        for name, least in getattr(limits, measure).items():
            entry = accuracy.classes[find_class(name, classes, f"require the {measure} of")]
            subject = f"{measure.capitalize()} of {entry.land_class.name!r}"
            yield _at_least(subject, least, {"It": getattr(entry, measure)})
    if (allowed := limits.learnt) is not None:
        learnt = accuracy.learnt
        detail = "The model's trace cannot tell." if learnt is None else f"It learnt about {learnt:.0%}."
        claim = f"The model learnt at most {_share(allowed)} of these pixels"
        yield Check(claim, learnt is not None and learnt <= allowed, detail, shown=learnt is not None)


def comparison_checks(comparison: Comparison, limits: Requirements) -> Iterator[Check]:
    for claim, most, changes in (
        ("Accuracy is not clearly over {} below the old model's", limits.loss, [comparison.overall]),
        ("No class clearly loses over {}", limits.class_loss, comparison.classes),
        (
            "No capture clearly loses over {}",
            limits.class_loss,
            comparison.captures[1:] and comparison.captures,
        ),
    ):
        losses = [each for each in changes if -each.difference.value > most]
        named = losses or sorted(changes, key=lambda each: each.difference.value)[:1]
        detail = " ".join(
            f"{each.name!r} {'falls' if each.new < each.old else 'goes'} from {each.old:.1%} to "
            f"{each.new:.1%} of {each.pixels:,} pixels: {each.difference.in_points()}, {each.verdict}."
            for each in named
        )
        if changes:
            shown = not losses or any(each.verdict == "worse" for each in losses)
            yield Check(claim.format(_points(most)), not losses, detail, shown)


def flight_checks(curves: Sequence[Curve], costs: Costs, differing: int, compared: int) -> Iterator[Check]:
    for curve in curves:
        if wanted := curve.required:
            covered = curve.holds[0] <= wanted[0] and wanted[1] <= curve.holds[1]
            claim = f"{curve.title}, modelled: it holds for {curve.span(wanted)}"
            yield Check(claim, covered, f"It holds for {curve.span(curve.holds)}.")
    for cost in costs.items:
        if cost.required and cost.limit:
            yield Check(f"{cost.title} is within budget", cost.used <= cost.limit, f"It is {cost}.")
    yield Check("Ground and flight agree", not differing, f"{differing:,} of {compared:,} pixels differ.")


def caveats(accuracy: Accuracy) -> Iterator[str]:
    for capture in accuracy.captures:
        if capture.learnt:
            yield (
                f"The model learnt about {max(capture.learnt, 0.01):.0%} of the labelled pixels of "
                f"{capture.name}, so the figures flatter it. Qualify it on labels that it has not seen."
            )
        if not capture.pixels:
            yield f"{capture.name} has no labelled pixel with data."
    if accuracy.learnt is None:
        yield "The model's trace of its training is absent or too sparse to tell if it learnt these labels."


def _at_least(subject: str, least: float, estimates: Mapping[str, Estimate | None]) -> Check:
    """It passes if every interval lies above the limit, and fails if one lies below."""
    bounds = {name: (each.low, each.high) if each else (0.0, 1.0) for name, each in estimates.items()}
    failing = [name for name, (_, high) in bounds.items() if high < least]
    doubtful = [name for name, (low, _) in bounds.items() if low < least]
    named = failing or doubtful or [min(bounds, key=bounds.__getitem__)]
    detail = " ".join(f"{name} is at {estimates[name] or 'no labelled pixel'}." for name in named)
    return Check(
        f"{subject} is at least {_share(least)}", not doubtful, detail, bool(failing) or not doubtful
    )


def _captures_keep_their_word(accuracy: Accuracy, limits: Requirements) -> Check:
    """A capture that is wrong throughout may be one region, so its pixels and not its interval decide."""
    most = limits.capture_overconfidence
    gaps = [(each, each.overconfidence) for each in accuracy.captures if each.overconfidence is not None]
    beyond = [(each, gap) for each, gap in gaps if gap > most]
    detail = " ".join(
        f"Confidence less accuracy is {100 * gap:+.1f} points in {each.name}, which is {each.accuracy} right."
        for each, gap in beyond or sorted(gaps, key=lambda pair: pair[1])[-1:]
    )
    clear = any(gap * (each.pixels - each.unknown_pixels) >= FEWEST_CLASS_PIXELS for each, gap in beyond)
    claim = f"No capture is over {_points(most)} less accurate than confident"
    return Check(claim, not beyond, detail, shown=clear or not beyond)


def _classes_are_found(accuracy: Accuracy, limits: Requirements) -> Check:
    faults, few, least = [], [], limits.class_recall
    for entry in accuracy.classes:
        name = repr(entry.land_class.name)
        labelled = f"{entry.pixels:,} labelled pixels"
        recall = entry.recall
        if recall and not entry.in_model:
            faults.append(f"The model has no class {name}, which has {labelled}.")
        elif recall and recall.value < least and not entry.mapped_pixels:
            faults.append(f"{name} has {labelled}, but is nowhere in the maps.")
        elif entry.in_model and entry.pixels < limits.class_pixels and (recall.low if recall else 0) < least:
            few.append(f"{name} has {labelled}, too few to tell.")
        elif recall and recall.value < least:
            faults.append(f"{name} is found in {round(recall.value * entry.pixels):,} of its {labelled}.")
    lowest, name = min((each.recall.value, each.land_class.name) for each in accuracy.classes if each.recall)
    detail = " ".join(faults + few) or f"The least is {lowest:.1%}, of {name!r}."
    claim = f"Each class is found, with a recall of at least {_share(least)}"
    return Check(claim, not faults and not few, detail, shown=bool(faults) or not few)


def _share(fraction: float) -> str:
    return f"{100 * fraction:.4g}%"


def _points(fraction: float) -> str:
    return f"{100 * fraction:.4g} point{'s' * (fraction != 0.01)}"
