"""The service under a harness, which owns the clock, the camera and the faults."""

import math
import signal
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from orbayes.flight.service.service import Service
from orbayes.flight.service.settings import Clock, Settings
from orbayes.flight.slots.storage import FileStorage
from orbayes.flight.worker import Worker
from orbayes.shared.errors import OrbayesError
from orbayes.shared.link import test_channel
from orbayes.shared.link.encoding import Message, decode
from orbayes.shared.link.frames import Apid, FrameReader, Packet
from orbayes.shared.link.settings import USUAL_LINK, LinkSettings
from orbayes.shared.link.streams import Stream


class _PowerCut(BaseException):
    """Not an `Exception`, so that nothing on board can handle it."""


class _FailingStorage(FileStorage):
    writes_left = math.inf

    def write(self, offset: int, data: bytes) -> None:
        self.writes_left -= 1
        if self.writes_left > 0:
            return super().write(offset, data)
        self.writes_left = math.inf
        super().write(offset, data[: len(data) // 2])
        raise _PowerCut


class Simulation:
    """A satellite as a function of the bytes sent to it. It boots on its first tick.

    Its clock reads `clock_error` more than the harness's. `settle` is as for `Inbox`.
    """

    def __init__(self, settings: Settings, link: LinkSettings = USUAL_LINK, settle: float = 0) -> None:
        self._settings, self._link, self._settle = settings, link, settle
        self._storage = _FailingStorage(settings.image)
        self._reader = FrameReader()
        self._service: Service | None = None
        self._now = self.clock_error = 0.0
        self._job_fault: Message | None = None
        self._worker_bytes = 0
        self._waiting: list[Packet | Message] = []
        self._output: list[bytes] = []

    def serve(self, stream: Stream) -> None:
        while (data := stream.exchange(timeout=60)) is not None:
            stream.send([self.feed(data)])

    def feed(self, data: bytes) -> bytes:
        for packet in self._reader.feed(data):
            message = decode(packet.data) if packet.apid == Apid.TEST else packet
            if isinstance(message, test_channel.Tick):
                self._tick(message.now)
            elif isinstance(message, test_channel.CapturePiece):
                self._write_piece(message)
            else:
                self._waiting.append(message)
        output, self._output = self._output, []
        return b"".join(output)

    def _tick(self, now: float) -> None:
        self._now = max(self._now, now)
        while True:
            try:
                service = self._service = self._service or self._boot()
                service.turn(self._take_waiting(service))
                self._output += service.transmit()
            except _PowerCut:
                self._service = None
            else:
                break
        aboard, stored = (service.catalogue.totals[name] for name in ("unacknowledged", "stored"))
        self._tell(test_channel.Idle(service.wake_at, aboard, stored, self._worker_bytes))

    def _take_waiting(self, service: Service) -> Iterator[Packet]:
        while self._waiting:
            if isinstance(message := self._waiting.pop(0), Packet):
                yield message
            else:
                self._apply(service, message)

    def _boot(self) -> Service:
        clock = Clock(lambda: self._now + self.clock_error, lambda: self._now)
        return Service(
            self._settings, self._storage, clock, self._tell, self._link, None, self._work, self._settle
        )

    def _work(self, work: Callable[[], Any], memory: int, seconds: float) -> Worker:
        """The harness charges the mission for the time that a tick takes, so a job ends within it."""
        fault, self._job_fault = self._job_fault, None
        worker = Worker(partial(_die_after, work) if fault else work, memory, seconds)
        while not worker.has_ended(0.1):
            pass
        self._worker_bytes = max(self._worker_bytes, worker.growth)
        if isinstance(fault, test_channel.CutPower):
            raise _PowerCut
        return worker

    def _tell(self, message: Message) -> None:
        self._output.append(test_channel.frame(message))

    def _apply(self, service: Service, message: Message) -> None:
        match message:
            case test_channel.CutPower(in_job=True) | test_channel.KillWorker():
                self._job_fault = message
            case test_channel.CutPower(0):
                raise _PowerCut
            case test_channel.CutPower(after_writes):
                self._storage.writes_left = after_writes
            case test_channel.FlipBit("image", bit):
                _flip({self._settings.image: self._storage.size}, bit)
            case test_channel.FlipBit("store", bit):
                paths = sorted([*service.catalogue.ledger.paths, *self._settings.store.glob("[pf]*/0*")])
                _flip({path: len(path.read_bytes().rstrip(b"\0")) for path in paths if path.exists()}, bit)
            case test_channel.FlipBit("memory", bit):
                if service.bootloader.flying:
                    memory = service.bootloader.flying.model._memory
                    memory[bit // 8 % len(memory)] ^= 1 << bit % 8
            case _:
                raise OrbayesError(f"The harness sent {message}, which a satellite cannot act on.")

    def _write_piece(self, piece: test_channel.CapturePiece) -> None:
        """The camera has its own power and its own buffer, and hands over whole files."""
        name = Path(piece.name).name.lstrip(".") or "capture"
        inbox = self._settings.store / "inbox"
        inbox.mkdir(parents=True, exist_ok=True)
        draft = inbox / f".{name}"
        with draft.open("ab" if piece.offset else "wb") as file:
            file.write(piece.data)
        if piece.last:
            draft.replace(inbox / name)


def _die_after(work: Callable[[], Any]) -> None:
    work()
    signal.raise_signal(signal.SIGKILL)


def _flip(sizes: dict[Path, int], bit: int) -> None:
    """Among so many bytes of each file."""
    offset = bit // 8 % max(sum(sizes.values()), 1)
    for path, size in sizes.items():
        if 0 <= offset < size:
            (file := FileStorage(path)).write(offset, bytes([file.read(offset, 1)[0] ^ 1 << bit % 8]))
        offset -= size
