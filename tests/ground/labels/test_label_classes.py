"""Which class a label means, when files number, name, spell or paint their classes in their own ways."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.labels import open_labels
from orbayes.ground.labels.classes import Tag, settle_classes
from orbayes.ground.report.account import label_account
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.options import LabelOptions
from orbayes.shared import LandClass, OrbayesError
from tests.ground.scenes.files import box, fields, point, write_envi, write_raster, write_vector

CUBE, LABELS = fields()
KNOWN = (LandClass(1, "water", "#0000ff"), LandClass(2, "forest", "#008000"))


def usable(scenes, labels, **options):
    account = label_account(load_training_set(scenes, labels, label_options=LabelOptions(**options)))
    return {(row["id"], row["name"]): row["training"] + row["validation"] for row in account["classes"]}


def with_legend(path, names, labels=LABELS):
    return write_envi(path, labels[..., None], more=f"class names = {{{names}}}\n")


def test_one_number_with_two_names_is_two_classes(tmp_path):
    first = with_legend(tmp_path / "a.img", "Unclassified, water, forest, soil")
    second = with_legend(tmp_path / "b.img", "Unclassified, crop, Soil, forest")
    _, ones, twos, threes = np.bincount(LABELS.ravel())
    assert usable([CUBE, CUBE], [first, second]) == {
        (1, "water"): ones,
        (2, "forest"): twos + threes,
        (3, "soil"): twos + threes,
        (4, "crop"): ones,
    }
    assert (
        "its 1 'crop' is class 4, since 1 is 'water'"
        in load_training_set([CUBE] * 2, [first, second]).warnings[0]
    )
    assert "another way" not in str(load_training_set([CUBE, CUBE], [first, first]).warnings)
    assert usable([CUBE, CUBE], [first, second], merge={"water": ["crop"]})[1, "water"] == 2 * ones


LEGENDS = st.lists(
    st.tuples(st.integers(1, 6), st.sampled_from("abcdefg")), unique_by=(lambda e: e[0], lambda e: e[1])
)


@given(st.lists(LEGENDS, min_size=1, max_size=4), LEGENDS)
def test_however_files_number_them_each_name_is_one_class_and_known_ones_stay(files, model):
    known = [LandClass(number, name, f"#00000{number}") for number, name in model]
    classes, ids = settle_classes([[Tag(n, name=name) for n, name in file] for file in files], known, {})
    names = {land.id: land.name for land in classes}
    assert [names[each] for each in ids] == [name for file in files for _, name in file]
    assert len(set(names.values())) == len(names)
    assert set(known) <= set(classes)


def test_numbers_decide_where_a_legend_has_only_placeholders():
    assert settle_classes([[Tag(1, name="Class #1"), Tag(2)]], KNOWN, {}) == (KNOWN, [1, 2])


@pytest.mark.parametrize("members", [["oak", "pine"], [2, 3]])
def test_a_number_that_a_models_merge_renamed_stays_in_that_class(members):
    tags = [Tag(2, name="oak"), Tag(3, name="pine")]
    assert settle_classes([tags], KNOWN, {"forest": members}) == (KNOWN, [2, 2])


def test_a_name_in_another_letter_case_does_not_rename_its_class(tmp_path):
    (tmp_path / "l.csv").write_text(
        "row,column,class,name\n0,0,1,Water\n0,1,1,water\n0,2,1,water\n0,3,2,ash\n"
    )
    assert [(c.id, c.name) for c in open_labels([tmp_path / "l.csv"])[0].classes] == [
        (1, "water"),
        (2, "ash"),
    ]


@pytest.mark.parametrize("form", ["polygons", "raster"])
@pytest.mark.parametrize(
    ("name", "options", "is_class"),
    [
        ("water", {}, True),
        ("Non-forest", {}, True),
        ("water", {"unlabelled": 0}, False),
        *(
            (name, {}, False)
            for name in ("Unclassified", "No Data", "not labeled", "_background_", "Class 0")
        ),
    ],
)
def test_zero_is_a_class_if_the_file_names_it_as_one(form, name, options, is_class, tmp_path):
    if form == "polygons":
        shapes = [box(0, 0, 12, 44), box(12, 0, 24, 44), box(24, 0, 36, 44)]
        path = write_vector(tmp_path / "l.gpkg", shapes, landcover=[0, 1, 2], name=[name, "oak", "ash"])
    else:
        path = with_legend(tmp_path / "l.img", f"{name}, oak, ash", np.indices((36, 44), np.uint8)[0] // 12)
    expected = {(1, "oak"): 528, (2, "ash"): 528} | ({(0, name): 528} if is_class else {})
    assert usable(write_raster(tmp_path / "scene.tif", CUBE), path, **options) == expected
    (labels,) = open_labels([path], LabelOptions(**options))
    assert ("--unlabelled 0" in str(labels.notes)) == is_class


PAINTS = np.array([[0, 0, 0], [0, 0, 255], [0, 128, 0], [255, 255, 255]], np.uint8)


@pytest.mark.parametrize("form", ["array", "rgb", "rgba"])
def test_each_flat_colour_of_a_picture_is_a_class_and_black_is_none(form, tmp_path):
    picture = PAINTS[LABELS]
    if form == "rgba":
        picture = np.dstack(
            [np.where(picture.any(-1, keepdims=True), picture, 77), (LABELS > 0) * np.uint8(255)]
        )
    source = picture if form == "array" else write_raster(tmp_path / "l.tif", picture)
    (labels,) = open_labels([source])
    assert labels.classes == tuple(
        LandClass(n, c, c) for n, c in enumerate(["#0000ff", "#008000", "#ffffff"], 1)
    )
    np.testing.assert_array_equal(labels.on(Grid(*LABELS.shape)) + 1, LABELS)


def test_colours_can_be_named_and_are_matched_to_a_models():
    merge = {"water": ["#0000FF"], "none": ["#ffffff"]}
    assert list(usable(CUBE, PAINTS[LABELS], merge=merge)) == [(1, "water"), (2, "#008000")]
    assert len(usable(CUBE, PAINTS[LABELS], unlabelled=-1)) == 4
    (labels,) = open_labels([PAINTS[np.array([[2, 1], [0, 2]])]], known=KNOWN)
    assert (labels.classes, labels.on(Grid(2, 2)).tolist()) == (KNOWN, [[1, 0], [-1, 1]])


def test_a_photograph_is_not_taken_for_labels():
    with pytest.raises(OrbayesError, match="over 250 colours"):
        open_labels([CUBE[..., :3].astype(np.uint8)])


@pytest.mark.filterwarnings("error")
def test_a_shapefile_whose_cpg_is_wrong_is_refused_and_the_advice_mends_it(tmp_path):
    path = write_vector(tmp_path / "l.shp", [point(0, 0)], cover=["Xtang"])
    table = path.with_suffix(".dbf")
    table.write_bytes(table.read_bytes().replace(b"Xtang", "étang".encode("latin-1")))
    with pytest.raises(OrbayesError, match=r"not UTF-8\. .* ISO-8859-1 or 1252, in l\.cpg"):
        open_labels([path])
    for encoding in ("ISO-8859-1", "1252"):
        path.with_suffix(".cpg").write_text(encoding)
        assert open_labels([path])[0].classes[0].name == "étang"


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_shapefile_without_a_cpg_keeps_its_accents(encoding, tmp_path):
    text = "étang".encode(encoding)
    path = write_vector(tmp_path / "l.shp", [point(0, 0)], cover=["X" * len(text)])
    path.with_suffix(".cpg").unlink()
    table = path.with_suffix(".dbf")
    table.write_bytes(table.read_bytes().replace(b"X" * len(text), text))
    assert open_labels([path])[0].classes[0].name == "étang"
