"""The page that a training run leaves behind."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orbayes.flight import Model, classify
from orbayes.ground.dataset.training_set import Tile, TrainingSet, count_labels
from orbayes.ground.evaluation.scores import Scores
from orbayes.ground.maps.areas import Extent
from orbayes.ground.report import figures
from orbayes.ground.report.page import Note, Part, Section, Table, write_page
from orbayes.ground.report.tables import (
    class_table,
    confusion_matrix,
    layer_table,
    model_facts,
    score_headlines,
    with_extent,
)

_TILES_SHOWN = 4


def write_report(
    folder: Path, training_set: TrainingSet, metrics: Mapping[str, Any], scores: Mapping[str, Scores]
) -> None:
    """`scores` has those of each model on validation pixels, if any were held back."""
    models = {name: Model.load(folder / f"{name}.orb") for name in metrics["models"]}
    description = training_set.description
    scenes = len({tile.scene for tile in training_set.tiles})
    labelled = int(np.sum(count_labels(training_set.tiles, len(description.classes))))
    lede = (
        f"{len(description.classes)} classes from {sum(band.used for band in description.bands)} bands, "
        f"with {labelled:,} labelled pixels in {scenes} {'scene' if scenes == 1 else 'scenes'}."
    )
    sections = [
        _summary(training_set, metrics, scores.get("sparse")),
        *([_maps(training_set, models["sparse"])] if not training_set.has_many_skies else []),
        _models(models, metrics, scores),
        *([_classes(scores["sparse"])] if scores else []),
        _labels(training_set, models["sparse"]),
        _provenance(training_set, metrics),
    ]
    write_page(folder / "report.html", "Training report", lede, sections, overwrite=True)


def _summary(training_set: TrainingSet, metrics: Mapping[str, Any], scores: Scores | None) -> Section:
    parts = [Note(f"Validation: {training_set.validation_method}")]
    parts += [
        Note(f"{name}.orb: {text}") for name, own in metrics["models"].items() for text in own["faults"]
    ]
    if metrics["validation"]["refitted"]:
        parts.append(Note("After they were scored, the models learnt the validation labels too."))
    parts += [Note(text, warning=True) for text in training_set.warnings]
    if training_set.is_simulated:
        text = "These pixels are simulated, so scores on them are no forecast. Qualify it on real captures."
        return Section("Summary", [Note(text, warning=True), *parts])
    if scores is None:
        text = "No pixel was held back, so no accuracy is known."
        return Section("Summary", [Note(text, warning=True), *parts])
    text = (
        "The sparse model, run by the flight core on the validation pixels. They also set its "
        "calibration and smoothing, so judge it finally with orbayes evaluate on labels of their own."
    )
    return Section("Summary", [score_headlines(scores), *parts], text)


def _maps(training_set: TrainingSet, model: Model) -> Section:
    classes, bands = training_set.description.classes, training_set.description.bands
    shown = sorted(training_set.tiles, key=_variety, reverse=True)[:_TILES_SHOWN]
    parts: list[Part] = []
    for tile in shown:
        mapped = classify(model, tile.cube, origin=tile.origin, correction=False)
        place = f" from row {tile.origin[0]}, column {tile.origin[1]}" if any(tile.origin) else ""
        labels = np.maximum(tile.training, tile.validation)
        parts += [
            figures.scene_picture(tile.cube, f"{tile.scene or 'Scene'}{place}", bands),
            figures.map_picture(labels, classes, "Labels", "Training and validation."),
            figures.map_picture(mapped.labels, classes, "Map", "As the sparse model makes it in flight."),
            figures.layer_picture(1 - mapped.confidence, "Uncertainty", caption="One minus the confidence."),
            classes,
        ]
    total = len(training_set.tiles)
    return Section(
        "Maps", parts, f"The {len(shown)} most varied of {total} tiles." if total > len(shown) else ""
    )


def _variety(tile: Tile) -> tuple[int, int]:
    labels = np.maximum(tile.training, tile.validation)
    return len(np.unique(labels[labels >= 0])), int((labels >= 0).sum())


def _models(models: Mapping[str, Model], metrics: Mapping[str, Any], scores: Mapping[str, Scores]) -> Section:
    columns = [_measures(scores.get(name)) | model_facts(model) for name, model in models.items()]
    rows = [(fact, *(column.get(fact, "-") for column in columns)) for fact in columns[0]]
    parts: list[Part] = [Table(("", *models), rows)]
    parts += [layer_table(model, f"Layers of {name}") for name, model in models.items()]
    if scores:
        curve = [(point["density"], point["accuracy"]) for point in metrics["density_curve"]]
        points = {name: (metrics["models"][name]["density"], scores[name].accuracy or 0.0) for name in scores}
        parts += [figures.density_picture(curve, points), figures.reliability_picture(scores)]
    text = (
        "Density is a model's non-zero weights over those of its teacher, the projection included in both. "
        "Memory is the core's arena, which does not grow with a capture's height."
    )
    return Section("Flight models", parts, text)


def _measures(scores: Scores | None) -> dict[str, str]:
    return {each.label: each.value for each in score_headlines(scores)} if scores else {}


def _classes(scores: Scores) -> Section:
    text = "On the validation pixels. Recall is the producer's accuracy and precision the user's."
    return Section("Classes", [class_table(scores), confusion_matrix(scores)], text)


def _labels(training_set: TrainingSet, model: Model) -> Section:
    classes = training_set.description.classes
    training, validation = count_labels(training_set.tiles, len(classes))
    extent = Extent(len(classes))
    for tile in training_set.tiles:
        labels = classify(model, tile.cube, origin=tile.origin, correction=False).labels
        extent.add_map(labels, tile.grid)
    rows = [
        (entry, str(entry.id), f"{training[index]:,}", f"{validation[index]:,}")
        for index, entry in enumerate(classes)
    ]
    labelled = Table(("Class", "Id", "Training", "Validation"), rows)
    parts = [with_extent(labelled, "Mapped", extent.pixels.tolist(), extent.hectares)]
    if lost := [(reason, f"{count:,}") for reason, count in training_set.lost_labels.items() if count]:
        parts.append(Table(("Reason", "Labels"), lost, "Labels that could not be used"))
    text = "Labelled pixels, and what the map gives each class in the parts of the scenes that training read."
    return Section("Labels and area", parts, text)


def _provenance(training_set: TrainingSet, metrics: Mapping[str, Any]) -> Section:
    facts = [(f"Id of the {name} model", own["id"]) for name, own in metrics["models"].items()]
    facts += [(key.title(), str(metrics["recipe"][key])) for key in ("method", "seed")]
    facts += [(f"Version of {package}", number) for package, number in metrics["versions"].items()]
    parts = [Table(("", ""), facts)]
    if training_set.input_hashes:
        parts.append(Table(("Input", "SHA-256"), list(training_set.input_hashes.items())))
    return Section("Provenance", parts)
