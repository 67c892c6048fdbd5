"""Priors compared on images: Figures 5.3, 6.1, 6.5 and 6.6."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from benchmarks.studies.section import Section, legend_below, panels
from benchmarks.studies.study import Cell, Results, Scale, Study
from benchmarks.studies.tasks import Images
from benchmarks.studies.trainings import SAMPLES, Training, score, tested
from orbayes.ground.bayes.choices import Design, Schedule
from orbayes.ground.bayes.prediction import predict
from orbayes.ground.bayes.pruning import CRITERIA, prune

_SOURCES = {"mnist": "MNIST", "cifar10": "CIFAR-10 subset"}
_PRIORS = {
    "Gaussian, weights sampled": ("gaussian", "weights"),
    "Gaussian": ("gaussian", "local"),
    "Empirical Bayes": ("empirical-bayes", "local"),
    "Empirical Bayes in the forward pass": ("empirical-bayes-forward", "local"),
    "Stabilising": ("stabilising", "local"),
    "Stabilising, as printed": ("stabilising-printed", "local"),
    "Stabilising, eq. 6.40": ("stabilising-empirical-bayes", "local"),
    "Stabilising and regularising": ("stabilising-regularised", "local"),
}
_CALIBRATED = ("Gaussian", "Empirical Bayes", "Stabilising", "Stabilising and regularising")
_SHARES_KEPT = (1, 0.5, 0.25, 0.1, 0.05, 0.02, 0.01)


def _design(name: str, hidden: tuple[int, ...], initial_variance: float) -> Design:
    prior, estimator = _PRIORS[name]
    return Design("gaussian", hidden, prior, estimator, initial_variance, prior_variance=0.01)


def _speed_cells(scale: Scale) -> dict[str, Cell]:
    schedule = Schedule(batch=250, learning_rate=1e-3, one_cycle=False, kl_weight=0.1)
    task, hidden = Images("mnist", scale.quick), (scale.choose(128, 8),) * 5
    return {
        name: Cell(tested, Training(task, _design(name, hidden, 0.004), schedule, 1, 12)) for name in _PRIORS
    }


def _write_speed(section: Section, results: Results) -> None:
    section.text(
        """Figure 6.5: the thesis finds that local reparametrisation, empirical Bayes in the forward pass and
        the stabilising prior each speed up training. We run the first epoch on MNIST once, where it has ten
        runs, with five layers of 128 where it has 512. The initial variance is 0.004, which gives each unit
        the noise that the thesis's 0.001 does."""
    )
    section.table(
        ["Prior", "Accuracy after a quarter of an epoch", "After one epoch"],
        [
            [name, f"{r['curve'][len(r['curve']) // 4 - 1]['accuracy']:.1f}", f"{r['accuracy']:.1f}"]
            for name, r in results.items()
        ],
    )
    _plot_curves(
        section, "prior-convergence", results, {"accuracy": "Test accuracy, %", "brier": "Test Brier score"}
    )


def _calibration_cells(scale: Scale) -> dict[str, Cell]:
    schedule = Schedule(batch=500, learning_rate=1e-3, one_cycle=False, kl_weight=0.5)
    task, hidden = Images("cifar10", scale.quick), (scale.choose(96, 4),) * 3
    designs = {name: _design(name, hidden, 1e-4) for name in _CALIBRATED}
    designs["Deterministic"] = Design("deterministic", hidden)
    return {
        name: Cell(tested, Training(task, d, schedule, scale.choose(30, 2), 10))
        for name, d in designs.items()
    }


def _write_calibration(section: Section, results: Results) -> None:
    section.text(
        """Figure 6.6: in the thesis, priors that adapt during training overfit, and the stabilising prior
        with a regularising one has the best Brier score. We train three layers of 96 on the CIFAR-10 subset
        for 30 epochs, where it has all of CIFAR-10 and 100. The stabilising prior alone does overfit, and
        a regulariser mends most of that, but here the plain Gaussian prior is better still."""
    )
    columns = {"accuracy": "Accuracy", "brier": "Brier", "ece": "ECE", "above_50": "Above 50%"}
    section.table(
        ["Prior", *columns.values()],
        [[name, *(f"{r[c]:.1f}" for c in columns)] for name, r in results.items()],
    )
    measures = {
        "brier": "Test Brier score",
        "above_50": "Accuracy above 50%",
        "above_90": "Accuracy above 90%",
    }
    _plot_curves(section, "prior-calibration", results, measures)


def _plot_curves(section: Section, name: str, results: Results, measures: dict[str, str]) -> None:
    figure, axes = panels(1, len(measures), height=3.8)
    for each, (measure, label) in zip(axes, measures.items(), strict=True):
        for prior, result in results.items():
            each.plot(*zip(*((p["epoch"], p[measure]) for p in result["curve"]), strict=True), label=prior)
        each.set(xlabel="Epoch", ylabel=label)
    legend_below(figure, axes[0])
    section.figure(name, figure, f"{', '.join(measures.values())} by epoch")


def _two_layer_network(scale: Scale, source: str) -> Training:
    design = Design("gaussian", (scale.choose(200, 8),) * 2, prior_variance=0.01)
    schedule = Schedule(batch=250, kl_weight={"mnist": 1.0, "cifar10": 0.3}[source], variance_rate=5)
    return Training(Images(source, scale.quick), design, schedule, {"mnist": 4, "cifar10": 10}[source])


def distorted(cache: Path, training: Training) -> dict[str, Any]:
    """Uncertainty on 1,000 test digits under each distortion, with the first of them as an example."""
    network, generator = training.network(cache), np.random.default_rng(0)
    digits = training.task.split().test.inputs[:1000].reshape(-1, 28, 28)
    shifts = ndimage.gaussian_filter(generator.normal(size=(3, *digits.shape)), (0, 0, 2.5, 2.5))
    shifts[0] = 0
    distortions = {
        "Clean": digits,
        "Turned 30°": ndimage.rotate(digits, 30, (1, 2), reshape=False, order=1),
        "Turned 90°": np.rot90(digits, axes=(1, 2)),
        "Warped": ndimage.map_coordinates(digits, np.indices(digits.shape) + 25 * shifts, order=1),
        "Noisy": (digits + generator.normal(size=digits.shape)).clip(0, 2),
        "Noise alone": generator.uniform(0, 2, digits.shape),
    }
    results = {}
    for name, images in distortions.items():
        found = predict(network, images.reshape(len(images), -1), 3 * SAMPLES)
        results[name] = {
            "aleatoric": float(found.aleatoric.mean()),
            "epistemic": float(found.epistemic.mean()),
            "example": images[0].tolist(),
        }
    return results


def _write_distortions(section: Section, results: Results) -> None:
    section.text(
        """Figure 5.3: entropy rises as a digit stops looking like one. The thesis shows single digits; these
        are means in nats over 1,000, from a Gaussian BNN of two layers of 200. The most is 2.30."""
    )
    found = results["mnist"]
    section.table(
        ["", *found],
        [
            [part.capitalize(), *(f"{r[part]:.2f}" for r in found.values())]
            for part in ("aleatoric", "epistemic")
        ],
    )
    figure, axes = panels(1, len(found), height=2.0)
    for each, (name, result) in zip(axes, found.items(), strict=True):
        each.imshow(result["example"], cmap="gray_r", interpolation="nearest")
        each.set_title(f"{name}\nentropy {result['aleatoric'] + result['epistemic']:.2f}", size=10)
        each.set_axis_off()
    section.figure("distortions", figure, "Distorted digits and their mean entropy")


def pruning_curve(cache: Path, training: Training, criterion: str, shares: tuple[float, ...]) -> list[float]:
    """Test accuracy with each share of the weights kept."""
    network, test = training.network(cache), training.task.split().test
    return [score(prune(network, round(s * network.weights), criterion), test, 5)["accuracy"] for s in shares]


def _pruning_cells(scale: Scale) -> dict[tuple, Cell]:
    return {
        (source, criterion): Cell(pruning_curve, _two_layer_network(scale, source), criterion, _SHARES_KEPT)
        for source in _SOURCES
        for criterion in CRITERIA
    }


def _write_pruning(section: Section, results: Results) -> None:
    section.text(
        """Figure 6.1: the thesis keeps 10% of a two-layer BNN's weights without loss, pruning by the
        probability of zero. Ours have 200 units a layer and train for 4 and 10 epochs."""
    )
    curves = {f"{_SOURCES[source]}, {criterion}": curve for (source, criterion), curve in results.items()}
    section.table(
        ["Weights kept", *(f"{share:.0%}" for share in _SHARES_KEPT)],
        [[name, *(f"{value:.1f}" for value in curve)] for name, curve in curves.items()],
    )
    figure, axes = panels(1, len(_SOURCES), height=3.0)
    for (source, criterion), curve in results.items():
        each = axes[list(_SOURCES).index(source)]
        each.semilogx(_SHARES_KEPT, curve, "o-", markersize=4, label=criterion)
        each.set_xticks(_SHARES_KEPT, [f"{share:.0%}" for share in _SHARES_KEPT])
        each.set(title=_SOURCES[source], xlabel="Weights kept", ylabel="Test accuracy, %")
    legend_below(figure, axes[0])
    section.figure("pruning-curve", figure, "Accuracy against the share of weights kept")


def _distortion_cells(scale: Scale) -> dict[str, Cell]:
    return {"mnist": Cell(distorted, _two_layer_network(scale, "mnist"))}


STUDIES = (
    Study("prior-convergence", "Convergence by prior", _speed_cells, _write_speed),
    Study("prior-calibration", "Calibration by prior", _calibration_cells, _write_calibration),
    Study("distortions", "Entropy on distorted digits", _distortion_cells, _write_distortions),
    Study("pruning-curve", "The pruning curve", _pruning_cells, _write_pruning),
)
