"""The fine grid of wavelengths on which light is modelled, and how a camera's bands sample it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.wavelengths import widths_of
from orbayes.shared.formats.description import Band

Floats = NDArray[np.floating]

NANOMETRES = np.arange(350, 2501, 2.5)


def is_sunlit(bands: Sequence[Band]) -> bool:
    """Whether every band states a wavelength at which a camera sees reflected sunlight."""
    return all(band.wavelength and 340 <= band.wavelength <= 2550 for band in bands)


def centres_of(bands: Sequence[Band]) -> Floats:
    return np.array([band.wavelength for band in bands], float)


def responses(bands: Sequence[Band], shift: Floats | float = 0) -> Floats:
    """(grid, bands): responses that each sum to 1, moved by `shift` nanometres.

    A spectrometer's are Gaussian. A broader band is a filter's, without wings to see past an absorption.
    """
    centres, widths = centres_of(bands) + shift, np.maximum(widths_of(bands), 2.5)
    distances = np.abs(2 * (NANOMETRES[:, None] - centres) / widths) ** np.clip(widths / 6, 2, 8)
    weights = 2 ** (distances.min(axis=0) - distances)
    return weights / weights.sum(axis=0)


def through(points: dict[float, float]) -> Floats:
    """A positive curve on the grid, whose logarithm is straight between the points."""
    return np.exp(np.interp(NANOMETRES, list(points), np.log(list(points.values()))))


def on_grid(spectra: Floats, nanometres: Floats) -> Floats:
    """(spectra, grid): straight between their wavelengths, and level beyond them."""
    order = np.argsort(nanometres)
    return spectra[:, order] @ [np.interp(NANOMETRES, nanometres[order], row) for row in np.eye(len(order))]
