"""The reflectance of what most captures show, as (count, grid) with random properties."""

import numpy as np

from orbayes.ground.simulation.spectrum import NANOMETRES, Floats, through

Random = np.random.Generator

# fmt: off
# Absorption by the metre: of water after Pope and Fry (1997) and Kou et al. (1993), and of ice after Warren
# and Brandt (2008), both rounded.
_WATER = through({
    400: 0.007, 450: 0.009, 500: 0.02, 550: 0.057, 580: 0.09, 600: 0.22, 650: 0.34, 700: 0.62, 745: 2.8,
    810: 2.2, 850: 4.3, 900: 6.5, 970: 48, 1070: 14, 1130: 28, 1190: 127, 1280: 115, 1350: 370, 1410: 2000,
    1450: 3000, 1550: 1080, 1670: 520, 1850: 1100, 1930: 12500, 2100: 2700, 2220: 1900, 2500: 8800,
})
_ICE = through({
    400: 0.001, 500: 0.015, 600: 0.12, 700: 0.52, 800: 2.1, 900: 5.9, 1030: 28, 1100: 19, 1250: 130,
    1380: 140, 1500: 4600, 1650: 1800, 1850: 900, 2000: 10300, 2100: 4800, 2250: 1150, 2500: 3800,
})
# Relative to its peak in the blue.
_CHLOROPHYLL = through({
    350: 0.8, 440: 1, 490: 0.75, 530: 0.22, 555: 0.16, 620: 0.35, 675: 0.75, 700: 0.14, 730: 0.015, 770: 1e-4,
})
# fmt: on
WET = np.exp(-0.6 - np.sqrt(1e-4 * _WATER))  # soaked ground over dry


def uniform(random: Random, low: float, high: float, count: int) -> Floats:
    return random.uniform(low, high, (count, 1))


def of_any_order(random: Random, low: float, high: float, count: int) -> Floats:
    return np.exp(uniform(random, np.log(low), np.log(high), count))


def cloud(count: int, random: Random, depths: tuple[float, float]) -> tuple[Floats, Floats]:
    """The reflectance and transmittance of layers of droplets or ice, within these optical depths.

    This is the two-stream solution for a layer that scatters far more than it absorbs.
    """
    is_ice = random.random((count, 1)) < 0.3
    radius = uniform(random, 5e-6, 18e-6, count) * np.where(is_ice, 2.5, 1)
    absorbed = np.clip(0.85 * radius * np.where(is_ice, _ICE, _WATER), 1e-8, 0.3)
    scattered_back = np.where(is_ice, 0.24, 0.15)
    depth = of_any_order(random, *depths, count)
    similarity = np.sqrt(absorbed / (absorbed + scattered_back * (1 - absorbed)))
    deep, fading = (1 - similarity) / (1 + similarity), np.exp(-1.5 * absorbed / similarity * depth)
    bounces = 1 - (deep * fading) ** 2
    return deep * (1 - fading**2) / bounces, fading * (1 - deep**2) / bounces


def water(count: int, random: Random, bottom: Floats | None = None) -> Floats:
    """From open sea to a muddy river, by absorption and backscattering (Gordon et al. 1988), with glint.

    A `bottom` shows through a few centimetres to a few metres of it (Maritorena et al. 1994).
    """
    sediment, plankton = of_any_order(random, 1e-3, 3, count), of_any_order(random, 3e-3, 1, count)
    dissolved = of_any_order(random, 0.01, 1, count) + 2 * sediment
    absorbed = _WATER + plankton * _CHLOROPHYLL + dissolved * np.exp(-0.013 * (NANOMETRES - 440))
    scattered = 0.0014 * (NANOMETRES / 500) ** -4.3 + sediment * (NANOMETRES / 550) ** -0.8
    share = scattered / (absorbed + scattered)
    deep = 0.17 * share + 0.14 * share**2
    if bottom is not None:  # the surface turns back about half of what rises
        metres = of_any_order(random, 0.03, 3, count)
        deep += (bottom / 2 - deep) * np.exp(-2.4 * (absorbed + scattered) * metres)
        deep += uniform(random, -1, 1, count).clip(0) / 3 * (bottom * WET - deep)  # where mud stands out
    return deep + of_any_order(random, 1e-3, 0.04, count)


def snow(count: int, random: Random) -> Floats:
    """Fresh to old and dusty, by the asymptotic theory of Kokhanovsky and Zege (2004)."""
    dust = of_any_order(random, 1e-3, 3, count) * (NANOMETRES / 550) ** -3
    path = 13 * of_any_order(random, 1e-4, 3e-3, count)
    return uniform(random, 0.6, 1, count) * np.exp(-np.sqrt(path * (_ICE + dust)))


def soil(count: int, random: Random, brightness: tuple[float, float] = (0.15, 0.7)) -> Floats:
    """A rough likeness of earth and sand: iron darkens the blue, and water and clay the infrared."""
    iron = uniform(random, 0.8, 2.2, count) / (1 + np.exp((NANOMETRES - 540) / 60))
    humus = uniform(random, 0.1, 1.2, count) * np.exp(-(NANOMETRES - 400) / 500)
    clay = uniform(random, 0, 0.2, count) * np.exp(-(((NANOMETRES - 2205) / 30) ** 2))
    moisture = np.sqrt(_WATER * of_any_order(random, 2e-7, 2e-5, count))
    return uniform(random, *brightness, count) * np.exp(-iron - humus - clay - moisture)


def vegetation(count: int, random: Random) -> Floats:
    """A rough likeness of a green canopy, as a deep layer of leaves."""
    absorbed = uniform(random, 4, 9, count) * _CHLOROPHYLL + uniform(random, 2e-4, 6e-4, count) * _WATER
    absorbed += 0.03 + 5e-2 * (NANOMETRES / 1500) ** 4
    return uniform(random, 0.35, 0.65, count) * (1 + absorbed - np.sqrt(absorbed**2 + 2 * absorbed))
