"""Modelled captures of cloud, land and sea, and a model that tells the three apart without training."""

import math
from functools import cache

import numpy as np

from orbayes.flight import Model
from orbayes.ground.model.network import FlightNetwork, Layer, NoveltyHead
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import measure_ranges
from orbayes.shared import Band, Description, LandClass

CLOUD, LAND, SEA = 1, 2, 3  # as in HYPSO's maps
CLASSES = (LandClass(1, "cloud", "#e5e7eb"), LandClass(2, "land", "#15803d"), LandClass(3, "sea", "#1f6feb"))
NOISE = 30.0
_FEATURES = 4


def spectra(bands):
    """Of something unlike any class, then of each class, over 400 to 800 nm."""
    place = np.linspace(0, 1, bands)
    red_edge = 1 / (1 + np.exp(-(place - 0.7) * 20))
    return np.array([2600 - 2000 * place**2, 3400 - 500 * place, 900 + 1400 * red_edge, 1100 - 800 * place])


def modelled_cube(truth, seed=0, bands=8):
    noise = np.random.default_rng(seed).normal(0, NOISE, (*truth.shape, bands))
    return np.rint(spectra(bands)[truth] + noise).astype(np.uint16)


@cache
def cloud_model(bands=8):
    """The nearest class mean, in units of the noise. Its novelty is the distance to that mean."""
    means = spectra(bands)
    basis = np.linalg.qr(means.T)[0].T[:_FEATURES] / NOISE
    projection = Layer(basis, -basis @ means[1:].mean(axis=0))
    centres = projection(means[1:])
    scale = 20 / (centres**2).sum(axis=1).max()
    nearest = Layer(2 * scale * centres, -scale * (centres**2).sum(axis=1))
    chi_squared = {0.001: 18.47, 0.01: 13.28, 0.1: 7.78}  # four degrees of freedom
    thresholds = tuple((rate, math.log1p(distance)) for rate, distance in chi_squared.items())
    novelty = NoveltyHead(Layer(np.eye(_FEATURES), np.zeros(_FEATURES)), centres, thresholds=thresholds)
    network = FlightNetwork(Description((Band(),) * bands, CLASSES), projection, (nearest,), novelty=novelty)
    sample = modelled_cube(np.arange(256).reshape(16, 16) % 4, bands=bands).astype(np.float32)
    return Model(pack_model(network, measure_ranges(network, [sample])))
