"""A seeded mission of every kind of fault, against an account of what the camera wrote."""

import errno
import fcntl
import os
import random
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import pytest

from orbayes.flight.service.simulation import Simulation
from orbayes.shared.link import events, messages, test_channel
from orbayes.shared.link.encoding import decode
from orbayes.shared.link.frames import Apid, FrameReader
from orbayes.shared.link.messages import Link
from rigs.tiny_satellite import TinySatellite, tiny_cube
from tests.captures import write_envi
from tests.flight.service.driving import Killed, service
from tests.flight.store.camera import is_map_of, npy_bytes

WORKING_ROOM = 16 * 16 * 9 + 2000


@dataclass
class Written:
    cube: object
    files: dict
    on_disk: dict = field(default_factory=dict)
    paused: object = None  # the data file's descriptor, or True if the camera closed it
    ordered_deleted: bool = False
    gone: bool = False
    is_pinned: bool = False
    number: int = 0


class Mission:
    """Each capture raises an alert. `reused` is the name that the camera gives to a third of them."""

    def __init__(self, folder, model, seed, patch):
        self.random, self.model, self.pid = random.Random(seed), model, os.getpid()
        quota = self.random.choice([6000, 20_000, 40_000])
        self.satellite = TinySatellite(folder, model, Link(1e5, 1e5), quota=quota, downlink=2000)
        self.store, self.written, self.locks = self.satellite.settings.store, [], ExitStack()
        self.full = self.catalogue_full = self.flying = False
        self.steps_to_kill, self.alerts_at_risk = -1, set()
        self.set_the_rule()
        self.satellite.contact()
        for name in ("rename", "replace", "mkdir", "unlink", "rmdir"):
            patch.setattr(os, name, self.faulty(getattr(os, name), needs_room=name in ("rename", "mkdir")))
        patch.setattr(os, "fsync", self.faulty(lambda descriptor: None))
        patch.setattr(os, "pwrite", self.faulty(os.pwrite))
        writing, reading = self.faulty(Path.open, needs_room=True), Path.open

        def opened(path, mode="r", *arguments, **options):
            is_free = mode == "rb" or (
                mode == "r+b" and not (self.catalogue_full and path.name == "catalogue")
            )
            return (reading if is_free else writing)(path, mode, *arguments, **options)

        patch.setattr(Path, "open", opened)
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0 if self.full else 2**40))

    def faulty(self, real, needs_room=False):
        """A kill in a worker ends only the worker."""

        def step(first, *arguments, **options):
            if self.flying:
                self.steps_to_kill -= os.getpid() == self.pid
                if self.steps_to_kill == 0 and os.getpid() == self.pid:
                    raise Killed
                is_new = (
                    needs_room
                    and Path(first).is_relative_to(self.store)
                    and Path(first) != self.store / "inbox"
                )
                if self.full and is_new:
                    raise OSError(errno.ENOSPC, "No space left on device")
            return real(first, *arguments, **options)

        return step

    def set_the_rule(self):
        self.satellite.station.command(messages.Order.of(rule=[{"alert": True}]))

    def arrive(self):
        random, inbox = self.random, self.store / "inbox"
        is_reused = random.random() < 0.3 and not self.full and not list(inbox.glob("reused.*"))
        name = "reused" if is_reused else f"{random.getrandbits(24):06x}"
        cube = tiny_cube(len(self.written), bands=random.choice([8, 8, 8, 8, 7]))
        files = {f"{name}.npy": npy_bytes(cube)}
        if random.random() < 0.5:
            header = write_envi(data := self.satellite.folder / f"{name}.bil", cube)
            files = {path.name: path.read_bytes() for path in (data, header)}
        files |= {
            f"{name}.{suffix}": cube.tobytes()[:40] for suffix in ("json", "tif") if random.random() < 0.3
        }
        self.written.append(written := Written(cube, files, dict(files)))
        data, content = next(iter(files.items()))
        if (pause := random.choice([None, None, "short", "preallocated"])) is not None:
            part = content[: random.randrange(len(content))]
            written.on_disk[data] = part if pause == "short" else part.ljust(len(content), b"\0")
        for file, content in written.on_disk.items():
            (inbox / file).write_bytes(content)
        if pause:
            written.paused = pause == "short" or os.open(inbox / data, os.O_WRONLY)

    def resume(self):
        for written in [written for written in self.written if written.paused][:1]:
            data, content = next(iter(written.files.items()))
            file = (
                os.open(self.store / "inbox" / data, os.O_WRONLY)
                if written.paused is True
                else written.paused
            )
            os.pwrite(file, content, 0)
            os.close(file)
            written.paused, written.on_disk = None, written.files

    def fill_or_free_the_disk(self):
        self.full = not self.full
        self.catalogue_full = self.full and self.random.random() < 0.3

    def arm_a_kill(self):
        self.steps_to_kill = self.random.randrange(1, 40)

    def kill_the_next_worker(self):
        self.fly(lambda: self.satellite.inject(test_channel.KillWorker()))

    def step_the_clock(self):
        self.satellite.simulation.clock_error = self.random.choice([-1e5, 0, 1.8e9])

    def harm_the_catalogue(self):
        """On a full disk it could not be mended, and harm to one copy after the other would add up."""
        harm = self.random.choice(["flip", "flip", "delete", "lock"])
        paths = self.random.sample(
            service(self.satellite).catalogue.ledger.paths, self.random.choice([1, 1, 2])
        )
        for path in [] if self.full else paths:
            if harm == "flip" and path.exists():
                content = bytearray(path.read_bytes())
                content[self.random.randrange(len(content.rstrip(b"\0")))] ^= 1 << self.random.randrange(8)
                path.write_bytes(content)
            elif harm == "lock" and path.exists():
                fcntl.lockf(self.locks.enter_context(path.open("r+b")), fcntl.LOCK_EX)
            else:
                path.unlink(missing_ok=True)
        if not self.full:
            self.steps_to_kill, rebuilt = -1, len(self.satellite.events(events.CatalogueRebuilt))
            self.fly(self.reboot)
            if len(self.satellite.events(events.CatalogueRebuilt)) > rebuilt:
                assert (len(paths), harm == "lock") == (2, False)
                self.alerts_at_risk |= {alert.number for alert in self.satellite.events(events.Alert)}
                self.set_the_rule()

    def order_a_deletion(self):
        if on_board := [written for written in self.written if written.number]:
            (chosen := self.random.choice(on_board)).ordered_deleted = True
            self.satellite.station.command(messages.Order.of(delete=chosen.number))

    def order_a_pin(self):
        if not self.full and (on_board := [one for one in self.written if one.number and not one.gone]):
            self.satellite.station.command(messages.Order.of(pin=self.random.choice(on_board).number))

    def have_a_pass(self):
        self.fly(
            lambda: self.satellite.contact(self.random.choice([0.5, 20]), gap=self.random.choice([30, 700]))
        )

    def reboot(self):
        self.satellite.simulation = Simulation(self.satellite.settings)
        self.satellite.tick()

    def fly(self, action):
        """Lets the service act, reboots it if it is killed, and then holds the disk against the account."""
        self.flying, before = True, sum(len(content) for _, content in self.on_disk())
        before += sum(path.stat().st_size for path in self.store.glob("products/*"))
        made = len(self.satellite.events(events.ProductReady))
        try:
            action()
        except Killed:
            self.satellite.log += [decode(one.data) for one in self.unheard() if one.apid == Apid.TEST]
            self.reboot()
        self.flying = False
        most_used = before + 2000 * (len(self.satellite.events(events.ProductReady)) - made)
        self.check(room_was_needed=self.full or most_used + WORKING_ROOM > self.satellite.settings.quota)

    def unheard(self):
        return FrameReader().feed(b"".join(self.satellite.simulation._output))

    def on_disk(self):
        paths = [*self.store.glob("inbox/*"), *self.store.glob("captures/*/*")]
        return {(path.name, path.read_bytes()): path for path in paths}

    def check(self, room_was_needed):
        found, entries = self.on_disk(), service(self.satellite).catalogue.entries
        for written in (written for written in self.written if not written.gone):
            if not all(file in found for file in written.on_disk.items() if not file[0].endswith(".hdr")):
                assert written.ordered_deleted or (
                    room_was_needed and self.maps_of(written) and not written.is_pinned
                )
                assert not written.paused
                written.gone = True
            elif (home := found[next(iter(written.on_disk.items()))].parent).name != "inbox":
                written.number = int(home.name[:8])
                assert sorted(path.name for path in home.iterdir()) == sorted(written.files)
                written.is_pinned |= bool(entries[written.number].keep) and not self.catalogue_full

    def maps_of(self, written):
        is_fit = written.cube.shape[2] == 8
        return [
            name
            for name, one in self.satellite.products.items()
            if is_fit and is_map_of(one, self.model, written.cube)
        ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ORBAYES_STORE_SEEDS", 10))))
def test_no_capture_pin_or_alert_is_gone_except_by_the_rule(tmp_path, old, monkeypatch, seed):
    mission = Mission(tmp_path, old, seed, monkeypatch)
    satellite = mission.satellite
    odds = {
        mission.arrive: 7,
        mission.resume: 4,
        mission.arm_a_kill: 4,
        mission.kill_the_next_worker: 1,
        mission.fill_or_free_the_disk: 2,
        mission.harm_the_catalogue: 2,
        mission.step_the_clock: 1,
        mission.order_a_deletion: 1,
        mission.order_a_pin: 1,
        mission.have_a_pass: 3,
    }
    with mission.locks:
        for action in mission.random.choices(list(odds), list(odds.values()), k=70):
            action()
            mission.fly(satellite.tick)
    mission.steps_to_kill, mission.full, mission.catalogue_full = -1, False, False
    for _ in mission.written:
        mission.resume()
    mission.fly(lambda: satellite.contact(600))

    assert not satellite.station.busy
    held = {event.number for event in satellite.events(events.CaptureHeld)}
    for written in mission.written:
        assert written.ordered_deleted or mission.maps_of(written) or written.number in held
    assert set(satellite.products) == {
        name for written in mission.written for name in mission.maps_of(written)
    }
    numbers = [event.number for event in satellite.events(events.CaptureAccepted)]
    assert numbers == sorted(set(numbers))
    heard = {logged.event.number for logged in satellite.heard if logged.event.kind == "alert"}
    assert {alert.number for alert in satellite.events(events.Alert)} - mission.alerts_at_risk <= heard
