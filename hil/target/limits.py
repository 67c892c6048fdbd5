"""A real share of the processor and a real cap on memory, without root. Linux only."""

import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

# The most CPU time that a process may bank while idle, or run up before it is looked at again.
_SLICE = 0.01


def limited(command: list[str], cores: int = 1, memory: int | None = None) -> list[str]:
    """`command` behind util-linux programs that each set one limit and then become the next."""
    available = sorted(os.sched_getaffinity(0))
    # Harnesses that run side by side should not all choose the same core.
    chosen = {available[(os.getpid() + step) % len(available)] for step in range(cores)}
    cap = [] if memory is None else ["prlimit", f"--data={memory}"]
    return ["taskset", "--cpu-list", ",".join(map(str, chosen)), *cap, *command]


class CpuClock:
    """The CPU time of a process that leads a group, and of its workers, living or dead."""

    def __init__(self, pid: int) -> None:
        self._pid, self._seconds = pid, 0.0
        self._is_ours: dict[str, bool] = {}

    def __call__(self) -> float:
        names = filter(str.isdigit, os.listdir("/proc"))  # noqa: PTH208
        self._is_ours = {name: self._is_ours.get(name, True) for name in names}
        ticks = Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()[13:15]
        seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")  # of those that have ended
        for name in [name for name, is_ours in self._is_ours.items() if is_ours]:
            with suppress(OSError):  # it has just ended
                self._is_ours[name] = int(name) == self._pid or os.getpgid(int(name)) == self._pid
                # The id that clock_getcpuclockid(3) gives. It is finer than the ticks of /proc.
                seconds += time.clock_gettime(~int(name) << 3 | 2) * self._is_ours[name]
        self._seconds = max(self._seconds, seconds)
        return self._seconds


class Governor:
    """Stops and continues a process's group so that it uses `rate` CPU seconds a second.

    It steers by the time that the process has really used: a fixed duty cycle falls well short of its
    share. Whoever waits for the process calls `steer`, so there is no thread.
    """

    def __init__(self, pid: int, rate: float) -> None:
        self._pid = pid
        self._rate = rate
        self._clock = CpuClock(pid)
        self._used = self._clock()
        self._checked = time.monotonic()
        self._credit = _SLICE  # so that a new process ties its life to ours before it is first stopped
        self._stopped = False

    def steer(self) -> float:
        """Stop or continue the process. Returns the seconds until this should be called again."""
        now, used = time.monotonic(), self._clock()
        earned = self._rate * (now - self._checked)
        self._credit = min(self._credit + earned - (used - self._used), _SLICE)
        self._checked, self._used = now, used
        if self._stopped != (overdrawn := self._credit < 0):
            os.killpg(self._pid, signal.SIGSTOP if overdrawn else signal.SIGCONT)
            self._stopped = overdrawn
        return -self._credit / self._rate + 1e-4 if overdrawn else _SLICE


def memory_of(pid: int) -> tuple[int, int]:
    """The bytes of data, which the cap counts, and the most that were ever in RAM. 0 once it has ended."""
    sizes = dict(re.findall(r"^(Vm\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE))
    return 1024 * int(sizes.get("VmData", 0)), 1024 * int(sizes.get("VmHWM", 0))
