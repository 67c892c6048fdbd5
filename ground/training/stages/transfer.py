"""How much less sure a model should be on a capture that it has not learnt."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from orbayes.ground.bayes.fitting import Examples
from orbayes.ground.dataset.training_set import Tile
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.training.stages.features import train_pilot
from orbayes.ground.training.stages.patches import labelled_features
from orbayes.ground.training.stages.training_data import TrainingData
from orbayes.ground.training.stages.validation_scores import fit_temperature

Answer = tuple[Floats, int]  # a pixel's probabilities, and its true class

_MOST_FOLDS, _SCORED_PIXELS = 4, 3000  # bound the time


def wariness(data: TrainingData, extractor: FlightNetwork) -> float:
    """A factor on the temperature, for validation pixels that share their captures with training.

    Pilots learn from some of the captures. This is the temperature that they need on the others, over the
    one that they need on their own captures' validation pixels.
    """
    taught = sorted({patch.scene for patch in data.patches if _has_labels([patch])})
    held = [replace(each, training=each.validation) for each in data.patches if each.scene in taught]
    if len(taught) < 2:
        return 1.0
    elsewhere, at_home = [], []
    for fold in np.array_split(taught, min(len(taught), _MOST_FOLDS)):
        others = tuple(patch for patch in data.patches if patch.scene not in fold)
        examples = replace(data, patches=others).examples(extractor)
        pilot = train_pilot(data, extractor, examples)
        elsewhere += _answers(data, pilot, examples, [patch for patch in data.patches if patch.scene in fold])
        at_home += _answers(data, pilot, examples, [patch for patch in held if patch.scene not in fold])
    if not (elsewhere and at_home):
        return 1.0
    return round(max(_temperature(elsewhere) / _temperature(at_home), 1), 3)


def _answers(data: TrainingData, pilot: FlightNetwork, learnt: Examples, patches: list[Tile]) -> list[Answer]:
    """For the labelled pixels whose classes the pilot knows."""
    if not _has_labels(patches):
        return []
    features, truth = labelled_features(patches, pilot.features, data.recipe.seed, _SCORED_PIXELS)
    known = np.isin(truth, learnt.targets)
    return list(zip(softmax(pilot.logits(features[known]), axis=1), truth[known], strict=True))


def _temperature(answers: list[Answer]) -> float:
    probabilities, truth = zip(*answers, strict=True)
    return fit_temperature(np.array(probabilities), np.array(truth))


def _has_labels(patches: list[Tile]) -> bool:
    return any((patch.training != UNLABELLED).any() for patch in patches)
