"""The folder that the camera writes to, and when a capture in it is whole. Nothing here changes a file.

All waits are counted on the monotonic clock, from when a file was first seen as it is now.
"""

import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from orbayes.flight.core.capture import read_shape
from orbayes.flight.store.captures import File
from orbayes.flight.store.order import family_of
from orbayes.flight.store.writers import CLOSE_WRITE, MODIFY, MOVED_TO, Watch, has_writer
from orbayes.shared.errors import CaptureIncomplete
from orbayes.shared.formats.envi import RAW_SUFFIXES, CaptureFiles, captures_among, may_be_raw
from orbayes.shared.link import events

SETTLE_SECONDS = 1.0
_STALLED_SECONDS = 10  # after which a capture that waits is reported, and keeps no pass open
_ABANDONED_SECONDS = 600  # after which it gets a number all the same, so that the ground can delete it
_TAIL_BYTES = 64
NO_CAPTURE = "It is no .npy file, or it lacks its data or its header, whose names differ only in the suffix."


class _Seen(NamedTuple):
    file: File
    changed: float  # unlike the time of modification, it is set by a rename, and a copy cannot keep it
    is_plain: bool
    since: float


@dataclass(frozen=True)
class Found:
    """A capture in the inbox, or a file that is part of none, which has been as it is `since` that time."""

    capture: CaptureFiles
    files: tuple[File, ...]
    since: float
    changed: float
    is_plain: bool
    shape: tuple[int, ...] = ()
    may_go_on: bool = False  # it ends in zeros, like a file that the camera has laid out but not filled
    is_early: bool = False  # it has only just been closed, so its header and companions may yet change

    @property
    def name(self) -> str:
        return re.sub(r"[^A-Za-z0-9_.-]", "_", self.capture.path.stem)[:64]


class Inbox:
    """A capture's files are final once they are unchanged for `settle` seconds, which is 0 in a simulation.

    Attributes
    ----------
    arriving, stalled
        For each family of names, how many captures are on their way, and what has been reported as waiting.
    taken
        Data files that were moved out early. Each is still listed, so that late files are grouped with it.
    """

    def __init__(
        self, folder: Path, report: Callable[[events.Event], None], clock: Callable[[], float], settle: float
    ) -> None:
        self.folder, self._report, self._clock, self.settle = folder, report, clock, settle
        self.arriving: Counter[str] = Counter()
        self.stalled: set[str] = set()
        self.taken: set[str] = set()
        self.watch = Watch(folder)
        self._families: dict[str, dict[str, _Seen]] = defaultdict(dict)
        self._due: dict[str, float] = {}
        self._look_at = self._next_due = -math.inf

    def look(self) -> dict[str, list[Found]]:
        """All that is in each family that has changed, or whose wait is over."""
        now, is_first = self._clock(), self._look_at == -math.inf
        if not self.watch.has_rung() and now < self._look_at:
            return {}
        self._look_at = now + self.settle / 2
        if (names := self.watch.changes()) is None:
            names = {name for family in self._families.values() for name in family}
            names |= {path.name for path in self.folder.iterdir()}
        for name in names:
            self._notice(name, now, is_first)
            self.look_again(name)
        if now < self._next_due:
            return {}
        due = [family for family, at in self._due.items() if at <= now]
        for family in due:
            for name in self._families[family].keys() - names:  # not every write is announced
                self._notice(name, now, False)
            del self._due[family], self.arriving[family]
        self._next_due = min(self._due.values(), default=math.inf)
        return {family: list(self._grouped(family)) for family in due}

    def look_again(self, name: str, at: float = -math.inf) -> None:
        family = family_of(name)
        self._due[family] = min(self._due.get(family, math.inf), at)
        self._next_due = min(self._next_due, at)

    def is_written_to(self, paths: Sequence[Path]) -> bool:
        told = (path.parent == self.folder and self.watch.last.get(path.name) == MODIFY for path in paths)
        answers = zip(map(has_writer, paths), told, strict=True)
        return any(by_events if by_lease is None else by_lease for by_lease, by_events in answers)

    def whole(self, found: Found) -> Found | None:
        """With its shape, or None if it must wait. One that is unreadable is whole: a worker will say why."""
        path = found.capture.path
        if not found.is_plain:
            return self.wait(found, "It is a folder or a device, which the service leaves alone.")
        if path.name[0] == "." and not self.has_lain(found, _ABANDONED_SECONDS):  # a draft
            return None
        is_early, last = not self.has_lain(found, self.settle), self.watch.last
        if is_early and not all(last.get(file.name) in (CLOSE_WRITE, MOVED_TO) for file in found.files):
            return self.wait(found, "")
        if self.is_written_to(found.capture.files):
            self.look_again(path.name, self._clock() + self.settle)
            return self.wait(found, "It is open for writing.")
        try:
            if not found.capture.data:
                raise CaptureIncomplete(NO_CAPTURE)
            shape, data = read_shape(found.capture), found.capture.data[0]
            is_sure = not self.settle or last.get(data.name) == MOVED_TO or not _ends_in_zeros(data)
        except CaptureIncomplete as error:
            for short in found.capture.data:  # what was written so far were its pieces
                del self.watch.finished[short.name]
            reason = str(error).replace(f"{self.folder}/", "")
            return found if self.has_lain(found, _ABANDONED_SECONDS) else self.wait(found, reason)
        except Exception:  # whatever is wrong with it, here it would stop every boot
            shape = ()
        if not shape:
            return self.wait(found, "") if is_early else found
        return replace(found, shape=shape, may_go_on=not is_sure, is_early=is_early)

    def has_lain(self, found: Found, seconds: float) -> bool:
        """Whether it has been unchanged for so long. If not, it is looked at again by then."""
        if not (is_over := self._clock() >= found.since + seconds):
            self.look_again(found.files[0].name, found.since + seconds)
        return is_over

    def wait(self, found: Found, reason: str) -> Found | None:
        name = found.capture.path.name
        if not reason or (self.settle and not self.has_lain(found, _STALLED_SECONDS)):
            is_capture = found.capture.data or may_be_raw(Path(name.lower().removesuffix(".hdr")))
            self.arriving[family_of(name)] += bool(is_capture)
        elif name not in self.stalled:
            self.stalled.add(name)
            self._report(events.CaptureWaiting(found.name, reason))
        return None

    def _notice(self, name: str, now: float, is_first: bool) -> None:
        family = self._families[family_of(name)]
        old = family.get(name) if name in self.taken else family.pop(name, None)
        try:
            status = (self.folder / name).stat()
        except OSError:  # it has been taken, by us or by the camera
            del self.watch.finished[name]
        else:
            file = File(name, status.st_size, status.st_mtime_ns)
            has_settled = is_first and time.time() - status.st_mtime >= self.settle
            since = old.since if old and old.file == file else now - self.settle * has_settled
            family[name] = _Seen(file, status.st_ctime, S_ISREG(status.st_mode), since)
        if name not in family:
            self.stalled.discard(name)

    def _grouped(self, family: str) -> Iterator[Found]:
        seen = {self.folder / name: one for name, one in self._families[family].items()}
        if not seen:
            del self._families[family]
        captures = [
            replace(one, companions=tuple(path for path in one.companions if _is_companion(path, one, seen)))
            for one in captures_among(path for path in seen if seen[path].is_plain and path.name[0] != ".")
        ]
        alone = seen.keys() - {path for capture in captures for path in capture.files}
        for capture in (*captures, *(CaptureFiles(path, ()) for path in sorted(alone))):
            own = [seen[path] for path in capture.files]
            changed = max(seen[path].changed for path in (*capture.data, capture.path))
            files, since = tuple(one.file for one in own), max(one.since for one in own)
            yield Found(capture, files, since, changed, own[0].is_plain)


def shape_of(capture: CaptureFiles) -> tuple[int, ...]:
    with suppress(Exception):  # as in `Inbox.whole`
        return read_shape(capture)
    return ()


def _is_companion(path: Path, capture: CaptureFiles, seen: dict[Path, _Seen]) -> bool:
    """Not if it could be part of another capture, whose header is yet to come, such as ``scan.002``."""
    data, suffix = capture.data[0], path.suffix.lower()
    rest = path.name.removeprefix(data.name if path.name.startswith(f"{data.name}.") else data.stem)
    is_numbered = any(map(str.isdigit, rest.removesuffix(path.suffix) if not may_be_raw(path) else rest))
    is_like_data = suffix in RAW_SUFFIXES or 2 * seen[path].file.size > seen[data].file.size
    return not (is_numbered or suffix == ".hdr" or (may_be_raw(path) and is_like_data))


def _ends_in_zeros(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return not any(file.read(_TAIL_BYTES))
