"""The core passes over runs of screened pixels, which must change nothing for the others."""

from dataclasses import replace

import numpy as np

from orbayes.flight import UNKNOWN, Capture, Smoothing, classify, read_product, write_product
from orbayes.ground.bayes.arrays import Layer
from tests.captures import write_envi
from tests.networks import packed
from tests.skies import clouded, correcting_model, correcting_network, ground

CLEAR = np.tile(ground(seed=1)[:24], (1, 5, 1))
_RANDOM = np.random.default_rng(0)
# Runs of every length and at every place in a tile.
CLOUD = (_RANDOM.random(CLEAR.shape[:2]) < 1 / 30).cumsum(axis=1) % 2 == 1
CLOUDY = np.where(CLOUD[..., None], clouded(CLEAR, rows=24), CLEAR)


def own_part(layer):
    return Layer(layer.weight.reshape(len(layer.bias), -1, 12).sum(axis=1), layer.bias)


def test_without_context_a_pixel_is_classified_as_if_there_were_no_cloud():
    network = correcting_network()
    head = replace(network.novelty, whitening=own_part(network.novelty.whitening))
    layers = (own_part(network.layers[0]), *network.layers[1:])
    model = packed(replace(network, layers=layers, context_radii=(), novelty=head), CLOUDY)
    found, expected = (
        classify(model, cube, smoothing=Smoothing("none"), novelty=True, correction=False)
        for cube in (CLOUDY, CLEAR)
    )
    assert (found.labels[CLOUD] == UNKNOWN).all()
    np.testing.assert_array_equal(found.confidence[~CLOUD], expected.confidence[~CLOUD])
    np.testing.assert_array_equal(found.novelty[~CLOUD], expected.novelty[~CLOUD])


def test_where_tiles_begin_changes_no_bit(monkeypatch, tmp_path):
    model = correcting_model()
    expected = classify(model, CLOUDY, novelty=True)
    assert (expected.labels[CLOUD] == UNKNOWN).all()
    assert (expected.labels[~CLOUD] != UNKNOWN).mean() > 0.9
    least = model.memory_needed(CLOUDY.shape[1])[0]
    capture = Capture.open(write_envi(tmp_path / "a.raw", CLOUDY, "bil"))
    for name, memory in (("roomy", 2**22), ("through scratch", 150_000)):
        write_product(model, capture, tmp_path / name, memory=memory)
    assert (tmp_path / "roomy").read_bytes() == (tmp_path / "through scratch").read_bytes()
    np.testing.assert_array_equal(read_product(tmp_path / "roomy").labels, expected.labels)
    for isa, memory in (("", least), ("", 2 * least), ("scalar", 2**22)):
        monkeypatch.setenv("ORBAYES_ISA", isa)
        found = classify(model, CLOUDY, novelty=True, memory=memory)
        np.testing.assert_array_equal(found.confidence, expected.confidence)
        np.testing.assert_array_equal(found.novelty, expected.novelty)
