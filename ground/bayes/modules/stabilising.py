"""The self-stabilising prior of McGregor (2020), section 6.2."""

import math
from typing import Literal

import torch
from torch import Tensor

from orbayes.ground.bayes.modules.posterior import Posterior
from orbayes.ground.bayes.modules.priors import WeightPrior

Form = Literal["second-moment", "printed", "empirical-bayes"]

# A ReLU halves a signal's second moment, so a unit's weights must double it.
_STABLE_GAIN = 2.0
_RELU_VARIANCE_SHARE = 1 - 1 / math.pi
_LEAST_NOISE_BUDGET = 0.02  # for a unit whose means already use up the gain
_MOST_KEPT = 0.5


class StabilisingPrior(WeightPrior):
    """Shares the posterior's means, and shrinks its variances to what each unit can afford.

    With S the sum of a unit's incoming variances and γ its noise budget, the forms are:

    ``"second-moment"``
        γ = 2 − Σμ², from eq. 6.24, and variances times min(½, γ/S).
    ``"printed"``
        Eq. 6.37: γ = |2 − (1 − 1/π)(Σμ)²|, and a prior variance of |γS / (S − γ)| / fan-in.
    ``"empirical-bayes"``
        Eq. 6.40: γ = 2 − (1 − 1/π)Σμ², and variances times 1 / (1 + β) = min(½, γ/S).

    A `regulariser` adds its own divergence, which keeps the network calibrated.
    """

    def __init__(self, form: Form = "second-moment", regulariser: WeightPrior | None = None) -> None:
        super().__init__()
        self.form = form
        self.regulariser = regulariser

    def forward(self, posterior: Posterior) -> tuple[Tensor, Tensor]:
        return posterior.mean, self.shrink(posterior) * posterior.variance

    @torch.no_grad()
    def shrink(self, posterior: Posterior) -> Tensor:
        """The share of its variance that each weight keeps. The prior is a constant within a step."""
        noise = posterior.variance.sum(dim=1, keepdim=True).clamp(min=1e-20)
        if self.form == "printed":
            signal = _RELU_VARIANCE_SHARE * posterior.mean.sum(dim=1, keepdim=True).square()
            noise_budget = (_STABLE_GAIN - signal).abs().clamp(min=1e-12)
            precision = (1 / noise_budget - 1 / noise).abs() * posterior.mean.shape[1]
            return 1 / (1 + precision * posterior.variance)
        signal = torch.linalg.vector_norm(posterior.mean, dim=1, keepdim=True).square()
        if self.form == "empirical-bayes":
            signal = _RELU_VARIANCE_SHARE * signal
        noise_budget = (_STABLE_GAIN - signal).clamp(min=_LEAST_NOISE_BUDGET)
        return (noise_budget / noise).clamp(max=_MOST_KEPT)

    def divergence(self, posterior: Posterior) -> Tensor:
        """KL(q̃ ‖ p) of eq. 6.17, where q̃ is the product of posterior and prior.

        For a shrink factor c it is −(c + log(1 − c)) / 2 a weight. With the prior held fixed its slope
        is −c² / 2 in the log variance, and 0 in the mean.
        """
        shrink = self.shrink(posterior).clamp(max=_MOST_KEPT)
        value = -posterior.total(((shrink + torch.log1p(-shrink)) / 2).expand_as(posterior.mean))
        slope = -posterior.total(shrink.square() / 2 * posterior.log_variance)
        own = value + (slope - slope.detach())
        return own if self.regulariser is None else own + self.regulariser.divergence(posterior)
