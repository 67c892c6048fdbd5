"""The options that ``classify`` and ``serve`` share."""

import click

from orbayes.flight.core.inference import MAX_THREADS
from orbayes.shared.cli.options import SIZE

memory_option = click.option(
    "--memory", type=SIZE, default="4MiB", show_default=True, help="The core's working memory."
)
downlink_option = click.option("--downlink", type=SIZE, help="The largest size of a product, such as 20kB.")
correction_option = click.option(
    "--no-correction", is_flag=True, help="Do not correct for sky, exposure, stripes or faulty bands."
)
threads_option = click.option(
    "--threads",
    type=click.IntRange(1, MAX_THREADS),
    default=1,
    show_default=True,
    metavar="N",
    help="Threads for one capture, which share --memory.",
)
