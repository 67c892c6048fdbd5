"""The teacher learns from the labels, and then labels every pixel for the networks that fly."""

import copy

import numpy as np

from orbayes.ground.bayes.choices import Schedule
from orbayes.ground.bayes.designs import build, start_in_doubt, teach
from orbayes.ground.bayes.fitting import Examples, Progress, fit
from orbayes.ground.bayes.measures import auroc
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.bayes.prediction import predict
from orbayes.ground.dataset.training_set import Tile
from orbayes.ground.evaluation.scores import Scores, score
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.training.stages.company import in_other_company
from orbayes.ground.training.stages.patches import first_patches, has_data
from orbayes.ground.training.stages.propagation import Propagation, propagate
from orbayes.ground.training.stages.skies import under_skies
from orbayes.ground.training.stages.training_data import TrainingData
from orbayes.ground.training.stages.validation_scores import fit_temperature, tempered

REFIT_SHARE = 0.5  # of a stage's steps, when it goes on with the validation labels added
_LEAST_LABELLED_SHARE = 0.3  # labelled pixels are repeated, so that the teacher's do not swamp them
_SAMPLES_FOR_UNCERTAINTY, _MOST_JUDGED_DRAWS = 32, 200_000  # bound the time of judging
# Variances move little in a thousand steps, so they start as wide as the number of labels warrants.
_STARTING_IN_DOUBT = ("stabilised", "gaussian")
_MOST_DOUBT, _LABELS_THAT_HALVE_DOUBT = 0.5, 1000
_FULL_WIDTH = 512  # of the default teacher
# Adam moves every weight about as far, so a wider layer needs a lower rate.
_RATE_TIMES_WIDTH, _HIGHEST_RATE = 2.0, 0.015


def train_teacher(data: TrainingData, extractor: FlightNetwork, progress: Progress | None = None) -> Network:
    examples, design = data.examples(extractor), data.recipe.design()
    schedule = _schedule(data, examples, 1)
    if design.method not in _STARTING_IN_DOUBT or design.initial_variance is not None:
        return teach(design, examples, schedule, data.classes, progress)
    teacher = build(design, examples.inputs.shape[1], data.classes, seed=schedule.seed)
    # Noise averages out over a layer's units, so a narrow one bears less.
    bearable = min(1.0, min(design.hidden, default=0) / _FULL_WIDTH)
    start_in_doubt(teacher, bearable * _MOST_DOUBT / (1 + len(examples) / _LABELS_THAT_HALVE_DOUBT))
    fit(teacher, examples, schedule, progress)
    return teacher


def refit_teacher(
    data: TrainingData, extractor: FlightNetwork, teacher: Network, progress: Progress
) -> Network:
    if data.recipe.design().resolved().linear:
        return train_teacher(data, extractor, progress)
    examples, refitted = data.examples(extractor), copy.deepcopy(teacher)
    fit(refitted, examples, _schedule(data, examples, REFIT_SHARE), progress)
    return refitted


def judge_teacher(
    data: TrainingData, extractor: FlightNetwork, teacher: Network
) -> tuple[Scores | None, float | None]:
    """Its scores on held-out pixels, and the AUROC with which its mutual information finds its errors."""
    if data.validation is None:
        return None, None
    features = data.validation.collect(lambda patch: extractor.features(patch.cube))
    samples = max(2, min(_SAMPLES_FOR_UNCERTAINTY, _MOST_JUDGED_DRAWS // len(features)))
    prediction = predict(teacher, features, samples, seed=data.recipe.seed, device=data.device)
    truth, labels = data.validation.truth, prediction.probabilities.argmax(axis=1)
    wrong = labels != truth
    probabilities = tempered(prediction.probabilities, fit_temperature(prediction.probabilities, truth))
    is_defined = 0 < wrong.sum() < len(truth) and prediction.epistemic.any()
    error_auroc = auroc(prediction.epistemic, wrong) if is_defined else None
    return score(truth, labels, data.description.classes, probabilities), error_auroc


def soft_labels(
    data: TrainingData, extractor: FlightNetwork, teacher: Network, propagation: Propagation
) -> Examples:
    """The teacher's probabilities for unlabelled pixels, and for labelled ones blended with the truth."""
    labelled, settings = data.examples(extractor), data.recipe.distillation
    truth = np.eye(data.classes, dtype=np.float32)[labelled.targets.astype(int)]
    prediction = _predicted(data, teacher, labelled.inputs)
    blended = settings.label_weight * truth + (1 - settings.label_weight) * prediction
    parts = [
        _label_patch(data, extractor, teacher, propagation, each)
        for each in first_patches(data.patches, settings.pixels)
    ]
    unlabelled = sum(len(features) for features, _ in parts)
    repeats = max(1, round(_LEAST_LABELLED_SHARE / (1 - _LEAST_LABELLED_SHARE) * unlabelled / len(labelled)))
    parts += [(labelled.inputs, blended)] * repeats
    features, targets = (np.concatenate(column) for column in zip(*parts, strict=True))
    augment = under_skies(data.skies, extractor) if data.skies else None
    return Examples(features, targets, data.weights_of(targets.argmax(axis=1)), augment)


def _label_patch(
    data: TrainingData, extractor: FlightNetwork, teacher: Network, propagation: Propagation, patch: Tile
) -> tuple[Floats, Floats]:
    features, labelled = extractor.features(patch.cube), patch.training != UNLABELLED
    unlabelled = has_data(patch.cube) & ~labelled
    probabilities = np.full((*labelled.shape, data.classes), np.nan, np.float32)
    if unlabelled.any():
        probabilities[unlabelled] = _predicted(data, teacher, features[unlabelled])
    probabilities = propagate(probabilities, propagation, extractor, patch)
    if not extractor.context_radii:
        return features[unlabelled], probabilities[unlabelled]
    probabilities[labelled] = np.eye(data.classes)[patch.training[labelled]]
    random, projected = np.random.default_rng(data.recipe.seed), extractor.project(patch.cube)
    others, answers = in_other_company(projected, probabilities, extractor.context_radii, random)
    return np.vstack([features[unlabelled], others]), np.vstack([probabilities[unlabelled], answers])


def _predicted(data: TrainingData, teacher: Network, features: Floats) -> Floats:
    recipe = data.recipe
    return predict(
        teacher, features, recipe.teacher.samples, seed=recipe.seed, device=data.device
    ).probabilities


def _schedule(data: TrainingData, examples: Examples, share: float) -> Schedule:
    teacher = data.recipe.teacher
    settings = teacher.model_dump(include={"batch", "kl_weight", "mixup"})
    rate = teacher.learning_rate or min(_HIGHEST_RATE, _RATE_TIMES_WIDTH / max(teacher.hidden, default=1))
    return data.schedule(teacher.steps * share, examples, learning_rate=rate, **settings)
