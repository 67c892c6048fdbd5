"""Smoothing the teacher's map, with the true labels held fixed, before the flown networks learn it.

On the ground there is time for many sweeps, which carry a label across its whole field, and a network
that sees its context can learn the result.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from orbayes.flight import Smoothing, smooth
from orbayes.ground.data.training_set import UNLABELLED, Tile
from orbayes.ground.export.network import FlightNetwork, Floats
from orbayes.ground.training.stages.evidence import choose, tempered
from orbayes.ground.training.stages.problem import Problem


@dataclass(frozen=True)
class Spreading:
    """The map is softened by `temperature`, smoothed, and given `share` in a blend with what it was."""

    name: str
    smoothing: Smoothing
    share: float
    temperature: float = 1.0

    def apply(self, probabilities: Floats, patch: Tile) -> Floats:
        if not self.share:
            return probabilities
        known, labelled = probabilities.copy(), patch.training != UNLABELLED
        known[labelled] = np.eye(known.shape[-1])[patch.training[labelled]]
        softened = known if self.temperature == 1 else tempered(known, self.temperature)
        return (1 - self.share) * known + self.share * smooth(softened, self.smoothing)


NO_SPREADING = Spreading("none", Smoothing("none"), share=0.0)
_NEAR = Spreading("near", Smoothing(sweeps=6, strength=1.0), share=0.5)
_FAR = Spreading("far", Smoothing(sweeps=24, strength=2.0), share=0.85, temperature=2.0)
_NOISE_AFTER_FAR = 0.1


def choose_spreading(problem: Problem, teacher: FlightNetwork) -> Spreading:
    """Scattered labels need carry only to their neighbours. For others validation may clearly say more."""
    if not teacher.context_radii or problem.recipe.smoothing.strength == 0:
        return NO_SPREADING
    if not problem.is_spatial or problem.validation is None:
        return _NEAR
    options = (_FAR, _NEAR, NO_SPREADING)

    def answers(patch: Tile) -> Floats:
        probabilities = softmax(teacher.logits(teacher.features(patch.cube)), axis=-1)
        return np.stack([option.apply(probabilities, patch).argmax(axis=-1) for option in options], axis=-1)

    wrong = problem.validation.collect(answers) != problem.validation.truth[:, None]
    return choose(dict(zip(options, wrong.T.astype(float), strict=True)), _NEAR, problem.validation)


def for_flown_networks(problem: Problem, front: FlightNetwork, spreading: Spreading) -> Problem:
    """A map that was spread far is worth learning closely. One that smoothing hurt will fly without it."""
    if spreading is _FAR:
        return problem.with_noise(min(problem.recipe.features.noise or 0.0, _NOISE_AFTER_FAR))
    if spreading is NO_SPREADING and front.context_radii and problem.recipe.smoothing.strength is None:
        return replace(problem, recipe=problem.recipe.changed(smoothing={"strength": 0}))
    return problem
