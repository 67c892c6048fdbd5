"""Captures that cannot be classified."""

import os
import shutil

import numpy as np
import pytest

from orbayes.flight.service.simulation import Simulation
from orbayes.shared.link import events, messages
from rigs.tiny_satellite import TinySatellite, tiny_cube
from tests.flight.service.driving import kinds, restart
from tests.flight.store.camera import kept, npy_bytes


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("seven.npy", npy_bytes(tiny_cube(bands=7)), "7 bands"),
        ("text.npy", b"not an array", "not a whole .npy"),
        (os.fsdecode(b"\xff.npy"), b"not an array", "not a whole .npy"),
        ("flat.npy", npy_bytes(np.ones(9)), "(rows, columns, bands)"),
    ],
    ids=["bands", "text", "name", "shape"],
)
def test_what_cannot_be_classified_is_held_with_its_reason(satellite, name, content, reason):
    (satellite.settings.store / "inbox" / name).write_bytes(content)
    satellite.capture("good", tiny_cube())
    restart(satellite)
    satellite.contact()
    assert reason in satellite.events(events.CaptureHeld)[0].reason
    assert (satellite.station.status.held, len(satellite.products), kept(satellite)[name]) == (1, 1, content)


def test_an_error_that_no_reader_foresaw_holds_the_capture_and_stops_nothing(satellite, monkeypatch):
    for name in ("store.inbox.read_shape", "service.jobs.open_in_little_memory"):
        monkeypatch.setattr(f"orbayes.flight.{name}", lambda *arguments: 1 / 0)
    satellite.capture("odd", tiny_cube())
    assert "ZeroDivisionError" in satellite.events(events.WorkerDied)[0].reason
    assert (kinds(satellite)[-1], kept(satellite)) == ("capture-held", {"odd.npy": npy_bytes(tiny_cube())})


def test_a_held_capture_is_discarded_even_while_a_boot_is_trying_it_again(satellite):
    satellite.capture("seven", tiny_cube(bands=7))
    satellite.simulation = Simulation(satellite.settings)
    satellite.simulation._service = satellite.simulation._boot()
    satellite.simulation._service._obey(messages.Order.of(delete_held=True))
    satellite.tick()
    assert kept(satellite) == {}


def test_a_capture_that_cannot_be_classified_is_held_until_the_ground_discards_it(tmp_path, old):
    satellite = TinySatellite(tmp_path, old, downlink=10)
    satellite.capture("field", tiny_cube())
    restart(satellite)
    satellite.contact(30)
    assert (satellite.station.status.held, len(satellite.events(events.CaptureHeld))) == (1, 2)
    satellite.station.command(messages.Order.of(delete_held=True))
    satellite.contact()
    assert satellite.idle.aboard == 0


def test_a_downlink_budget_of_nothing_is_not_taken_for_no_budget(tmp_path, old):
    satellite = TinySatellite(tmp_path, old, downlink=0)
    satellite.capture("field", tiny_cube())
    assert "0 bytes is too small" in satellite.events(events.CaptureHeld)[0].reason


def test_a_held_capture_whose_folder_has_gone_can_be_discarded(tmp_path, old):
    satellite = TinySatellite(tmp_path, old, downlink=10)
    satellite.capture("field", tiny_cube())
    shutil.rmtree(tmp_path / "store/captures/00000001-field")
    satellite.station.command(messages.Order.of(delete_held=True))
    satellite.contact()
    assert (satellite.idle.aboard, len(satellite.events(events.CaptureDiscarded))) == (0, 1)
