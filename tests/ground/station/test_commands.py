import json
import os
import select
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from orbayes.flight import classify, read_product
from orbayes.flight.commands import main as flight
from orbayes.flight.slots.storage import locked_storage
from orbayes.ground.commands import main as ground
from orbayes.ground.station.contact import Contact
from orbayes.shared.link import test_channel
from orbayes.shared.link.encoding import decode
from orbayes.shared.link.frames import FrameReader
from orbayes.shared.link.messages import Status
from rigs.tiny_satellite import tiny_cube, tiny_model

FLIGHT = Path(sys.executable).with_name("orbayes-flight")
SERVE = f"{shlex.quote(str(FLIGHT))} serve --image sat.img --trust mission.pub --store store"
FLASH = "--image sat.img --key mission.key"


def run(line, status=0, program=ground):
    result = CliRunner().invoke(program, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def facts(line, status=0):
    return json.loads(run(f"{line} --json", status).stdout)


def contact(options="", status=0):
    return facts(f"contact --target {shlex.quote(SERVE)} --key mission.key --out down {options}", status)


def drop(name, cube):
    Path("store/inbox").mkdir(parents=True, exist_ok=True)
    np.save(path := Path("store/inbox") / name, cube)
    os.utime(path, (0, 0))


@pytest.fixture(scope="module")
def models():
    return {"old": tiny_model(0), "new": tiny_model(1, hidden=(64, 64)), "other": tiny_model(bands=9)}


@pytest.fixture(autouse=True)
def flashed(tmp_path, monkeypatch, models):
    monkeypatch.chdir(tmp_path)
    for name, model in models.items():
        Path(f"{name}.orb").write_bytes(model.image)
    run("keygen --out mission")
    run(f"flash old.orb {FLASH}")


def test_a_second_flash_boots_on_trial_and_inspect_tells_the_story(models):
    assert facts(f"flash new.orb {FLASH}")["slot"] == "A"
    assert [slot["state"] for slot in facts("inspect sat.img")["slots"]] == ["good", "trial", "empty"]
    np.save("capture.npy", tiny_cube())
    run("classify capture.npy --image sat.img --trust mission.pub --out p.orbp", program=flight)
    assert read_product(Path("p.orbp")).model_id == models["new"].id
    assert [e["action"] for e in facts("inspect sat.img")["history"]] == [
        "flashed",
        "installed",
        "passed trial",
    ]


def test_inspect_shows_damage_even_to_the_first_byte_and_leaves_it():
    with Path("sat.img").open("r+b") as image:
        for offset in (0, 3 * 256 * 1024 + 200):
            os.pwrite(image.fileno(), b"?!", offset)
    for _ in range(2):
        assert facts("inspect sat.img")["damage"] == ["boot record 0", "copy 1 of slot factory"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"other.orb {FLASH}", "this model was trained on 9 bands"),
        (f"missing.orb {FLASH}", "missing.orb"),
        (f"new.orb {FLASH} --slot-size 2MiB", "cannot be resized"),
        (f"new.orb {FLASH} --slot-size 1kB --overwrite", "a slot takes 1,000"),
        (f"new.orb {FLASH} --erase-block 64KiB", "cannot be resized"),
        (f"new.orb {FLASH} --erase-block 64kB --overwrite", "a power of two"),
        ("new.orb --image sat.img --key stranger.key", "the trusted key is"),
        ("new.orb --image sat.img --key mission.pub", "is a public key"),
        ("new.orb --image old.orb --key mission.key", "is not a satellite image"),
        ("new.orb --image . --key mission.key", "is a folder"),
    ],
)
def test_a_refused_flash_says_why_and_changes_no_file(line, reason):
    run("keygen --out stranger")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert reason in run(f"flash {line}", 1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_overwrite_starts_afresh_unless_the_image_is_in_use(models):
    with locked_storage(Path("sat.img")):
        assert "in use" in run(f"flash other.orb {FLASH} --overwrite", 1).stderr
    run(f"flash other.orb {FLASH} --overwrite")
    assert facts("inspect sat.img")["slots"][0]["model"] == models["other"].id


def test_a_pass_takes_a_model_up_and_a_product_down_and_may_be_repeated(models):
    drop("field.npy", tiny_cube())
    run("sign new.orb --key mission.key --counter 1 --base old.orb --out new.upload")
    assert facts("inspect new.upload")["base"] == models["old"].id
    first = contact("--send new.upload --false-alarm-rate 0.01")
    assert (first["upload"], first["finished"], first["status"]["model"]) == (
        "accepted",
        True,
        models["new"].id,
    )
    labels = read_product(Path("down/00000001-field.orbp")).labels
    assert np.array_equal(labels, classify(models["old"], tiny_cube()).labels)

    second = contact("--send new.upload")
    assert (second["upload"], [event["kind"] for event in second["events"]]) == ("accepted", ["booted"])
    assert (second["products"], second["status"]["false_alarm_rate"]) == ([], 0.01)
    logged = [json.loads(line)["event"] for line in Path("down/events.jsonl").read_text().splitlines()]
    assert sorted(logged) == list(range(1, second["status"]["newest_event"] + 1))


def test_an_upload_that_a_later_one_has_replaced_is_refused_as_a_replay():
    for counter, model in enumerate(("new", "old"), start=1):
        run(f"sign {model}.orb --key mission.key --counter {counter} --out {model}.upload")
        contact(f"--send {model}.upload")
    assert "replayed" in contact("--send new.upload", status=1)["refusals"][0]


def test_the_ground_deletes_the_captures_that_it_names_and_may_repeat_the_command():
    for index in range(4):
        drop(f"c{index + 1}.npy", tiny_cube(index))
    contact()
    deleted = [event["number"] for event in contact("--delete '1, 3-4'")["events"] if "number" in event]
    assert (deleted, contact("--delete 1 --delete 3")["refusals"]) == ([1, 3, 4], [])
    assert [path.name for path in Path("store").rglob("*.npy")] == ["c2.npy"]
    assert contact("--delete 5", status=1)["refusals"] == ["There is no capture 5 to delete: the last is 4."]


@pytest.mark.parametrize("numbers", ["", "all", "4-2", "1-99999999", "1,,2", "-3"])
def test_a_list_of_captures_that_is_not_one_is_refused_before_the_pass(numbers):
    line = f"contact --target true --key mission.key --out down --delete='{numbers}'"
    assert "3,12-15" in run(line, 2).stderr


def test_counter_0_is_signed_only_as_a_rollback():
    line = "sign old.orb --key mission.key --counter 0 --out zero.upload"
    assert "Count from 1" in run(line, 1).stderr
    assert facts(f"{line} --rollback")["counter"] == 0


def test_a_file_is_refused_as_the_folder_of_either_end():
    assert "old.orb is a file" in run("contact --target true --key mission.key --out old.orb", 1).stderr
    assert (
        "old.orb is a file"
        in run("serve --image sat.img --trust mission.pub --store old.orb", 1, flight).stderr
    )


def test_a_pass_that_ends_with_work_left_says_so(monkeypatch):
    status = Status(0, b"", 0, 0, "", "", False, 0, 0, 0, 1, 9, 99, 0.0, 1, 0)
    cut_short = Contact(status, (), (), None, (), finished=False)
    monkeypatch.setattr("orbayes.ground.commands.contact.run_contact", lambda *_, **__: cut_short)
    assert "work left" in run("contact --target true --key mission.key --out down").stdout


def test_a_pass_with_the_wrong_key_fails_with_the_satellites_reason():
    run("keygen --out stranger")
    result = run(f"contact --target {shlex.quote(SERVE)} --key stranger.key --out down --latency 10ms", 1)
    assert "not that of a trusted key" in result.stderr


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("no-such-program", "Cannot start"),
        ("true", "closed the link"),
        ("cat", "did not answer"),
        ("'", "quotation"),
    ],
)
def test_a_target_that_is_no_satellite_is_named(target, reason):
    seconds = 0.3 if target == "cat" else 60
    line = f"contact --target {shlex.quote(target)} --key mission.key --out down --duration {seconds}s"
    assert reason in run(line, 1).stderr


def test_a_pass_works_over_a_serial_line():
    (board, board_port), (desk, desk_port), unplugged = os.openpty(), os.openpty(), threading.Event()

    def cable():
        while not unplugged.is_set():
            for end in select.select([board, desk], [], [], 0.05)[0]:
                os.write(board + desk - end, os.read(end, 4096))

    drop("field.npy", tiny_cube())
    service = subprocess.Popen(
        [*shlex.split(SERVE), "--serial", os.ttyname(board_port)], stderr=subprocess.PIPE
    )
    wire = threading.Thread(target=cable)
    try:
        assert b"Booted" in service.stderr.readline()
        wire.start()
        done = facts(f"contact --serial {os.ttyname(desk_port)} --key mission.key --out down --duration 60s")
    finally:
        unplugged.set()
        if wire.is_alive():
            wire.join()
        for descriptor in (board, board_port, desk, desk_port):
            os.close(descriptor)
        service.communicate(timeout=30)
    assert (done["products"], service.returncode) == (["down/00000001-field.orbp"], 0)


def test_a_service_that_is_not_simulated_refuses_test_packets():
    with subprocess.Popen(
        shlex.split(SERVE), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as service:
        service.stdin.write(test_channel.frame(test_channel.FlipBit("image", 0)))
        refusal = FrameReader().feed(service.stdout.read(4096))[0]
    assert "only by serve --simulated" in decode(refusal.data).event.reason
    assert facts("inspect sat.img")["damage"] == []


def test_contact_lists_what_is_on_board_and_a_plan_fetches_from_it_once():
    drop("a.npy", tiny_cube())
    listed = contact()
    (line,) = listed["on_board"]
    assert [line[key] for key in ("number", "name", "rows", "bands", "state")] == [1, "a", 16, 8, "kept"]
    assert "on-board" not in Path("down/events.jsonl").read_text()
    Path("plan.toml").write_text("pin = 1\n[[fetch]]\ncapture = 1\nrows = [4, 9]")
    run("sign plan.toml --key mission.key --counter 1 --out plan.upload")
    fetched = contact("--send plan.upload")
    assert (fetched["upload"], fetched["on_board"][0]["state"]) == ("accepted", "kept, pinned")
    run("decode down/00000001-a.plan1-1.ccsds123 --out window.npy")
    assert np.array_equal(np.load("window.npy"), tiny_cube()[4:9])
    repeated = contact("--send plan.upload --list")
    assert (repeated["upload"], repeated["products"]) == ("accepted", [])
    Path("plan.toml").write_text("[[fetch]]\ncapture = 1")
    run("sign plan.toml --key mission.key --counter 1 --out other.upload")
    replayed = contact("--send other.upload --list", status=1)
    assert ("replayed" in replayed["refusals"][0], replayed["products"]) == (True, [])


def test_a_plans_verdict_goes_by_its_hash_whichever_station_sent_what():
    for name, text in (("ours", "list = true"), ("theirs", "rule = []")):
        Path(f"{name}.toml").write_text(text)
        run(f"sign {name}.toml --key mission.key --counter 1 --out {name}.upload")
    line = f"contact --target {shlex.quote(SERVE)} --key mission.key --latency 10ms"
    assert facts(f"{line} --out there --send theirs.upload")["upload"] == "accepted"
    assert facts(f"{line} --out here --send ours.upload", 1)["upload"] == "refused"
    assert facts(f"{line} --out after-a-kill --send theirs.upload")["upload"] == "accepted"


def test_serve_takes_its_limits_and_no_correction_from_its_options(monkeypatch):
    seen = []
    monkeypatch.setattr(
        "orbayes.flight.commands.serve.Simulation.serve", lambda one, stream: seen.append(one._settings)
    )
    for options in ("", "--no-correction --job-memory 1MiB --job-time 2min"):
        run(f"serve --image sat.img --trust mission.pub --store store --simulated {options}", program=flight)
    assert [(one.correction, one.job_memory, one.job_time) for one in seen] == [
        (True, 160 * 2**20, 1800),
        (False, 2**20, 120),
    ]
