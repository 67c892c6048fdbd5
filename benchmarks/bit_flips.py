"""Seeded bit flips across a satellite image, each followed by a boot and a capture.

    python -m benchmarks.bit_flips [--count 10000]

All three slots hold different models and are as small as they can be, so that most flips hit live bytes.
"""

import sys

import click

from rigs.images import flip_outcomes


@click.command(help=__doc__)
@click.option("--count", default=10_000)
def main(count):
    wrong = 0
    for flips_at_once, images in ((1, count), (8, count // 8), (32, count // 32)):
        outcomes = flip_outcomes(images, flips_at_once)
        print(f"{images:,} images with {flips_at_once} flipped in each:")
        for outcome, times in outcomes.most_common():
            print(f"{times:8,}  {outcome}")
        wrong += outcomes["WRONG MAP"]
    print(f"Wrong maps without a word: {wrong}")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
