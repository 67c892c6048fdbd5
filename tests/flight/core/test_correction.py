"""The first pass, on made-up ground whose every change is known."""

import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from orbayes.flight import (
    NO_DATA,
    UNKNOWN,
    Capture,
    Model,
    RowStream,
    Smoothing,
    classify,
    measure,
    read_product,
    write_product,
)
from orbayes.flight.core.inference import AS_GIVEN
from orbayes.flight.core.sensor import measured_rows
from orbayes.flight.slots.admission import check_sensor
from orbayes.shared import Band, OrbayesError
from tests.captures import awkward, write_envi
from tests.needs import SAMPLES
from tests.skies import (
    BANDS,
    WAVELENGTHS,
    ZERO,
    clouded,
    correcting_model,
    correcting_network,
    ground,
    recoloured,
    rippled,
    striped,
    under_sky,
)

MODEL = correcting_model()
LATER = ground(seed=1)


def error(correction, cube, truth=LATER, where=np.s_[:]):
    """Root mean square, in standard deviations of each band."""
    gaps = ((correction.apply(cube) - truth) / LATER.std(axis=(0, 1)))[where]
    return float(np.sqrt(np.mean(gaps**2)))


@settings(max_examples=12)
@given(st.floats(0.04, 0.1), st.integers(0, 99))
def test_most_of_the_ripple_from_band_to_band_is_taken_out(deviation, seed):
    cube = rippled(LATER, deviation, seed)
    correction = measure(MODEL, cube)
    assert roughness(correction.apply(cube)) < 0.015


def roughness(cube, where=np.s_[:]):
    """Of the gains that lie between it and the truth. The network bears their smooth part."""
    gains = (cube[where] - ZERO).mean(axis=(0, 1)) / (LATER[where] - ZERO).mean(axis=(0, 1))
    return np.diff(np.log(gains[:-6]), 2).std() / 6**0.5


@pytest.mark.parametrize("exposure", [0.9, 1])
@pytest.mark.parametrize("kinds", [(0, 1, 2, 3, 4, 5), (0, 1, 2), (2, 4), (3,), (0, 0, 0, 0, 5)])
def test_no_mix_of_ground_is_taken_for_a_fault_or_for_other_light(kinds, exposure):
    cube = ZERO + exposure * (ground(seed=2, kinds=kinds) - ZERO)
    found = classify(MODEL, cube)
    assert found.findings.verdict == "unchanged"
    np.testing.assert_array_equal(found.confidence, classify(MODEL, cube, correction=False).confidence)


def test_cloud_and_no_data_stay_out_of_the_fit():
    cube, clear = clouded(rippled(LATER), rows=50), np.s_[50:, 10:]
    cube[:, :10] = np.nan
    assert roughness(measure(MODEL, cube).apply(cube), clear) < roughness(cube, clear) / 2


@pytest.mark.parametrize("fill", [np.nan, 0], ids=["no data", "undeclared fill"])
@pytest.mark.parametrize("where", [np.s_[:, 56:74], np.s_[50:]], ids=["columns", "rows"])
def test_a_capture_that_is_mostly_empty_is_measured_where_it_has_data(where, fill):
    cube = np.full_like(LATER, fill)
    cube[where] = rippled(LATER)[where]
    correction = measure(MODEL, cube)
    assert correction.findings.verdict == "corrected"
    assert roughness(correction.apply(cube), where) < roughness(cube, where) / 2
    assert measure(MODEL, cube[measured_rows(*cube.shape[:2])]).findings == correction.findings
    np.testing.assert_array_equal(classify(MODEL, cube).labels == NO_DATA, ~(cube[..., 0] > 0))


@pytest.mark.parametrize("cube", [clouded(LATER, rows=64), np.full_like(LATER, 4095)], ids=["cloud", "blank"])
def test_a_capture_without_land_is_not_corrected_into_land(cube):
    found = classify(MODEL, cube, probabilities=True)
    assert found.findings.verdict == "unfamiliar"
    assert (found.labels == UNKNOWN).all()
    assert found.probabilities.max() < 0.2


@pytest.mark.parametrize("clear", [np.s_[20:], np.s_[60:62, 30:33]], ids=["much land", "six pixels"])
def test_screened_pixels_are_to_their_neighbours_as_pixels_without_data(clear):
    cloudy, empty = clouded(LATER, rows=64), np.full_like(LATER, np.nan)
    cloudy[clear] = empty[clear] = LATER[clear]
    found, expected = (classify(MODEL, cube, novelty=True) for cube in (cloudy, empty))
    np.testing.assert_array_equal(found.confidence[clear], expected.confidence[clear])
    assert (found.labels[clear] != UNKNOWN).all()
    assert (found.labels[np.isnan(empty[..., 0])] == UNKNOWN).all()
    assert found.novelty[0].min() > found.novelty[clear].max()


def test_the_core_takes_logarithms_and_screens_as_floating_point_does():
    network, cube = correcting_network(), clouded(LATER, rows=9)
    expected = softmax(network.logits(network.features(cube)), axis=-1)
    rejected = network.screen.rejects(network.project(cube))
    found = classify(
        MODEL, cube, smoothing=Smoothing("none"), probabilities=True, novelty=True, correction=False
    )
    np.testing.assert_array_equal(found.labels == UNKNOWN, rejected)
    undoubted = found.novelty < MODEL.novelty_threshold(0.01)
    assert undoubted.mean() > 0.7
    np.testing.assert_allclose(found.probabilities[undoubted], expected[undoubted], atol=0.02)


def test_where_light_may_be_new_the_probabilities_lie_between_both_explanations():
    cube, plain = recoloured(LATER), {"smoothing": Smoothing("none"), "probabilities": True, "novelty": True}
    correction = measure(MODEL, cube)
    assert correction.findings.verdict == "ambiguous"
    assert 0.8 <= correction.findings.trust < 1, "neither explanation need be right"
    found = classify(MODEL, cube, unknown_above=1e6, **plain)
    as_it_is, undone = (
        classify(MODEL, each, **AS_GIVEN, **plain) for each in (correction.apply(cube), LATER)
    )
    passed = found.labels != UNKNOWN
    assert passed.mean() > 0.3
    gaps = [np.abs(each.probabilities - undone.probabilities)[passed].mean() for each in (found, as_it_is)]
    assert gaps[0] < 0.7 * gaps[1]


def test_one_kind_of_ground_gets_no_second_explanation_and_less_trust_only_if_it_is_strange():
    known, strange = (measure(MODEL, each(ground(kinds=(3,)))).findings for each in (np.copy, recoloured))
    assert strange.verdict != "ambiguous"
    assert strange.trust < known.trust == 1


def test_a_capture_too_small_to_tell_stays_as_it_is():
    cube = rippled(LATER)[:7, :9]
    correction = measure(MODEL, cube)
    assert correction.findings.verdict == "too small"
    np.testing.assert_array_equal(correction.apply(cube), cube)


@pytest.mark.parametrize("sky", [False, True])
@pytest.mark.parametrize("fault", ["dead", "noisy", "noisy and bright", "stuck", "empty", "saturated"])
def test_a_faulty_band_is_made_from_its_neighbours(fault, sky):
    truth = (ZERO + 0.7 * (LATER - ZERO)) if sky else LATER
    cube = truth.copy()
    band = cube[..., 17]
    noise = np.random.default_rng(0).normal(ZERO, 2, band.shape)
    cube[..., 17] = {
        "dead": 0,
        "noisy": noise,
        "noisy and bright": noise + band.mean() - ZERO,
        "stuck": 2000,
        "empty": np.nan,
    }.get(fault, band.clip(max=np.quantile(band, 0.3)))
    correction = measure(MODEL, cube)
    assert correction.replaced_bands == (17,)
    assert (correction.findings.saturated_bands, correction.findings.dead_bands) == (
        fault == "saturated",
        fault != "saturated",
    )
    assert error(correction, cube, truth, np.s_[..., 17]) < 0.15


def test_stripes_are_taken_out_but_for_what_ground_could_imitate():
    cube = striped(LATER)
    correction = measure(MODEL, cube)
    assert correction.findings.destriped
    left_in = (striped(LATER) - LATER) / LATER.std(axis=(0, 1))
    assert error(correction, cube) < 0.7 * np.sqrt(np.mean(left_in**2))
    before, after = (
        np.mean([roughness(each, np.s_[:, [column]]) for column in range(cube.shape[1])])
        for each in (cube, correction.apply(cube))
    )
    assert after < 0.5 * before


@pytest.mark.parametrize("cube", [under_sky(LATER), np.repeat(LATER[:1], 64, axis=0)], ids=["sky", "roads"])
def test_ground_that_runs_along_the_track_is_not_stripes(cube):
    assert not measure(MODEL, cube).findings.destriped


def troubled():
    cube = clouded(striped(rippled(under_sky(LATER))), rows=12)
    cube[..., 5] = 0
    return np.rint(cube).astype(np.uint16)


def test_classifying_with_a_correction_is_classifying_the_corrected_pixels():
    cube = troubled()
    correction = measure(MODEL, cube)
    found = classify(MODEL, cube, probabilities=True, unknown_above=math.inf).probabilities
    corrected = correction.apply(cube)
    # Gains and stripes are each rounded to a count of the logarithms, which tells at a class's edge.
    rounded = corrected * 2 ** (np.random.default_rng(0).uniform(-1, 1, cube.shape) / 4096)
    expected, nearly = (
        classify(MODEL, each, probabilities=True, **AS_GIVEN).probabilities for each in (corrected, rounded)
    )
    assert np.quantile(np.abs(found - expected), 0.99) < 0.01
    assert np.abs(found - expected).max() < 2 * np.abs(nearly - expected).max()
    plain = rippled(LATER)
    matrix = measure(MODEL, plain).matrix()
    np.testing.assert_allclose(
        plain @ matrix[:-1] + matrix[-1], measure(MODEL, plain).apply(plain), rtol=1e-5
    )


@pytest.mark.parametrize("interleave", ["bil", "bip", "bsq"])
def test_the_result_depends_on_no_layout_arena_or_thread(tmp_path, interleave):
    cube = troubled()
    capture = Capture.open(write_envi(tmp_path / "a.raw", cube, interleave))
    found = classify(MODEL, capture, memory=MODEL.memory_needed(cube.shape[1])[0], threads=2)
    expected = classify(MODEL, cube, threads=3)
    assert found.findings == expected.findings
    np.testing.assert_array_equal(found.confidence, expected.confidence)


@pytest.mark.parametrize("interleave", ["bil", "bip"])
@pytest.mark.parametrize(("dtype", "odd"), [("<u2", 40_000), (">u2", 40_000), ("<i2", -300), ("<f4", np.inf)])
def test_every_type_is_measured_and_mixed_as_doubles_are(tmp_path, interleave, dtype, odd):
    cube = troubled()[:, :-3].astype(dtype)
    cube[20, 3, 7], cube[21, 17, 9] = odd, 7
    doubles = cube.astype(float)
    expected = measure(MODEL, Capture.from_array(doubles, 7))
    header = write_envi(tmp_path / "a.raw", cube, interleave, "data ignore value = 7\n")
    found = measure(MODEL, Capture.open(header))
    assert found.findings.destriped
    corrected = found.apply(cube, nodata=7)
    assert np.isnan(corrected[21, 17, 9])
    np.testing.assert_array_equal(corrected, expected.apply(doubles, nodata=7))


def test_a_stream_and_pieces_take_a_correction_measured_on_the_sampled_rows():
    cube = troubled()
    correction = measure(MODEL, cube[measured_rows(*cube.shape[:2])])
    stream = RowStream(MODEL, cube.shape[1], cube.dtype, correction=correction)
    streamed = np.concatenate([stream.push(cube).confidence, stream.finish().confidence])
    whole, halo = classify(MODEL, cube).confidence, MODEL.halo()
    np.testing.assert_array_equal(streamed, whole)
    piece = classify(MODEL, cube[:, 21:], origin=(0, 21), correction=correction).confidence
    np.testing.assert_array_equal(piece[:, halo:], whole[:, 21 + halo :])
    with pytest.raises(OrbayesError, match="knows no stripes"):
        classify(MODEL, cube, origin=(0, 1), correction=correction)
    with pytest.raises(OrbayesError, match="another model"):
        classify(correcting_model(seed=1), cube, correction=correction)


def test_a_product_carries_what_was_done(tmp_path):
    summary = write_product(MODEL, troubled(), tmp_path / "a.orbp")
    assert (
        read_product(tmp_path / "a.orbp").findings == summary.findings == measure(MODEL, troubled()).findings
    )
    assert str(summary.findings).endswith("; 1 dead band replaced; stripes removed")
    assert (
        write_product(MODEL, troubled(), tmp_path / "b.orbp", correction=False).findings.verdict
        == "not measured"
    )


@given(st.integers(0, 999), st.sampled_from([1e-30, 1e-3, 1, -1, 1e20]))
@example(298, 1)  # has spikes in most bands
def test_a_failing_sensor_never_gives_a_correction_that_cannot_be_applied(seed, factor):
    with np.errstate(over="ignore"):
        cube = awkward(under_sky(LATER)[:36, :20] * factor, seed)
    found = classify(MODEL, cube)
    assert np.isfinite(found.confidence).sum() > 600
    assert (found.labels < UNKNOWN).any() == (factor == 1)


def listed(key, values):
    return f"{key} = {{{', '.join(map(str, values))}}}\n"


def test_declared_order_gains_and_offsets_are_applied(tmp_path):
    model = correcting_model(gain=1e-4)
    order = np.random.default_rng(0).permutation(BANDS)
    gains = np.linspace(1, 3, BANDS)
    header = listed("wavelength", WAVELENGTHS[order] / 1000) + listed("data gain values", gains)
    header += "data offset values = {-500}\nreflectance scale factor = 10000\n"
    cube = ((LATER[..., order] + 500) / gains).astype(np.float32)
    correction = measure(model, Capture.open(write_envi(tmp_path / "a.bil", cube, extra=header)))
    assert (correction.findings.reordered, correction.findings.converted) == (True, True)
    assert error(correction, cube) < 1e-4


@pytest.mark.parametrize("shift", [-4, 1, 3])
def test_a_declared_shift_is_resampled_exactly_for_a_parabola(shift):
    def spectrum(nanometres):
        return np.broadcast_to(2000 + 0.01 * (nanometres - 600) ** 2, (1, 1, BANDS))

    bands = [Band(float(each)) for each in WAVELENGTHS + shift]
    correction = measure(MODEL, Capture.from_array(spectrum(WAVELENGTHS + shift), bands=bands))
    assert correction.findings.resampled
    found = correction.apply(spectrum(WAVELENGTHS + shift))
    np.testing.assert_allclose(found[..., 1:-1], spectrum(WAVELENGTHS)[..., 1:-1], rtol=1e-5)


def test_other_units_leave_every_pixel_unknown_even_without_correction():
    found = classify(MODEL, LATER / 1e4, correction=False)
    assert found.findings.verdict == "other units"
    assert (found.labels == UNKNOWN).all()


def test_an_upload_in_other_units_is_judged_by_the_same_check():
    with pytest.raises(OrbayesError, match="other units"):
        check_sensor(correcting_model(factor=1e-4), MODEL)
    check_sensor(correcting_model(factor=1e-4), correcting_model(gain=1e-4))


@pytest.mark.parametrize("correct", [True, False])
@pytest.mark.parametrize(("sun", "exposure"), [(25.5, None), (None, 400), (8, 70), (90, 0.3)])
def test_the_declared_sun_and_exposure_are_divided_out(tmp_path, sun, exposure, correct):
    light = np.sin(np.radians(sun or 60)) / np.sin(np.radians(60)) * (exposure or 20) / 20
    zero = np.frombuffer(correcting_network().reference, "<f4", 6 * BANDS, 16)[::6]
    cube = (zero + (LATER - zero) * light).astype(np.float32)
    header = f"Sun Elevation = {sun}\n" * bool(sun) + f"exposure time = {exposure}\n" * bool(exposure)
    capture = Capture.open(write_envi(tmp_path / "a.bil", cube, extra=header))
    assert (capture.sun_elevation, capture.exposure_time) == (sun, exposure and pytest.approx(exposure))
    correction = measure(MODEL, capture, correct=correct)
    assert correction.findings.brightness == pytest.approx(light, rel=1e-5)
    np.testing.assert_allclose(correction.apply(cube), LATER, rtol=1e-4)


def test_a_model_of_version_2_is_not_sure_of_a_wrong_map_under_another_sky():
    model, capture = Model.load(SAMPLES / "model-v2.orb"), Capture.open(SAMPLES / "later.bil")
    found, right = classify(model, capture), read_product(SAMPLES / "product-v2.orbp").labels
    assert found.findings.dead_bands == 1
    assert ((found.labels != right) & (found.confidence > 0.8)).mean() < 0.05


def test_confidence_falls_with_novelty_until_a_pixel_is_unknown():
    cube = rippled(LATER, 0.02)
    plain = classify(MODEL, cube, novelty=True, **AS_GIVEN)
    known, limit = MODEL.novelty_threshold(0.01), float(np.quantile(plain.novelty, 0.9))
    assert known < limit
    found = classify(MODEL, cube, unknown_above=limit, correction=False)
    trust = np.interp(plain.novelty, (known, limit), (1, 0)).clip(0.02)
    np.testing.assert_allclose(found.confidence, 1 / 6 + (plain.confidence - 1 / 6) * trust, atol=1e-4)
    np.testing.assert_array_equal(found.labels == UNKNOWN, plain.novelty > limit)
