"""Training, from a training set to a run folder."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from orbayes.flight import Model
from orbayes.ground.bayes.designs import SPARSE
from orbayes.ground.bayes.fitting import Examples, check_device
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.dataset.training_set import TrainingSet
from orbayes.ground.evaluation.faults import missed_classes
from orbayes.ground.evaluation.scores import score
from orbayes.ground.model.network import FlightNetwork
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import Ranges, measure_ranges
from orbayes.ground.report.run_page import write_report
from orbayes.ground.training import outputs
from orbayes.ground.training.checkpoints import Checkpoint
from orbayes.ground.training.journal import StageJournal, fingerprint
from orbayes.ground.training.outputs import Assessment
from orbayes.ground.training.posterior import (
    ReplayMixture,
    SparsePosterior,
    extractor_checkpoint,
    restore_extractor,
)
from orbayes.ground.training.progress import Reporter
from orbayes.ground.training.recipe import Recipe, default_recipe
from orbayes.ground.training.run import Run, draft_of, write_metrics
from orbayes.ground.training.stages import compression, teaching
from orbayes.ground.training.stages.calibration import Calibration, calibrate, held_out
from orbayes.ground.training.stages.features import choose_features
from orbayes.ground.training.stages.novelty import fit_head, tune_head
from orbayes.ground.training.stages.patches import first_patches
from orbayes.ground.training.stages.propagation import Propagation, choose_propagation, for_flown_networks
from orbayes.ground.training.stages.training_data import Regularisation, TrainingData
from orbayes.ground.training.stages.transfer import wariness
from orbayes.shared.formats.annotations import Trace

_DESIGNS = {"sparse": SPARSE, "student": compression.STUDENT}
_RANGE_PIXELS, _RANGE_SPECTRA = 250_000, 2000  # bound the time of measuring the ranges for quantising
_CURVE_POINTS, _LEAST_HALVED_PER_CLASS = 5, 64  # the report's curve ends at the budget's 32 weights a class


@dataclass(frozen=True)
class _Networks:
    """A teacher, what it taught, and the networks that learnt from it, by name."""

    teacher: Network
    propagation: Propagation
    soft_labels: Examples
    flown: Mapping[str, Network]


@dataclass(frozen=True)
class _Validated:
    """All that needs pixels which a network has not learnt. `extractor` has the novelty thresholds."""

    extractor: FlightNetwork
    calibration: Calibration
    assessment: Assessment


def train(
    training_set: TrainingSet,
    out: Path | str,
    recipe: Recipe | None = None,
    *,
    device: str = "cpu",
    overwrite: bool = False,
    report: bool = True,
    progress: bool = True,
) -> Run:
    """Train a teacher, compress it into the models that fly, calibrate them and write the run folder.

    If it is stopped, the same call goes on from the last finished stage.

    Parameters
    ----------
    training_set
        From `load_training_set`, which is also what merges and weights the classes.
    out, overwrite
        The run folder, and whether to replace a finished run there.
    recipe, device
        The choices of the run, by default `Recipe`'s own, and ``"cpu"`` or ``"cuda"``.
    report
        Whether to write ``report.html`` and measure its curve of accuracy against density.
    progress
        Whether to show the stages on standard error.

    Raises
    ------
    OrbayesError
        If fewer than two classes have labels, the density is too low, the device is missing, training
        diverges, a model fails its export check, or `out` holds a run.
    """
    check_device(device)
    recipe, reporter = recipe or default_recipe(), Reporter(shown=progress)
    if training_set.merges:  # the run's recipe keeps them for updates
        recipe = recipe.changed(classes={"merge": training_set.merges})
    data = TrainingData.of(training_set, recipe, device)  # refuses a hopeless training set before any work
    job, inputs = fingerprint(training_set, recipe, device), map(Path, training_set.input_hashes)
    with draft_of(Path(out), job, overwrite=overwrite, inputs=inputs) as draft:
        journal = StageJournal(draft, reporter)
        trace = outputs.training_trace(training_set)
        refitted = data.validation is not None and not training_set.validation_is_users
        features = journal.checkpoint("Features", lambda _: _features(data, trace))
        extractor, regularisation = restore_extractor(features), features.facts["regularisation"]
        data = data.regularised(Regularisation(**regularisation))
        networks = _learn(data, extractor, journal)
        flying = for_flown_networks(data, extractor, networks.propagation)

        with reporter.stage("Calibration"):
            caution = wariness(data, extractor)
            validated = {
                name: _validate(flying, extractor, network, caution)
                for name, network in networks.flown.items()
            }
            curve = (
                _density_curve(flying, extractor, networks, validated["sparse"].calibration) if report else []
            )
            teachers, error_auroc = teaching.judge_teacher(data, extractor, networks.teacher)
            facts = {
                "teacher": {
                    "weights": sum(extractor.weights_with(recipe.teacher_hidden())),
                    "scores": outputs.measures_of(teachers),
                    "error_auroc": error_auroc,
                },
                "context_radii": extractor.context_radii,
                "regularisation": regularisation,
                "quantity": data.skies and data.skies.variations.radiometry.described(),
                "wariness": caution,
                "spreading": networks.propagation,
                "density_curve": curve,
                "validation": {
                    "method": training_set.validation_method,
                    "users": training_set.validation_is_users,
                    "pixels": len(data.validation.truth) if data.validation else 0,
                    "refitted": refitted,
                },
            }
        if refitted:
            data = data.with_all_labels()
            networks = _relearn(data, extractor, networks, journal)

        with reporter.stage("Export"):
            models = _write_models(draft, data, networks, validated)
            metrics = write_metrics(
                draft, recipe, {"models": models, **facts, **outputs.data_facts(training_set)}
            )
        if recipe.density and (density := models["sparse"]["density"]) > recipe.density:
            reporter.say(
                f"Warning: the teacher is too small to prune to {recipe.density:.2%}, so the density is "
                f"{density:.2%}. Use the default teacher for a lower one."
            )
        if report:
            with reporter.stage("Report"):
                scores = {name: after for name, each in validated.items() if (after := each.assessment.after)}
                write_report(draft, training_set, metrics, scores)
    return Run.open(out)


def _features(data: TrainingData, trace: Trace) -> Checkpoint:
    extractor, regularisation = choose_features(data)
    extractor = replace(extractor, traces=(trace,))
    if data.recipe.novelty:
        head = fit_head(extractor, data.varied_examples(extractor), data.budget.novelty)
        extractor = replace(extractor, novelty=head, screen=extractor.screen if head else None)
    checkpoint = extractor_checkpoint(extractor, data.recipe)
    return replace(checkpoint, facts={**checkpoint.facts, "regularisation": asdict(regularisation)})


def _learn(data: TrainingData, extractor: FlightNetwork, journal: StageJournal) -> _Networks:
    teacher = journal.network(
        "Teacher", data.recipe.design(), partial(teaching.train_teacher, data, extractor)
    )
    propagation = choose_propagation(data, replace(extractor, layers=teacher.mean_layers()))
    soft_labels = teaching.soft_labels(data, extractor, teacher, propagation)
    data, keep = for_flown_networks(data, extractor, propagation), data.budget.left_by(extractor)
    sparsify = partial(compression.train_sparse, data, teacher, soft_labels, keep)
    flown = {"sparse": journal.network("Sparse network", SPARSE, sparsify)}
    if data.recipe.student:
        distil = partial(compression.train_student, data, soft_labels, keep)
        flown["student"] = journal.network("Student network", _DESIGNS["student"], distil)
    return _Networks(teacher, propagation, soft_labels, flown)


def _relearn(
    data: TrainingData, extractor: FlightNetwork, first: _Networks, journal: StageJournal
) -> _Networks:
    reteach = partial(teaching.refit_teacher, data, extractor, first.teacher)
    teacher = journal.network("Teacher on all labels", data.recipe.design(), reteach)
    soft_labels = teaching.soft_labels(data, extractor, teacher, first.propagation)
    data = for_flown_networks(data, extractor, first.propagation)
    flown = {
        name: journal.network(
            f"{name.title()} network on all labels",
            _DESIGNS[name],
            partial(compression.refit, data, network, soft_labels),
        )
        for name, network in first.flown.items()
    }
    return _Networks(teacher, first.propagation, soft_labels, flown)


def _ranges(data: TrainingData, network: FlightNetwork) -> Ranges:
    cubes = [patch.cube for patch in first_patches(data.patches, _RANGE_PIXELS)]
    if skies := data.skies:
        random, spectra = np.random.default_rng(data.recipe.seed), skies.spectra[:_RANGE_SPECTRA]
        varied = skies.varied(spectra, skies.variations.draw(len(spectra), random))
        cubes += [each[:, None] for each in (varied, *skies.intruders(spectra[::10], random).values())]
    return measure_ranges(network, cubes)


def _validate(data: TrainingData, extractor: FlightNetwork, network: Network, caution: float) -> _Validated:
    plain = replace(extractor, layers=network.mean_layers())
    ranges = _ranges(data, plain)
    calibration = calibrate(data, plain, ranges)
    calibration = replace(calibration, temperature=calibration.temperature * caution)
    calibrated = calibration.applied_to(plain)
    head = tune_head(calibrated, ranges, data)
    assessment = Assessment.of(calibrated, ranges, data.validation)
    return _Validated(replace(extractor, novelty=head), calibration, assessment)


def _density_curve(
    data: TrainingData, extractor: FlightNetwork, networks: _Networks, calibration: Calibration
) -> list[dict[str, Any]]:
    """Validation accuracy as the sparse network's weights are halved again and again."""
    points: list[dict[str, Any]] = []
    network = networks.flown["sparse"]
    while data.validation:
        flown = calibration.applied_to(replace(extractor, layers=network.mean_layers()))
        model = Model(pack_model(flown, _ranges(data, flown)))
        accuracy = float(np.mean(held_out(model, data.validation).argmax(axis=1) == data.validation.truth))
        points.insert(0, {"density": model.density, "weights": model.weights, "accuracy": accuracy})
        if len(points) == _CURVE_POINTS or network.weights < _LEAST_HALVED_PER_CLASS * data.classes:
            break
        network = compression.thin(data, network, networks.soft_labels, network.weights // 2)
    return points


def _write_models(
    draft: Path, data: TrainingData, networks: _Networks, validated: Mapping[str, _Validated]
) -> dict[str, dict[str, Any]]:
    facts, recipe = {}, data.recipe
    for name, network in networks.flown.items():
        extractor, calibration = validated[name].extractor, validated[name].calibration
        flown = calibration.applied_to(replace(extractor, layers=network.mean_layers()))
        ranges = _ranges(data, flown)
        facts[name] = outputs.write_model(draft, name, flown, ranges, data.patches[0].cube)
        facts[name] |= validated[name].assessment.as_json()
        examples = data.examples(extractor)  # a rare class may have too few validation pixels to show a fault
        own = score(examples.targets, flown.logits(examples.inputs).argmax(axis=1), data.description.classes)
        facts[name]["faults"] += missed_classes(own, "training pixels")
        if name == "sparse":
            replay = ReplayMixture.of(data.varied_examples(extractor).inputs, recipe.seed)
            SparsePosterior(extractor, network, calibration, ranges, replay, recipe).write(draft)
    base = extractor_checkpoint(replace(validated["sparse"].extractor, novelty=None), recipe)
    groups = {**base.groups, "network": networks.teacher.arrays()}
    Checkpoint("teacher", groups, base.facts).write(draft / "teacher.safetensors")
    return facts
