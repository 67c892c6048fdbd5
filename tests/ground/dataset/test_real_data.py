import glob
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import rasterio
from click.testing import CliRunner

from orbayes.ground.commands import main
from orbayes.ground.labels import open_labels
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.options import LabelOptions

PAGE = (Path(__file__).parents[3] / "docs" / "your-data.md").read_text()
EXAMPLES = re.findall(r"^\$ orbayes (train .*)\n\$ orbayes (classify .*)", PAGE, re.MULTILINE)
BRIEF = """
effort = 0.01
context = "never"
student = false
novelty = false
density = 0.005
teacher = { hidden = [32], samples = 2 }
distillation = { pixels = 500 }
smoothing = { strength = 0.5 }
"""


@pytest.fixture
def orbayes(reference_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(reference_data)

    def run(line):
        words = [found for word in shlex.split(line) for found in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_the_page_has_six_worked_examples():
    assert len(EXAMPLES) == 6


@pytest.mark.parametrize(("train", "classify"), EXAMPLES, ids=[train.split()[-1] for train, _ in EXAMPLES])
def test_each_worked_example_trains_and_maps_far_better_than_chance(train, classify, orbayes):
    Path("brief.toml").write_text(BRIEF)
    orbayes(f"{train} --recipe brief.toml")
    orbayes(classify)
    given = re.search(r"--labels \S+( --field \S+| --merge \S+)?", train)
    labels = given[0] if given else "--labels data/enmap_potsdam/test_files.csv"
    scores = json.loads(orbayes(f"evaluate {classify.split()[-1]} {labels} --json"))
    assert scores["kappa"] > 0.4


def test_the_dry_run_prints_what_the_page_shows(orbayes):
    command, shown = re.search(r"```sh\norbayes (.*?)\n```\n\n```text\n(.*?)```", PAGE, re.DOTALL).groups()
    assert orbayes(command.replace("\\\n", "")) == shown


def test_enmaps_points_outside_the_tiles_and_its_bad_bands_are_reported(orbayes):
    labels = "--labels data/enmap_potsdam/landcover_potsdam_point.gpkg --field level_2"
    account = json.loads(orbayes(f"train data/enmap_potsdam/images/*.tif {labels} --dry-run --json"))
    assert (account["usable_pixels"], account["lost_labels"]) == (57, {"points outside the scenes": 63})
    assert account["dropped_bands"] == list(range(130, 136))


def test_landsats_polygons_touch_exactly_the_pixels_of_its_label_raster(reference_data):
    folder = reference_data / "nc_landsat7"
    (polygons,) = open_labels([folder / "landsat96_polygons.shp"], LabelOptions(all_touched=True))
    with (
        rasterio.open(folder / "lsat7_2000_10.tif") as scene,
        rasterio.open(folder / "landsat96_labelled_pixels.tif") as file,
    ):
        found, expected = polygons.on(Grid.of(scene)) + 1, file.read(1, masked=True).filled(0)
    assert np.count_nonzero(found) == 2872
    np.testing.assert_array_equal(found, expected)
