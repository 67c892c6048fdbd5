"""Plans as users write them, and ``orbayes sign``."""

import hashlib
import json
import shutil
import tomllib
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orbayes.ground.station.signing import read_plan
from orbayes.shared.errors import NewerFormatError, OrbayesError
from orbayes.shared.formats.keys import load_keyring
from orbayes.shared.formats.plan import Condition, Part, Pause, Request, Rule, Send
from orbayes.shared.formats.plan_tables import decode_plan, parse_plan
from orbayes.shared.formats.upload import Kind, open_upload
from rigs.clouds import cloud_model
from tests.ground.station.test_commands import facts, run
from tests.needs import SAMPLES

SIGN = "sign plan.toml --key mission.key --counter 2 --out plan.upload"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "satellite-1/mission.key", tmp_path)


def read(text):
    Path("plan.toml").write_text(text)
    return read_plan("plan.toml")


def test_the_frozen_plan_means_what_it_did_as_text_and_as_an_upload():
    keys = load_keyring([SAMPLES / "satellite-1/mission.pub"])
    header, content = open_upload((SAMPLES / "plan-1.upload").read_bytes(), keys, Kind.PLAN)
    plan = decode_plan(content)
    assert (header.counter, plan) == (3, read_plan(SAMPLES / "plan-1.toml"))
    assert plan.start == datetime(2027, 3, 1, 12, tzinfo=UTC).timestamp()
    flood = (Condition("change", ">=", 0.05), Condition("unknown", ">", 0), Condition("unknown", "<", 0.3))
    assert plan.rules == (
        Rule("cloudy", (Condition("cloud", ">", 0.7),), (), Send.SUMMARY, -1, keep=False),
        Rule(
            "flood",
            flood,
            ("Oslo",),
            Send.RAW,
            0,
            None,
            True,
            Part(None, None, (0, 1, 3), 4),
            ("cloud",),
            2,
            -3,
        ),
    )
    assert plan.fetches == (Request(12, Part((100, 200), (0, 684), tuple(range(60)), 0), 5),)
    assert (plan.delete, plan.pin, plan.unpin, plan.pauses) == (
        (3, 5, 6),
        (12,),
        (7,),
        (Pause(600, 1200, 5700),),
    )
    assert (plan.receipts, plan.last_event) == ((b"00000004" + bytes.fromhex("0123456789abcdef"),), 40)
    assert [plan.settings[key] for key in ("quota", "memory", "false_alarm_rate")] == [2**31, None, 0.01]


def test_sign_writes_an_upload_with_receipts_for_the_files_that_it_is_pointed_at():
    Path("down").mkdir()
    for name in ("00000007-a.orbp", "00000007-a.plan1-1.ccsds123", "events.jsonl"):
        Path("down", name).write_text(name)
    read('[receipts]\nfiles = "down/*"')
    assert "those on board stay in force" in run(SIGN).output
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in sorted(Path("down").glob("0*"))]
    assert facts("inspect plan.upload")["plan"]["receipts"] == {"hashes": [f"00000007:{h}" for h in hashes]}


def test_sign_checks_the_classes_against_a_model_and_writes_nothing_for_a_bad_plan():
    Path("flying.orb").write_bytes(cloud_model().image)
    read('[[rule]]\nwhen = { clod = ">1%" }')
    assert "no class clod. Did you mean cloud?" in run(f"{SIGN} --model flying.orb", 1).output
    read('[settings]\ncloud_classes = ["fog"]')
    assert "cloud_classes names fog" in run(f"{SIGN} --model flying.orb", 1).output
    assert "not for a plan" in run(f"{SIGN} --rollback", 2).output
    assert not Path("plan.upload").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[[rule]]\nsned = "map"\nkeep = "no"',
            r"(?s)rule\[1\].sned is not a key. Did you mean send\?.*true or",
        ),
        ("[[rule]]\nspectra = 4", 'needs send = "map"'),
        ('[[rule]]\nsend = "sumary"', "Did you mean summary"),
        ('[rule]\nname = "a"', r"under \[\[rule\]\]"),
        ('[[rule]]\nname = "a"\ndelete = 3', "Move it to the top"),
        ("[settings]\nquota = 2", "with its unit"),
        ('quota = "1GiB"', "Move it to the table settings"),
        ('[[rule]]\nwhen = { cloud = "70%" }', "Bound cloud by"),
        ("[[rule]]\nwhen = { cloud = [] }", "Bound cloud by"),
        ('[[rule]]\nwhen = { cloud = ">70" }', "as a percentage"),
        ('[[rule]]\nwhen = { cloud = ">1" }', "as a percentage"),
        ("[[rule]]\nerror = 2", "chooses raw data"),
        ('[[rule]]\nsend = "map"\n[[rule]]\nsend = "raw"', "matches every capture"),
        ("[[rule]]\npriority = nan", "Write a number"),
        ("[[fetch]]\nrows = [0, 1]", r"fetch\[1\].capture is missing"),
        ("[[fetch]]\ncapture = 1\nrows = [5, 5]", "one past the last"),
        ("[[fetch]]\ncapture = 1\nbands = [1, 60]", "as text"),
        ('[[fetch]]\ncapture = 1\nbands = "0-59"', "from 1"),
        ("delete = 1\n[[fetch]]\ncapture = 1", "both fetched and deleted"),
        ('delete = "1-99999999"', "at most 10,000"),
        ('from = "2h"', "T\\+2h"),
        ('[[pause]]\nfrom = "T+2h"\nuntil = "T+1h"', "not after"),
        ('[[pause]]\nfrom = "T+1h"\nuntil = "T+2h"\nevery = "1h"', "never end"),
        ('[receipts]\nfiles = "nowhere/*"', "matches no product"),
    ],
)
def test_a_mistake_is_named_with_its_cure(text, message):
    with pytest.raises(OrbayesError, match=message):
        read(text)


@pytest.mark.parametrize("text", ["", "# rule = []", "from = 2027-03-01T12:00:00Z\ndelete = []\n[settings]"])
def test_a_plan_that_would_do_nothing_is_not_signed(text):
    read(text)
    assert ("would do nothing" in run(SIGN, 1).output, Path("plan.upload").exists()) == (True, False)


def test_the_frozen_plan_of_version_2_means_what_it_did():
    plan = read_plan(SAMPLES / "plan-2.toml")
    assert (plan.delete_held, plan.rules[0].spectra) == (True, 8)
    assert plan.settings == {"correction": False, "job_memory": 2**26, "job_time": 3600}


def test_a_newer_plan_is_refused_by_its_version():
    with pytest.raises(NewerFormatError, match="plan format version 3"):
        read("version = 3\nnew = 1")


def test_dates_with_an_offset_in_quotes_or_in_neither_are_the_same_moment():
    dates = ("2027-03-01T13:00:00+01:00", '"2027-03-01 12:00Z"', "2027-03-01 12:00:00")
    assert {read(f"from = {date}").start for date in dates} == {1803902400}


@given(st.integers(0, 50), st.integers(1, 9), st.integers(1, 9), st.integers(0, 200))
def test_a_repeated_pause_is_found_as_by_counting(start, length, gap, now):
    repeats = ((start + n * (length + gap), start + n * (length + gap) + length) for n in range(200))
    expected = next(repeat for repeat in repeats if repeat[1] > now)
    assert Pause(start, start + length, length + gap).first_after(now) == expected


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=200)
@given(st.data(), ANY)
def test_any_value_in_any_place_gives_a_plan_or_a_reason(data, value):
    text = (SAMPLES / "plan-1.toml").read_text()
    tables = json.loads(json.dumps(tomllib.loads(text), default=str))
    nested = (tables["settings"], tables["receipts"], *tables["rule"], *tables["fetch"], *tables["pause"])
    table = data.draw(st.sampled_from([tables, *nested]))
    table[data.draw(st.sampled_from(sorted(table)))] = value
    with suppress(OrbayesError):
        plan = decode_plan(zlib.compress(json.dumps(tables).encode()))
        assert plan == parse_plan(json.loads(json.dumps(plan.tables)))
