import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import measure_ranges
from orbayes.shared import LandClass, OrbayesError
from orbayes.shared.formats.differences import apply_difference, make_difference
from orbayes.shared.formats.upload import HEADER_BYTES
from rigs.tiny_satellite import tiny_cube, tiny_network

NOISE = random.Random(0).randbytes(30_000)
pieces = st.lists(st.binary(max_size=40) | st.builds(lambda at: NOISE[at : at + 90], st.integers(0, 200)))


@given(pieces, pieces)
def test_any_model_is_rebuilt_from_any_base(new, old):
    model, base = b"".join(new), b"".join(old)
    assert apply_difference(make_difference(model, base), base, len(model)) == model


def test_moved_sections_cost_only_what_is_new():
    model = NOISE[:5001] + b"a new class" + NOISE[20_000:] + NOISE[5003:19_000]
    assert len(make_difference(model, NOISE)) < 150


def test_a_new_class_and_last_layer_cost_under_a_quarter_of_the_model():
    old = tiny_network(hidden=(256, 256), density=0.2)
    ranges = measure_ranges(old, [tiny_cube().astype(np.float32)])
    classes = (*old.description.classes, LandClass(9, "flooded fields", "#0000ff"))
    live_units = old.layers[-1].weight.any(axis=0)
    last = Layer(np.random.default_rng(0).normal(0, 0.1, (5, 256)) * live_units, np.zeros(5))
    new = replace(old, description=replace(old.description, classes=classes), layers=(*old.layers[:-1], last))
    model, base = pack_model(new, ranges), pack_model(old, ranges)
    assert HEADER_BYTES + len(make_difference(model, base)) < len(model) / 4 < len(make_difference(model))


@pytest.mark.parametrize("difference", [b"", b"\xff" * 40, make_difference(bytes(10**6))])
def test_a_difference_that_is_not_of_the_stated_size_is_refused(difference):
    with pytest.raises(OrbayesError, match="unpack"):
        apply_difference(difference, b"", 100)
