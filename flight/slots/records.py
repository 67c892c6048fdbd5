"""The boot record: which slot to boot, what each slot holds, and how that came about."""

import struct
import zlib
from dataclasses import astuple, dataclass, replace
from enum import IntEnum

from orbayes.shared.errors import NewerFormatError

IMAGE_MAGIC = b"ORBS"
IMAGE_VERSION = 1
RECORD_BYTES = 4096
HISTORY_LENGTH = 128

_START = struct.Struct("<4sHBBQIIQH")
_HOLDING = struct.Struct("<B8sI8s")
_ENTRY = struct.Struct("<QBBI8s")
_CHECK = struct.Struct("<I")


class Slot(IntEnum):
    FACTORY = 0
    A = 1
    B = 2

    @property
    def label(self) -> str:
        return "factory" if self is Slot.FACTORY else self.name


class State(IntEnum):
    EMPTY = 0
    TRIAL = 1
    GOOD = 2
    FAILED = 3


class Action(IntEnum):
    FLASHED = 0
    INSTALLED = 1
    ROLLED_BACK = 2
    PASSED_TRIAL = 3
    FAILED_TRIAL = 4
    FELL_BACK = 5
    REPAIRED = 6


@dataclass(frozen=True)
class Holding:
    """What a slot holds. The fingerprint is the start of the hash of its seal."""

    state: State = State.EMPTY
    fingerprint: bytes = bytes(8)
    counter: int = 0
    model: bytes = bytes(8)

    @property
    def bootable(self) -> bool:
        return self.state in (State.TRIAL, State.GOOD)


@dataclass(frozen=True)
class Entry:
    """A line of history. `time` is in seconds, by the clock of the computer that wrote it."""

    time: int
    action: Action
    slot: Slot
    counter: int
    model: bytes


@dataclass(frozen=True)
class BootRecord:
    """`counter` and `signed_at` are the highest ever accepted; `attempts` counts unfinished trial runs."""

    copy_bytes: int
    slots: tuple[Holding, ...]
    active: Slot = Slot.FACTORY
    attempts: int = 0
    sequence: int = 0
    counter: int = 0
    signed_at: int = 0
    history: tuple[Entry, ...] = ()

    def holding(self, slot: Slot, holding: Holding) -> "BootRecord":
        return replace(self, slots=(*self.slots[:slot], holding, *self.slots[slot + 1 :]))

    def marking(self, slot: Slot, state: State) -> "BootRecord":
        return self.holding(slot, replace(self.slots[slot], state=state))

    def noting(self, action: Action, slot: Slot, time: float) -> "BootRecord":
        entry = Entry(max(int(time), 0), action, slot, self.slots[slot].counter, self.slots[slot].model)
        return replace(self, history=(*self.history, entry)[-HISTORY_LENGTH:])

    def as_new(self) -> "BootRecord":
        """The record of last resort, which knows only the factory slot and so never changes."""
        return BootRecord(self.copy_bytes, (self.slots[Slot.FACTORY], Holding(), Holding()))


def pack_record(record: BootRecord) -> bytes:
    start = _START.pack(
        IMAGE_MAGIC,
        IMAGE_VERSION,
        record.active,
        record.attempts,
        record.sequence,
        record.copy_bytes,
        record.counter,
        record.signed_at,
        len(record.history),
    )
    slots = b"".join(_HOLDING.pack(*astuple(holding)) for holding in record.slots)
    history = b"".join(_ENTRY.pack(*vars(entry).values()) for entry in record.history)
    body = (start + slots + history).ljust(RECORD_BYTES - _CHECK.size, b"\0")
    return body + _CHECK.pack(zlib.crc32(body))


def unpack_record(raw: bytes, name: str) -> BootRecord | None:
    """None for a record that is torn or damaged."""
    body = raw[: -_CHECK.size]
    if (
        len(raw) != RECORD_BYTES
        or raw[:4] != IMAGE_MAGIC
        or _CHECK.pack(zlib.crc32(body)) != raw[len(body) :]
    ):
        return None
    _, version, active, attempts, sequence, copy_bytes, counter, signed_at, length = _START.unpack_from(body)
    if version > IMAGE_VERSION:
        raise NewerFormatError(name, "satellite image", version, IMAGE_VERSION)
    middle = _START.size + len(Slot) * _HOLDING.size
    try:
        holdings = _HOLDING.iter_unpack(body[_START.size : middle])
        slots = tuple(Holding(State(state), *rest) for state, *rest in holdings)
        entries = _ENTRY.iter_unpack(body[middle : middle + length * _ENTRY.size])
        history = tuple(
            Entry(time, Action(action), Slot(slot), *rest) for time, action, slot, *rest in entries
        )
        return BootRecord(copy_bytes, slots, Slot(active), attempts, sequence, counter, signed_at, history)
    except (ValueError, struct.error):
        return None
