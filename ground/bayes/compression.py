"""From a large teacher to a network that can fly: variational dropout and distillation."""

from dataclasses import replace

import torch

from orbayes.ground.bayes.choices import Design, Schedule
from orbayes.ground.bayes.designs import SPARSE, build, teach
from orbayes.ground.bayes.fitting import Examples, Progress, fit
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.bayes.pruning import prune_and_compact


def variational_dropout(
    teacher: Network, examples: Examples, schedule: Schedule, progress: Progress | None = None
) -> Network:
    """Learn a dropout rate for each weight, starting from any teacher's means. Nothing is pruned yet."""
    inputs, *hidden, outputs = teacher.widths
    network = build(replace(SPARSE, hidden=tuple(hidden)), inputs, outputs)
    with torch.no_grad():
        for layer, source in zip(network.layers, teacher.layers, strict=True):
            layer.mean.copy_(source.mean_weight())
            layer.bias.copy_(source.bias)
    fit(network, examples, schedule, progress)
    return network


def sparsify(
    teacher: Network,
    examples: Examples,
    keep: int,
    schedule: Schedule,
    finetune: Schedule,
    progress: Progress | None = None,
) -> Network:
    """Variational dropout down to at most `keep` weights, then training with that pattern fixed."""

    def after(steps: int) -> Progress | None:
        return progress and (lambda done, _: progress(steps + done, schedule.steps + finetune.steps))

    sparse = prune_and_compact(variational_dropout(teacher, examples, schedule, after(0)), keep)
    fit(sparse, examples, finetune, after(schedule.steps))
    return sparse


def distil(
    examples: Examples, hidden: tuple[int, ...], schedule: Schedule, progress: Progress | None = None
) -> Network:
    """A plain network that imitates the soft labels of `examples`. McGregor (2020), eq. 5.33."""
    return teach(Design("deterministic", hidden), examples, schedule, examples.targets.shape[1], progress)
