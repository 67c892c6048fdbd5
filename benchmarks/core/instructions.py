"""ARMv7 instructions a pixel, counted under qemu: ``python -m benchmarks.core.instructions``.

It counts all that the example program does with a full capture, from self-test to product.
"""

from collections.abc import Iterable

from benchmarks.core.workloads import WORKLOADS
from rigs.instructions import STAGES, by_stage, instructions_a_pixel
from rigs.subjects import BANDS, COLUMNS, ROWS, trained_run

HYPSO_SECONDS_A_PIXEL = 0.99e-3
# Assumed: the Zynq-7030's slowest speed grade, and the two cycles that a Cortex-A9 takes for most NEON work.
CLOCK_HZ, CYCLES_AN_INSTRUCTION = 667e6, 2


def main() -> None:
    model = trained_run(BANDS, "always") / "sparse.orb"
    columns = [by_stage(instructions_a_pixel(model, make())) for make in WORKLOADS.values()]

    def show(name: str, cells: Iterable[str]) -> None:
        print(f"| {name} | {' | '.join(cells)} |")

    show("ARMv7 instructions a pixel (emulated)", WORKLOADS)
    print("|---" * (1 + len(columns)) + "|")
    for stage in STAGES:
        show(stage, (f"{each[stage]:,.0f}" for each in columns))
    show("**All**", (f"**{each.total():,.0f}**" for each in columns))
    seconds = [each.total() * CYCLES_AN_INSTRUCTION / CLOCK_HZ for each in columns]
    show("Seconds a capture (modelled)", (f"{each * ROWS * COLUMNS:.0f}" for each in seconds))
    show("Times as fast as HYPSO-1 (modelled)", (f"{HYPSO_SECONDS_A_PIXEL / each:.0f}" for each in seconds))


if __name__ == "__main__":
    main()
