"""Key changes as an operator makes them, through the commands and a running service."""

import shutil
from pathlib import Path

import pytest

from rigs.tiny_satellite import tiny_model
from tests.ground.station.test_commands import FLIGHT, facts, run
from tests.needs import SAMPLES

TRUST = "--trust mission.pub --trust recovery.pub"


def send(upload, key, status=0):
    target = f"{FLIGHT} serve --image sat.img {TRUST} --store store"
    return facts(f"contact --target '{target}' --key {key}.key --out down --send {upload}", status)


@pytest.fixture(autouse=True)
def launched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("factory", "second", "third")):
        Path(f"{name}.orb").write_bytes(tiny_model(seed).image)
    for line in ("mission", "new", "recovery --recovery"):
        run(f"keygen --out {line}")
    for model in ("factory", "second"):
        run(f"flash {model}.orb --image sat.img --key mission.key")


def test_a_recovery_key_shuts_out_a_stolen_key_and_its_model():
    run("rekey --key recovery.key --counter 1 --add new.pub --out change.upload")
    taken = send("change.upload", "new")
    assert (taken["status"]["slot"], taken["status"]["key_counter"]) == ("factory", 1)

    run("sign third.orb --key new.key --counter 2 --out third.upload")
    assert send("third.upload", "new")["status"]["model"] == facts("inspect third.orb")["id"]
    target = f"{FLIGHT} serve --image sat.img {TRUST} --store store"
    assert "trusted key" in run(f"contact --target '{target}' --key mission.key --out down", 1).stderr
    keys = [facts(f"inspect {name}.pub") for name in ("new", "recovery")]
    assert facts(f"inspect sat.img {TRUST}")["keys"] == [
        {"key": k["key"], "recovery": k["recovery"]} for k in keys
    ]


def test_inspect_says_which_slots_the_trusted_keys_boot():
    assert facts("inspect sat.img --trust mission.pub")["boots"] == "A"
    run("flash third.orb --image sat.img --key new.key --trust mission.pub --trust new.pub")
    found = facts("inspect sat.img --trust mission.pub")
    assert ([slot["state"] for slot in found["slots"]], found["boots"]) == (
        ["good", "unbootable", "empty"],
        "factory",
    )
    assert "boots nothing" in run("inspect sat.img --trust recovery.pub", 1).stdout
    assert "were not checked" in run("inspect sat.img").stdout
    assert "unsigned" in run("inspect third.orb --trust new.pub", 1).stderr


def test_inspect_reads_a_plan_and_checks_who_signed_it():
    Path("plan.toml").write_text("[[fetch]]\ncapture = 12\n")
    run("sign plan.toml --key new.key --counter 4 --out plan.upload")
    found = facts("inspect plan.upload --trust new.pub")
    assert (found["carries"], found["counter"], found["plan"]["fetch"]) == ("plan", 4, [{"capture": 12}])
    assert "but the trusted key is" in run("inspect plan.upload --trust mission.pub", 1).stderr


def test_flash_with_too_few_keys_does_not_give_up_a_good_model():
    run("flash third.orb --image sat.img --key new.key --trust mission.pub --trust new.pub")
    before = Path("sat.img").read_bytes()
    assert "give each with --trust" in run("flash second.orb --image sat.img --key mission.key", 1).stderr
    assert Path("sat.img").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--key mission.key --revoke mission.pub", "cannot revoke itself"),
        ("--key recovery.key --revoke mission.pub", "names none"),
        ("--key mission.key --add new.pub --revoke new.pub", "both added and revoked"),
        ("--key mission.key --add new.key", "is a secret key"),
        ("--key mission.key --revoke 0123", "Cannot read the key"),
    ],
)
def test_a_key_change_that_no_satellite_would_take_is_not_written(options, reason):
    assert reason in run(f"rekey {options} --counter 1 --out change.upload", 1).stderr
    assert not Path("change.upload").exists()


def test_a_frozen_image_of_version_2_keeps_its_keys_and_takes_a_frozen_key_change():
    shutil.copytree(SAMPLES / "satellite-2", ".", dirs_exist_ok=True)
    before = facts(f"inspect sat.img {TRUST}")
    assert (before["boots"], before["key_counter"], before["damage"]) == ("A", 1, [])
    assert (before["erase_block_bytes"], len(before["keys"])) == (8192, 3)
    change = facts("inspect recovery.upload --trust recovery.pub")
    assert (change["counter"], change["model_counter"], len(change["keep"])) == (7, 3, 1)
    status = send("recovery.upload", "new")["status"]
    assert (status["slot"], status["counter"], status["key_counter"]) == ("A", 3, 7)
    assert len(facts(f"inspect sat.img {TRUST}")["keys"]) == 2
