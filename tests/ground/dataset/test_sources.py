from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

from orbayes.ground.commands.options import label_options, scene_options
from orbayes.ground.dataset.sources import find_scenes
from orbayes.ground.scenes.options import LabelOptions, SceneOptions
from orbayes.shared.errors import OrbayesError


def pairs(*arguments, **options):
    return [(source.name, source.labels) for source in find_scenes(*arguments, SceneOptions(**options))]


def test_labels_are_one_for_all_or_one_for_each_scene_or_date():
    assert pairs(["a.tif", "b.tif"], ["x"]) == [("a", "x"), ("b", "x")]
    assert pairs(["a.tif", "b.tif"], ["x"], stack=True) == [("a", "x")]
    assert pairs(["a.npy"], ["x", "y"], indices=[2, 0]) == [("a_2", "x"), ("a_0", "y")]
    assert [labels for _, labels in pairs(["a.npy", "b.npy"], ["x", "y"], indices=[2, 0])] == list("xxyy")
    with pytest.raises(OrbayesError, match="--labels is given 2 times for 3 scenes"):
        pairs(["a", "b", "c"], ["x", "y"])


def test_a_list_of_scenes_pairs_paths_from_its_own_folder(tmp_path):
    (tmp_path / "list.csv").write_text("\ufeffTiles\n\nImage;Mask\nimages\\a.tif; labels/a.tif\nb.tif;\n")
    first, second = find_scenes(tmp_path / "list.csv")
    assert (first.paths, first.labels) == ((tmp_path / "images/a.tif",), tmp_path / "labels/a.tif")
    assert (first.mask, second.labels) == (None, None)
    (tmp_path / "list.csv").write_text("scene,labels,mask\na.tif,b.tif,c.tif\n")
    assert find_scenes(tmp_path / "list.csv")[0].mask == tmp_path / "c.tif"
    assert pairs(["maps/a.npy"], [tmp_path / "list.csv"]) == [("a", tmp_path / "b.tif")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Total,,2", "line 3 starts with 'Total'"),
        (",Grand total:,2", "line 3 starts with 'Grand total:'"),
        ("b.tif,,0", r"line 3: --scale is 0\.0"),
        ("b.tif,,1,1.5", r"line 3: mask_band is '1\.5'"),
        ("b.tif,,1,1,cloud", "line 3: mask_values .* whole numbers"),
    ],
)
def test_a_wrong_row_in_a_list_is_refused_with_its_line(tmp_path, row, cause):
    (tmp_path / "list.csv").write_text(f"scene,labels,scale,mask_band,mask_values\na.tif,l.tif,1\n{row}\n")
    with pytest.raises(OrbayesError, match=cause):
        find_scenes(tmp_path / "list.csv")


@pytest.mark.parametrize(("header", "warns"), [("scene,mask", True), ("image,mask", False)])
def test_masks_that_are_taken_for_labels_are_pointed_out(tmp_path, header, warns):
    np.save(tmp_path / "a.npy", np.ones((4, 4, 2)))
    (tmp_path / "list.csv").write_text(f"{header}\na.npy,clouds.tif\n")
    (source,) = find_scenes(tmp_path / "list.csv")
    assert (source.labels, source.mask) == (tmp_path / "clouds.tif", None)
    assert ("leave nothing out" in str(source.open().warnings)) == warns


def test_a_folder_of_labels_is_matched_by_name(tmp_path):
    for name in ("b.shp", "b.dbf", "a.tif", "a.tif.aux.xml"):
        (tmp_path / name).touch()
    assert pairs(["b.img", "a.img"], [tmp_path]) == [("b", tmp_path / "b.shp"), ("a", tmp_path / "a.tif")]
    with pytest.raises(OrbayesError, match="no file for the scene 'c'"):
        pairs(["c.img"], [tmp_path])


def test_labels_that_a_shell_spilled_among_the_scenes_are_pointed_out():
    with pytest.raises(OrbayesError, match=r"--labels truth$"):
        pairs(["tiles/a.tif", "tiles/b.tif", "truth/b.tif"], ["truth/a.tif"])
    with pytest.raises(OrbayesError, match="both as labels and as a scene"):
        pairs(["b1.tif", "b2.tif", "truth.tif"], ["truth.tif"], stack=True)


def test_a_folder_gives_its_scenes_once_each(tmp_path):
    for name in (
        "a.tif",
        "a.hdr",
        "a.tif.aux.xml",
        "b",
        "b.hdr",
        "c.img",
        "c.img.hdr",
        "._d.tif",
        "notes.txt",
    ):
        (tmp_path / name).touch()
    assert [source.paths[0].name for source in find_scenes(tmp_path)] == ["a.tif", "b.hdr", "c.img"]


def test_scenes_of_the_same_name_are_told_apart():
    names = [source.name for source in find_scenes(["may/a.tif", "june/a.tif", "june/A.npy", "b.tif"])]
    assert names == ["may_a", "june_a", "june_A_2", "b"]


def test_a_command_gets_its_scene_and_label_flags_as_two_records():
    seen = []

    @click.command()
    @click.option("--out")
    @scene_options
    @label_options
    def command(out, scene_options, label_options):
        seen.extend([out, scene_options, label_options])

    flags = "--out o --index 2 --index 3 --mask m --variable v --label-variable w --merge a=1,2 --all-touched"
    assert CliRunner().invoke(command, flags).exit_code == 0
    assert seen == [
        "o",
        SceneOptions(variable="v", indices=(2, 3), masks=(Path("m"),)),
        LabelOptions(variable="w", all_touched=True, merge={"a": ["1", "2"]}),
    ]
    assert CliRunner().invoke(command, "--merge a").exit_code == 2


def test_a_folder_may_have_a_dot_in_its_name(tmp_path):
    scenes, labels, database = (tmp_path / name for name in ("tiles_v1.0", "labels_v1.0", "fields.gdb"))
    for folder in (scenes, labels, database):
        folder.mkdir()
        (folder / "a.tif").touch()
    assert pairs([scenes], [labels]) == [("a", labels / "a.tif")]
    assert pairs([scenes], [database]) == [("a", database)]
