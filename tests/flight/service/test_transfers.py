import random

import pytest

from orbayes.flight.service.service import Service
from orbayes.flight.service.settings import Clock
from orbayes.flight.service.simulation import Simulation
from orbayes.flight.slots.storage import FileStorage
from orbayes.ground.station.signing import sign_model
from orbayes.ground.station.station import Station
from orbayes.shared.link import events, test_channel
from orbayes.shared.link.encoding import decode, encode
from orbayes.shared.link.endpoint import Endpoint
from orbayes.shared.link.frames import Apid, Packet
from orbayes.shared.link.messages import Link
from orbayes.shared.link.settings import USUAL_LINK, LinkSettings
from rigs.tiny_satellite import UHF, TinySatellite, tiny_cube, tiny_model
from rigs.transfers import FILE_BYTES, is_paced, padded_upload, transfer

CONTENT = random.Random(0).randbytes(3000)


@pytest.fixture(scope="module")
def model():
    return tiny_model()


def test_a_bookmark_that_was_damaged_on_disk_costs_only_its_progress(tmp_path, model):
    satellite = TinySatellite(tmp_path, model)
    (tmp_path / "store/products/00000001-big.0000.orbp").write_bytes(CONTENT * 5)
    satellite.inject(test_channel.CutPower())
    satellite.contact(5)
    satellite.run(satellite.now + 100)
    saved = bytearray((file := tmp_path / "store/unfinished").read_bytes())
    saved[-10] ^= 1
    file.write_bytes(saved)
    satellite.inject(test_channel.CutPower())
    satellite.contact()
    assert satellite.products == {"00000001-big.orbp": CONTENT * 5}


@pytest.mark.parametrize("direction", ["up", "down"])
def test_lossy_transfers_cross_a_break_intact_at_most_of_the_line_rate(tmp_path, model, direction):
    transfers = [transfer(tmp_path / str(seed), model, UHF, direction, seed) for seed in range(20)]
    assert all(each.intact and each.paced for each in transfers)
    assert 20 * FILE_BYTES / sum(each.seconds for each in transfers) >= 0.7 * UHF.uplink


def test_the_pacing_check_can_fail():
    assert not is_paced([(0.0, 1000), (0.5, 10)], 1200)


@pytest.mark.parametrize("link", [Link(1200, 125_000, 0.01), Link(125_000, 1200, 0.3), Link(15, 150, 2)])
def test_files_cross_both_ways_at_once_on_uneven_links_that_lose_a_third(tmp_path, model, link):
    satellite = TinySatellite(tmp_path, model, link, loss=0.33)
    for index in range(3):
        satellite.capture(f"c{index}", tiny_cube(index, size=48))
    satellite.station.upload(padded_upload(model, satellite.key, random.Random(0)))
    satellite.contact(40_000)
    assert not satellite.station.busy
    assert (len(satellite.products), len(satellite.events(events.UploadAccepted))) == (3, 1)
    assert not satellite.events(events.CommandRefused)


def test_files_longer_than_a_pass_finish_though_both_ends_restart_between_passes(tmp_path, model):
    satellite = TinySatellite(tmp_path, model, loss=0.1)
    (tmp_path / "store/products/00000001-big.0000.orbp").write_bytes(CONTENT * 20)
    upload = padded_upload(model, satellite.key, random.Random(0))
    for _ in range(7):
        satellite.run(satellite.now + 100)
        satellite.inject(test_channel.CutPower())
        satellite.station = satellite.new_station(
            resume=decode(encode(satellite.station.endpoint.unfinished()))
        )
        if not satellite.events(events.UploadAccepted):
            satellite.station.upload(upload)
        satellite.contact(20)
    assert satellite.products == {"00000001-big.orbp": CONTENT * 20}
    assert satellite.events(events.UploadAccepted)


@pytest.mark.parametrize("seconds", [1, 30, 56, 60])
@pytest.mark.parametrize("forgetful", ["satellite", "ground"])
def test_transfers_finish_when_one_end_forgets_them_in_mid_pass(tmp_path, model, forgetful, seconds):
    satellite = TinySatellite(tmp_path, model, loss=0.1)
    (tmp_path / "store/products/00000001-big.0000.orbp").write_bytes(CONTENT * 20)
    satellite.inject(test_channel.CutPower())
    satellite.station.upload(upload := padded_upload(model, satellite.key, random.Random(0)))
    satellite.contact(gap=0, until=lambda: satellite.now > seconds)
    if forgetful == "satellite":
        satellite.inject(test_channel.CutPower())
    else:
        satellite.station = satellite.new_station()
        satellite.station.upload(upload)
        satellite.station.begin_pass(satellite.now, 600)
    satellite.run(600, lambda: not satellite.station.busy)
    assert not satellite.station.busy
    assert satellite.products == {"00000001-big.orbp": CONTENT * 20}
    assert satellite.events(events.UploadAccepted)


def offer(satellite, name, content):
    """Put a product on board. As in a store of version 1, the end of its `name` is its priority."""
    (satellite.folder / "store/products" / name).write_bytes(content)
    satellite.inject(test_channel.CutPower())


def test_an_urgent_file_interrupts_a_long_one_which_then_carries_on(tmp_path, model):
    satellite = TinySatellite(tmp_path, model)
    offer(satellite, "00000001-long.0000.orbp", CONTENT * 40)
    satellite.contact(until=lambda: len(satellite.down.transmissions) > 40)
    satellite.capture("drifted", tiny_cube(novel_rows=5))
    began = satellite.now
    satellite.run(began + 500, lambda: satellite.products)
    assert (list(satellite.products), satellite.now - began < 10) == (["00000002-drifted.orbp"], True)
    satellite.run(began + 500, lambda: not satellite.station.busy)
    assert satellite.products["00000001-long.orbp"] == CONTENT * 40
    assert sum(size for _, size in satellite.offered[satellite.down]) < 1.1 * len(CONTENT * 40)


def test_a_product_that_cannot_be_read_holds_up_no_other_and_is_reported(tmp_path, model):
    satellite = TinySatellite(tmp_path, model)
    for name in ("00000001-bad.0000.orbp", "00000002-good.0000.orbp"):
        offer(satellite, name, CONTENT)
    next((tmp_path / "store/products").glob("*bad*")).unlink()
    satellite.contact(30)
    assert list(satellite.products) == ["00000002-good.orbp"]
    assert {event.name for event in satellite.events(events.TransferFailed)} == {"00000001-bad.orbp"}


def test_a_mission_with_its_own_apids_entities_and_checksum_works_and_hears_no_other(tmp_path, model):
    own = LinkSettings((100, 101, 102, 2046), 70_000, 0, "crc32c")
    satellite = TinySatellite(tmp_path, model)
    satellite.simulation = Simulation(satellite.settings, own)
    satellite.capture("field", tiny_cube())
    satellite.contact(20)
    assert satellite.station.status is None
    satellite.station = Station(satellite.key, UHF, satellite.products.__setitem__, settings=own)
    satellite.station.upload(sign_model(tiny_model(1), satellite.key, 1))
    satellite.contact()
    assert (list(satellite.products), satellite.station.status.counter) == (["00000001-field.orbp"], 1)
    assert satellite.station.status.packets_ignored > 0


@pytest.mark.parametrize(("bad_copies", "left_on_board"), [(1, 0), (99, 1)])
def test_a_file_that_the_ground_declines_is_kept_and_tried_once_more(satellite, bad_copies, left_on_board):
    copies = []
    satellite.station = Station(
        satellite.key, UHF, lambda name, content: copies.append(name) or len(copies) > bad_copies
    )
    satellite.capture("field", tiny_cube())
    assert satellite.contact() < 100
    assert (len(copies), satellite.idle.aboard) == (2, left_on_board)


def test_behind_a_platforms_radio_a_power_cut_costs_an_upload_only_its_last_seconds(satellite, model):
    now, upload = 0.0, padded_upload(model, satellite.key, random.Random(0))
    ground = Endpoint(USUAL_LINK, on_ground=True, largest_file=0)
    pdus = ground.sender.unacknowledged("upload", upload)

    def boot():
        storage, clock = FileStorage(satellite.settings.image), Clock(lambda: now, lambda: now)
        return Service(satellite.settings, storage, clock, satellite.log.append, platform_radio=UHF)

    flying = boot()
    for count, pdu in enumerate([*pdus[:50], *pdus[38:]]):  # one a second
        now += 1
        flying = boot() if count == 50 else flying
        flying.turn([Packet(Apid.FILES, pdu, b"")])
        flying.transmit()
    assert satellite.events(events.UploadAccepted)
