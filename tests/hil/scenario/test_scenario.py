import random
import shutil
import time
from pathlib import Path

import pytest

from orbayes.hil import read_scenario
from orbayes.hil.radio.passes import Pass
from orbayes.shared.errors import NewerFormatError, OrbayesError
from tests.hil.orbits import POLAR_TLE

ROOT = Path(__file__).parents[3]
HEAD = 'model = "model.orb"\nduration = "3h"\n'
CAPTURE = '[[capture]]\nfile = "scene.npy"\n'


@pytest.fixture
def read(tmp_path):
    for name in ("model.orb", "scene.npy"):
        (tmp_path / name).touch()

    def read(text, head=HEAD, encoding="utf-8"):
        (tmp_path / "scenario.toml").write_text(head + text, encoding)
        return read_scenario(tmp_path / "scenario.toml")

    return read


def test_values_take_units_and_percentages(read):
    scenario = read(
        '[computer]\ncpu_share = "25 %"\nmemory = "64 mib"\n[link]\nuplink = "9.6kbit/s"\nloss = 0.1'
    )
    assert (scenario.computer.cpu_share, scenario.computer.memory) == (0.25, 64 * 2**20)
    assert (scenario.link.uplink, scenario.link.loss, scenario.duration) == (1200, 0.1, 10800)


def test_an_expectation_of_no_refused_capture_guards_against_held_ones(read):
    assert read('[[expect]]\nno_event = "capture-refused"').expect[0].no_event == "capture-held"
    with pytest.raises(OrbayesError, match="Write capture-held"):
        read('version = 2\n[[expect]]\nno_event = "capture-refused"')


def test_a_file_saved_on_windows_reads_the_same(read):
    assert read(CAPTURE.replace("\n", "\r\n"), encoding="utf-8-sig") == read(CAPTURE)
    with pytest.raises(OrbayesError, match="Save it as UTF-8"):
        read(CAPTURE, encoding="utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[link]\nlatancy = "1s"', "link.latancy is not a key. Did you mean latency?"),
        ('[Computer]\nmemory = "1GB"', "Computer is not a key. Did you mean computer?"),
        (CAPTURE + '[[capture]]\nflie = "scene.npy"', "capture[2].flie is not a key. Did you mean file?"),
        (
            '[passes]\nwindows = [{start = "0s", lenght = "1s"}]',
            "windows[1].lenght is not a key. Did you mean length?",
        ),
        ("[link]\nseed = 1", "link.seed is not a key. Move it to the top"),
        ("loss = 0.1", "loss is not a key. Move it to the table link."),
        ('assumed = ["link.los"]', "Did you mean link.loss?"),
        ('[capture]\nfile = "scene.npy"', "write it as [[capture]]"),
        ("link = 3", "link should be a table"),
        ('preset = "hypso"', "Did you mean hypso-1?"),
        ("[computer]\ncpu_share = 25", "computer.cpu_share: Write a fraction"),
        ('[link]\nloss = "ten%"', "link.loss: Write a fraction"),
        ("[link]\nloss = nan", "link.loss: Write a fraction"),
        ("[computer]\nmemory = 64MiB", "line 4"),
        ("[computer]\ncores = 0", "computer.cores is 0"),
        ('[link]\nuplink = "0bit/s"', "link.uplink is '0bit/s'"),
        ("[link]\nlatency = 5", "link.latency: '5' is not a time"),
        ('[passes]\nevery = "1h"', "every and length"),
        ('[[capture]]\nfile = "gone.npy"', "gone.npy does not exist"),
        (CAPTURE + 'at = "4h"', "capture[1] reaches T+4:00:00, but the scenario ends at T+3:00:00"),
        (CAPTURE + 'name = "../x"', "cannot name a capture"),
        (CAPTURE * 2, "Two captures are named scene"),
        (CAPTURE + "count = 60000\n" + CAPTURE + "count = 60000", "the limit is 100,000"),
        (CAPTURE + '[[expect]]\nproduct = "scen"', "Did you mean scene?"),
        (CAPTURE + '[[expect]]\nproduct = "scene"\nmin_accuracy = 0.9', "needs labels"),
        ('[[expect]]\nevent = "boted"', "expect[1].event: There is no event 'boted'. Did you mean booted?"),
        ('[[expect]]\nevent = "booted"\nwithin = "1h"', "within belongs to the expectation of a product"),
        ('[[expect]]\nby = "1h"', "exactly one of"),
        ('[[fault]]\nkind = "powercut"', "'power-cut', 'bit-flip', 'lost-pass' or"),
        ('[[fault]]\nkind = "lost-pass"\nbit = 3', "bit belongs to a bit-flip"),
        ("[[upload]]", "either a model"),
        ("[[command]]\nfalse_alarm_rate = 1", "command[1].false_alarm_rate is 1"),
        ('preset = "presets\\ours.toml"', "forward slashes"),
        ("x = " + "[" * 100_000, "not valid TOML"),
        ("#" * 2**20, "larger than any scenario"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_with_its_cure(read, text, message):
    with pytest.raises(OrbayesError) as refusal:
        read(text)
    assert message in str(refusal.value)


def test_a_misspelt_key_is_named_before_the_one_that_it_leaves_missing(read):
    with pytest.raises(OrbayesError, match=r"(?s)Did you mean duration.*duration is missing"):
        read("", head='model = "model.orb"\ndurration = "1h"')


def test_too_many_passes_are_refused_before_they_are_listed(read):
    scenario = read(
        '[passes]\nevery = "1ms"\nlength = "1ms"', head='model = "model.orb"\nduration = "366d"\n'
    )
    began = time.process_time()
    with pytest.raises(OrbayesError, match="the limit is 100,000"):
        scenario.passes.within(scenario.duration)
    assert time.process_time() - began < 1


def test_passes_come_from_windows_a_period_or_an_orbit(read):
    def passes(text):
        return read(f"[passes]\n{text}").passes.within(10800)

    listed = 'windows = [{start = "179min", length = "5min"}, {start = "1min", length = "30s"}]'
    assert passes(listed) == (Pass(60, 90), Pass(10740, 10800))
    assert passes('first = "1min"\nevery = "2h"\nlength = "30s"') == (Pass(60, 90), Pass(7260, 7290))
    pole = f'tle = """\nMADE UP\n{POLAR_TLE}\n"""\nlatitude = 90\nlongitude = 0\n'
    assert len(passes(pole)) == 2
    later = passes(pole + "start = 2025-01-01T01:10:00+01:00")
    assert later[0].start == pytest.approx(passes(pole)[0].start - 600, abs=1)


@pytest.mark.parametrize("preset", ["hypso-1", "ops-sat", "uhf-cubesat"])
def test_a_preset_marks_what_it_assumes_until_the_scenario_states_it(read, preset):
    plain = read(f'preset = "{preset}"')
    changed = read(f'preset = "{preset}"\n[link]\nloss = "33%"')
    assert set(plain.assumed) - set(changed.assumed) == {"link.loss"}
    assert (changed.link.loss, changed.link.uplink) == (0.33, plain.link.uplink)
    for figure in plain.assumed:
        table, _, key = figure.partition(".")
        assert not key or key in getattr(plain, table).model_fields_set


def test_a_team_can_keep_its_own_preset(read, tmp_path):
    (tmp_path / "ours.toml").write_text('[computer]\nmemory = "1GB"')
    assert read('preset = "ours.toml"').computer.memory == 10**9
    (tmp_path / "ours.toml").write_text('[computer]\nmemmory = "1GB"')
    with pytest.raises(OrbayesError, match=r"(?s)ours.toml.*Did you mean memory"):
        read('preset = "ours.toml"')


def test_repeats_fall_within_their_jitter(read):
    (entry,) = read(CAPTURE + 'at = "1min"\ncount = 50\nevery = "100s"\njitter = "10s"').capture
    delays = [time - 60 - 100 * n for n, time in enumerate(entry.times(random.Random(0)))]
    assert 0 <= min(delays) < 2 < 8 < max(delays) <= 10
    assert entry.names[::49] == ["scene-1", "scene-50"]


def test_the_frozen_sample_still_reads(read, tmp_path):
    scenario = read_scenario(shutil.copy(ROOT / "tests/samples/scenario-1.toml", tmp_path))
    assert [len(getattr(scenario, table)) for table in ("capture", "upload", "fault", "expect")] == [
        1,
        2,
        3,
        4,
    ]
    assert (scenario.flight.product_size, scenario.passes.within(3600)) == (2000, (Pass(600, 1020),))


def test_the_frozen_sample_of_version_2_still_reads(read, tmp_path):
    for name in ("plan-1.toml", "capture.bil"):
        shutil.copy(ROOT / "tests/samples" / name, tmp_path)
    scenario = read_scenario(shutil.copy(ROOT / "tests/samples/scenario-2.toml", tmp_path))
    energy, (_, _, fetched, alert, order, downlink) = scenario.energy, scenario.expect
    assert (energy.budget, energy.per, energy.idle, scenario.plan[0].counter) == (7200, 5700, 0.5, 4)
    assert (fetched.rows, fetched.bands, alert.first_pass) == ((2, 10), (0, 1, 2), True)
    assert (order.order, downlink.max_downlink) == (("a", "b"), 10**6)


def test_the_frozen_sample_of_version_3_still_reads(read, tmp_path):
    cut, flip, kill = read_scenario(shutil.copy(ROOT / "tests/samples/scenario-3.toml", tmp_path)).fault
    assert (cut.in_job, flip.place, kill.kind) == (True, "store", "worker-kill")


def test_a_newer_scenario_is_refused_by_its_version(read):
    with pytest.raises(NewerFormatError, match="version 4"):
        read("version = 4\nnovelty = true")
