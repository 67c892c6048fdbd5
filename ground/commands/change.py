"""``orbayes change``"""

from pathlib import Path
from typing import Any

import click

from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option


@click.command()
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--out", type=OUTPUT, required=True, help="The probability of change, as .tif or .npy.")
@click.option(
    "--prior",
    type=float,
    default=0.1,
    show_default=True,
    metavar="P",
    help="How likely change is before the dates are seen. Lower calls less.",
)
@click.option(
    "--ignore", multiple=True, metavar="CLASS", help="A class that hides the ground, such as cloud."
)
@overwrite_option
def change(before: Path, after: Path, out: Path, **options: Any) -> None:
    """Map the probability of change between two dates, and list the transitions and their areas.

    BEFORE and AFTER are downlink products, or files from `classify --probabilities`. A pixel that is
    unknown on either date is never change.
    """
    from orbayes.ground.evaluation.change import map_change
    from orbayes.ground.report.tables import change_text

    found = map_change(before, after, out, **options)
    text = f"{change_text(found)}\n\nWrote {out}."
    finish(found.as_json() | {"out": out}, text, warnings=found.warnings)
