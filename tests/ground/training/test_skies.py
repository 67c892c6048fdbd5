"""Training on some captures, and mapping others."""

from dataclasses import replace

import numpy as np
import pytest

from orbayes.flight import UNKNOWN, Capture, Model, Smoothing, classify, measure
from orbayes.ground import load_training_set, suggest, train, update
from orbayes.ground.training.stages.company import in_other_company
from orbayes.ground.training.stages.skies import choose_skies, varied_features
from tests import skies
from tests.ground.training.fields import BRIEF, some_of

LATER, TRUTH = skies.under_sky(skies.ground(1)), skies.fields(1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    loaded = skies.training_set(skies.ground(), some_of(skies.fields() + 1))
    return train(loaded, tmp_path_factory.mktemp("run"), BRIEF, report=False, progress=False)


@pytest.mark.parametrize("correction", [True, False])
def test_a_model_maps_ground_under_another_sky_right_up_to_cloud_which_is_unknown(run, correction):
    labels = classify(Model.load(run.sparse), skies.clouded(LATER, rows=27), correction=correction).labels
    assert (labels[:27] == UNKNOWN).all()
    assert (labels[27:30] == TRUTH[27:30]).mean() > 0.95
    assert (labels[30:] == TRUTH[30:]).mean() > 0.95


@pytest.mark.parametrize("kind", range(6))
def test_one_kind_of_ground_that_fills_a_hazy_capture_stays_what_it_is(run, kind):
    cube = skies.under_sky(skies.ground(2, kinds=[kind]), haze=0.3)
    assert (classify(Model.load(run.sparse), cube).labels == kind).mean() > 0.95


def test_suggest_and_update_see_corrected_pixels(run, tmp_path):
    cube = skies.rippled(skies.ground(1), 0.06)
    picks = suggest(run, cube, 60)
    mapped = classify(Model.load(run.sparse), cube, smoothing=Smoothing("none"), unknown_above=np.inf).labels
    assert (picks.predicted == mapped[picks.rows, picks.columns] + 1).mean() > 0.9
    updated = update(run, cube, some_of(TRUTH + 1, 0.03), tmp_path, progress=False)
    assert updated.metrics["update"]["right_before"] > 0.95
    assert classify(Model.load(updated.sparse), cube).findings.verdict == "corrected"


def test_a_few_labels_teach_the_screen_a_class_that_it_rejected(run, tmp_path):
    cube, truth = skies.clouded(LATER, rows=24), TRUTH + 1
    truth[:24] = 7
    updated = update(run, cube, some_of(truth * (truth == 7), 0.01), tmp_path, progress=False)
    model = Model.load(updated.sparse)
    found = classify(model, cube, novelty=True)
    assert (found.labels + 1 == truth).mean() > 0.9
    assert (found.novelty[:24] > model.novelty_threshold(0.01)).mean() < 0.1


def test_scenes_are_brought_to_one_sun_and_exposure():
    lights = [(30, 10), (60, 10), (60, 25)]
    cubes = [skies.ZERO + (skies.ground() - skies.ZERO) * np.sin(np.radians(s)) * e / 10 for s, e in lights]
    loaded = skies.training_set(
        cubes, [some_of(skies.fields() + 1, seed=n) for n in range(3)], offset=-skies.ZERO
    )
    tiles = [
        replace(t, sun_elevation=s, exposure_time=e) for t, (s, e) in zip(loaded.tiles, lights, strict=True)
    ]
    brought, found = choose_skies(replace(loaded, tiles=tuple(tiles)), BRIEF)
    assert (found.sun, found.exposure) == pytest.approx((np.sin(np.radians(50)), 15))
    for tile in brought.tiles:
        np.testing.assert_allclose(tile.cube[..., :40], brought.tiles[0].cube[..., :40], rtol=0.03)


def broad(kinds, seed=0):
    """Woods and soil in six bands of reflectance."""
    spectra = np.array([[400, 600, 400, 3500, 1700, 800], [900, 1200, 1500, 2200, 2900, 2400]])
    return spectra[kinds] * np.random.default_rng(seed).normal(1, 0.05, (*kinds.shape, 6))


@pytest.fixture(scope="module")
def broad_run(tmp_path_factory):
    loaded = load_training_set(broad(skies.fields() % 2), skies.fields() % 2 + 1)
    bands = zip(loaded.description.bands, (485, 560, 660, 835, 1650, 2220), strict=True)
    description = replace(loaded.description, bands=tuple(replace(b, wavelength=at) for b, at in bands))
    folder = tmp_path_factory.mktemp("broad")
    return train(replace(loaded, description=description), folder, BRIEF, report=False, progress=False)


def test_the_suns_height_does_not_rescale_reflectance(broad_run):
    assert broad_run.metrics["quantity"].endswith("reflectance")
    kinds = skies.fields() % 2
    capture = Capture.from_array(broad(kinds), sun_elevation=10, exposure_time=3)
    found = classify(Model.load(broad_run.sparse), capture)
    assert (found.findings.brightness, (found.labels == kinds).mean()) == (1, pytest.approx(1, abs=0.01))


def test_with_few_bands_only_a_capture_as_varied_as_training_tells_its_light(broad_run):
    model, mixed = Model.load(broad_run.sparse), broad(skies.fields() % 2, seed=1)
    assert measure(model, mixed).findings.verdict == "unchanged"
    left = measure(model, 1.15 * mixed).apply(1.15 * mixed) / mixed
    assert np.abs(left - 1).mean() < 0.05
    for kind in (0, 1):
        assert measure(model, 1.15 * broad(np.full((64, 80), kind))).findings.verdict == "unchanged"


@pytest.mark.parametrize(("centred", "correction"), [(False, "none"), (True, "auto")])
def test_values_that_are_not_light_get_no_skies(centred, correction):
    cube = (skies.ground() - skies.ground().mean(axis=(0, 1))) if centred else skies.ground()
    loaded = load_training_set(cube, skies.fields() + 1)
    assert choose_skies(loaded, BRIEF.changed(correction=correction))[1] is None


def test_features_are_varied_as_their_spectra_would_be():
    found = choose_skies(
        skies.training_set(skies.ground(), skies.fields() + 1, exposure_time=20, sun_elevation=60), BRIEF
    )[1]
    network = replace(skies.correcting_network(), context_radii=())
    features = network.project(found.spectra)
    directly = network.project(
        found.varied(found.spectra, found.variations.draw(len(features), np.random.default_rng(1)))
    )
    changes = varied_features(found, network, features, seed=0) - features
    varied = np.abs(changes).sum(axis=1) > 0
    np.testing.assert_allclose(
        changes[varied].std(axis=0)[:6], (directly - features).std(axis=0)[:6], rtol=0.25
    )


def test_other_company_changes_only_the_context_and_leans_to_the_pixels_own_class():
    answers = np.eye(6)[TRUTH]
    features, targets = in_other_company(answers.astype(np.float32), answers, (6,), np.random.default_rng(0))
    np.testing.assert_array_equal(features[:, :6], targets)
    assert (features[:, 6:] * targets).sum(axis=-1).mean() > 0.7
