"""Accuracy and confidence as a modelled sky and camera move away from those of the captures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from orbayes.flight import UNKNOWN, classify
from orbayes.ground.qualification.answers import ARENA, Answers, class_lookup
from orbayes.ground.qualification.requirements import StressLimits
from orbayes.ground.qualification.windows import LabelledWindow
from orbayes.ground.simulation import camera
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import Floats, centres_of

_READ_NOISE = 0.01  # that a dead band keeps, of its deviation
_DEAD_SHARES = (0.02, 0.05, 0.1, 0.2, 0.3)


@dataclass(frozen=True)
class Point:
    """An unknown pixel is an error, and has a confidence of 0."""

    level: float
    accuracy: float
    confidence: float
    unknown: float


@dataclass(frozen=True)
class Curve:
    """`holds` is the unbroken range of levels within the allowed loss, and `required` what it must cover."""

    name: str
    title: str
    unit: str
    points: tuple[Point, ...]
    holds: tuple[float, float]
    required: tuple[float, float] | None

    def span(self, levels: tuple[float, float]) -> str:
        low, high = (f"{level * (100 if self.name == 'noise' else 1):.3g}" for level in levels)
        return f"{low if low == high else f'{low} to {high}'} {self.unit}".replace(" %", "%")


class _Signal:
    """A window's used bands as signal, which is 0 in the dark, and the changes made to it."""

    def __init__(self, window: LabelledWindow) -> None:
        self.window, self._used = window, np.array([band.used for band in window.bands])
        bands, stored = [band for band in window.bands if band.used], window.cube[..., self._used]
        spectra = stored[np.isfinite(stored).all(axis=-1)]
        self._radiometry = Radiometry.of(spectra, bands, window.sun_elevation)
        self._signal = stored - self._radiometry.zero.astype(np.float32)

    def stored(self, signal: Floats) -> Floats:
        cube = self.window.cube.copy()
        cube[..., self._used] = signal + self._radiometry.zero
        return cube

    def _under(self, **changes: Any) -> Floats:
        gains, offsets = (
            each[0] for each in self._radiometry.change_to(replace(self._radiometry.sky, **changes))
        )
        return camera.exposed(self._signal, gains.astype(np.float32)) + offsets.astype(np.float32)

    def sun(self, lower: float) -> Floats:
        return self._under(sun_elevation=np.subtract(self._radiometry.sky.sun_elevation, lower))

    def haze(self, depth: float) -> Floats:
        return self._under(depth=np.add(self._radiometry.sky.depth, depth))

    def exposure(self, factor: float) -> Floats:
        return camera.exposed(self._signal, factor, saturation=2 * float(np.nanmax(self._signal)))

    def noise(self, share: float) -> Floats:
        return camera.noisier(self._signal, share)

    def dead_bands(self, count: float) -> Floats:
        random = np.random.default_rng(0)
        dead = random.permutation(self._signal.shape[-1]) < count
        noise = _READ_NOISE * np.nanstd(self._signal, axis=(0, 1)) * random.normal(size=self._signal.shape)
        return np.where(dead, 0 * self._signal + noise, self._signal).astype(np.float32)  # no data stays so

    def wavelength_shift(self, shift: float) -> Floats:
        return camera.shifted(self._signal, centres_of(self._radiometry.bands), shift)


@dataclass(frozen=True)
class _Stress:
    """`change` is named as its limit is. `mirror` gives the level that lies as far the other way."""

    change: Callable[[_Signal, float], Floats]
    title: str
    unit: str
    levels: Sequence[float]
    neutral: float = 0
    mirror: Callable[[float], float] = lambda level: 0


def stress_curves(
    answers: Answers, windows: Sequence[LabelledWindow], limits: StressLimits
) -> Iterator[Curve]:
    """One change at a time. The core corrects each changed window anew, and is told nothing of the change."""
    model, signals = answers.model, [_Signal(window) for window in windows]
    lookup, truth = class_lookup(model, answers.classes), np.concatenate([each.truth for each in windows])

    def measured(cube_of: Callable[[_Signal], Floats]) -> tuple[float, float, float]:
        found = []
        for signal in signals:
            result = classify(model, signal.window.capture(cube_of(signal)), memory=ARENA)
            at = signal.window.at
            found.append((lookup[result.labels[at]], result.confidence[at]))
        labels, confidence = map(np.concatenate, zip(*found, strict=True))
        confidence = np.where(labels == UNKNOWN, 0, np.nan_to_num(confidence))
        return float((labels == truth).mean()), float(confidence.mean()), float((labels == UNKNOWN).mean())

    unchanged = measured(lambda signal: signal.window.cube)

    def point(stress: _Stress, level: float) -> Point:
        if level == stress.neutral:
            return Point(level, *unchanged)
        return Point(level, *measured(lambda signal: signal.stored(stress.change(signal, level))))

    def last_held(outward: list[Point]) -> float:
        least = (1 - limits.loss) * unchanged[0]
        held = takewhile(lambda each: each.accuracy >= least and each.accuracy > 0, outward[1:])
        return [outward[0], *held][-1].level

    for stress in _stresses(sum(band.used for band in model.description.bands)):
        name = stress.change.__name__
        limit = getattr(limits, name)
        reaches = [*stress.levels, limit] if limit else stress.levels
        points = [
            point(stress, level) for level in sorted({stress.neutral, *reaches, *map(stress.mirror, reaches)})
        ]
        middle = [each.level for each in points].index(stress.neutral)
        holds = last_held(points[middle::-1]), last_held(points[middle:])
        required = (stress.mirror(limit), limit) if limit else None
        yield Curve(name, stress.title, stress.unit, tuple(points), holds, required)


def _stresses(bands: int) -> tuple[_Stress, ...]:
    dead = [max(round(share * bands), 1) for share in _DEAD_SHARES]
    return (
        _Stress(_Signal.sun, "Sun", "degrees lower", (10, 20, 30, 40, 50)),
        _Stress(_Signal.haze, "Haze", "more optical depth at 550 nm", (0.1, 0.2, 0.4, 0.7, 1)),
        _Stress(_Signal.exposure, "Exposure", "times the light", (1.4, 2, 4), 1, lambda level: 1 / level),
        _Stress(_Signal.noise, "Noise", "% of each band's mean", (0.005, 0.01, 0.02, 0.05, 0.1)),
        _Stress(_Signal.dead_bands, "Dead bands", f"of {bands} bands", dead),
        _Stress(_Signal.wavelength_shift, "Wavelength shift", "nm", (0.5, 2, 5), 0, lambda level: -level),
    )
