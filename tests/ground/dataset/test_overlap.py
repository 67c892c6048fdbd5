"""No ground is counted twice, or both learnt and validated on, whichever files show it."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from rasterio.vrt import WarpedVRT

from orbayes.ground import evaluate_maps, load_training_set
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.overlap import common_ground, numbered
from tests.ground.scenes.files import PIXEL, box, fields, shifted, write_raster, write_vector

CUBE, LABELS = fields(48, 48, bands=3)
UTM = CRS.from_epsg(32633)


def tiles(folder, array):
    west = write_raster(folder / "west.tif", array[:, :32])
    return [west, write_raster(folder / "east.tif", array[:, 16:], shifted(0, 16))]


def ground_of(loaded, part):
    """The places, to a metre, of the pixels that train or validate."""
    places = []
    for tile in loaded.tiles:
        rows, columns = np.nonzero(getattr(tile, part) >= 0)
        places += map(tuple, np.rint(tile.grid.transform @ (columns + 0.5, rows + 0.5)).T.tolist())
    return places


def spots(grids):
    pixels = np.hstack(
        [
            np.reshape([np.full(grid.shape, number), *np.indices(grid.shape)], (3, -1))
            for number, grid in enumerate(grids)
        ]
    )
    return numbered(*common_ground(grids, range(len(grids)), *pixels))


@given(st.lists(st.tuples(*[st.integers(0, 12)] * 2, *[st.integers(1, 9)] * 2), min_size=1, max_size=5))
def test_two_pixels_share_their_ground_only_if_they_lie_at_one_place(frames):
    found = spots([Grid(rows, columns, shifted(top, left), UTM) for top, left, rows, columns in frames])
    true = [(top + r, left + c) for top, left, rows, columns in frames for r, c in np.ndindex(rows, columns)]
    assert len(set(zip(found, true, strict=True))) == len(set(true)) == len(set(found))


def test_ground_is_shared_across_resolutions_and_the_antimeridian_but_not_across_zones():
    fine, coarse = Grid(12, 12, shifted(0, 0), UTM), Grid(4, 4, shifted(0, 0, 3 * PIXEL), UTM)
    assert spots([fine, coarse]).max() + 1 == 16
    assert spots([fine, Grid(12, 12, shifted(0, 0), CRS.from_epsg(32634))]).max() + 1 == 288
    degrees = [Grid(4, 4, Affine(0.5, 0, west, 0, -0.5, 9), CRS.from_epsg(4326)) for west in (179, -180)]
    assert spots(degrees).max() + 1 == 24


def test_overlapping_tiles_give_each_label_once(tmp_path):
    loaded = load_training_set(tiles(tmp_path, CUBE), write_raster(tmp_path / "labels.tif", LABELS))
    used = ground_of(loaded, "training") + ground_of(loaded, "validation")
    assert len(used) == len(set(used)) == np.count_nonzero(LABELS)


def test_a_scene_that_validates_takes_its_ground_from_those_that_train(tmp_path):
    west, _ = tiles(tmp_path, CUBE)
    write_raster(tmp_path / "later.tif", CUBE[:, 16:] + 5, shifted(0, 16))
    (tmp_path / "check.csv").write_text("scene,labels\nlater.tif,labels.tif\n")
    labels = write_raster(tmp_path / "labels.tif", LABELS)
    loaded = load_training_set(west, labels, validation=tmp_path / "check.csv")
    counts = [len(ground_of(loaded, part)) for part in ("training", "validation")]
    assert counts == [np.count_nonzero(LABELS[:, :16]), np.count_nonzero(LABELS[:, 16:])]


@pytest.mark.parametrize("files", [1, 3])
def test_dates_in_frames_that_differ_are_one_place(tmp_path, files):
    corners = [(top, left) for top in range(1, 48, 6) for left in range(1, 48, 6)]
    shapes, cover = [box(t, x, t + 5, x + 5) for t, x in corners], [int(LABELS[each]) for each in corners]
    labels = [write_vector(tmp_path / f"{n}.gpkg", shapes[n:], cover=cover[n:]) for n in range(files)]
    dates = [write_raster(tmp_path / f"{n}.tif", CUBE[n:, 2 * n :] + n, shifted(n, 2 * n)) for n in range(3)]
    loaded = load_training_set(dates, labels)
    training, validation = (ground_of(loaded, part) for part in ("training", "validation"))
    assert (loaded.validation_method, set(training) & set(validation)) == ("whole polygons", set())
    assert len(validation) / loaded.labelled_pixels == pytest.approx(0.2, abs=0.04)
    assert len(training) + len(validation) == loaded.labelled_pixels


def test_overlapping_maps_are_scored_and_measured_as_their_mosaic(tmp_path):
    mapped = np.roll(LABELS, 1, axis=1) % 3 + 1
    labels = write_raster(tmp_path / "labels.tif", LABELS)
    whole, parts = (
        evaluate_maps(write_raster(tmp_path / "whole.tif", mapped), labels),
        tiles(tmp_path, mapped),
    )
    for width, shared in ((32, 768), (28, 576)):
        write_raster(parts[0], mapped[:, :32] * (np.arange(32) < width), nodata=0)
        found = evaluate_maps(parts, labels)
        np.testing.assert_array_equal(found.scores.confusion, whole.scores.confusion)
        np.testing.assert_allclose(found.extent.hectares, whole.extent.hectares)
        assert f"overlap in {shared} pixels" in found.warnings[-1]


def test_a_map_in_the_next_zone_adds_no_area(tmp_path):
    first = write_raster(tmp_path / "a.tif", LABELS + 1)
    with rasterio.open(first) as file, WarpedVRT(file, crs="EPSG:32632") as view:
        second = write_raster(tmp_path / "b.tif", view.read(1), view.transform, view.crs, nodata=0)
    both = evaluate_maps([first, second], first)
    assert both.scores.pixels == pytest.approx(LABELS.size, rel=0.01)
    assert both.extent.hectares.sum() == pytest.approx(0.09 * LABELS.size, rel=0.01)
