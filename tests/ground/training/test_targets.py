"""Rare classes that stand out."""

import numpy as np
import pytest

from orbayes.flight import Model, Smoothing, classify
from orbayes.ground import load_training_set, train
from orbayes.ground.learning.continuation import continue_from
from orbayes.ground.training.posterior import SparsePosterior
from orbayes.ground.training.recipe import quick_recipe
from orbayes.ground.training.stages.training_data import TrainingData
from orbayes.shared import LandClass

BANDS = np.linspace(0, 1, 40)
GROUND = np.array([1500 + 900 * BANDS, 2200 - 700 * BANDS, 1700 + 500 * np.sin(5 * BANDS)])
TARGET = GROUND[0] + 700 * np.exp(-(((BANDS - 0.6) / 0.06) ** 2))


def landscape(seed):
    rng = np.random.default_rng(seed)
    classes = np.kron(rng.permutation(np.arange(16) % 3).reshape(4, 4), np.ones((16, 16), int))
    return GROUND[classes] * rng.normal(1, 0.05, (64, 64, 1)) + rng.normal(0, 25, (64, 64, 40)), classes + 1


def taught(spectrum, pixels):
    cube, labels = landscape(0)
    labels[::2] = 0
    if spectrum is not None:
        cube[31, 20 : 20 + pixels] = spectrum + np.random.default_rng(1).normal(0, 25, (pixels, 40))
    labels[31, 20 : 20 + pixels] = 4
    return load_training_set(cube.astype(np.float32), labels)


@pytest.mark.parametrize("pixels", [1, 10])
def test_only_a_class_that_is_rare_and_stands_out_from_the_noise_is_a_target(pixels):
    assert list(TrainingData.of(taught(TARGET, pixels), quick_recipe()).targets) == [3]
    assert not TrainingData.of(taught(None, pixels), quick_recipe()).targets


def test_implants_reach_neither_the_validation_pixels_nor_the_users_scene():
    training_set = taught(TARGET, 10)
    before = training_set.tiles[0].cube.copy()
    data = TrainingData.of(training_set, quick_recipe())
    own, copy = data.patches
    np.testing.assert_array_equal(own.cube, before)
    np.testing.assert_array_equal(training_set.tiles[0].cube, before)
    changed = (copy.cube != own.cube).any(axis=-1)
    assert changed.sum() > 100
    assert ((copy.training[changed] == 3).all(), copy.validation.max()) == (True, -1)
    assert len(data.validation.truth) == (own.validation >= 0).sum()


def test_a_dark_target_is_not_implanted_in_ground_so_bright_that_it_would_not_show():
    cube, labels = landscape(0)
    cube[:, 48:], labels[:, 48:] = 40 * GROUND[1] * np.random.default_rng(0).uniform(0.4, 1, (64, 16, 1)), 5
    cube[31, 20], labels[31, 20] = TARGET, 4
    own, copy = TrainingData.of(load_training_set(cube.astype(np.float32), labels), quick_recipe()).patches
    changed = (copy.cube != own.cube).any(axis=-1)
    assert changed[:, :48].sum() > 50
    assert (copy.cube[:, 48:][changed[:, 48:]] < 0.3 * own.cube[:, 48:][changed[:, 48:]]).all()


def test_one_spectrum_teaches_a_class_that_is_found_in_half_a_lone_pixel_under_strong_smoothing(tmp_path):
    recipe = quick_recipe().changed(student=False, context="always", smoothing={"strength": 1})
    train(taught(TARGET, 1), tmp_path / "run", recipe, report=False, progress=False)
    model, (cube, _) = Model.load(tmp_path / "run" / "sparse.orb"), landscape(2)
    lone = np.zeros((64, 64), bool)
    lone[3::9, 5::9] = True
    cube[lone] = (cube[lone] + TARGET) / 2
    found = classify(model, cube.astype(np.float32)).labels == 3
    assert (model.smoothing.rare, found[lone].mean() >= 0.85, found[~lone].sum() <= 1) == ((3,), True, True)
    old = SparsePosterior.read(tmp_path / "run")
    classes = (LandClass(0, "first", "#000000"), *model.description.classes)
    updated = continue_from(old, classes, old.replay.draw(5, 0) + 3, np.zeros(5, int)).posterior
    assert updated.flight_network().smoothing.rare == (4,)
    assert (classify(model, cube.astype(np.float32), smoothing=Smoothing()).labels == 3).sum() < found.sum()
