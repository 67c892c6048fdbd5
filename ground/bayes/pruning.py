"""Removing the weights that the posterior can best spare. McGregor (2020), section 6.1."""

import copy
from bisect import bisect_left
from collections.abc import Callable, Mapping
from itertools import pairwise

import torch
from torch import Tensor

from orbayes.ground.bayes.choices import check_choice
from orbayes.ground.bayes.fitting import Examples, tensors_of
from orbayes.ground.bayes.measures import accuracy
from orbayes.ground.bayes.modules.layers import GaussianLinear
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.bayes.prediction import predict
from orbayes.shared.errors import OrbayesError

_SAMPLES = 4  # few, since each step of the bisection predicts anew
# A weight's saliency, from its squared mean and its variance.
CRITERIA: Mapping[str, Callable[[Tensor, Tensor], Tensor]] = {
    # The log of the squared signal-to-noise ratio (eq. 6.1), which is minus log α.
    "snr": lambda square, variance: (square / variance).log(),
    # Minus the log of the posterior's density at zero, less a constant.
    "zero-probability": lambda square, variance: (square / variance + variance.log()) / 2,
}


def prune(network: Network, keep: int, criterion: str = "snr") -> Network:
    """A copy with the most salient weights, over all layers.

    Parameters
    ----------
    network, keep, criterion
        A network of Gaussian layers, the number of weights to keep, and ``"snr"`` or ``"zero-probability"``.

    Raises
    ------
    OrbayesError
        If a layer has no variances, `keep` is below 1, or the criterion is unknown.
    """
    if keep < 1:
        raise OrbayesError(f"keep is {keep}. Give a number of weights, from 1 to {network.weights:,}.")
    return _masked(network, _best(_ranks(_saliencies(network, criterion)), keep))


def prune_by_threshold(network: Network, log_alpha: float = 3.0) -> Network:
    """A copy without the weights of high dropout rate.

    Parameters
    ----------
    network, log_alpha
        As for `prune`, whose errors it raises, and the natural log of the rate α from which a weight goes.
    """
    return _masked(network, [saliency > -log_alpha for saliency in _saliencies(network, "snr")])


def prune_to_tolerance(
    network: Network, validation: Examples, tolerance: float, criterion: str = "snr"
) -> Network:
    """The smallest copy, found by bisection, that loses at most `tolerance` of validation accuracy.

    Parameters
    ----------
    network, criterion
        As for `prune`, whose errors it raises.
    validation, tolerance
        Held-out examples, and the accuracy that may be lost on them, as a fraction.
    """
    ranks = _ranks(_saliencies(network, criterion))
    truth = tensors_of(validation, network)[1].argmax(dim=-1).numpy()

    def score(candidate: Network) -> float:
        probabilities = predict(candidate, validation.inputs, _SAMPLES).probabilities
        return accuracy(probabilities, truth)

    least = score(network) - tolerance
    too_few, enough = 0, network.weights
    while enough - too_few > max(1, enough // 50):
        middle = (too_few + enough) // 2
        if score(_masked(network, _best(ranks, middle))) >= least:
            enough = middle
        else:
            too_few = middle
    return _masked(network, _best(ranks, enough))


@torch.no_grad()
def prune_connected(network: Network, keep: int) -> Network:
    """A copy with at most `keep` weights, each on a path from an input to an output."""
    pruned = _masked(network, most_salient_weights(_saliencies(network, "snr"), keep))
    for (layer, following), original in zip(pairwise(pruned.layers), network.layers[1:], strict=True):
        idle = ~layer.mean_weight().any(dim=1)
        # Without inputs a unit is a constant, which the next bias can hold.
        following.bias.add_(original.mean_weight()[:, idle] @ layer.bias[idle].relu())
    return pruned


def most_salient_weights(saliencies: list[Tensor], keep: int) -> list[Tensor]:
    """Masks of at most `keep` weights, each on a path from an input to an output.

    A weight whose saliency is minus infinity is never kept.
    """
    ranks = _ranks(saliencies)
    candidates = range(sum(int((saliency > -torch.inf).sum()) for saliency in saliencies) + 1)
    first_over = bisect_left(
        candidates, True, key=lambda n: sum(int(mask.sum()) for mask in _connected(_best(ranks, n))) > keep
    )
    masks = _connected(_best(ranks, first_over - 1))
    if not masks[0].any():
        raise OrbayesError(f"{keep} weights leave no path through the network. Raise the density.")
    return masks


@torch.no_grad()
def _saliencies(network: Network, criterion: str) -> list[Tensor]:
    check_choice("pruning criterion", criterion, CRITERIA)
    layers = [layer for layer in network.layers if isinstance(layer, GaussianLinear)]
    if len(layers) < len(network.layers):
        raise OrbayesError("Pruning needs a variance for each weight. variational_dropout learns them.")
    moments = [(layer.mean_weight(), layer.weight_variance()) for layer in layers]
    return [
        CRITERIA[criterion](mean.square(), variance).masked_fill(mean == 0, -torch.inf)
        for mean, variance in moments
    ]


def _ranks(saliencies: list[Tensor]) -> list[Tensor]:
    """Each weight's place among all the network's weights, the most salient being 0."""
    order = torch.cat([saliency.flatten() for saliency in saliencies]).argsort(descending=True, stable=True)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))
    parts = places.split([saliency.numel() for saliency in saliencies])
    return [part.view_as(saliency) for part, saliency in zip(parts, saliencies, strict=True)]


def _best(ranks: list[Tensor], keep: int) -> list[Tensor]:
    return [rank < keep for rank in ranks]


def _connected(masks: list[Tensor]) -> list[Tensor]:
    masks = list(masks)
    for index in range(1, len(masks)):
        masks[index] = masks[index] & masks[index - 1].any(dim=1)
    for index in reversed(range(len(masks) - 1)):
        masks[index] = masks[index] & masks[index + 1].any(dim=0)[:, None]
    return masks


def _masked(network: Network, masks: list[Tensor]) -> Network:
    pruned = copy.deepcopy(network)
    for layer, mask in zip(pruned.layers, masks, strict=True):
        layer.mask = mask.float() if layer.mask is None else layer.mask * mask
    return pruned
