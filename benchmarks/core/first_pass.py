"""What the first pass adds to a capture's time: ``python -m benchmarks.core.first_pass``."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.accuracy import captures
from benchmarks.accuracy.skies import TEST_SKIES
from orbayes.flight import Capture, Model, measure, write_product
from rigs.subjects import (
    BANDS,
    COLUMNS,
    ROWS,
    fewer_bands,
    indian_pines,
    trained_run,
    write_capture,
)

_REPEATS = 7


def _seconds(*jobs: Callable[[], object]) -> list[float]:
    """Each job's least CPU time. They take turns, so that all meet the same load."""
    times = [[] for _ in jobs]
    for _ in range(_REPEATS):
        for job, found in zip(jobs, times, strict=True):
            start = time.process_time()
            job()
            found.append(time.process_time() - start)
    return list(map(min, times))


def main() -> None:
    model = Model.load(trained_run(BANDS, "always") / "sparse.orb")
    cubes = {
        "As in training": indian_pines(BANDS),
        "Under another sky": fewer_bands(captures.under_sky(TEST_SKIES[-2]), BANDS),
        "With a dead band": indian_pines(BANDS),
        "With stripes of 3%": fewer_bands(captures.striped(0.03), BANDS),
    }
    cubes["With a dead band"][..., BANDS // 4] = 0
    print(
        f"| {ROWS} x {COLUMNS} x {BANDS}, BIL | Found | First pass | All of correction |\n|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, cube in cubes.items():
            capture = Capture.open(write_capture(Path(folder, "capture.bil"), cube, ROWS))
            product = partial(write_product, model, capture, Path(folder, "a.orbp"), overwrite=True)
            checked = measure(model, capture, correct=False)
            plain, first, corrected = _seconds(
                partial(product, correction=checked), partial(measure, model, capture), product
            )
            found = measure(model, capture).findings
            print(f"| {name} | {found} | {first / plain:.1%} | {corrected / plain - 1:.1%} |")


if __name__ == "__main__":
    main()
