"""Label propagation: the true labels correct the teacher's map before the flown networks learn it.

On the ground there is time for what flight cannot afford, and a network that sees its context can learn
the result.
"""

from dataclasses import replace
from functools import partial
from typing import Literal, get_args

import numpy as np
from scipy.special import softmax

from orbayes.flight import Smoothing, smooth
from orbayes.ground.dataset.training_set import Tile
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.training.stages.patches import has_data
from orbayes.ground.training.stages.training_data import FAINT, TrainingData
from orbayes.ground.training.stages.validation_scores import choose
from orbayes.ground.training.stages.walker import step_weights, walk

Propagation = Literal["none", "near", "far"]

_NEAR_SMOOTHING = Smoothing(sweeps=6, strength=1.0)
_REACH = 14  # about how many pixels a walker strays over even ground before it stops
_STOP_AT_LABEL = 1.0  # the weight of a step over even ground
# The walk blurs, so its answer is sharpened; the pixel's own keeps a voice, for what is thinner than a field.
_WALK_POWER, _OWN_POWER = 2.0, 0.3
_LEAST_PROBABILITY = 1e-3  # so that a pixel's own answer vetoes no class
_ENOUGH_LABELS, _MOST_PLENTY = 4000, 4.0  # the cap bounds the time of training


def propagate(
    probabilities: Floats, propagation: Propagation, extractor: FlightNetwork, patch: Tile
) -> Floats:
    """Near is the belief update, which suits labels on all sides of a pixel. Far crosses whole fields."""
    if propagation == "none":
        return probabilities
    known, labelled = probabilities.copy(), patch.training != UNLABELLED
    known[labelled] = np.eye(known.shape[-1])[patch.training[labelled]]
    if propagation == "near":
        return (known + smooth(known, _NEAR_SMOOTHING)) / 2
    valid = has_data(patch.cube)
    stops = np.where(labelled[valid], _STOP_AT_LABEL, _REACH**-2.0)
    walked = walk(step_weights(extractor.project(patch.cube), valid), stops, known[valid])
    blend = walked**_WALK_POWER * (known[valid] + _LEAST_PROBABILITY) ** _OWN_POWER
    known[valid] = blend / blend.sum(axis=1, keepdims=True)
    known[~valid] = np.nan
    return known


def propagated_map(network: FlightNetwork, propagation: Propagation, patch: Tile) -> Floats:
    """A network's probabilities for a patch, after label propagation."""
    return propagate(
        softmax(network.logits(network.features(patch.cube)), axis=-1), propagation, network, patch
    )


def choose_propagation(data: TrainingData, teacher: FlightNetwork) -> Propagation:
    """Far if the labels come in areas and near if they are scattered, unless validation clearly objects."""
    if not teacher.context_radii or data.recipe.smoothing.strength == 0:
        return "none"
    if (validation := data.validation) is None:
        return "near"
    wrong = {
        option: validation.collect(partial(propagated_map, teacher, option)).argmax(axis=1)
        != validation.truth
        for option in get_args(Propagation)
    }
    losses = {option: errors.astype(float) for option, errors in wrong.items()}
    return choose(losses, "far" if data.is_spatial else "near", validation)


def for_flown_networks(
    data: TrainingData, extractor: FlightNetwork, propagation: Propagation
) -> TrainingData:
    """A map that was propagated far should be learnt closely, and leaves little to smooth in flight.

    One that was propagated near has as much detail as it has labels. One that any propagation hurt will be
    hurt by smoothing too.
    """
    if not extractor.context_radii:
        return data
    data = replace(data, is_lean=data.budget.is_lean(extractor))
    if data.recipe.smoothing.sweeps is None:
        data = replace(data, recipe=data.recipe.changed(smoothing={"sweeps": 1}))
    if propagation == "far":
        return replace(data.regularised(FAINT), usual_strength=0.25)
    if propagation == "near":
        labels = sum(int(np.count_nonzero(patch.training != UNLABELLED)) for patch in data.patches)
        return replace(data, plenty=min(max(labels / _ENOUGH_LABELS, 1.0), _MOST_PLENTY))
    return replace(data, usual_strength=0.0)
