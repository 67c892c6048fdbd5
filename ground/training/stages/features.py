"""What the layers see: a projection of each pixel and, where that helps, the means around it."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from orbayes.flight import Smoothing, smooth
from orbayes.ground.bayes.designs import Design, teach
from orbayes.ground.export.network import FlightNetwork, Floats
from orbayes.ground.training.stages.calibration import choose_smoothing
from orbayes.ground.training.stages.evidence import choose
from orbayes.ground.training.stages.patches import Validation, sample_spectra
from orbayes.ground.training.stages.problem import Problem
from orbayes.ground.training.stages.projection import fit_projection

_SPECTRA = 8000
_MOST_BAND_VALUES = 4_000_000
_PILOT = Design("deterministic", hidden=(64,))
_PILOT_STEPS = 700


def choose_features(problem: Problem) -> FlightNetwork:
    """A network without layers yet. It has context unless small pilot networks clearly do better without."""
    recipe, used = problem.recipe, np.array([band.used for band in problem.description.bands])
    spectra = sample_spectra(problem.patches, min(_SPECTRA, _MOST_BAND_VALUES // len(used)), recipe.seed)
    projection = fit_projection(spectra, used, recipe.features.components, problem.budget.projection)
    front = FlightNetwork(problem.description, projection, ())
    radii = () if recipe.context == "never" else tuple(sorted(set(recipe.features.context_radii)))
    if recipe.context == "auto" and problem.validation:
        losses = {
            each: _pilot_losses(problem, replace(front, context_radii=each), problem.validation)
            for each in (radii, ())
        }
        radii = choose(losses, radii, problem.validation)
    return replace(front, context_radii=radii)


def _pilot_losses(problem: Problem, front: FlightNetwork, validation: Validation) -> Floats:
    examples, teacher = problem.examples(front), problem.recipe.teacher
    schedule = problem.schedule(
        _PILOT_STEPS, examples, learning_rate=0.02, mixup=teacher.mixup, input_noise=teacher.input_noise
    )
    pilot = replace(front, layers=teach(_PILOT, examples, schedule, problem.classes).mean_layers())

    def beliefs(cube: Floats, smoothing: Smoothing) -> Floats:
        return smooth(softmax(pilot.logits(pilot.features(cube)), axis=-1), smoothing)

    def held_out(smoothing: Smoothing) -> Floats:
        return validation.collect(lambda patch: beliefs(patch.cube, smoothing))

    return choose_smoothing(held_out, validation, problem.recipe.smoothing)[1]
