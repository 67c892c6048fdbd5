import hashlib
import json
import tracemalloc

import numpy as np
import pytest

from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.dataset.training_set import count_labels
from orbayes.ground.report.account import format_account, label_account
from orbayes.ground.scenes.options import LabelOptions, SceneOptions
from orbayes.shared.errors import OrbayesError
from tests.ground.scenes.files import (
    box,
    fields,
    label_ids,
    point,
    shifted,
    write_raster,
    write_vector,
)

CUBE, LABELS = fields()


def test_a_training_set_holds_the_scene_its_statistics_and_the_hashes_of_its_files(tmp_path):
    path = write_raster(tmp_path / "a.tif", CUBE, nodata=0)
    loaded = load_training_set(path, LABELS)
    np.testing.assert_array_equal(loaded.tiles[0].cube, CUBE)
    stated = [(band.mean, band.spread) for band in loaded.description.bands]
    np.testing.assert_allclose(stated, np.transpose([CUBE.mean((0, 1)), CUBE.std((0, 1))]), rtol=1e-6)
    assert loaded.description.nodata == 0
    assert loaded.input_hashes == {str(path): hashlib.sha256(path.read_bytes()).hexdigest()}


def test_dead_bands_are_dropped_and_named_without_costing_a_label():
    cube = CUBE.astype(np.float32)
    cube[..., 1:3], cube[..., 5] = np.nan, 7
    loaded = load_training_set(cube, LABELS)
    assert loaded.warnings == ("Dropped bands 2-3: no data.", "Dropped band 6: one value everywhere.")
    np.testing.assert_array_equal(loaded.tiles[0].cube, CUBE * [1, 0, 0, 1, 1, 0, 1, 1])
    assert not loaded.lost_labels


@pytest.mark.parametrize("width", [1, 5])
def test_a_frame_of_no_data_changes_nothing_that_training_sees(width):
    framed = np.pad(CUBE.astype(float), ((width, width), (width, width), (0, 0)), constant_values=np.nan)
    plain, loaded = load_training_set(CUBE, LABELS), load_training_set(framed, np.pad(LABELS, width))
    assert (loaded.description, loaded.tiles[0].origin) == (plain.description, (width, width))
    for part in ("cube", "training", "validation"):
        np.testing.assert_array_equal(getattr(loaded.tiles[0], part), getattr(plain.tiles[0], part))


@pytest.mark.parametrize("fill", [0, -9999, 65535])
def test_a_lone_pixel_of_undeclared_fill_is_no_data_in_a_scene_that_is_only_sampled(monkeypatch, fill):
    monkeypatch.setattr("orbayes.ground.scenes.scene.Scene._sample_windows", lambda _: [np.s_[0:4, 0:4]])
    cube, where = CUBE.astype(np.float32), tuple(np.argwhere(LABELS[5:, 5:] > 0)[0] + 5)
    cube[where] = fill
    (tile,) = load_training_set(cube, LABELS).tiles
    assert np.isnan(tile.cube[where]).all()
    assert (tile.training[where], tile.validation[where]) == (-1, -1)


def test_every_lost_label_is_counted_with_its_reason(tmp_path):
    cube = CUBE.astype(np.float32)
    cube[0, :3], cube[1, :2, 4] = np.nan, np.nan
    features = [
        (box(0, 0, 6, 6), "oak"),
        (box(5, 5, 10, 10), "pine"),
        (box(20, 20, 22, 22), "ash"),
        (box(30.1, 30.1, 30.3, 30.3), "oak"),
        (point(-9, 0), "pine"),
        (point(15, 15), "pine"),
        (point(15, 15), "pine"),
        (point(16, 16), ""),
        (None, "oak"),
    ]
    shapes, names = zip(*features, strict=True)
    clouds = write_vector(tmp_path / "clouds.geojson", [box(19.5, 19.5, 23.5, 23.5)], cloud=[0])
    loaded = load_training_set(
        write_raster(tmp_path / "a.tif", cube),
        write_vector(tmp_path / "l.gpkg", shapes, cover=names),
        scene_options=SceneOptions(masks=[clouds]),
    )
    assert loaded.lost_labels == {
        "pixels under a mask": 4,
        "pixels where the scene has no data": 3,
        "pixels with no data in band 5": 2,
        "pixels that two classes claim": 1,
        "points outside the scenes": 1,
        "points in a pixel that has another": 1,
        "points whose class is empty or 0": 1,
        "features without usable coordinates": 1,
        "polygons under others or too small to hold a pixel's centre (see --all-touched)": 1,
    }
    account = json.loads(json.dumps(label_account(loaded)))
    assert (account["labelled_pixels"], account["usable_pixels"]) == (36 + 25 - 1 + 4 + 1, 55)
    assert account["lost_classes"] == {"ash": 4}
    assert [(row["id"], row["lost"]) for row in account["classes"]] == [(2, 7), (3, 2)]
    assert "'ash' has no usable pixels and is left out: pixels under a mask (4)" in format_account(loaded)


def test_label_pixels_are_lost_only_outside_all_scenes(tmp_path):
    left = write_raster(tmp_path / "left.tif", CUBE[:, :20])
    right = write_raster(tmp_path / "right.tif", CUBE[:, 30:], shifted(0, 30))
    loaded = load_training_set([left, right], write_raster(tmp_path / "l.tif", LABELS))
    assert loaded.lost_labels == {"label pixels outside the scenes": np.count_nonzero(LABELS[:, 20:30])}


def test_each_date_takes_its_own_mask(tmp_path):
    clouds = np.zeros((2, *LABELS.shape, 1), bool)
    clouds[1, :12] = True
    options = SceneOptions(indices=[0, 1], masks=[clouds])
    clear, cloudy = load_training_set(np.stack([CUBE, CUBE + 1]), LABELS, scene_options=options).tiles
    assert (clear.cube.shape[0], cloudy.cube.shape[0], cloudy.origin) == (36, 24, (12, 0))
    np.testing.assert_array_equal(clear.validation[12:], cloudy.validation)


def test_later_scenes_are_brought_to_the_bands_and_units_of_the_first(tmp_path):
    wavelengths = np.arange(400, 800, 50)
    first = write_raster(tmp_path / "a.tif", CUBE, wavelengths=wavelengths, scale=1e-4)
    second = write_raster(tmp_path / "b.tif", CUBE[..., ::-1] / 1e4, wavelengths=wavelengths[::-1])
    np.testing.assert_allclose(load_training_set([first, second], LABELS).tiles[1].cube, CUBE, rtol=1e-6)
    with pytest.raises(OrbayesError, match="has 3 bands, but"):
        load_training_set([first, CUBE[..., :3]], LABELS)


def test_bands_given_as_scenes_raise_a_warning(tmp_path):
    files = [write_raster(tmp_path / f"{band}.tif", CUBE[..., band]) for band in range(3)]
    assert "add --stack" in load_training_set(files, LABELS).warnings[0]


def test_the_users_validation_labels_never_train():
    given = LABELS * (np.arange(44) < 12)
    given[0, 0] = 9
    loaded = load_training_set(CUBE, LABELS, validation=given)
    assert loaded.validation_is_users
    np.testing.assert_array_equal(label_ids(loaded, LABELS.shape, ["validation"]), given % 9)
    np.testing.assert_array_equal(label_ids(loaded, LABELS.shape, ["training"]), LABELS - given % 9)
    assert sorted(loaded.lost_labels.values()) == [1, np.count_nonzero(given) - 1]


def test_a_list_of_other_scenes_can_validate(tmp_path):
    write_raster(tmp_path / "b.tif", CUBE + 1)
    write_raster(tmp_path / "l.tif", LABELS)
    (tmp_path / "held.csv").write_text("scene,labels\nb.tif,l.tif\n")
    first, second = load_training_set(CUBE, LABELS, validation=tmp_path / "held.csv").tiles
    assert (first.validation.max(), second.training.max(), second.scene) == (-1, -1, "b")
    np.testing.assert_array_equal(second.validation + 1, LABELS)


def test_classes_are_weighted_by_name_or_id_or_to_balance():
    merge = {"green": [2, 3]}
    assert load_training_set(CUBE, LABELS, merge=merge, weights={"Green": 3, "1": 0.5}).class_weights == (
        0.5,
        3,
    )
    loaded = load_training_set(CUBE, LABELS, merge=merge, weights="balanced")
    training, _ = count_labels(loaded.tiles, 2)
    np.testing.assert_allclose(training * loaded.class_weights, training.mean())


def test_a_class_of_one_pixel_trains_with_a_warning():
    labels = LABELS.copy()
    labels[0, 0] = 200
    loaded = load_training_set(CUBE, labels)
    assert loaded.tiles[0].training[0, 0] == 3
    assert ["'Class 200'" in warning for warning in loaded.warnings] == [True] * 3


def test_classes_that_are_named_alike_raise_a_warning(tmp_path):
    (tmp_path / "l.csv").write_text("row,column,class\n1,1,tree\n2,2,Trees.\n3,3,NA\n4,4,crop 1\n5,5,crop -1")
    loaded = load_training_set(CUBE, tmp_path / "l.csv")
    assert len(loaded.description.classes) == 4
    assert [text[:43] for text in loaded.warnings if "alike" in text] == [
        "The classes 'tree' and 'Trees.' are named a"
    ]


def test_a_table_of_more_lines_than_a_spreadsheet_holds_is_refused(tmp_path):
    (tmp_path / "l.csv").write_text("row,column,class\n" + "1,1,1\n" * 2**20)
    with pytest.raises(OrbayesError, match="more than 1,048,576 lines"):
        load_training_set(CUBE, tmp_path / "l.csv")


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (lambda: SceneOptions(bands=[1, 2]), "as text"),
        (lambda: SceneOptions(indices=2), "a list of dates"),
        (lambda: SceneOptions(band_axis=3), "0, 1 or 2"),
        (lambda: LabelOptions(merge={"none": "12"}), r"such as \['12'\]"),
    ],
)
def test_an_option_in_the_wrong_form_is_refused_with_the_right_one(make, cure):
    with pytest.raises(OrbayesError, match=cure):
        make()


def test_labels_that_cannot_train_are_refused_with_the_cause(tmp_path):
    scene = write_raster(tmp_path / "a.tif", CUBE)
    elsewhere = write_raster(tmp_path / "l.tif", LABELS, crs="EPSG:32634")
    for labels, keywords, cause in (
        ((), {}, "Give --labels"),
        (LABELS * 0, {}, "holds no labels"),
        (LABELS == 1, {}, "Only 'Class 1' has usable training pixels"),
        (elsewhere, {}, r"(?s)outside the scenes.*EPSG:32634.*The scene has 36 x 44 pixels.*EPSG:32633"),
        (np.arange(LABELS.size).reshape(LABELS.shape), {}, "the limit is 250"),
        (LABELS, {"validation": LABELS}, "training pixels that also validate"),
        (LABELS, {"weights": {"4": 2}}, "no class '4' to weight"),
        (LABELS, {"weights": {"1": 0}}, "Give more than 0"),
        (LABELS, {"memory": 1000}, "Raise --memory"),
    ):
        with pytest.raises(OrbayesError, match=cause):
            load_training_set(scene, labels, **keywords)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    cube, labels = fields(1100, 600, bands=40)
    return write_raster(tmp_path_factory.mktemp("large") / "a.tif", cube, tiled=True), cube, labels


def test_a_scene_larger_than_memory_gives_every_sparse_label_with_its_surroundings(large):
    path, cube, labels = large
    sparse = labels * (np.random.default_rng(0).random(labels.shape) < 1e-4)
    tracemalloc.start()
    loaded = load_training_set(path, sparse, memory=12 * 2**20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cube.size * 4 / 3
    assert sum(tile.cube.nbytes for tile in loaded.tiles) <= 12 * 2**20
    np.testing.assert_array_equal(label_ids(loaded, labels.shape), sparse)
    assert any(tile.training.max() < 0 and tile.validation.max() < 0 for tile in loaded.tiles)
    for tile in loaded.tiles:
        (top, left), (rows, columns) = tile.origin, tile.training.shape
        assert (tile.grid.shape, tile.grid.transform) == ((rows, columns), shifted(top, left))
        np.testing.assert_array_equal(tile.cube, cube[top : top + rows, left : left + columns])
        for row, column in np.argwhere(tile.training >= 0):
            assert row >= min(12, top + row)
            assert columns - column > min(12, 599 - left - column)


def test_dense_labels_that_exceed_memory_are_thinned_but_a_rare_class_stays(large):
    path, _, labels = large
    labels = labels.copy()
    labels[700:703, 300] = 9
    loaded = load_training_set(path, labels, memory=8 * 2**20)
    found = label_ids(loaded, labels.shape)
    assert (found == 9).sum() == 3
    assert (found == labels)[found > 0].all()
    left_out = np.count_nonzero(labels) - np.count_nonzero(found)
    assert loaded.lost_labels == {"pixels left out to fit in memory (see --memory)": left_out}
