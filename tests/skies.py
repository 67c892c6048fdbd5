"""Made-up ground with smooth spectra, what a sky and a camera do to it, and a model that corrects that."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from orbayes.ground import Recipe, load_training_set
from orbayes.ground.training.stages.features import pixel_features
from orbayes.ground.training.stages.novelty import fit_head
from orbayes.ground.training.stages.training_data import TrainingData
from tests.networks import packed, random_network

BANDS, ZERO = 48, 500
WAVELENGTHS = 400.0 + 10 * np.arange(BANDS)
_SHAPES = gaussian_filter1d(np.random.default_rng(7).standard_normal((9, BANDS)), 4, axis=1)
_SPECTRA = 2000 * np.exp(1.2 * _SHAPES[:6]) * np.minimum(np.arange(BANDS, 0, -1) / 6, 1) ** 2


def fields(seed=0, kinds=range(6)):
    return np.kron(np.random.default_rng(seed).choice(kinds, (8, 10)), np.ones((8, 8), int))


def ground(seed=0, kinds=range(6)):
    """64 x 80 pixels in square fields. The last band is nearly black, as an absorption band is."""
    random = np.random.default_rng(seed + 100)
    variety = 1 + random.normal(0, 0.15, (64, 80, 3)) @ _SHAPES[6:]
    return (ZERO + _SPECTRA[fields(seed, kinds)] * variety + random.normal(0, 8, (64, 80, BANDS))).astype(
        np.float32
    )


def under_sky(cube, exposure=0.7, haze=0.2, seed=0):
    veil = haze * (WAVELENGTHS / 400) ** -3
    gains = exposure * np.random.default_rng(seed).normal(1, 0.02, BANDS)
    return (ZERO + gains * ((cube - ZERO) * (1 - veil) + veil * _SPECTRA.mean(axis=0))).astype(np.float32)


def striped(cube):
    return ZERO + (cube - ZERO) * np.random.default_rng(5).normal(1, 0.03, cube.shape[1:]).astype(np.float32)


def clouded(cube, rows):
    random, cube = np.random.default_rng(6), cube.copy()
    cloud = 7000 * random.uniform(0.8, 1.3, (rows, cube.shape[1], 1)) * np.linspace(1, 0.6, BANDS)
    cube[:rows] = cloud + random.normal(0, 8, cloud.shape)
    return cube


def rippled(cube, deviation=0.04, seed=0):
    return (ZERO + (cube - ZERO) * np.random.default_rng(seed).normal(1, deviation, BANDS)).astype(np.float32)


def training_set(cubes, labels, gain=1.0, offset=0.0, **light):
    loaded = load_training_set(cubes, labels)
    bands = zip(loaded.description.bands, WAVELENGTHS.tolist(), strict=True)
    stated = tuple(
        replace(band, wavelength=wavelength, gain=gain, offset=offset) for band, wavelength in bands
    )
    tiles = tuple(replace(tile, **light) for tile in loaded.tiles)
    return replace(loaded, description=replace(loaded.description, bands=stated), tiles=tiles)


@cache
def correcting_network(seed=0, gain=1.0, factor=1.0):
    """Random layers after all that training makes of `ground`, with `factor` times its values."""
    loaded = training_set(ground(seed) * factor, fields(seed) + 1, gain, sun_elevation=60, exposure_time=20)
    data = TrainingData.of(loaded, Recipe(features={"components": 12}))
    random = random_network(BANDS, classes=6, features=12, block=4, density=0.6)
    network = replace(pixel_features(data), layers=random.layers, context_radii=random.context_radii)
    head = fit_head(network, data.varied_examples(network), 1000)
    return replace(network, novelty=replace(head, thresholds=((0.001, 3.0), (0.01, 2.6), (0.5, 2.0))))


@cache
def correcting_model(seed=0, gain=1.0, factor=1.0):
    return packed(correcting_network(seed, gain, factor), clouded(ground(seed), 4) * factor)


def recoloured(cube):
    """Under a light that no sky gives."""
    return (ZERO + (cube - ZERO) * np.exp(0.5 * np.sin((WAVELENGTHS - 400) / 110))).astype(np.float32)
