"""libFuzzer on one of the core's parsers."""

import subprocess
import tempfile
from pathlib import Path

import click

from rigs.subjects import ROOT, build

SEEDS = {"model": "*.orb", "product": "*.orbp", "envi": "*.hdr", "raw": "*.ccsds123"}


def fuzz(parser: str, *limits: str) -> str:
    """Run libFuzzer from the frozen samples, and return its last line of statistics."""
    program = build("fuzz", f"fuzz_{parser}")
    with tempfile.TemporaryDirectory() as corpus:
        for sample in (ROOT / "tests" / "samples").glob(SEEDS[parser]):
            (Path(corpus) / sample.name).write_bytes(sample.read_bytes())
        command = [program, corpus, "-seed=1", "-timeout=60", f"-artifact_prefix={program.parent}/", *limits]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise click.ClickException(f"The {parser} parser failed:\n{done.stderr[-4000:]}")
    return next(line for line in reversed(done.stderr.splitlines()) if "DONE" in line)
