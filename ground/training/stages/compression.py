"""The two networks that fly, each within the weights that the density leaves.

Every fit here learns from `soft_labels`, so their `augment` reaches all the weights that fly.
"""

import copy
from bisect import bisect_right
from dataclasses import replace

from orbayes.ground.bayes.choices import Design, Schedule, dense_weights
from orbayes.ground.bayes.compression import distil, drop_units, drop_weights, variational_dropout
from orbayes.ground.bayes.fitting import Examples, Progress, fit
from orbayes.ground.bayes.gradual import narrowing_rounds
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.bayes.pruning import prune_connected
from orbayes.ground.training.stages.teaching import REFIT_SHARE
from orbayes.ground.training.stages.training_data import TrainingData

STUDENT = Design("deterministic")
_WIDEST_STUDENT = 256
ROOM, _LEAST_ROOM = 2.7, 10_000  # see `room_for`
# Blocks of four share a load in the flight core. Fewer weights are quick enough singly, and more accurate.
_BLOCK, _BLOCKS_FROM = 4, 5400
# What a nat of divergence costs beside the mean loss. It does not depend on the number of soft labels,
# of which a teacher can give any number.
_PRUNING_PRICE, _FINAL_PRICE = 5e-6, 5e-7
_VARIANCE_RATE = 10  # times the means' learning rate
# Shares of the recipe's distillation steps.
PRUNING_SHARE = 2 / 3
_STUDENT_SHARE = 1.3
_THINNING_SHARE = 0.1
_LEAN_PATIENCE = 2  # times the steps, with which a lean network matches one of the usual size


def train_sparse(
    data: TrainingData, teacher: Network, soft_labels: Examples, keep: int, progress: Progress | None = None
) -> Network:
    """Prune the teacher itself by variational dropout: units, then weights. Then fit the rest's posterior.

    A lean network learns for longer, and has few units, since each costs time in flight.
    """
    network, patience = teacher, _patience(data)
    for weights in narrowing_rounds(teacher, _LEAST_ROOM if data.is_lean else room_for(keep)):
        schedule = _priced(unit_schedule(data, soft_labels), soft_labels, _PRUNING_PRICE)
        network = drop_units(network, soft_labels, schedule, weights, progress)
    final = _posterior_schedule(data, soft_labels, patience)
    if network.weights <= keep:
        return variational_dropout(network, soft_labels, final, progress)
    pruning = _priced(schedule_of(data, soft_labels, patience * PRUNING_SHARE), soft_labels, _PRUNING_PRICE)
    network = drop_weights(network, soft_labels, pruning, keep, block=block_for(keep), progress=progress)
    fit(network, soft_labels, final, progress)
    return network


def train_student(
    data: TrainingData, soft_labels: Examples, keep: int, progress: Progress | None = None
) -> Network:
    teachers = dense_weights((soft_labels.inputs.shape[1], *data.recipe.teacher.hidden, data.classes))
    widths = student_widths(soft_labels.inputs.shape[1], data.classes, min(keep, teachers))
    schedule = schedule_of(data, soft_labels, _STUDENT_SHARE * _patience(data))
    return distil(soft_labels, widths, schedule, progress)


def refit(data: TrainingData, network: Network, soft_labels: Examples, progress: Progress) -> Network:
    """A copy that has gone on learning, with the same pattern of weights."""
    refitted = copy.deepcopy(network)
    share = REFIT_SHARE * data.plenty * _patience(data)
    schedule = _posterior_schedule(data, soft_labels, share)
    fit(refitted, soft_labels, schedule, progress)
    return refitted


def thin(data: TrainingData, sparse: Network, soft_labels: Examples, keep: int) -> Network:
    """A rough guess at what a lower density would give: pruned further, and briefly trained."""
    thinned = prune_connected(sparse, keep)
    fit(thinned, soft_labels, replace(schedule_of(data, soft_labels, _THINNING_SHARE), kl_weight=0))
    return thinned


def room_for(keep: int) -> int:
    """How many weights the layers have after their units are dropped, from which `keep` are then chosen."""
    return max(round(ROOM * keep), _LEAST_ROOM)


def block_for(keep: int) -> int:
    """How many neighbouring outputs keep or lose an input together."""
    return _BLOCK if keep >= _BLOCKS_FROM else 1


def student_widths(inputs: int, outputs: int, keep: int) -> tuple[int, ...]:
    """The widest hidden layers within `keep` weights: two, unless they would pinch the classes."""

    def widest(shares: tuple[float, ...]) -> tuple[int, ...]:
        def widths(first: int) -> tuple[int, ...]:
            return tuple(max(1, round(first * share)) for share in shares)

        def cost(first: int) -> int:
            return dense_weights((inputs, *widths(first), outputs))

        return widths(bisect_right(range(1, _WIDEST_STUDENT + 1), keep, key=cost))

    deep = widest((1, 2 / 3))
    return deep if deep[-1] >= min(2 * outputs, 32) else widest((1,))


def unit_schedule(data: TrainingData, soft_labels: Examples) -> Schedule:
    """One round of dropping units."""
    recipe = data.recipe.distillation
    return schedule_of(data, soft_labels, recipe.dropout_steps / recipe.steps)


def schedule_of(data: TrainingData, soft_labels: Examples, share: float) -> Schedule:
    """A share of the recipe's distillation steps."""
    recipe = data.recipe.distillation
    mixup = recipe.mixup / data.plenty
    return data.schedule(recipe.steps * share, soft_labels, learning_rate=recipe.learning_rate, mixup=mixup)


def _posterior_schedule(data: TrainingData, soft_labels: Examples, share: float) -> Schedule:
    return _priced(schedule_of(data, soft_labels, share), soft_labels, _FINAL_PRICE)


def _patience(data: TrainingData) -> int:
    return _LEAN_PATIENCE if data.is_lean else 1


def _priced(schedule: Schedule, soft_labels: Examples, price: float) -> Schedule:
    return replace(schedule, kl_weight=price * len(soft_labels), variance_rate=_VARIANCE_RATE)
