import zipfile

import numpy as np
import pytest
import rasterio
from rasterio.warp import transform

from orbayes.ground import LabelOptions, SceneOptions, load_training_set
from orbayes.ground.dataset.sources import find_scenes
from orbayes.ground.dataset.training_set import count_labels
from orbayes.ground.labels import open_labels
from orbayes.ground.labels.colours import coloured
from orbayes.ground.scenes import Grid
from orbayes.shared import LandClass, OrbayesError
from tests.ground.scenes.files import CRS, TRANSFORM, box, centre, fields, shifted, write_raster, write_vector

CUBE, LABELS = fields()
GRID = Grid(36, 44, TRANSFORM, rasterio.CRS.from_string(CRS))
CLOUDS = np.indices(LABELS.shape)[0] < 9


def degrees(row, column):
    return np.ravel(transform(CRS, "EPSG:4326", *np.reshape(centre(row, column), (2, 1))))


def names_at(path, places, **options):
    (labels,) = open_labels([path], LabelOptions(**options))
    return [labels.classes[labels.on(GRID)[place]].name for place in places]


@pytest.mark.parametrize("suffix", ["kml", "kmz"])
def test_the_folders_of_a_kml_are_read_as_one(tmp_path, suffix):
    folders = "".join(
        f"<Folder><name>{folder}</name><Placemark><name>{name}</name><Point><coordinates>"
        "{},{}</coordinates></Point></Placemark></Folder>".format(*degrees(row, 3))
        for row, folder, name in ((1, "water", "lake"), (5, "crop", "maize"))
    )
    text = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    (tmp_path / "l.kml").write_text(text)
    with zipfile.ZipFile(tmp_path / "l.kmz", "w") as archive:
        archive.writestr("doc.kml", text)
    path, places = tmp_path / f"l.{suffix}", [(1, 3), (5, 3)]
    assert names_at(path, places, field="Name") == ["lake", "maize"]
    assert names_at(path, places, field="folder") == ["water", "crop"]
    assert names_at(path, places[1:], layer="crop") == ["maize"]


def test_the_waypoints_of_a_gpx_are_labels(tmp_path):
    points = "".join(
        '<wpt lon="{}" lat="{}"><name>{}</name></wpt>'.format(*degrees(row, 3), name)
        for row, name in ((1, "lake"), (5, "maize"))
    )
    (tmp_path / "l.gpx").write_text(f'<?xml version="1.0"?><gpx version="1.1" creator="">{points}</gpx>')
    assert names_at(tmp_path / "l.gpx", [(1, 3), (5, 3)]) == ["lake", "maize"]


def test_each_file_has_its_own_layer(tmp_path):
    scene = write_raster(tmp_path / "a.tif", CUBE)
    for file, layer, top, height in (
        ("both", "fields", 0, 3),
        ("both", "later", 9, 2),
        ("check", "x", 20, 1),
    ):
        shapes = [box(top, left, top + height, left + 10) for left in (0, 20)]
        write_vector(tmp_path / f"{file}.gpkg", shapes, layer=layer, cover=[1, 2])
    (tmp_path / "list.csv").write_text("scene,labels,layer\na.tif,both.gpkg,later\n")
    for validation, pixels in (("check.gpkg", 10), ("list.csv", 20), ("both.gpkg|layername=later", 20)):
        loaded = load_training_set(
            scene,
            tmp_path / "both.gpkg",
            validation=tmp_path / validation,
            label_options=LabelOptions(layer="fields"),
        )
        assert np.array(count_labels(loaded.tiles, 2)).tolist() == [[30, 30], [pixels, pixels]]
    with pytest.raises(OrbayesError, match="no layer 'fields'"):
        open_labels([tmp_path / "check.gpkg"], LabelOptions(layer="fields"))


@pytest.mark.parametrize("cells", [("0.45", "0.47", "1"), ("0,45", "0,47", "0"), ("4.5e-1", "2e-3", "1.5%")])
def test_labels_that_are_measurements_are_refused(tmp_path, cells):
    (tmp_path / "l.csv").write_text(
        "row;column;ndvi\n" + "".join(f"{n};0;{c}\n" for n, c in enumerate(cells))
    )
    with pytest.raises(OrbayesError, match=r"'ndvi' of .* holds measurements"):
        open_labels([tmp_path / "l.csv"])


def masked(scene, **options):
    with find_scenes(scene, options=SceneOptions(**options))[0].open() as opened:
        return opened.masked(opened.grid.whole), opened.warnings


def test_a_mask_of_several_bands_gives_the_one_asked_for_or_its_clear_pixels(tmp_path):
    scene, bands = (
        write_raster(tmp_path / "a.tif", CUBE),
        np.dstack([~CLOUDS, CLOUDS * 0, CLOUDS]).astype("u1"),
    )
    mask = write_raster(tmp_path / "udm.tif", bands)
    for band in (None, 4):
        with pytest.raises(OrbayesError, match=r"1, 2, 3\. Choose one with --mask-band"):
            masked(scene, masks=[mask], mask_band=band)
    (tmp_path / "list.csv").write_text("scene,labels,mask,Mask band,mask_values\na.tif,,udm.tif,1,0\n")
    np.testing.assert_array_equal(masked(tmp_path / "list.csv")[0], CLOUDS)
    with rasterio.open(mask, "r+") as file:
        file.descriptions = "clear", "snow", "cloud"
    for options in ({}, {"mask_band": 1}, {"mask_band": 3}, {"mask_values": (0,)}):
        np.testing.assert_array_equal(masked(scene, masks=[mask], **options)[0], CLOUDS)


def test_a_mask_that_misses_its_scene_is_named(tmp_path):
    scene, clouds = write_raster(tmp_path / "a.tif", CUBE), CLOUDS.astype("u1")
    with pytest.raises(OrbayesError, match=r"far\.tif covers 0% of"):
        masked(scene, masks=[write_raster(tmp_path / "far.tif", clouds, shifted(0, 4000))])
    assert (
        "covers 50% of"
        in masked(scene, masks=[write_raster(tmp_path / "half.tif", clouds, shifted(0, 22))])[1][0]
    )
    polygons = write_vector(tmp_path / "far.gpkg", [box(0, 4000, 9, 4009)], cover=[1])
    assert "far.gpkg covers 0% of" in masked(scene, masks=[polygons])[1][0]


@pytest.mark.parametrize(
    "names",
    [
        ("land", "water"),
        ("other", "sea", "lake", "river", "ice"),
        ("cloud", "shadow", "water", "land", "snow"),
        ("a", "forest", "grass", "crop", "shrub", "soil", "urban", "road", "water", "b"),
        tuple("abcdefghijkl"),
    ],
)
def test_no_two_default_colours_of_a_small_legend_look_alike(names):
    classes = coloured([LandClass(number, name, "") for number, name in enumerate(names)])
    colours = np.array([list(bytes.fromhex(each.colour[1:])) for each in classes], float)
    # The "redmean" distance, which is independent of the CIELAB that chose them.
    red, steps = (colours[:, None, 0] + colours[:, 0]) / 512, (colours[:, None] - colours) ** 2
    gaps = np.sqrt((2 + red) * steps[..., 0] + 4 * steps[..., 1] + (3 - red) * steps[..., 2])
    assert gaps[~np.eye(len(names), dtype=bool)].min() > 85
