"""The test APID: time, captures and faults from a harness. Only ``serve --simulated`` accepts it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from spacepackets.ccsds.spacepacket import PacketType

from orbayes.shared.link.encoding import Message, encode
from orbayes.shared.link.events import Logged
from orbayes.shared.link.frames import Apid, FrameWriter

_PIECE_BYTES = 60_000


class Tick(Message, code=16):
    """Everything sent since the last tick happens at `now`, in seconds. The answer ends with `Idle`."""

    now: float


class Idle(Message, code=17):
    """Nothing will happen on board before `until`, which may be infinite, unless a packet arrives.

    `aboard` counts the captures whose products the ground has yet to acknowledge. `worker_bytes` is the
    most that a worker has added to the resident memory.
    """

    until: float
    aboard: int = 0
    stored_bytes: int = 0
    worker_bytes: int = 0


class CapturePiece(Message, code=18):
    """Part of a file that the camera writes into the inbox."""

    name: str
    offset: int
    data: bytes
    last: bool


class FlipBit(Message, code=19):
    """Flips a bit, counted modulo the size, of the model in ``memory``, the ``image`` or the ``store``."""

    place: str
    bit: int


class CutPower(Message, code=20):
    """Loses all that is in memory and boots again: at once, in a write to the image, or in the next job."""

    after_writes: int = 0
    in_job: bool = False


class KillWorker(Message, code=21):
    """Kills the next job's worker."""


def frame(message: Message) -> bytes:
    packet_type = PacketType.TM if isinstance(message, Idle | Logged) else PacketType.TC
    return FrameWriter(packet_type).frame(Apid.TEST, encode(message))


def capture_frames(paths: Sequence[Path], name: str | None = None) -> Iterator[bytes]:
    """Frames that deliver a ``.npy`` file, or a raw file and then its header, under `name` if given."""
    for path in paths:
        size = path.stat().st_size
        target = name + path.suffix if name else path.name
        with path.open("rb") as file:
            for offset in range(0, max(size, 1), _PIECE_BYTES):
                last = offset + _PIECE_BYTES >= size
                yield frame(CapturePiece(target, offset, file.read(_PIECE_BYTES), last))
