"""The demo with the quick recipe, and the learning loop that starts from its folder."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from scipy.ndimage import binary_dilation, binary_erosion

from orbayes.flight import UNKNOWN, Model, classify
from orbayes.ground.dataset.indian_pines import load_indian_pines
from orbayes.hil import read_scenario, run_scenario
from orbayes.hil.commands import main
from orbayes.hil.demo.later_capture import later_capture
from rigs.sizes import map_size, model_size
from tests.hil.fields import failed

EXAMPLES = Path(__file__).parents[3] / "examples/scenarios"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    (folder / "report.html").write_text("An earlier demo's.")
    outcome = CliRunner().invoke(
        main, ["demo", "--out", str(folder), "--overwrite"], env={"ORBAYES_QUICK": "1"}
    )
    assert outcome.exit_code == 0, outcome.output
    return folder, outcome.stdout


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_the_summary_ends_with_the_report_and_scores_the_decoded_map(demo):
    folder, summary = demo
    pines = load_indian_pines()
    test = pines.split().test
    with rasterio.open(folder / "map.tif") as file:
        decoded = file.read(1)

    assert summary.endswith(f"{folder / 'report.html'}\n")
    sight = later_capture(pines)
    cube, cloud = sight.cube, sight.cloud
    model, clear = Model.load(folder / "run/sparse.orb"), (test > 0) & ~cloud & ~sight.shadow
    labels = classify(model, cube).labels
    assert np.array_equal(decoded, np.where(labels == UNKNOWN, 255, labels + 1))
    accuracy = np.mean(decoded[clear] == test[clear])
    assert accuracy > 0.85
    ring = clear & binary_dilation(cloud, iterations=3)
    assert np.mean(decoded[ring] == test[ring]) > accuracy - 0.1
    assert np.mean(decoded[cloud | sight.shadow] == 255) > 0.9
    assert np.mean(decoded[binary_erosion(cloud)] == 255) > 0.95
    assert f"Accuracy: {accuracy:.1%}" in summary


def test_the_model_and_a_plan_went_up_a_link_that_lost_frames(demo):
    mission = json.loads((demo[0] / "mission/results.json").read_text())
    assert mission["uplink"]["frames"]["lost"] > 0
    assert {"upload-accepted", "plan-started", "alert"} <= {event["kind"] for event in mission["events"]}
    assert [file["name"] for file in mission["fetched"]] == ["indian-pines"]


def test_the_report_shows_every_stage_and_fetches_nothing(demo):
    page = (demo[0] / "report.html").read_text()
    pictures = dict(map(reversed, re.findall(r'<img src="([^"]*)" alt="([^",]*)', page)))
    wanted = {
        "Training capture",
        "Later capture",
        "Truth",
        "Without the screen",
        "Screened",
        "After smoothing",
        "Uncertainty",
        "Reliability",
        "Timeline",
    }
    assert pictures.keys() == wanted
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert all(budget in page for budget in ("CPU share", "Memory", "Model image", "Largest product"))


@pytest.mark.parametrize("measure", [map_size, model_size])
def test_what_crosses_the_link_is_within_its_budget(demo, measure):
    text, held = measure(demo[0])
    assert held, text


def test_an_earlier_demo_is_kept_without_overwrite(demo):
    outcome = CliRunner().invoke(main, ["demo", "--out", str(demo[0])])
    assert outcome.exit_code == 1
    assert "--overwrite" in outcome.stderr


def test_updates_from_downlinked_spectra_bring_back_most_of_what_a_season_took(demo, tmp_path, monkeypatch):
    for name in ("run", "data"):
        (tmp_path / name).symlink_to(demo[0] / name)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(EXAMPLES / "season.py")

    result = run_scenario(read_scenario(shutil.copy(EXAMPLES / "learning-loop.toml", tmp_path)), "out")

    assert not failed(result)
    clear, later, learnt = map(float, re.findall(r"Accuracy ([\d.]+)%", str(result)))
    assert later < clear - 10
    assert learnt - later > (clear - later) / 2
    assert sum(seen.event.kind == "trial-passed" for seen in result.record.events) == 3
    assert all(
        "as a difference" in action.text for action in result.record.actions if action.kind == "upload"
    )
    assert (tmp_path / "out/updates/3/sparse.orb").exists()
