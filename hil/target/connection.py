"""Lock-step talk with the flight software over a byte stream."""

import os
import select
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orbayes.hil.failure import MissionFailure
from orbayes.hil.target.limits import MemoryUse
from orbayes.shared.link import test_channel
from orbayes.shared.link.frames import Apid, FrameReader, Packet


@dataclass(frozen=True)
class Effort:
    """What one exchange cost. `seconds` is what it would take in orbit; None is not measured."""

    seconds: float
    wall_seconds: float
    cpu_seconds: float | None = None
    memory: MemoryUse | None = None


@dataclass(frozen=True)
class Reply:
    radio_frames: tuple[bytes, ...]
    logged: tuple[test_channel.Logged, ...]
    idle: test_channel.Idle
    effort: Effort


class Target(ABC):
    """The flight software at the other end of two file descriptors. `patience` is in real seconds."""

    _source: int
    _sink: int

    def __init__(self, name: str, patience: float) -> None:
        self.name = name
        self._patience = patience
        self._reader = FrameReader()

    def exchange(self, frames: Iterable[bytes], now: float) -> Reply:
        """Deliver `frames`, move the target's clock to `now`, and wait until it is idle."""
        began = time.monotonic()
        radio_frames, logged = [], []
        for packet in self._converse(iter(frames), test_channel.frame(test_channel.Tick(now))):
            if packet.apid != Apid.TEST:
                radio_frames.append(packet.frame)
            elif isinstance(message := test_channel.parse(packet), test_channel.Logged):
                logged.append(message)
            elif isinstance(message, test_channel.Idle):
                effort = self._effort(time.monotonic() - began, message)
                return Reply(tuple(radio_frames), tuple(logged), message, effort)
        raise self._ended()

    def cut_power(self) -> list[bytes]:
        """Make the target lose all that it has not stored. Returns any frames that this needs sent."""
        return [test_channel.frame(test_channel.CutPower())]

    @abstractmethod
    def close(self) -> None: ...

    def _steer(self) -> float:
        """Hold the target to its limits. Returns the seconds until this is due again."""
        return self._patience

    def _effort(self, wall_seconds: float, idle: test_channel.Idle) -> Effort:
        return Effort(wall_seconds, wall_seconds)

    def _ended(self) -> MissionFailure:
        return MissionFailure(f"The connection to {self.name} closed. Check the board and its cable.")

    def _converse(self, frames: Iterator[bytes], tick: bytes) -> Iterator[Packet]:
        """Write and read at once, so that neither side can block the other. Ends when the stream does."""
        unsent = memoryview(b"")
        moved = time.monotonic()
        while True:
            if not unsent and not (unsent := memoryview(next(frames, b""))):
                unsent, tick = memoryview(tick), b""
            if (waited := time.monotonic() - moved) > self._patience:
                raise MissionFailure(
                    f"{self.name} gave no answer for {self._patience:g} s of real time. "
                    "Check that it runs orbayes-flight serve --simulated, or raise patience."
                )
            timeout = min(self._steer(), self._patience - waited)
            readable, writable, _ = select.select([self._source], [self._sink] * bool(unsent), [], timeout)
            try:
                if writable and not readable:
                    unsent = unsent[os.write(self._sink, unsent) :]
                    moved = time.monotonic()
                data = os.read(self._source, 1 << 16) if readable else None
            except OSError:
                return
            if data == b"":
                return
            yield from self._reader.feed(data) if data else ()
