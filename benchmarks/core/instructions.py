"""ARMv7 instructions a pixel, counted under qemu: ``python -m benchmarks.core.instructions``.

It counts all that the example program does with a full capture, from self-test to product.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.core.subjects import BANDS, COLUMNS, ROWS, build, indian_pines, trained_run, write_capture

HYPSO_SECONDS_A_PIXEL = 0.99e-3
# Assumed: the Zynq-7030's slowest speed grade, and the two cycles that a Cortex-A9 takes for most NEON work.
CLOCK_HZ, CYCLES_AN_INSTRUCTION = 667e6, 2


def instructions_a_pixel(model: Path, cube: NDArray[np.uint16], rows: int = ROWS) -> float:
    with tempfile.TemporaryDirectory() as name:
        plugin, capture = Path(name) / "count.so", Path(name) / "capture.bil"
        source = Path(__file__).with_name("count_instructions.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", plugin], check=True)
        emulator = [shutil.which("qemu-arm") or "qemu-arm", "-cpu", "cortex-a9", "-plugin", plugin]
        arguments = [model, capture, write_capture(capture, cube, rows), capture.with_suffix(".orbp")]
        done = subprocess.run(
            [*emulator, build("armv7"), *arguments], env={}, capture_output=True, check=True
        )
    return int(done.stderr) / (rows * COLUMNS)


def main() -> None:
    count = instructions_a_pixel(trained_run(BANDS, "always") / "sparse.orb", indian_pines(BANDS))
    seconds = count * CYCLES_AN_INSTRUCTION / CLOCK_HZ
    print(f"{count:,.0f} ARMv7 instructions a pixel (emulated)")
    print(f"{seconds * 1e3:.3f} ms a pixel, {seconds * ROWS * COLUMNS:.0f} s a capture (modelled)")
    print(f"{HYPSO_SECONDS_A_PIXEL / seconds:.0f} times as fast as HYPSO-1's published figure (modelled)")


if __name__ == "__main__":
    main()
