"""One job in a process of its own, whose death harms nothing else."""

import ctypes
import gc
import os
import pickle  # noqa: TID251 (only for the answer of our own worker)
import resource
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from orbayes.shared.errors import OrbayesError
from orbayes.shared.units import format_size

_SET_PARENT_DEATH_SIGNAL = 1  # from prctl(2)


class Died(OrbayesError):
    """A worker that ended without an answer."""


class Worker:
    """Does `work` in a copy of this process, with `memory` more bytes than it has now, within `seconds`.

    Once it has ended, `growth` is how far its resident memory rose, in bytes.
    """

    def __init__(self, work: Callable[[], Any], memory: int, seconds: float) -> None:
        self.growth, self._seconds, self._deadline = 0, seconds, time.monotonic() + seconds
        self._answer, self._status, self._is_late = bytearray(), -1, False
        ends: tuple[int, ...] = ()
        try:
            ends = self._pipe, writing = os.pipe()
            self.pid = os.fork()
        except OSError as error:  # it is then the job's result
            self._status, self._returned = 0, error
            for end in ends:
                os.close(end)
            return
        if not self.pid:
            try:
                _serve(work, memory, writing)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(writing)

    def has_ended(self, wait: float = 0) -> bool:
        while self._status < 0 and select.select([self._pipe], [], [], wait)[0]:
            self._answer += (piece := os.read(self._pipe, 2**20))
            if not piece:
                os.close(self._pipe)
                self._status = os.waitpid(self.pid, 0)[1]
                if not self._status:
                    self._returned, self.growth = pickle.loads(self._answer)
        if self._status < 0 and time.monotonic() > self._deadline:
            self._is_late = True
            os.kill(self.pid, signal.SIGKILL)
        return self._status >= 0

    def result(self) -> Any:
        """What the work returned. Raises its `OrbayesError` or `OSError`, or else `Died`."""
        if self._status and self._is_late:
            raise Died(f"It took longer than the {self._seconds:g} s of --job-time.")
        if code := os.waitstatus_to_exitcode(self._status):
            raise Died(f"It ended with {signal.strsignal(-code) if code < 0 else f'status {code}'}.")
        if isinstance(self._returned, Exception):
            raise self._returned
        return self._returned


def _serve(work: Callable[[], Any], memory: int, pipe: int) -> None:
    gc.freeze()  # a collection would copy the pages that we share with the parent
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for end in (0, 1):  # the link, and the lock on the image, must end with the parent
        os.dup2(os.open(os.devnull, os.O_RDWR), end)
    os.closerange(3, pipe)
    os.closerange(pipe + 1, 2**12)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        with suppress(OSError):  # in a sandbox; the limit below still holds
            Path("/proc/self/oom_score_adj").write_text("1000")  # the kernel then kills us, not the parent
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        most, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if (most < 0 or used + memory < most) and used + memory < sys.maxsize:
            resource.setrlimit(resource.RLIMIT_DATA, (used + memory, hard))
    try:
        answer = work()
    except (OrbayesError, OSError) as error:
        answer = error
    except MemoryError:
        answer = Died(f"It ran out of memory, with {format_size(memory)} for it.")
    except Exception as error:
        answer = Died(f"It failed with {error!r}.")
    with open(pipe, "wb") as file:
        pickle.dump((answer, 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)), file)
