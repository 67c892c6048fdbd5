"""The thesis's six classifiers on Indian Pines: Table 8.1, Figure 8.1 and Figure 8.3."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from benchmarks.studies.section import Section, beside, legend_below, mean_and_spread, panels
from benchmarks.studies.study import Cell, Results, Scale, Study
from benchmarks.studies.tasks import IndianPines
from benchmarks.studies.trainings import Training, tested
from orbayes.ground.bayes.choices import Design, Schedule

THESIS_SCHEDULE = Schedule(batch=100, learning_rate=1e-3, one_cycle=False)
NAMES = {
    "gaussian": "Regular BNN",
    "stabilised": "Self-stabilising BNN",
    "mc-dropout": "MC dropout",
    "deterministic": "Deterministic network",
    "bayesian-logistic": "Bayesian logistic regression",
    "logistic": "Logistic regression",
}
_NETWORKS = tuple(NAMES)[:4]
_COLUMNS = ("accuracy", "brier", "above_50", "above_70", "above_90")
_PUBLISHED = {
    "gaussian": (84.1, 22.8, 85.4, 92.2, 94.4),
    "stabilised": (85.0, 21.9, 86.2, 93.7, 98.1),
    "mc-dropout": (80.9, 26.3, 88.5, 91.4, 92.2),
    "deterministic": (84.5, 28.5, 84.3, 85.5, 95.0),
    "bayesian-logistic": (75.2, 33.4, 89.6, 91.0, 93.1),
    "logistic": (75.2, 33.9, 81.7, 88.8, 94.4),
}


def folds(scale: Scale) -> range:
    return range(scale.choose(scale.folds, 1))


def thesis_training(method: str, scale: Scale, fold: int = 0, share: float = 0.75) -> Training:
    """A classifier with the settings of the thesis's section 8.1."""
    return Training(
        IndianPines(fold, share, scale.quick),
        Design(method, scale.choose((512, 512, 512), (8, 8, 8))),
        replace(THESIS_SCHEDULE, seed=fold, kl_weight=0.01),
        epochs=scale.choose(20, 2),
        curve_points=10 if share == 0.75 else 0,
    )


def across(results: Results, key: tuple, measure: str) -> list:
    """One measure of the cells whose keys are `key` and then a fold."""
    return [result[measure] for name, result in results.items() if name[:-1] == key]


def _table_cells(scale: Scale) -> dict[tuple, Cell]:
    cells = {}
    for fold in folds(scale):
        for method in NAMES:
            training = thesis_training(method, scale, fold)
            cells[method, fold] = Cell(tested, training)
            if method in _NETWORKS:
                cells[method, "settled", fold] = Cell(tested, training.settled())
    dropout = thesis_training("mc-dropout", scale)
    longer = replace(
        dropout,
        schedule=Schedule(learning_rate=2e-3),
        epochs=2 * dropout.epochs,
        curve_points=0,
        after=dropout,
    )
    cells["mc-dropout", "longer", 0] = Cell(tested, longer)
    return cells


def _write_table(section: Section, results: Results) -> None:
    section.text(
        f"""Table 8.1 of the thesis, with its settings: three hidden layers of 512, Adam at a constant 0.001,
        batches of 100, 20 epochs, and random splits that train on 75% of the pixels. It averages 5 splits,
        and this table {len(across(results, ("logistic",), "accuracy"))}. There are 17
        classes, background among them. The thesis does not give its scaling of the bands or its weight on
        the divergence: we standardise them, and use 0.01. It has 220 bands, and the public file 200."""
    )
    rows = []
    for method, name in NAMES.items():
        accuracy, *others = (across(results, (method,), column) for column in _COLUMNS)
        ours = [mean_and_spread(accuracy), *(np.mean(values) for values in others)]
        ece = f"{np.mean(across(results, (method,), 'ece')):.1f}"
        rows.append([name, *map(beside, ours, _PUBLISHED[method]), ece])
    section.table(["", "Accuracy", "Brier", "Above 50%", "Above 70%", "Above 90%", "ECE"], rows)
    section.text(
        """The three "above" columns are the accuracy of predictions with at least that confidence. Our
        networks trail the published ones because at a constant rate Adam's last steps leave the weights
        noisy. The same
        networks after one more epoch at a tenth of the rate show how much that costs:"""
    )
    section.table(
        ["After a settling epoch", "Accuracy", "Brier", "ECE"],
        [
            [
                NAMES[method],
                beside(
                    mean_and_spread(across(results, (method, "settled"), "accuracy")), _PUBLISHED[method][0]
                ),
                beside(np.mean(across(results, (method, "settled"), "brier")), _PUBLISHED[method][1]),
                f"{np.mean(across(results, (method, 'settled'), 'ece')):.1f}",
            ]
            for method in _NETWORKS
        ],
    )
    section.text(
        f"""MC dropout at a rate of 0.5 has not converged in 20 epochs. On the first split it goes from
        {results["mc-dropout", 0]["accuracy"]:.1f} to {results["mc-dropout", "longer", 0]["accuracy"]:.1f} in
        40 more, with one cycle and batches of 256."""
    )


def _convergence_cells(scale: Scale) -> dict[tuple, Cell]:
    return {
        (m, fold): Cell(tested, thesis_training(m, scale, fold)) for fold in folds(scale) for m in _NETWORKS
    }


def _write_convergence(section: Section, results: Results) -> None:
    section.text(
        """Figure 8.3, from the networks of the first table: the mean and deviation over its splits, where
        the thesis has ten runs, on a third of the test pixels. In the thesis the self-stabilising prior
        converges fastest of the probabilistic methods. At this depth and with small initial variances
        we see no difference between the two BNNs."""
    )
    figure, axes = panels(1, 2)
    for method in _NETWORKS:
        curves = across(results, (method,), "curve")
        for each, measure in zip(axes, ("accuracy", "brier"), strict=True):
            values = np.array([[point[measure] for point in curve] for curve in curves])
            _band(each, [point["epoch"] for point in curves[0]], values, NAMES[method])
    axes[0].set(xlabel="Epoch", ylabel="Test accuracy, %")
    axes[1].set(xlabel="Epoch", ylabel="Test Brier score")
    legend_below(figure, axes[0], 4)
    section.figure("convergence", figure, "Test accuracy and Brier score by epoch")


def _share_cells(scale: Scale) -> dict[tuple, Cell]:
    return {
        (method, share, fold): Cell(tested, thesis_training(method, scale, fold, share))
        for share in scale.choose((0.01, 0.05, 0.15, 0.75), (0.25, 0.75))
        for fold in folds(scale)[: 1 if share < 0.75 else None]
        for method in NAMES
    }


def _write_shares(section: Section, results: Results) -> None:
    shares = sorted({share for _, share, _ in results})
    section.text(
        """Figure 8.1, where the thesis finds that Bayesian methods excel when data is scarce. Below 75% we
        run one split. Each cell is accuracy, then the Brier score. We do not see that advantage: with few
        labels the BNNs do no better than the plain network, and the Laplace approximation's Brier score is
        worse than plain logistic regression's."""
    )

    def shown(method: str, share: float) -> str:
        return " / ".join(
            f"{np.mean(across(results, (method, share), m)):.1f}" for m in ("accuracy", "brier")
        )

    section.table(
        ["Training share", *(f"{share:.0%}" for share in shares)],
        [[name, *(shown(method, share) for share in shares)] for method, name in NAMES.items()],
    )
    figure, axes = panels(1, 2)
    for each, measure, label in zip(
        axes, ("accuracy", "brier"), ("Test accuracy, %", "Test Brier score"), strict=True
    ):
        for method, name in NAMES.items():
            means = [np.mean(across(results, (method, share), measure)) for share in shares]
            each.semilogx(shares, means, "o-", label=name, markersize=4)
        each.set_xticks(shares, [f"{share:.0%}" for share in shares])
        each.set(xlabel="Share of pixels in training", ylabel=label)
    legend_below(figure, axes[0])
    section.figure("training-share", figure, "Accuracy and Brier score against the training share")


def _band(axes: Axes, positions: list[float], runs: np.ndarray, label: str) -> None:
    mean, spread = runs.mean(axis=0), runs.std(axis=0)
    (line,) = axes.plot(positions, mean, label=label)
    axes.fill_between(
        positions, mean - spread, mean + spread, color=line.get_color(), alpha=0.15, linewidth=0
    )


STUDIES = (
    Study("classifiers", "Indian Pines: accuracy and calibration", _table_cells, _write_table),
    Study("convergence", "Indian Pines: convergence", _convergence_cells, _write_convergence),
    Study("training-share", "Indian Pines: accuracy against training share", _share_cells, _write_shares),
)
