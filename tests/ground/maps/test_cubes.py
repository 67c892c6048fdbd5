from pathlib import Path

import numpy as np
import pytest

from orbayes.flight import Capture, write_raw
from orbayes.ground.scenes import open_scene
from orbayes.shared import Band
from tests.captures import MAP_INFO, write_envi
from tests.ground.maps.fields import answer, landscape, orbayes, read_tif, refusal

CUBE = landscape()[0]
WINDOW = slice(7, 30), slice(11, 50)
HEADER = (
    "wavelength = {0.45, 0.55,\n 0.65, 0.85}\nwavelength units = Micrometers\n"
    "fwhm = {0.01, 0.01, 0.02, 0.03}\n"
    "data gain values = {0.1, 0.2, 0.3, 0.4}\ndata offset values = {0, 0, -1, 2}\nbbl = {1, 1, 0, 1}\n"
    "data ignore value = 0\nsun elevation = 41.5\nacquisition time = 2025-06-01T10:15:00Z\ntarget = Città\n"
)


def fetch(extra=MAP_INFO + HEADER, cube=CUBE, **options):
    capture = Capture.open(write_envi(Path("capture.bil"), cube, extra=extra))
    write_raw(capture, "part.ccsds123", rows=(7, 30), columns=(11, 50), **options)


@pytest.mark.parametrize("scene", ["cube.tif", "part.ccsds123"])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4"])
def test_a_fetched_part_is_the_same_scene_as_that_part_of_its_capture(desk, scene, dtype):
    fetch(cube=(CUBE // 8).astype(dtype), bands=[0, 2, 3])
    assert not orbayes("decode part.ccsds123 --out cube.tif").stderr
    with open_scene("capture.bil", bands="1,3,4") as whole, open_scene(scene) as part:
        assert np.array_equal(part.read(), whole.read(WINDOW))
        assert part.grid == whole.grid.window(WINDOW)
        assert (part.grid.transform.c, part.grid.transform.f) == (500000 + 11 * 20, 4480000 - 7 * 20)
        assert part.bands == whole.bands
        assert [(band.wavelength, band.gain) for band in part.bands] == [(450, 0.1), (650, 0.3), (850, 0.4)]
        assert (part.nodata.tolist(), part.sun_elevation, part.has_mask) == ([0] * 3, 41.5, False)


def test_what_is_declared_of_an_array_comes_down_too(desk):
    bands = tuple(Band(400.0 + 50 * index, 10.0, 1e-4, -0.1) for index in range(4))
    write_raw(Capture.from_array(CUBE, bands=bands, sun_elevation=30), "part.ccsds123")
    with open_scene("part.ccsds123") as part:
        assert (part.bands, part.sun_elevation) == (bands, 30)


def test_control_points_move_with_the_window(desk):
    fetch("geo points = {1, 1, 63.5, 10.1, 51, 1, 63.5, 10.3, 1, 41, 63.4, 10.1}\n")
    orbayes("decode part.ccsds123 --out cube.tif")
    with open_scene("cube.tif") as part:
        corner = part.grid.places(np.array([39.0]), np.array([-7.0]), None)
    np.testing.assert_allclose(np.ravel(corner), (10.3, 63.5), atol=1e-4)


def test_an_array_holds_the_values_and_says_what_it_loses(desk):
    fetch(error=3)
    assert "decode to .tif" in orbayes("decode part.ccsds123 --out cube.npy").stderr
    assert np.abs(np.load("cube.npy").astype(int) - CUBE[WINDOW]).max() == 3


def test_classify_takes_what_was_fetched(desk):
    fetch(MAP_INFO)
    orbayes("classify model.orb part.ccsds123 --out map.tif")
    assert np.mean(read_tif("map.tif") == desk[2][WINDOW] + 1) > 0.9


def test_inspect_says_what_was_fetched(desk):
    fetch(bands=[0, 1, 3], error=2)
    facts, text = answer("inspect part.ccsds123"), orbayes("inspect part.ccsds123").stdout
    assert (facts["kind"], facts["first_row"], facts["capture_bands"], facts["error"]) == (
        "raw",
        7,
        [1, 2, 4],
        2,
    )
    assert all(part in text for part in ("capture.bil", "rows [7, 30]", "bands 1-2,4", "Città", "EPSG:32616"))


def test_samples_are_decoded_though_their_header_is_wrong(desk):
    write_raw(Capture.from_array(CUBE, georeferencing=b"data gain values = {1, 2}"), "part.ccsds123")
    assert "cannot be read" in orbayes("decode part.ccsds123 --out cube.tif").stderr
    assert np.array_equal(read_tif("cube.tif"), CUBE)


@pytest.mark.parametrize("command", ["decode part.ccsds123 --out cube.tif", "inspect part.ccsds123"])
def test_a_file_that_was_cut_short_is_refused_and_leaves_nothing(desk, command):
    fetch()
    Path("part.ccsds123").write_bytes(Path("part.ccsds123").read_bytes()[:-900])
    before = set(Path().iterdir())
    assert "cut short" in refusal(command)
    assert set(Path().iterdir()) == before


def test_raw_data_has_no_confidence(desk):
    fetch()
    assert "Give only --out" in refusal("decode part.ccsds123 --out cube.tif --confidence c.tif")
