"""Targets that the harness starts itself: any command, the emulator, and the local process."""

import os
import re
import signal
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from orbayes.hil.failure import MemoryExceeded, MissionFailure
from orbayes.hil.scenario.setup import Computer
from orbayes.hil.target.connection import Reply, Target, Work
from orbayes.hil.target.limits import CpuClock, Governor, limited, memory_of
from orbayes.shared.link.events import WorkerDied
from orbayes.shared.link.streams import Stream
from orbayes.shared.link.test_channel import Idle
from orbayes.shared.units import format_size

# How Python, the C library, the dynamic loader and OpenBLAS each say that memory ran out.
_OUT_OF_MEMORY = re.compile(r"MemoryError|allocat|failed to map|cannot map|out of memory", re.IGNORECASE)


class CommandTarget(Target):
    """A command whose standard input and output lead to the flight software. The first exchange starts it."""

    def __init__(self, name: str, command: list[str], log: Path, patience: float) -> None:
        super().__init__(name, patience)
        self._command, self._log = command, log

    def exchange(self, frames: Iterable[bytes], now: float) -> Reply:
        if not self._stream:
            self._start()
        return super().exchange(frames, now)

    def _start(self) -> None:
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                # The kernel then kills it when the harness dies, even if it is stopped at that moment.
                ["setpriv", "--pdeathsig", "KILL", *self._command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                # numpy would reserve a stack and buffers for each of the workstation's cores.
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )
        self._closing.enter_context(self._process)
        self._closing.enter_context(suppress(ProcessLookupError))  # it has ended by itself
        self._closing.callback(os.killpg, self._process.pid, signal.SIGKILL)
        assert self._process.stdin
        assert self._process.stdout
        self._stream = Stream(self._process.stdout.fileno(), self._process.stdin.fileno())

    def _ended(self) -> MissionFailure:
        self.close()
        status = self._process.returncode
        how = f"status {status}" if status >= 0 else f"signal {-status}"
        # Our own errors may run over several lines. Of anything else the last line says most.
        words = "\n" + self._last_words().strip()
        said = " ".join(words.rpartition("\nError: " if "\nError: " in words else "\n")[2].split())
        return MissionFailure(f"{self.name} ended with {how}. {said}".strip())

    def _last_words(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(self._log_start, self._log.stat().st_size - 4000))
            return log.read().decode(errors="replace")


class EmulatedTarget(CommandTarget):
    """ARMv7 under qemu, where time means nothing, so work takes none of the mission's."""

    def _work(self, start: float, wall_seconds: float, idle: Idle) -> Work:
        return Work(start, 0.0, wall_seconds)


class LocalTarget(CommandTarget):
    """A process on this machine, held to `limits`."""

    def __init__(self, name: str, command: list[str], log: Path, patience: float, limits: Computer) -> None:
        command = limited(command, limits.cores, limits.memory)
        super().__init__(name, command, log, patience / limits.cpu_share)
        self._limits, self._rate = limits, limits.cpu_share * limits.cores  # CPU seconds a second

    def exchange(self, frames: Iterable[bytes], now: float) -> Reply:
        reply = super().exchange(frames, now)
        for event in (logged.event for logged in reply.logged):
            if self._limits.memory and isinstance(event, WorkerDied) and _OUT_OF_MEMORY.search(event.reason):
                raise MemoryExceeded(f"Its {format_size(self._limits.memory)} of memory ran out. {event}")
        return reply

    def cut_power(self) -> list[bytes]:
        self.close()
        return []

    def _start(self) -> None:
        super()._start()
        self._clock = CpuClock(self._process.pid)
        self._cpu_seconds = 0.0
        self._governor = Governor(self._process.pid, self._rate) if self._limits.cpu_share < 1 else None

    def _steer(self) -> float:
        return self._governor.steer() if self._governor else super()._steer()

    def _work(self, start: float, wall_seconds: float, idle: Idle) -> Work:
        before, self._cpu_seconds = self._cpu_seconds, self._clock()
        data, resident = memory_of(self._process.pid)
        resident += idle.worker_bytes
        # The kernel's cap leaves out code and mapped files, which need memory too.
        if self._limits.memory and resident > self._limits.memory:
            raise MemoryExceeded(
                f"{self.name} held {format_size(resident)} in memory, "
                f"but the satellite has {format_size(self._limits.memory)}."
            )
        # From CPU time, not the wall clock, so that a busy workstation does not miss the mission's deadlines.
        used = self._cpu_seconds - before
        return Work(start, used / self._rate, wall_seconds, used, data, resident)

    def _ended(self) -> MissionFailure:
        failure = super()._ended()
        if self._limits.memory and _OUT_OF_MEMORY.search(self._last_words()):
            return MemoryExceeded(f"Its {format_size(self._limits.memory)} of memory ran out. {failure}")
        return failure
