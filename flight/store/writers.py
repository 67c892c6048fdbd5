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
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# From inotify(7).
_MODIFY, _ATTRIBUTES, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
_CREATE, _DELETE, _OVERFLOW = 0x100, 0x200, 0x4000
_WATCHED = _MODIFY | _ATTRIBUTES | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")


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
    """Follows one folder. `writing` are the files that have been written to and not closed since.

    `handed_over` are those that came by a rename, and have not been written to since.
    """

    def __init__(self, folder: Path) -> None:
        self.writing: set[str] = set()
        self.handed_over: set[str] = set()
        self._renamed = -1  # the cookie of the last rename of a file that is being written
        self._folder, self._libc = folder, ctypes.CDLL(None)
        self._descriptor = self._watch = self._modified = -1
        if sys.platform == "linux" and (descriptor := self._libc.inotify_init1(os.O_NONBLOCK)) >= 0:
            self._descriptor = descriptor
            weakref.finalize(self, os.close, descriptor)
        self._renew()

    def changes(self) -> set[str] | None:
        """The names that have changed since the last call, or None if any may have."""
        before, self._modified, names = self._modified, self._folder.stat().st_mtime_ns, set[str]()
        with suppress(OSError):  # there is no more to read
            while events := os.read(self._descriptor, 2**16):
                names.update(self._take(events))
        is_unexplained = before != self._modified and (before < 0 or not names)  # as on a network's folder
        return names if self._renew() and not is_unexplained and "" not in names else None

    def _renew(self) -> bool:
        """Whether the folder is watched, and is still the same one."""
        before, path = self._watch, os.fsencode(self._folder)
        if self._descriptor >= 0:
            self._watch = self._libc.inotify_add_watch(self._descriptor, path, _WATCHED)
        return self._watch == before >= 0

    def _take(self, events: bytes) -> Iterator[str]:
        end = 0
        while end < len(events):
            _, mask, cookie, length = _EVENT.unpack_from(events, end)
            end += _EVENT.size + length
            yield (name := os.fsdecode(events[end - length : end].rstrip(b"\0")))
            if mask & (_ATTRIBUTES | _CREATE):
                continue
            self.handed_over.add(name) if mask & _MOVED_TO else self.handed_over.discard(name)
            if mask & _OVERFLOW:  # a close may have been missed, and its file must not wait for ever
                self.writing.clear()
                self.handed_over.clear()
            elif mask & _MODIFY or (mask & _MOVED_TO and cookie == self._renamed):
                self.writing.add(name)
            elif name in self.writing:
                self.writing.remove(name)
                self._renamed = cookie if mask & _MOVED_FROM else self._renamed
