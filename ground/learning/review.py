"""Checks of an update: its calibration on labels that are held out, and the faults that it shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from orbayes.flight import Model
from orbayes.ground.evaluation.faults import missed_classes, overconfidence
from orbayes.ground.evaluation.scores import Scores, score
from orbayes.ground.learning.continuation import Continuation, continue_from
from orbayes.ground.learning.pixels import Pixels
from orbayes.ground.model.packing import pack_model
from orbayes.ground.training.posterior import SparsePosterior
from orbayes.ground.training.stages.calibration import Calibration
from orbayes.ground.training.stages.novelty import squared_distances
from orbayes.ground.training.stages.validation_scores import fit_temperature, tempered
from orbayes.shared.formats.description import LandClass

FEWEST_PIXELS, FEWEST_BLOCKS = 100, 20  # to recalibrate
_BLOCK = 8
_HELD_OUT_EVERY = 3
_SURE = 0.9
_MOST_CONTRADICTED, _FEWEST_CONTRADICTED = 0.25, 5
_LEAST_RETAINED, _LEAST_RETAINED_OF_CLASS = 0.9, 0.8
_FEWEST_REPLAYED = 30
_MOST_UNKNOWN = 0.1


def recalibrate(
    old: SparsePosterior, classes: Sequence[LandClass], pixels: Pixels, targets: NDArray[np.integer]
) -> tuple[Calibration, Scores | None]:
    """The calibration that suits a trial update on a third of the labels' blocks, and its scores there.

    If the labels are too few, the old calibration stays.
    """
    places = np.column_stack([pixels.rows, pixels.columns]) // _BLOCK
    blocks = np.unique(places, axis=0, return_inverse=True)[1].ravel()
    if len(targets) < FEWEST_PIXELS or blocks.max() + 1 < FEWEST_BLOCKS:
        return old.calibration, None
    held = np.random.default_rng(old.recipe.seed).permutation(blocks.max() + 1)[blocks] % _HELD_OUT_EVERY == 0
    held &= np.isin(targets, targets[~held])  # the trial must have seen each class that it is asked for
    if not held.any():
        return old.calibration, None
    trial = continue_from(old, classes, pixels.features[~held], targets[~held]).posterior
    probabilities = softmax(trial.flight_network().logits(pixels.features[held]), axis=1)
    truth = targets[held]
    factor = fit_temperature(probabilities, truth)
    if factor < 1:  # more confidence takes more evidence: every class, and one vote a block
        per_block, covered = len(truth) / len(np.unique(blocks[held])), len(np.unique(truth)) == len(classes)
        factor = fit_temperature(probabilities, truth, pixels_per_vote=per_block) if covered else 1.0
    calibration = replace(old.calibration, temperature=old.calibration.temperature * factor)
    return calibration, score(truth, probabilities.argmax(axis=1), classes, tempered(probabilities, factor))


def answers_of(posterior: SparsePosterior, pixels: Pixels) -> NDArray[np.integer]:
    """The index of each pixel's class before smoothing, or -1 where it is unknown."""
    network = posterior.flight_network()
    probabilities = softmax(network.logits(pixels.features), axis=1)
    unknown = ~pixels.trusted
    if screen := network.screen:
        unknown |= screen.rejects(pixels.features[:, : screen.coarse.weight.shape[1]])
    if head := network.novelty:
        distance = head.distance_weight * np.log1p(squared_distances(head, pixels.features))
        doubt = head.doubt_weight * np.log(1 - probabilities.max(axis=1) + head.doubt_floor)
        unknown |= distance + doubt + head.bias > Model(pack_model(network, posterior.ranges))._unknown_above
    return np.where(unknown, -1, probabilities.argmax(axis=1))


def update_faults(
    old: SparsePosterior,
    result: Continuation,
    pixels: Pixels,
    targets: NDArray[np.integer],
    held_out: Scores | None,
) -> Iterator[str]:
    """A sentence for each sign that the labels are wrong or that the new model is worse."""
    classes, known = result.posterior.extractor.description.classes, old.extractor.description.classes
    ids, known_ids = np.array([each.id for each in classes])[targets], np.array([each.id for each in known])
    before = softmax(old.flight_network().logits(pixels.features), axis=1)
    of_known = np.isin(ids, known_ids)
    contradicted = int((of_known & (before.max(axis=1) > _SURE) & (known_ids[before.argmax(1)] != ids)).sum())
    if contradicted >= max(_FEWEST_CONTRADICTED, _MOST_CONTRADICTED * of_known.sum()):
        yield (
            f"{contradicted:,} of {of_known.sum():,} labels of known classes contradict answers of which the "
            f"old model was over {_SURE:.0%} sure. Check their classes and places."
        )
    if (retained := result.replayed.accuracy or 0) < _LEAST_RETAINED:
        yield f"It keeps only {retained:.0%} of the old model's answers on what that knew."
    for entry in result.replayed.per_class:
        if entry.labelled >= _FEWEST_REPLAYED and (entry.recall or 0) < _LEAST_RETAINED_OF_CLASS:
            yield f"It keeps only {entry.recall:.0%} of what the old model called {entry.land_class.name!r}."
    after = result.posterior.flight_network().logits(pixels.features).argmax(axis=1)
    yield from missed_classes(score(targets, after, classes), "new labels")
    if (unknown := (answers_of(result.posterior, pixels) < 0).mean()) > _MOST_UNKNOWN:
        yield f"{unknown:.0%} of the new labels' pixels are still unknown. Train again with these labels."
    if held_out:
        yield from overconfidence(held_out, "labels that were held out")
