from dataclasses import replace

import numpy as np
import pytest

from orbayes.flight import Capture
from orbayes.flight.core.raw import write_raw
from orbayes.hil import Satellite, read_scenario, run_scenario
from orbayes.hil.mission.plans import mission_plan
from orbayes.hil.results.checks import judge, raw_data_is_right
from orbayes.shared.errors import OrbayesError
from rigs.clouds import cloud_model
from tests.flight.service.planning import scene
from tests.hil.orbits import POLAR_TLE

PLAN = """rule = [
    { name = "overcast", when = { cloud = ">90%" }, send = "nothing" },
    { name = "cloudy", when = { cloud = ">50%" }, send = "summary", priority = -1 },
    { name = "wet", when = { sea = ">30%" }, send = "raw", avoid = ["cloud"], priority = 2, alert = true }]"""
MISSION = """model = "model.orb"
duration = "3h"
plan = [{ file = "plan.toml" }]
capture = [
    { file = "overcast.npy", at = "30min" }, { file = "cloudy.npy", at = "31min" },
    { file = "dry.npy", at = "32min" }, { file = "wet.npy", at = "33min" }]
passes = { first = "10min", every = "1h", length = "10min" }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planned")
    (folder / "model.orb").write_bytes(cloud_model().image)
    (folder / "plan.toml").write_text(PLAN)
    cubes = {"overcast": scene(20), "cloudy": scene(15), "dry": scene(), "wet": scene(4, 10)}
    for name, cube in cubes.items():
        np.save(folder / f"{name}.npy", cube)
    return folder


def read(folder, text="", mission=MISSION):
    (folder / "scenario.toml").write_text(mission + text)
    return read_scenario(folder / "scenario.toml")


@pytest.fixture(scope="module")
def flown(folder):
    return run_scenario(read(folder), folder / "out")


def verdict(folder, flown, text):
    return judge(read(folder, text), flown.record, None)[-1]


@pytest.mark.parametrize(
    ("expectation", "failure"),
    [
        ('order = ["wet", "dry", "cloudy"]', None),
        ('order = ["dry", "wet"]', "wet came before dry."),
        ('order = ["dry", "overcast"]', "overcast was not down"),
        ('no_product = "overcast"', None),
        ('no_product = "cloudy"', "cloudy came down at T+1:10"),
        ('no_product = "dry"\nby = "1h"', "No rule skipped dry."),
        ('product = "cloudy"\nmax_bytes = 300', None),
        ('product = "dry"\nmax_bytes = 300', "dry took"),
        ('product = "cloudy"\nmin_bytes = 300', "cloudy took"),
        ('fetched = "wet"\nrows = [4, 20]\nbands = "1-8"\nwithin = "1h"', None),
        ('fetched = "wet"\nrows = [0, 20]', "wet.rule.ccsds123 has rows [4, 20]."),
        ('fetched = "dry"', "No raw data of dry"),
        ('alert = "wet"\ncapture = "wet"\nfirst_pass = true', None),
        ('alert = "wet"\nwithin = "30min"', "wet was taken at T+0:33:00"),
        ('alert = "wet"\ncapture = "dry"', "None came for dry."),
        ('alert = "fire"', "There was none."),
        ('max_downlink = "100kB"', None),
        ('max_downlink = "5kB"', "bytes were radiated"),
    ],
)
def test_each_expectation_can_hold_and_can_fail(folder, flown, expectation, failure):
    check = verdict(folder, flown, f"[[expect]]\n{expectation}")
    assert (check.passed, (failure or "") in check.detail) == (failure is None, True), check


def test_an_alert_that_misses_the_first_pass_fails(folder, flown):
    late = replace(flown.record, heard=[replace(seen, time=seen.time + 3600) for seen in flown.record.heard])
    check = judge(read(folder, '[[expect]]\nalert = "wet"\nfirst_pass = true'), late, None)[-1]
    assert (check.passed, check.detail) == (False, "That of wet missed the pass that ended at T+1:20:00.")


def test_all_that_is_wrong_with_a_product_is_told(folder, flown):
    np.save(folder / "labels.npy", np.full((20, 20), 3, np.uint8))
    wishes = 'within = "1min"\nmax_bytes = 10\nlabels = "labels.npy"\nmin_accuracy = 0.9'
    detail = verdict(folder, flown, f'[[expect]]\nproduct = "dry"\n{wishes}').detail
    assert all(words in detail for words in ("came down at T+1:10", "dry took", "Accuracy 0.0%"))


def test_the_results_say_why_each_capture_was_sent_cut_or_dropped(folder, flown):
    overcast, cloudy, dry, wet = flown.as_json()["captures"]
    assert flown.passed, flown
    assert [fate["send"] for fate in (overcast, cloudy, dry, wet)] == ["nothing", "summary", "full", "raw"]
    assert (overcast["outcome"], dry["why"]) == ("Nothing was sent.", "No rule matched.")
    assert cloudy["why"].startswith("Rule cloudy, priority -1: cloud 7")
    assert "Raw data of" in wet["outcome"]
    assert "Rule overcast, priority 0: cloud" in (folder / "out/timeline.html").read_text()


def test_raw_data_that_differs_from_the_cameras_fails_the_mission(flown, tmp_path):
    cube = scene(4, 10)
    cube[7, 3, 2] += 1
    write_raw(Capture.from_array(cube), tmp_path / "wet.ccsds123")
    wrong = replace(flown.record.fetched["wet.rule.ccsds123"], file=tmp_path / "wet.ccsds123")
    assert raw_data_is_right(flown.record).passed
    assert (
        raw_data_is_right(replace(flown.record, fetched={"": wrong})).detail
        == "Row 7 of wet.ccsds123 differs."
    )


def test_energy_is_power_times_time_in_the_worst_period(folder, flown):
    record = flown.record
    radio = 1000 * sum(sent.size for sent in record.downlink if 3600 <= sent.start < 7200) / 125_000
    powers = '[energy]\nidle = "1W"\ntransmitting = "1000W"\nper = "1h"\n'
    for margin in (1, -1):
        check = verdict(folder, flown, f'{powers}budget = "{3600 + radio + margin}J"')
        assert (check.passed, "from T+1:00:00" in check.detail) == (margin > 0, True)
    computing = 50 * sum(work.seconds for work in record.work)
    result = replace(flown, scenario=read(folder, '[energy]\ncomputing = "50W"\nbudget = "1Wh"'))
    assert result.as_json()["energy_joules"] == pytest.approx(
        {"idle": 0, "computing": computing, "transmitting": 0}
    )


def test_a_plans_dates_count_from_the_start_of_predicted_passes_and_need_one(folder):
    (dated := folder / "dated.toml").write_text("from = 2025-01-01T05:00:00Z")
    orbit = f'[passes]\ntle = """{POLAR_TLE}"""\nlatitude = 78\nlongitude = 15\nstart = 2025-01-01T03:00:00Z'
    assert mission_plan(dated, read(folder, orbit, 'model = "model.orb"\nduration = "3h"\n')).start == 7200
    with pytest.raises(OrbayesError, match="starts at no date"):
        mission_plan(dated, read(folder))


def test_a_test_can_fetch_a_window_through_a_power_cut(folder, tmp_path):
    (tmp_path / "fetch.toml").write_text("[[fetch]]\ncapture = 1\ncolumns = [3, 9]")
    with Satellite(read(folder), tmp_path) as satellite:
        name = satellite.capture(scene())
        satellite.send_plan(tmp_path / "fetch.toml")
        satellite.wait_for_event("plan-accepted", within="1h")
        satellite.cut_power()
        assert np.array_equal(satellite.wait_for_raw(name, within="2h").cube, scene()[:, 3:9])
