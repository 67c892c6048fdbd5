import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio import warp

from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.labels import open_labels
from orbayes.ground.labels.masks import open_mask
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.options import LabelOptions, SceneOptions
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import LandClass
from tests.ground.scenes.files import (
    CRS,
    NORTH,
    PIXEL,
    TRANSFORM,
    WEST,
    box,
    centre,
    fields,
    label_ids,
    point,
    shifted,
    write_envi,
    write_raster,
    write_vector,
)

CUBE, _FULL = fields()
LABELS = np.pad(_FULL[6:-6, 6:-8], ((6, 6), (6, 8)))
GRID = Grid(*LABELS.shape, TRANSFORM, rasterio.CRS.from_string(CRS))
ROWS, COLUMNS = np.nonzero(LABELS)
CORNERS = [(top, left) for top in range(7, 30, 6) for left in range(7, 36, 6)]


def ids_on(source, grid=GRID, known=(), **options):
    (labels,) = open_labels([source], LabelOptions(**options), known=known)
    return np.array([*(land.id for land in labels.classes), 0])[labels.on(grid)]


def classes_of(*sources, known=(), **options):
    labels = open_labels(sources, LabelOptions(**options), known=known)[0]
    return [(land.id, land.name) for land in labels.classes]


def text_file(folder, text, name="labels.csv"):
    (folder / name).write_text(text)
    return folder / name


def reprojected(folder, crs, finer):
    bounds = rasterio.transform.array_bounds(*LABELS.shape, TRANSFORM)
    rows, columns = (length * finer for length in LABELS.shape)
    transform, width, height = warp.calculate_default_transform(CRS, crs, columns, rows, *bounds)
    moved = np.zeros((height, width), np.uint8)
    warp.reproject(LABELS, moved, TRANSFORM, src_crs=CRS, dst_transform=transform, dst_crs=crs)
    return write_raster(folder / "l.tif", moved, transform, crs)


def polygons(path, crs=CRS):
    shapes = [box(top, left, top + 5, left + 5) for top, left in CORNERS]
    moved = [shapely.geometry.shape(warp.transform_geom(CRS, crs, shape)) for shape in shapes]
    return write_vector(path, moved, crs, cover=[int(LABELS[corner]) for corner in CORNERS])


def coordinates(folder, header, first, second, more=""):
    lines = [
        f"{a},{b},{value}{more}" for a, b, value in zip(first, second, LABELS[ROWS, COLUMNS], strict=True)
    ]
    return text_file(folder, "\n".join([header, *lines]))


FORMS = {
    "array": lambda folder: LABELS[..., None],
    "cropped": lambda folder: write_raster(folder / "l.tif", LABELS[5:, 3:-4], shifted(5, 3)),
    "padded": lambda folder: write_raster(folder / "l.tif", np.pad(LABELS, 9), shifted(-9, -9)),
    "same size elsewhere": lambda folder: write_raster(
        folder / "l.tif", np.roll(LABELS, (2, -3), (0, 1)), shifted(-2, 3)
    ),
    "south up": lambda folder: write_raster(
        folder / "l.tif", LABELS[::-1], Affine(PIXEL, 0, WEST, 0, PIXEL, NORTH - 36 * PIXEL)
    ),
    "floats with no-data": lambda folder: write_raster(
        folder / "l.tif", np.where(LABELS, LABELS, -9999.0), nodata=-9999
    ),
    **{
        f"{times} times finer": lambda folder, times=times: write_raster(
            folder / "l.tif", LABELS.repeat(times, 0).repeat(times, 1), shifted(0, 0, PIXEL / times)
        )
        for times in (2, 6)
    },
    "reprojected to degrees": lambda folder: reprojected(folder, "EPSG:4326", 3),
    "reprojected to the next zone": lambda folder: reprojected(folder, "EPSG:32632", 2),
    "geopackage": lambda folder: polygons(folder / "l.gpkg"),
    "shapefile in another projection": lambda folder: polygons(folder / "l.shp", "EPSG:3035"),
    "geojson": lambda folder: polygons(folder / "l.geojson", "EPSG:4326"),
    "points": lambda folder: write_vector(
        folder / "l.gpkg", shapely.points(*centre(ROWS, COLUMNS)), cover=LABELS[ROWS, COLUMNS]
    ),
    "csv of rows and columns": lambda folder: coordinates(folder, "row,column,class", ROWS, COLUMNS),
    "csv of x and y": lambda folder: coordinates(folder, "X,Y,Cover", *centre(ROWS, COLUMNS)),
    "csv of degrees": lambda folder: coordinates(
        folder, "Lon,Lat,label", *warp.transform(CRS, "EPSG:4326", *centre(ROWS, COLUMNS))
    ),
    "csv with a projection": lambda folder: coordinates(
        folder, "x,y,class,crs", *warp.transform(CRS, "EPSG:3857", *centre(ROWS, COLUMNS)), ",epsg:3857"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_labels_gives_the_same_training_pixels(form, tmp_path):
    loaded = load_training_set(write_raster(tmp_path / "scene.tif", CUBE), FORMS[form](tmp_path))
    np.testing.assert_array_equal(label_ids(loaded, LABELS.shape), LABELS)
    assert not loaded.lost_labels


@pytest.mark.parametrize("form", ["cropped", "reprojected to degrees", "geojson", "points"])
def test_windows_of_labels_join_up(form, tmp_path):
    (labels,) = open_labels([FORMS[form](tmp_path)])
    for window in GRID.windows(13, 17):
        np.testing.assert_array_equal(labels.on(GRID, window), LABELS[window].astype(int) - 1)


def test_coarser_labels_spread_and_finer_ones_vote(tmp_path):
    coarse = write_raster(tmp_path / "coarse.tif", _FULL[::2, ::2], shifted(0, 0, 2 * PIXEL))
    np.testing.assert_array_equal(ids_on(coarse), _FULL[::2, ::2].repeat(2, 0).repeat(2, 1))
    fine = np.hstack([[[1, 1, 1], [1, 2, 1], [1, 1, 1]], [[0, 0, 0], [0, 2, 0], [0, 0, 2]]]).astype(np.uint8)
    assert ids_on(write_raster(tmp_path / "fine.tif", fine, shifted(0, 0, 10)))[0, :3].tolist() == [1, 0, 0]


@given(seed=st.integers(0, 10**6))
def test_a_polygon_labels_the_centres_it_holds_or_all_that_it_touches(seed, tmp_path_factory):
    corners = np.random.default_rng(seed).uniform(-3, 15, (3, 2))
    triangle = shapely.Polygon([centre(*corner) for corner in corners])
    path = write_vector(tmp_path_factory.mktemp("triangle") / "l.geojson", [triangle], cover=[1])
    grid, (rows, columns) = GRID.window((slice(0, 12), slice(0, 12))), np.indices((12, 12))
    np.testing.assert_array_equal(ids_on(path, grid), shapely.contains_xy(triangle, *centre(rows, columns)))
    touched = shapely.intersects(triangle, box(rows, columns, rows + 1, columns + 1))
    np.testing.assert_array_equal(ids_on(path, grid, all_touched=True), touched)


def test_a_pixel_that_two_classes_claim_goes_to_neither_unless_they_are_merged(tmp_path):
    shapes = [box(0, 0, 1, 3), box(0, 2, 1, 5), box(0, 4, 1, 6)]
    path = write_vector(tmp_path / "l.gpkg", shapes, cover=["oak", "pine", "pine"])
    assert ids_on(path)[0, :7].tolist() == [1, 1, 0, 2, 2, 2, 0]
    assert ids_on(path, merge={"tree": ["oak", "pine"]})[0, :7].tolist() == [1] * 6 + [0]


def test_zero_is_a_class_only_if_something_else_means_none(tmp_path):
    values = np.array([[0, 255, 7]], np.uint8)
    assert classes_of(values) == [(7, "Class 7"), (255, "Class 255")]
    assert classes_of(write_raster(tmp_path / "l.tif", values, nodata=255)) == [
        (0, "Class 0"),
        (7, "Class 7"),
    ]
    assert [pair[0] for pair in classes_of(np.array([[0, -1, -5, 70_000]]), unlabelled=-1)] == [-5, 0, 70_000]


def test_names_get_one_id_in_all_files_whatever_their_case_and_stay_text(tmp_path):
    first = text_file(tmp_path, "row,col,class\n0,0,Water\n0,1, water \n0,2,Water\n0,3,<script>", "a.csv")
    second = text_file(tmp_path, "row,col,class\n0,0,WATER\n0,1,'=1+1\n0,2,Forêt", "b.csv")
    assert classes_of(first, second) == [(1, "<script>"), (2, "=1+1"), (3, "Forêt"), (4, "Water")]


def test_names_and_ids_are_matched_to_known_classes_and_new_names_get_new_ids(tmp_path):
    known = (LandClass(4, "Water", "#0000ff"), LandClass(9, "Soil", "#884400"))
    path = text_file(tmp_path, "row,col,class\n0,0,water\n0,1,9.0\n0,2,Ash\n0,3,\n")
    assert ids_on(path, known=known)[0, :4].tolist() == [4, 9, 10, 0]
    assert open_labels([path], known=known)[0].classes[:2] == known


@pytest.mark.parametrize("field", ["id", "LABEL"])
def test_ids_names_and_colours_in_other_fields_are_kept(field, tmp_path):
    columns = {
        "id": [30, 10, 30],
        "label": ["ash", "water", "ash"],
        "color": ["#AA0000", "0,0,255", "#AA0000"],
    }
    path = write_vector(tmp_path / "l.shp", [point(0, n) for n in range(3)], **columns)
    (labels,) = open_labels([path], LabelOptions(field=field))
    assert labels.classes == (LandClass(10, "water", "#0000ff"), LandClass(30, "ash", "#aa0000"))


def test_a_rasters_names_and_colours_are_kept_wherever_its_maker_put_them(tmp_path):
    values = np.array([[1, 2], [2, 1]], np.uint8)
    expected = (LandClass(1, "Ash", "#aa0000"), LandClass(2, "Water", "#0000ff"))
    envi = "classes = 3\nclass names = {none, Ash,\n Water}\nclass lookup = {0,0,0, 170,0,0, 0,0,255}\n"
    paths = [write_envi(tmp_path / "envi.img", values[..., None], more=envi)]
    paths += [write_raster(tmp_path / f"{name}.tif", values) for name in ("tags", "gdal", "qgis")]
    for path in paths[1:3]:
        with rasterio.open(path, "r+") as file:
            file.write_colormap(1, {1: (170, 0, 0), 2: (0, 0, 255)})
            file.update_tags(1, **({"CLASS_1": "Ash", "CLASS_2": "Water"} if path.stem == "tags" else {}))
    categories = (
        "<CategoryNames><Category/><Category>Ash</Category><Category>Water</Category></CategoryNames>"
    )
    text_file(
        tmp_path,
        f'<PAMDataset><PAMRasterBand band="1">{categories}</PAMRasterBand></PAMDataset>',
        "gdal.tif.aux.xml",
    )
    entries = "".join(f'<paletteEntry value="{c.id}" label="{c.name}" color="{c.colour}"/>' for c in expected)
    text_file(tmp_path, f"<qgis><colorPalette>{entries}</colorPalette></qgis>", "qgis.qml")
    for path in paths:
        assert open_labels([path])[0].classes == expected, path


def test_classes_without_a_colour_get_distinct_ones_with_water_blue_and_forest_green(tmp_path):
    names = ["Open water", "forest", *(f"forest {number}" for number in range(248))]
    path = text_file(tmp_path, "row,col,class\n" + "".join(f"0,0,{name}\n" for name in names))
    colours = {land.name: bytes.fromhex(land.colour[1:]) for land in open_labels([path])[0].classes}
    assert [np.argmax(list(colours[name])) for name in names[:2]] == [2, 1]
    assert len(set(colours.values())) == 250


def test_classes_merge_by_name_or_id_or_are_dropped():
    values = np.array([[1, 2, 3, 4, 5]])
    merge = {"green": [3, "class 2"], "5": [4], "none": ["1"]}
    assert classes_of(values, merge=merge) == [(3, "green"), (5, "Class 5")]
    assert ids_on(values, Grid(1, 5), merge=merge).tolist() == [[0, 3, 3, 5, 5]]
    with pytest.raises(OrbayesError, match=r"no class 'oak' to merge into 'tree'. Choose from 1 'Class 1'"):
        classes_of(values, merge={"tree": ["oak"]})
    with pytest.raises(OrbayesError, match="two merges"):
        classes_of(values, merge={"a": [1, 2], "b": [2, 3]})


def test_points_with_a_row_and_column_also_fit_a_scene_without_georeferencing(tmp_path):
    columns = {"row": [1, 2], "column": [3, 0], "predicted": ["a", "b"], "class": ["", "b"]}
    path = write_vector(tmp_path / "l.gpkg", [point(1, 3), point(2, 0)], **columns)
    for grid in (GRID, Grid(*GRID.shape)):
        assert np.argwhere(ids_on(path, grid)).tolist() == [[2, 0]]


def test_a_layer_is_chosen_by_name(tmp_path):
    for number, layer in enumerate(("spring", "autumn"), 1):
        path = write_vector(tmp_path / "l.gpkg", [point(0, 0)], layer=layer, cover=[number])
    assert ids_on(path, layer="Autumn")[0, 0] == 2
    with pytest.raises(OrbayesError, match="--layer: spring, autumn"):
        ids_on(path)


def test_labels_that_cannot_be_used_are_refused_with_their_cause(tmp_path):
    lone = polygons(tmp_path / "lone.shp")
    lone.with_suffix(".shx").unlink()
    for source, grid, cause in (
        (LABELS.T, GRID, "transposed"),
        (LABELS[1:], GRID, "35 x 44 pixels without georeferencing, but the scene has 36 x 44"),
        (LABELS / 2, GRID, "holds 0.5, but classes are whole numbers"),
        (CUBE, GRID, "8 bands"),
        (polygons(tmp_path / "l.gpkg"), Grid(36, 44), "EPSG:32633, but the scene has no georeferencing"),
        (lone, GRID, "needs its .shx"),
        (tmp_path / "absent.gpkg", GRID, "does not exist"),
        (
            write_vector(tmp_path / "two.gpkg", [point(0, 0)], a=["x"], b=[2]),
            GRID,
            r"--field: a \(x\); b \(2\)",
        ),
        (write_vector(tmp_path / "area.gpkg", [point(0, 0)], area=[2.5]), GRID, "the fraction 2.5"),
        (text_file(tmp_path, "a,b,class\n1,2,3", "1.csv"), GRID, "longitude,latitude or x,y or row,column"),
        (text_file(tmp_path, "row,col,class\n1.5,2,3", "2.csv"), GRID, "line 2: row is '1.5'"),
        (text_file(tmp_path, "lon,lat,class\n52,113,3", "3.csv"), GRID, "swapped"),
        (text_file(tmp_path, "x,y,crs,class\n1,2,mine,3", "4.csv"), GRID, "no known projection"),
    ):
        with pytest.raises(OrbayesError, match=cause):
            ids_on(source, grid)


@pytest.mark.parametrize("rows", ["1,oak\n", "4,pine\n", "1,forest\n"])
def test_the_merges_that_made_a_model_apply_to_labels_with_only_some_members(tmp_path, rows):
    known = (LandClass(1, "forest", "#000000"), LandClass(2, "water", "#000001"))
    path = text_file(tmp_path, f"row,column,class,name\n0,0,{rows}0,1,2,water\n")
    merge = {"forest": ["oak", "pine"], "none": ["cloud"]}
    assert ids_on(path, known=known, merge=merge)[0, :2].tolist() == [1, 2]
    with pytest.raises(OrbayesError, match="no class 'larch'"):
        ids_on(path, known=known, merge={"conifer": ["larch"]})


def test_one_table_of_pixels_in_several_scenes_is_refused(tmp_path):
    with pytest.raises(OrbayesError, match="a file for each scene"):
        ids_on(text_file(tmp_path, "scene,row,column,class\na.tif,0,0,1\nb.tif,0,1,2\n"))


def test_labels_of_true_and_false_are_told_how_to_keep_class_0():
    with pytest.raises(OrbayesError, match="--unlabelled -1"):
        load_training_set(CUBE, LABELS > 1)
    loaded = load_training_set(CUBE, LABELS > 1, label_options=LabelOptions(unlabelled=-1))
    assert [land.id for land in loaded.description.classes] == [0, 1]


@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_a_layer_without_features_is_a_mask_of_nothing_but_no_labels(tmp_path, suffix):
    path = write_vector(tmp_path / f"clouds.{suffix}", np.array([], object))
    assert (open_mask(path, None, SceneOptions()).on(GRID) < 0).all()
    with pytest.raises(OrbayesError, match="has no features"):
        ids_on(path)
