import subprocess
import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orbayes.flight.core.ccsds123 import CodedStream, encoding, stream_settings
from orbayes.flight.core.raw import read_raw
from orbayes.shared import OrbayesError
from tests.flight.core.ccsds123_reference import body, mapped_indices
from tests.needs import ROOT, need_compiler

CUBES = ("salinas_s16", "salinas_u16", "noise_u16")
# What the other encoder was set to, and how each of its streams differs from that.
COMMON = {
    "prediction_bands": 3,
    "weight_bits": 19,
    "interval_exponent": 6,
    "first_exponent": -1,
    "last_exponent": 4,
    "unary_limit": 18,
    "counter_bits": 6,
    "first_count_exponent": 1,
    "first_accumulator": 3,
}
VARIANTS = {
    "bil": {},
    "bip": {},
    "narrow": {"local_sum": 1},
    "reduced_column": {"reduced": True, "local_sum": 2},
    "abs4": {"error": 4, "error_bits": 5},
}


@pytest.fixture(scope="module")
def vectors(reference_data):
    with np.load(reference_data / "ccsds123" / "vectors.npz") as archive:
        return dict(archive)


def chosen(shape, is_signed, bits, **changes):
    made = stream_settings(shape, is_signed, bits)
    for name, value in changes.items():
        setattr(made, name, value)
    return made


def encoded(cube, made):
    with tempfile.TemporaryFile() as file:
        with encoding(made, file) as encode:
            for row in cube:
                encode(row.T.astype(np.int32))
        file.seek(0)
        return file.read()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", CUBES)
def test_the_encoder_gives_the_bytes_of_another_implementation(vectors, name, variant):
    cube = vectors[name]
    depth = cube.shape[2] if variant == "bip" else 1
    made = chosen(cube.shape, cube.dtype.kind == "i", 16, interleave=depth, **COMMON, **VARIANTS[variant])
    assert encoded(cube, made) == vectors[f"{name}__{variant}"].tobytes()


@pytest.mark.parametrize("variant", [*VARIANTS, "bsq"])
@pytest.mark.parametrize("name", CUBES)
def test_the_decoder_reads_another_implementation(vectors, name, variant):
    raw = read_raw(vectors[f"{name}__{variant}"].tobytes())
    assert raw.cube.dtype == vectors[name].dtype
    assert np.abs(raw.cube.astype(int) - vectors[name]).max() == raw.error == (4 if variant == "abs4" else 0)


@pytest.mark.parametrize(("variant", "option"), [("hybrid", "hybrid coder"), ("block", "block-adaptive")])
def test_another_coder_is_refused_by_name(vectors, variant, option):
    with pytest.raises(OrbayesError, match=option):
        read_raw(vectors[f"salinas_u16__{variant}"].tobytes())


@pytest.mark.parametrize("variant", ["bil", "bsq"])
def test_a_stream_cut_anywhere_is_refused(vectors, variant):
    whole = vectors[f"noise_u16__{variant}"].tobytes()
    for size in range(len(whole)):
        with pytest.raises(OrbayesError, match="cut short"):
            read_raw(whole[:size]).cube  # noqa: B018


@st.composite
def cubes_and_settings(draw):
    def within(low, high):
        return draw(st.integers(low, high))

    shape, bits, is_signed = (within(1, 6), within(1, 7), within(1, 18)), within(2, 32), draw(st.booleans())
    weight_bits, first_exponent, first_count = within(4, 19), within(-6, 9), within(1, 8)
    error_bits = within(0, min(bits - 1, 16)) * within(0, 1)
    changes = {
        "interleave": within(1, shape[2]),
        "error_bits": error_bits,
        "error": within(0, 2**error_bits - 1),
        "prediction_bands": within(0, 15),
        "reduced": shape[1] == 1 or draw(st.booleans()),
        "local_sum": within(2 if shape[1] == 1 else 0, 3),
        "register_bits": draw(st.sampled_from([max(32, bits + weight_bits + 2), 64])),
        "weight_bits": weight_bits,
        "interval_exponent": within(4, 11),
        "first_exponent": first_exponent,
        "last_exponent": within(first_exponent, 9),
        "unary_limit": within(8, 32),
        "first_count_exponent": first_count,
        "counter_bits": within(max(4, first_count + 1), 11),
        "first_accumulator": within(0, min(bits - 2, 14)),
    }
    rng, size = np.random.default_rng(within(0, 999)), 2 ** within(0, bits + 2)
    cube = (within(0, 2**bits - 1) + rng.integers(-size, size, shape)).clip(0, 2**bits - 1)
    return cube - is_signed * 2 ** (bits - 1), is_signed, bits, changes


@settings(max_examples=150)
@given(cubes_and_settings())
def test_any_settings_follow_the_standards_equations_and_decode_within_the_error(case):
    cube, is_signed, bits, changes = case
    made = chosen(cube.shape, is_signed, bits, **changes)
    stream, (indices, expected) = encoded(cube, made), mapped_indices(cube, made)
    header_bytes = 19 + (2 + -(-made.error_bits // 8) if made.error_bits else 0)
    assert stream[header_bytes:] == body(indices, made)
    decoded = read_raw(stream).cube
    assert {at: int(value) for at, value in np.ndenumerate(decoded)} == expected
    assert np.abs(decoded.astype(int) - cube).max() <= made.error


@st.composite
def cubes_for_many_bands(draw):
    """Lossless, with the default shape of predictor, and some just past what 32-bit lanes can take."""

    def within(low, high):
        return draw(st.integers(low, high))

    shape, bits = (
        (within(1, 5), within(2, 24), within(1, 35)),
        draw(st.sampled_from([2, 3, 8, 12, 16, 16, 17])),
    )
    first_exponent, first_count, is_signed = within(-6, 4), within(1, 7), draw(st.booleans())
    changes = {
        "interval_exponent": within(4, 6),
        "first_exponent": first_exponent,
        "last_exponent": within(first_exponent, 5),
        "unary_limit": within(8, 32),
        "first_count_exponent": first_count,
        "counter_bits": within(max(4, first_count + 1), 9),
        "first_accumulator": within(0, min(bits - 2, 14)),
    }
    rng, size = np.random.default_rng(within(0, 999)), 2 ** within(0, bits + 4)
    cube = (within(0, 2**bits - 1) + rng.integers(-size, size, shape)).clip(0, 2**bits - 1)
    return cube - is_signed * 2 ** (bits - 1), is_signed, bits, changes


@settings(max_examples=100)
@given(cubes_for_many_bands())
def test_bands_side_by_side_follow_the_standards_equations(case):
    cube, is_signed, bits, changes = case
    made = chosen(cube.shape, is_signed, bits, **changes)
    assert encoded(cube, made)[19:] == body(mapped_indices(cube, made)[0], made)


@pytest.mark.parametrize("exponent", [-6, -1])
def test_the_widest_swings_overflow_no_lane(exponent):
    """Bands that are black or white alike, or opposite, drive weights and inputs to their limits."""
    rng = np.random.default_rng(0)
    cube = 65535 * (rng.integers(0, 2, (20, 30, 1)) ^ (rng.random((20, 30, 20)) < np.linspace(0, 1, 20) ** 4))
    made = chosen(cube.shape, False, 16, first_exponent=exponent, last_exponent=exponent, counter_bits=8)
    assert encoded(cube, made)[19:] == body(mapped_indices(cube, made)[0], made)


def test_the_flight_compiler_turns_bands_side_by_side_into_vector_code():
    """A harmless-looking branch can stop that, and the encoder then takes over twice as long."""
    need_compiler("arm-linux-gnueabihf-gcc", "libc6-dev-armhf-cross")
    command = "arm-linux-gnueabihf-gcc -O2 -mcpu=cortex-a9 -mfpu=neon -Iinclude -S -o- src/raw/many_bands.c"
    assembly = subprocess.check_output(command.split(), cwd=ROOT / "csrc", text=True)
    assert "vmla.i32\tq" in assembly  # the predictor
    assert "vcvt.f32.s32\tq" in assembly  # the entropy coder


def test_a_stream_is_padded_to_its_word_size():
    cube = np.arange(24).reshape(2, 3, 4)
    for word_bytes in range(1, 9):
        stream = encoded(cube, chosen(cube.shape, False, 8, word_bytes=word_bytes))
        assert len(stream) % word_bytes == 0
        assert (read_raw(stream).cube == cube).all()


@pytest.mark.parametrize("changes", [{"interleave": 0}, {"prediction_bands": 16}, {"error": 1}, {"width": 1}])
def test_settings_that_the_encoder_cannot_honour_are_refused(changes):
    with pytest.raises(OrbayesError, match="out of range"):
        encoded(np.zeros((2, 2, 2)), chosen((2, 2, 2), False, 16, **changes))


@pytest.mark.parametrize("interleave", [1, 2])
@pytest.mark.parametrize(("is_signed", "sample"), [(0, -1), (0, 4096), (1, -2049), (1, 2048), (1, -(2**31))])
def test_a_sample_outside_its_range_is_refused(is_signed, sample, interleave):
    cube = np.zeros((2, 2, 19), int)
    cube[-1, -1, -1] = sample
    with pytest.raises(OrbayesError, match="not supported"):
        encoded(cube, chosen(cube.shape, is_signed, 12, interleave=interleave))


def test_a_header_cannot_claim_more_samples_than_the_stream_has_bits():
    stream = bytearray(encoded(np.zeros((2, 2, 2)), chosen((2, 2, 2), False, 16)))
    stream[1:7] = bytes(6)  # 65,536 on each side
    with pytest.raises(OrbayesError, match="cut short"):
        CodedStream(stream, "huge")
