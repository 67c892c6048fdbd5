"""The distribution over one layer's weights."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Posterior:
    """An independent Gaussian for each weight of an (outputs, inputs) matrix, during one pass.

    Where `mask` is 0 a weight is pruned: `mean` and `variance` are 0 there, and `total` skips it.
    """

    mean: Tensor
    log_variance: Tensor
    mask: Tensor | None = None

    @cached_property
    def variance(self) -> Tensor:
        variance = self.log_variance.exp()
        return variance if self.mask is None else variance * self.mask

    @cached_property
    def count(self) -> float:
        return self.mean.numel() if self.mask is None else float(self.mask.sum())

    @cached_property
    def second_moment(self) -> Tensor:
        """The sum over the weights of their expected squares."""
        flat = self.mean.reshape(-1)
        return torch.dot(flat, flat) + self.variance.sum()

    def total(self, values: Tensor) -> Tensor:
        """The sum of one value a weight, over the weights that remain."""
        return values.sum() if self.mask is None else (values * self.mask).sum()

    def with_slopes(self, value: Tensor, by_mean: Tensor, by_log_variance: Tensor) -> Tensor:
        """`value`, with the given gradient: several times quicker than autograd through a long formula."""
        if self.mask is not None:
            by_log_variance = by_log_variance * self.mask
        plane = self.mean.ravel() @ by_mean.ravel() + self.log_variance.ravel() @ by_log_variance.ravel()
        return value + (plane - plane.detach())
