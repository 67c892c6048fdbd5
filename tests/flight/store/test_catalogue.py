"""The stores 1 and 2 were killed while classifying capture 4. The ground has product 1, and 3 has drifted."""

import errno
import fcntl
import os
import random
import re
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from orbayes.flight import read_raw
from orbayes.flight.service.simulation import Simulation
from orbayes.flight.store import ledger
from orbayes.flight.store.captures import Move
from orbayes.shared.errors import NewerFormatError, OrbayesError
from orbayes.shared.formats.keys import load_keyring
from orbayes.shared.formats.plan_tables import decode_plan
from orbayes.shared.link import events, messages
from orbayes.shared.link.encoding import decode, decode_stored
from orbayes.shared.link.frames import FrameReader
from rigs.clouds import cloud_model
from rigs.tiny_satellite import TinySatellite, tiny_cube
from tests.flight.service.driving import Killed, Power, restart, service, wait
from tests.flight.service.planning import capture_of, scene
from tests.flight.store.camera import is_map_of, kept
from tests.needs import ROOT, SAMPLES

OWED = ["00000003-drifted.orbp", "00000002-usual.orbp", "00000004-waiting.orbp", "00000005-arriving.orbp"]


def thawed(version, folder, model):
    satellite = TinySatellite(folder, model)
    shutil.rmtree(folder / "store")
    shutil.copytree(SAMPLES / f"store-{version}", folder / "store")
    for path in (folder / "store").rglob("*"):
        os.utime(path, (0, 0))  # as they were; git keeps no times
    return satellite


@pytest.mark.parametrize("version", [1, 2])
def test_a_frozen_store_opens_whole(tmp_path, old, version):
    satellite = thawed(version, tmp_path, old)
    written = {name: content for name, content in kept(satellite).items() if name != ".attempts"}
    ready = {path.read_bytes() for path in (tmp_path / "store/products").iterdir()}
    assert Simulation(satellite.settings)._boot().catalogue.entries[4].attempts == 1
    restart(satellite)
    satellite.contact()
    assert list(satellite.products) == OWED
    assert {satellite.products[name] for name in OWED[:2]} == ready
    assert is_map_of(satellite.products[OWED[2]], old, tiny_cube(4))
    assert kept(satellite) == written
    assert (tmp_path / "store/memory").read_bytes()[12] == 3  # by which earlier releases refuse it


@pytest.mark.parametrize("version", [1, 2])
def test_a_kill_at_any_step_of_a_migration_loses_nothing(tmp_path, old, monkeypatch, version):
    power = Power(monkeypatch)
    for steps in count():
        satellite = thawed(version, tmp_path / str(steps), old)
        power.left = steps
        with suppress(Killed):
            Simulation(satellite.settings)._boot()
            break
        restart(satellite)
        satellite.contact()
        assert (list(satellite.products), satellite.events(events.CatalogueRebuilt)) == (OWED, []), steps
    power.left = np.inf
    assert steps >= 10


def planned(version, folder):
    """Capture 1 is pinned, 2 acknowledged, and 3 owes two files and an alert. Plan 2 will fetch from 1."""
    shutil.copy(SAMPLES / "satellite-1/mission.pub", folder)
    satellite = thawed(version, folder / "satellite", cloud_model())
    satellite.settings = replace(
        satellite.settings, trust=(*satellite.settings.trust, folder / "mission.pub")
    )
    return satellite


def assert_is_whole(satellite):
    restart(satellite)
    catalogue, plans = service(satellite).catalogue, service(satellite).plans
    assert [entry.keep for _, entry in sorted(catalogue.entries.items())] == [True, None, None]
    assert (plans.counter, plans.settings.spectra, plans.settings.false_alarm_rate) == (2, 3, 0.1)
    capture_of(satellite, "Oslo", "flood", scene(sea=9))
    satellite.contact(gap=31 * 86400)
    sent = ["wet.orbp", "flood.orbp", "pinned.plan2-1.ccsds123", "wet.rule.ccsds123"]
    assert [name[9:] for name in satellite.products] == sent
    assert np.array_equal(read_raw(satellite.products["00000003-wet.rule.ccsds123"]).cube, scene(sea=20))
    assert satellite.events(events.ClassShares)[0].change > 0.1
    assert "alert" in [logged.event.kind for logged in satellite.heard]
    assert not satellite.events(events.CatalogueRebuilt)


@pytest.mark.parametrize("version", ["2-planned", 3])
def test_a_frozen_store_keeps_its_pins_receipts_plans_targets_and_alerts(tmp_path, version):
    assert_is_whole(planned(version, tmp_path))


@pytest.mark.parametrize("byte", [None, 18, 63])
def test_a_catalogue_of_version_2_is_taken_over_though_it_is_locked_or_its_header_has_flipped(tmp_path, byte):
    satellite = planned("2-planned", tmp_path)
    path = satellite.settings.store / "catalogue.sqlite"
    with closing(sqlite3.connect(path)) as other:
        flip(path, 8 * byte + 2) if byte else other.execute("BEGIN EXCLUSIVE")
        assert_is_whole(satellite)


def flip(path, bit):
    content = bytearray(path.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    path.write_bytes(content)


def test_no_flip_in_the_catalogue_goes_unnoticed_and_one_in_each_copy_seldom_matters(tmp_path):
    shutil.copytree(SAMPLES / "store-3", tmp_path, dirs_exist_ok=True)
    sound, noise, in_doubt = ledger.Ledger(tmp_path), random.Random(0), 0
    content = sound.paths[0].read_bytes().rstrip(b"\0") + bytes(100)
    for trial in range(600):
        for path in sound.paths:
            path.write_bytes(content)
        for path in (damaged := [[sound.paths[0]], [sound.paths[1]], sound.paths][trial % 3]):
            flip(path, noise.randrange(8 * len(content)))
        found = ledger.Ledger(tmp_path)
        assert (
            (found.damaged, found.values) == (list(damaged), sound.values) if found.is_whole else damaged[1:]
        )
        in_doubt += not found.is_whole
    assert 0 < in_doubt < 60


@pytest.mark.parametrize("while_running", [False, True])
@pytest.mark.parametrize("copy", ["catalogue", "spare/catalogue"])
@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: flip(path, 999), lambda path: os.truncate(path, 500)]
)
def test_one_copy_of_the_catalogue_may_be_lost_and_is_written_again(tmp_path, copy, harm, while_running):
    satellite = planned(3, tmp_path)
    if while_running:
        restart(satellite)
    harm(satellite.settings.store / copy)
    wait(satellite, 600) if while_running else restart(satellite)
    assert "of the catalogue" in satellite.events(events.Repaired)[0].place
    (satellite.settings.store / ("spare/catalogue" if copy == "catalogue" else "catalogue")).unlink()
    assert_is_whole(satellite)


def test_a_lock_or_an_error_that_passes_is_not_damage(tmp_path, monkeypatch):
    satellite, errors = planned(3, tmp_path), count()

    def read(path, real=Path.read_bytes):
        if path.name == "catalogue" and next(errors) % 2 == 0:
            raise OSError(errno.EIO, "Input/output error")
        return real(path)

    with (satellite.settings.store / "catalogue").open("r+b") as file, monkeypatch.context() as patch:
        fcntl.lockf(file, fcntl.LOCK_EX)
        patch.setattr(Path, "read_bytes", read)
        restart(satellite)
    assert not satellite.events(events.Repaired)
    assert_is_whole(satellite)


def test_with_both_copies_lost_every_capture_is_pinned_and_no_number_is_given_twice(satellite):
    for name in "abc":
        satellite.capture(name, tiny_cube())
    satellite.station.command(messages.Order.of(delete=3))
    satellite.contact()
    for path in service(satellite).catalogue.ledger.paths:
        path.unlink()
    satellite.settings = replace(satellite.settings, quota=5000)
    restart(satellite)
    satellite.capture("d", tiny_cube())
    satellite.contact()
    assert (sorted(kept(satellite)), len(satellite.events(events.CatalogueRebuilt))) == (
        ["a.npy", "b.npy"],
        1,
    )
    assert satellite.events(events.CaptureAccepted)[-1].number > 3
    assert len({logged.number for logged in satellite.log}) == len(satellite.log)


def test_the_catalogue_stays_small_however_often_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    written = ledger.Ledger(tmp_path)
    for step in range(3000):
        written.put(f"value {step % 7}", [step, "x" * 500] if step % 5 else None)
        assert written.save()
    assert ledger.Ledger(tmp_path).values == written.values
    assert written.paths[0].stat().st_size < 400_000


def test_the_manual_has_the_table_of_moves():
    manual = (ROOT / "docs/formats/store.md").read_text()
    for move in Move:
        before = "any" if len(move.before) > 1 else "".join(move.before)
        row = (move.when, before, move.after or "gone", f"`{move.event.kind}`" if move.event else "")
        assert re.sub(" +", " ", f"| {' | '.join(row)} |") in manual


@pytest.mark.parametrize("state", ["half moved", "not yet deleted"])
def test_a_store_of_version_1_that_lost_power_between_two_steps_opens(tmp_path, old, state):
    satellite, store = thawed(1, tmp_path, old), tmp_path / "store"
    if state == "half moved":
        (store / "captures/00000004-waiting/waiting.hdr").rename(store / "inbox/waiting.hdr")
        (store / "captures/00000004-waiting/.attempts").unlink()
    else:
        shutil.copytree(SAMPLES / "store-2/captures/00000002-usual", store / "captures/00000002-usual")
    written = {name: content for name, content in kept(satellite).items() if name != ".attempts"}
    restart(satellite)
    satellite.contact()
    assert sorted(name[9:] for name in satellite.products) == sorted(name[9:] for name in OWED)
    assert (len(satellite.events(events.ProductReady)), kept(satellite)) == (2, written)


@pytest.mark.parametrize("damage", [slice(0, 100), slice(1024, None)], ids=["header", "pages"])
def test_a_damaged_catalogue_of_version_2_is_rebuilt_with_pins_and_owes_the_ground_every_map_again(
    tmp_path, old, damage
):
    satellite, path = thawed(2, tmp_path, old), tmp_path / "store/catalogue.sqlite"
    content, written = bytearray(path.read_bytes()), kept(satellite)
    content[damage] = b"\xa5" * len(content[damage])
    path.write_bytes(content)
    for _ in range(2):
        restart(satellite)
    satellite.contact()
    assert len(satellite.events(events.CatalogueRebuilt)) == 1
    assert all(service(satellite).catalogue.entries[number].keep for number in (1, 2, 3, 4))
    assert (sorted(satellite.products), kept(satellite)) == (sorted(["00000001-down.orbp", *OWED]), written)


def test_a_newer_catalogue_is_refused_by_name(satellite):
    (satellite.settings.store / "catalogue").write_bytes(b"%08x [4]\n" % zlib.crc32(b"[4]"))
    with pytest.raises(NewerFormatError, match=r"catalogue has store format version 4"):
        restart(satellite)


def test_frozen_frames_of_version_3_mean_what_they_did():
    command, status, *logged = FrameReader().feed((SAMPLES / "link-3.frames").read_bytes())
    order = messages.verify_command(
        command.data, load_keyring([SAMPLES / "satellite-1/mission.pub"]), bytes(12), 0
    )
    assert decode_plan(order.plan).delete == (3, 300)
    status = decode(status.data)
    assert (status.captures, status.waiting, status.strays, status.time, status.last_plan) == (
        4,
        1,
        2,
        1.5,
        "ab",
    )
    assert [decode(packet.data).event for packet in logged] == [
        events.WorkerDied(1, "a", "why"),
        events.FetchDamaged(2, "b"),
        events.EventsLost(9),
        events.PlanAccepted(3, "ab"),
    ]


def test_frozen_telemetry_of_version_2_means_what_it_did_and_the_old_link_is_refused_by_name():
    _, hail, status, *logged = FrameReader().feed((SAMPLES / "link-2.frames").read_bytes())
    with pytest.raises(OrbayesError, match="link version 2, not 3"):
        decode(hail.data)
    counts = (2, 3, 0, 5, 70000, 2**30, 0.01, 290, 300, 6, 8, 9, True)
    assert decode_stored(status.data) == messages.Status(
        7, bytes(range(12)), 4, 1, "0123456789abcdef", "A", True, *counts, packets_ignored=11, on_board=12
    )
    assert [decode_stored(packet.data).event for packet in logged] == [
        events.CaptureWaiting("a", "why"),
        events.StoreFull(2, "b"),
        events.CaptureEvicted(3, "c", 4224, "quota"),
        events.CaptureChanged(4, "d"),
        events.CatalogueRebuilt("why"),
    ]
