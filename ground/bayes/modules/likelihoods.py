"""What a network's outputs say about the targets.

Each likelihood returns every example's negative log likelihood: at a draw, or expected over the moments.
"""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from orbayes.ground.bayes.modules.moments import Moments

_LOG_TWO_PI = math.log(2 * math.pi)


class Categorical(nn.Module):
    """The outputs are logits, and the targets (examples, classes) probabilities."""

    outputs = None  # it takes any number

    def forward(self, outputs: Tensor | Moments, targets: Tensor) -> Tensor:
        if isinstance(outputs, Tensor):
            return -(targets * outputs.log_softmax(dim=-1)).sum(dim=-1)
        # The expected log-sum-exp to second order. Wu et al. (2018).
        shares = outputs.mean.softmax(dim=-1)
        shared = torch.einsum("nj,njk,nk->n", shares, outputs.covariance, shares)
        return self.forward(outputs.mean, targets) + ((shares * outputs.variance).sum(dim=-1) - shared) / 2


class Regression(nn.Module):
    """A Gaussian around the first output. The targets are (examples,) numbers.

    One noise level is learnt for all inputs, from `variance`. Without that, a second output is its logarithm.
    """

    def __init__(self, variance: float | None) -> None:
        super().__init__()
        self.log_variance = None if variance is None else nn.Parameter(torch.tensor(math.log(variance)))
        self.outputs = 2 if variance is None else 1

    def log_noise(self, outputs: Tensor) -> Tensor:
        """The log variance of the noise that `outputs` predict."""
        return outputs[..., 1] if self.log_variance is None else self.log_variance.expand(outputs.shape[:-1])

    def forward(self, outputs: Tensor | Moments, targets: Tensor) -> Tensor:
        if isinstance(outputs, Tensor):
            log_noise = self.log_noise(outputs)
            return (_LOG_TWO_PI + log_noise + (outputs[:, 0] - targets).square() / log_noise.exp()) / 2
        # Exact for Gaussian outputs.
        log_noise = self.log_noise(outputs.mean)
        noise_doubt, shared = self.log_noise_moments(outputs)
        squares = outputs.variance[:, 0] + (outputs.mean[:, 0] - shared - targets).square()
        return (_LOG_TWO_PI + log_noise + squares * torch.exp(noise_doubt / 2 - log_noise)) / 2

    def log_noise_moments(self, outputs: Moments) -> tuple[Tensor, Tensor]:
        """The variance of the log noise, and its covariance with the first output."""
        if self.log_variance is None:
            return outputs.variance[:, 1], outputs.covariance[:, 0, 1]
        nothing = torch.zeros_like(outputs.mean[:, 0])
        return nothing, nothing


LIKELIHOODS: Mapping[str, Callable[[], Categorical | Regression]] = {
    "categorical": Categorical,
    "homoskedastic": lambda: Regression(0.1),
    "heteroskedastic": lambda: Regression(None),
}
