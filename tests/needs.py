"""What some tests need beyond the Python packages. They skip without it, except in CI."""

import os
import shutil
from pathlib import Path

import pytest

from benchmarks.reference_data import REFERENCE_DATA

__all__ = ["REFERENCE_DATA", "ROOT", "SAMPLES", "lacking", "need_program"]

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = ROOT / "tests" / "samples"


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_program(name):
    return shutil.which(name) or lacking(f"{name} is not installed")
