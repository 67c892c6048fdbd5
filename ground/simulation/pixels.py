"""Labelled pixels for any camera: of five classes from physics alone, or of those in a spectral library."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.simulation import surfaces
from orbayes.ground.simulation.atmosphere import AEROSOLS, Light, Sky, light_of
from orbayes.ground.simulation.libraries import Library, read_library
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import Floats, centres_of, on_grid, responses
from orbayes.ground.simulation.surfaces import Random, of_any_order, uniform
from orbayes.ground.simulation.variations import smooth_curves

CLASSES = ("cloud", "shadow", "water", "land", "snow")  # their ids count from 1
CLOUD, SHADOW, WATER, LAND, SNOW = range(len(CLASSES))
_SHARES, _DESERT = (0.33, 0.16, 0.17, 0.3, 0.04), 0.15  # the second is a share of the land
_SURFACES, _CAMERAS, _SKIES = 3000, 32, 32  # drawn of each kind, for each set of pixels, and for each camera
_DEPTHS, _FAINTEST = (0.3, 60.0), 0.06  # optical depths of cloud, and the least that it reflects over black
_CALIBRATION, _NEAR_BANDS = 0.015, 0.06  # the error of gains and of the sun's table; see `smooth_curves`
_LIBRARY_PIXELS, _LIBRARY_NOISE = 20_000, 0.01  # the noise is that of a reflectance of 1
_GAS_ERROR = 0.15  # of a gas's optical depth in a band, since no table has a real camera's exact response


@cache
def _earthlib() -> Library | None:
    """Soil, plant litter, char, built surfaces and PROSAIL canopies, under the MIT licence."""
    path = distribution("earthlib").locate_file("earthlib/data/spectra.sli")
    return read_library(Path(str(path)), "level_2")


def _drawn(count: int, random: Random, **shares: float) -> Floats:
    library = _earthlib()
    assert library
    kinds = np.array(library.classes)
    chances = sum(share * (kinds == kind) / (kinds == kind).sum() for kind, share in shares.items())
    return on_grid(random.choice(library.spectra, count, p=chances), centres_of(library.bands))


def land(count: int, random: Random) -> Floats:
    """On the grid: green canopy and two other materials, mixed, shaded and perhaps wet. Or desert."""
    green, other = random.beta(0.5, 0.6, (2, count, 1))
    first, second = (_drawn(count, random, bare=0.62, npv=0.25, built=0.1, burned=0.03) for _ in range(2))
    bare = (other * first + (1 - other) * second) * surfaces.WET ** uniform(random, -2, 1, count).clip(0)
    canopy = _drawn(count, random, vegetation=1) * uniform(random, 0.5, 1, count)
    mixed = green * canopy + (1 - green) * bare * uniform(random, 0.6, 1.1, count)
    sand = _drawn(count, random, bare=1) ** uniform(random, 0.5, 1.1, count)  # paler than most soil
    sand *= uniform(random, 0.3, 0.65, count) / sand.max(axis=1, keepdims=True)
    return np.where(random.random((count, 1)) < _DESERT, sand, mixed)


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
    hidden = random.choice([WATER, LAND, SNOW], count, p=(0.25, 0.69, 0.06))
    kinds = np.where(np.isin(classes, (CLOUD, SHADOW)), hidden, classes)[:, None]
    ground = sum((kinds == kind) * random.choice(spectra, count) for kind, spectra in grounds.items())
    # Shores and thaws mix pixels, and no two bands see quite the same piece of them.
    around = np.where(kinds == LAND, *(random.choice(grounds[kind], count) for kind in (WATER, LAND)))
    share = np.where(kinds == LAND, 0.5, 0.25) * uniform(random, -1, 1, count).clip(0) ** 2
    ground += share * np.exp(0.2 * smooth_curves(radiometry, count, random, _NEAR_BANDS)) * (around - ground)
    # The brighter the ground is in the blue, the more a cloud must reflect to be told from it.
    least = _FAINTEST + 0.6 * ground[:, [centres_of(radiometry.bands).argmin()]]
    clouds = np.array(surfaces.cloud(_SURFACES, random, _DEPTHS)) @ weights
    clouds = clouds[:, clouds[0].max(axis=1).argsort()]
    thinnest = clouds[0].max(axis=1)[:-1].searchsorted(least[:, 0])
    reflected, passed = clouds[:, random.integers(thinnest, _SURFACES)]

    low, high = _lights(radiometry, count, shift, random)
    # A shadow has the sky's light and some of the sun's. Its cloud also shades or lights the air above it.
    is_shadow, is_cloud = (classes[:, None] == kind for kind in (SHADOW, CLOUD))
    lit = (1 - low.direct) * uniform(random, 0.5, 1, count) + uniform(random, 0.05, 0.5, count) * low.direct
    clear = low.path + low.gain * _bounced(ground, low)
    shaded = low.path * uniform(random, 0.8, 1.3, count) + low.gain * ground * lit.clip(max=0.65)
    below = (clear - high.path) * passed**2 / (1 - reflected * ground.clip(max=0.9))
    clouded = (
        high.path + high.gain * _bounced(reflected, high) * of_any_order(random, 0.75, 1.15, count) + below
    )
    # A pixel at the edge of thick cloud is partly filled, and its ground may be shaded.
    cover = uniform(random, -0.2, 2, count).clip(least / reflected.max(axis=1, keepdims=True)).clip(max=1)
    beside = clear + uniform(random, 0, 1, count) * (shaded - clear)
    seen = np.select([is_cloud, is_shadow], [beside + cover * (clouded - beside), shaded], clear)
    seen *= np.exp(_CALIBRATION * smooth_curves(radiometry, count, random, _NEAR_BANDS))
    if may_saturate:
        unevenness = np.exp(0.4 * smooth_curves(radiometry, count, random, 0.15))
        seen = np.minimum(seen, (of_any_order(random, 0.5, 4, count) * unevenness).clip(0.3))
    classes = np.where(is_shadow[:, 0] & (hidden != LAND), hidden, classes)  # only land counts as shadow
    return seen * low.sun * radiometry.white, classes.astype(np.int16)


def library_pixels(
    spectra: Floats, classes: NDArray[np.intp], radiometry: Radiometry, block: int, random: Random
) -> tuple[Floats, NDArray[np.intp]]:
    """Reflectance as pixels have it: mixed within a class and a little beyond, shaded, and a little off.

    Each class gets as many pixels, in runs of `block` that share one spectrum of their mixture.
    """
    members = [spectra[classes == index] for index in range(classes.max() + 1)]
    runs = np.clip(_LIBRARY_PIXELS // len(members), 256, 2048) // block
    shared = np.vstack([random.choice(each, runs).repeat(block, axis=0) for each in members])
    own, count = np.vstack([random.choice(each, runs * block) for each in members]), len(shared)
    mixed = shared + random.beta(0.5, 0.5, (count, 1)) * (own - shared)
    # By the light that it adds, since a little of a bright class would hide a dark one.
    other = random.permutation(own)
    share = (mixed.mean(axis=1) / other.mean(axis=1).clip(1e-3)).clip(max=1)[:, None]
    mixed += 0.5 * uniform(random, 0, 1, count) ** 2 * share * (other - mixed)
    mixed *= of_any_order(random, 0.5, 1.5, count) * np.exp(0.08 * smooth_curves(radiometry, count, random))
    # An image's reflectance errs in each part of the spectrum, here by twice what good products claim.
    mixed += (0.01 + 0.1 * mixed) * smooth_curves(radiometry, count, random, _NEAR_BANDS)
    noise = _LIBRARY_NOISE * random.standard_normal(mixed.shape) * np.sqrt(mixed.clip(0.05))
    return mixed + noise, np.arange(len(members)).repeat(runs * block)


def _bounced(reflectance: Floats, light: Light) -> Floats:
    """With the light that the sky returns to it, which `light.gain` has only for a reflectance of 0.2."""
    returned = (1.8 * light.path).clip(max=0.35)  # about the sky's spherical albedo
    return reflectance * (1 - 0.2 * returned) / (1 - returned * reflectance)


def _lights(radiometry: Radiometry, count: int, shift: float, random: Random) -> tuple[Light, Light]:
    """For each pixel, at the ground and at a cloud's top. `sun` is relative to that in the stated bands."""
    parts, stated = [], light_of(radiometry.sky, responses(radiometry.bands))
    centres = centres_of(radiometry.bands)
    along = np.interp(centres, (centres.min(), centres.max()), (-1, 1))
    for _ in range(_CAMERAS):
        stretch = random.normal(0, np.hypot(shift, 1)) * along
        weights = responses(radiometry.bands, random.normal(0, shift) + stretch)
        elevation = random.uniform(10, 75, _SKIES)
        # Most days are far clearer than the skies that a model must bear, and air under a low sun is dry.
        depth, water = random.lognormal(-2.1, 0.8, _SKIES).clip(max=1), random.lognormal(0.5, 0.6, _SKIES)
        skies = Sky(elevation, random.integers(len(AEROSOLS), size=_SKIES), depth, water * elevation / 45)
        ground = 3 * random.random(_SKIES) ** 4
        both = (light_of(skies, weights, ground + km) for km in (0, random.uniform(0.7, 3.1, _SKIES) ** 2))
        sun = light_of(radiometry.sky, weights).sun / stated.sun if radiometry.quantity == "radiance" else 1
        parts.append([[each.path, each.gain, each.direct, sun + 0 * each.sun] for each in both])
    lights = np.concatenate(parts, axis=2)[:, :, random.integers(_CAMERAS * _SKIES, size=count)]
    lights[:, 1] **= 1 + _GAS_ERROR * random.standard_normal(lights.shape[2:]) * (lights[0, 1] < 0.6)
    return Light(*lights[0]), Light(*lights[1])
