"""The limits of trainability, and the signal that explains them: Figures 6.3 and 6.4."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes

from benchmarks.studies.section import Section, legend_below, panels
from benchmarks.studies.study import Cell, Results, Scale, Study
from benchmarks.studies.tasks import Images
from benchmarks.studies.trainings import Training, score
from orbayes.ground.bayes.choices import Design, Schedule
from orbayes.ground.bayes.designs import build
from orbayes.ground.bayes.fitting import Diverged, Examples, as_tensor, seeded_on

_NOISY = 0.5
_SOURCES = {"mnist": "MNIST", "cifar10": "CIFAR-10 subset"}
_GRID_EPOCHS = {"mnist": 0.25, "cifar10": 1}
_PRIORS = {
    "gaussian": "Gaussian prior",
    "stabilising": "Self-stabilising",
    "stabilising-printed": "Self-stabilising, as printed",
    "stabilising-empirical-bayes": "Self-stabilising, eq. 6.40",
}


def _training(scale: Scale, source: str, prior: str, depth: int, variance: float, epochs: float) -> Training:
    design = Design("gaussian", (scale.choose(256, 8),) * depth, prior=prior, initial_variance=variance)
    schedule = Schedule(batch=128, learning_rate=1e-3, kl_weight=0.01)
    return Training(Images(source, scale.quick), design, schedule, epochs)


def survived(cache: Path, training: Training, examples: int) -> dict[str, float | bool]:
    """Test accuracy, on the first `examples`. A network whose signal overflowed can only guess."""
    split = training.task.split()
    test = Examples(split.test.inputs[:examples], split.test.targets[:examples])
    try:
        return {"accuracy": score(training.network(cache), test, samples=2)["accuracy"], "overflowed": False}
    except Diverged:
        return {"accuracy": 100 / split.classes, "overflowed": True}


def _deepest(scale: Scale, prior: str, epochs: float) -> Training:
    return _training(scale, "mnist", prior, scale.choose(30, 3), _NOISY, epochs)


def _depth_cells(scale: Scale) -> dict[tuple, Cell]:
    runs = [*((prior, 0.25) for prior in _PRIORS), ("stabilising", 2)]
    return {run: Cell(survived, _deepest(scale, *run), 10_000) for run in runs}


def _write_depth(section: Section, results: Results) -> None:
    section.text(
        """The hardest corner of Figure 6.4: 30 hidden layers of 256 whose weights start with a variance of
        0.5, on MNIST. In the thesis the self-stabilising prior trains there, in 50 epochs, and the plain BNN
        does not. Each row is one run with one cycle of the rate. Chance is 10%."""
    )
    section.table(
        ["Prior", "Epochs", "Test accuracy"],
        [
            [_PRIORS[prior], str(epochs), "none: it overflows" if r["overflowed"] else f"{r['accuracy']:.1f}"]
            for (prior, epochs), r in results.items()
        ],
    )


def _grid_cells(scale: Scale) -> dict[tuple, Cell]:
    return {
        (source, prior, depth, variance): Cell(
            survived, _training(scale, source, prior, depth, variance, epochs), 2000
        )
        for source, epochs in _GRID_EPOCHS.items()
        for prior in ("gaussian", "stabilising")
        for depth in scale.choose((1, 5, 15), (1,))
        for variance in scale.choose((0.0005, 0.02, _NOISY), (_NOISY,))
    }


def _write_grid(section: Section, results: Results) -> None:
    section.text(
        """Figure 6.4, much smaller: 9 networks of each kind where the thesis has 100, each trained for about
        100 steps where it has 50 epochs, and tested on 2,000 images. So it shows which networks start to
        learn, not how far they get. The CIFAR-10 subset has 10,000 training images decoded from JPEG, and its
        scores are not comparable with published ones. A cross marks a signal that overflowed."""
    )
    grids = list(dict.fromkeys(key[:2] for key in results))
    depths, variances = (sorted({key[part] for key in results}) for part in (2, 3))
    figure, axes = panels(1, len(grids), height=2.9, sharey=True)
    for each, (source, prior) in zip(axes, grids, strict=True):
        best = max(result["accuracy"] for key, result in results.items() if key[0] == source)
        _heat_map(each, [[results[source, prior, d, v] for v in variances] for d in depths], best)
        each.set_title(f"{_SOURCES[source]}\n{_PRIORS[prior]}", size=10)
        each.set_xticks(range(len(variances)), map(str, variances))
        each.set_yticks(range(len(depths)), map(str, depths))
    figure.supxlabel("Initial variance", size=10)
    axes[0].set_ylabel("Hidden layers")
    section.figure("depth-grid", figure, "Test accuracy by depth and initial variance")


def _heat_map(axes: Axes, grid: list[list[dict]], best: float) -> None:
    values = np.array([[cell["accuracy"] for cell in row] for row in grid])
    axes.imshow(values, cmap="Blues", vmin=0, vmax=best, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        text = "×" if grid[row][column]["overflowed"] else f"{value:.0f}"
        axes.text(
            column, row, text, ha="center", va="center", color="white" if value > 0.6 * best else "black"
        )


def signal(cache: Path, training: Training, state: str) -> list[float]:
    """The variance of each hidden layer's pre-activations, averaged over 100 test images."""
    split = training.task.split()
    if state == "trained":
        network = training.network(cache)
    else:
        network = build(training.design, split.test.inputs.shape[1], split.classes)
    with torch.no_grad(), seeded_on(network, 0, "cpu"):
        if state == "zero means":
            for layer in network.layers:
                layer.mean.zero_()
        # Double precision, because the plain network's signal overflows single.
        layers = network.double().preactivations(as_tensor(split.test.inputs[:100]).double())
        return [float(values.var(dim=1).mean()) for values in layers][:-1]


def _signal_cells(scale: Scale) -> dict[tuple, Cell]:
    wanted = [(prior, state) for state in ("zero means", "He means") for prior in _PRIORS]
    return {
        key: Cell(signal, _deepest(scale, key[0], 2), key[1]) for key in (*wanted, ("stabilising", "trained"))
    }


def _write_signal(section: Section, results: Results) -> None:
    section.text(
        """Figure 6.3, for the 30-layer networks above. With zero means, the thesis's controlled setting,
        every form of the prior preserves the signal, as it reports. With He means only the second-moment
        form does, and in training it drifts, as the thesis's does. The table has the variance at the
        last hidden layer over that at the first."""
    )
    states = list(dict.fromkeys(state for _, state in results))

    def growth(variances: list[float] | None) -> str:
        return f"{variances[-1] / variances[0]:.2g}" if variances else ""

    section.table(
        ["Prior", *(state[0].upper() + state[1:] for state in states)],
        [
            [name, *(growth(results.get((prior, state))) for state in states)]
            for prior, name in _PRIORS.items()
        ],
    )
    figure, axes = panels(1, len(states), height=3.2, sharey=True)
    for (prior, state), variances in results.items():
        each, colour = axes[states.index(state)], f"C{list(_PRIORS).index(prior)}"
        each.semilogy(range(1, len(variances) + 1), variances, color=colour, label=_PRIORS[prior])
        each.set(title=state[0].upper() + state[1:], xlabel="Hidden layer", ylim=(1e-3, 1e9))
    axes[0].set_ylabel("Variance of pre-activations")
    legend_below(figure, axes[0], 4)
    section.figure("signal", figure, "Signal variance by layer")


STUDIES = (
    Study("depth", "Thirty noisy layers", _depth_cells, _write_depth),
    Study("signal", "Signal variance by layer", _signal_cells, _write_signal),
    Study("depth-grid", "Depth against initial variance", _grid_cells, _write_grid),
)
