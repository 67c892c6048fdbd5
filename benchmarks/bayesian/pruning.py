"""Variational dropout against magnitude pruning, from the same teacher and soft labels."""

from dataclasses import replace
from functools import cache as remembered
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.accuracy.comparison import seeds
from benchmarks.bayesian import magnitude
from benchmarks.bayesian.answers import Answers, comparison_header, comparison_rows
from benchmarks.scenes import reference_split
from benchmarks.studies.section import Section
from benchmarks.studies.study import Cell, Results, Scale, Study
from orbayes.flight import Model, Smoothing, classify
from orbayes.ground.bayes.measures import brier
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.model.network import FlightNetwork
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import measure_ranges
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.stages import compression, teaching
from orbayes.ground.training.stages.calibration import calibrate, held_out
from orbayes.ground.training.stages.features import choose_features
from orbayes.ground.training.stages.training_data import TrainingData

DENSITIES = (0.03, 0.01, 0.005)
_PER_PIXEL = Recipe(context="never", novelty=False).changed(
    smoothing={"strength": 0}, regularisation={"noise": 0.05, "weight_decay": 0}
)
_QUICK = _PER_PIXEL.changed(
    features={"components": 4},
    teacher={"hidden": (16,), "steps": 5},
    distillation={"dropout_steps": 2, "steps": 3, "pixels": 0},
)


def at_density(cache: Path, recipe: Recipe, seeds: range, settings: tuple) -> list[dict[str, Any]]:
    """A record for each seed. The first seed's validation pixels choose among the peer's `settings`."""
    records = []
    for seed in seeds:
        record, chosen = _compare(recipe.changed(seed=seed), settings)
        records.append(record)
        settings = (chosen,)
    return records


def _compare(recipe: Recipe, settings: tuple) -> tuple[dict[str, Any], magnitude.Setting]:
    split = reference_split("thesis", recipe.seed)
    data, (test,) = TrainingData.of(split.training_set, recipe), split.tests
    extractor = replace(choose_features(data)[0], teacher_hidden=recipe.teacher_hidden())
    teacher = teaching.train_teacher(data, extractor)
    soft_labels = replace(teaching.soft_labels(data, extractor, teacher, "none"), augment=None)
    keep = data.budget.left_by(extractor)
    fly = partial(_flown, data, extractor)
    narrowed = remembered(partial(magnitude.narrowed, data, teacher, soft_labels))
    peers = {
        each: fly(magnitude.pruned(data, narrowed(each.room(keep)), soft_labels, keep, each))
        for each in settings
    }
    validation = data.validation
    chosen = min(peers, key=lambda each: brier(held_out(peers[each], validation), validation.truth))
    models = {
        "Variational dropout (default)": fly(compression.train_sparse(data, teacher, soft_labels, keep)),
        "Magnitude": peers[chosen],
        "Dense student": fly(compression.train_student(data, soft_labels, keep)),
    }
    maps = {
        name: classify(model, test.cube, smoothing=Smoothing("none"), probabilities=True).probabilities
        for name, model in models.items()
    }
    return {
        "answers": {name: Answers.of(test.labels, [each]).as_json() for name, each in maps.items()},
        "density": max(model.density for model in models.values()),
        "components": len(extractor.projection.bias),
        "layer_weights": keep,
        "setting": str(chosen),
    }, chosen


def _flown(data: TrainingData, extractor: FlightNetwork, network: Network) -> Model:
    plain = replace(extractor, layers=network.mean_layers())
    ranges = measure_ranges(plain, [patch.cube for patch in data.patches])
    return Model(pack_model(calibrate(data, plain, ranges).applied_to(plain), ranges))


def _cells(scale: Scale) -> dict[float, Cell]:
    recipe, settings = scale.choose((_PER_PIXEL, magnitude.SETTINGS), (_QUICK, magnitude.SETTINGS[1:3]))
    return {
        density: Cell(at_density, recipe.changed(density=density), seeds(scale), settings)
        for density in scale.choose(DENSITIES[::-1], [0.005])
    }


def _write(section: Section, results: Results) -> None:
    section.text(
        f"""The thesis's task: Indian Pines, a random 75% to train and validate, 17 classes, each pixel alone
        and unsmoothed. At each density the three methods share a teacher, its soft labels, a projection and a
        number of weights. Both ways of pruning remove units and then weights on one cubic schedule, and have
        the same steps. They differ in what decides: a learnt dropout rate, or the size of the weights. At
        each density, the first seed's validation pixels choose among {len(magnitude.SETTINGS)} settings of
        magnitude pruning; variational dropout has the default recipe. The dense student is trained from
        scratch, for about half the steps. There is no novelty head, no training for later captures and no
        second round on all labels."""
    )
    rows, facts = [], []
    for density, records in sorted(results.items(), reverse=True):
        methods = {
            name: [Answers.from_json(record["answers"][name]) for record in records]
            for name in records[0]["answers"]
        }
        rows += comparison_rows(f"{100 * density:g}%", methods)
        first, most = records[0], max(record["density"] for record in records)
        sizes = (f"{most:.3%}", str(first["components"]), f"{first['layer_weights']:,}")
        facts.append([f"{100 * density:g}%", *sizes, first["setting"]])
    section.table(comparison_header("Density", "Method"), rows)
    section.table(
        ("Density", "Highest reached", "Components", "Weights in layers", "The peer's setting"), facts
    )


STUDY = Study("pruning", "Variational dropout against magnitude pruning", _cells, _write)
