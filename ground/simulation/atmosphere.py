"""Sun and air, from two tables that ``scripts/make_atmosphere.py`` makes with 6S (Vermote et al. 1997)."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import RegularGridInterpolator, make_interp_spline

from orbayes.ground.simulation.spectrum import NANOMETRES, Floats

AEROSOLS = ("continental", "maritime", "urban", "desert", "smoke")
LOWEST_SUN = 5.0  # degrees; below it a flat atmosphere is no model of the round one
_USUAL_GROUND = 0.2  # the reflectance of the surroundings, which sends light back to the sky
_SCALE_HEIGHTS = {"air": 8.0, "water": 2.0}  # kilometres


@dataclass(frozen=True)
class Sky:
    """One sky, or as many as the arrays are long. The defaults are a fair summer day.

    `aerosol` indexes `AEROSOLS`, `depth` is its optical depth at 550 nm, and `water` the column of vapour in
    centimetres.
    """

    sun_elevation: ArrayLike = 60.0
    aerosol: ArrayLike = 0
    depth: ArrayLike = 0.15
    water: ArrayLike = 2.0


def random_skies(count: int, random: np.random.Generator) -> Sky:
    """From a winter sun to one overhead, from mountain air to thick smoke, and from desert to tropics."""
    return Sky(
        sun_elevation=random.triangular(8, 50, 88, count),
        aerosol=random.integers(len(AEROSOLS), size=count),
        depth=random.uniform(0.1, 1, count) ** 2,
        water=random.uniform(0.55, 2.3, count) ** 2,
    )


@dataclass(frozen=True)
class Light:
    """What skies do to reflectance, each as (skies, bands), in reflectance at the top of the atmosphere.

    Ground of reflectance r shows as ``path + gain * r``. `direct` is the share of its light that comes
    straight from the sun, and `sun` the radiance, in W/m²/sr/µm, that a reflectance of 1 stands for.
    """

    path: Floats
    gain: Floats
    direct: Floats
    sun: Floats


def light_of(sky: Sky, responses: Floats, height: ArrayLike = 0) -> Light:
    """For bands with these `responses`, and a surface that lies `height` kilometres above the sea."""
    parts = (sky.sun_elevation, sky.aerosol, sky.depth, sky.water, height)
    elevation, aerosol, depth, water, height = np.broadcast_arrays(*map(np.atleast_1d, parts))
    elevation = elevation.clip(LOWEST_SUN, 90)
    cosine, air = np.sin(np.radians(elevation)), np.exp(-height / _SCALE_HEIGHTS["air"])
    low = np.exp(-height / _SCALE_HEIGHTS["water"])  # aerosol lies as low as vapour does
    path, down, up, albedo, extinction = _scattering(aerosol, depth * low, 1 / cosine)
    air_mass, above = 1 + 1 / cosine, air[:, None]
    others = _transmitted("air", air_mass * air)
    # What aerosol scatters back has passed about half of the vapour, and what the air scatters next to none.
    of_air = _scattering(aerosol, 0 * depth, 1 / cosine)[0]
    path = (of_air * above + (path - of_air) * _transmitted("water", air_mass * water * low / 2)) * others
    gain = (down * up / (1 - _USUAL_GROUND * albedo)) ** above * others
    gain *= _transmitted("water", air_mass * water * low)
    direct = np.exp(-extinction / cosine[:, None]) / down * (1 - _USUAL_GROUND * albedo)
    weights = responses * _gases()["sun"][:, None]
    sun = weights.sum(axis=0)
    path, gain, direct = (each @ weights / sun for each in (path, gain, direct))
    return Light(path, gain, direct, cosine[:, None] * sun / np.pi)


def _scattering(aerosol: Floats, depth: Floats, secant: Floats) -> Floats:
    """(quantities, skies, grid). Each is nearly a power of the wavelength."""
    table, nodes = _scattering_table()
    at_nodes = np.log(table(np.column_stack([aerosol, depth, secant])).clip(1e-5))
    spline = make_interp_spline(np.log(nodes), np.eye(len(nodes)), k=1)(np.log(NANOMETRES))
    return np.exp(at_nodes.transpose(2, 0, 1) @ spline.T)


@cache
def _scattering_table() -> tuple[RegularGridInterpolator, Floats]:
    rows = np.loadtxt(Path(__file__).with_name("scattering.csv"), str, delimiter=",", skiprows=1)
    numbers = rows[:, 1:].astype(float)
    depths, zeniths, nodes = (np.unique(numbers[:, column]) for column in range(3))
    values = numbers[:, 3:].reshape(len(AEROSOLS), len(depths), len(zeniths), len(nodes), -1)
    axes = (np.arange(len(AEROSOLS)), depths, 1 / np.cos(np.radians(zeniths)))
    return RegularGridInterpolator(axes, values, bounds_error=False, fill_value=None), nodes


@cache
def _gases() -> dict[str, Floats]:
    header, *rows = Path(__file__).with_name("gases.csv").read_text().splitlines()
    return dict(zip(header.split(","), np.loadtxt(rows, delimiter=",").T, strict=True))


def _transmitted(gas: str, amount: Floats) -> Floats:
    """(skies, grid). A gas's optical depth is nearly a power of its amount along the path."""
    known = {float(name.split()[1]): column for name, column in _gases().items() if name.startswith(gas)}
    depths = np.log(-np.log(np.clip(list(known.values()), 1e-6, 1 - 1e-6)))
    return np.exp(-np.exp(make_interp_spline(np.log(list(known)), depths, k=1)(np.log(amount + 1e-6))))
