"""What the layers see: a projection of each pixel and, where that helps, the means around it."""

from dataclasses import replace
from itertools import product

import numpy as np

from orbayes.flight import Smoothing, smooth
from orbayes.ground.bayes.designs import Design, teach
from orbayes.ground.bayes.fitting import Examples
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.training.stages.calibration import choose_smoothing
from orbayes.ground.training.stages.patches import Validation, labelled_features, sample_spectra
from orbayes.ground.training.stages.projection import choose_bands, fit_projection
from orbayes.ground.training.stages.propagation import choose_propagation, propagated_map
from orbayes.ground.training.stages.reference import fit_reference
from orbayes.ground.training.stages.screening import MOST_UNITS, choose_bins, fit_screen
from orbayes.ground.training.stages.targets import with_filters
from orbayes.ground.training.stages.training_data import DECAYING, FAINT, NOISY, Regularisation, TrainingData
from orbayes.ground.training.stages.validation_scores import choose

_FEWEST_SCREEN_UNITS = 4
# Of the loss, at most. Context also learns what surrounds a class here, which misleads at another site.
_CONTEXT_MUST_LEAVE = 0.75
_PILOT, _PILOT_STEPS = Design("deterministic", hidden=(64,)), 500  # small, since each option trains one


def choose_features(data: TrainingData) -> tuple[FlightNetwork, Regularisation]:
    """A network without layers yet, and how to regularise the layers.

    Small pilot networks try what the recipe leaves open, and the default stands unless one clearly wins.
    """
    recipe, extractor = data.recipe, pixel_features(data)
    wanted = tuple(sorted(set(recipe.features.context_radii)))
    contexts = [wanted, ()] if recipe.context == "auto" else [wanted if recipe.context == "always" else ()]
    # Restraint helps a network carry over to other ground, and blurs detail among the labels that it has.
    restraints: tuple[Regularisation, ...] = (DECAYING, NOISY, FAINT) if data.is_spatial else (FAINT, NOISY)
    if data.skies and data.is_table:
        # Its rows repeat each other, so validation would reward learning by heart.
        restraints = (DECAYING,)
    regularisations = dict.fromkeys(data.regularised(each).regularisation for each in restraints)
    options = list(product(contexts, regularisations))
    radii, regularisation = options[0]
    if len(options) > 1 and data.validation:
        losses = {
            (radii, each): _pilot_losses(
                data.regularised(each), replace(extractor, context_radii=radii), data.validation
            )
            for radii, each in options
        }
        if data.is_spatial and len(contexts) > 1:
            least = [min(losses[each, other].mean() for other in regularisations) for each in contexts]
            kept = contexts[int(least[0] > _CONTEXT_MUST_LEAVE * least[1])]
            losses = {option: loss for option, loss in losses.items() if option[0] == kept}
        radii, regularisation = choose(losses, next(iter(losses)), data.validation)
    return replace(extractor, context_radii=radii), regularisation


def pixel_features(data: TrainingData) -> FlightNetwork:
    """The projection and, for values that are light, the logarithms, the screen and the reference."""
    recipe, skies, used = data.recipe, data.skies, np.array([band.used for band in data.description.bands])
    spectra = skies.spectra if skies else sample_spectra(data.patches, recipe.seed)
    bands, components = choose_bands(spectra, used, recipe.features.components, data.budget.projection)
    if skies is None:
        projection = with_filters(fit_projection(spectra, bands, components), data.targets.values(), spectra)
        return FlightNetwork(data.description, projection, ())
    bins, changes = choose_bins(skies, bands, components), skies.changes(np.random.default_rng(recipe.seed))
    projection = fit_projection(skies.logarithms(spectra), bands, components, changes, bins)
    targets = map(skies.logarithms, data.targets.values())
    projection = with_filters(projection, targets, skies.logarithms(spectra) + changes)
    units = min(MOST_UNITS, data.budget.screen // (components + len(data.targets) + 1))
    flies = recipe.novelty and units >= _FEWEST_SCREEN_UNITS
    labelled = labelled_features(data.patches, lambda cube: cube, recipe.seed, most=len(spectra))
    screen = fit_screen(skies, bins, projection, *labelled, units if flies else MOST_UNITS, recipe)
    reference = fit_reference(skies, bins, screen, recipe)
    extractor = FlightNetwork(
        data.description, projection, (), reference=reference, logarithms=skies.logarithms
    )
    return replace(extractor, screen=screen) if flies else extractor


def train_pilot(data: TrainingData, extractor: FlightNetwork, examples: Examples) -> FlightNetwork:
    schedule = data.schedule(_PILOT_STEPS, examples, learning_rate=0.02, mixup=data.recipe.teacher.mixup)
    return replace(extractor, layers=teach(_PILOT, examples, schedule, data.classes).mean_layers())


def _pilot_losses(data: TrainingData, extractor: FlightNetwork, validation: Validation) -> Floats:
    pilot = train_pilot(data, extractor, data.examples(extractor))
    propagation = choose_propagation(data, pilot) if data.is_spatial else "none"
    maps = {id(patch): propagated_map(pilot, propagation, patch) for patch in validation.patches}

    def held_out(smoothing: Smoothing) -> Floats:
        return validation.collect(lambda patch: smooth(maps[id(patch)], smoothing))

    return choose_smoothing(data, held_out, validation)[1]
