"""The boot record: which slot to boot, what each slot holds, which keys have changed, and the history."""

import io
import struct
import zlib
from dataclasses import astuple, dataclass, replace
from enum import IntEnum
from typing import Any

from orbayes.shared.errors import NewerFormatError

IMAGE_MAGIC = b"ORBS"
IMAGE_VERSION = 3
RECORD_BYTES = 4096
HISTORY_LENGTH = 128
KEY_CHANGE_ROOM = 3700  # bytes, which the history gives up as they are needed
BLOCK_SIZES = tuple(2**power for power in range(12, 25))

_START = struct.Struct("<4sHBBQIIQH")
_STATE = ("active", "attempts", "sequence", "copy_bytes", "counter", "signed_at")  # in the order of _START
_HOLDING = struct.Struct("<B8sI8s")
_ADDED_IN_2 = struct.Struct("<IB")
_LENGTH = struct.Struct("<H")
_COUNT = struct.Struct("<B")
_PLAN_COUNTER = struct.Struct("<8sI")
_ENTRY = struct.Struct("<QBBI8s")
_CHECK = struct.Struct("<I")


class Slot(IntEnum):
    FACTORY = 0
    A = 1
    B = 2

    @property
    def label(self) -> str:
        return "factory" if self is Slot.FACTORY else self.name


class SlotState(IntEnum):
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
    CHANGED_KEYS = 7


@dataclass(frozen=True)
class Holding:
    """What a slot holds. The fingerprint is the start of the hash of its signed header."""

    state: SlotState = SlotState.EMPTY
    fingerprint: bytes = bytes(8)
    counter: int = 0
    model: bytes = bytes(8)

    @property
    def bootable(self) -> bool:
        return self.state in (SlotState.TRIAL, SlotState.GOOD)


@dataclass(frozen=True)
class HistoryLine:
    """A line of history. `time` is in seconds, by the clock of the computer that wrote it.

    For a key change, `counter` is the change's and `model` is the id of the key that signed it.
    """

    time: int
    action: Action
    slot: Slot
    counter: int
    model: bytes


@dataclass(frozen=True)
class BootRecord:
    """`counter` and `signed_at` are the highest ever accepted; `attempts` counts unfinished trial runs.

    Every record and every copy of a slot starts on a multiple of `block_bytes`, so that no two share one.
    `plan_counters` has each signer's id and highest counter, which must outlive the loss of the store.
    """

    slots: tuple[Holding, ...]
    copy_bytes: int
    active: Slot = Slot.FACTORY
    attempts: int = 0
    sequence: int = 0
    counter: int = 0
    signed_at: int = 0
    block_bytes: int = RECORD_BYTES
    key_changes: tuple[bytes, ...] = ()
    plan_counters: tuple[tuple[bytes, int], ...] = ()
    history: tuple[HistoryLine, ...] = ()

    @property
    def boot_order(self) -> list[Slot]:
        return list(dict.fromkeys([self.active, Slot.A, Slot.B, Slot.FACTORY]))

    def holding(self, slot: Slot, holding: Holding) -> "BootRecord":
        return replace(self, slots=(*self.slots[:slot], holding, *self.slots[slot + 1 :]))

    def marking(self, slot: Slot, state: SlotState) -> "BootRecord":
        return self.holding(slot, replace(self.slots[slot], state=state))

    def noting(self, action: Action, slot: Slot, time: float, *about: Any) -> "BootRecord":
        """With one more line of history. It is `about` a counter and an id, by default the slot's."""
        about = about or (self.slots[slot].counter, self.slots[slot].model)
        line = HistoryLine(max(int(time), 0), action, slot, *about)
        return replace(self, history=(*self.history, line)[-HISTORY_LENGTH:])

    def as_new(self) -> "BootRecord":
        """The record of last resort, which knows only the factory slot and the keys, so seldom changes."""
        slots = (self.slots[Slot.FACTORY], Holding(), Holding())
        return BootRecord(slots, self.copy_bytes, block_bytes=self.block_bytes, key_changes=self.key_changes)


def pack_record(record: BootRecord) -> bytes:
    middle = b"".join(_HOLDING.pack(*astuple(holding)) for holding in record.slots)
    middle += _ADDED_IN_2.pack(record.block_bytes, len(record.key_changes))
    middle += b"".join(_LENGTH.pack(len(change)) + change for change in record.key_changes)
    middle += _COUNT.pack(len(record.plan_counters))
    middle += b"".join(_PLAN_COUNTER.pack(*pair) for pair in record.plan_counters)
    entries = record.history[-((RECORD_BYTES - _START.size - len(middle) - _CHECK.size) // _ENTRY.size) :]
    state = (getattr(record, name) for name in _STATE)
    start = _START.pack(IMAGE_MAGIC, IMAGE_VERSION, *state, len(entries))
    history = b"".join(_ENTRY.pack(*vars(entry).values()) for entry in entries)
    body = (start + middle + history).ljust(RECORD_BYTES - _CHECK.size, b"\0")
    return body + _CHECK.pack(zlib.crc32(body))


def unpack_record(raw: bytes, name: str) -> BootRecord | None:
    """None for a record that is torn or damaged."""
    body, check = raw[: RECORD_BYTES - _CHECK.size], raw[RECORD_BYTES - _CHECK.size :]
    if not body.startswith(IMAGE_MAGIC) or _CHECK.pack(zlib.crc32(body)) != check:
        return None
    stream = io.BytesIO(body)

    def take(layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack(stream.read(layout.size))

    _, version, active, attempts, sequence, copy_bytes, counter, signed_at, length = take(_START)
    if version > IMAGE_VERSION:
        raise NewerFormatError(name, "satellite image", version, IMAGE_VERSION)
    try:
        slots = tuple(Holding(SlotState(state), *rest) for state, *rest in (take(_HOLDING) for _ in Slot))
        block_bytes, count = take(_ADDED_IN_2) if version >= 2 else (RECORD_BYTES, 0)
        changes = tuple(stream.read(*take(_LENGTH)) for _ in range(count))
        plans = tuple(take(_PLAN_COUNTER) for _ in range(*take(_COUNT))) if version >= 3 else ()
        entries = (take(_ENTRY) for _ in range(length))
        history = tuple(
            HistoryLine(time, Action(action), Slot(slot), *rest) for time, action, slot, *rest in entries
        )
        state = Slot(active), attempts, sequence, counter, signed_at
        record = BootRecord(slots, copy_bytes, *state, block_bytes, changes, plans, history)
    except (ValueError, struct.error):
        return None
    return record if block_bytes in BLOCK_SIZES and sum(map(len, changes)) <= KEY_CHANGE_ROOM else None
