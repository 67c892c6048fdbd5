"""The three ways to a sparse network on Indian Pines: Table 8.2."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.studies.classifiers import across, folds, thesis_training
from benchmarks.studies.section import Section, beside, mean_and_spread
from benchmarks.studies.study import Cell, Results, Scale, Study
from benchmarks.studies.trainings import Training, score
from orbayes.ground.bayes.choices import Design, Schedule
from orbayes.ground.bayes.designs import SPARSE
from orbayes.ground.bayes.fitting import fit
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.bayes.pruning import prune, prune_by_threshold, prune_connected

_NAMES = {"dropout": "Variational dropout", "snr": "SNR", "zero-probability": "Probability of zero"}
# Accuracy, Brier score and the percentage of weights that remain.
_PUBLISHED = {
    "dropout": (82.7, 34.4, 3.05),
    "snr": (84.1, 31.1, 14.11),
    "zero-probability": (84.1, 32.8, 11.4),
}
_THRESHOLD_COLUMNS = (("whole", "accuracy"), ("threshold", "kept"), ("threshold", "accuracy"))


def compressed(cache: Path, training: Training, way: str, finetune: Schedule) -> dict[str, Any]:
    """Scores before pruning, at the thesis's density, and after training on with that pattern fixed."""
    network, split = training.network(cache), training.task.split()

    def scores(pruned: Network) -> dict[str, float]:
        return {**score(pruned, split.test, samples=3), "kept": 100 * pruned.weights / network.weights}

    keep = max(int(_PUBLISHED[way][2] / 100 * network.weights), 100)
    pruned = prune_connected(network, keep) if way == "dropout" else prune(network, keep, way)
    result = {"whole": scores(network), "pruned": scores(pruned)}
    result["threshold"] = scores(prune_by_threshold(network))
    fit(pruned, split.training, finetune)
    return {**result, "tuned": scores(pruned)}


def _cells(scale: Scale) -> dict[tuple, Cell]:
    cells = {}
    for fold in folds(scale):
        plain = thesis_training("deterministic", scale, fold)
        task, hidden = plain.task, plain.design.hidden
        annealed = Schedule(learning_rate=5e-3, kl_weight=0.15, kl_warmup=0.3, seed=fold)
        dropped = Training(task, replace(SPARSE, hidden=hidden), annealed, scale.choose(10, 1), after=plain)
        finetune = Schedule(steps=scale.choose(800, 2), learning_rate=5e-3, kl_weight=0.003, seed=fold)
        cells["dropout", fold] = Cell(compressed, dropped, "dropout", finetune)
        design = Design("empirical-bayes", hidden, prior="ard", initial_variance=1e-5)
        relevance = Training(task, design, annealed, scale.choose(16, 1))
        finetune = replace(finetune, steps=scale.choose(200, 2), learning_rate=3e-3)
        for way in ("snr", "zero-probability"):
            cells[way, fold] = Cell(compressed, relevance, way, finetune)
    return cells


def _write(section: Section, results: Results) -> None:
    section.text(
        """Table 8.2, on the splits of the first table, with each network cut to the thesis's share of
        weights. Variational dropout trains the deterministic network for 10 more epochs. The other two prune
        a BNN with the ARD prior, trained for 16. Both use batches of 256 and one cycle of the rate, because
        Adam's noise at a constant rate keeps idle weights away from zero. The last two columns add a step
        that the thesis does not have and that `orbayes train` takes: a short training with the pattern
        fixed."""
    )

    def values(way: str, stage: str, measure: str) -> list[float]:
        return [scores[measure] for scores in across(results, (way,), stage)]

    rows = []
    for way, (accuracy, brier, kept) in _PUBLISHED.items():
        row = [_NAMES[way], beside(np.mean(values(way, "pruned", "kept")), kept, 2)]
        for stage in ("pruned", "tuned"):
            row.append(beside(mean_and_spread(values(way, stage, "accuracy")), accuracy))
            row.append(beside(np.mean(values(way, stage, "brier")), brier))
        rows.append(row)
    section.table(
        ["", "Weights kept, %", "Accuracy", "Brier", "Accuracy, fine-tuned", "Brier, fine-tuned"], rows
    )
    section.text(
        """The next table shows where the differences come from. A cut is free as long as it spares the
        weights that the prior has left alive, those with log α under 3. Our short variational dropout leaves
        more alive than the thesis's share, so the cut hurts until fine-tuning mends it. ARD leaves fewer, so
        its cuts cost almost nothing, and its gap to the thesis is there before pruning: that network has had
        a third of the thesis's steps."""
    )
    section.table(
        ["", "Accuracy unpruned", "Weights alive, %", "Accuracy with only those"],
        [
            [name, *(f"{np.mean(values(way, *what)):.1f}" for what in _THRESHOLD_COLUMNS)]
            for way, name in (("dropout", _NAMES["dropout"]), ("snr", "ARD"))
        ],
    )


STUDIES = (Study("compression", "Indian Pines: compression", _cells, _write),)
