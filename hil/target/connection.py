"""Lock-step talk with the flight software over a byte stream."""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import chain

from orbayes.hil.failure import MissionFailure
from orbayes.shared.link import test_channel
from orbayes.shared.link.encoding import decode
from orbayes.shared.link.frames import Apid, FrameReader, Packet
from orbayes.shared.link.streams import Stream


@dataclass(frozen=True)
class Work:
    """What the exchange at `start` cost, as far as is measured. `seconds` is what it would take in orbit."""

    start: float
    seconds: float
    wall_seconds: float
    cpu_seconds: float | None = None
    data_bytes: int = 0
    peak_resident: int = 0


@dataclass(frozen=True)
class Reply:
    radio_frames: tuple[bytes, ...]
    logged: tuple[test_channel.Logged, ...]
    idle: test_channel.Idle
    work: Work


class Target:
    """The flight software at the other end of a stream. `patience` is in real seconds."""

    def __init__(
        self, name: str, patience: float, connection: AbstractContextManager[Stream] | None = None
    ) -> None:
        self.name, self._patience = name, patience
        self._closing, self._reader = ExitStack(), FrameReader()
        self._stream = connection and self._closing.enter_context(connection)

    def exchange(self, frames: Iterable[bytes], now: float) -> Reply:
        """Deliver `frames`, move the target's clock to `now`, and wait until it is idle."""
        began = time.monotonic()
        radio_frames, logged = [], []
        for packet in self._converse(chain(frames, [test_channel.frame(test_channel.Tick(now))])):
            if packet.apid != Apid.TEST:
                radio_frames.append(packet.frame)
            elif isinstance(message := decode(packet.data), test_channel.Logged):
                logged.append(message)
            elif isinstance(message, test_channel.Idle):
                work = self._work(now, time.monotonic() - began, message)
                return Reply(tuple(radio_frames), tuple(logged), message, work)
        raise self._ended()

    def cut_power(self) -> list[bytes]:
        """Make the target lose all that it has not stored. Returns any frames that this needs sent."""
        return [test_channel.frame(test_channel.CutPower())]

    def close(self) -> None:
        self._closing.close()
        self._stream, self._reader = None, FrameReader()

    def _steer(self) -> float:
        """Hold the target to its limits. Returns the seconds until this is due again."""
        return self._patience

    def _work(self, start: float, wall_seconds: float, idle: test_channel.Idle) -> Work:
        return Work(start, wall_seconds, wall_seconds)

    def _ended(self) -> MissionFailure:
        return MissionFailure(f"The connection to {self.name} closed. Check the board and its cable.")

    def _converse(self, frames: Iterator[bytes]) -> Iterator[Packet]:
        """One frame is sent at a time, since a capture may be large. Ends when the stream does."""
        moved = time.monotonic()
        while stream := self._stream:
            if (waited := time.monotonic() - moved) > self._patience:
                raise MissionFailure(
                    f"{self.name} gave no answer for {self._patience:g} s of real time. "
                    "Check that it runs orbayes-flight serve --simulated, or raise patience."
                )
            if not stream.congested:
                stream.send([next(frames, b"")])
            unsent = len(stream.unsent)
            if (data := stream.exchange(min(self._steer(), self._patience - waited))) is None:
                return
            if len(stream.unsent) < unsent:
                moved = time.monotonic()
            yield from self._reader.feed(data)
