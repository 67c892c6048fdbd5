"""Captures of Indian Pines that are mostly one crop, cloud or sea, with the labels that each is scored on.

They share no code with the simulator that training uses. Cloud and sea are rough curves through a few
typical values, and desert and snow are measured spectra of the USGS library.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt, gaussian_filter

from benchmarks.accuracy.captures import COUNTS_PER_RADIANCE, TEST_SEED, ZERO, counts, noise, under_sky
from benchmarks.accuracy.skies import Sky, path_and_gain
from orbayes.ground import load_indian_pines
from rigs.reference_data import REFERENCE_DATA

_CLOUD = {400: 0.8, 900: 0.78, 1250: 0.68, 1500: 0.42, 1680: 0.55, 1950: 0.2, 2230: 0.38, 2500: 0.15}
_SEA = {400: 0.035, 490: 0.04, 560: 0.03, 620: 0.012, 750: 0.005, 2500: 0.003}
_SKYLIGHT = {400: 0.42, 550: 0.26, 850: 0.14, 1650: 0.07, 2500: 0.05}  # the share of light left in shadow
_FILLED_SIDE = 64


@dataclass(frozen=True)
class Scored:
    """A cube in the scene's counts, and class ids in which 0 is not scored."""

    cube: NDArray
    ids: NDArray


def filled(cube: NDArray, truth: NDArray, classes: Sequence[int]) -> Scored:
    """Nothing but the labelled pixels of these classes, repeated, each class in a band of rows."""
    share = _FILLED_SIDE**2 // len(classes)
    places = np.concatenate([np.resize(np.flatnonzero(truth == each), share) for each in classes])
    places = places.reshape(_FILLED_SIDE, _FILLED_SIDE)
    return Scored(cube.reshape(-1, cube.shape[-1])[places], truth.ravel()[places])


def uneven_haze(clear: Sky, hazy: Sky, truth: NDArray) -> Scored:
    field = _field(15)
    share = ((field - field.min()) / np.ptp(field))[..., None]
    return Scored(counts((1 - share) * under_sky(clear) + share * under_sky(hazy)), truth)


def near_cloud(sky: Sky, truth: NDArray) -> Scored:
    """A quarter is cloud, and the clear pixels within 3 of it are scored."""
    cube, cloud = _clouded(sky, 0.25)
    return Scored(cube, truth * ~cloud * (distance_transform_edt(~cloud) <= 3))


def between_cloud(sky: Sky, truth: NDArray) -> Scored:
    cube, cloud = _clouded(sky, 0.85)
    return Scored(cube, truth * ~cloud)


def beside_sea(sky: Sky, truth: NDArray) -> Scored:
    """The scene lies along the shore of a sea that fills 85% of the capture."""
    columns = round(truth.shape[1] * 85 / 15)
    cube = np.hstack([under_sky(sky), only(sky, "sea", (len(truth), columns))])
    return Scored(cube, np.pad(truth, ((0, 0), (0, columns))))


def in_shadow(sky: Sky, truth: NDArray) -> Scored:
    cube, shadow = under_sky(sky), _covering(0.3)
    dark, left = ZERO + COUNTS_PER_RADIANCE * path_and_gain(sky)[0], _curve(_SKYLIGHT)
    shaded = _noisy(dark + (cube - dark) * left)
    return Scored(np.where(shadow[..., None], shaded, cube), truth * shadow)


def under_thin_cloud(sky: Sky, truth: NDArray) -> Scored:
    """Where it lies, 6% of each pixel's light is a cloud's."""
    cube, veil = under_sky(sky), _covering(0.5)
    return Scored(counts(cube + 0.06 * veil[..., None] * (1.0 * only(sky, "cloud") - cube)), truth * veil)


CAPTURES = {
    "Within 3 pixels of cloud": near_cloud,
    "Between 85% cloud": between_cloud,
    "Beside 85% sea": beside_sea,
    "In cloud shadow": in_shadow,
    "Under 6% cloud": under_thin_cloud,
}


def only(sky: Sky, kind: str, shape: tuple[int, int] = (145, 145)) -> NDArray:
    """A capture of nothing but cloud, sea, desert or snow."""
    if kind in ("cloud", "sea"):
        reflectance = _curve(_CLOUD if kind == "cloud" else _SEA) * (1 + 0.25 * _field(3, shape, 1))[
            ..., None
        ].clip(0.35, 1.2)
    else:
        spectra = _measured(kind)
        patches = np.argsort(np.argsort(_field(6, shape, 1), axis=None)).reshape(shape)
        reflectance = spectra[patches * len(spectra) // patches.size]
    path, gain = path_and_gain(sky)
    return _noisy(ZERO + COUNTS_PER_RADIANCE * (path + gain * reflectance))


def _measured(kind: str) -> NDArray:
    """Desert is the library's bright soils that redden as sand does, and snow its liquids that are white."""
    library = np.load(REFERENCE_DATA / "library_usgs.npz")
    at = {nm: library["x"][:, np.searchsorted(library["nm"], nm)] for nm in (450, 850, 1650)}
    desert = (library["y"] == 1) & (at[850] > 0.35) & (at[850] > 1.5 * at[450]) & (at[1650] > at[850])
    spectra = library["x"][desert if kind == "desert" else (library["y"] == 3) & (at[450] > 0.5)]
    return np.array([np.interp(load_indian_pines().wavelengths, library["nm"], each) for each in spectra])


def _clouded(sky: Sky, share: float) -> tuple[NDArray, NDArray]:
    """Cloud lies elsewhere under each sky, and thins to a third of a pixel at its edge."""
    cube, field = under_sky(sky), _field(5, draw=round(sky.zenith))
    inside = field - np.quantile(field, 1 - share)
    cover = np.where(inside > 0, np.minimum(1 / 3 + 2 * inside, 1), 0)[..., None]
    return counts(cube * (1 - cover) + cover * only(sky, "cloud")), inside > 0


def _covering(share: float) -> NDArray:
    field = _field(8)
    return field > np.quantile(field, 1 - share)


def _field(size: float, shape: tuple[int, int] = (145, 145), draw: int = 0) -> NDArray:
    field = gaussian_filter(np.random.default_rng(TEST_SEED + draw).standard_normal(shape), size)
    return (field - field.mean()) / field.std()


def _curve(points: dict[int, float]) -> NDArray:
    return np.interp(load_indian_pines().wavelengths, list(points), list(points.values()))


def _noisy(values: NDArray) -> NDArray:
    return counts(values + noise() * np.random.default_rng(TEST_SEED).standard_normal(values.shape))
