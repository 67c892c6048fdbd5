"""An evaluation for people to read, in the terminal or as a page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from orbayes.ground.evaluation.evaluate import Comparison, Evaluation
from orbayes.ground.evaluation.sampling import SampleEstimates
from orbayes.ground.evaluation.scores import Scores
from orbayes.ground.report.page import Headline, Matrix, Note, Part, Section, Table, write_page
from orbayes.ground.report.tables import (
    UNKNOWN_CLASS,
    as_text,
    class_table,
    confusion_matrix,
    percent,
    score_headlines,
    with_extent,
)
from orbayes.shared.formats.description import LandClass

_CHANGES_SHOWN = 10


def evaluation_text(evaluation: Evaluation) -> str:
    parts = (part for section in _sections(evaluation) for part in section.parts)
    return "\n\n".join(as_text(part) for part in parts if isinstance(part, Table | Matrix | list))


def write_evaluation_page(
    path: Path, evaluation: Evaluation, maps: Sequence[Path], *, overwrite: bool = False
) -> None:
    from orbayes.ground.report.figures import reliability_picture

    scores, sections = evaluation.scores, _sections(evaluation)
    if scores.reliability:
        sections.append(Section("Calibration", [reliability_picture({"map": scores})]))
    subject = maps[0].resolve().name if len(maps) == 1 else f"{len(maps)} maps"
    lede = f"{subject} against {scores.pixels:,} labelled pixels."
    write_page(path, "Map assessment", lede, sections, overwrite=overwrite)


def _sections(evaluation: Evaluation) -> list[Section]:
    scores, extent = evaluation.scores, evaluation.extent
    warnings = [Note(text, warning=True) for text in evaluation.warnings]
    text = "Recall is the producer's accuracy and precision the user's. Extents count the whole map."
    classes = with_extent(class_table(scores), "Mapped", extent.pixels.tolist(), extent.hectares)
    sections = [
        Section("Summary", [score_headlines(scores), *warnings]),
        Section("Classes", [classes, confusion_matrix(scores)], text),
    ]
    if evaluation.estimates:
        sections.append(Section("Estimates", [_estimate_table(scores, evaluation.estimates)]))
    if evaluation.comparison:
        sections.append(Section("Against the other map", _changes(scores, evaluation.comparison)))
    return sections


def _estimate_table(scores: Scores, estimates: SampleEstimates) -> Table:
    rows: list[Sequence[str | LandClass]] = [
        (
            entry,
            f"{area.value:,.1f} ({area.low:,.1f} to {area.high:,.1f})" if (area := own.hectares) else "-",
            *(str(each or "-") for each in (own.share, own.recall, own.precision)),
        )
        for entry, own in zip(scores.classes, estimates.classes, strict=True)
    ]
    caption = f"Estimated for the whole map, with 95% intervals. Its accuracy is {estimates.accuracy}."
    return Table(("Class", "Hectares", "Share", "Recall", "Precision"), rows, caption)


def _changes(scores: Scores, comparison: Comparison) -> list[Part]:
    other = comparison.other
    headlines = [
        Headline(
            percent(comparison.changed_share), "Changed", f"{comparison.changed_pixels:,} pixels of the map"
        ),
        Headline(f"{comparison.fixed:,}", "Fixed", "labelled pixels that the other map has wrong"),
        Headline(f"{comparison.broken:,}", "Broken", "labelled pixels that the other map has right"),
        Headline(percent(other.accuracy), "Other map's accuracy", f"against {percent(scores.accuracy)} here"),
    ]
    recalls = [
        (new.land_class, percent(old.recall), percent(new.recall), f"{100 * (new.recall - old.recall):+.1f}")
        for new, old in zip(scores.per_class, other.per_class, strict=True)
        if new.recall is not None and old.recall is not None
    ]
    classes = (*scores.classes, UNKNOWN_CLASS)
    moved = comparison.transitions * ~np.eye(len(classes), dtype=bool)
    largest = zip(
        *np.unravel_index(np.argsort(-moved, None, "stable")[:_CHANGES_SHOWN], moved.shape), strict=True
    )
    moves = [(classes[old], classes[new], f"{moved[old, new]:,}") for old, new in largest if moved[old, new]]
    parts: list[Part] = [headlines, Table(("Class", "Other map", "This map", "Points"), recalls, "Recall")]
    if moves:
        parts.append(Table(("Other map", "This map", "Pixels"), moves, "Largest changes"))
    return parts
