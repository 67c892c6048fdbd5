"""Temperatures before and after smoothing, and the smoothing's strength, from the flight core's answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from orbayes.flight import Classification, Model, Smoothing, classify
from orbayes.flight.core.inference import AS_GIVEN
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.dataset.training_set import Tile
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import Ranges
from orbayes.ground.training.stages.patches import Validation
from orbayes.ground.training.stages.training_data import TrainingData
from orbayes.ground.training.stages.validation_scores import choose, fit_temperature, squared_errors, tempered

UNSMOOTHED = Smoothing("none")
_STRENGTHS = (0.0, 0.25, 0.5, 1.0)
_SPATIAL_SCEPTICISM = 4  # blocks to one vote on a temperature; see `_temperature`
_ARENA = 2**28  # bytes; no result depends on it


@dataclass(frozen=True)
class Calibration:
    """The temperature of a network's logits, and its smoothing, which has a temperature of its own."""

    temperature: float
    smoothing: Smoothing

    def applied_to(self, network: FlightNetwork) -> FlightNetwork:
        *hidden, last = network.layers
        scaled = Layer(last.weight / self.temperature, last.bias / self.temperature)
        return replace(network, layers=(*hidden, scaled), smoothing=self.smoothing)


def calibrate(data: TrainingData, network: FlightNetwork, ranges: Ranges) -> Calibration:
    """Fit the first temperature, then each strength's own, and keep the strength that validation supports."""
    if (validation := data.validation) is None:
        return Calibration(1.0, _as_expected(_at(data, _strengths(data)[0])))
    plain = Model(pack_model(network, ranges))
    temperature = _temperature(data, held_out(plain, validation, UNSMOOTHED), validation, expected=1.0)
    model = Model(pack_model(Calibration(temperature, UNSMOOTHED).applied_to(network), ranges))

    def probabilities(smoothing: Smoothing) -> Floats:
        return held_out(model, validation, smoothing)

    return Calibration(temperature, choose_smoothing(data, probabilities, validation)[0])


def choose_smoothing(
    data: TrainingData, probabilities_with: Callable[[Smoothing], Floats], validation: Validation
) -> tuple[Smoothing, Floats]:
    """The calibrated smoothing to use, and each held-out pixel's squared error with it."""
    strengths = _strengths(data)
    smoothings, losses = {}, {}
    for strength in strengths:
        smoothing = _at(data, strength)
        beliefs = probabilities_with(smoothing)
        if smoothing.factor != "none":
            expected = _as_expected(smoothing).temperature
            smoothing = replace(smoothing, temperature=_temperature(data, beliefs, validation, expected))
        smoothings[strength] = smoothing
        losses[strength] = squared_errors(tempered(beliefs, smoothing.temperature), validation.truth)
    chosen = choose(losses, strengths[0], validation)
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
        **AS_GIVEN,
    )


def _at(data: TrainingData, strength: float) -> Smoothing:
    return replace(data.recipe.smoothing.at(strength), rare=tuple(sorted(data.targets)))


def _strengths(data: TrainingData) -> tuple[float, ...]:
    """Those to try, the default first."""
    if (fixed := data.recipe.smoothing.strength) is not None:
        return (fixed,)
    return tuple(dict.fromkeys((data.usual_strength, *_STRENGTHS)))


def _temperature(data: TrainingData, probabilities: Floats, validation: Validation, expected: float) -> float:
    """Pixels that were held out in areas err together, and their blocks say little about the next field."""
    per_block = len(validation.truth) / (validation.blocks.max() + 1)
    pixels_per_vote = _SPATIAL_SCEPTICISM * per_block if data.is_spatial else 1
    return fit_temperature(probabilities, validation.truth, expected, pixels_per_vote)


def _as_expected(smoothing: Smoothing) -> Smoothing:
    """Neighbours repeat each other's evidence, so a stronger factor makes beliefs more overconfident."""
    return (
        smoothing
        if smoothing.factor == "none"
        else replace(smoothing, temperature=1 + 2 * smoothing.strength)
    )
