"""Spectra from features, since a run keeps none of its training pixels."""

import numpy as np

from orbayes.ground.model.network import Floats
from orbayes.ground.model.ranges import band_groups
from orbayes.ground.training.posterior import SparsePosterior

_DRAWS = 20_000


def likeliest_spectra(posterior: SparsePosterior, features: Floats) -> Floats:
    """The mean, in stored values, of the spectra that project to each pixel's features.

    The network's inputs are taken to be Gaussian, with the covariance of training.
    """
    projection, centres = posterior.extractor.projection, posterior.ranges.band_centres
    assert projection is not None
    covariance, groups = np.zeros((len(centres),) * 2), band_groups(len(centres))
    for group, block in zip(groups, np.split(posterior.ranges.covariance, len(groups)), strict=True):
        covariance[group, group] = block
    along = projection.weight @ covariance
    offsets = features[:, : len(along)] - projection.bias - projection.weight @ centres
    return posterior.extractor.stored(centres + offsets @ np.linalg.pinv(along @ projection.weight.T) @ along)


def class_spectra(posterior: SparsePosterior) -> dict[int, Floats]:
    """By id, the mean spectrum of what the model has learnt of each class."""
    features, classes = posterior.replay.draw(_DRAWS, 0), posterior.extractor.description.classes
    answers = posterior.flight_network().logits(features).argmax(axis=1)
    met = np.unique(answers)
    means = likeliest_spectra(posterior, np.stack([features[answers == index].mean(axis=0) for index in met]))
    return {classes[index].id: mean for index, mean in zip(met, means, strict=True)}
