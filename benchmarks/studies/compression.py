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
from orbayes.ground.bayes.pruning import prune, prune_and_compact, prune_by_threshold

_NAMES = {"dropout": "Variational dropout", "snr": "SNR", "zero-probability": "Probability of zero"}
# Accuracy, Brier score and the percentage of weights that remain.
_PUBLISHED = {
    "dropout": (82.7, 34.4, 3.05),
    "snr": (84.1, 31.1, 14.11),
    "zero-probability": (84.1, 32.8, 11.4),
}


def compressed(cache: Path, training: Training, way: str, finetune: Schedule) -> dict[str, Any]:
    """Scores before pruning, at the thesis's density, and after training on with that pattern fixed."""
    network, split = training.network(cache), training.task.split()

    def scores(pruned: Network) -> dict[str, float]:
        return {**score(pruned, split.test, samples=3), "kept": 100 * pruned.weights / network.weights}

    keep = max(int(_PUBLISHED[way][2] / 100 * network.weights), 100)
    pruned = prune_and_compact(network, keep) if way == "dropout" else prune(network, keep, way)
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
        """Table 8.2, on the same five splits, with each network cut to the thesis's share of weights.
        Variational dropout starts from the deterministic network of the first table. The other two prune a
        BNN with the empirical-Bayes (ARD) prior. These trainings anneal their rate, because Adam's noise at a
        constant one keeps idle weights away from zero. The last two columns add a step that the thesis does
        not have and that `orbayes train` takes: a short training with the pattern fixed."""
    )

    def values(way: str, stage: str, measure: str) -> list[float]:
        return [scores[measure] for scores in across(results, (way,), stage)]

    rows = []
    for way, (accuracy, brier, kept) in _PUBLISHED.items():
        row = [_NAMES[way], beside(np.mean(values(way, "pruned", "kept")), kept, 2)]
        row.append(f"{np.mean(values(way, 'whole', 'accuracy')):.1f}")
        for stage in ("pruned", "tuned"):
            row.append(beside(mean_and_spread(values(way, stage, "accuracy")), accuracy))
            row.append(beside(np.mean(values(way, stage, "brier")), brier))
        rows.append(row)
    section.table(
        ["", "Weights kept, %", "Accuracy unpruned", "Pruned", "Brier", "Fine-tuned", "Brier"], rows
    )
    section.text(
        f"""Cut at the thesis's threshold of log α = 3 and not to a density, variational dropout keeps
        {np.mean(values("dropout", "threshold", "kept")):.1f}% of the weights, with an accuracy of
        {np.mean(values("dropout", "threshold", "accuracy")):.1f}."""
    )


STUDIES = (Study("compression", "Indian Pines: compression", _cells, _write),)
