import cProfile
import os
import pstats
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from orbayes.flight.service import jobs
from orbayes.flight.store.store import Store
from orbayes.ground.station.signing import sign_model
from orbayes.shared.link import events, messages
from orbayes.shared.link.frames import Apid
from rigs.tiny_satellite import TinySatellite, tiny_cube, tiny_model
from tests.flight.service.driving import restart, send, service, signed, wait
from tests.flight.store.camera import is_map_of, kept, npy_bytes
from tests.needs import ROOT

SIZE = len(npy_bytes(tiny_cube()))
WORKING_ROOM = 16 * 16 * 9 + 2000


def with_room_for(count, folder, model):
    return TinySatellite(folder, model, quota=count * SIZE + WORKING_ROOM, downlink=2000)


def evicted(satellite):
    return [event.name for event in satellite.events(events.CaptureEvicted)]


def test_a_capture_outlives_its_product_and_a_reboot_and_is_classified_once(satellite):
    satellite.capture("field", tiny_cube())
    satellite.contact()
    restart(satellite)
    satellite.contact()
    assert kept(satellite) == {"field.npy": npy_bytes(tiny_cube())}
    assert len(satellite.events(events.ProductReady)) == len(satellite.events(events.ProductDeleted)) == 1


def test_the_oldest_acknowledged_capture_goes_when_its_room_is_needed_and_no_sooner(tmp_path, old):
    satellite = with_room_for(4, tmp_path, old)
    satellite.capture("held", tiny_cube(bands=7))
    for index, name in enumerate("zyxwv"):
        satellite.capture(name, tiny_cube())
        satellite.contact()
        assert evicted(satellite) == list("zy")[: max(index - 2, 0)]
    assert sorted(kept(satellite)) == ["held.npy", "v.npy", "w.npy", "x.npy"]


@pytest.mark.parametrize("room", [0, 3, 7])
def test_a_backlog_beyond_the_quota_is_kept_and_classified(tmp_path, old, room):
    satellite = TinySatellite(tmp_path, old, quota=(room * 64 + 63) * 1100, downlink=3000)
    cubes = [tiny_cube(seed, size=64) for seed in range(8)]
    for seed, cube in enumerate(cubes):
        np.save(tmp_path / f"store/inbox/c{seed}.npy", cube)
    restart(satellite)
    assert len(satellite.events(events.ProductReady)) == len(kept(satellite)) == 8
    assert len(satellite.events(events.StoreFull)) == 8 - room
    restart(satellite)
    satellite.contact()
    assert all(is_map_of(satellite.products[f"0000000{n + 1}-c{n}.orbp"], old, cubes[n]) for n in range(8))
    assert len(satellite.events(events.ProductReady)) == 8
    assert evicted(satellite) == [f"c{seed}" for seed in range(8 - len(kept(satellite)))]
    assert sum(map(len, kept(satellite).values())) <= satellite.settings.quota


def test_products_that_fill_the_quota_go_down_before_more_are_made(tmp_path, old):
    satellite = TinySatellite(tmp_path, old, quota=5000, downlink=2000)
    for seed in range(6):
        satellite.capture(f"c{seed}", tiny_cube(seed))
    assert sum(path.stat().st_size for path in (tmp_path / "store/products").iterdir()) <= 5000
    satellite.contact()
    assert len(satellite.products) == 6


def test_kept_captures_leave_the_camera_room_on_a_disk_smaller_than_the_quota(satellite, monkeypatch):
    def usage(folder):
        return SimpleNamespace(free=6 * SIZE - sum(map(len, kept(satellite).values())))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    for seed in range(8):
        satellite.capture(f"c{seed}", tiny_cube(seed))
        satellite.contact()
        assert usage(None).free >= 2 * SIZE
    assert {event.place for event in satellite.events(events.CaptureEvicted)} == {"disk"}


def test_the_ground_is_warned_when_unacknowledged_captures_fill_a_disk_smaller_than_the_quota(
    satellite, monkeypatch
):
    def usage(folder):
        return SimpleNamespace(free=12 * SIZE - sum(map(len, kept(satellite).values())))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    for seed in range(6):
        satellite.capture(f"c{seed}", tiny_cube(seed))
    # Taking one asks for its own room, 4.4 times as much working room, and that of two more.
    assert ([event.number for event in satellite.events(events.StoreFull)], evicted(satellite)) == (
        [5, 6],
        [],
    )


def test_only_a_signed_command_deletes_a_capture_and_its_product_still_comes_down(satellite):
    satellite.capture("field", tiny_cube())
    command = signed(satellite, messages.Order.of(delete=1))
    send(satellite, Apid.COMMAND, command[:-1] + bytes([command[-1] ^ 1]))
    assert list(kept(satellite)) == ["field.npy"]
    send(satellite, Apid.COMMAND, command)
    restart(satellite)
    satellite.capture("next", tiny_cube())
    satellite.contact()
    assert list(kept(satellite)) == ["next.npy"]
    assert list(satellite.products) == ["00000001-field.orbp", "00000002-next.orbp"]


@pytest.mark.parametrize("place", ["inbox", "captures/00000001-scene"])
def test_a_receipt_does_not_stand_for_bytes_written_after_the_product(
    satellite, tmp_path, old, monkeypatch, place
):
    if place == "inbox":
        monkeypatch.setattr(Store, "move_in", lambda store, entry: False)
    satellite.capture("scene", tiny_cube(0))
    np.save(path := tmp_path / "store" / place / "scene.npy", tiny_cube(1))
    os.utime(path, (0, 0))
    satellite.contact()
    assert len(satellite.events(events.CaptureChanged)) == 1
    assert is_map_of(list(satellite.products.values())[-1], old, tiny_cube(1))


def test_a_capture_that_changes_while_it_is_classified_gives_no_mixed_map(satellite, old, monkeypatch):
    @contextmanager
    def overtaken(model, capture, *arguments, real=jobs.classified, **options):
        with real(model, capture, *arguments, **options) as maps:
            yield maps
        if capture.files[0].stat().st_mtime:
            np.save(capture.files[0], tiny_cube(1))
            os.utime(capture.files[0], (0, 0))

    monkeypatch.setattr(jobs, "classified", overtaken)
    satellite.capture("scene", tiny_cube(0))
    satellite.contact()
    assert len(satellite.events(events.ProductReady)) == 1
    assert is_map_of(satellite.products["00000001-scene.orbp"], old, tiny_cube(1))


def test_files_deleted_just_before_a_power_cut_take_no_room_from_other_captures(tmp_path, old):
    satellite = with_room_for(2, tmp_path, old)
    for name in ("kept", "cut"):
        satellite.capture(name, tiny_cube())
        satellite.contact()
    (tmp_path / "store/captures/00000002-cut/cut.npy").unlink()
    restart(satellite)
    satellite.capture("next", tiny_cube())
    assert satellite.events(events.CaptureGone) == [events.CaptureGone(2, "cut")]
    assert sorted(kept(satellite)) == ["kept.npy", "next.npy"]


def test_the_supervisor_does_no_more_for_a_capture_or_an_idle_second_behind_a_long_backlog(
    tmp_path, old, monkeypatch
):
    """Counted in calls. `benchmarks.backlog` times a backlog of 5,000."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    satellite, calls = TinySatellite(tmp_path, old), []
    satellite.station.command(messages.Order.of(rule=[{"send": "raw"}]))
    satellite.contact(5)
    satellite.run(satellite.now + 100)
    satellite.capture("scene", tiny_cube())
    catalogue = service(satellite).catalogue
    for backlog in (50, 1000):
        for number in range(catalogue.last_number + 1, backlog):
            entry = replace(catalogue.entries[1], number=number)
            catalogue.accept(
                replace(entry, owed=tuple(one._replace(name=entry.label + one.name) for one in entry.owed))
            )
            (tmp_path / f"store/inbox/stray{number}").mkdir()
        wait(satellite, 1)
        with cProfile.Profile() as capturing:
            satellite.capture("scene", tiny_cube())
        with cProfile.Profile() as idling:
            wait(satellite, 1)
        calls.append([pstats.Stats(profile).total_calls for profile in (capturing, idling)])
    assert calls[1] == pytest.approx(calls[0], rel=0.2)


def fly_on_a_full_disk(disk):
    """The image and the temporary folder are on it too, as on a board with one partition."""
    satellite = TinySatellite(disk, model := tiny_model())
    os.environ["TMPDIR"] = tempfile.tempdir = str(disk)
    cubes = [tiny_cube(seed, size=32) for seed in range(6)]
    for seed, cube in enumerate(cubes):
        np.save(disk / f"store/inbox/c{seed}.npy", cube)
    (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free))
    restart(satellite)
    restart(satellite)
    assert (shutil.disk_usage(disk).free, len(kept(satellite))) == (0, 6)
    service(satellite).bootloader.install(sign_model(tiny_model(1, hidden=(96, 96)), satellite.key, 1))
    assert shutil.disk_usage(disk).free == 0
    satellite.contact()
    assert all(is_map_of(satellite.products[f"0000000{n + 1}-c{n}.orbp"], model, cubes[n]) for n in range(6))
    assert evicted(satellite)[:2] == ["c0", "c1"]
    assert shutil.disk_usage(disk).free >= 2 * cubes[0].nbytes


def test_a_really_full_disk_loses_nothing_and_stops_no_map(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=3m none "$0" && exec "$@"', disk]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("this user may not mount a small file system of its own")
    flown = [*mounted, sys.executable, "-m", "tests.flight.store.test_retention", disk]
    done = subprocess.run(flown, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    fly_on_a_full_disk(Path(sys.argv[1]))
