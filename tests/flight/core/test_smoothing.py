import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orbayes.flight import Prior, Smoothing, smooth
from orbayes.shared import OrbayesError
from tests.flight.core import graphs

seeds = st.integers(0, 2**32 - 1)
factors = st.sampled_from(["triplet", "alternative"])


def noisy(shape, seed, missing=0.0, concentration=0.7):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.full(shape[2], concentration), shape[:2]).clip(1e-7)
    probabilities[rng.random(shape[:2]) < missing] = np.nan
    return probabilities / probabilities.sum(axis=2, keepdims=True)


@given(seeds, st.integers(1, 7), st.integers(2, 4), st.booleans(), st.floats(0, 3))
def test_a_single_row_or_column_matches_enumeration(seed, length, classes, upright, strength):
    probabilities = noisy((length, 1, classes) if upright else (1, length, classes), seed)
    table = np.array(graphs.TRIPLET) ** strength
    exact = graphs.enumerated(
        probabilities, graphs.triplet_factors(probabilities[..., 0] > 0, classes, table)
    )
    np.testing.assert_allclose(
        smooth(probabilities, Smoothing(sweeps=length, strength=strength)), exact, atol=5e-6
    )


@given(seeds, st.integers(1, 5), st.integers(1, 6), st.integers(1, 3), st.sampled_from([0, 0.2]))
def test_belief_propagation_here_is_the_belief_update_with_its_division(seed, rows, columns, sweeps, missing):
    probabilities = noisy((rows, columns, 3), seed, missing)
    table = tuple(np.random.default_rng(seed).uniform(0.05, 1, 3))
    expected = graphs.belief_update(probabilities, sweeps, table)
    np.testing.assert_allclose(
        smooth(probabilities, Smoothing(sweeps=sweeps, table=table)), expected, atol=5e-6
    )


@given(seeds, st.integers(2, 5))
def test_one_alternative_block_matches_enumeration(seed, classes):
    probabilities = noisy((2, 2, classes), seed)
    exact = graphs.enumerated(probabilities, graphs.alternative_factors(np.ones((2, 2), bool), classes))
    np.testing.assert_allclose(smooth(probabilities, Smoothing("alternative", sweeps=1)), exact, atol=5e-6)


@given(seeds, st.integers(1, 7), st.integers(1, 6), st.integers(1, 3), st.sampled_from([0, 0.15]))
def test_the_alternative_factor_matches_sum_product_on_full_tables(seed, rows, columns, sweeps, missing):
    probabilities = noisy((rows, columns, 3), seed, missing)
    table = tuple(np.random.default_rng(seed).uniform(0.05, 1, 6))
    blocks = graphs.alternative_factors(np.isfinite(probabilities[..., 0]), 3, table)
    found = smooth(probabilities, Smoothing("alternative", sweeps, table=table))
    np.testing.assert_allclose(found, graphs.sum_product(probabilities, blocks, sweeps), atol=5e-6)


def test_a_loopy_grid_is_close_to_exact():
    probabilities = noisy((3, 3, 3), 0)
    exact = graphs.enumerated(probabilities, graphs.triplet_factors(np.ones((3, 3), bool), 3))
    assert (
        np.abs(smooth(probabilities, Smoothing(sweeps=16)) - exact).max()
        < 0.1
        < np.abs(probabilities - exact).max()
    )


@given(seeds, factors)
def test_a_frame_without_data_changes_nothing_inside_it(seed, factor):
    probabilities = noisy((9, 37, 4), seed)
    width = 3 if factor == "triplet" else 2  # blocks are phased by row and by column
    framed = smooth(np.pad(probabilities, ((width, width), (width, width), (0, 0))), Smoothing(factor))
    np.testing.assert_array_equal(
        framed[width:-width, width:-width], smooth(probabilities, Smoothing(factor))
    )
    assert np.isnan(framed[:width]).all()


@given(seeds, factors, st.sampled_from([2, 250]), st.sampled_from([0.05, 1, 20]))
def test_certain_and_contradictory_inputs_give_probabilities(seed, factor, classes, temperature):
    certain = np.eye(classes)[np.random.default_rng(seed).integers(classes, size=(6, 7))]
    beliefs = smooth(certain, Smoothing(factor, sweeps=3, strength=3.7, temperature=temperature))
    assert beliefs.min() > 1e-37
    np.testing.assert_allclose(beliefs.sum(axis=2), 1, atol=1e-5)


def test_temperature_is_a_power_of_the_beliefs():
    softened = smooth(noisy((8, 9, 5), 1)).astype(float) ** (1 / 2.5)
    found = smooth(noisy((8, 9, 5), 1), Smoothing(temperature=2.5))
    np.testing.assert_allclose(found, softened / softened.sum(axis=2, keepdims=True), rtol=2e-5)


def test_a_blanket_error_rate_keeps_only_the_top_class():
    probabilities = noisy((8, 9, 5), 2)
    blanket = np.where(np.eye(5, dtype=bool)[probabilities.argmax(axis=2)], 0.8, 0.05)
    np.testing.assert_allclose(smooth(probabilities, Smoothing(error_rate=0.2)), smooth(blanket), atol=1e-5)


def test_scene_and_regional_priors_multiply_the_probabilities():
    probabilities = noisy((8, 9, 3), 3)
    weighted = probabilities * [1, 2, 4]
    weighted[2:5, 3:] *= [3, 0, 1]
    found = smooth(probabilities, priors=[Prior([1, 2, 4]), Prior([3, 0, 1], rows=(2, 5), columns=(3, 99))])
    np.testing.assert_allclose(found, smooth(weighted), atol=1e-5)
    assert (found[2:5, 3:].argmax(axis=2) != 1).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: smooth(np.ones((4, 4))), "rows, columns, classes"),
        (lambda: smooth(np.ones((2, 2, 251))), "2 to 250 classes"),
        (lambda: smooth(-np.ones((2, 2, 2))), "negative"),
        (lambda: smooth(np.ones((2, 2, 2)), priors=[Prior([1, 2, 3])]), "Give 2"),
        (lambda: smooth(np.ones((2, 2, 2)), priors=[Prior([0, 0])]), "not all zero"),
        (lambda: Smoothing("potts"), "triplet"),
        (lambda: Smoothing(sweeps=65), "0 to 64"),
        (lambda: Smoothing(strength=5), "Lower the strength"),
        (lambda: Smoothing("alternative", table=(1, 2, 3)), "6 positive"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(OrbayesError, match=cause):
        call()


@given(seeds, factors, st.floats(0.5, 3))
def test_a_sure_pixel_of_a_rare_class_is_left_alone_and_sways_no_neighbour(seed, factor, temperature):
    probabilities = noisy((9, 21, 10), seed, missing=0.05, concentration=0.05)
    sure = probabilities[..., 9] > 0.8
    found = smooth(probabilities, Smoothing(factor, temperature=temperature, rare=(9,)))
    np.testing.assert_allclose(found[sure], probabilities[sure], atol=0.01)
    holed = np.where(sure[..., None], np.nan, probabilities)
    np.testing.assert_array_equal(
        found[~sure], smooth(holed, Smoothing(factor, temperature=temperature))[~sure]
    )
