"""What a camera does to light. The signal is 0 in the dark, and has its bands last."""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline

from orbayes.ground.scenes.sensor import Camera
from orbayes.ground.simulation.atmosphere import Sky, light_of
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import Floats, is_sunlit, responses
from orbayes.shared.errors import OrbayesError

_PHOTON_NOISE = 1 / 200  # of a band's mean signal, at that signal
_FEWEST_COUNTS, _MOST_COUNTS = 16, 2**24  # of usual ground, in its brightest band


def radiometry_of(camera: Camera, used: NDArray[np.bool_] | None = None) -> Radiometry:
    """Of all its bands or the `used` ones. Plain gains give reflectance at the top of the atmosphere."""
    bands = tuple(band for index, band in enumerate(camera.bands) if used is None or used[index])
    if not is_sunlit([band for band in bands if band.used]):
        raise OrbayesError(
            f"{camera.path} has bands outside 350 to 2,500 nm. Mark them with 1 in a column bad."
        )
    gains, offsets = np.array([(band.gain, band.offset) for band in bands]).T
    if camera.is_radiance:
        return Radiometry(
            bands, "radiance", -offsets / gains, light_of(Sky(), responses(bands)).sun[0] / gains, Sky()
        )
    return Radiometry(bands, "top reflectance", -offsets / gains, 1 / gains, Sky())


def check_counts(camera: Camera, signal: Floats, used: NDArray[np.bool_], source: str) -> None:
    """Refuse gains by which the `used` bands' usual `signal` is a handful of counts, or more than fit."""
    levels, most = np.abs(signal), np.minimum(camera.saturation[used], _MOST_COUNTS)
    if any(band.gain != 1 for band in camera.bands) and (
        levels.max() < _FEWEST_COUNTS or (levels > most).mean() > 0.5
    ):
        raise OrbayesError(
            f"By the gains in {camera.path}, {source} would be at most {levels.max():.3g} counts, so their "
            "units cannot agree. Gains to W/m²/sr/µm go in the columns radiance_gain and radiance_offset, "
            "and others must give the units of the scenes, whose own --scale may be missing."
        )


def recorded(signal: Floats, camera: Camera, used: NDArray[np.bool_], random: np.random.Generator) -> Floats:
    """The counts of all bands for the signal of the `used` ones, with the camera's noise and saturation."""
    counts = np.zeros((*signal.shape[:-1], len(used)), np.float32)
    noise = np.hypot(
        camera.noise[used], _PHOTON_NOISE * np.nanmean(signal.reshape(-1, used.sum()), axis=0) / 2
    )
    counts[..., used] = (
        signal + radiometry_of(camera, used).zero + noise * random.standard_normal(signal.shape, np.float32)
    )
    return np.minimum(counts, camera.saturation, out=counts)


def noisier(signal: Floats, share: Floats | float, seed: int = 0) -> Floats:
    """With Gaussian noise whose deviation is this share of each band's mean."""
    deviations = (share * np.abs(np.nanmean(signal, axis=(0, 1)))).astype(np.float32)
    return signal + deviations * np.random.default_rng(seed).standard_normal(signal.shape, np.float32)


def exposed(signal: Floats, gains: Floats | float, saturation: float = np.inf, seed: int = 0) -> Floats:
    """Times `gains`, of all bands, of each, or of each in each column. Less light is noisier."""
    lost = _PHOTON_NOISE * np.sqrt(np.maximum(1 / gains - 1, 0))
    return np.minimum(noisier(signal * gains, lost, seed), saturation)


def shifted(signal: Floats, nanometres: Floats, shift: float) -> Floats:
    """As bands that have all moved by `shift` nanometres record it."""
    places, first = np.unique(nanometres, return_index=True)
    if len(places) < 2:
        return signal
    curve = make_interp_spline(places, np.eye(len(nanometres))[first], k=1)
    change = curve(np.clip(nanometres + shift, places[0], places[-1])) - curve(nanometres)
    return signal + signal @ change.T.astype(np.float32)
