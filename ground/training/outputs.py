"""From trained networks to the files and figures of a run."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import Model, classify
from orbayes.flight.core.inference import AS_GIVEN
from orbayes.ground.dataset.training_set import TrainingSet, count_labels
from orbayes.ground.evaluation.faults import missed_classes, overconfidence
from orbayes.ground.evaluation.scores import Scores, score
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.model.onnx_export import export_onnx, run_onnx
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import Ranges
from orbayes.ground.model.traces import TRAINING_TRACE, pixel_hashes, trace_of
from orbayes.ground.training.stages.calibration import UNSMOOTHED, held_out
from orbayes.ground.training.stages.patches import Validation, has_data
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import write_whole
from orbayes.shared.formats.annotations import Trace

_MOST_CHECKED_VALUES = 5_000_000  # bounds the time that the export's check takes
# Rounding to 16 bits may turn a near tie, however many there are, and clips the rare value out of range.
_NEAR_TIE = 0.8  # of the likeliest class's probability
_MOST_CONTRADICTED = 0.01
_MEASURES = ("pixels", "accuracy", "mean_recall", "kappa", "brier", "ece", "log_loss")


@dataclass(frozen=True)
class Assessment:
    """A model in the flight core on held-out pixels, before and after smoothing."""

    before: Scores | None = None
    after: Scores | None = None

    @classmethod
    def of(cls, network: FlightNetwork, ranges: Ranges, validation: Validation | None) -> "Assessment":
        if validation is None:
            return cls()
        model, classes = Model(pack_model(network, ranges)), network.description.classes
        layers = (held_out(model, validation, smoothing) for smoothing in (UNSMOOTHED, None))
        return cls(*(score(validation.truth, each.argmax(axis=1), classes, each) for each in layers))

    def as_json(self) -> dict[str, Any]:
        checks = (missed_classes, overconfidence)
        return {
            "before_smoothing": measures_of(self.before),
            "after_smoothing": measures_of(self.after),
            "faults": [
                text for check in checks if self.after for text in check(self.after, "validation pixels")
            ],
        }


def write_model(
    folder: Path, name: str, network: FlightNetwork, ranges: Ranges, cube: Floats
) -> dict[str, Any]:
    """Write NAME.orb and NAME.onnx, if the two agree on `cube`, and return the facts about them."""
    top = int(has_data(cube).any(axis=1).argmax())
    cube = cube[top : top + max(1, _MOST_CHECKED_VALUES // cube[0].size)]
    model, graph = Model(pack_model(network, ranges), name), export_onnx(network, cube)
    labels = classify(
        model, cube, smoothing=UNSMOOTHED, **AS_GIVEN, memory=model.memory_needed(cube.shape[1])[1]
    ).labels
    agreement = _checked_agreement(name, labels, run_onnx(graph, cube))
    write_whole(folder / f"{name}.orb", model.image, overwrite=True)
    write_whole(folder / f"{name}.onnx", graph, overwrite=True)
    return {
        "id": model.id,
        "weights": model.weights,
        "density": model.density,
        "layers": [layer.as_json() for layer in model.layers],
        "bytes": len(model.image),
        "least_arena_bytes": model.memory_needed(cube.shape[1])[0],
        "layer_widths": model.layer_widths,
        "onnx_agreement": agreement,
        "smoothing": asdict(network.smoothing),
    }


def _checked_agreement(name: str, labels: NDArray[np.integer], probabilities: Floats) -> float:
    """The share of the core's labels that are the float network's. Too many clear differences are refused."""
    classed = labels < probabilities.shape[-1]
    labels, probabilities = labels[classed], probabilities[classed]
    close = probabilities[np.arange(len(labels)), labels] >= _NEAR_TIE * probabilities.max(axis=1)
    contradicted = 1 - close.mean() if close.size else 1
    if contradicted > _MOST_CONTRADICTED:
        raise OrbayesError(
            f"The flight core contradicts the float network on {contradicted:.1%} of the pixels checked, "
            f"where {_MOST_CONTRADICTED:.0%} is allowed, so {name}.orb is unfit to fly and was not written. "
            "A few extreme pixels can leave 16 bits too coarse for the rest: leave them out with --nodata "
            "or --mask, and train anew."
        )
    return float((probabilities.argmax(axis=1) == labels).mean())


def measures_of(scores: Scores | None) -> dict[str, float | None] | None:
    return None if scores is None else {name: getattr(scores, name) for name in _MEASURES}


def training_trace(training_set: TrainingSet) -> Trace:
    """Of the pixels that the final models learn, as they were before any correction."""
    hashes = []
    for tile in training_set.tiles:
        learnt = (tile.training >= 0) | ((tile.validation >= 0) & (not training_set.validation_is_users))
        hashes.append(pixel_hashes(tile.cube, learnt, tile.origin, training_set.description))
    return trace_of(np.concatenate(hashes), TRAINING_TRACE)


def data_facts(training_set: TrainingSet) -> dict[str, Any]:
    """What a run records of its inputs."""
    classes = training_set.description.classes
    training, validation = (each.tolist() for each in count_labels(training_set.tiles, len(classes)))
    return {
        "classes": [
            {**asdict(each), "training": taught, "validation": held}
            for each, taught, held in zip(classes, training, validation, strict=True)
        ],
        "lost_labels": dict(training_set.lost_labels),
        "warnings": list(training_set.warnings),
        "inputs": dict(training_set.input_hashes),
    }
