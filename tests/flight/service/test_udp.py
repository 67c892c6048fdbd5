"""The real service behind a platform's radio, on loopback."""

import json
import random
import select
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from spacepackets.ccsds import PacketType
from spacepackets.cfdp import ConditionCode, DeliveryCode, DirectiveType, FileStatus
from spacepackets.cfdp.pdu import AckPdu, FinishedParams, FinishedPdu, MetadataPdu, NakPdu, TransactionStatus

from orbayes.flight import read_raw
from orbayes.flight.commands import main as flight
from orbayes.flight.service.telemetry import MOST_UNSIGNED_EVENTS
from orbayes.ground.commands import main as ground
from orbayes.ground.station.contact import event_as_json
from orbayes.ground.station.signing import sign_model, sign_plan
from orbayes.ground.station.station import Station
from orbayes.shared.formats.plan_tables import parse_plan
from orbayes.shared.link import events, messages, test_channel
from orbayes.shared.link.cfdp.pdus import parse_pdu
from orbayes.shared.link.datagrams import parse_datagram
from orbayes.shared.link.encoding import decode, encode
from orbayes.shared.link.endpoint import Endpoint
from orbayes.shared.link.frames import Apid, FrameWriter, packet_in
from orbayes.shared.link.settings import USUAL_LINK
from rigs.loopback import (
    HOST,
    Board,
    LossyRelay,
    bound_socket,
    eventually,
    free_port,
    peak_resident_bytes,
)
from rigs.tiny_satellite import UHF, tiny_cube


@pytest.fixture
def board(tmp_path, old):
    return Board(tmp_path, old)


def datagram(apid, data):
    return packet_in(FrameWriter(PacketType.TC).frame(apid, data))


class Peer:
    """A bare socket where the ground would be."""

    def __init__(self):
        self.socket, self.satellite = bound_socket(), (HOST, free_port())
        self.socket.settimeout(60)
        self.port = self.socket.getsockname()[1]
        self.options = f"--udp {HOST}:{self.satellite[1]} --peer {HOST}:{self.port}"
        self.heard, self._tag = [], 0

    def send(self, *datagrams):
        for one in datagrams:
            self.socket.sendto(one, self.satellite)

    def wait_for(self, is_wanted):
        while True:
            packet = parse_datagram(self.socket.recv(2**16))
            self.heard.append(
                decode(packet.data) if packet.apid == Apid.TELEMETRY else parse_pdu(packet.data)
            )
            if is_wanted(self.heard[-1]):
                return self.heard[-1]

    def status(self):
        """It comes after all that was sent before has been handled."""
        self._tag += 1
        self.send(datagram(Apid.HAIL, encode(messages.Hail(self._tag))))
        return self.wait_for(lambda one: isinstance(one, messages.Status) and one.tag == self._tag)


@pytest.fixture
def peer():
    with (made := Peer()).socket:
        yield made


def contact(board, own, other, options=""):
    line = f"contact --udp {HOST}:{own} --peer {HOST}:{other} --latency 10ms --duration 4min --json {options}"
    places = ["--key", board.folder / "mission.key", "--out", board.folder / "down"]
    result = CliRunner().invoke(ground, [*line.split(), *places], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def unacknowledged(content):
    end = Endpoint(USUAL_LINK, on_ground=True, largest_file=0)
    return [datagram(Apid.FILES, pdu) for pdu in end.sender.unacknowledged("upload", content)]


def test_with_no_station_attached_captures_are_classified(board):
    with board.serving():
        board.capture("field", tiny_cube())
        eventually(lambda: board.has_said("Product 1, field, is ready"))
    assert board.log.read_text().isascii(), "it wrote packets that nobody reads"


def test_status_events_and_products_go_unasked_to_the_peer_and_to_no_other(board, peer, new):
    board.capture("field", tiny_cube())
    with (
        board.serving(peer.options),
        bound_socket() as neighbour,
        socket.socket(type=socket.SOCK_DGRAM) as stranger,
    ):
        peer.wait_for(lambda one: getattr(one, "dest_file_name", "") == "00000001-field.orbp")
        assert {events.Booted, events.ProductReady} <= {
            type(getattr(one, "event", None)) for one in peer.heard
        }
        assert any(isinstance(one, messages.Status) for one in peer.heard)

        stranger.bind(("127.0.0.2", 0))
        for one in unacknowledged(sign_model(new, board.key, 1)):
            stranger.sendto(one, peer.satellite)
        assert peer.status().counter == 0
        for one in unacknowledged(sign_model(new, board.key, 1)):
            neighbour.sendto(one, peer.satellite)  # the peer's host, from another port
        assert peer.status().model == new.id
        assert select.select([neighbour, stranger], [], [], 0)[0] == []
        with socket.socket(type=socket.SOCK_DGRAM) as beside:
            beside.bind(("127.0.0.2", peer.satellite[1]))  # free, as only the given address was bound


def test_contact_attaches_to_a_running_service_over_a_lossy_link_and_leaves_it_running(board, new):
    own = "--apids 10,11,12,13 --ground-entity 21 --satellite-entity 300"
    (upload := board.folder / "new.upload").write_bytes(sign_model(new, board.key, 1))
    with (
        LossyRelay(port := free_port(), loss=0.1) as relay,
        board.serving(f"--udp {HOST}:{port} --peer {HOST}:{relay.space_port} {own} --checksum crc32"),
    ):
        for number, options in ((1, f"--send {upload}"), (2, "")):
            board.capture(f"c{number}", tiny_cube(size=96))
            eventually(lambda number=number: board.has_said(f"Product {number}"))
            done = contact(board, 0, relay.ground_port, f"{own} {options}")
            assert [name[-16:] for name in done["products"]] == [f"0000000{number}-c{number}.orbp"]
            assert (done["finished"], done["status"]["products"], done["status"]["model"]) == (
                True,
                0,
                new.id,
            )


def test_a_large_file_goes_down_without_being_held_in_memory(board):
    cube = np.random.default_rng(0).integers(0, 2**16, (1024, 1024, 8), np.uint16)
    (plan := board.folder / "plan").write_bytes(
        sign_plan(parse_plan({"fetch": [{"capture": 1}]}), board.key, 1)
    )
    ground_port, port = free_port(), free_port()
    with board.serving(f"--udp {HOST}:{port} --peer {HOST}:{ground_port} --downlink-rate 20kB/s") as process:
        board.capture("noise", cube)
        eventually(lambda: board.has_said("Product 1"))
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # the peak starts again from now
        before = peak_resident_bytes(process)
        done = contact(board, ground_port, port, f"--send {plan} --downlink-rate 80Mbit/s")
        assert peak_resident_bytes(process) - before < cube.nbytes / 4
    [fetched] = (name for name in done["products"] if name.endswith(".ccsds123"))
    assert np.array_equal(read_raw(fetched).cube, cube)
    assert not list((board.folder / "down").glob(".*"))


def damaged(packets, noise):
    """A packet of which at least one byte of the data differs, or else random bytes."""
    if noise.random() < 0.15:
        return noise.randbytes(noise.choice([0, 3, 6, 7, 40, 1400]))
    packet = noise.choice(packets)
    apid, data = packet.apid, bytearray(packet.data)
    if noise.random() < 0.1:
        return datagram(noise.randrange(8), noise.randbytes(noise.randrange(1, 200)))
    for at in noise.sample(
        range(span := min(len(data), noise.choice([20, 40, 1000]))), min(span, noise.randint(1, 3))
    ):
        data[at] ^= noise.choice([1 << noise.randrange(8), noise.randrange(1, 256)])
    whole = datagram(apid, bytes(data[: noise.choice([noise.randint(1, len(data)), *[None] * 5])]))
    return whole if noise.random() < 0.95 else whole[:-1]


def stored(board):
    """All but the catalogue, which has the log, and the progress of transfers."""
    paths = [board.folder / "sat.img", *(board.folder / "store").rglob("*")]
    return {
        path: path.read_bytes()
        for path in paths
        if path.is_file() and path.name not in ("catalogue", "memory", "unfinished")
    }


def replies_about(transaction):
    """The PDUs with which a receiver of the satellite's file would answer."""
    header = transaction.pdu_header.pdu_conf
    finished = FinishedParams(ConditionCode.NO_ERROR, DeliveryCode.DATA_COMPLETE, FileStatus.FILE_RETAINED)
    ack = AckPdu(header, DirectiveType.EOF_PDU, ConditionCode.NO_ERROR, TransactionStatus.ACTIVE)
    return [NakPdu(header, 0, 999, [(0, 0), (0, 999)]), FinishedPdu(header, finished), ack]


def test_100_000_damaged_or_random_packets_change_no_state_and_stop_nothing(board, peer, new):
    board.capture("field", tiny_cube())
    with board.serving(f"{peer.options} --downlink-rate 1Gbit/s"):
        going_down = peer.wait_for(lambda one: isinstance(one, MetadataPdu))
        status, before, noise = peer.status(), stored(board), random.Random(0)
        product = next((board.folder / "store/products").iterdir()).read_bytes()
        commands = [
            messages.OpenPass(60, UHF),
            messages.Acknowledge((messages.receipt("00000001", product),), status.newest_event),
            messages.Order.of(settings={"false_alarm_rate": 0.1}),
            messages.Order.of(delete=1),
        ]
        uploads = [
            sign_model(new, board.key, 1),
            sign_plan(parse_plan({"fetch": [{"capture": 1}]}), board.key, 1),
        ]
        # Their last bytes are wrong, as damage to a PDU's header alone would leave an upload that is good.
        class_1 = [one for upload in uploads for one in unacknowledged(upload[:-1] + bytes([upload[-1] ^ 1]))]
        class_2 = [one[:6] + bytes([one[6] & ~4]) + one[7:] for one in class_1]
        originals = [
            *(
                datagram(Apid.COMMAND, messages.sign_command(one, board.key, status.session, 0))
                for one in commands
            ),
            *(datagram(Apid.FILES, bytes(one.pack())) for one in replies_about(going_down)),
            datagram(Apid.HAIL, encode(messages.Hail(2**31, 1, 7))),
            datagram(Apid.TEST, encode(test_channel.FlipBit("image", 0))),
        ]
        packets = [parse_datagram(one) for one in originals + class_1 + class_2]
        for _ in range(2000):
            peer.send(*(damaged(packets, noise) for _ in range(50)), *noise.choice([[], class_1, class_2]))
            after = peer.status()
            del peer.heard[20_000:]
        assert stored(board) == before
        counters = ("tag", "commands_refused", "packets_ignored", "newest_event", "time")
        assert replace(after, **{name: getattr(status, name) for name in counters}) == status
        assert after.newest_event - status.newest_event == MOST_UNSIGNED_EVENTS
        assert min(after.commands_refused, after.packets_ignored) > 10_000
        reported = {type(one.event) for one in peer.heard if isinstance(one, events.Logged)}
        assert {events.CommandRefused, events.UploadRefused, events.TransferFailed} <= reported

        peer.socket.close()
        (upload := board.folder / "new.upload").write_bytes(uploads[0])
        done = contact(board, peer.port, peer.satellite[1], f"--send {upload}")
    assert (done["upload"], done["status"]["products"]) == ("accepted", 0)
    assert (board.folder / "down/00000001-field.orbp").read_bytes() == product


def test_damaged_packets_do_not_stop_the_station(satellite):
    satellite.capture("field", tiny_cube(size=48))
    packets, tick = [], satellite.tick
    satellite.tick = lambda data=b"": packets.extend(tick(data))
    satellite.contact()
    heard, noise = [], random.Random(0)
    station = Station(satellite.key, UHF, lambda *_: None, lambda e: heard.append(event_as_json(e)))
    station.begin_pass(0, 1e9)
    station.receive(packets[0], 0)
    for now in range(5000):
        station.receive(parse_datagram(damaged(packets, noise)), now)
        station.transmit(now)
    assert len(heard) > len(satellite.log)


@pytest.mark.parametrize(
    ("options", "status", "reason"),
    [
        ("--udp 127.0.0.1:{free}", 2, "go together"),
        ("--peer 127.0.0.1:{free}", 2, "go together"),
        ("--udp {free} --peer 127.0.0.1:{taken}", 2, "not a host and a port"),
        ("--udp :{free} --peer 127.0.0.1:{taken}", 2, "not a host and a port"),
        ("--udp 127.0.0.1:65536 --peer 127.0.0.1:{taken}", 2, "not a host and a port"),
        ("--udp 127.0.0.1:{free} --peer 127.0.0.1:{taken} --simulated", 2, "neither"),
        ("--udp 127.0.0.1:{taken} --peer 127.0.0.1:{free}", 1, "in use"),
        ("--udp 127.0.0.1:{free} --peer 127.0.0.1:{free}", 1, "Both ends have the address"),
        ("--udp 127.0.0.1:{free} --peer [::1]:{taken}", 1, "both IPv6"),
        ("--ground-entity 2", 1, "two different ids"),
        ("--downlink-rate 1Mbit/s", 2, "need --udp"),
    ],
)
def test_a_link_that_cannot_work_is_refused_with_the_reason(
    board, peer, monkeypatch, options, status, reason
):
    monkeypatch.chdir(board.folder)
    line = f"serve --image sat.img --trust mission.pub --store store {options}"
    result = CliRunner().invoke(flight, line.format(free=free_port(), taken=peer.port).split())
    assert (result.exit_code, reason in result.stderr) == (status, True), result.output
