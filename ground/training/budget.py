"""How many weights a flown model may have, and how its parts share them."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from orbayes.ground.bayes.choices import Design, dense_weights
from orbayes.ground.model.network import FlightNetwork
from orbayes.ground.training.recipe import Recipe
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import Description

_USUAL_DENSITY = 0.03  # McGregor (2020), chapter 8
# Unless a density is asked for. So many match the teacher on Indian Pines, and more cost time in flight.
_USUAL_LAYER_WEIGHTS, _LEAN_LAYER_WEIGHTS = 9000, 5400
_LEAST_WEIGHTS_PER_CLASS = 32  # a density that gives fewer is refused
_SPARED_WEIGHTS_PER_CLASS = 128  # so that a share of a small teacher is not too few to learn with
_PROJECTION_SHARE, _NOVELTY_SHARE, _SCREEN_SHARE = 0.5, 0.1, 0.05  # at most; the layers have the rest
_FEWEST_COMPONENTS = 8  # a tight projection then gives up bands instead
_DENSITY_STEPS = 100_000  # the refusal names a density to five decimals


@dataclass(frozen=True)
class Budget:
    """The non-zero weights of a whole flown model: a share of a teacher's, projection included in both.

    The teacher's size depends on the projection, which must itself fit. So `total` is worked out first, for
    the smallest teacher that training can come to, and `left_by` is exact once the features are chosen.
    """

    density: float | None
    hidden: tuple[int, ...]
    total: int
    spared: int = 0  # what a small teacher keeps whatever the density
    is_usual: bool = False  # no density was asked for, the teacher is not small, and classes are not many

    @classmethod
    def of(cls, description: Description, recipe: Recipe) -> "Budget":
        """A teacher smaller than the default one is spared: see "Density" in docs/formats/recipe.md."""
        bands, classes = sum(band.used for band in description.bands), len(description.classes)
        density, hidden, usual = recipe.density or _USUAL_DENSITY, recipe.teacher_hidden(), Design().hidden

        def total(density: float, hidden: tuple[int, ...]) -> int:
            allowed, before = 10**9, None
            while allowed != before:
                kept, components = projection_shape(bands, recipe.features.components, _projection(allowed))
                teacher = kept * components + dense_weights((components, *hidden, classes))
                allowed, before = max(2, min(allowed, int(density * teacher))), allowed
            return allowed

        own, usuals = total(density, hidden), total(density, usual)
        if max(own, usuals) < (least := _LEAST_WEIGHTS_PER_CLASS * classes):
            enough = bisect_left(range(_DENSITY_STEPS), least, key=lambda n: total(n / _DENSITY_STEPS, usual))
            raise OrbayesError(
                f"A density of {density:g} allows {max(own, usuals):,} weights, but {classes} classes need "
                f"{least:,}. Choose a density of at least {enough / _DENSITY_STEPS:.5f}."
            )
        if own < usuals and (recipe.density is None or not hidden):
            return cls(recipe.density, usual, usuals)
        spared = min(usuals, _SPARED_WEIGHTS_PER_CLASS * classes)
        if own < spared:
            return cls(recipe.density, hidden, spared, spared)
        has_few_classes = _SPARED_WEIGHTS_PER_CLASS * classes <= _LEAN_LAYER_WEIGHTS
        return cls(recipe.density, hidden, own, is_usual=has_few_classes and not recipe.density)

    @property
    def projection(self) -> int:
        return _projection(self.total)

    @property
    def novelty(self) -> int:
        return int(self.total * _NOVELTY_SHARE)

    @property
    def screen(self) -> int:
        return int(self.total * _SCREEN_SHARE)

    def is_lean(self, extractor: FlightNetwork) -> bool:
        """Context costs time in flight. It also makes the task easier, so the layers can give that back."""
        return self.is_usual and bool(extractor.context_radii)

    def left_by(self, extractor: FlightNetwork) -> int:
        """What remains for the layers beside a network's projection, novelty head and screen."""
        parts = [extractor.projection.weight] if extractor.projection else []
        parts += [extractor.novelty.whitening.weight, extractor.novelty.centres] if extractor.novelty else []
        if extractor.screen and extractor.projection:
            parts += [layer.weight for layer in extractor.screen.flown(extractor.projection)]
        allowed = int((self.density or _USUAL_DENSITY) * sum(extractor.weights_with(self.hidden)))
        left = max(allowed, self.spared) - sum(np.count_nonzero(part) for part in parts)
        most = _LEAN_LAYER_WEIGHTS if self.is_lean(extractor) else _USUAL_LAYER_WEIGHTS
        return int(left if self.density else min(left, most))


def projection_shape(bands: int, components: int, allowance: int) -> tuple[int, int]:
    """The bands and components that `allowance` weights pay for. Components are given up first."""
    components = min(components, bands, max(_FEWEST_COMPONENTS, allowance // bands), int(allowance**0.5))
    return min(bands, allowance // components), components


def _projection(total: int) -> int:
    return int(total * _PROJECTION_SHARE)
