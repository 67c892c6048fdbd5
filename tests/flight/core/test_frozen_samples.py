"""Files of each released version. Never regenerate them: they stand for what users have stored."""

from dataclasses import astuple

import numpy as np
import pytest

from orbayes.flight import UNKNOWN, Capture, Model, classify, read_product
from orbayes.flight.core.inference import AS_GIVEN
from orbayes.shared import OrbayesError
from tests import skies
from tests.captures import MAP_INFO
from tests.needs import SAMPLES


def test_the_frozen_model_still_gives_the_frozen_product():
    model, product = Model.load(SAMPLES / "model-v1.orb"), read_product(SAMPLES / "product-v1.orbp")
    assert (model.id, model.weights, product.model_id) == ("8e624cae8fd7d1ae", 724, model.id)
    assert (product.counts, product.unknown_count, product.no_data_count) == ((91, 7, 28, 0, 35), 52, 3)
    assert (product.classes, product.georeferencing) == (model.description.classes, MAP_INFO.encode())

    found = classify(model, Capture.open(SAMPLES / "capture.bil"), unknown_above=1.2)
    np.testing.assert_array_equal(product.labels, found.labels)
    undoubted = classify(model, Capture.open(SAMPLES / "capture.bil"), **AS_GIVEN)
    np.testing.assert_allclose(product.confidence, undoubted.confidence, atol=1 / 61)
    assert not model.corrects
    assert product.findings.verdict == found.findings.verdict == "not measured"
    np.testing.assert_allclose(product.novelty, found.novelty, atol=0.05)
    cube = np.fromfile(SAMPLES / "capture.bil", "<u2").reshape(12, 21, 18)
    np.testing.assert_array_equal(
        product.spectra.values, cube[product.spectra.rows, :, product.spectra.columns]
    )


def test_the_frozen_model_and_product_of_version_2_still_open():
    model, frozen = Model.load(SAMPLES / "model-v2.orb"), read_product(SAMPLES / "product-v2.orbp")
    assert (frozen.model_id, frozen.target) == (model.id, "Trondheim")
    assert (frozen.findings.verdict, frozen.findings.dead_bands) == ("corrected", 1)
    assert classify(model, Capture.open(SAMPLES / "later.bil")).findings.dead_bands == 1


def test_the_frozen_model_of_version_3_still_maps_its_ground_under_a_sky_and_screens_cloud():
    found = classify(Model.load(SAMPLES / "model-v3.orb"), skies.clouded(skies.under_sky(skies.ground(1)), 8))
    assert (found.labels[:8] == UNKNOWN).all()
    assert (found.labels[8:] == skies.fields(1)[8:]).mean() > 0.95


def test_the_frozen_product_of_version_3_keeps_its_place_patches_rare_pixels_and_picture():
    product = read_product(SAMPLES / "product-v3.orbp")
    assert (product.shape, product.map_scale, product.counts) == ((256, 256), 4, (32346, 33096, 94))
    assert (product.labels == 2).sum() == product.counts[2]
    assert astuple(product.patches[0]) == (2, 102, 33, (100, 105), (30, 37), 35, 1.0, 173.595265, 58.612486)
    assert (product.quicklook.shape, product.quicklook.sum()) == ((10, 10, 4), 76684)


def test_a_newer_product_is_refused_by_name():
    content = (SAMPLES / "product-v1.orbp").read_bytes()
    with pytest.raises(OrbayesError, match="downlink product format version 4"):
        read_product(content[:4] + b"\4" + content[5:])
