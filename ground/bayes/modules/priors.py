"""Priors that regularise. Each gives the divergence KL(q ‖ p) of a layer's posterior from itself."""

import math

import torch
from torch import Tensor, nn

from orbayes.ground.bayes.modules.posterior import Posterior


class WeightPrior(nn.Module):
    """A distribution over one layer's weights."""

    def forward(self, posterior: Posterior) -> tuple[Tensor, Tensor]:
        """The mean and variance of the weights that a forward pass uses."""
        return posterior.mean, posterior.variance

    def divergence(self, posterior: Posterior) -> Tensor:
        raise NotImplementedError


class GaussianPrior(WeightPrior):
    """N(0, variance) on every weight. McGregor (2020), eq. 5.37, with its signs mended."""

    def __init__(self, variance: float = 1.0) -> None:
        super().__init__()
        self.variance = variance

    def divergence(self, posterior: Posterior) -> Tensor:
        return _from_zero_mean(posterior, self.variance)


class RememberedPrior(WeightPrior):
    """A Gaussian of its own for each weight: an earlier posterior, for learning to go on from."""

    mean: Tensor
    variance: Tensor

    def __init__(self, mean: Tensor, variance: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.detach().clone(), persistent=False)
        self.register_buffer("variance", variance.detach().clone(), persistent=False)

    def divergence(self, posterior: Posterior) -> Tensor:
        ratio = (posterior.variance + (posterior.mean - self.mean).square()) / self.variance
        return posterior.total(ratio - 1 + self.variance.log() - posterior.log_variance) / 2


class EmpiricalBayesPrior(WeightPrior):
    """The zero-mean Gaussian whose variance, one a layer, is best for the bound. McGregor (2020), 6.1.1.

    With `in_forward_pass`, weights come from the product of posterior and prior (eq. 6.32).
    """

    def __init__(self, *, in_forward_pass: bool = False) -> None:
        super().__init__()
        self.in_forward_pass = in_forward_pass

    def forward(self, posterior: Posterior) -> tuple[Tensor, Tensor]:
        if not self.in_forward_pass:
            return super().forward(posterior)
        variance = self.best_variance(posterior)
        shrink = variance / (variance + posterior.variance)
        return shrink * posterior.mean, shrink * posterior.variance

    def best_variance(self, posterior: Posterior) -> float:
        return float(posterior.second_moment.detach()) / posterior.count

    def divergence(self, posterior: Posterior) -> Tensor:
        # At the optimum the gradient through the prior's variance is zero, so it may be held fixed.
        return _from_zero_mean(posterior, self.best_variance(posterior))


class InverseGammaPrior(EmpiricalBayesPrior):
    """N(0, s), with s at the mode that an inverse-gamma hyperprior gives it. Wu et al. (2018)."""

    def best_variance(self, posterior: Posterior) -> float:
        shape, scale = 1.0, 10.0
        return (float(posterior.second_moment.detach()) + 2 * scale) / (posterior.count + 2 * shape + 2)


class RelevancePrior(WeightPrior):
    """Automatic relevance determination: empirical Bayes with a variance for each weight, which is μ² + σ².

    The divergence is then ½ log(1 + μ²/σ²), which drives idle weights to zero. McGregor (2020), eq. 6.3.
    """

    def divergence(self, posterior: Posterior) -> Tensor:
        with torch.no_grad():
            best_variance = posterior.log_variance.exp().addcmul_(posterior.mean, posterior.mean)
            value = posterior.total(best_variance.log().sub_(posterior.log_variance)) / 2
            mean_slope = torch.div(posterior.mean, best_variance, out=best_variance)
            variance_slope = (mean_slope * posterior.mean).div_(-2)
        return posterior.with_slopes(value, mean_slope, variance_slope)


class ScaleMixturePrior(WeightPrior):
    """A wide and a narrow zero-mean Gaussian. Blundell et al. (2015).

    The divergence has no closed form: it is estimated from one draw, with the exact entropy.
    """

    def __init__(self, wide: float = 0.1, narrow: float = 2e-4, wide_share: float = 0.5) -> None:
        super().__init__()
        self.wide, self.narrow, self.wide_share = wide, narrow, wide_share

    def divergence(self, posterior: Posterior) -> Tensor:
        wide_peak = math.log(self.wide_share) - math.log(self.wide) / 2
        narrow_peak = math.log(1 - self.wide_share) - math.log(self.narrow) / 2
        extra_precision = 1 / self.narrow - 1 / self.wide
        with torch.no_grad():
            noise = (posterior.log_variance / 2).exp_().mul_(torch.randn_like(posterior.mean))
            weights = posterior.mean + noise
            squares = weights.square()
            value = posterior.total(squares) / (2 * self.wide) - posterior.total(posterior.log_variance) / 2
            # The odds of the narrow part, floored because an exponential is slow to underflow.
            odds = squares.mul_(-extra_precision / 2).add_(narrow_peak - wide_peak).clamp_(-40).exp_()
            value -= posterior.total((odds + 1).log_()) + posterior.count * (wide_peak + 0.5)
            mean_slope = odds.div_(odds + 1).mul_(extra_precision).add_(1 / self.wide).mul_(weights)
        return posterior.with_slopes(value, mean_slope, noise.mul_(mean_slope).sub_(1).div_(2))


class LogUniformPrior(WeightPrior):
    """The prior of variational dropout, which drives weights to zero.

    Its divergence is the fit of Molchanov et al. (2017): minus McGregor (2020), eq. B.1.
    """

    def divergence(self, posterior: Posterior) -> Tensor:
        k1, k2, k3 = 0.63576, 1.87320, 1.48695
        with torch.no_grad():
            square = posterior.mean.square().add_(1e-16)
            log_signal = square.log().sub_(posterior.log_variance)  # minus log α, eq. 6.6
            one_plus_signal = log_signal.exp().add_(1)
            step = log_signal.mul_(k3).sub_(k2).sigmoid_()
            value = k1 * posterior.total(step) + posterior.total(one_plus_signal.log()) / 2
            slope = step.addcmul_(step, step, value=-1).mul_(-k1 * k3)
            slope.add_(one_plus_signal.reciprocal_(), alpha=0.5).sub_(0.5)
            mean_slope = torch.div(posterior.mean, square, out=square).mul_(slope).mul_(-2)
        return posterior.with_slopes(value, mean_slope, slope)


def _from_zero_mean(posterior: Posterior, variance: float) -> Tensor:
    constant = posterior.count * (math.log(variance) - 1)
    return (posterior.second_moment / variance - posterior.total(posterior.log_variance) + constant) / 2
