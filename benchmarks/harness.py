"""The harness's own figures, and the sizes of what crosses the link. Run it on quiet cores, after the demo:

python -m benchmarks.harness build/demo
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from orbayes.ground.dataset.indian_pines import load_indian_pines
from orbayes.hil import Satellite, read_scenario
from rigs.sizes import map_size, model_size

EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "scenarios"
CAPTURES = 25


def cpu_share(demo: Path, scratch: Path) -> tuple[str, bool]:
    """The CPU time of the service and its workers by /proc, over the wall time of a queue of captures."""
    scenario = read_scenario(demo / "scenario.toml")
    with Satellite(scenario, scratch) as satellite:
        satellite.wait("1min")
        (flight,) = psutil.Process().children()
        for _ in range(CAPTURES):
            satellite.capture(demo / "data" / "scene.img")
        began, before = time.monotonic(), sum(flight.cpu_times()[:4])
        satellite.wait("5min")
        seconds = time.monotonic() - began
        share = (sum(flight.cpu_times()[:4]) - before) / seconds
    asked = scenario.computer.cpu_share
    return f"CPU share: {share:.1%} over {seconds:.0f} s, for {asked:.0%} asked", abs(share - asked) <= 0.02


def bad_day(demo: Path, scratch: Path) -> tuple[str, bool]:
    """The whole command, with its start-up and its page, on a corner of Indian Pines."""
    (scratch / "run").symlink_to(demo / "run")
    np.save(scratch / "scene.npy", load_indian_pines().cube[:48, :48])
    scenario = shutil.copy(EXAMPLES / "bad-day.toml", scratch)
    began = time.monotonic()
    run = subprocess.run(
        [Path(sys.executable).with_name("orbayes-hil"), "run", scenario, "--out", scratch / "out"]
    )
    seconds = time.monotonic() - began
    products = len(list(scratch.glob("out/products/*.orbp")))
    return f"Bad day: {products} of 100 products in {seconds:.0f} s", run.returncode == 0 and seconds < 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path, help="the folder that orbayes-hil demo wrote")
    demo = parser.parse_args().demo.absolute()
    verdicts = [map_size(demo), model_size(demo)]
    for measure in (cpu_share, bad_day):
        with TemporaryDirectory() as scratch:
            verdicts.append(measure(demo, Path(scratch)))
    for text, held in verdicts:
        print(f"{'held  ' if held else 'MISSED'}  {text}")
    sys.exit(not all(held for _, held in verdicts))


if __name__ == "__main__":
    main()
