"""Which files have changed, and whether any process has one open for writing.

Linux refuses a read lease on such a file, whoever the writer is, and also if it has only mapped the file.
But it grants leases only to the file's owner, or with CAP_LEASE. For other users' files, inotify reports
each write and each close to anyone who may read the folder, though only from the time the watch began.
"""

import ctypes
import fcntl
import os
import signal
import struct
import sys
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# From inotify(7).
MODIFY, CLOSE_WRITE, MOVED_TO = 0x2, 0x8, 0x80
_ATTRIBUTES, _MOVED_FROM, _CREATE, _DELETE, _OVERFLOW = 0x4, 0x40, 0x100, 0x200, 0x4000
_URGENT = CLOSE_WRITE | MOVED_TO | _DELETE
_WATCHED = _URGENT | MODIFY | _ATTRIBUTES | _MOVED_FROM | _CREATE
_EVENT = struct.Struct("iIII")
_LIBC = ctypes.CDLL(None)


def has_writer(path: Path) -> bool | None:
    """None if the system will not say."""
    if sys.platform != "linux":
        return None
    try:
        with path.open("rb") as file:  # closing it gives the lease up
            # A writer that came meanwhile would be announced by SIGIO, which kills. SIGURG is ignored.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False


class Watch:
    """Follows one folder. `last` says of each file whether it was last written to, closed or moved in.

    `bell` is a descriptor that becomes readable when a file may have been finished, but not at each write.
    `finished` counts how often each was, until its reader takes the count away.
    """

    def __init__(self, folder: Path) -> None:
        self.last: dict[str, int] = {}
        self.finished: Counter[str] = Counter()
        self._renamed = -1  # the cookie of the last rename of a file that is being written
        self._folder, self._watch, self._modified = folder, -1, -1
        self._descriptor, self.bell = self._open(), self._open()
        self._renew()

    def has_rung(self) -> bool:
        return bool(_read(self.bell))

    def changes(self) -> set[str] | None:
        """The names that have changed since the last call, or None if any may have."""
        before, self._modified = self._modified, self._folder.stat().st_mtime_ns
        names = set(self._take(_read(self._descriptor)))
        is_unexplained = before != self._modified and (before < 0 or not names)  # as on a network's folder
        return names if self._renew() and not is_unexplained and "" not in names else None

    def _open(self) -> int:
        descriptor = _LIBC.inotify_init1(os.O_NONBLOCK) if sys.platform == "linux" else -1
        if descriptor >= 0:
            weakref.finalize(self, os.close, descriptor)
        return int(descriptor)

    def _renew(self) -> bool:
        """Whether the folder is watched, and is still the same one."""
        before, path = self._watch, os.fsencode(self._folder)
        if self._descriptor >= 0:
            self._watch = _LIBC.inotify_add_watch(self._descriptor, path, _WATCHED)
            _LIBC.inotify_add_watch(self.bell, path, _URGENT)
        return self._watch == before >= 0

    def _take(self, events: bytes) -> Iterator[str]:
        end = 0
        while end < len(events):
            _, mask, cookie, length = _EVENT.unpack_from(events, end)
            end += _EVENT.size + length
            yield (name := os.fsdecode(events[end - length : end].rstrip(b"\0")))
            if mask & _OVERFLOW:  # a close may have been missed, and its file must not wait for ever
                self.last.clear()
            elif mask in (MODIFY, CLOSE_WRITE, MOVED_TO):
                ends_a_write = mask == CLOSE_WRITE and self.last.get(name) == MODIFY
                self.finished[name] += ends_a_write or mask == MOVED_TO
                self.last[name] = MODIFY if cookie == self._renamed else mask
            elif mask & (_MOVED_FROM | _DELETE) and self.last.pop(name, 0) == MODIFY and cookie:
                self._renamed = cookie


def _read(descriptor: int) -> bytes:
    events = bytearray()
    with suppress(OSError):  # there is no more to read
        while piece := os.read(descriptor, 2**16):
            events += piece
    return bytes(events)
