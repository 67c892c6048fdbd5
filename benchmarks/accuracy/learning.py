"""What `suggest` saves in labels, and what `update` gains and costs."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nacl.signing import SigningKey
from numpy.typing import NDArray

from benchmarks.accuracy.awareness import run_without
from benchmarks.accuracy.flown import accuracy_of, trained
from benchmarks.scenes import scarce_split
from orbayes.flight import Model
from orbayes.ground.dataset.indian_pines import load_indian_pines
from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.learning.suggest import suggest
from orbayes.ground.learning.update import update
from orbayes.ground.station.signing import sign_model
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.run import Run

RANDOM_COUNTS = (600, 1000)
FIRST_LABELS, ROUND, ROUNDS = 150, 150, 3
UPDATE_LABELS = 300


def active_learning(cache: Path, recipe: Recipe) -> dict[str, dict[int, float]]:
    """A random half of the labelled pixels can be asked about, and the other half tests."""
    pines = load_indian_pines()
    order = np.random.default_rng(recipe.seed).permutation(np.flatnonzero(pines.labels))
    pool, tested = np.array_split(order, 2)

    def labels_at(places: NDArray) -> NDArray:
        return pines.labels * np.isin(np.arange(pines.labels.size), places).reshape(pines.labels.shape)

    def learn(places: NDArray) -> tuple[Run, float]:
        run = trained(cache, load_training_set(pines.cube, labels_at(places), seed=recipe.seed), recipe)
        return run, accuracy_of(Model.load(run.sparse), pines.cube, labels_at(tested))

    known, suggested = pool[:FIRST_LABELS], {}
    run, suggested[len(known)] = learn(known)
    for _ in range(ROUNDS):
        picks = suggest(
            run, pines.cube, ROUND, among=labels_at(np.setdiff1d(pool, known)) > 0, seed=recipe.seed
        )
        known = np.union1d(known, np.ravel_multi_index((picks.rows, picks.columns), pines.labels.shape))
        run, suggested[len(known)] = learn(known)
    return {"suggested": suggested, "random": {count: learn(pool[:count])[1] for count in RANDOM_COUNTS}}


def added_class(cache: Path, class_id: int, recipe: Recipe) -> dict[str, float]:
    """The class that a run lacked, learnt from its training labels alone."""
    pines = load_indian_pines()
    split, is_new = scarce_split(recipe.seed), pines.labels == class_id
    run = run_without(cache, class_id, recipe)
    return _updated(run, pines.cube, split.training * is_new, split.test * ~is_new, split.test * is_new)


def later_season(cache: Path, recipe: Recipe) -> dict[str, float]:
    """The scarce split's scene with more leaves, learnt from pixels suggested among its training ones."""
    pines = load_indian_pines()
    split = scarce_split(recipe.seed)
    run = trained(cache, pines.training_set(split, recipe.seed), recipe)
    grown = (0.7 * pines.cube + 0.3 * pines.cube[pines.labels == 13].mean(axis=0)).round().astype(np.uint16)
    picks, labels = (
        suggest(run, grown, UPDATE_LABELS, among=split.training > 0),
        np.zeros_like(split.training),
    )
    labels[picks.rows, picks.columns] = split.training[picks.rows, picks.columns]
    return _updated(run, grown, labels, split.test, split.test)


def _updated(
    run: Run, cube: NDArray, labels: NDArray, old_test: NDArray, new_test: NDArray
) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        new = Model.load(update(run, cube, labels, folder, progress=False).sparse)
    old, original, key = Model.load(run.sparse), load_indian_pines().cube, SigningKey(bytes(32))
    return {
        "labels": int(np.count_nonzero(labels)),
        "old_before": accuracy_of(old, original, old_test),
        "old_after": accuracy_of(new, original, old_test),
        "new_before": accuracy_of(old, cube, new_test),
        "new_after": accuracy_of(new, cube, new_test),
        "difference_bytes": len(sign_model(new, key, 1, base=old)),
        "whole_bytes": len(sign_model(new, key, 1)),
    }
