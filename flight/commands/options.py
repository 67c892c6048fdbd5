"""The options of the core, which ``classify`` and ``serve`` share."""

import click

from orbayes.flight.core.inference import MAX_THREADS
from orbayes.shared.cli.options import SIZE

memory_option = click.option(
    "--memory", type=SIZE, default="4MiB", show_default=True, help="The core's working memory."
)
threads_option = click.option(
    "--threads",
    type=click.IntRange(1, MAX_THREADS),
    default=1,
    show_default=True,
    metavar="N",
    help="Threads for one capture, which share --memory.",
)
