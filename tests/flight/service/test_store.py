import errno
import os
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from spacepackets.ccsds import PacketType

from orbayes.flight.store import catalogue, earlier
from orbayes.ground.station.signing import sign_model
from orbayes.shared.errors import NewerFormatError
from orbayes.shared.link import events
from orbayes.shared.link.encoding import encode
from orbayes.shared.link.frames import Apid, FrameWriter
from rigs.tiny_satellite import TinySatellite, tiny_cube
from tests.flight.service.driving import Killed, Power, restart, service
from tests.flight.store.camera import is_map_of


def test_a_kill_at_any_step_on_disk_loses_and_repeats_no_accepted_capture(tmp_path, old, monkeypatch):
    power = Power(monkeypatch)
    for steps in count():
        power.left = np.inf
        satellite = TinySatellite(tmp_path / str(steps), old)
        np.save(satellite.settings.store / "inbox/first.npy", tiny_cube())
        power.left = steps
        try:
            satellite.tick()
            satellite.contact(30)
            break
        except Killed:
            restart(satellite)
        satellite.capture("second", tiny_cube(1))
        satellite.contact(120)
        assert sorted(satellite.products) == ["00000001-first.orbp", "00000002-second.orbp"], steps
        assert satellite.idle.aboard == 0
    assert steps > 25


def test_a_store_that_turns_read_only_still_sends_products_and_takes_a_model(satellite, new, monkeypatch):
    store, real_open = satellite.settings.store, Path.open
    satellite.capture("ready", tiny_cube())
    np.save(store / "inbox/arriving.npy", tiny_cube())

    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    def open_to_read(path, mode="r", *arguments, **options):
        may_open = mode == "rb" or not path.is_relative_to(store)
        return (real_open if may_open else refuse)(path, mode, *arguments, **options)

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir", "mkdir"):
            patch.setattr(os, name, refuse)
        patch.setattr(Path, "open", open_to_read)
        restart(satellite)
        satellite.station.upload(sign_model(new, satellite.key, 1))
        satellite.contact(30)
    assert (satellite.station.status.model, list(satellite.products)) == (new.id, ["00000001-ready.orbp"])
    [waiting] = satellite.events(events.CaptureWaiting)
    assert (waiting.name, "cannot be written" in waiting.reason) == ("arriving", True)
    restart(satellite)
    satellite.contact()
    assert [name[9:-5] for name in satellite.products] == ["ready", "arriving"]


def test_a_product_that_was_damaged_on_board_is_made_again(satellite, old):
    satellite.capture("scene", tiny_cube())
    (product,) = satellite.settings.store.glob("products/*")
    product.write_bytes(product.read_bytes()[:-9] + b"\xff" * 9)
    satellite.station._keep = lambda name, content, keep=satellite.station._keep: (
        not content.endswith(b"\xff" * 9) and keep(name, content)
    )
    satellite.contact()
    assert satellite.events(events.ProductDamaged) == [events.ProductDamaged(1, "scene")]
    assert is_map_of(satellite.products["00000001-scene.orbp"], old, tiny_cube())


def test_routine_events_push_out_no_alert_and_the_ground_is_told_how_many_it_lost(satellite, monkeypatch):
    monkeypatch.setattr(catalogue, "MOST_EVENTS", 20)
    log = service(satellite).catalogue
    alert, routine = (
        events.Alert(1, "a", "bloom", "why"),
        [events.ProductDeleted(n, "x") for n in range(5000)],
    )
    for event in (*routine[:1000], alert, *routine[1000:]):
        log.log(event)
    log.save()
    restart(satellite)
    assert satellite.contact() < 30
    heard = sorted(satellite.heard, key=lambda logged: logged.number)
    lost = events.EventsLost(1000), events.EventsLost(4000 - 19 - 1)
    assert [logged.event for logged in heard[:-1]] == [lost[0], alert, lost[1], *routine[-19:]]
    assert not service(satellite).catalogue.event_numbers


def test_a_boot_leaves_the_users_own_scratch_folder_alone(satellite):
    (folder := satellite.settings.store / "scratch").mkdir()
    (folder / "notes").write_text("mine")
    restart(satellite)
    assert (folder / "notes").read_text() == "mine"


def test_a_store_of_a_newer_version_is_refused_by_name(satellite):
    newer = b"\4" + encode(earlier.Memory())[1:]
    (satellite.settings.store / "memory").write_bytes(FrameWriter(PacketType.TM).frame(Apid.TELEMETRY, newer))
    with pytest.raises(NewerFormatError, match="store/memory has message format version 4"):
        restart(satellite)
