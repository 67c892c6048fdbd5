"""The redundancy of a satellite image: three boot records, then three slots of two copies each.

Each starts on an erase block of its own, and no write ever touches the only good copy of anything that the
boot record points to.
"""

import errno
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from orbayes.flight.slots.records import (
    BLOCK_SIZES,
    RECORD_BYTES,
    Action,
    BootRecord,
    Holding,
    Slot,
    SlotState,
    pack_record,
    unpack_record,
)
from orbayes.flight.slots.storage import Storage
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.upload import HEADER_BYTES, read_header
from orbayes.shared.units import format_size

_FACTORY_RECORD = 0
_RECORDS = 3
COPIES = 2
_MOST_DIFFERENCES = 10
_MOST_BYTES_HASHED = 2**28


@dataclass(frozen=True)
class Damage:
    """A copy that differs from what belongs at `offset`. `content` is None if no good copy is left."""

    place: str
    slot: Slot | None
    offset: int
    content: bytes | None


def image_bytes(copy_bytes: int, block_bytes: int) -> int:
    return _RECORDS * block_bytes + len(Slot) * COPIES * _in_whole_blocks(copy_bytes, block_bytes)


def holding_for(signed: bytes, state: SlotState) -> Holding:
    header = read_header(signed, None)
    return Holding(state, _fingerprint(signed), header.counter, header.content_id)


def find_record(storage: Storage) -> BootRecord | None:
    """The newest intact boot record. The first that is found tells where the others lie."""

    def record_at(offset: int) -> BootRecord | None:
        record = unpack_record(_read(storage, offset, RECORD_BYTES), storage.name)
        return record if record and offset in _record_offsets(record) else None

    first = next(filter(None, map(record_at, (0, *BLOCK_SIZES, 2 * BLOCK_SIZES[-1]))), None)
    if first is None:
        return None
    records = filter(None, map(record_at, _record_offsets(first)))
    return max(records, key=lambda record: record.sequence, default=first)


def format_image(storage: Storage, signed: bytes, copy_bytes: int, block_bytes: int, time: float) -> None:
    """Make a new image whose factory slot holds `signed`: a signed header followed by its model."""
    slots = (holding_for(signed, SlotState.GOOD), Holding(), Holding())
    record = BootRecord(slots, copy_bytes, block_bytes=block_bytes)
    storage.write(0, bytes(_RECORDS * block_bytes))
    for slot in Slot:
        for offset in _copy_offsets(record, slot):  # in full: a file with holes takes no model on a full disk
            storage.write(offset, (signed if slot is Slot.FACTORY else b"").ljust(copy_bytes, b"\0"))
    storage.write(_FACTORY_RECORD, pack_record(record))
    first = replace(record, signed_at=read_header(signed, None).signed_at)
    SatelliteImage(storage).commit(first.noting(Action.FLASHED, Slot.FACTORY, time))


class SatelliteImage:
    def __init__(self, storage: Storage) -> None:
        record = find_record(storage)
        if record is None:
            raise OrbayesError(
                f"{storage.name} has no intact boot record, so it is not a satellite image. "
                "Check the path. To erase this file and make an image of it, use: orbayes flash --overwrite"
            )
        if storage.size < (size := image_bytes(record.copy_bytes, record.block_bytes)):
            raise OrbayesError(
                f"{storage.name} is truncated, to {storage.size:,} of {size:,} bytes. Copy it again."
            )
        self.storage = storage
        self.record = record

    @property
    def capacity(self) -> int:
        """The size of the largest model that a slot takes."""
        return self.record.copy_bytes - HEADER_BYTES

    @property
    def hazard(self) -> str | None:
        """Why the image is never written to on this device, if it is not."""
        if self.record.block_bytes % self.storage.erase_bytes == 0:
            return None
        return (
            f"{self.storage.name} erases {format_size(self.storage.erase_bytes)} at a time, but its image is "
            f"laid out for {format_size(self.record.block_bytes)}, so a power cut during any write could "
            "leave nothing to boot. It is read-only until orbayes flash --overwrite lays it out afresh"
        )

    def write(self, offset: int, data: bytes) -> None:
        """Write and read back. Raises `OSError` if the image must not be written to, or is worn out."""
        if self.hazard:
            raise OSError(errno.EROFS, self.hazard)
        self.storage.write(offset, data)
        if _read(self.storage, offset, len(data)) != data:
            raise OSError(errno.EIO, "The storage did not keep what was written")

    def commit(self, record: BootRecord) -> None:
        """Replace the boot record. A cut at any point leaves the old one or the new one."""
        record = replace(record, sequence=self.record.sequence + 1)
        current, live = pack_record(self.record), _record_offsets(record)[1:]
        first, second = sorted(live, key=lambda at: self._holds(at, current))
        self.write(first, pack_record(record))  # a damaged one, if there is one
        previous, self.record = self.record, record
        with suppress(OSError):  # the change has been made; the next check reports what is left undone
            self.write(second, pack_record(record))
            if record.as_new() != previous.as_new():
                self.write(_FACTORY_RECORD, pack_record(record.as_new()))

    def headers(self) -> list[bytes]:
        """Whatever lies at the start of every copy, known to the boot record or not."""
        return [
            _read(self.storage, at, HEADER_BYTES) for slot in Slot for at in _copy_offsets(self.record, slot)
        ]

    def read_copies(self, slot: Slot) -> list[bytes | None]:
        """Each copy's header and model, or None where it is not what the boot record names."""
        return [self._piece_together(slot, offset) for offset in _copy_offsets(self.record, slot)]

    def read_slot(self, slot: Slot) -> bytes | None:
        """The slot's header and model, from an intact copy or else pieced together from both."""
        intact = next(filter(None, self.read_copies(slot)), None)
        return intact or self._piece_together(slot, *_copy_offsets(self.record, slot))

    def write_slot(self, slot: Slot, signed: bytes) -> None:
        """Fill a slot that the boot record calls empty."""
        assert self.record.slots[slot].state is SlotState.EMPTY
        for offset in _copy_offsets(self.record, slot):
            self.write(offset, signed)

    def find_damage(self, in_memory: bytes = b"") -> Iterator[Damage]:
        """Every bad copy of a record or bootable slot. `in_memory` is a sound copy of one slot."""
        for number, offset in enumerate(_record_offsets(self.record)):
            content = pack_record(self.record.as_new() if offset == _FACTORY_RECORD else self.record)
            if not self._holds(offset, content):
                yield Damage(f"boot record {number}", None, offset, content)
        for slot, holding in zip(Slot, self.record.slots, strict=True):
            for number, offset in enumerate(_copy_offsets(self.record, slot), 1):
                if holding.bootable and not self._piece_together(slot, offset):
                    spare = in_memory if _fingerprint(in_memory) == holding.fingerprint else None
                    good = self.read_slot(slot) or spare
                    yield Damage(f"copy {number} of slot {slot.label}", slot, offset, good)

    def _holds(self, offset: int, packed: bytes) -> bool:
        """Whether that record lies there, in this version or an earlier one."""
        raw = _read(self.storage, offset, RECORD_BYTES)
        return raw == packed or (
            (found := unpack_record(raw, self.storage.name)) is not None and pack_record(found) == packed
        )

    def _piece_together(self, slot: Slot, *offsets: int) -> bytes | None:
        """What the record names, from one copy or two. The hashes tell which of their bytes are right."""
        fingerprint = self.record.slots[slot].fingerprint
        headers = _mixtures([_read(self.storage, at, HEADER_BYTES) for at in offsets])
        start = next((raw for raw in headers if _fingerprint(raw) == fingerprint), None)
        if start is None:
            return None
        header = read_header(start, None)
        size = min(header.content_bytes, self.capacity)
        models = _mixtures([_read(self.storage, at + HEADER_BYTES, size) for at in offsets])
        return next((start + model for model in models if header.vouches_for(model)), None)


def _mixtures(copies: list[bytes]) -> Iterator[bytes]:
    """Every way to choose between the copies where they differ, if there are few enough to try."""
    first, second = copies[0], copies[-1]
    if len(first) != len(second):
        return
    mixture, other = np.frombuffer(first, np.uint8).copy(), np.frombuffer(second, np.uint8)
    places = np.flatnonzero(mixture != other)
    if len(places) <= _MOST_DIFFERENCES and len(first) << len(places) <= _MOST_BYTES_HASHED:
        for choice in product(*zip(mixture[places], other[places], strict=True)):
            mixture[places] = choice
            yield mixture.tobytes()


def _fingerprint(signed: bytes) -> bytes:
    return hashlib.sha256(signed[:HEADER_BYTES]).digest()[:8]


def _copy_offsets(record: BootRecord, slot: Slot) -> list[int]:
    stride = _in_whole_blocks(record.copy_bytes, record.block_bytes)
    return [_RECORDS * record.block_bytes + (slot * COPIES + copy) * stride for copy in range(COPIES)]


def _record_offsets(record: BootRecord) -> list[int]:
    return [number * record.block_bytes for number in range(_RECORDS)]


def _in_whole_blocks(size: int, block_bytes: int) -> int:
    return size + -size % block_bytes


def _read(storage: Storage, offset: int, count: int) -> bytes:
    try:
        return storage.read(offset, count)
    except OSError:  # a bad sector is damage like any other
        return b""
