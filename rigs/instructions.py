"""ARMv7 instructions, counted under qemu."""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rigs.subjects import COLUMNS, ROWS, build, write_capture

# A function, named as "file function", belongs to the first stage that matches it.
STAGES = {
    "Measuring and correcting the capture": r"/sensor/",
    "Reading and quantising bands": r"/(bands|capture)\.c| (quantise|transpose|destripe)",
    "Dense layers: projection, screen, novelty's centres": r" dense",
    "Context means": r"/context\.c|/features\.h",
    "Sparse layers: network, screen's bins, novelty's whitening": r" (sparse|(narrow_)?blocks)",
    "Softmax and novelty's score": r" (softmax|novelty)",
    "Blending two explanations": r"/second\.c| blend$",
    "Labels and confidence": r" decide",
    "Belief update": r"/spatial/|/beliefs\.h",
    "Product": r"/product/| orb_crc32",
    "The rest, with the C library's copies and divisions": r"",
}


def emulate(command: list[str | Path], given: bytes = b"") -> tuple[bytes, NDArray[np.int64]]:
    """An ARMv7 program's output, and rows of an address and the instructions that ran in its block."""
    with tempfile.TemporaryDirectory() as name:
        plugin, source = Path(name) / "count.so", Path(__file__).with_name("count_instructions.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", plugin], check=True)
        emulator = [shutil.which("qemu-arm") or "qemu-arm", "-cpu", "cortex-a9", "-plugin", plugin]
        done = subprocess.run([*emulator, *command], input=given, env={}, capture_output=True, check=True)
    return done.stdout, np.array(done.stderr.split(), np.int64).reshape(-1, 2)


def instructions_a_pixel(
    model: Path, cube: NDArray[np.uint16], rows: int = ROWS, memory: int = 4 << 20
) -> Counter[str]:
    """For each function, named as "file function"."""
    program = build("armv7")
    with tempfile.TemporaryDirectory() as name:
        capture = Path(name) / "capture.bil"
        arguments = [model, capture, write_capture(capture, cube, rows), capture.with_suffix(".orbp")]
        addresses, counts = emulate([program, *arguments, str(memory)])[1].T
    functions = Counter[str]()
    for function, count in zip(functions_at(program, addresses.tolist()), counts.tolist(), strict=True):
        functions[function] += count / (rows * COLUMNS)
    return functions


def functions_at(program: Path, addresses: list[int]) -> list[str]:
    """Inlined code counts as part of the function that it ended up in."""
    command = ["arm-linux-gnueabihf-addr2line", "--addresses", "--functions", "--inlines", "-e", program]
    listing = subprocess.check_output(command, input="\n".join(map(hex, addresses)), text=True)
    frames = [each.splitlines() for each in re.split(r"^0x", listing, flags=re.MULTILINE)[1:]]
    return [f"{place.partition(':')[0]} {function}" for *_, function, place in frames]


def by_stage(functions: Counter[str]) -> Counter[str]:
    stages = Counter(dict.fromkeys(STAGES, 0))
    for function, count in functions.items():
        stages[next(stage for stage, pattern in STAGES.items() if re.search(pattern, function))] += count
    return stages
