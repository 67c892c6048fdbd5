"""Bare space packets over UDP, one in each datagram."""

import re
import select
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from spacepackets.ccsds.spacepacket import CCSDS_HEADER_LEN, SequenceFlags, SpacePacketHeader

from orbayes.shared.errors import OrbayesError
from orbayes.shared.link.frames import Packet, packet_in

Address = tuple[str, int]

NO_APID = -1
_LARGEST_DATAGRAM = 2**16
_MOST_AT_ONCE = 64  # so that a flood cannot keep an end from its other work
_BUFFER_BYTES = 2**22


def parse_address(text: str) -> Address:
    """The host and port in text such as ``127.0.0.1:10025`` or ``[::1]:10025``."""
    match = re.fullmatch(r"\s*(?:\[([^\]\s]+)\]|([^:\s]+)):([0-9]{1,5})\s*", text)
    if not match or int(match[3]) >= 2**16:
        raise OrbayesError(f"{text!r} is not a host and a port. Give both, as in 127.0.0.1:10025.")
    return match[1] or match[2], int(match[3])


def parse_datagram(datagram: bytes) -> Packet:
    """A datagram that is not one whole space packet without a secondary header gets `NO_APID`."""
    if len(datagram) > CCSDS_HEADER_LEN:
        header = SpacePacketHeader.unpack(datagram)
        is_plain = not (header.ccsds_version or header.sec_header_flag)
        if is_plain and header.seq_flags == SequenceFlags.UNSEGMENTED and header.packet_len == len(datagram):
            return Packet(header.apid, datagram[CCSDS_HEADER_LEN:], datagram)
    return Packet(NO_APID, b"", datagram)


class Datagrams:
    """Sends only to `peer`, and hears only its host, since control centres send from ports of their own.

    If the peer's port is 0, it is the port from which that host last sent a packet.
    """

    def __init__(self, port: socket.socket, peer: tuple[Any, ...]) -> None:
        self._port, self._peer, self._follows_peer = port, peer, peer[1] == 0

    @property
    def congested(self) -> bool:
        """Until the peer's port is known, what is to be sent had better wait."""
        return not self._peer[1]

    def send(self, frames: Sequence[bytes]) -> None:
        for frame in frames:
            with suppress(OSError):  # a network that is down or full loses packets, as a radio does
                self._port.sendto(packet_in(frame), self._peer)

    def packets(self, timeout: float, bells: Sequence[int] = ()) -> list[Packet]:
        packets = []
        if select.select([self._port.fileno(), *bells], [], [], max(timeout, 0))[0]:
            with suppress(OSError):  # all have been read
                for _ in range(_MOST_AT_ONCE):
                    datagram, sender = self._port.recvfrom(_LARGEST_DATAGRAM)
                    if sender[0] == self._peer[0]:
                        packets.append(parse_datagram(datagram))
                        if self._follows_peer and packets[-1].apid != NO_APID:
                            self._peer = sender
        return packets


@contextmanager
def open_datagrams(own: Address, peer: Address) -> Iterator[Datagrams]:
    """Bind the address `own`. Raises `OrbayesError` if that is taken, or if either host is unknown."""
    family, own_address = _resolve(own, socket.AF_UNSPEC)
    _, peer_address = _resolve(peer, family)
    if own_address == peer_address:
        raise OrbayesError(f"Both ends have the address {own[0]}:{own[1]}. Give the peer another.")
    with socket.socket(family, socket.SOCK_DGRAM) as port:
        try:
            port.bind(own_address)
        except OSError as error:
            raise OrbayesError(
                f"Cannot listen on {own[0]}:{own[1]}: {error.strerror}. "
                "Give --udp an address of this machine with a free port."
            ) from error
        port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        port.setblocking(False)
        yield Datagrams(port, peer_address)


def _resolve(address: Address, family: int) -> tuple[int, tuple[Any, ...]]:
    try:
        found = socket.getaddrinfo(*address, family, socket.SOCK_DGRAM)
    except (socket.gaierror, UnicodeError) as error:
        raise OrbayesError(
            f"Cannot use the host {address[0]}: {error}. Check it, and give both ends IPv4 or both IPv6."
        ) from error
    found_family, *_, found_address = min(found, key=lambda one: one[0] != socket.AF_INET)
    return found_family, found_address
