"""The head that scores how unlike the training data a pixel is."""

from dataclasses import replace
from itertools import chain

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from orbayes.flight import Model
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.bayes.fitting import Examples
from orbayes.ground.model.network import FlightNetwork, Floats, NoveltyHead
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import Ranges
from orbayes.ground.training.stages.calibration import UNSMOOTHED, held_out, in_flight
from orbayes.ground.training.stages.patches import Validation
from orbayes.ground.training.stages.training_data import TrainingData

_FALSE_ALARM_RATES = (0.0001, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_TUNING_PIXELS = 200_000  # bounds the time
_SHRINKAGE = 0.05  # of the covariance's diagonal is added to it, which keeps it invertible
# Of the distance's weight. More finds a new class between known ones better, and cloud worse: a softmax is
# surer of cloud than of land.
_DOUBT_SHARE = 0.25
_LEAST_DISTANCE_DEVIATION = 0.1  # keeps the score finite when known pixels are all alike


def fit_head(extractor: FlightNetwork, examples: Examples, allowance: int) -> NoveltyHead | None:
    """The Mahalanobis distance to the nearest class, under the covariance that the classes share.

    It reads the narrowest context's means, which are less noisy than single pixels, and as many of
    their components as `allowance` weights pay for.
    """
    components = examples.inputs.shape[1] // (1 + len(extractor.context_radii))
    classes, members = np.unique(examples.targets, return_inverse=True)
    size = max(n for n in range(components + 1) if n * (n + 1) // 2 + n * len(classes) <= allowance)
    if size == 0:
        return None
    read = np.arange(size) + (components if extractor.context_radii else 0)
    values = examples.inputs[:, read].astype(np.float64)
    means = np.stack([values[members == index].mean(axis=0) for index in range(len(classes))])
    residuals = values - means[members]
    covariance = residuals.T @ residuals / len(values)
    covariance += np.diag(_SHRINKAGE * np.diag(covariance) + 1e-4 * values.var(axis=0) + 1e-8)
    whitening = solve_triangular(np.linalg.cholesky(covariance), np.eye(size), lower=True)

    weight = np.zeros((size, examples.inputs.shape[1]), np.float32)
    weight[:, read] = whitening
    layer = Layer(weight, (-whitening @ values.mean(axis=0)).astype(np.float32))
    return NoveltyHead(layer, (means @ whitening.T + layer.bias).astype(np.float32))


def tune_head(network: FlightNetwork, ranges: Ranges, data: TrainingData) -> NoveltyHead | None:
    """Centre and scale the score on known pixels under any sky, and find its thresholds in the core."""
    if (head := network.novelty) is None:
        return None
    known = data.known_pixels()
    copies = data.under_skies(known.patches, _TUNING_PIXELS)
    truth, blocks = np.tile(known.truth, len(copies)), np.tile(known.blocks, len(copies))
    known = Validation(tuple(chain(*copies)), truth, blocks)
    distance = np.log1p(squared_distances(head, known.collect(lambda patch: network.features(patch.cube))))
    top = held_out(Model(pack_model(network, ranges)), known, UNSMOOTHED).max(axis=1)
    doubt = np.log(1 - top + head.doubt_floor)
    distance_weight = 1 / max(float(distance.std()), _LEAST_DISTANCE_DEVIATION)
    doubt_weight = _DOUBT_SHARE * distance_weight
    bias = -float(np.mean(distance_weight * distance + doubt_weight * doubt))
    head = replace(head, distance_weight=distance_weight, doubt_weight=doubt_weight, bias=bias)

    model = Model(pack_model(replace(network, novelty=head), ranges))
    scores = known.collect(lambda patch: in_flight(model, patch, UNSMOOTHED).novelty)
    # This rank gives the stated rate on average, however few the pixels, as in conformal prediction.
    levels = np.quantile(scores, 1 - np.array(_FALSE_ALARM_RATES), method="weibull")
    return replace(head, thresholds=tuple(zip(_FALSE_ALARM_RATES, levels.tolist(), strict=True)))


def squared_distances(head: NoveltyHead, features: Floats) -> Floats:
    """To the nearest centre."""
    return cdist(head.whitening(features), head.centres, "sqeuclidean").min(axis=1)
