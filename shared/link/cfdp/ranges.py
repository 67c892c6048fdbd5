"""Sets of byte offsets, kept as ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable


class ByteRanges:
    """`bounds` are the start and end of each range in turn, rising. An end is one past the last byte."""

    def __init__(self, bounds: Iterable[int] = ()) -> None:
        self.bounds = list(bounds)

    def __len__(self) -> int:
        return len(self.bounds) // 2

    @property
    def end(self) -> int:
        return self.bounds[-1] if self.bounds else 0

    def has(self, start: int, end: int) -> bool:
        return (at := bisect_right(self.bounds, start)) % 2 == 1 and end <= self.bounds[at]

    def add(self, start: int, end: int) -> None:
        self._set(start, end, inside=True)

    def remove(self, start: int, end: int) -> None:
        self._set(start, end, inside=False)

    def take(self, most_bytes: int) -> tuple[int, int]:
        """Remove and return the first range, or its first `most_bytes`."""
        start = self.bounds[0]
        end = min(self.bounds[1], start + most_bytes)
        self.remove(start, end)
        return start, end

    def gaps(self, end: int) -> "ByteRanges":
        """What is missing before `end`. It has the same bounds, except at the two ends."""
        return ByteRanges(sorted({0} ^ set(self.bounds) ^ {max(end, self.end)}))

    def _set(self, start: int, end: int, *, inside: bool) -> None:
        if start < end:
            first, last = bisect_left(self.bounds, start), bisect_right(self.bounds, end)
            # An odd index lies within a range. A bound is needed only where inside meets outside.
            self.bounds[first:last] = [start] * (first % 2 != inside) + [end] * (last % 2 != inside)
