"""What the layers see: a projection of each pixel and, where that helps, the means around it."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import softmax

from orbayes.flight import Smoothing, smooth
from orbayes.ground.bayes.designs import Design, teach
from orbayes.ground.data.training_set import Tile
from orbayes.ground.export.network import FlightNetwork, Floats
from orbayes.ground.training.stages.calibration import choose_smoothing
from orbayes.ground.training.stages.evidence import choose
from orbayes.ground.training.stages.patches import Validation, sample_spectra
from orbayes.ground.training.stages.problem import Problem
from orbayes.ground.training.stages.projection import fit_projection
from orbayes.ground.training.stages.spreading import NO_SPREADING, choose_spreading

_SPECTRA = 8000
_MOST_BAND_VALUES = 4_000_000
_PILOT = Design("deterministic", hidden=(64,))
_PILOT_STEPS = 500
# Strong noise helps a network carry over to other ground, and blurs detail among the labels that it has.
_FAINT_NOISE, _STRONG_NOISE = 0.05, 0.3


def choose_features(problem: Problem) -> tuple[FlightNetwork, float]:
    """A network without layers yet, and the noise to add to its features in training.

    Small pilot networks try what the recipe leaves open, and the default stands unless one clearly wins.
    """
    recipe, used = problem.recipe, np.array([band.used for band in problem.description.bands])
    spectra = sample_spectra(problem.patches, min(_SPECTRA, _MOST_BAND_VALUES // len(used)), recipe.seed)
    projection = fit_projection(spectra, used, recipe.features.components, problem.budget.projection)
    front = FlightNetwork(problem.description, projection, ())

    wanted = tuple(sorted(set(recipe.features.context_radii)))
    contexts = {"auto": (wanted, ()), "always": (wanted,), "never": (front.context_radii,)}[recipe.context]
    noises = [_STRONG_NOISE, _FAINT_NOISE] if problem.is_spatial else [_FAINT_NOISE, _STRONG_NOISE]
    options = list(product(contexts, noises if recipe.features.noise is None else [recipe.features.noise]))
    radii, noise = options[0]
    if len(options) > 1 and problem.validation:
        losses = {
            (radii, noise): _pilot_losses(
                problem.with_noise(noise), replace(front, context_radii=radii), problem.validation
            )
            for radii, noise in options
        }
        radii, noise = choose(losses, options[0], problem.validation)
    return replace(front, context_radii=radii), noise


def _pilot_losses(problem: Problem, front: FlightNetwork, validation: Validation) -> Floats:
    examples = problem.examples(front)
    schedule = problem.schedule(
        _PILOT_STEPS, examples, learning_rate=0.02, mixup=problem.recipe.teacher.mixup
    )
    pilot = replace(front, layers=teach(_PILOT, examples, schedule, problem.classes).mean_layers())
    spreading = choose_spreading(problem, pilot) if problem.is_spatial else NO_SPREADING

    def spread_map(patch: Tile) -> Floats:
        return spreading.apply(softmax(pilot.logits(pilot.features(patch.cube)), axis=-1), patch)

    def held_out(smoothing: Smoothing) -> Floats:
        return validation.collect(lambda patch: smooth(spread_map(patch), smoothing))

    return choose_smoothing(held_out, validation, problem.recipe.smoothing)[1]
