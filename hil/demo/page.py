"""The demo's report."""

from collections.abc import Sequence

from numpy.typing import NDArray

from orbayes.ground.dataset.indian_pines import IndianPines
from orbayes.ground.report.figures import layer_picture, map_picture, reliability_picture, scene_picture
from orbayes.ground.report.page import Headline, Note, Section, Table, write_page
from orbayes.hil.demo.later_capture import SKY
from orbayes.hil.demo.outcome import Outcome
from orbayes.hil.results.page import frames_lost, mission_sections, size_meter
from orbayes.shared.units import format_size

_MODEL_BUDGET = 64 * 2**10
_STAGES = ("Without the screen", "Screened", "After smoothing")


def write_demo_page(
    outcome: Outcome, pines: IndianPines, later: NDArray, truth: NDArray, maps: Sequence[NDArray]
) -> None:
    """Replaces any earlier report. `maps` are the labels of the `later` capture at each of the stages."""
    lede = (
        "A Bayesian network was trained on the ground, made sparse, signed and sent up a lossy link. "
        "Real flight software, held to a small satellite's CPU share and memory, then corrected and "
        "classified a later capture, which is modelled, and sent down its map."
    )
    sections = [
        Section("At a glance", [_headlines(outcome)]),
        _captures(outcome, pines, later, truth),
        _maps(outcome, maps),
        _confidence(outcome),
        *_mission(outcome),
        Section("Data", [Note(pines.credit)]),
    ]
    write_page(outcome.report, "Indian Pines, mapped on board", lede, sections, overwrite=True)


def _headlines(outcome: Outcome) -> list[Headline]:
    model, after, capture, product = outcome.model, outcome.after, outcome.captured.size, outcome.made.size
    tested = f"{after.pixels:,} clear test pixels, {len(outcome.product.classes)} classes"
    weights = f"{model.weights:,} weights, {outcome.density:.1%} dense"
    sizes = f"{format_size(product)} for {format_size(capture)}"
    return [
        Headline(f"{after.accuracy:.1%}", "accuracy", tested),
        Headline(f"{outcome.uncorrected.accuracy:.1%}", "without the screen", "on the same pixels"),
        Headline(f"{after.ece:.1%}", "calibration error", "between confidence and accuracy"),
        Headline(format_size(len(model.image)), "model", weights),
        Headline(f"{capture / product:,.0f} times", "fewer bytes down", sizes),
    ]


def _captures(outcome: Outcome, pines: IndianPines, later: NDArray, truth: NDArray) -> Section:
    rows, columns, count = pines.cube.shape
    bands, classes = outcome.model.description.bands, outcome.product.classes
    parts = [
        scene_picture(pines.cube, "Training capture", bands, f"{rows} x {columns} pixels, {count} bands."),
        scene_picture(later, "Later capture", bands, "Modelled. Each picture has its own stretch."),
        map_picture(truth, classes, "Truth", "Background counts as a class."),
    ]
    text = (
        f"The later capture is the same scene under a model of {SKY}. A random 75% of the training capture's "
        "pixels trained the model and the rest score it, as in McGregor (2020), with seed 0. Test pixels "
        "therefore have neighbours in training, and other ground would score lower."
    )
    return Section("Scene", parts, text)


def _maps(outcome: Outcome, maps: Sequence[NDArray]) -> Section:
    product, classes = outcome.product, outcome.product.classes
    captions = (
        f"{outcome.uncorrected.accuracy:.1%} right. Cloud gets a class, and misleads its neighbours.",
        f"{outcome.before.accuracy:.1%} right before smoothing.",
        f"{outcome.after.accuracy:.1%} right, as downlinked in {format_size(product.section_bytes['map'])}.",
    )
    parts = [
        map_picture(labels, classes, stage, caption)
        for labels, stage, caption in zip(maps, _STAGES, captions, strict=True)
    ]
    text = (
        f"The first pass on board found: {product.findings}. Black pixels are unknown, as is "
        f"{outcome.cloud_unknown:.0%} of the cloud. On clear ground they count as wrong."
    )
    return Section("Maps", [*parts, classes], text)


def _confidence(outcome: Outcome) -> Section:
    assert outcome.product.confidence is not None
    stages = dict(zip(_STAGES, (outcome.uncorrected, outcome.before, outcome.after), strict=True))
    rows = [
        (name, f"{s.accuracy:.1%}", f"{s.mean_recall:.1%}", f"{100 * (s.brier or 0):.1f}", f"{s.ece:.1%}")
        for name, s in stages.items()
    ]
    caption = "One minus the downlinked confidence."
    doubt = layer_picture(1 - outcome.product.confidence, "Uncertainty", high=0.6, caption=caption)
    header = ("Test pixels", "Accuracy", "Mean class recall", "Brier x 100", "Calibration error")
    return Section("How sure it is", [doubt, reliability_picture(stages), Table(header, rows)])


def _mission(outcome: Outcome) -> list[Section]:
    result = outcome.result
    story = (
        "The satellite launched with the dense student and took a plan and the sparse model on its first "
        f"pass, when {frames_lost(result.record.uplink)} on the uplink were lost. It classified the capture, "
        "lost power, and on the next pass delivered the plan's alert, the product and a raw window. "
        "Link time is simulated; CPU time and memory are real."
    )
    return mission_sections(result, story, size_meter("Model image", len(outcome.model.image), _MODEL_BUDGET))
