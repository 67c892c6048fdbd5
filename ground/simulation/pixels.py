"""Labelled pixels for any camera: of five classes from physics alone, or of those in a spectral library."""

from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.simulation import surfaces
from orbayes.ground.simulation.atmosphere import Light, light_of, random_skies
from orbayes.ground.simulation.libraries import Library, read_library
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import Floats, centres_of, on_grid, responses
from orbayes.ground.simulation.surfaces import Random, of_any_order, uniform
from orbayes.ground.simulation.variations import smooth_curves

CLASSES = ("cloud", "shadow", "water", "land", "snow")  # their ids count from 1
CLOUD, SHADOW, WATER, LAND, SNOW = range(len(CLASSES))
_SHARES = (0.34, 0.12, 0.2, 0.3, 0.04)
_SURFACES, _CAMERAS, _SKIES = 1500, 24, 24  # drawn of each kind, for each set of pixels, and for each camera
_THINNEST, _THICKEST = 0.45, 60.0  # optical depths of cloud; the first reflects about 0.05
_LIBRARY_PIXELS, _LIBRARY_NOISE = 20_000, 0.01  # the noise is that of a reflectance of 1
_GAS_ERROR = 0.15  # of a gas's optical depth in a band, since no table has a real camera's exact response


@cache
def _earthlib() -> Library | None:
    """Soil, plant litter, char, built surfaces and PROSAIL canopies, under the MIT licence."""
    return read_library(
        Path(str(distribution("earthlib").locate_file("earthlib/data/spectra.sli"))), "level_2"
    )


def _drawn(count: int, random: Random, **shares: float) -> Floats:
    library = _earthlib()
    assert library
    kinds = np.array(library.classes)
    chances = sum(share * (kinds == kind) / (kinds == kind).sum() for kind, share in shares.items())
    return on_grid(random.choice(library.spectra, count, p=chances), centres_of(library.bands))


def land(count: int, random: Random) -> Floats:
    """On the grid: green canopy and two other materials, mixed, with their own shade and perhaps wet."""
    green, other = random.beta(0.5, 0.6, (2, count, 1))
    first, second = (_drawn(count, random, bare=0.62, npv=0.25, built=0.1, burned=0.03) for _ in range(2))
    bare = (other * first + (1 - other) * second) * surfaces.wetness(count, random)
    canopy = _drawn(count, random, vegetation=1) * uniform(random, 0.5, 1, count)
    return green * canopy + (1 - green) * bare * uniform(random, 0.6, 1.1, count)


def starter_pixels(
    radiometry: Radiometry, count: int, shift: float, random: Random, *, may_saturate: bool = True
) -> tuple[Floats, NDArray[np.int16]]:
    """(pixels, bands) stored values above the zero, and each one's index in `CLASSES`.

    The bands lie `shift` nanometres from their stated places, as a deviation. Radiance is brought to the
    sun of `radiometry`, as the flight core brings a capture that declares its own. If `may_saturate`, bands
    are clipped at random levels, since the true ones are not known.
    """
    weights, classes = responses(radiometry.bands), random.choice(len(CLASSES), count, p=_SHARES)
    waters = [
        surfaces.water(_SURFACES, random, bottom) for bottom in (None, _drawn(_SURFACES, random, bare=1))
    ]
    made = {WATER: np.vstack(waters), LAND: land(_SURFACES, random), SNOW: surfaces.snow(_SURFACES, random)}
    grounds = {kind: spectra @ weights for kind, spectra in made.items()}
    # Vapour hides the ground in a cirrus band, so a camera that has one can tell thinner cloud.
    thinner = 0.5 if (np.abs(centres_of(radiometry.bands) - 1378) < 15).any() else 1
    clouds = np.array(surfaces.cloud(_SURFACES, random, (thinner * _THINNEST, _THICKEST))) @ weights
    reflected, passed = clouds[:, random.integers(_SURFACES, size=count)]
    # Thin cloud over snow cannot be told from snow.
    hidden = random.choice([WATER, LAND, SNOW], count, p=(0.25, 0.69, 0.06))
    hidden[(hidden == SNOW) & (reflected.max(axis=1) < 0.6)] = LAND
    kinds = np.select([classes == CLOUD, classes == SHADOW], [hidden, LAND], classes)[:, None]
    ground = sum((kinds == kind) * random.choice(spectra, count) for kind, spectra in grounds.items())
    # Shores and thaws mix pixels, and the air scatters in light from the ground around.
    around = np.where(kinds == LAND, *(random.choice(grounds[kind], count) for kind in (WATER, LAND)))
    ground += (
        np.where(kinds == LAND, 0.5, 0.25) * uniform(random, -1, 1, count).clip(0) ** 2 * (around - ground)
    )

    low, high = _lights(radiometry, count, shift, random)
    # A shadow has the sky's light and some of the sun's. Its cloud also shades or lights the air above it.
    is_shadow, is_cloud = (classes[:, None] == kind for kind in (SHADOW, CLOUD))
    lit = (1 - low.direct) * uniform(random, 0.5, 1, count) + uniform(random, 0.05, 0.5, count) * low.direct
    clear = low.path + low.gain * ground
    shaded = low.path * uniform(random, 0.8, 1.3, count) + low.gain * ground * lit.clip(max=0.65)
    below = (clear - high.path) * passed**2 / (1 - reflected * ground.clip(max=0.9))
    clouded = high.path + high.gain * reflected * of_any_order(random, 0.75, 1.15, count) + below
    # A pixel at the edge of thick cloud is partly filled, and its ground may be shaded.
    cover = np.maximum(
        uniform(random, -0.2, 2, count), thinner * 0.07 / reflected.max(axis=1, keepdims=True)
    ).clip(max=1)
    beside = clear + uniform(random, 0, 1, count) * (shaded - clear)
    seen = np.select([is_cloud, is_shadow], [beside + cover * (clouded - beside), shaded], clear)
    if may_saturate:
        ceilings = of_any_order(random, 0.5, 4, count) * np.exp(
            0.4 * smooth_curves(radiometry, count, random, 0.15)
        )
        seen = np.minimum(seen, ceilings.clip(0.3))
    return seen * low.sun * radiometry.white, classes.astype(np.int16)


def library_pixels(
    spectra: Floats, classes: NDArray[np.intp], radiometry: Radiometry, block: int, random: Random
) -> tuple[Floats, NDArray[np.intp]]:
    """Reflectance as pixels have it: mixed within a class and a little beyond, shaded, and a little off.

    Each class gets as many pixels, in runs of `block` that share one spectrum of their mixture.
    """
    members = [spectra[classes == index] for index in range(classes.max() + 1)]
    runs = np.clip(_LIBRARY_PIXELS // (len(members) * block), 4, 32)
    shared = np.vstack([random.choice(each, runs).repeat(block, axis=0) for each in members])
    own, count = np.vstack([random.choice(each, runs * block) for each in members]), len(shared)
    mixed = shared + random.beta(0.5, 0.5, (count, 1)) * (own - shared)
    # By the light that it adds, since a little of a bright class would hide a dark one.
    other = random.permutation(own)
    share = (mixed.mean(axis=1) / other.mean(axis=1).clip(1e-3)).clip(max=1)[:, None]
    mixed += 0.4 * uniform(random, 0, 1, count) ** 2 * share * (other - mixed)
    mixed *= of_any_order(random, 0.5, 1.2, count) * np.exp(0.08 * smooth_curves(radiometry, count, random))
    noise = _LIBRARY_NOISE * random.standard_normal(mixed.shape) * np.sqrt(mixed.clip(0.05))
    return mixed + noise, np.arange(len(members)).repeat(runs * block)


def _lights(radiometry: Radiometry, count: int, shift: float, random: Random) -> tuple[Light, Light]:
    """For each pixel, at the ground and at a cloud's top. `sun` is relative to that in the stated bands."""
    parts, stated = [], light_of(radiometry.sky, responses(radiometry.bands))
    for _ in range(_CAMERAS):
        weights = responses(radiometry.bands, random.normal(0, shift))
        # Most days are far clearer than the skies that a model must bear.
        skies = replace(random_skies(_SKIES, random), depth=random.lognormal(-2.1, 0.8, _SKIES).clip(max=1))
        ground = 3 * random.random(_SKIES) ** 4
        low, high = (
            light_of(skies, weights, km) for km in (ground, ground + random.uniform(0.7, 3.1, _SKIES) ** 2)
        )
        sun = light_of(radiometry.sky, weights).sun / stated.sun if radiometry.quantity == "radiance" else 1
        parts.append([[each.path, each.gain, each.direct, sun + 0 * each.sun] for each in (low, high)])
    lights = np.concatenate(parts, axis=2)[:, :, random.integers(_CAMERAS * _SKIES, size=count)]
    lights[:, 1] **= 1 + _GAS_ERROR * random.standard_normal(lights.shape[2:]) * (lights[0, 1] < 0.6)
    return Light(*lights[0]), Light(*lights[1])
