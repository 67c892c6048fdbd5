"""What some tests need beyond the Python packages. They skip without it, except in CI."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from rigs.reference_data import REFERENCE_DATA

__all__ = ["REFERENCE_DATA", "ROOT", "SAMPLES", "lacking", "need_compiler", "need_program"]
__tracebackhide__ = True  # so that a skip is reported at the test, not here

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = ROOT / "tests" / "samples"


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_program(name):
    return shutil.which(name) or lacking(f"{name} is not installed")


def need_compiler(name, libraries, *flags):
    """A compiler may be installed without the `libraries` that it needs to build with these flags."""
    with TemporaryDirectory() as folder:
        command = [need_program(name), *flags, "-x", "c", "-"]
        probe = "#include <stdio.h>\nint main(void) { return 0; }\n"
        if subprocess.run(command, input=probe, cwd=folder, capture_output=True, text=True).returncode:
            lacking(f"{name} cannot build with {libraries}")
