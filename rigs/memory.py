"""Peak memory and time of whole programs, measured from outside."""

import subprocess
import sys
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from rigs.subjects import build


@dataclass(frozen=True)
class Cost:
    peak_mib: float
    seconds: float
    product: str


def cost_of(program: str, model: Path, header: Path, memory: int) -> Cost:
    """Run ``C`` or ``Python`` under GNU time: a child of this process would inherit its peak."""
    capture, out = header.with_suffix(".bil"), header.with_suffix(".orbp")
    flags = ["--model", model, "--out", out, "--memory", str(memory)]
    command = (
        [build("native"), model, capture, header, out, str(memory)]
        if program == "C"
        else [Path(sys.executable).with_name("orbayes-flight"), "classify", capture, *flags]
    )
    done = subprocess.run(["time", "-f", "%M %U %S", *command], capture_output=True, check=True)
    kibibytes, user, system = map(float, done.stderr.split())
    product = sha256(out.read_bytes()).hexdigest()[:12]
    out.unlink()
    return Cost(kibibytes / 1024, user + system, product)


def peak_mib(header: Path) -> float:
    """Of a Python process that compresses a capture, measured from outside."""
    script = "import sys; from orbayes.flight import *; write_raw(Capture.open(sys.argv[1]), sys.argv[2])"
    command = ["time", "-f", "%M", sys.executable, "-c", script, header, header.with_suffix(".ccsds123")]
    return int(subprocess.run(command, capture_output=True, check=True).stderr) / 1024
