"""Timers that count in the link's time-outs, and stand still between passes."""

import math
from dataclasses import dataclass

_TRIES_PER_DOUBLING = 3
_MOST_DOUBLINGS = 6
_SLACK = 1 / 64  # of a time-out, so that rounding never wakes an end just before its timer


@dataclass
class Clock:
    timeouts: float = 0.0
    seconds: float = 1.0  # in one time-out


class Timer:
    """Each time that it runs out unanswered counts towards a longer wait."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._due = math.inf
        self.unanswered = 0

    @property
    def seconds_left(self) -> float:
        return (self._due - self._clock.timeouts + _SLACK) * self._clock.seconds

    def start(self, timeouts: float = 1) -> None:
        doublings = min(self.unanswered // _TRIES_PER_DOUBLING, _MOST_DOUBLINGS)
        self._due = self._clock.timeouts + timeouts * 2**doublings

    def hasten(self) -> None:
        """The peer is there again, so the waits that its absence caused are over."""
        if self.unanswered:
            self._due = min(self._due, self._clock.timeouts + 1)
        self.unanswered = 0

    def run_out(self) -> bool:
        """Whether it has just run out. It is then stopped."""
        if self._clock.timeouts < self._due:
            return False
        self._due = math.inf
        self.unanswered += 1
        return True
