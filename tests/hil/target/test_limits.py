"""The limits themselves, on processes that are simpler than the flight software."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from orbayes.hil.target.limits import Governor, limited, memory_of


@contextmanager
def python_under(code, **limits):
    with subprocess.Popen(
        limited([sys.executable, "-S", "-c", code], **limits), stdout=subprocess.PIPE, process_group=0
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("share", [0.1, 0.25])
def test_a_cpu_share_is_held_within_two_points_as_the_system_measures_it(share):
    with python_under("while True: pass") as process:
        governor, began = Governor(process.pid, share), time.monotonic()
        while (seconds := time.monotonic() - began) < 4:
            time.sleep(governor.steer())
        used = sum(psutil.Process(process.pid).cpu_times()[:2])
        # On a busy machine a process may be free to run and yet get no core.
        queued = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[1]) / 1e9

    assert used / seconds <= share + 0.02
    assert (used + queued) / seconds >= share - 0.02


def test_the_share_covers_workers_living_and_dead():
    work = "import os, time\nwhile os.fork(): os.wait()\nwhile time.process_time() < 0.1: pass"
    with python_under(work) as process:
        governor, began = Governor(process.pid, 0.25), time.monotonic()
        while (seconds := time.monotonic() - began) < 2:
            time.sleep(governor.steer())
        used = sum(psutil.Process(process.pid).cpu_times()[:4])
        os.killpg(process.pid, signal.SIGKILL)
    assert used <= 0.25 * seconds + 0.05


def test_idle_time_cannot_be_saved_up_for_a_burst():
    with python_under("import time\ntime.sleep(1.5)\nprint(flush=True)\nwhile True: pass") as process:
        governor = Governor(process.pid, 0.25)
        process.stdout.readline()
        governor.steer()
        began, before = time.monotonic(), sum(psutil.Process(process.pid).cpu_times()[:2])
        while time.monotonic() - began < 1 or psutil.Process(process.pid).status() == psutil.STATUS_STOPPED:
            time.sleep(min(governor.steer(), 0.002))
        used = sum(psutil.Process(process.pid).cpu_times()[:2]) - before

    assert used <= 0.25 * (time.monotonic() - began) + 0.15  # the saved time would add 0.37


@pytest.mark.parametrize(("mebibytes", "fits"), [(16, True), (64, False)])
def test_memory_beyond_the_cap_cannot_be_had(mebibytes, fits):
    with python_under(f"bytearray({mebibytes} * 2**20)", memory=48 * 2**20) as process:
        assert (process.wait() == 0) == fits


def test_the_peak_outlives_the_memory_that_made_it():
    with python_under("b'x' * 40_000_000\nprint(flush=True)\nimport time\ntime.sleep(60)") as process:
        process.stdout.readline()
        data, peak_resident = memory_of(process.pid)
    assert data < 20e6 < 40e6 < peak_resident < 70e6


@pytest.mark.parametrize("cores", [1, 64])
def test_a_process_is_kept_to_its_cores(cores):
    with python_under("import os; print(len(os.sched_getaffinity(0)))", cores=cores) as process:
        assert int(process.stdout.read()) == min(cores, len(os.sched_getaffinity(0)))
