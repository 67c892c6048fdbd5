"""Our own models: trained by `train`, and scored in the flight core."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.accuracy.tally import Tally
from benchmarks.scenes import TestScene, reference_split
from benchmarks.studies.study import digest
from orbayes.flight import UNKNOWN, Model, Smoothing, classify
from orbayes.ground.bayes.designs import restore
from orbayes.ground.bayes.measures import auroc
from orbayes.ground.bayes.prediction import Prediction, predict
from orbayes.ground.dataset.training_set import TrainingSet
from orbayes.ground.model.onnx_export import run_onnx
from orbayes.ground.training.checkpoints import Checkpoint
from orbayes.ground.training.journal import fingerprint
from orbayes.ground.training.pipeline import train
from orbayes.ground.training.posterior import restore_extractor
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.run import METRICS, Run
from rigs.class_ids import class_ids

UNSMOOTHED = Smoothing("none")


def trained(cache: Path, training_set: TrainingSet, recipe: Recipe) -> Run:
    """A run that cells share."""
    folder = (
        cache / "runs" / digest((fingerprint(training_set, recipe, "cpu"), training_set.validation_is_users))
    )
    if (folder / METRICS).exists():
        return Run.open(folder)
    return train(training_set, folder, recipe, report=False, progress=False)


def accuracy_of(model: Model, cube: NDArray, ids: NDArray) -> float:
    """The percentage of the pixels with an id above 0 that get that id."""
    return 100 * float((class_ids(model)[classify(model, cube).labels] == ids)[ids > 0].mean())


def flight_models(cache: Path, name: str, fold: int | None, recipe: Recipe) -> dict[str, Any]:
    split = reference_split(name, recipe.seed, fold)
    run = trained(cache, split.training_set, recipe)
    record: dict[str, Any] = {"context": bool(run.metrics["context_radii"])}
    for role, facts in run.metrics["models"].items():
        model, graph = Model.load(run.folder / f"{role}.orb"), (run.folder / f"{role}.onnx").read_bytes()
        before, after = (
            [
                classify(model, test.cube, smoothing=each, probabilities=True).probabilities
                for test in split.tests
            ]
            for each in (UNSMOOTHED, None)
        )
        agreements = [
            (run_onnx(graph, test.cube).argmax(axis=-1) == core.argmax(axis=-1))[~np.isnan(core[..., 0])]
            for test, core in zip(split.tests, before, strict=True)
        ]
        unknown = [classify(model, test.cube).labels[test.labels >= 0] == UNKNOWN for test in split.tests]
        record[role] = {
            "unknown": 100 * float(np.concatenate(unknown).mean()),
            "before": Tally.of(split.tests, before).as_json(),
            "after": Tally.of(split.tests, after).as_json(),
            "onnx_agreement": 100 * float(np.concatenate(agreements).mean()),
            "strength": facts["smoothing"]["strength"],
            **{key: facts[key] for key in ("weights", "density", "bytes")},
        }
    return record | ({"teacher": _teacher(run, split.tests[0])} if name == "thesis" else {})


def teacher_prediction(run: Run, test: TestScene) -> Prediction:
    """At the test pixels."""
    checkpoint = Checkpoint.read(run.folder / "teacher.safetensors")
    teacher = restore(run.recipe.design(), checkpoint.groups["network"])
    return predict(teacher, restore_extractor(checkpoint).features(test.cube)[test.labels >= 0], samples=16)


def _teacher(run: Run, test: TestScene) -> dict[str, float]:
    prediction = teacher_prediction(run, test)
    wrong = prediction.probabilities.argmax(axis=1) != test.labels[test.labels >= 0]
    return {"accuracy": 100 * float(1 - wrong.mean()), "error_auroc": auroc(prediction.epistemic, wrong)}
