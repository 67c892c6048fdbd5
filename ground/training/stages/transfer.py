"""How much less sure a model should be on a capture that it has not learnt."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from orbayes.ground.bayes.designs import teach
from orbayes.ground.dataset.training_set import Tile
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.model.network import FlightNetwork
from orbayes.ground.training.stages.features import PILOT, pilot_schedule
from orbayes.ground.training.stages.patches import labelled_features
from orbayes.ground.training.stages.training_data import TrainingData
from orbayes.ground.training.stages.validation_scores import fit_temperature

_MOST_FOLDS, _SCORED_PIXELS = 4, 3000  # bound the time


def wariness(data: TrainingData, extractor: FlightNetwork) -> float:
    """A factor on the temperature, for validation pixels that share their captures with training.

    Pilots learn from some of the captures. This is the temperature that they need on the others, over the
    one that they need on their own captures' validation pixels.
    """
    taught = sorted({patch.scene for patch in data.patches if (patch.training != UNLABELLED).any()})
    held = [replace(each, training=each.validation) for each in data.patches if each.scene in taught]
    if len(taught) < 2 or not any((patch.training != UNLABELLED).any() for patch in held):
        return 1.0
    answers: tuple[list, list] = ([], [])
    for fold in np.array_split(taught, min(len(taught), _MOST_FOLDS)):
        examples = replace(data, patches=tuple(p for p in data.patches if p.scene not in fold)).examples(
            extractor
        )
        pilot = replace(
            extractor,
            layers=teach(PILOT, examples, pilot_schedule(data, examples), data.classes).mean_layers(),
        )
        scored: tuple[list[Tile], ...] = (
            [p for p in data.patches if p.scene in fold],
            [p for p in held if p.scene not in fold],
        )
        for found, patches in zip(answers, scored, strict=True):
            if any((patch.training != UNLABELLED).any() for patch in patches):
                features, truth = labelled_features(
                    patches, extractor.features, data.recipe.seed, _SCORED_PIXELS
                )
                known = np.isin(truth, examples.targets)
                found.append((softmax(pilot.logits(features[known]), axis=1), truth[known]))
    if not all(sum(len(truth) for _, truth in each) for each in answers):
        return 1.0
    elsewhere, at_home = (
        fit_temperature(
            np.concatenate([pair[0] for pair in each]), np.concatenate([pair[1] for pair in each])
        )
        for each in answers
    )
    return round(max(elsewhere / at_home, 1), 3)
