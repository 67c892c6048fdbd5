"""Many ways in which later captures may record the same ground, and what else they may show."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.wavelengths import widths_of
from orbayes.ground.simulation import surfaces
from orbayes.ground.simulation.atmosphere import Light, random_skies
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import Floats, centres_of, responses

_COUNT = 1024
_SHIFT, _SHIFT_AT_LINES = 1.5, 2.5  # nanometres; the slope between neighbours understates a line's
# Deviations of log gains: of all bands, by slopes and by an undeclared exposure; along the spectrum.
_BRIGHTNESS, _EXPOSURE, _COLOUR = 0.1, 0.25, 0.04
_CAMERA_COLOUR = 0.015  # the same for radiance, which has passed through no processor's assumptions
RIPPLE = 0.01  # likewise, from band to band, at most. The flight core takes out what is more.
_GAS_ERROR = 0.1  # of a band's change in absorption, since no table has a real camera's exact response
_UNCORRECTED = 0.6  # of a sky's effect, that a correction may have left or taken out too much
_LINE_DEPTH, _LINE_REACH = 0.06, 0.015  # the greatest deviation of log gains, and see `smooth_curves`
_VEILED, _SHADED = 0.12, 0.08  # shares of the variations
_THICKEST_VEIL, _THINNEST_CLOUD, _THICK_CLOUD = 0.1, 0.7, (8.0, 100.0)  # cover; optical depths


@dataclass(frozen=True)
class Variations:
    """Each takes stored values x to ``zero + gain * (x - zero + shift * slope) + offset``.

    `clear` marks those without thin cloud or shadow. `camera` is the part of the gains that is not the sky's.
    """

    radiometry: Radiometry
    gains: Floats
    offsets: Floats
    shifts: Floats
    clear: NDArray[np.bool_]
    camera: Floats
    at_ground: Light
    aloft: Light

    @classmethod
    def of(cls, radiometry: Radiometry, knows_exposure: bool, random: np.random.Generator) -> "Variations":
        skies = random_skies(_COUNT, random)
        gains, offsets = radiometry.change_to(skies)
        absorbed = np.log(radiometry.change_to(replace(skies, aerosol=0, depth=radiometry.sky.depth))[0])
        absorbed -= np.median(absorbed, axis=1, keepdims=True)
        gains *= np.exp(_GAS_ERROR * absorbed * random.standard_normal(gains.shape))
        if radiometry.may_be_corrected:
            left = _UNCORRECTED / (1 + radiometry.is_guessed)  # a guessed sky is partly in the wrong bands
            gains, offsets = 1 + left * (gains - 1), left * offsets
        if radiometry.is_guessed:  # then the air may absorb in any band
            lines = smooth_curves(radiometry, _COUNT, random, _LINE_REACH)
            gains *= np.exp(_LINE_DEPTH * random.random((_COUNT, 1)) * lines)
        at_ground, aloft = (
            radiometry.light(skies, height=km) for km in (0, random.uniform(0.6, 3, _COUNT) ** 2)
        )

        kind, amount = random.random((2, _COUNT, 1))
        cover = (kind < _VEILED) * amount * _THICKEST_VEIL
        cloud = aloft.path + aloft.gain * _clouds(radiometry, _COUNT, random, _THICK_CLOUD)[0]
        lost = (kind > 1 - _SHADED) * amount * at_ground.direct / 2
        gains, offsets = gains * (1 - lost), offsets + lost * (at_ground.path - offsets)
        gains, offsets = gains * (1 - cover), offsets + cover * (cloud - offsets)

        is_exposed = radiometry.quantity == "radiance" and not knows_exposure
        brightness = random.normal(0, _EXPOSURE if is_exposed else _BRIGHTNESS, (_COUNT, 1))
        ripple = RIPPLE * random.random((_COUNT, 1)) * random.standard_normal(gains.shape)
        colour = _CAMERA_COLOUR if radiometry.described() == "radiance" else _COLOUR
        camera = np.exp(brightness + colour * smooth_curves(radiometry, _COUNT, random) + ripple)
        shift = _SHIFT_AT_LINES if radiometry.shows_lines else _SHIFT * (not radiometry.is_guessed)
        shifts = random.normal(0, shift, _COUNT)
        clear = (kind[:, 0] >= _VEILED) & (kind[:, 0] <= 1 - _SHADED)
        return cls(radiometry, gains * camera, offsets * camera, shifts, clear, camera, at_ground, aloft)

    def draw(self, count: int, random: np.random.Generator, *, clear: bool = False) -> NDArray[np.intp]:
        return random.choice(np.flatnonzero(self.clear | (not clear)), count)

    def applied(self, values: Floats, which: NDArray[np.intp] | int) -> Floats:
        """(..., bands) stored values under one variation, or (pixels, bands) under one each."""
        zero, (before, after, steepness) = self.radiometry.zero, self.neighbours()
        slopes = (values[..., after] - values[..., before]) * steepness
        moved = values - zero + self.shifts[which, None] * slopes
        return (zero + self.gains[which] * moved + self.offsets[which]).astype(np.float32)

    def neighbours(self) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
        """For each band, the two between which the spectrum's slope is taken, and one over their distance."""
        bands = self.radiometry.bands
        places, own = centres_of(bands), np.arange(len(bands))
        touch = (np.diff(places) > 0) & (np.diff(places) < 1.5 * widths_of(bands)[1:])
        before, after = own - np.r_[False, touch], own + np.r_[touch, False]
        return before, after, 1 / np.maximum(places[after] - places[before], 1e-3)

    def intruders(self, values: Floats, random: np.random.Generator) -> dict[str, Floats]:
        """What may hide or replace (pixels, bands) ground, by name and in stored values."""
        count, radiometry = len(values), self.radiometry
        which, weights = self.draw(count, random, clear=True), responses(radiometry.bands)
        ground = (self.applied(values, which) - radiometry.zero) / self.camera[which]
        path, gain = self.at_ground.path[which], self.at_ground.gain[which]
        high_path, high_gain = self.aloft.path[which], self.aloft.gain[which]
        reflected, passed = _clouds(radiometry, count, random, (_THINNEST_CLOUD, _THICK_CLOUD[1]))
        clouded = high_path + high_gain * reflected + passed**2 * (ground - high_path)
        cover = np.maximum(random.uniform(0, 2, (count, 1)), _THICKEST_VEIL / reflected.max(1, keepdims=True))
        skylight = (1 - self.at_ground.direct[which]).clip(max=0.4) * random.uniform(0.6, 1.2, (count, 1))
        signals = {
            "cloud": ground + cover.clip(max=1) * (clouded - ground),
            "shadow": np.minimum(path, ground) + (ground - path).clip(0) * skylight,
            "water": path + gain * (surfaces.water(count, random) @ weights),
            "snow": path + gain * (surfaces.snow(count, random) @ weights),
            "desert": path + gain * (surfaces.soil(count, random, brightness=(0.45, 0.8)) @ weights),
        }
        signals["other"] = ground * np.exp(
            random.standard_normal((count, 1)) + smooth_curves(radiometry, count, random)
        )
        error = np.exp(2 * _COLOUR * smooth_curves(radiometry, count, random))
        return {name: radiometry.zero + each * self.camera[which] * error for name, each in signals.items()}


def smooth_curves(
    radiometry: Radiometry, count: int, random: np.random.Generator, reach: float = 0.4
) -> Floats:
    """(count, bands) of deviation 1, alike for wavelengths whose logarithms are within `reach`."""
    places = np.log(centres_of(radiometry.bands))
    bumps = np.exp(-(((places - np.arange(5, 8.6, reach / 2)[:, None]) / reach) ** 2))
    return random.standard_normal((count, len(bumps))) @ (bumps / np.linalg.norm(bumps, axis=0))


def _clouds(
    radiometry: Radiometry, count: int, random: np.random.Generator, depths: tuple[float, float]
) -> tuple[Floats, Floats]:
    reflected, passed = (each @ responses(radiometry.bands) for each in surfaces.cloud(count, random, depths))
    if radiometry.is_guessed:  # then white is unknown, so it is flat, or like the scene, or between
        shares = radiometry.white / radiometry.white.max()
        reflected *= np.minimum(shares**2 * 20 ** random.random((count, 1)), 1) / shares
    return reflected, passed
