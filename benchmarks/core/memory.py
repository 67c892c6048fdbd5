"""Peak memory and time of whole programs, measured from outside: ``python -m benchmarks.core.memory``."""

import tempfile
from pathlib import Path

from rigs.memory import cost_of
from rigs.subjects import BANDS, COLUMNS, ROWS, indian_pines, trained_run, write_capture


def main() -> None:
    model = trained_run(BANDS, "always") / "sparse.orb"
    print(
        "| Capture | Program | Arena | Peak RSS | CPU seconds | Product's hash |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for rows, arenas in ((ROWS, (4096, 512, 256)), (10 * ROWS, (4096,))):
            header = write_capture(Path(folder) / "capture.bil", indian_pines(BANDS), rows)
            for program in ("Python", "C"):
                # The arenas take turns, so that all meet the same load.
                rounds = [
                    [cost_of(program, model, header, arena * 1024) for arena in arenas] for _ in range(5)
                ]
                for arena, *costs in zip(arenas, *rounds, strict=True):
                    cost = min(costs, key=lambda each: each.seconds)
                    print(
                        f"| {rows:,} x {COLUMNS} x {BANDS} | {program} | {arena:,} KiB "
                        f"| {cost.peak_mib:.1f} MiB | {cost.seconds:.2f} | {cost.product} |"
                    )


if __name__ == "__main__":
    main()
