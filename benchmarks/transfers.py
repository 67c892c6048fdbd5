"""Seeded 64 kB transfers, up and down, over a lossy radio with a break between passes.

    python -m benchmarks.transfers [--count 200] [--rate 9.6kbit/s] [--latency 10ms]

Time in contact runs from the start of the first pass, handshakes included, until the sender knows that the
file is whole. All of it is simulated.
"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

import click

from orbayes.shared.link.messages import Link
from orbayes.shared.units import parse_duration, parse_rate
from rigs.tiny_satellite import tiny_model
from rigs.transfers import FILE_BYTES, transfer


@click.command(help=__doc__)
@click.option("--count", default=200)
@click.option("--rate", default="9.6kbit/s")
@click.option("--latency", default="10ms")
def main(count, rate, latency):
    model, link, held = tiny_model(), Link(parse_rate(rate), parse_rate(rate), parse_duration(latency)), True
    for direction in ("up", "down"):
        transfers = []
        for seed in range(count):
            with tempfile.TemporaryDirectory() as folder:
                transfers.append(transfer(Path(folder), model, link, direction, seed))
        shares = [FILE_BYTES / each.seconds / link.uplink for each in transfers]
        goodput = FILE_BYTES / mean(each.seconds for each in transfers) / link.uplink
        intact, paced = sum(each.intact for each in transfers), sum(each.paced for each in transfers)
        print(
            f"{direction:4}  {intact} of {count} intact, {paced} within the rate; "
            f"goodput {goodput:.1%} of {rate} (single transfers {min(shares):.1%} to {max(shares):.1%})"
        )
        held &= intact == paced == count and goodput >= 0.7
    sys.exit(not held)


if __name__ == "__main__":
    main()
