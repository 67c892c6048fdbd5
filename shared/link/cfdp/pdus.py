"""PDUs to and from bytes, by spacepackets."""

from binascii import crc_hqx
from collections import deque
from dataclasses import dataclass
from typing import Any

from spacepackets.cfdp import (
    ChecksumType,
    ConditionCode,
    DirectiveType,
    EntityIdTlv,
    LargeFileFlag,
    PduConfig,
    TransmissionMode,
)
from spacepackets.cfdp.pdu import EofPdu, MetadataPdu, PduHeader
from spacepackets.cfdp.pdu.helper import PduFactory
from spacepackets.util import ByteFieldU32, UnsignedByteField

from orbayes.shared.link.cfdp.checksums import CHECKSUMS

CRC_BYTES = 2
_CRC_FLAG, _CHECKSUM_BITS = 0x02, 0x0F
_MOST_REPLIES = 32
_METADATA = DirectiveType.METADATA_PDU


@dataclass(frozen=True)
class Route:
    """The entity ids of this end and of its peer, and the checksum of the files that this end sends."""

    own: int
    peer: int
    checksum: ChecksumType

    def header(self, transaction: int, size: int, mode: TransmissionMode) -> PduConfig:
        """For a file of `size` bytes that this end sends."""
        width = 2 if max(self.own, self.peer) < 2**16 else 4
        own, peer = UnsignedByteField(self.own, width), UnsignedByteField(self.peer, width)
        return PduConfig(own, peer, ByteFieldU32(transaction), mode, LargeFileFlag(size >= 2**32))


def parse_pdu(data: bytes) -> Any:
    """The PDU in `data`, or None if there is none. `number_bytes` is its transaction number's width."""
    try:
        data, number_bytes = _plain(data), (data[3] & 7) + 1
        pdu = PduFactory.from_raw(_with_known_checksum(data))
        pdu.number_bytes = number_bytes
        if isinstance(pdu, EofPdu):  # spacepackets 0.32 does not shift it
            pdu.condition_code = ConditionCode(pdu.condition_code >> 4)
        elif isinstance(pdu, MetadataPdu):
            _ = pdu.dest_file_name  # raises if it is not UTF-8
    except Exception:  # the library's complaints about bad PDUs share no base
        return None
    return pdu if pdu is not None and pdu.packet_len == len(data) else None


def with_crc(pdu: bytes) -> bytes:
    flagged = bytes([pdu[0] | _CRC_FLAG]) + (int.from_bytes(pdu[1:3]) + CRC_BYTES).to_bytes(2) + pdu[3:]
    return flagged + crc_hqx(flagged, 0xFFFF).to_bytes(CRC_BYTES)


def cancelling_eof(header: PduConfig) -> EofPdu:
    cancelled_by = EntityIdTlv(header.source_entity_id.as_bytes)
    return EofPdu(header, 0, 0, cancelled_by, ConditionCode.CANCEL_REQUEST_RECEIVED)


class Replies:
    """PDUs waiting for the radio, in order. One that is asked for again while it waits is sent once."""

    def __init__(self) -> None:
        self._waiting: deque[bytes] = deque(maxlen=_MOST_REPLIES)

    def add(self, pdu: Any) -> None:
        if (data := bytes(pdu.pack())) not in self._waiting:
            self._waiting.append(data)

    def take(self) -> bytes | None:
        return self._waiting.popleft() if self._waiting else None


def _plain(pdu: bytes) -> bytes:
    """Without its CRC, and with ids and numbers of 1, 2, 4 or 8 bytes, as spacepackets needs them."""
    if pdu[0] & _CRC_FLAG:
        if crc_hqx(pdu, 0xFFFF):
            raise ValueError
        length = int.from_bytes(pdu[1:3]) - CRC_BYTES
        pdu = bytes([pdu[0] ^ _CRC_FLAG]) + length.to_bytes(2) + pdu[3:-CRC_BYTES]
    at, header = 4, b""
    widths = [(pdu[3] >> shift & 7) + 1 for shift in (4, 0, 4)]
    ids, number, _ = wider = [1 << (width - 1).bit_length() for width in widths]
    for width, wide in zip(widths, wider, strict=True):
        at, header = at + width, header + bytes(wide - width) + pdu[at : at + width]
    return pdu[:3] + bytes([pdu[3] & 0x88 | ids - 1 << 4 | number - 1]) + header + pdu[at:]


def _with_known_checksum(data: bytes) -> bytes:
    """Metadata with a checksum that spacepackets cannot name must still be read, so as to be refused."""
    if not PduFactory.is_file_directive(data) or PduFactory.pdu_directive_type(data) != _METADATA:
        return data
    at = PduHeader.header_len_from_raw(data) + 1
    if data[at] & _CHECKSUM_BITS in CHECKSUMS.values():
        return data
    return data[:at] + bytes([data[at] & ~_CHECKSUM_BITS | ChecksumType.CRC_32_PROXIMITY_1]) + data[at + 1 :]
