"""Learning on from new examples alone: yesterday's posterior is today's prior. McGregor (2020), 3.3.3."""

import math

import torch
from torch import Tensor, nn

from orbayes.ground.bayes.modules.layers import GaussianLinear
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.bayes.modules.priors import RememberedPrior

_NEW_PRIOR_VARIANCE, _NEW_POSTERIOR_VARIANCE = 1.0, 1e-4  # as the "gaussian" method starts


@torch.no_grad()
def adopt_posterior(network: Network) -> None:
    """Make each layer's posterior its prior."""
    for layer in network.layers:
        assert isinstance(layer, GaussianLinear)
        mean, variance = layer.mean_weight(), layer.weight_variance()
        variance = torch.where(variance > 0, variance, layer.log_variance.exp())  # pruned weights have none
        layer.mean.copy_(mean)
        layer.log_variance.copy_(variance.log())
        layer.prior = RememberedPrior(mean, variance)


@torch.no_grad()
def add_output(network: Network, position: int) -> None:
    """Insert a class, which starts as the average of the others under a broad prior."""
    layer = network.layers[-1]
    if not isinstance(layer, GaussianLinear) or not isinstance(layer.prior, RememberedPrior):
        raise TypeError("Call adopt_posterior before adding an output.")

    def grown(values: Tensor, new: Tensor | float) -> Tensor:
        return torch.cat([values[:position], torch.zeros_like(values[:1]) + new, values[position:]])

    average = layer.mean_weight().mean(dim=0)
    layer.prior = RememberedPrior(
        grown(layer.prior.mean, average), grown(layer.prior.variance, _NEW_PRIOR_VARIANCE)
    )
    layer.mask = None if layer.mask is None else grown(layer.mask, 1.0)
    layer.mean = nn.Parameter(grown(layer.mean, average))
    layer.log_variance = nn.Parameter(grown(layer.log_variance, math.log(_NEW_POSTERIOR_VARIANCE)))
    layer.bias = nn.Parameter(grown(layer.bias, layer.bias.mean()))
