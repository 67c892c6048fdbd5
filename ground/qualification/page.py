"""A qualification for people to read, in the terminal or as a page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from orbayes.flight import NO_DATA
from orbayes.ground.evaluation.scores import Scores
from orbayes.ground.qualification.accuracy import Accuracy, Change, Comparison
from orbayes.ground.qualification.answers import Answers, map_step
from orbayes.ground.qualification.result import Qualification
from orbayes.ground.qualification.stress import Curve
from orbayes.ground.report.figures import SERIES_COLOURS, map_picture, new_figure, reliability_picture
from orbayes.ground.report.page import Headline, Meter, Note, Picture, Section, Table, picture, write_page
from orbayes.ground.report.tables import confusion_matrix, percent, plain
from orbayes.ground.simulation.atmosphere import Sky
from orbayes.ground.simulation.radiometry import ASSUMED_SPECTRUM
from orbayes.shared.formats.description import LandClass
from orbayes.shared.units import format_size


def qualification_text(result: Qualification) -> str:
    accuracy = result.accuracy
    lines = [
        f"Accuracy: {accuracy.overall} of {accuracy.pixels:,} labelled pixels. {_unseen(accuracy)}",
        *(f"Holds, modelled: {each.title.lower()}, {each.span(each.holds)}." for each in result.stress),
        *(f"{each.title}: {each}." for each in result.costs.items),
        "",
        *(f"{each.outcome}  {each.claim}. {each.detail}" for each in result.checks),
        "",
        result.verdict,
    ]
    return "\n".join(map(plain, lines))


def write_qualification_page(path: Path, result: Qualification, answers: Answers, *, overwrite: bool) -> None:
    accuracy = result.accuracy
    sections = [
        _verdict(result),
        _worst_capture(accuracy, answers),
        _accuracy(accuracy, result.scores),
        Section("Confidence", [reliability_picture({"model": result.scores}), _kept_picture(accuracy)]),
        *([_against(result.comparison, result.old.name)] if result.comparison and result.old else []),
        _stress(result),
        _costs(result),
    ]
    count = len(accuracy.captures)
    lede = (
        f"{result.verdict} Model {result.model.id} was tested on {accuracy.pixels:,} labelled pixels of "
        f"{count} capture{'s' * (count > 1)}."
    )
    write_page(path, f"Qualification {result.outcome}", lede, sections, overwrite=overwrite)


def _unseen(accuracy: Accuracy) -> str:
    """What no interval allows for. So common a kind is missed by one test in twenty."""
    share = 1 - 0.05 ** (1 / sum(each.pixels > 0 for each in accuracy.captures))
    return f"A kind of capture that makes up {share:.0%} of all could have gone untested."


def _verdict(result: Qualification) -> Section:
    accuracy, overall, unknown = result.accuracy, result.accuracy.overall, int(result.scores.unknown.sum())
    learnt = "?" if accuracy.learnt is None else f"{accuracy.learnt:.0%}"
    headlines = [
        Headline(percent(overall.value), "Accuracy", f"{overall.low:.1%} to {overall.high:.1%}"),
        Headline(percent(result.scores.mean_recall), "Mean class recall", "classes count alike"),
        Headline(percent(accuracy.calibration_error), "Calibration error", "ECE in 15 bins"),
        Headline(percent(unknown / accuracy.pixels), "Unknown", f"{unknown:,} labelled pixels"),
        Headline(learnt, "Labels learnt", "estimated from the model"),
    ]
    checks = [
        Note(f"{each.outcome.capitalize()}: {each.claim}.\n{each.detail}", warning=not each.passed)
        for each in sorted(result.checks, key=lambda check: check.passed)
    ]
    warnings = [Table(("Warnings",), [(text,) for text in result.warnings])] if result.warnings else []
    return Section("Verdict", [headlines, *checks, *warnings])


def _worst_capture(accuracy: Accuracy, answers: Answers) -> Section:
    _, number = min((each.accuracy.value, n) for n, each in enumerate(accuracy.captures) if each.accuracy)
    facts, own = answers.captures[number], answers.pixels["capture"] == number
    truth, wrong = np.full((2, *facts.thinned_map.shape), NO_DATA)
    at = tuple(answers.pixels[axis][own] // map_step(facts.grid) for axis in ("row", "column"))
    truth[at], wrong[at] = answers.pixels["truth"][own], ~answers.right[own]
    marks = LandClass(0, "right", "#d9d9d9"), LandClass(1, "wrong", "#d7301f")
    pictures = [
        map_picture(facts.thinned_map, answers.classes, "Map", "Unknown pixels are black."),
        map_picture(truth, answers.classes, "Labels"),
        map_picture(wrong, marks, "Errors", "Red is wrong or unknown, and grey is right."),
    ]
    text = f"{facts.source.name} is {accuracy.captures[number].accuracy} right."
    return Section("Worst capture", [*pictures, answers.classes], text)


def _accuracy(accuracy: Accuracy, scores: Scores) -> Section:
    captures = [
        (each.name, str(each.accuracy or "-"), f"{each.pixels:,}", f"{each.unknown_pixels:,}")
        for each in accuracy.captures
    ]
    classes = [
        (each.land_class, str(each.recall or "-"), str(each.precision or "-"), f"{each.pixels:,}")
        for each in accuracy.classes
    ]
    tables = [
        Table(("Capture", "Accuracy", "Labelled", "Unknown"), captures, "By capture"),
        Table(("", ""), [(each.name, each.correction) for each in accuracy.captures], "Correction"),
        Table(("Class", "Recall", "Precision", "Labelled"), classes, "By class"),
    ]
    method = (
        f"Intervals are 95%. They allow for errors that come by capture, by block, or by labelled region, of "
        f"which there are {accuracy.regions:,}. Unknown pixels count as errors. {_unseen(accuracy)}"
    )
    return Section("Accuracy", [*tables, confusion_matrix(scores)], method)


def _kept_picture(accuracy: Accuracy) -> Picture:
    figure, axes = new_figure()
    axes.plot([each.share for each in accuracy.kept], [each.accuracy for each in accuracy.kept], marker=".")
    axes.set(xlim=(0, 1.03), xlabel="Pixels kept", ylabel="Accuracy")
    axes.xaxis.set_major_formatter(axes.yaxis.get_major_formatter())
    return picture(figure, "Accuracy against the share kept", "The least confident pixels are dropped first.")


def _against(comparison: Comparison, name: str) -> Section:
    def table(first: str, changes: Sequence[Change], caption: str) -> Table:
        rows = [
            (each.name, each.verdict, each.difference.in_points(), percent(each.old), percent(each.new))
            for each in changes
        ]
        return Table((first, "Change", "Difference", "Old", "New"), rows, caption)

    captures = [comparison.overall, *(comparison.captures if len(comparison.captures) > 1 else ())]
    classes = sorted(
        comparison.classes, key=lambda each: (each.verdict == "within noise", each.difference.value)
    )
    text = (
        f"Against {name}, on the same pixels. A change is beyond noise if its interval leaves out 0, or if "
        "it is 25 points and 10 pixels."
    )
    return Section(
        "Old model", [table("Capture", captures, "Accuracy"), table("Class", classes, "Recall")], text
    )


def _stress(result: Qualification) -> Section:
    text = (
        "These curves are modelled. A simple sky and camera change windows of the captures, with "
        f"{result.stress_pixels:,} labelled pixels, and the model corrects them as it would in flight. "
        f"Shading marks where it loses at most {100 * result.requirements.stress.loss:.3g}% of its accuracy. "
        f"Where they are not declared, the sun is {Sky.sun_elevation:.0f} degrees up and the bands span "
        f"{ASSUMED_SPECTRUM[0]:.0f} to {ASSUMED_SPECTRUM[1]:.0f} nm."
    )
    return Section("Sky and camera", [*map(_curve_picture, result.stress)], text)


def _curve_picture(curve: Curve) -> Picture:
    figure, axes = new_figure(4.2, 3)
    scale = 100 if curve.name == "noise" else 1
    levels = [scale * point.level for point in curve.points]
    axes.axvspan(scale * curve.holds[0], scale * curve.holds[1], color=SERIES_COLOURS[2], alpha=0.12, lw=0)
    for name, style in (("accuracy", ".-"), ("confidence", "--"), ("unknown", ":")):
        axes.plot(levels, [getattr(point, name) for point in curve.points], style, label=name)
    if curve.name == "exposure":
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(ylim=(-0.03, 1.03), xlabel=f"dead, {curve.unit}" if curve.name == "dead_bands" else curve.unit)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return picture(figure, curve.title, f"It holds for {curve.span(curve.holds)}.")


def _costs(result: Qualification) -> Section:
    costs = result.costs
    upload = "the difference from the old model" if result.old else "the whole model"
    text = (
        f"For a capture of {costs.capture[0]:,} x {costs.capture[1]:,} pixels on the preset {costs.preset}. "
        f"The upload is {upload}, {format_size(costs.upload_bytes)}. The time is this computer's for the "
        "costliest capture, scaled by the preset's cores and CPU share, so time it on the real board too."
    )
    if not result.requirements.budget.preset:
        text += " No preset was required, so only the budgets that were given can fail."
    meters = [Meter(each.title, each.used, each.limit or each.used, str(each)) for each in costs.items]
    return Section("Budgets", [meters], text)
