"""Means and covariances carried through a network without sampling. Wu et al. (2018)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import linear

_LEAST_VARIANCE = 1e-12  # keeps divisions and square roots finite
# Beyond this many deviations the normal density is below single precision's reach.
_FARTHEST = 8.0


@dataclass(frozen=True)
class Moments:
    """Gaussian activations. `spread` is (examples, units) variances, or a covariance for each example."""

    mean: Tensor
    spread: Tensor

    @property
    def variance(self) -> Tensor:
        return self.spread.diagonal(dim1=-2, dim2=-1) if _is_full(self) else self.spread

    @property
    def covariance(self) -> Tensor:
        return self.spread if _is_full(self) else torch.diag_embed(self.spread)

    def __truediv__(self, divisor: float) -> "Moments":
        return Moments(self.mean / divisor, self.spread / divisor**2)


def through_linear(
    inputs: Tensor | Moments, mean: Tensor, variance: Tensor, bias: Tensor, *, full: bool
) -> Moments:
    """The exact moments after independent Gaussian weights; with `full`, their covariances too."""
    if isinstance(inputs, Tensor):
        return Moments(linear(inputs, mean, bias), linear(inputs.square(), variance))
    centre = linear(inputs.mean, mean, bias)
    from_weights = linear(inputs.mean.square() + inputs.variance, variance)
    if not full:
        return Moments(centre, from_weights + linear(inputs.variance, mean.square()))
    weighted = mean @ inputs.spread if _is_full(inputs) else mean * inputs.spread[:, None, :]
    return Moments(centre, weighted @ mean.T + torch.diag_embed(from_weights))


def through_relu(inputs: Moments) -> Moments:
    """The moments after a ReLU: exact means and variances, and covariances to a few per cent."""
    variance = inputs.variance + _LEAST_VARIANCE
    deviation = variance.sqrt()
    lead = (inputs.mean / deviation).clamp(-_FARTHEST, _FARTHEST)
    active, density = torch.special.ndtr(lead), _density(lead)
    mean = inputs.mean * active + deviation * density
    # Written about the smaller tail, so that nothing cancels when a unit is surely on.
    tail = density - lead.abs() * torch.special.ndtr(-lead.abs())
    variance = variance * (active - tail * (tail + lead.abs())).clamp(min=0)
    if not _is_full(inputs):
        return Moments(mean, variance)
    scale = deviation[:, :, None] * deviation[:, None, :]
    between = scale * _relu_correlation(lead, active, inputs.spread / scale)
    return Moments(mean, torch.diagonal_scatter(between, variance, dim1=-2, dim2=-1))


def _relu_correlation(lead: Tensor, active: Tensor, correlation: Tensor) -> Tensor:
    """The covariance of two rectified unit-variance Gaussians: an asymptote plus a Gaussian bump.

    The bump matches the exact value and curvature where both means are zero. Wu et al. (2018).
    """
    # Double precision, because both terms below vanish with the correlation and are then divided.
    rho = correlation.double().clamp(-1 + 1e-6, 1 - 1e-6)
    rho = torch.where(rho.abs() < 1e-4, 1e-4, rho)
    root, angle = (1 - rho.square()).sqrt(), rho.asin()
    height = rho * angle - rho.square() / (1 + root)
    first, second = lead.double()[:, :, None], lead.double()[:, None, :]
    squares = rho.square() / (2 * height * (1 + root)) * (first.square() + second.square())
    cross = (angle - rho) / height * first * second
    bump = height / (2 * math.pi) * torch.exp(cross - squares)
    return correlation * active[:, :, None] * active[:, None, :] + bump.to(correlation.dtype)


def draw(moments: Moments, samples: int) -> Tensor:
    """(samples, examples, units) draws."""
    mean = moments.mean
    jitter = 1e-5 * moments.variance.amax(dim=-1, keepdim=True).expand_as(mean) + _LEAST_VARIANCE
    root = torch.linalg.cholesky(moments.covariance.double() + torch.diag_embed(jitter)).to(mean.dtype)
    noise = torch.randn(*mean.shape, samples, dtype=root.dtype, device=root.device)
    return mean + (root @ noise).permute(2, 0, 1)


def _is_full(moments: Moments) -> bool:
    return moments.spread.ndim > moments.mean.ndim


def _density(value: Tensor) -> Tensor:
    return torch.exp(-value.square() / 2) / math.sqrt(2 * math.pi)
