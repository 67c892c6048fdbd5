import random

import numpy as np
import pytest
from nacl.signing import SigningKey
from spacepackets.ccsds import PacketType

from orbayes.ground.station.signing import sign_model
from orbayes.shared.link import events, messages
from orbayes.shared.link.encoding import encode
from orbayes.shared.link.frames import Apid, FrameReader, FrameWriter
from rigs.tiny_satellite import tiny_cube
from tests.flight.service.driving import SET, restart, send, signed

BAD_COMMANDS = {
    "unsigned": lambda satellite: encode(SET),
    "signature is not that of a trusted key": lambda satellite: signed(satellite, SET, SigningKey(bytes(32))),
    "signature is not": lambda satellite: signed(satellite, SET)[:-1],
    "out of turn": lambda satellite: signed(satellite, SET, ahead=1),
    "Hail is not a command": lambda satellite: signed(satellite, messages.Hail()),
}


@pytest.mark.parametrize("reason", BAD_COMMANDS)
def test_a_bad_command_is_refused_with_its_reason(satellite, reason):
    refusal, status = send(satellite, Apid.COMMAND, BAD_COMMANDS[reason](satellite))
    assert reason in refusal.event.reason
    assert (status.false_alarm_rate, status.commands_refused) == (0, 1)


@pytest.mark.parametrize("reboot", [False, True])
def test_a_recorded_command_cannot_be_replayed(satellite, reboot):
    recorded = signed(satellite, SET)
    assert send(satellite, Apid.COMMAND, recorded)[-1].false_alarm_rate == 0.1
    send(satellite, Apid.COMMAND, signed(satellite, messages.Order.of(settings={"false_alarm_rate": 0.01})))
    if reboot:
        restart(satellite)
    refusal, status = send(satellite, Apid.COMMAND, recorded)
    assert "replayed" in refusal.event.reason
    assert status.false_alarm_rate == 0.01


def test_a_stranger_gets_no_product_and_cannot_fill_the_log(satellite):
    satellite.capture("field", tiny_cube())
    satellite.station = satellite.new_station(SigningKey(bytes(32)))
    for _ in range(10):
        satellite.contact(30)
    assert satellite.station.refused
    assert (satellite.products, satellite.idle.aboard) == ({}, 1)
    assert len(satellite.events(events.CommandRefused)) == 16 < satellite.station.status.commands_refused


def test_a_product_is_deleted_only_for_a_signed_receipt_of_its_own_bytes(satellite):
    satellite.capture("field", tiny_cube())
    satellite.contact(until=lambda: satellite.products)
    [(name, content)] = satellite.products.items()
    satellite.up.arrivals(np.inf)
    restart(satellite)
    right, wrong = (messages.Acknowledge((messages.receipt(name, c),), 0) for c in (content, content[:-1]))
    send(satellite, Apid.COMMAND, signed(satellite, right, SigningKey(bytes(32))))
    send(satellite, Apid.COMMAND, signed(satellite, wrong))
    assert satellite.idle.aboard == 1
    send(satellite, Apid.COMMAND, signed(satellite, right))
    assert satellite.idle.aboard == 0


def test_a_product_that_the_ground_failed_to_store_comes_down_again(satellite):
    class FullDisk(dict):
        def __setitem__(self, name, content):
            raise OSError("No space left")

    satellite.capture("field", tiny_cube())
    satellite.products = FullDisk()
    satellite.station = satellite.new_station()
    with pytest.raises(OSError, match="No space"):
        satellite.contact(60)
    satellite.products = {}
    satellite.station = satellite.new_station()
    satellite.contact()
    assert list(satellite.products) == ["00000001-field.orbp"]


def test_the_satellite_is_silent_outside_a_pass(satellite):
    satellite.capture("field", tiny_cube(size=96))
    satellite.contact(3)
    satellite.run(satellite.now + 5000)
    [window] = satellite.passes
    assert len(satellite.down.transmissions) > 2
    assert all(window.start <= sent.start < sent.end <= window.end for sent in satellite.down.transmissions)


def test_mangled_packets_with_good_checksums_stop_nothing(satellite, new):
    satellite.capture("field", tiny_cube(size=48))
    satellite.station.upload(sign_model(new, satellite.key, 1))
    noise, writer = random.Random(0), FrameWriter(PacketType.TC)
    satellite.contact(until=lambda: not satellite.station.uploads)
    recorded = FrameReader().feed(b"".join(satellite.uplinked))
    for _ in range(1500):
        packet = noise.choice(recorded)
        data = bytearray(packet.data)
        for _ in range(noise.randrange(3)):
            data[noise.randrange(min(len(data), 32))] = noise.randrange(256)
        satellite.tick(writer.frame(packet.apid, bytes(data[: noise.choice([9, 999])])))
        satellite.run(satellite.now + 0.01)
    satellite.contact()
    assert not satellite.station.busy
    assert (satellite.station.status.model, list(satellite.products)) == (new.id, ["00000001-field.orbp"])
