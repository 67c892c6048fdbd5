import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from orbayes.flight import Capture
from orbayes.flight.core.capture import SAMPLE_TYPES
from orbayes.flight.core.raw import raw_bytes_at_most, read_raw, write_raw
from orbayes.shared import OrbayesError
from rigs.memory import peak_mib
from rigs.subjects import write_capture
from tests.captures import MAP_INFO, awkward, write_envi
from tests.needs import SAMPLES, need_program
from tests.networks import patchy_cube

CUBE = patchy_cube(20, 30)


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    out = tmp_path_factory.mktemp("raw") / "part.ccsds123"

    def send(capture, **options):
        summary = write_raw(capture, out, overwrite=True, **options)
        assert list(out.parent.iterdir()) == [out]
        part = {key: options.get(key) for key in ("rows", "columns", "bands")}
        assert summary.bytes == out.stat().st_size <= raw_bytes_at_most(capture, **part)
        return out.read_bytes()

    return send


any_cube = arrays(
    st.sampled_from(SAMPLE_TYPES).map(np.dtype), array_shapes(min_dims=3, max_dims=3, max_side=5)
)


@given(any_cube)
def test_lossless_keeps_every_bit_of_every_type(sent, cube):
    decoded = read_raw(sent(Capture.from_array(cube))).cube
    assert (decoded.dtype, decoded.shape, decoded.tobytes()) == (cube.dtype, cube.shape, cube.tobytes())


@given(
    any_cube, st.sampled_from([1e-30, 0.01, 0.5, 1, 7, 300, 1e6, 1e300]), st.sampled_from([None, 0, 3, -9999])
)
def test_no_sample_is_off_by_more_than_the_error_and_no_data_stays_what_it_was(sent, cube, error, nodata):
    decoded = read_raw(sent(Capture.from_array(cube, nodata), error=error)).cube
    finite = np.isfinite(cube)
    assert (np.abs(decoded[finite].astype(float) - cube[finite]) <= error).all()
    assert np.array_equal(decoded[~finite], cube[~finite], equal_nan=True)
    assert ((decoded == nodata) == (cube == nodata)).all()


@pytest.mark.parametrize("cube", [CUBE, awkward(CUBE / 7).clip(-1e4, 1e4)], ids=["integers", "floats"])
def test_an_error_saves_bytes_though_much_is_no_data(sent, cube):
    cube = cube.copy()
    cube[:, :9] = 0
    capture = Capture.from_array(cube)
    lossy = sent(capture, error=30, nodata=0)
    assert len(lossy) < 0.6 * len(sent(capture))
    assert ((read_raw(lossy).cube == 0) == (cube == 0)).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("unit", [1, 1e-4])
def test_floats_that_hold_counts_shrink_as_counts_do_and_keep_every_bit(sent, dtype, unit):
    cube = (CUBE * unit).astype(dtype)
    cube[0, 0, :4] = -0.0, np.nan, -np.inf, -9999
    content = sent(Capture.from_array(cube, -9999))
    assert read_raw(content).cube.tobytes() == cube.tobytes()
    assert len(content) < 1.1 * len(sent(Capture.from_array(CUBE)))


@pytest.mark.parametrize(
    ("interleave", "dtype"),
    [("bil", "<u2"), ("bip", ">i2"), ("bsq", ">f4"), ("npy", "<f8"), ("fortran", "<u2")],
)
def test_a_window_and_some_bands_come_from_any_layout(sent, tmp_path, interleave, dtype):
    cube, path = CUBE.astype(dtype), tmp_path / "capture.npy"
    np.save(path, np.asfortranarray(cube) if interleave == "fortran" else cube)
    if interleave.startswith("b"):
        path = write_envi(tmp_path / "capture.raw", cube, interleave, offset=7)
    raw = read_raw(sent(Capture.open(path), rows=(3, 20), columns=(5, 11), bands=[1, 2, 9, 20]))
    assert (raw.cube == cube[3:, 5:11, [1, 2, 9, 20]]).all()
    assert (raw.origin, raw.bands, raw.capture_shape) == ((3, 5), (1, 2, 9, 20), CUBE.shape)


def test_the_file_starts_with_a_stream_that_needs_nothing_after_it(sent):
    content = sent(Capture.from_array(CUBE, georeferencing=MAP_INFO.encode()))
    bare = read_raw(content[: int.from_bytes(content[-24:-16], "little")])
    assert (bare.cube == CUBE).all()
    assert (bare.version, bare.header) == (None, b"")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": (5, 21)}, r"no rows \[5, 21\].*\[0, 20\]"),
        ({"columns": (4, 4)}, "no columns"),
        ({"rows": (-1, 4)}, "no rows"),
        ({"bands": [21]}, "bands 1 to 21"),
        ({"bands": [3, 3]}, "rising order"),
        ({"bands": []}, "bands 1 to 21"),
        ({"error": -1}, "0 for lossless"),
        ({"error": np.nan}, "0 for lossless"),
    ],
)
def test_what_the_capture_lacks_is_refused_and_nothing_is_written(tmp_path, options, cause):
    with pytest.raises(OrbayesError, match=cause):
        write_raw(Capture.from_array(CUBE), tmp_path / "out.ccsds123", **options)
    assert not list(tmp_path.iterdir())


def test_more_rows_than_the_standard_holds_go_in_parts(sent):
    capture = Capture.from_array(np.zeros((2**16 + 1, 1, 1), np.uint8))
    with pytest.raises(OrbayesError, match="in parts"):
        sent(capture)
    assert read_raw(sent(capture, rows=(1, 2**16 + 1))).shape == (2**16, 1, 1)


def test_noise_stays_within_the_room_that_was_promised(sent):
    noise = np.random.default_rng(0).integers(0, 256, (60, 500, 40), np.uint8)
    assert noise.size < len(sent(Capture.from_array(noise)))


def test_a_flipped_bit_or_a_lost_end_is_never_decoded(sent):
    content = sent(Capture.from_array(CUBE[:4, :4, :4], 0), error=2)
    stream_bytes = int.from_bytes(content[-24:-16], "little")
    cut = [content[:size] for size in range(len(content)) if size != stream_bytes]
    flipped = [content[:i] + bytes([content[i] ^ 16]) + content[i + 1 :] for i in range(len(content))]
    for damaged in cut + flipped:
        with pytest.raises(OrbayesError, match="damaged"):
            read_raw(damaged).cube  # noqa: B018


def test_a_later_version_asks_for_an_upgrade(sent):
    start = sent(Capture.from_array(CUBE))[:-12] + (2).to_bytes(4, "little")
    with pytest.raises(OrbayesError, match="Upgrade"):
        read_raw(start + zlib.crc32(start).to_bytes(4, "little") + b"ORBR")


def test_the_frozen_sample_still_opens():
    raw = read_raw(SAMPLES / "raw-1.ccsds123")
    original = np.stack(
        list(Capture.open(SAMPLES / "capture.hdr")._rows(range(2, 10), range(3, 15), [0, 1, 2, 5]))
    )
    assert np.abs(raw.cube.astype(int) - original.transpose(0, 2, 1)).max() == raw.error == 2
    assert (raw.version, raw.capture, raw.origin, raw.nodata) == (1, "capture.bil", (2, 3), original[0, 0, 0])
    assert raw.header == (SAMPLES / "capture.hdr").read_bytes()


def test_memory_does_not_grow_with_height(tmp_path):
    need_program("time")
    short, tall = (
        peak_mib(write_capture(tmp_path / f"{rows}.bil", patchy_cube(bands=120), rows)) for rows in (4, 100)
    )
    assert tall <= min(short + 1, 48)
