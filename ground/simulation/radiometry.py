"""What a scene's stored values stand for, so that it can be shown under another sky."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from orbayes.ground.simulation import surfaces
from orbayes.ground.simulation.atmosphere import Light, Sky, light_of
from orbayes.ground.simulation.spectrum import Floats, centres_of, is_sunlit, responses
from orbayes.shared.formats.description import Band

Quantity = Literal["radiance", "top reflectance", "surface reflectance"]

_DARKEST_SHARE = 0.005  # a quantile, so that a few dead pixels do not set the zero
_FEW_BANDS, _LEAST_PEDESTAL = 24, 0.1  # the second of the brightest band
_USUAL_SCALES = (1.0, 10_000.0)  # what files store for a reflectance of 1
_PRICE_OF_RESPONSE, _CLEARLY_BETTER = 0.15, 0.8  # the simpler account of the values stands unless it loses
ASSUMED_SPECTRUM = (450, 900)  # nanometres, for bands that state none
_CLEAR = 0.5  # of the light, that must pass the air for a band to show the ground
# In reflectance. Surface reflectance is usually held to 0.005 + 5%. Where the air hides the ground in a
# broad band, the faintest light shows cloud.
_CORRECTED_FLOOR, _FLOOR, _OPAQUE_FLOOR = 0.1, 0.02, 0.001


@dataclass(frozen=True)
class Radiometry:
    """Under the scene's own `sky`, a reflectance r is stored as ``zero + white * r``.

    For radiance, which raw counts are too, r is the reflectance at the top of the atmosphere. `is_guessed`
    says that the bands state no wavelengths, and have been given some.
    """

    bands: tuple[Band, ...]
    quantity: Quantity
    zero: Floats
    white: Floats
    sky: Sky
    is_guessed: bool = False

    @classmethod
    def of(
        cls,
        spectra: Floats,
        bands: Sequence[Band],
        sun_elevation: float | None = None,
        *,
        is_counts: bool = False,
    ) -> "Radiometry":
        """From (pixels, bands) stored values: the quantity and scale at which their mean is likeliest ground.

        No format says which quantity it holds in a way that can be relied on, but the sun's spectrum and the
        air's absorption bands are plain to see. `is_counts` rules out reflectance.
        """
        sky, is_guessed = Sky(max(sun_elevation or 0, 0) or Sky.sun_elevation), not is_sunlit(bands)
        if is_guessed:
            places = np.geomspace(*ASSUMED_SPECTRUM, len(bands))
            bands = [replace(b, wavelength=at, width=100) for b, at in zip(bands, places, strict=True)]
        gains, offsets = np.array([(band.gain, band.offset) for band in bands]).T
        mean, zero = spectra.mean(axis=0, dtype=np.float64), -offsets / gains
        # Without a declared offset, the darkest band is as near to the zero of the counts as data comes.
        darkest = np.full(len(bands), np.quantile(spectra, _DARKEST_SHARE, axis=0).min().clip(0))
        may_stand_high = not offsets.any() and darkest[0] > _LEAST_PEDESTAL * mean.max()
        if is_guessed:
            # Among many bands some are nearly black, and only counts stand on a pedestal.
            if may_stand_high and len(bands) > _FEW_BANDS:
                zero, is_counts = darkest, True
            # Between flat, as in reflectance, and like the scene, whose brightest band reflects a third.
            levels = np.abs(mean - zero) + 1e-3 * np.abs(mean - zero).max() + 1e-30
            is_counts |= bool(sun_elevation and (gains == 1).all() and levels.max() > 2)
            quantity: Quantity = "radiance" if is_counts else "top reflectance"
            return cls(tuple(bands), quantity, zero, 3 * np.sqrt(levels * levels.max()), sky, is_guessed)
        fit = _best_fit((mean - zero) * gains, bands, sky, is_counts)
        if may_stand_high:
            other = _best_fit((mean - darkest) * gains, bands, sky, is_counts)
            fit, zero = (other, darkest) if other.misfit < _CLEARLY_BETTER * fit.misfit else (fit, zero)
        return cls(tuple(bands), fit.quantity, zero, fit.white / gains, sky)

    @property
    def may_be_corrected(self) -> bool:
        """Whether some processor may have taken the air out, with errors of its own."""
        return self.quantity == "surface reflectance" or self.is_guessed

    @property
    def shows_lines(self) -> bool:
        """Whether bands lie on the steep sides of the air's absorption lines."""
        return len(self.bands) > _FEW_BANDS and not self.may_be_corrected

    def floors(self) -> Floats:
        """The stored values at which a band's additive errors are as large as its relative ones."""
        if self.may_be_corrected:
            return np.abs(self.white) * _CORRECTED_FLOOR
        if self.shows_lines:
            return np.abs(self.white) * _FLOOR
        passing = light_of(self.sky, responses(self.bands)).gain[0]
        return np.abs(self.white) * np.interp(passing, (0, _CLEAR / 5), (_OPAQUE_FLOOR, _FLOOR))

    def described(self) -> str:
        return "light of unknown wavelengths" if self.is_guessed else self.quantity

    def light(self, sky: Sky, height: ArrayLike = 0) -> Light:
        """As `light_of`, but in stored values above the zero."""
        weights = responses(self.bands)
        own, light = light_of(self.sky, weights), light_of(sky, weights, height)
        scale = self.white * (light.sun / own.sun if self.quantity == "radiance" else 1)
        if self.quantity == "surface reflectance":  # as if the scene's own air had been taken out
            scale = scale / own.gain.clip(_CLEAR)
            light = replace(light, path=light.path - own.path, gain=light.gain + (_CLEAR - own.gain).clip(0))
        return replace(light, path=light.path * scale, gain=light.gain * scale)

    def change_to(self, sky: Sky) -> tuple[Floats, Floats]:
        """The (skies, bands) gains and offsets that take stored values above the zero to other skies."""
        own, other = self.light(self.sky), self.light(sky)
        opaque = 1e-3 * self.white  # where next to no light passes
        gain = (other.gain + opaque) / (own.gain + opaque)
        return gain, other.path - gain * own.path


@dataclass(frozen=True)
class _Fit:
    misfit: float  # the mean gap between logarithms, with the price of what had to be assumed
    quantity: Quantity
    white: Floats


def _best_fit(mean: Floats, bands: Sequence[Band], sky: Sky, is_counts: bool) -> _Fit:
    """The quantity in which one of many mixes of ground gives the physical values `mean`."""
    weights = responses(bands)
    light, ground = light_of(sky, weights), _mixed_ground() @ weights
    top, clear = light.path + light.gain * ground, light.gain[0].clip(0, _CLEAR)
    clear, logs = clear / clear.sum(), np.log(mean.clip(1e-3 * np.abs(mean).max() + 1e-30))
    reflectances: dict[Quantity, Floats] = {"top reflectance": top, "surface reflectance": ground}
    fits = [
        _Fit((np.abs(logs - np.log(scale * levels)) @ clear).min(), quantity, np.full(len(bands), scale))
        for quantity, levels in reflectances.items()
        for scale in _USUAL_SCALES
        if not is_counts
    ]
    # Radiance has any scale, and counts also have the camera's response, which is smooth.
    gaps, places = logs - np.log(top * light.sun), np.log(centres_of(bands))
    powers = np.vander(places - places.mean(), min(4, len(bands))) * clear[:, None] ** 0.5
    response = (
        (gaps * clear**0.5) @ np.linalg.pinv(powers).T @ np.vander(places - places.mean(), powers.shape[1]).T
    )
    unevenness = np.abs(response - (response @ clear)[:, None]) @ clear
    misfits = np.abs(gaps - response) @ clear + _PRICE_OF_RESPONSE * (
        powers.shape[1] / len(bands) + unevenness
    )
    best = np.argmin(misfits + unevenness)
    fits.append(_Fit(misfits[best], "radiance", light.sun[0] * np.exp(response[best])))
    return min(fits, key=lambda fit: fit.misfit)


@cache
def _mixed_ground(count: int = 2000) -> Floats:
    random = np.random.default_rng(0)
    makers = (surfaces.vegetation, surfaces.soil, surfaces.water, surfaces.snow)
    shares = random.dirichlet((0.6, 0.6, 0.4, 0.2), count)
    return np.einsum("nk,kng->ng", shares, [make(count, random) for make in makers])
