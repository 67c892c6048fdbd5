"""Whole scenarios against the real flight software, in a process of its own."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from orbayes.flight import Model, read_product
from orbayes.hil.commands import main
from orbayes.hil.results.checks import judge, maps_are_right, nothing_lost
from orbayes.shared import OrbayesError
from tests.hil.fields import failed

EXAMPLES = Path(__file__).parents[3] / "examples/scenarios"
CAPTURE = '[[capture]]\nfile = "scene.npy"\nname = "field"\nat = "30min"\n'
DOWN = '[[expect]]\nproduct = "field"\n'


def run(*arguments):
    return CliRunner().invoke(main, ["run", *map(str, arguments)])


def test_a_model_goes_up_a_lossy_link_and_its_map_comes_down(fly, tmp_path):
    result = fly(f"""
        preset = "uhf-cubesat"
        [[upload]]
        model = "new.orb"
        [[capture]]
        file = "scene.npy"
        name = "before"
        {CAPTURE}
        {DOWN}
        within = "45min"
        labels = "labels.npy"
        min_accuracy = "99%"
        [[expect]]
        model = "new.orb"
        by = "20min"
        [[expect]]
        product = "before"
        labels = "labels.npy"
        min_accuracy = "50%"
        [[expect]]
        model = "new.orb"
        by = "9min"
        [[expect]]
        event = "trial-passed"
        by = "25min"
        [[expect]]
        no_event = "upload-accepted"
    """)

    assert [check.passed for check in result.checks] == [True] * 6 + [False] * 4
    assert "Accuracy 33." in result.checks[6].detail
    product = read_product(tmp_path / "out/products/field.orbp")
    assert product.model_id == Model.load(tmp_path / "new.orb").id
    assert 70 * 60 < result.record.deliveries["field"].time < 72 * 60
    assert any(sent.fate == "lost" for sent in result.record.uplink)
    assert result.record.cpu_rate < 0.3

    # The checks that every mission gets can fail too.
    record = result.record
    assert not nothing_lost(replace(record, deliveries={})).passed
    silent = [seen for seen in record.events if seen.event.kind != "product-deleted"]
    assert not nothing_lost(replace(record, deliveries={}, events=silent)).passed
    assert nothing_lost(replace(record, deliveries={}, events=silent, aboard=2)).passed
    # A product that is down but not yet deleted must not stand in for another.
    before = {"before": record.deliveries["before"]}
    assert not nothing_lost(replace(record, deliveries=before, events=silent, aboard=1)).passed
    assert "does not name" in maps_are_right(replace(record, models={})).detail
    cut_short = judge(result.scenario, replace(record, events=[], end=60), None)
    assert (cut_short[-1].claim[:8], cut_short[-1].passed) == ("No event", False)
    swapped = dict(zip(record.models, reversed(record.models.values()), strict=True))
    assert not maps_are_right(replace(record, models=swapped)).passed


def test_without_a_tight_limit_a_product_is_down_on_the_next_pass(fly):
    assert fly(f'{CAPTURE}{DOWN}within = "45min"').passed


def test_a_scenario_sets_how_many_spectra_come_down(fly):
    delivery = fly(f"flight.spectra = 120\n{CAPTURE}").record.deliveries["field"]
    assert 64 < len(read_product(delivery.file).spectra.rows) <= 120


@pytest.mark.parametrize(
    ("limit", "evidence"),
    [
        ('[computer]\nmemory = "12MiB"', "12.0 MiB of memory ran out"),
        ('[computer]\nstorage = "20B"', "20 bytes is too small"),
        ('[flight]\narena = "1KiB"', "is held"),
        ('[link]\ndownlink = "80bit/s"', "came down"),
        ("[link]\nloss = 1", "never came down"),
        ("[link]\nbit_error_rate = 0.05", "never came down"),
        ('[[fault]]\nkind = "lost-pass"\nat = "30min"', "never came down"),
        ('[passes]\nwindows = [{start = "90min", length = "5min"}]', "came down at T+1:30"),
    ],
    ids=["memory", "storage", "arena", "rate", "loss", "bit errors", "lost pass", "late pass"],
)
def test_each_limit_can_fail_a_scenario_that_otherwise_passes(fly, limit, evidence):
    result = fly(f'{limit}\n{CAPTURE}{DOWN}within = "45min"')
    assert not result.passed
    assert evidence in " ".join(failed(result).values())


def test_memory_that_runs_out_in_mid_mission_fails_the_memory_check(fly, tmp_path):
    np.save(tmp_path / "wide.npy", np.ones((1, 65_000, 12), np.uint16))
    peak = fly(CAPTURE).record.peak_data
    result = fly(f"""
        computer.memory = {peak + 2 * 2**20}
        flight.arena = "1GiB"
        {CAPTURE}
        [[capture]]
        file = "wide.npy"
        at = "100min"
    """)
    assert [claim.split()[0] for claim in failed(result)] == ["The", "Memory"]
    assert list(result.record.deliveries) == ["field"]


def test_too_small_a_cpu_share_misses_a_deadline_that_a_whole_core_meets(fly):
    boot = fly("").record.work[0].cpu_seconds
    deadline = f'[[expect]]\nevent = "booted"\nby = "{3 * boot:.3f}s"'
    assert fly(deadline).passed
    assert not fly(f'computer.cpu_share = "10%"\n{deadline}').passed


def test_a_day_of_captures_and_random_faults_loses_none(scenario_file, tmp_path):
    scenario = scenario_file("")
    (tmp_path / "run").mkdir()
    (tmp_path / "run/student.orb").symlink_to(tmp_path / "old.orb")
    (tmp_path / "run/sparse.orb").symlink_to(tmp_path / "new.orb")
    scenario.write_text((EXAMPLES / "bad-day.toml").read_text())

    outcome = run(scenario, "--out", tmp_path / "out", "--json")

    result = json.loads(outcome.stdout)
    assert outcome.exit_code == 0, result["checks"]
    assert len({product["name"] for product in result["products"]}) == 100
    assert len(list((tmp_path / "out/products").glob("*.orbp"))) == 100
    assert {"repaired", "trial-passed"} <= {event["kind"] for event in result["events"]}
    assert sum(event["kind"] == "booted" for event in result["events"]) > 5


def test_a_failed_scenario_shows_in_the_status_the_json_the_junit_and_the_page(scenario_file, tmp_path):
    name = "<script>alert(1)</script> & \\u0007 $x^"
    scenario = scenario_file(f'name = "{name}"\n{CAPTURE}{DOWN}by = "1h"\n{DOWN}')

    outcome = run(scenario, "--out", tmp_path / "out", "--json")

    assert outcome.exit_code == 1
    result = json.loads(outcome.stdout)
    assert result == json.loads((tmp_path / "out/results.json").read_text())
    assert [check["passed"] for check in result["checks"]] == [True, True, True, False, True]
    (suite,) = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("5", "1")
    assert [case.find("failure") is None for case in suite] == [True, True, True, False, True]
    page = (tmp_path / "out/timeline.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert result["checks"][3]["detail"] in page


def test_results_are_kept_unless_overwriting_and_other_files_always(scenario_file, tmp_path):
    out = tmp_path / "out"
    assert run(scenario_file(CAPTURE), "--out", out).stdout.endswith("timeline.html\n")
    (out / "notes.txt").write_text("mine")

    refused = run(scenario_file(""), "--out", out)
    assert refused.exit_code == 1
    assert "--overwrite" in refused.stderr
    assert (out / "products/field.orbp").exists()

    assert run(scenario_file(""), "--out", out, "--overwrite").exit_code == 0
    names = {"junit.xml", "notes.txt", "products", "results.json", "satellite", "timeline.html"}
    assert {file.name for file in out.iterdir()} == names
    assert [file.name for file in (out / "products").iterdir()] == ["events.jsonl"]


def test_a_folder_of_somebody_elses_products_is_never_replaced(scenario_file, tmp_path):
    (tmp_path / "products").mkdir()
    outcome = run(scenario_file(""), "--out", tmp_path, "--overwrite")
    assert "not a folder of results" in outcome.stderr
    assert (tmp_path / "products").exists()


@pytest.mark.parametrize(
    "text",
    [
        '[[upload]]\nmodel = "scene.npy"\nat = "1h"',
        '[[capture]]\nfile = "new.orb"\nat = "1h"',
        f'{CAPTURE}{DOWN}labels = "new.orb"',
    ],
)
def test_a_file_of_the_wrong_kind_is_refused_before_the_mission_begins(scenario_file, tmp_path, text):
    outcome = run(scenario_file(text), "--out", tmp_path / "out")
    assert outcome.exit_code == 1
    assert outcome.stderr.startswith("Error: ")
    assert not (tmp_path / "out").exists()


def test_a_model_that_is_not_flying_is_reported_with_the_satellites_reason(fly):
    result = fly('[[upload]]\nmodel = "new.orb"\ncounter = 0\n[[expect]]\nmodel = "new.orb"')
    assert "its counter is 0" in failed(result)["new.orb is flying at T+2:00:00"]


def test_an_upload_that_cannot_be_read_is_refused_before_the_mission(fly, tmp_path):
    with pytest.raises(OrbayesError, match="Cannot read the upload"):
        fly('[[upload]]\nfile = "."\nat = "1h"')
    assert not (tmp_path / "out").exists()


def test_a_cut_in_a_classification_a_killed_worker_and_flips_in_the_store_lose_nothing(fly):
    result = fly("""
        capture = [{file = "scene.npy", name = "field", at = "1min", count = 3, every = "2min"}]
        fault = [
            {kind = "power-cut", in_job = true},
            {kind = "worker-kill", at = "2min"},
            {kind = "bit-flip", place = "store", at = "6min", bit = 999},
            {kind = "power-cut", at = "7min"},
        ]
        expect = [{product = "field"}, {event = "worker-died"}, {event = "repaired"}]
    """)
    kinds = [seen.event.kind for seen in result.record.events]
    assert (failed(result), kinds[:3]) == ({}, ["booted", "capture-accepted", "booted"])
