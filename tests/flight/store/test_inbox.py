import errno
import fcntl
import os
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

from orbayes.flight import read_product, read_raw
from orbayes.flight.service.service import Service
from orbayes.flight.service.settings import Clock
from orbayes.flight.slots.storage import FileStorage
from orbayes.flight.store.folders import Folders
from orbayes.flight.store.writers import Watch
from orbayes.shared.link import events, messages
from orbayes.shared.link.streams import NoCarrier
from rigs.tiny_satellite import TinySatellite, tiny_cube
from tests.captures import write_envi
from tests.flight.service.driving import Killed, Power, kinds, restart, status_of, wait, with_a_real_camera
from tests.flight.store.camera import is_map_of, kept, npy_bytes

WHOLE = npy_bytes(tiny_cube())
BLANK = WHOLE[:2000] + bytes(len(WHOLE) - 2000)


@pytest.fixture
def inbox(satellite):
    return satellite.settings.store / "inbox"


@pytest.mark.parametrize("length", [0, 3, 60, 128, 2000, len(WHOLE) - 1])
def test_a_file_shorter_than_its_header_says_waits_for_the_rest(satellite, inbox, old, length):
    (inbox / "scene.npy").write_bytes(WHOLE[:length])
    satellite.contact()
    assert ["cut short" in event.reason for event in satellite.events(events.CaptureWaiting)] == [True]
    with (inbox / "scene.npy").open("ab") as file:
        file.write(WHOLE[length:])
    satellite.contact()
    assert not satellite.events(events.CaptureOverwritten)
    assert is_map_of(satellite.products["00000001-scene.orbp"], old, tiny_cube())


def test_raw_data_that_follows_its_header_waits_until_it_is_whole(satellite, inbox, old):
    write_envi(inbox / "scene.bil", tiny_cube())
    content = (inbox / "scene.bil").read_bytes()
    for length in (100, len(content)):
        (inbox / "scene.bil").write_bytes(content[:length])
        satellite.contact()
    assert is_map_of(satellite.products["00000001-scene.orbp"], old, tiny_cube())


def test_a_preallocated_file_waits_while_another_process_has_it_mapped(satellite, inbox, old):
    (inbox / "scene.npy").write_bytes(BLANK)
    script = (
        "import mmap, sys; file = open(sys.argv[1], 'r+b'); mapped = mmap.mmap(file.fileno(), 0); "
        "file.close(); print(flush=True); mapped[:] = sys.stdin.buffer.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, inbox / "scene.npy"], **pipes) as camera:
        camera.stdout.readline()
        satellite.contact()
        camera.communicate(WHOLE)
    assert satellite.events(events.CaptureWaiting) == [
        events.CaptureWaiting("scene", "It is open for writing.")
    ]
    satellite.contact()
    assert is_map_of(satellite.products["00000001-scene.orbp"], old, tiny_cube())


def test_a_reader_holds_nothing_up(satellite, inbox):
    (inbox / "scene.npy").write_bytes(WHOLE)
    with (inbox / "scene.npy").open("rb"):
        satellite.contact()
    assert list(satellite.products) == ["00000001-scene.orbp"]


@pytest.mark.parametrize("first_name", ["scene.npy", ".draft"])
def test_another_users_writer_is_known_without_a_lease(satellite, monkeypatch, first_name):
    def refuse(*arguments):
        raise OSError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    inbox = with_a_real_camera(satellite)
    with (inbox / first_name).open("wb", buffering=0) as file:
        file.write(WHOLE)
        (inbox / first_name).rename(inbox / "scene.npy")
        wait(satellite, 6000)
    wait(satellite, 1)
    assert kinds(satellite)[:2] == ["capture-waiting", "capture-accepted"]


@pytest.mark.parametrize("clock_step", [0, 1.8e9])
def test_a_camera_that_lays_a_file_out_and_closes_it_between_writes_makes_one_capture(
    satellite, old, clock_step
):
    path = with_a_real_camera(satellite) / "scene.npy"
    path.write_bytes(BLANK)
    for filled in (3000, 4000, len(WHOLE)):
        wait(satellite, 100)
        satellite.simulation.clock_error += clock_step
        satellite.contact(60, gap=1)
        with path.open("r+b") as file:
            file.write(WHOLE[:filled])
    wait(satellite, 1)
    satellite.contact()
    assert is_map_of(satellite.products["00000001-scene.orbp"], old, tiny_cube())
    assert (len(satellite.products), kept(satellite), path.exists()) == (1, {"scene.npy": WHOLE}, False)
    assert not satellite.events(events.CaptureOverwritten)


@pytest.mark.parametrize("quota", [2**30, 9000], ids=["room", "full"])
@pytest.mark.parametrize("last_pixel", [0, 1000])
@pytest.mark.parametrize("suffix", ["npy", "bip"])
def test_a_camera_that_reuses_a_name_loses_nothing(tmp_path, old, quota, last_pixel, suffix):
    satellite = TinySatellite(tmp_path, old, quota=quota, downlink=2000)
    path, cubes = with_a_real_camera(satellite) / f"scene.{suffix}", [tiny_cube(seed) for seed in range(4)]
    header = write_envi(tmp_path / "scene.bip", cubes[0]).read_text().replace("bil", "bip")
    for number, cube in enumerate(cubes, 1):
        cube[-1, -4:] = last_pixel
        path.write_bytes(npy_bytes(cube) if suffix == "npy" else cube.tobytes())
        wait(satellite, 1.5)
        if suffix == "bip":
            path.with_suffix(".hdr").write_text(f"{header}\ntarget = {number}\n")
            wait(satellite, 1.5)
    satellite.contact()
    assert len(satellite.products) == 4
    for number, cube in enumerate(cubes, 1):
        assert is_map_of(product := satellite.products[f"0000000{number}-scene.orbp"], old, cube)
        assert read_product(product).target == (None if suffix == "npy" else str(number))


@pytest.mark.parametrize("last_pixel", [0, 1000])
@pytest.mark.parametrize("way", ["in place", "by a rename"])
@pytest.mark.parametrize("order", ["npy", "npy json", "bip hdr json", "json hdr bip", "hdr bip json"])
def test_a_name_may_be_used_again_at_once(satellite, old, order, way, last_pixel):
    inbox, cubes = with_a_real_camera(satellite), [tiny_cube(seed) for seed in range(4)]
    header = write_envi(satellite.folder / "scene.bip", cubes[0]).read_text().replace("bil", "bip")
    written = []
    for number, cube in enumerate(cubes, 1):
        cube[-1, -4:] = last_pixel
        texts = {"hdr": f"{header}\ntarget = {number}\n".encode(), "json": b"%d" % number}
        contents = {"npy": npy_bytes(cube), "bip": cube.tobytes(), **texts}
        written.append({f"scene.{suffix}": contents[suffix] for suffix in order.split()})
        for name, content in written[-1].items():
            time.sleep(0.01)  # a file's time has steps of some milliseconds
            (inbox / (name if way == "in place" else ".draft")).write_bytes(content)
            if way != "in place":
                (inbox / ".draft").rename(inbox / name)
            for _ in range(3):
                satellite.now += 0.001
                satellite.tick()
    wait(satellite, 1)
    satellite.contact()
    homes = sorted(satellite.settings.store.glob("captures/*"))
    assert [{path.name: path.read_bytes() for path in home.iterdir()} for home in homes] == written
    maps = zip(satellite.products.values(), cubes, strict=True)
    assert all(is_map_of(product, old, cube) for product, cube in maps)
    assert not satellite.events(events.CaptureOverwritten)


@pytest.mark.parametrize("last_pixel", [0, 1000])
@pytest.mark.parametrize("way", ["in place", "by a rename", "after a deletion"])
def test_the_ground_is_told_of_captures_that_were_overwritten_before_they_could_be_taken(
    satellite, old, way, last_pixel
):
    path, cubes = with_a_real_camera(satellite) / "scene.npy", [tiny_cube(seed) for seed in range(5)]
    for burst in (cubes[:3], cubes[3:4], cubes[4:]):
        for cube in burst:
            cube[-1, -4:] = last_pixel
            if way == "after a deletion":
                path.unlink(missing_ok=True)
            (draft := path.with_name(".draft") if way == "by a rename" else path).write_bytes(npy_bytes(cube))
            if draft != path:
                draft.rename(path)
        wait(satellite, 1)
    satellite.contact()
    assert satellite.events(events.CaptureOverwritten) == [events.CaptureOverwritten(1, "scene", 3)]
    maps = zip(satellite.products.values(), cubes[2:], strict=True)
    assert all(is_map_of(product, old, cube) for product, cube in maps)


def test_what_follows_within_a_second_is_part_of_a_capture_that_was_taken_at_once(satellite):
    inbox = with_a_real_camera(satellite)
    write_envi(inbox / "scene.bil", tiny_cube())
    satellite.tick()
    assert not (inbox / "scene.bil").exists()
    for name, text in (("scene.hdr", "\ntarget = late\n"), ("scene.json", "{"), ("scene.json", "}")):
        satellite.now += 0.9
        satellite.tick()
        with (inbox / name).open("a") as file:
            file.write(text)
        satellite.tick()
    wait(satellite, 1)
    satellite.contact()
    assert [read_product(product).target for product in satellite.products.values()] == ["late"]
    assert (kept(satellite)["scene.json"], list(inbox.iterdir())) == (b"{}", [])


def test_a_power_cut_while_a_capture_is_taken_at_once_loses_nothing(tmp_path, old, monkeypatch):
    power = Power(monkeypatch)
    for steps in count():
        satellite = TinySatellite(tmp_path / str(steps), old)
        write_envi(with_a_real_camera(satellite) / "scene.bil", tiny_cube())
        written, power.left = kept(satellite), steps
        with suppress(Killed):
            satellite.tick()
            break
        with_a_real_camera(satellite)
        wait(satellite, 1)
        assert (len(satellite.events(events.ProductReady)), kept(satellite)) == (1, written), steps
    power.left = np.inf
    assert steps > 8


def test_a_closed_capture_wakes_the_service(satellite, inbox):
    service = Service(satellite.settings, FileStorage(satellite.settings.image), Clock(), lambda logged: None)
    service.turn([])
    bells, start = [service.store.inbox.watch.bell], time.monotonic()
    (inbox / "scene.npy").write_bytes(WHOLE)
    service.turn(NoCarrier().packets(60, bells))
    assert time.monotonic() - start < 30
    assert not (inbox / "scene.npy").exists()


@pytest.mark.parametrize(
    "names",
    [
        ("scan.001", "scan.001.hdr", "scan.002", "scan.002.hdr"),
        ("scan.bip", "scan.hdr", "scan.1.bip", "scan.1.hdr"),
        ("scan.bip", "scan.hdr", "scan.cube", "scan.cube.hdr"),
    ],
)
def test_data_whose_header_is_late_is_no_companion_of_the_capture_before(satellite, old, names):
    inbox, header = (
        with_a_real_camera(satellite),
        write_envi(satellite.folder / "s.bil", tiny_cube()).read_bytes(),
    )
    contents = [tiny_cube(seed).transpose(0, 2, 1).tobytes() for seed in range(2)]
    for name, content in zip(names, (contents[0], header, contents[1], header), strict=True):
        if name == names[-1]:
            wait(satellite, 2.5)
        (inbox / name).write_bytes(content)
    wait(satellite, 1)
    satellite.contact()
    maps = zip(satellite.products.values(), map(tiny_cube, range(2)), strict=True)
    assert [is_map_of(product, old, cube) for product, cube in maps] == [True, True]


def test_what_is_no_capture_is_reported_and_counted_and_only_its_files_can_be_deleted(satellite):
    inbox = with_a_real_camera(satellite)
    (inbox / "scene.npy").write_bytes(WHOLE)
    wait(satellite, 1)
    (inbox / "folder").mkdir()
    for name in ("photo.tif", "scene.json", ".draft", "folder/inner"):
        (inbox / name).write_bytes(bytes(100))
    wait(satellite, 10)
    assert sorted(event.name for event in satellite.events(events.CaptureWaiting)) == [
        "folder",
        "photo",
        "scene",
    ]
    before = status_of(satellite)
    wait(satellite, 600)
    after = status_of(satellite)
    assert (before.strays, after.strays, after.held, after.stored_bytes - before.stored_bytes) == (
        3,
        1,
        3,
        300,
    )
    satellite.station.command(messages.Order.of(delete_held=True))
    satellite.contact()
    assert sorted(path.name for path in inbox.rglob("*")) == ["folder", "inner"]


def test_a_file_left_short_for_ten_minutes_is_held_so_that_the_ground_can_delete_it(satellite, inbox):
    (inbox / "scene.npy").write_bytes(WHOLE[:2000])
    wait(satellite, 600)
    satellite.contact()
    assert "cut short" in satellite.events(events.CaptureHeld)[0].reason
    assert kept(satellite) == {"scene.npy": WHOLE[:2000]}
    satellite.station.command(messages.Order.of(delete_held=True))
    satellite.contact()
    assert kept(satellite) == {}


def test_files_beside_a_capture_stay_with_it(satellite, inbox, old):
    write_envi(inbox / "scene.bil", tiny_cube())
    for name in ("scene.json", "scene.tif", "scene.bil.aux.xml", "notes.txt"):
        (inbox / name).write_text(name)
    written = kept(satellite)
    satellite.contact()
    assert is_map_of(satellite.products["00000001-scene.orbp"], old, tiny_cube())
    assert kept(satellite) == written
    assert [path.name for path in inbox.iterdir()] == ["notes.txt"]


def test_a_camera_may_use_one_name_for_every_capture(satellite, old):
    for seed in range(2):
        satellite.capture("scene", tiny_cube(seed))
    satellite.contact()
    for seed in range(2):
        assert is_map_of(satellite.products[f"0000000{seed + 1}-scene.orbp"], old, tiny_cube(seed))


def test_a_backlog_is_taken_in_order_of_arrival(satellite, inbox):
    names = ["zulu", "10", "mike", "9", "alpha"]
    for age, name in enumerate(names):
        (inbox / f"{name}.npy").write_bytes(WHOLE)
        os.utime(inbox / f"{name}.npy", (0, 100 - age))  # as a copy that keeps its original's time
        time.sleep(0.02)
    restart(satellite)
    satellite.contact()
    assert [name[9:-5] for name in satellite.products] == names


@pytest.mark.parametrize(("first_name", "seconds"), [(".draft", 1), ("scene.npy", 3600)])
def test_a_file_that_ends_in_zeros_leaves_the_inbox_after_an_hour_unless_it_was_renamed(
    satellite, first_name, seconds
):
    inbox = with_a_real_camera(satellite)
    (inbox / first_name).write_bytes(BLANK)
    if first_name == ".draft":
        (inbox / first_name).rename(inbox / "scene.npy")
    wait(satellite, 1)
    assert (satellite.folder / "store/captures/00000001-scene/scene.npy").read_bytes() == BLANK
    assert (inbox / "scene.npy").exists() == (seconds > 1)
    restart(satellite)
    wait(satellite, seconds)
    assert (list(inbox.iterdir()), len(satellite.events(events.CaptureAccepted))) == ([], 1)


@pytest.mark.parametrize("missing", ["scene.bil", "scene.hdr"])
def test_half_a_capture_waits_and_is_held_after_ten_minutes(satellite, inbox, missing):
    write_envi(inbox / "scene.bil", tiny_cube())
    (inbox / missing).unlink()
    satellite.contact()
    assert "lacks its data or its header" in satellite.events(events.CaptureWaiting)[0].reason
    wait(satellite, 600)
    satellite.contact()
    assert "lacks its data or its header" in satellite.events(events.CaptureHeld)[0].reason
    satellite.station.command(messages.Order.of(delete_held=True))
    satellite.contact()
    assert kept(satellite) == {}


def test_a_capture_that_cannot_be_moved_is_classified_where_it_lies_and_moved_later(
    satellite, inbox, monkeypatch
):
    def refuse(*arguments):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    with monkeypatch.context() as patch:
        patch.setattr(Folders, "move_in", refuse)
        satellite.capture("scene", tiny_cube())
    assert kinds(satellite) == ["capture-accepted", "capture-waiting", "class-shares", "product-ready"]
    wait(satellite, 60)
    assert (list(inbox.iterdir()), kept(satellite)) == ([], {"scene.npy": WHOLE})


def test_an_inbox_that_is_made_again_or_announces_nothing_is_still_served(satellite, monkeypatch):
    inbox = with_a_real_camera(satellite)
    inbox.rmdir()
    wait(satellite, 1)
    inbox.mkdir()
    (inbox / "first.npy").write_bytes(WHOLE)
    wait(satellite, 1)
    monkeypatch.setattr(Watch, "_take", lambda watch, events: ())
    time.sleep(0.02)  # a tick of the file system's clock
    for length in (2000, len(WHOLE)):
        (inbox / "second.npy").write_bytes(WHOLE[:length])
        wait(satellite, 5)
    wait(satellite, 1)
    assert [event.name for event in satellite.events(events.ProductReady)] == ["first", "second"]


def test_raw_data_that_a_rule_ordered_of_half_a_capture_gives_way_to_that_of_the_whole(satellite):
    satellite.station.command(messages.Order.of(rule=[{"send": "raw"}]))
    satellite.contact(5)
    satellite.run(satellite.now + 100)
    path = with_a_real_camera(satellite) / "scene.npy"
    for content in (BLANK, WHOLE):
        path.write_bytes(content)
        wait(satellite, 5)
    satellite.contact()
    assert np.array_equal(read_raw(satellite.products["00000001-scene.rule.ccsds123"]).cube, tiny_cube())


@pytest.mark.parametrize(("name", "waiting"), [("camera.log", 0), ("scene.hdr", 1), ("scene.bil", 1)])
def test_only_what_may_become_a_capture_keeps_a_pass_open(satellite, name, waiting):
    (with_a_real_camera(satellite) / name).write_text("begun")
    wait(satellite, 0)
    assert status_of(satellite).waiting == waiting
