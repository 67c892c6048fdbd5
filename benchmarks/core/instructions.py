"""ARMv7 instructions a pixel, counted under qemu: ``python -m benchmarks.core.instructions``.

It counts all that the example program does with a full capture, from self-test to product.
"""

from rigs.instructions import by_stage, instructions_a_pixel
from rigs.subjects import BANDS, COLUMNS, ROWS, indian_pines, trained_run

HYPSO_SECONDS_A_PIXEL = 0.99e-3
# Assumed: the Zynq-7030's slowest speed grade, and the two cycles that a Cortex-A9 takes for most NEON work.
CLOCK_HZ, CYCLES_AN_INSTRUCTION = 667e6, 2


def main() -> None:
    stages = by_stage(instructions_a_pixel(trained_run(BANDS, "always") / "sparse.orb", indian_pines(BANDS)))
    print("| Stage | ARMv7 instructions a pixel (emulated) | Share |\n|---|---|---|")
    for stage, count in [*stages.items(), ("**All**", stages.total())]:
        print(f"| {stage} | {count:,.0f} | {count / stages.total():.0%} |")
    seconds = stages.total() * CYCLES_AN_INSTRUCTION / CLOCK_HZ
    print(f"\n{seconds * 1e3:.3f} ms a pixel, {seconds * ROWS * COLUMNS:.0f} s a capture (modelled)")
    print(f"{HYPSO_SECONDS_A_PIXEL / seconds:.0f} times as fast as HYPSO-1's published figure (modelled)")


if __name__ == "__main__":
    main()
