"""From a large teacher to a network that can fly: variational dropout and distillation."""

from torch import Tensor

from orbayes.ground.bayes.choices import Design, Schedule
from orbayes.ground.bayes.designs import teach
from orbayes.ground.bayes.fitting import Examples, Progress, fit
from orbayes.ground.bayes.gradual import prune_units, prune_weights
from orbayes.ground.bayes.modules.dropout import BlockLogUniformPrior, GatedLinear, block_means
from orbayes.ground.bayes.modules.layers import GaussianLinear, PointLinear
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.bayes.modules.priors import LogUniformPrior
from orbayes.shared.errors import OrbayesError


def variational_dropout(
    teacher: Network, examples: Examples, schedule: Schedule, progress: Progress | None = None
) -> Network:
    """Learn a dropout rate for each weight, starting from any teacher's means. Nothing is pruned yet.

    Parameters
    ----------
    teacher
        A trained network, which is not changed.
    examples, schedule, progress
        As for `fit`, whose errors it raises.
    """
    network = _with_dropout_rates(teacher)
    fit(network, examples, schedule, progress)
    return network


def drop_units(
    teacher: Network, examples: Examples, schedule: Schedule, keep: int, progress: Progress | None = None
) -> Network:
    """Learn a dropout rate for each hidden unit, and remove the highest until about `keep` weights remain."""
    first, *others = teacher.layers
    gated = [GatedLinear.of(layer.mean_weight(), layer.bias) for layer in others]
    network = teacher.with_layers([PointLinear.of(first.mean_weight(), first.bias), *gated])

    def saliencies(_: Network) -> list[Tensor]:
        return [layer.signal_to_noise() for layer in gated]

    return prune_units(network, saliencies, examples, schedule, keep=keep, progress=progress)


def drop_weights(
    teacher: Network,
    examples: Examples,
    schedule: Schedule,
    keep: int,
    *,
    block: int = 1,
    progress: Progress | None = None,
) -> Network:
    """Learn a dropout rate for each block of weights, and remove the highest until at most `keep` remain.

    A block is the weights from one input to `block` neighbouring outputs.
    """
    network = _with_dropout_rates(teacher)
    layers = [layer for layer in network.layers if isinstance(layer, GaussianLinear)]
    for layer in layers:
        layer.prior = BlockLogUniformPrior(block) if block > 1 else layer.prior

    def saliencies(_: Network) -> list[Tensor]:
        return [block_means(layer.mean.square() / layer.log_variance.exp(), block) for layer in layers]

    prune_weights(network, saliencies, examples, schedule, keep=keep, progress=progress)
    for layer in layers:
        layer.prior = LogUniformPrior()
    return network


def distil(
    examples: Examples, hidden: tuple[int, ...], schedule: Schedule, progress: Progress | None = None
) -> Network:
    """A plain network that imitates the soft labels of `examples`. McGregor (2020), eq. 5.33.

    Parameters
    ----------
    examples, hidden
        Inputs with (examples, classes) probabilities, and the widths of the hidden layers.
    schedule, progress
        As for `fit`.

    Raises
    ------
    OrbayesError
        If the targets are not soft labels, or `fit` fails.
    """
    if examples.targets.ndim != 2:
        raise OrbayesError("The targets are not soft labels. Give the teacher's probabilities, from predict.")
    return teach(Design("deterministic", hidden), examples, schedule, examples.targets.shape[1], progress)


def _with_dropout_rates(teacher: Network) -> Network:
    return teacher.with_layers(
        GaussianLinear.of(layer.mean_weight(), layer.bias, prior="log-uniform") for layer in teacher.layers
    )
