"""What a camera does to light. Each function takes the signal, which is 0 in the dark, with bands last."""

import numpy as np
from scipy.interpolate import make_interp_spline

from orbayes.ground.simulation.spectrum import Floats

_PHOTON_NOISE = 1 / 200  # of a band's mean signal, at that signal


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
