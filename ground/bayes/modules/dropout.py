"""Variational dropout of whole units and of blocks of weights. Louizos, Ullrich and Welling (2017)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from orbayes.ground.bayes.modules.layers import Affine
from orbayes.ground.bayes.modules.posterior import Posterior
from orbayes.ground.bayes.modules.priors import LogUniformPrior

_INITIAL_DROPOUT_RATE = 0.01  # low, so that the network starts close to its teacher


class GatedLinear(Affine):
    """Plain weights. Each input has a Gaussian factor, drawn for each example, under a log-uniform prior."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.scale = nn.Parameter(torch.ones(inputs))
        self.log_variance = nn.Parameter(torch.full((inputs,), math.log(_INITIAL_DROPOUT_RATE)))

    @property
    def is_random(self) -> bool:
        return True

    def mean_weight(self) -> Tensor:
        return self._masked_mean() * self.scale

    def signal_to_noise(self) -> Tensor:
        """One over each input's dropout rate α."""
        return self.scale.square() / self.log_variance.exp()

    def divergence(self) -> Tensor:
        return LogUniformPrior().divergence(Posterior(self.scale, self.log_variance))

    def forward(self, inputs: Tensor) -> Tensor:
        factors = torch.addcmul(self.scale, (self.log_variance / 2).exp(), torch.randn_like(inputs))
        return linear(inputs * factors, self._masked_mean(), self.bias)


class BlockLogUniformPrior(LogUniformPrior):
    """One variance and one dropout rate for the weights from an input to `block` neighbouring outputs."""

    def __init__(self, block: int) -> None:
        super().__init__()
        self.block = block

    def forward(self, posterior: Posterior) -> tuple[Tensor, Tensor]:
        return posterior.mean, block_means(posterior.variance, self.block)

    def divergence(self, posterior: Posterior) -> Tensor:
        size = (block_means(posterior.mean.square(), self.block) + 1e-16).sqrt()
        return super().divergence(Posterior(size, posterior.log_variance, posterior.mask))


def block_means(values: Tensor, block: int) -> Tensor:
    """(outputs, inputs) values, each replaced by the mean of its block. The last block may be short."""
    whole = len(values) // block * block
    groups = (values[:whole].unflatten(0, (whole // block, block)), values[None, whole:])
    return torch.cat([each.mean(dim=1, keepdim=True).expand_as(each).flatten(0, 1) for each in groups])
