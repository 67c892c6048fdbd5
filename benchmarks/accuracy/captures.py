"""Later captures of Indian Pines, modelled: the same ground under another sky, or through a changed camera.

The scene is radiance, with its zero near 1,000 counts and about 50 counts to one W/m²/sr/µm. Under a sky of
path radiance p and gain g, a signal s becomes (s - p0) g / g0 + p. The camera's noise does not fall with the
light, so noise is added where the gain falls. No model is told the zero, the sky or the change.
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from benchmarks.accuracy.skies import OWN_SKY, TEST_SKIES, Sky, path_and_gain
from orbayes.ground import load_indian_pines

Cube = NDArray[np.uint16]

TEST_SEED = 2026
ZERO, COUNTS_PER_RADIANCE = 1000.0, 50.0
_LEAST_GAIN = 0.01  # 6S prints three decimals, and the deepest absorptions round to nothing
_SPECTROMETERS = (0, 31, 94, 103, 144, 170, 172, 200)  # runs of bands that are evenly spaced


@lru_cache(4)
def under_sky(sky: Sky, seed: int = TEST_SEED) -> Cube:
    (own_path, own_gain), (path, gain) = path_and_gain(OWN_SKY), path_and_gain(sky)
    ratio = np.maximum(gain, _LEAST_GAIN) / np.maximum(own_gain, _LEAST_GAIN)
    return _recorded(ratio, (path - own_path * ratio) * COUNTS_PER_RADIANCE, seed)


def exposed(factor: float, seed: int = TEST_SEED) -> Cube:
    return _recorded(np.full(200, factor), 0, seed)


def with_band_gains(deviation: float, seed: int = TEST_SEED) -> Cube:
    return _recorded(np.random.default_rng(seed).normal(1, deviation, 200), 0, seed)


def striped(deviation: float, seed: int = TEST_SEED) -> Cube:
    """Each detector element, a column of a band, has a gain of its own."""
    return _recorded(np.random.default_rng(seed).normal(1, deviation, (145, 200)), 0, seed)


def shifted(nanometres: float) -> Cube:
    """Each band lies this much further towards the red than its header says."""
    pines, runs = load_indian_pines(), []
    for first, end in pairwise(_SPECTROMETERS):
        places = np.arange(end - first)
        step = np.median(np.diff(pines.wavelengths[first:end]))
        runs.append(CubicSpline(places, pines.cube[..., first:end], axis=-1)(places + nanometres / step))
    return counts(np.concatenate(runs, axis=-1))


def with_dead_band(seed: int = TEST_SEED) -> Cube:
    cube = load_indian_pines().cube.copy()
    cube[..., np.random.default_rng(seed).integers(5, 75)] = 0
    return cube


def with_noisy_dead_band(seed: int = TEST_SEED) -> Cube:
    """One band sees no light, and reads the zero of the counts with two counts of noise."""
    cube, random = load_indian_pines().cube.copy(), np.random.default_rng(seed + 2)
    cube[..., random.integers(5, 75)] = counts(random.normal(ZERO, 2, cube.shape[:2]))
    return cube


def with_saturated_band(seed: int = TEST_SEED) -> Cube:
    """One band is clipped at its lower quartile."""
    cube, band = load_indian_pines().cube.copy(), np.random.default_rng(seed + 1).integers(5, 75)
    cube[..., band] = np.minimum(cube[..., band], np.percentile(cube[..., band], 25))
    return cube


def parts() -> Iterator[tuple[slice, slice]]:
    """The four quarters of the scene, its three thirds across and its three thirds down."""
    halves, thirds = (slice(0, 72), slice(72, 145)), (slice(0, 48), slice(48, 96), slice(96, 145))
    yield from ((rows, columns) for rows in halves for columns in halves)
    yield from ((third, slice(0, 145)) for third in thirds)
    yield from ((slice(0, 145), third) for third in thirds)


SKY_CAPTURES: dict[str, Callable[[], Cube]] = {str(sky): partial(under_sky, sky) for sky in TEST_SKIES}
CAMERA_CAPTURES: dict[str, Callable[[], Cube]] = {
    "exposure x 0.6": partial(exposed, 0.6),
    "exposure x 1.3": partial(exposed, 1.3),
    "band gains of 3%": partial(with_band_gains, 0.03),
    "stripes of 3%": partial(striped, 0.03),
    "an undeclared shift of 2 nm": partial(shifted, 2),
    "a dead band": with_dead_band,
    "a dead band with read noise": with_noisy_dead_band,
    "a saturated band": with_saturated_band,
}


def _recorded(gain: NDArray, offset: NDArray | float, seed: int) -> Cube:
    signal = (load_indian_pines().cube - ZERO) * gain + offset
    lost = noise() * np.sqrt(np.maximum(1 - gain**2, 0))
    return counts(ZERO + signal + lost * np.random.default_rng(seed).standard_normal(signal.shape))


@cache
def noise() -> NDArray:
    """Each band's noise, as what its regression on all the others leaves."""
    return np.diag(np.linalg.inv(np.cov(load_indian_pines().cube.reshape(-1, 200).T))) ** -0.5


def counts(values: NDArray) -> Cube:
    return np.clip(np.rint(values), 0, 65535).astype(np.uint16)
