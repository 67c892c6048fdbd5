import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.scenes import match_bands, open_scene
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import Band, Description
from tests.ground.scenes.files import fields, write_raster

CUBE, LABELS = fields()
WAVELENGTHS = np.arange(450, 850, 50)


def trained_on(path):
    return load_training_set(path, LABELS).description


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "a.tif"
    return trained_on(write_raster(path, CUBE, wavelengths=WAVELENGTHS, scale=1e-4))


def matched(folder, description, cube, **stated):
    return match_bands(open_scene(write_raster(folder / "b.tif", cube, **stated)), description, "sparse.orb")


def test_a_scene_that_fits_keeps_its_stored_type_and_raises_no_warning(tmp_path, description):
    source = matched(tmp_path, description, CUBE, wavelengths=WAVELENGTHS, scale=1e-4, nodata=9)
    assert (source.read().dtype, source.nodata, source.warnings) == (np.uint16, 9, ())


def test_the_same_wavelengths_are_found_in_any_order_and_among_others(tmp_path, description):
    order = np.random.default_rng(0).permutation(10)
    cube, wavelengths = np.dstack([CUBE, CUBE[..., :2] // 2]), np.r_[WAVELENGTHS + 0.4, 475, 1600]
    source = matched(tmp_path, description, cube[..., order], wavelengths=wavelengths[order])
    np.testing.assert_array_equal(source.values(), CUBE)


def test_bands_of_equal_wavelength_keep_their_order(tmp_path):
    twice = np.r_[WAVELENGTHS[:3], WAVELENGTHS[:3]]
    description = trained_on(write_raster(tmp_path / "a.tif", CUBE[..., :6], wavelengths=twice))
    source = matched(tmp_path, description, CUBE, wavelengths=np.r_[twice, 900, 950])
    np.testing.assert_array_equal(source.values(), CUBE[..., :6])


def test_a_band_that_the_model_does_not_use_may_be_absent(tmp_path, description):
    bands = (replace(description.bands[0], used=False), *description.bands[1:])
    source = matched(tmp_path, replace(description, bands=bands), CUBE[..., 1:], wavelengths=WAVELENGTHS[1:])
    np.testing.assert_array_equal(source.floats(), CUBE * (np.arange(8) > 0))


def test_other_bands_are_refused_with_both_sides(tmp_path, description):
    with pytest.raises(OrbayesError, match=r"b.tif has 8 bands at 475, .* trained on 8 bands at 450, 500"):
        matched(tmp_path, description, CUBE, wavelengths=WAVELENGTHS + 25)
    with pytest.raises(OrbayesError, match=r"b.tif has 5 bands, but sparse.orb was trained on 8 bands"):
        matched(tmp_path, description, CUBE[..., :5])
    with pytest.raises(OrbayesError, match="--band-axis"):
        match_bands(open_scene(CUBE.transpose(2, 0, 1)), description)


def test_a_far_narrower_band_at_the_same_wavelength_is_another_band(tmp_path):
    np.savez(tmp_path / "a.npz", cube=CUBE, wavelengths=WAVELENGTHS, fwhm=[5] * 8)
    description = Description(tuple(Band(float(centre), 40) for centre in WAVELENGTHS), ())
    with pytest.raises(OrbayesError, match=r"(?s)450 nm \(40 wide\).*450 nm \(5 wide\).*--sensor"):
        match_bands(open_scene(tmp_path / "a.npz"), description)


@pytest.mark.parametrize(("factor", "scale"), [(2, 5e-5), (1e-4, None)])
def test_another_scale_is_converted_and_reported(factor, scale, tmp_path, description):
    source = matched(tmp_path, description, CUBE * float(factor), scale=scale)
    np.testing.assert_allclose(source.values(), CUBE, rtol=1e-6)
    assert source.correction.findings.converted


@pytest.mark.parametrize("brightness", [1, 6])
def test_stored_values_without_their_header_are_taken_as_they_are(brightness, description):
    source = match_bands(open_scene(CUBE * brightness), description)
    np.testing.assert_array_equal(source.values(), CUBE * brightness)
    assert not source.warnings


def test_undeclared_units_are_warned_about_with_both_levels_and_cured_by_a_scale():
    description = trained_on(CUBE)
    (warning,) = match_bands(open_scene(CUBE / 1e4), description).warnings
    found, trained = map(float, re.findall(r"near ([\d.]*\d)", warning))
    assert (found, trained) == pytest.approx((CUBE.mean() / 1e4, CUBE.mean()), rel=0.1)
    np.testing.assert_allclose(
        match_bands(open_scene(CUBE / 1e4, scale=1e4), description).values(), CUBE, 1e-6
    )


def test_counts_with_an_offset_that_only_one_side_declares_lose_it(tmp_path):
    """As Sentinel-2's have had since 2022."""
    description = trained_on(CUBE)
    for stated in ({"scale": 1e-4, "offset": -0.1}, {"offset": -1000}):
        np.testing.assert_allclose(
            match_bands(open_scene(CUBE + 1000, **stated), description).values(), CUBE, atol=0.01
        )


def test_an_empty_band_is_pointed_out(description):
    holed = np.where(np.arange(8) == 2, np.nan, CUBE)
    assert "no data in band 3" in match_bands(open_scene(holed), description).warnings[0]


def test_bands_without_wavelengths_in_another_order_are_pointed_out(description):
    assert "another order" in match_bands(open_scene(CUBE[..., ::-1]), description).warnings[0]


def test_the_models_no_data_value_serves_a_scene_that_declares_none(description):
    source = match_bands(open_scene(np.pad(CUBE, ((1, 0), (0, 0), (0, 0)))), replace(description, nodata=0))
    assert (source.nodata, source.warnings) == (None, ())
    assert np.isnan(source.floats()).all(axis=(1, 2)).tolist() == [True] + [False] * 36


@given(st.tuples(*[st.integers(1, 30)] * 4), st.integers(0, 9), st.booleans())
def test_pieces_cover_a_scene_once_with_true_margins_and_read_it_once(sizes, halo, by_band):
    rows, columns, *piece_shape = sizes
    cube = np.arange(rows * columns * 2, dtype=np.uint16).reshape(rows, columns, 2)
    scene = (
        open_scene(np.ascontiguousarray(cube.transpose(2, 0, 1)), band_axis=0)
        if by_band
        else open_scene(cube)
    )
    scene.piece_shape = lambda value_bytes: piece_shape
    source = match_bands(scene, Description((Band(), Band()), ()))
    reads, covered, read = np.zeros((rows, columns)), np.zeros((rows, columns)), scene.read

    def counted(window):
        reads[window] += 1
        return read(window)

    scene.read = counted
    for piece in list(source.pieces(halo)):
        (top, left), (height, width, _) = piece.origin, piece.cube.shape
        assert (slice(top, top + height), slice(left, left + width)) == scene.grid.around(piece.window, halo)
        np.testing.assert_array_equal(piece.cube, cube[top : top + height, left : left + width])
        np.testing.assert_array_equal(piece.cube[piece.inner], cube[piece.window])
        covered[piece.window] += 1
    assert (covered == 1).all()
    assert (reads == 1).all()
