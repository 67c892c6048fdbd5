"""Patches, rare pixels, places and the quicklook: what version 3 of the product added."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from orbayes.flight import Capture, classify, read_product, read_raw, write_product, write_raw
from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.calls import memory_storage, new_arena
from orbayes.flight.core.downlink import classified
from orbayes.shared import Band, FileFormatError
from tests.captures import write_envi
from tests.ground.maps import fields
from tests.ground.maps.fields import SPECTRA
from tests.navigation import SLEWING

MODEL = fields.field_model(rare=(2,))
FLIGHT = replace(SLEWING, shape=(256, 256), frame_rate=6)


def found_in(labels, confidence):
    maps = ffi.new("orb_maps *", [memory_storage(labels), memory_storage(confidence)])
    best, size = ffi.new("orb_patches *"), lib.orb_patches_arena_bytes(labels.shape[1])
    assert lib.orb_find_patches(maps, *labels.shape, 1, best, new_arena(size), size) == lib.ORB_OK
    return [{name: getattr(c, name) for name in dir(c)} for c in best.patches[0 : best.count]]


@given(
    st.sampled_from([(1, 1), (1, 40), (40, 1), (30, 31), (7, 512), (9, 1100)]),
    st.sampled_from([0, 0.02, 0.3, 0.42, 0.7, 1]),
    st.integers(0, 999),
)
def test_patches_are_scipys_connected_components(shape, share, seed):
    rng = np.random.default_rng(seed)
    labels, confidence = (rng.random(shape) < share).astype(np.uint8), rng.random(shape, np.float32)
    numbered, count = ndimage.label(labels, np.ones((3, 3)))
    worth = ndimage.sum(np.floor(confidence * 65535), numbered, np.arange(1, count + 1))
    found = found_in(labels, confidence)
    assert len(found) == min(count, 8)
    for patch, best in zip(found, np.sort(worth)[::-1], strict=False):
        expected = []
        for number in np.flatnonzero(worth == best) + 1:
            rows, columns = np.nonzero(numbered == number)
            centre = {"row": int(rows.mean() + 0.5), "column": int(columns.mean() + 0.5)}
            box = {"first_row": rows.min(), "end_row": rows.max() + 1}
            box |= {"first_column": columns.min(), "end_column": columns.max() + 1}
            percent = pytest.approx(100 * confidence[rows, columns].mean(), abs=0.51)
            expected.append(centre | box | {"pixels": len(rows), "percent": percent})
        assert patch in expected


def test_a_row_with_more_runs_than_the_arena_holds_loses_no_pixel():
    labels = np.zeros((1, 9000), np.uint8)
    labels[0, ::2] = 1
    assert lib.orb_patches_arena_bytes(9000) == lib.orb_patches_arena_bytes(2**20) < 2**18
    assert found_in(labels, np.ones((1, 9000), np.float32))[0]["pixels"] == 4500 - 2047


@pytest.fixture(scope="module")
def bloom(tmp_path_factory):
    """A placed capture of small fields of two classes, with a patch, a line and lone pixels of the third."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("bloom")
    truth = np.kron(rng.integers(2, size=(64, 64)), np.ones((4, 4), int))
    truth[100:105, 30:37] = truth[np.arange(20, 40), np.arange(200, 220)] = 2
    truth[rng.integers(256, size=65), rng.integers(256, size=65)] = 2
    cube = SPECTRA[truth] + (truth == 2)[..., None] * (SPECTRA[2] - SPECTRA.mean(axis=0))
    (folder / "a.nav").write_text(FLIGHT.navigation)
    return Capture.open(write_envi(folder / "a.bil", cube.astype(np.uint16), extra=FLIGHT.header))


def product_of(capture, **options):
    with classified(MODEL, capture, capture.files[0].parent, **options) as maps:
        return maps.product()


def test_a_product_of_a_kilobyte_keeps_the_place_the_patches_and_every_rare_pixel(bloom):
    small, whole = (read_product(product_of(bloom, downlink=budget)) for budget in (1000, None))
    assert (small.map_scale > 4, whole.map_scale) == (True, 1)
    assert whole.counts[2] > 110
    np.testing.assert_array_equal(small.labels == 2, whole.labels == 2)
    assert small.patches == whole.patches
    assert len(small.patches) == 8
    patch, line = small.patches[:2]
    assert (patch.label, patch.rows, patch.columns, patch.pixels) == (2, (100, 105), (30, 37), 35)
    assert (line.rows, line.columns) == ((20, 40), (200, 220))
    expected = np.ravel(FLIGHT.seen([102], [33]))
    np.testing.assert_allclose((patch.longitude, patch.latitude), expected, atol=3e-4)


def test_the_patches_of_any_class_do_not_depend_on_the_budget(bloom, tmp_path):
    found = []
    for budget in (220, None):
        with classified(MODEL, bloom, tmp_path, downlink=budget) as maps:
            found.append([maps.patches(label) for label in range(3)])
    assert found[0] == found[1]
    assert found[0][2] == read_product(product_of(bloom)).patches


def test_no_budget_is_passed_and_no_pixel_is_falsely_rare(bloom):
    labels = classify(MODEL, bloom).labels
    for budget in range(200, 1400, 37):
        content = product_of(bloom, downlink=budget)
        assert len(content) <= budget
        if (product := read_product(content)).map_scale > 8:  # no cell is mostly rare
            assert (labels[product.labels == 2] == 2).all()


def test_parts_are_left_out_on_request_and_the_quicklook_never_displaces_the_map(bloom, tmp_path):
    for budget in (700, 1100, 1500, 2500, 20_000):
        with classified(MODEL, bloom, tmp_path, downlink=budget) as maps:
            full, bare = read_product(maps.product()), read_product(maps.product(leave_out=["quicklook"]))
            summary = read_product(maps.product(leave_out=["map"]))
        np.testing.assert_array_equal(full.labels, bare.labels)
        assert bare.quicklook is None
        assert set(summary.section_bytes) == {"header", "places", "patches"}
    assert full.quicklook is not None


def test_the_quicklook_shows_the_colours_of_the_bands_nearest_red_green_and_blue(tmp_path):
    cube = np.full((956, 684, 4), 500, np.float32)
    cube[:300], cube[300:600, :, 2], cube[600:, :300, 0] = 1000, 620, 620
    cube[600:, 300:] = np.nan
    cube[..., 3] = np.random.default_rng(0).uniform(0, 9000, cube.shape[:2])
    capture = Capture.from_array(cube, bands=[Band(nm) for nm in (470, 560, 650, 860)])
    write_product(MODEL, capture, tmp_path / "a.orbp")
    product = read_product(tmp_path / "a.orbp")
    assert (product.quicklook.shape, product.quicklook_scale) == ((120, 86, 4), 8)
    tone = [1 + 254 * 3 * x / (2 * x + 1) for x in (np.array([500, 620, 1000]) - 375) / 625]
    for (row, column), levels in {(9, 9): (2, 2, 2), (55, 9): (1, 0, 0), (99, 9): (0, 0, 1)}.items():
        np.testing.assert_allclose(product.quicklook[row, column], [*np.take(tone, levels), 255], atol=7)
    assert not product.quicklook[99, 70].any()


def test_the_quicklook_of_noise_takes_at_most_4_kb(tmp_path):
    cube = np.random.default_rng(0).integers(0, 4000, (956, 684, 4), np.uint16)
    write_product(MODEL, cube, tmp_path / "a.orbp")
    assert 3000 < read_product(tmp_path / "a.orbp").section_bytes["quicklook"] <= 4000 - 12


@pytest.mark.parametrize("tag", [b"plac", b"ptch", b"rare"])
def test_nonsense_under_a_right_checksum_is_refused(bloom, tag):
    content = bytearray(product_of(bloom, downlink=1000))
    start = content.index(tag) + 8
    content[start : start + 2] = b"\x7f\x7f"
    content[12:16] = zlib.crc32(content[16:]).to_bytes(4, "little")
    with pytest.raises(FileFormatError, match="cannot be read"):
        _ = read_product(content).labels


def test_fetched_data_carries_the_grid_and_the_sun(bloom, tmp_path):
    write_raw(bloom, tmp_path / "a.ccsds123", rows=(90, 110))
    raw = read_raw(tmp_path / "a.ccsds123")
    np.testing.assert_array_equal(raw.places.nodes, bloom.places.nodes)
    assert raw.sun_elevation == bloom.sun_elevation == pytest.approx(8.3, abs=0.1)


def test_the_grid_takes_the_place_of_geo_points(tmp_path):
    lattice = [(x, y, 60 - y / 999, 10 + x / 999) for x in range(1, 30) for y in range(1, 30)]
    lines = f"geo points = {{\n{', '.join(map(str, np.ravel(lattice)))}}}\nfield of view = 8\n"
    capture = Capture.open(write_envi(tmp_path / "a.bil", np.full((28, 28, 4), 900, np.uint16), extra=lines))
    product = read_product(product_of(capture, downlink=400))
    assert product.georeferencing == b"field of view = 8\n"
    np.testing.assert_allclose(product.places.at(0, 0), (10 + 1.5 / 999, 60 - 1.5 / 999), atol=5e-5)
