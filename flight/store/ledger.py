"""Values by name that outlive a power cut and a flipped bit: two copies of a file of checksummed lines.

Each line is one transaction, and is appended to both copies. A line that is intact in either copy counts.
"""

import json
import os
import re
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from orbayes.shared.errors import NewerFormatError, OrbayesError
from orbayes.shared.files import sync, whole_file

STORE_VERSION = 3
_RESERVE_BYTES = 2**17  # of zeros after the last line, so that a full disk can still be catalogued
_LINE = re.compile(rb"([0-9a-f]{8}) (\[[^\n\0]*)\n")
_LEAST_LINE_BYTES = 16  # fewer stray bytes after the last line are flips in the zeros
_RETRY_SECONDS = (0.1, 1, 4)


class Ledger:
    """`is_whole` says whether every line was found. If so, each copy is `sound` or `damaged`."""

    def __init__(self, root: Path) -> None:
        self.paths = root / "catalogue", root / "spare/catalogue"
        self._unsaved: dict[str, Any] = {}
        contents = {path: _read(path) for path in self.paths}
        copies = {path: dict(_lines(content, path)) for path, content in contents.items()}
        lines = {place: line for copy in copies.values() for place, line in copy.items()}
        self._first, self._last = max(lines, default=(0, -1))
        lines = {place: lines[place] for place in sorted(lines) if place[0] == self._first}
        newest = {name: value for line in lines.values() for name, value in json.loads(line[9:])[3].items()}
        self.values: dict[str, Any] = {name: value for name, value in newest.items() if value is not None}
        content = b"".join(lines.values())
        # A line that is broken at the end of one copy was torn, or else the other has it.
        ends_well = any(_ends_well(contents[path], lines.keys() & copies[path], lines) for path in self.paths)
        self.is_new, self.is_whole = not lines, ends_well and len(lines) == self._last - self._first + 1
        self._end, self._check, self._longest = len(content), zlib.crc32(content), 2 * len(content)
        self.sound = [p for p in self.paths if self.is_whole and contents[p].rstrip(b"\0") == content]
        self.damaged = [path for path in self.paths if self.is_whole and path not in self.sound]

    def put(self, name: str, value: Any) -> None:
        """None deletes. It is written by the next `save` that succeeds."""
        self._unsaved[name] = self.values[name] = value
        if value is None:
            del self.values[name]

    def save(self) -> bool:
        """Whether all that has been put is now on the disk. A power cut keeps all of it, or none."""
        if len(self.sound) == 1 and (self._unsaved or self.damaged):
            self._mend()
        is_due = (self.damaged and not self.sound) or self._end > self._longest + _RESERVE_BYTES
        if (is_due and self._rewrite()) or not self._unsaved or self._append() or self._rewrite():
            self._unsaved = {}
        return not self._unsaved

    def scrub(self) -> None:
        """Find the copies that have changed. The next `save` writes them afresh."""
        self.sound = [path for path in self.sound if zlib.crc32(_read(path)[: self._end]) == self._check]
        self.damaged = [path for path in self.paths if path not in self.sound]

    def _mend(self) -> None:
        """Write the sound copy over the other, in place, which a full disk allows."""
        other = self.paths[1 - self.paths.index(self.sound[0])]
        with suppress(OSError):  # the next save tries again
            other.parent.mkdir(exist_ok=True)
            other.touch()
            with other.open("r+b") as file:
                if zlib.crc32(lines := self.sound[0].read_bytes()[: self._end]) != self._check:
                    self.sound = []
                    return
                file.write(lines.ljust(other.stat().st_size, b"\0"))
            for path in (other, other.parent):
                sync(path)
            self.sound = list(self.paths)

    def _append(self) -> bool:
        line = _line(self._first, self._last + 1, self._unsaved)

        def append(path: Path) -> None:
            with path.open("r+b") as file:
                if (room := file.seek(0, os.SEEK_END) - self._end - len(line)) < _RESERVE_BYTES // 2:
                    with suppress(OSError):  # a full disk is what the reserve is for
                        room += os.write(file.fileno(), bytes(_RESERVE_BYTES - room))
                if room < 0:  # half a line in both copies would look like a lost one
                    raise OSError
                os.pwrite(file.fileno(), line, self._end)
                os.fsync(file.fileno())

        if is_done := self._write_each(self.sound, append):
            self._last, self._end = self._last + 1, self._end + len(line)
            self._check = zlib.crc32(line, self._check)
        return is_done

    def _rewrite(self) -> bool:
        """A line for each value, so that damage to both copies seldom meets."""
        first, self._longest = self._last + 1, 2 * self._end

        @cache
        def lines() -> bytes:
            changes = ({}, *({name: value} for name, value in self.values.items()))
            return b"".join(_line(first, number, one) for number, one in enumerate(changes, first))

        def write(path: Path) -> None:
            with whole_file(path, overwrite=True) as draft:
                draft.write_bytes(reserve := bytes(_RESERVE_BYTES))  # a disk that is full then fails at once
                draft.write_bytes(lines() + reserve)

        if is_done := self._write_each(self.paths, write):
            self._first, self._last, self._longest = first, first + len(self.values), 2 * len(lines())
            self._end, self._check = len(lines()), zlib.crc32(lines())
        return is_done

    def _write_each(self, paths: Iterable[Path], write: Callable[[Path], None]) -> bool:
        written = []
        for path in paths:
            with suppress(OSError, OrbayesError):  # the caller learns if no copy took it
                write(path)
                written.append(path)
        if written:
            self.sound = written
            for stale in {*self.paths} - {*written}:
                with suppress(OSError):  # if it stayed, it could later pass for the truth
                    stale.unlink()
        return bool(written)


def _line(first: int, number: int, changes: dict[str, Any]) -> bytes:
    text = json.dumps([STORE_VERSION, first, number, changes], separators=(",", ":")).encode()
    return b"%08x %s\n" % (zlib.crc32(text), text)


def _lines(content: bytes, path: Path) -> Iterable[tuple[tuple[int, int], bytes]]:
    for found in _LINE.finditer(content):
        if int(found[1], 16) == zlib.crc32(found[2]):
            version, *place = found[2][1:-1].split(b",", 3)
            if int(version) > STORE_VERSION:
                raise NewerFormatError(path, "store", int(version), STORE_VERSION)
            yield (int(place[0]), int(place[1])), found[0]


def _ends_well(content: bytes, own: set[tuple[int, int]], lines: dict[tuple[int, int], bytes]) -> bool:
    rest = content.rpartition(lines[max(own)])[2] if own else b""
    return bool(own) and len(rest) - rest.count(0) < _LEAST_LINE_BYTES


def _read(path: Path) -> bytes:
    """An error that may pass is not taken for damage at once."""
    for seconds in (0, *_RETRY_SECONDS):
        time.sleep(seconds)
        with suppress(OSError):
            return path.read_bytes() if path.exists() else b""
    return b""
