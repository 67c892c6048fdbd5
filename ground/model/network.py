"""A network in the shape that flies, still in floating point."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from orbayes.flight.core.settings import Smoothing
from orbayes.ground.bayes.arrays import Layer
from orbayes.shared.formats.annotations import Trace
from orbayes.shared.formats.description import Description

Floats = NDArray[np.floating]

LEVEL_RANGE = 2**7.5  # how many times brighter or darker than its level a band can be told
MOST_FACTORS, MOST_BINS = 24, 16  # of a reference, that the core takes
_FAINTEST_BAND = 1e-3  # of a bin's largest weight; smaller ones are left by rounding


@dataclass(frozen=True)
class Logarithms:
    """Takes stored values to ``ln((value - centre) / level)``, in which any change of light is a sum."""

    centres: Floats
    levels: Floats

    def __call__(self, values: Floats) -> Floats:
        return np.log(((values - self.centres) / self.levels).clip(1 / LEVEL_RANGE, LEVEL_RANGE))


@dataclass(frozen=True)
class Screen:
    """Rejects a pixel, by its projected features alone, if it is like nothing that the model knows.

    `coarse` makes a few broad bins of the features, and two `layers` make log odds of those. `examples` are
    such bins of both kinds, from which an update fits it again.
    """

    coarse: Layer
    layers: tuple[Layer, ...]
    examples: Floats

    def odds(self, bins: Floats) -> Floats:
        return self.layers[1](np.maximum(self.layers[0](bins), 0))[..., 0]

    def rejects(self, projected: Floats) -> NDArray[np.bool_]:
        return self.odds(self.coarse(projected)) > 0

    def flown(self, projection: Layer) -> tuple[Layer, ...]:
        """From the projection's inputs, so that a rejected pixel need not be projected."""
        weight = self.coarse.weight @ projection.weight
        is_heard = np.abs(weight) > _FAINTEST_BAND * np.abs(weight).max(axis=1, keepdims=True)
        return Layer(weight * is_heard, self.coarse(projection.bias)), *self.layers


@dataclass(frozen=True)
class NoveltyHead:
    """Scores how unlike the training data a pixel is.

    With d the squared distance from `whitening(features)` to the nearest of `centres`, and p the top
    probability before smoothing, the score is
    ``distance_weight * ln(1 + d) + doubt_weight * ln(1 - p + doubt_floor) + bias``.
    `thresholds` pairs false-alarm rates, ascending, with the score that known pixels pass at that rate.
    """

    whitening: Layer
    centres: Floats
    distance_weight: float = 1.0
    doubt_weight: float = 0.0
    doubt_floor: float = 1e-3
    bias: float = 0.0
    thresholds: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class FlightNetwork:
    """Stored band values to logits: perhaps logarithms, a projection, context means, then layers with ReLU.

    The first of `layers` takes the projected features followed by their means for each context radius.
    Calibration before smoothing is folded into the last. Context and novelty need a projection.
    `teacher_hidden` has the hidden widths of the teacher that densities refer to, if there was one.
    """

    description: Description
    projection: Layer | None
    layers: tuple[Layer, ...]
    context_radii: tuple[int, ...] = ()
    smoothing: Smoothing = field(default_factory=Smoothing)
    novelty: NoveltyHead | None = None
    teacher_hidden: tuple[int, ...] | None = None
    reference: bytes = b""  # packed; without it, captures are not corrected
    traces: tuple[Trace, ...] = ()  # of the pixels that were learnt: in training, then in each update
    logarithms: Logarithms | None = None
    screen: Screen | None = None  # needs a novelty head

    @property
    def chain(self) -> tuple[Layer, ...]:
        """The projection, if there is one, and the layers."""
        return (self.projection, *self.layers) if self.projection else self.layers

    def weights_with(self, hidden: tuple[int, ...]) -> tuple[int, ...]:
        """The weights of the projection, and of each dense layer that these hidden widths give after it."""
        assert self.projection is not None
        inputs = len(self.projection.bias) * (1 + len(self.context_radii))
        shapes = pairwise((inputs, *hidden, len(self.description.classes)))
        return (int(np.count_nonzero(self.projection.weight)), *(a * b for a, b in shapes))

    def inputs(self, values: Floats) -> Floats:
        return self.logarithms(values) if self.logarithms else values

    def stored(self, inputs: Floats) -> Floats:
        return (
            self.logarithms.centres + self.logarithms.levels * np.exp(inputs) if self.logarithms else inputs
        )

    def project(self, values: Floats) -> Floats:
        return self.projection(self.inputs(values)) if self.projection else self.inputs(values)

    def features(self, cube: Floats, *, screened: bool = True) -> Floats:
        """What the first layer sees of a (rows, columns, bands) cube; NaN where there is no data.

        Pixels that the screen rejects stay out of the others' context, and have all neighbours in their own.
        """
        if not self.context_radii:
            return self.project(cube)
        projected = self.project(cube)
        features = with_context(projected, self.context_radii)
        if screened and self.screen and (rejected := self.screen.rejects(projected)[..., None]).any():
            known = with_context(np.where(rejected, np.nan, projected), self.context_radii)
            return np.where(rejected, features, known)
        return features

    def logits(self, features: Floats) -> Floats:
        for layer in self.layers[:-1]:
            features = np.maximum(layer(features), 0)
        return self.layers[-1](features)


def with_context(features: Floats, radii: tuple[int, ...]) -> Floats:
    """Append square-window means, which skip NaN pixels and whatever lies outside the array."""
    valid = np.isfinite(features).all(axis=-1, keepdims=True)
    filled = np.where(valid, features, 0)
    parts = [features]
    for radius in radii:
        window = (2 * radius + 1, 2 * radius + 1, 1)
        share = uniform_filter(valid.astype(features.dtype), window, mode="constant")
        parts.append(uniform_filter(filled, window, mode="constant") / np.where(valid, share, np.nan))
    return np.concatenate(parts, axis=-1)
