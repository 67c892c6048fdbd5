from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax

from orbayes.ground.bayes.fitting import Examples
from orbayes.ground.dataset.training_set import Tile
from orbayes.ground.model.network import FlightNetwork, with_context
from orbayes.ground.training.stages.compression import student_widths
from orbayes.ground.training.stages.novelty import fit_head, squared_distances
from orbayes.ground.training.stages.patches import Validation, cut_patches, find_validation, labelled_features
from orbayes.ground.training.stages.projection import choose_bands, fit_projection
from orbayes.ground.training.stages.validation_scores import choose, fit_temperature
from orbayes.shared import OrbayesError


def test_the_projection_finds_a_signal_that_noisy_bands_would_drown():
    random = np.random.default_rng(0)
    signal = random.normal(size=(3000, 1))
    noise = np.where(np.arange(30) < 3, 0.05, 3.0)
    spectra = 500 + signal + noise * random.normal(size=(3000, 30))
    feature = fit_projection(spectra, np.arange(30), components=1)(spectra)[:, 0]
    plain = np.linalg.svd((spectra - spectra.mean(0)) / spectra.std(0), full_matrices=False)[0][:, 0]
    assert abs(np.corrcoef(feature, signal[:, 0])[0, 1]) > 0.995 > abs(np.corrcoef(plain, signal[:, 0])[0, 1])


@given(st.integers(1, 40), st.integers(2, 60), st.integers(4, 600))
def test_the_projection_keeps_to_its_allowance_and_gives_centred_features(bands, pixels, allowance):
    spectra = np.random.default_rng(bands).normal(100, 5, (pixels, bands + 2))
    spectra[:, -1] = 7
    layer = fit_projection(spectra, *choose_bands(spectra, np.arange(bands + 2) > 0, 32, allowance))
    assert 0 < np.count_nonzero(layer.weight) <= allowance
    assert not layer.weight[:, [0, -1]].any()
    assert np.allclose(layer(spectra).mean(axis=0), 0, atol=1e-3)
    assert np.mean(layer(spectra) ** 2) == pytest.approx(1, rel=1e-2)


def test_a_blank_scene_is_refused():
    with pytest.raises(OrbayesError, match="same spectrum"):
        choose_bands(np.ones((9, 4)), np.ones(4, bool), 2, 100)


@pytest.mark.parametrize("shape", [(330, 170), (1, 30_000), (161, 161)])
def test_patches_give_each_label_once_with_the_context_that_it_has_in_the_whole_scene(shape):
    random = np.random.default_rng(0)
    cube = np.stack([np.arange(np.prod(shape)).reshape(shape), random.normal(size=shape)], axis=-1)
    role = random.integers(-1, 20, shape)
    tile = Tile(cube, np.where(role == 0, 0, -1), np.where(role == 1, 1, -1))
    patches, whole = cut_patches([tile], margin=3, seed=0), with_context(cube, (3,))

    taught, _ = labelled_features(patches, lambda cube: with_context(cube, (3,)), seed=0)
    held = find_validation(patches, 3, 0, table=False).collect(lambda patch: with_context(patch.cube, (3,)))
    assert len(patches) > 1
    assert np.allclose(taught[taught[:, 0].argsort()], whole[role == 0])
    assert np.allclose(held[held[:, 0].argsort()], whole[role == 1])


@pytest.mark.parametrize("true", [0.5, 1.0, 3.0])
def test_the_temperature_that_made_the_labels_is_found(true):
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (6000, 4))
    labels = (logits / true + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(softmax(logits, axis=1), labels) == pytest.approx(true, rel=0.08)


def test_three_right_answers_hardly_move_the_temperature():
    assert fit_temperature(np.array([[0.9, 0.1]] * 3), np.zeros(3, int)) > 0.85


def test_the_default_yields_to_a_gain_everywhere_but_not_to_a_larger_one_in_one_block():
    validation = Validation((), np.zeros(200, int), np.arange(200) // 20)
    losses = {"default": np.ones(200), "lucky": 1.0 * (np.arange(200) >= 20)}
    assert choose(losses, "default", validation) == "default"
    assert choose(losses | {"better": np.full(200, 0.95)}, "default", validation) == "better"


@given(st.integers(1, 200), st.integers(2, 50), st.integers(300, 50_000))
def test_the_student_fits_its_budget(inputs, outputs, keep):
    widths = (inputs, *student_widths(inputs, outputs, keep), outputs)
    assert sum(before * after for before, after in pairwise(widths)) <= keep


def test_the_novelty_distance_is_the_mahalanobis_distance_to_the_nearest_class():
    random = np.random.default_rng(0)
    mixing, means = np.eye(4) + 0.2 * random.normal(size=(4, 4)), random.normal(0, 4, (3, 4))
    classes = random.integers(3, size=20_000)
    features = means[classes] + random.normal(size=(20_000, 4)) @ mixing
    head = fit_head(FlightNetwork(None, None, ()), Examples(features, classes), allowance=100)
    probes = random.normal(0, 6, (50, 4))
    expected = cdist(probes, means, "mahalanobis", VI=np.linalg.inv(mixing.T @ mixing)).min(axis=1)
    assert np.allclose(np.sqrt(squared_distances(head, probes)), expected, rtol=0.12)
