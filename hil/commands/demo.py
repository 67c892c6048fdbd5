"""``orbayes-hil demo``"""

from pathlib import Path

import click

from orbayes.shared.cli.options import OUTPUT, finish, overwrite_option


@click.command()
@click.option(
    "--out", type=OUTPUT, default="orbayes-demo", show_default=True, help="Folder for all it makes."
)
@overwrite_option
def demo(out: Path, overwrite: bool) -> None:
    """Run a whole mission on Indian Pines, and write a report. It takes a few minutes.

    Trains a model, sends it up a lossy link to flight software that runs under a CPU share and a memory
    cap. That maps a later, modelled capture, whose map is then downlinked, decoded and scored.
    """
    from orbayes.hil.demo.mission import run_demo

    outcome = run_demo(out, overwrite=overwrite)
    finish(outcome.as_json(), str(outcome))
