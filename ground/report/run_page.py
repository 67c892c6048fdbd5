"""The page that a training run leaves behind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orbayes.flight import Model, classify
from orbayes.ground.dataset.training_set import Tile, TrainingSet, count_labels
from orbayes.ground.evaluation.scores import Scores
from orbayes.ground.maps.areas import Extent
from orbayes.ground.report import figures
from orbayes.ground.report.page import Legend, Note, Part, Section, Table, write_page
from orbayes.ground.report.tables import (
    class_table,
    confusion_matrix,
    layer_table,
    model_facts,
    score_headlines,
    with_extent,
)
from orbayes.shared.formats.description import LandClass

_TILES_SHOWN = 4


@dataclass(frozen=True)
class ModelResult:
    """A flight model and its scores, through the core, on validation pixels that it had not learnt."""

    name: str
    model: Model
    density: float
    scores: Scores | None


def write_report(
    path: Path,
    training_set: TrainingSet,
    results: Sequence[ModelResult],
    *,
    density_curve: Sequence[tuple[float, float]] = (),
    facts: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
    overwrite: bool = False,
) -> None:
    """Write a run's report. The first result gives the headline figures and the maps."""
    description = training_set.description
    scenes = len({tile.scene for tile in training_set.tiles})
    labelled = int(np.sum(count_labels(training_set.tiles, len(description.classes))))
    lede = (
        f"{len(description.classes)} classes from {sum(band.used for band in description.bands)} bands, "
        f"with {labelled:,} labelled pixels in {scenes} {'scene' if scenes == 1 else 'scenes'}."
    )
    sections = [
        _summary(training_set, results[0], notes),
        *([_maps(training_set, results[0])] if not training_set.has_many_skies else []),
        _models(training_set, results, density_curve),
        *_classes(results[0]),
        _labels(training_set, results[0].model),
        _provenance(training_set, results, facts or {}),
    ]
    write_page(path, "Training report", lede, sections, overwrite=overwrite)


def _summary(training_set: TrainingSet, result: ModelResult, notes: Sequence[str]) -> Section:
    parts: list[Part] = [Note(f"Validation: {training_set.validation_method}")]
    parts += [Note(note) for note in notes] + [Note(text, warning=True) for text in training_set.warnings]
    if training_set.is_simulated:
        text = "These pixels are simulated, so scores on them are no forecast. Qualify it on real captures."
        return Section("Summary", [Note(text, warning=True), *parts])
    if result.scores is None:
        return Section(
            "Summary", [Note("No pixel was held back, so no accuracy is known.", warning=True), *parts]
        )
    text = (
        f"The {result.name} model, run by the flight core on the validation pixels. They also set its "
        "calibration and smoothing, so judge it finally with orbayes evaluate on labels of their own."
    )
    return Section("Summary", [score_headlines(result.scores), *parts], text)


def _maps(training_set: TrainingSet, result: ModelResult) -> Section:
    classes, bands = training_set.description.classes, training_set.description.bands
    shown = sorted(training_set.tiles, key=_variety, reverse=True)[:_TILES_SHOWN]
    parts: list[Part] = []
    for tile in shown:
        mapped = classify(result.model, tile.cube, origin=tile.origin, correction=False)
        place = f" from row {tile.origin[0]}, column {tile.origin[1]}" if any(tile.origin) else ""
        labels = np.maximum(tile.training, tile.validation)
        parts += [
            figures.scene_picture(tile.cube, f"{tile.scene or 'Scene'}{place}", bands),
            figures.map_picture(labels, classes, "Labels", "Training and validation."),
            figures.map_picture(
                mapped.labels, classes, "Map", f"As the {result.name} model makes it in flight."
            ),
            figures.layer_picture(1 - mapped.confidence, "Uncertainty", caption="One minus the confidence."),
            Legend(classes),
        ]
    total = len(training_set.tiles)
    return Section(
        "Maps", parts, f"The {len(shown)} most varied of {total} tiles." if total > len(shown) else ""
    )


def _variety(tile: Tile) -> tuple[int, int]:
    labels = np.maximum(tile.training, tile.validation)
    return len(np.unique(labels[labels >= 0])), int((labels >= 0).sum())


def _models(
    training_set: TrainingSet, results: Sequence[ModelResult], curve: Sequence[tuple[float, float]]
) -> Section:
    columns = [_measures(result.scores) | model_facts(result.model) for result in results]
    rows = [(fact, *(column.get(fact, "-") for column in columns)) for fact in columns[0]]
    parts: list[Part] = [Table(("", *(result.name for result in results)), rows)]
    parts += [layer_table(each.model, f"Layers of {each.name}") for each in results if each.model.layers]
    scored = {result.name: result.scores for result in results if result.scores}
    points = {
        result.name: (result.density, result.scores.accuracy or 0.0) for result in results if result.scores
    }
    if curve or points:
        parts.append(figures.density_picture(curve, points))
    if any(scores.reliability for scores in scored.values()):
        parts.append(figures.reliability_picture(scored))
    text = (
        "Density is a model's non-zero weights over those of its teacher, the projection included in both. "
        "Memory is the core's arena, which does not grow with a capture's height."
    )
    return Section("Flight models", parts, text)


def _measures(scores: Scores | None) -> dict[str, str]:
    return {each.label: each.value for each in score_headlines(scores).headlines} if scores else {}


def _classes(result: ModelResult) -> list[Section]:
    if result.scores is None:
        return []
    text = "On the validation pixels. Recall is the producer's accuracy and precision the user's."
    return [Section("Classes", [class_table(result.scores), confusion_matrix(result.scores)], text)]


def _labels(training_set: TrainingSet, model: Model) -> Section:
    classes = training_set.description.classes
    training, validation = count_labels(training_set.tiles, len(classes))
    extent = Extent(len(classes))
    for tile in training_set.tiles:
        labels = classify(model, tile.cube, origin=tile.origin, correction=False).labels
        extent.add_map(labels, tile.grid)
    rows: list[Sequence[str | LandClass]] = [
        (entry, str(entry.id), f"{training[index]:,}", f"{validation[index]:,}")
        for index, entry in enumerate(classes)
    ]
    labelled = Table(("Class", "Id", "Training", "Validation"), rows)
    parts = [with_extent(labelled, "Mapped", extent.pixels.tolist(), extent.hectares)]
    if lost := [(reason, f"{count:,}") for reason, count in training_set.lost_labels.items() if count]:
        parts.append(Table(("Reason", "Labels"), lost, "Labels that could not be used"))
    text = "Labelled pixels, and what the map gives each class in the parts of the scenes that training read."
    return Section("Labels and area", parts, text)


def _provenance(
    training_set: TrainingSet, results: Sequence[ModelResult], facts: Mapping[str, str]
) -> Section:
    ids = [(f"Id of the {result.name} model", result.model.id) for result in results]
    parts: list[Part] = [Table(("", ""), [*ids, *facts.items()])]
    if training_set.input_hashes:
        parts.append(Table(("Input", "SHA-256"), list(training_set.input_hashes.items())))
    return Section("Provenance", parts)
