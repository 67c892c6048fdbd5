"""What the belief update makes of calibrated and overconfident classifiers: Figures 8.6 to 8.8."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from scipy import stats

from benchmarks.studies.classifiers import thesis_training
from benchmarks.studies.section import Section, panels
from benchmarks.studies.study import Cell, Results, Scale, Study
from benchmarks.studies.trainings import SAMPLES, Training
from orbayes.flight import Smoothing, smooth
from orbayes.ground.bayes import measures
from orbayes.ground.bayes.prediction import predict

_STAGES = ("before", "after")
_SHARPENING = 4
_CLASS_COLOURS = ListedColormap(["white", *colormaps["tab20"].colors[:14], *colormaps["tab20"].colors[16:18]])
_CALIBRATED, _OVERCONFIDENT, _LINEAR = (
    "Self-stabilising BNN",
    "Overfitted network",
    "Bayesian logistic regression",
)


def smoothed(cache: Path, training: Training, sharpening: float) -> dict[str, Any]:
    """Scores and maps before and after the thesis's triplet model. Sharpening changes no label."""
    cube, labels, trained_on = training.task.scene()
    pixels = predict(training.network(cache), cube.reshape(labels.size, -1), SAMPLES).probabilities
    pixels = pixels.astype(np.float64) ** sharpening
    before = (pixels / pixels.sum(axis=1, keepdims=True)).astype(np.float32).reshape(*labels.shape, -1)
    border = np.zeros(labels.shape, bool)
    for axis in (0, 1):
        for step in (-1, 1):
            border |= labels != np.roll(labels, step, axis)
    result: dict[str, Any] = {"truth": labels.tolist()}
    for stage, beliefs in zip(_STAGES, (before, smooth(before, Smoothing("triplet"))), strict=True):
        test, entropy = (
            (beliefs[~trained_on], labels[~trained_on]),
            stats.entropy(beliefs, axis=-1).astype(float),
        )
        result[stage] = {
            "accuracy": 100 * measures.accuracy(*test),
            "ece": 100 * measures.ece(*test),
            "map": beliefs.argmax(axis=-1).tolist(),
            "entropy": entropy.round(2).tolist(),
            "on_borders": entropy[border].mean(),
            "inside": entropy[~border].mean(),
        }
    return result


def _trainings(scale: Scale) -> dict[str, Training]:
    plain = thesis_training("deterministic", scale)
    longer = replace(plain, epochs=1.5 * plain.epochs, curve_points=0, after=plain)
    return {
        _CALIBRATED: thesis_training("stabilised", scale).settled(),
        _OVERCONFIDENT: longer.settled(),
        _LINEAR: thesis_training("bayesian-logistic", scale),
    }


def _smoothing_cells(scale: Scale) -> dict[str, Cell]:
    trainings = _trainings(scale)
    return {
        _CALIBRATED: Cell(smoothed, trainings[_CALIBRATED], 1),
        _OVERCONFIDENT: Cell(smoothed, trainings[_OVERCONFIDENT], 1),
        "The BNN, made overconfident": Cell(smoothed, trainings[_CALIBRATED], _SHARPENING),
    }


def _write_smoothing(section: Section, results: Results) -> None:
    section.text(
        f"""Figure 8.6: the thesis finds that the spatial model cannot mend the errors of an overconfident
        classifier. Ours is the first split's deterministic network, trained on to 50 epochs. To tell the
        effect of confidence from that of accuracy, the last row raises the BNN's own probabilities to the
        power {_SHARPENING}, which changes no label. Smoothing is the flight core's, with the thesis's
        triplet table, on one split of 75% where the thesis uses 90%."""
    )
    rows = []
    for name, result in results.items():
        before, after = (result[stage]["accuracy"] for stage in _STAGES)
        whole_scene = 100 * np.mean(np.equal(result["before"]["map"], result["truth"]))
        values = (result["before"]["ece"], whole_scene, before, after, after - before)
        rows.append([name, *(f"{value:.1f}" for value in values)])
    section.table(["", "ECE before", "Whole scene before", "Test accuracy before", "After", "Gain"], rows)
    section.text(
        """Overconfidence alone lowers the gain, as the thesis says. But we do not reproduce its comparison of
        the two networks: the overfitted one gains most. It is right on more of the whole scene, and in a
        random split three quarters of a test pixel's neighbours are training pixels."""
    )
    figure, axes = panels(2, 4, height=2.5)
    for row, stage in enumerate(_STAGES):
        maps = {f"{name}\n{stage} smoothing": result[stage]["map"] for name, result in results.items()}
        maps |= {} if row else {"Truth": results[_CALIBRATED]["truth"]}
        for each, (title, classes) in zip(axes[4 * row :], maps.items(), strict=False):
            each.imshow(classes, cmap=_CLASS_COLOURS, vmin=0, vmax=16, interpolation="nearest")
            each.set_title(title, size=9)
    for each in axes:
        each.set_axis_off()
    section.figure("smoothing", figure, "Maps before and after smoothing")


def _uncertainty_cells(scale: Scale) -> dict[str, Cell]:
    return {name: Cell(smoothed, _trainings(scale)[name], 1) for name in (_LINEAR, _CALIBRATED)}


def _write_uncertainty(section: Section, results: Results) -> None:
    section.text(
        """Figures 8.7 and 8.8: in the thesis, the uncertainty that remains after smoothing lies on the
        borders between fields. The table has the mean entropy in nats over the whole scene."""
    )
    stages = {
        f"{name}\n{stage} smoothing": result[stage] for name, result in results.items() for stage in _STAGES
    }
    section.table(
        ["", "On borders", "Inside fields", "Ratio"],
        [
            [
                name.replace("\n", ", "),
                f"{s['on_borders']:.2f}",
                f"{s['inside']:.2f}",
                f"{s['on_borders'] / s['inside']:.1f}",
            ]
            for name, s in stages.items()
        ],
    )
    figure, axes = panels(1, 4, height=2.6)
    for each, (title, stage) in zip(axes, stages.items(), strict=True):
        image = each.imshow(stage["entropy"], cmap="magma", vmin=0, vmax=1.5, interpolation="nearest")
        each.set_title(title, size=9)
        each.set_axis_off()
    figure.colorbar(image, ax=axes, label="Entropy, nats", shrink=0.75)
    section.figure("uncertainty", figure, "Entropy before and after smoothing")


STUDIES = (
    Study("smoothing", "Indian Pines: smoothing needs calibration", _smoothing_cells, _write_smoothing),
    Study(
        "uncertainty",
        "Indian Pines: uncertainty before and after smoothing",
        _uncertainty_cells,
        _write_uncertainty,
    ),
)
