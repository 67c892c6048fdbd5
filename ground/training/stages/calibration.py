"""Temperatures before and after smoothing, and the smoothing's strength, from the flight core's answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from orbayes.flight import Classification, Model, Smoothing, classify
from orbayes.ground.data.training_set import Tile
from orbayes.ground.export.network import FlightNetwork, Floats, Layer
from orbayes.ground.export.packing import pack_model
from orbayes.ground.export.ranges import Ranges
from orbayes.ground.training.recipe import SmoothingRecipe
from orbayes.ground.training.stages.evidence import choose, fit_temperature, squared_errors, tempered
from orbayes.ground.training.stages.patches import Validation

UNSMOOTHED = Smoothing("none")
DEFAULT_STRENGTH = 0.5
_STRENGTHS = (0.0, 0.25, DEFAULT_STRENGTH, 1.0)
_ARENA = 2**28


@dataclass(frozen=True)
class Calibration:
    """The temperature of a network's logits, and its smoothing, which has a temperature of its own."""

    temperature: float
    smoothing: Smoothing

    def applied_to(self, network: FlightNetwork) -> FlightNetwork:
        *hidden, last = network.layers
        scaled = Layer(last.weight / self.temperature, last.bias / self.temperature)
        return replace(network, layers=(*hidden, scaled), smoothing=self.smoothing)


def calibrate(
    network: FlightNetwork, ranges: Ranges, validation: Validation | None, recipe: SmoothingRecipe
) -> Calibration:
    """Fit the first temperature, then each strength's own, and keep the strength that validation supports."""
    default = DEFAULT_STRENGTH if recipe.strength is None else recipe.strength
    if validation is None:
        return Calibration(1.0, _as_expected(recipe.at(default)))
    plain = Model(pack_model(network, ranges))
    temperature = fit_temperature(held_out(plain, validation, UNSMOOTHED), validation.truth)
    model = Model(pack_model(Calibration(temperature, UNSMOOTHED).applied_to(network), ranges))

    def probabilities(smoothing: Smoothing) -> Floats:
        return held_out(model, validation, smoothing)

    return Calibration(temperature, choose_smoothing(probabilities, validation, recipe)[0])


def choose_smoothing(
    probabilities_with: Callable[[Smoothing], Floats], validation: Validation, recipe: SmoothingRecipe
) -> tuple[Smoothing, Floats]:
    """The calibrated smoothing to use, and each held-out pixel's squared error with it."""
    strengths = _STRENGTHS if recipe.strength is None else (recipe.strength,)
    smoothings, losses = {}, {}
    for strength in strengths:
        smoothing = recipe.at(strength)
        beliefs = probabilities_with(smoothing)
        if smoothing.factor != "none":
            expected = _as_expected(smoothing).temperature
            smoothing = replace(smoothing, temperature=fit_temperature(beliefs, validation.truth, expected))
        smoothings[strength] = smoothing
        losses[strength] = squared_errors(tempered(beliefs, smoothing.temperature), validation.truth)
    chosen = choose(losses, DEFAULT_STRENGTH if recipe.strength is None else recipe.strength, validation)
    return smoothings[chosen], losses[chosen]


def held_out(model: Model, validation: Validation, smoothing: Smoothing | None = None) -> Floats:
    """The core's probabilities at the held-out pixels, by default with the model's own smoothing."""
    return validation.collect(lambda patch: in_flight(model, patch, smoothing).probabilities)


def in_flight(model: Model, patch: Tile, smoothing: Smoothing | None = None) -> Classification:
    return classify(
        model,
        patch.cube,
        smoothing=smoothing,
        origin=patch.origin,
        memory=_ARENA,
        probabilities=True,
        novelty=model.has_novelty,
    )


def _as_expected(smoothing: Smoothing) -> Smoothing:
    """Neighbours repeat each other's evidence, so a stronger factor makes beliefs more overconfident."""
    return (
        smoothing
        if smoothing.factor == "none"
        else replace(smoothing, temperature=1 + 2 * smoothing.strength)
    )
