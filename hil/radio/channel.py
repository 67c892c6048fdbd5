"""One direction of the link: its rate, delay, lost frames and flipped bits."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from orbayes.hil.radio.passes import Pass


class PacketFate(StrEnum):
    INTACT = "intact"
    DAMAGED = "damaged"
    LOST = "lost"
    OUT_OF_VIEW = "out-of-view"


@dataclass(frozen=True, slots=True)
class Transmission:
    """A frame of `size` bytes that was on the air from `start` to `end`."""

    start: float
    end: float
    size: int
    fate: PacketFate


@dataclass(eq=False)
class Channel:
    """Carries frames one after another at `rate` bytes a second, however fast they are offered.

    A frame arrives `latency` seconds after its last bit left, if it was on the air wholly within one of
    `passes` (in order, not overlapping). Losses and bit errors are independent, and follow from `seed`.
    """

    rate: float
    latency: float = 0.0
    loss: float = 0.0
    bit_error_rate: float = 0.0
    passes: Sequence[Pass] = (Pass(0, math.inf),)
    seed: int | Sequence[int] = 0

    def __post_init__(self) -> None:
        self.transmissions: list[Transmission] = []
        self._random = np.random.default_rng(self.seed)
        self._free_at = 0.0
        self._in_flight: deque[tuple[float, bytes]] = deque()

    def send(self, frame: bytes, now: float) -> None:
        start = max(now, self._free_at)
        end = self._free_at = start + len(frame) / self.rate
        if not self._in_view(start, end):
            fate = PacketFate.OUT_OF_VIEW
        elif self._random.random() < self.loss:
            fate = PacketFate.LOST
        else:
            received = self._with_bit_errors(frame)
            fate = PacketFate.INTACT if received == frame else PacketFate.DAMAGED
            self._in_flight.append((end + self.latency, received))
        self.transmissions.append(Transmission(start, end, len(frame), fate))

    @property
    def next_arrival(self) -> float:
        """Infinite when nothing is on its way."""
        return self._in_flight[0][0] if self._in_flight else math.inf

    def arrivals(self, now: float) -> list[bytes]:
        """Take the frames that have arrived by `now`."""
        frames = []
        while self._in_flight and self.next_arrival <= now:
            frames.append(self._in_flight.popleft()[1])
        return frames

    def _in_view(self, start: float, end: float) -> bool:
        begun = bisect_right(self.passes, start, key=lambda contact: contact.start)
        return begun > 0 and end <= self.passes[begun - 1].end

    def _with_bit_errors(self, frame: bytes) -> bytes:
        bits = 8 * len(frame)
        errors = self._random.binomial(bits, self.bit_error_rate)
        if not errors:
            return frame
        damaged = bytearray(frame)
        for bit in self._random.choice(bits, errors, replace=False):
            damaged[bit // 8] ^= 1 << bit % 8
        return bytes(damaged)
