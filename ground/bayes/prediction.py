"""Predictions averaged over the posterior, with their uncertainty split by its cause."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.special import entr

from orbayes.ground.bayes.fitting import input_tensor, seeded_on
from orbayes.ground.bayes.modules.likelihoods import Regression
from orbayes.ground.bayes.modules.moments import Moments, draw
from orbayes.ground.bayes.modules.network import Network
from orbayes.shared.errors import OrbayesError

Floats = NDArray[np.float32]

_CHUNK = 2048  # examples; bounds memory
# Covariances take the square of a width for each example.
_MOMENTS_CHUNK = 256


@dataclass(frozen=True)
class Prediction:
    """Class probabilities, and their entropy in nats split in two.

    `aleatoric` is what would remain if the weights were known. `epistemic` is the mutual information
    between class and weights, which more data would remove.
    """

    probabilities: Floats
    aleatoric: Floats
    epistemic: Floats


@dataclass(frozen=True)
class Estimate:
    """Predicted values, and their variance split into the data's noise and doubt about the weights."""

    mean: Floats
    aleatoric: Floats
    epistemic: Floats


@torch.no_grad()
def predict(
    network: Network,
    inputs: NDArray[np.floating],
    samples: int = 16,
    *,
    seed: int = 0,
    device: str = "cpu",
    temperature: float = 1.0,
) -> Prediction:
    """Class probabilities averaged over the posterior, and their uncertainty.

    Parameters
    ----------
    network, inputs, device
        A classifier, its (examples, features) inputs, and ``"cpu"`` or ``"cuda"``.
    samples, seed, temperature
        The number of draws, their seed, and what logits are divided by before they are averaged.

    Raises
    ------
    OrbayesError
        If the network predicts values, or the inputs have another shape.
    """
    if isinstance(network.likelihood, Regression):
        raise OrbayesError("This network predicts values. Use estimate.")
    parts = []
    with seeded_on(network, seed, device):
        for chunk in _chunks(network, inputs):
            draws, moments = _draws(network, chunk.to(device), samples)
            shares = (draws / temperature).double().softmax(dim=-1)
            probabilities = shares.mean(dim=0)
            epistemic = (entr(probabilities).sum(-1) - entr(shares).sum(-1).mean(0)).clamp(min=0)
            if moments:
                probabilities = probit(moments / temperature)
            total = entr(probabilities).sum(-1)
            epistemic = epistemic.minimum(total)
            parts.append((probabilities, total - epistemic, epistemic))
    return Prediction(*_joined(parts))


@torch.no_grad()
def estimate(
    network: Network, inputs: NDArray[np.floating], samples: int = 64, *, seed: int = 0, device: str = "cpu"
) -> Estimate:
    """Predict values with a network whose likelihood is a regression.

    Parameters
    ----------
    network, inputs, samples, seed, device
        As for `predict`.

    Raises
    ------
    OrbayesError
        If the network classifies, or the inputs have another shape.
    """
    likelihood = network.likelihood
    if not isinstance(likelihood, Regression):
        raise OrbayesError("This network classifies. Use predict.")
    parts = []
    with seeded_on(network, seed, device):
        for chunk in _chunks(network, inputs):
            draws, moments = _draws(network, chunk.to(device), samples)
            if moments:
                log_noise = likelihood.log_noise(moments.mean) + likelihood.log_noise_moments(moments)[0] / 2
                parts.append((moments.mean[:, 0], log_noise.exp(), moments.variance[:, 0]))
            else:
                noise = likelihood.log_noise(draws).exp().mean(0)
                parts.append((draws[..., 0].mean(0), noise, draws[..., 0].var(0, correction=0)))
    return Estimate(*_joined(parts))


def probit(logits: Moments) -> Tensor:
    """The expected softmax of Gaussian logits, in closed form.

    Each difference of two logits is moderated by its own variance. For two classes that is
    McGregor (2020), eq. 4.13; for more, noise that all logits share rightly changes nothing.
    """
    gaps = logits.mean[:, None, :] - logits.mean[:, :, None]
    gap_variances = logits.variance[:, None, :] + logits.variance[:, :, None] - 2 * logits.covariance
    moderated = gaps / (1 + math.pi / 8 * gap_variances.clamp(min=0)).sqrt()
    return (-moderated.logsumexp(dim=-1)).softmax(dim=-1)


def _chunks(network: Network, inputs: NDArray[np.floating]) -> tuple[Tensor, ...]:
    return input_tensor(inputs, network).split(_CHUNK if network.layers[-1].is_random else _MOMENTS_CHUNK)


def _draws(network: Network, inputs: Tensor, samples: int) -> tuple[Tensor, Moments | None]:
    """(samples, examples, outputs) draws, and the outputs' moments if the network gives them."""
    first = network(inputs)
    if isinstance(first, Moments):
        return draw(first, samples), first
    further = samples - 1 if any(layer.is_random for layer in network.layers) else 0
    return torch.stack([first, *(network(inputs) for _ in range(further))]), None


def _joined(parts: list[tuple[Tensor, Tensor, Tensor]]) -> list[Floats]:
    return [torch.cat(column).float().cpu().numpy() for column in zip(*parts, strict=True)]
