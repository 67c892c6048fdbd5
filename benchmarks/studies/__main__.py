"""Run the studies that are not yet done, and write their page: ``python -m benchmarks.studies``."""

from pathlib import Path

import click

from benchmarks.studies.running import STUDIES, compute, write_page
from benchmarks.studies.study import Scale
from orbayes.ground.tasks import scheduler_option
from orbayes.shared.cli.options import PATH
from orbayes.shared.errors import OrbayesError

_ROOT = Path(__file__).resolve().parents[2]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(STUDIES)))
@click.option("--quick", is_flag=True, help="Tiny networks on a little data, only to show that they run.")
@click.option("--cache", type=PATH, default=_ROOT / "build/studies", help="Where finished cells are kept.")
@click.option(
    "--out", type=PATH, help="The page's folder. Default: docs for a full run of all, else the cache."
)
@click.option("--dermamnist", type=PATH, metavar="FILE.npz", help="MedMNIST's dermamnist.npz, to study too.")
@click.option(
    "--folds", type=click.IntRange(1, 100), default=5, help="Splits of Indian Pines. The thesis has 5."
)
@scheduler_option
def main(
    names: tuple[str, ...],
    quick: bool,
    cache: Path,
    out: Path | None,
    dermamnist: Path | None,
    folds: int,
    scheduler: str | None,
) -> None:
    """Reproduce the papers' experiments: those named, or all. An interrupted run goes on where it stopped."""
    if "dermamnist" in names and not dermamnist:
        raise click.UsageError("The study dermamnist needs MedMNIST's file: give --dermamnist.")
    studies = [
        STUDIES[name] for name in dict.fromkeys(names or STUDIES) if dermamnist or name != "dermamnist"
    ]
    scale = Scale(quick, dermamnist and dermamnist.resolve(), folds)
    try:
        compute(studies, scale, cache.resolve(), scheduler)
        click.echo(write_page(studies, scale, cache, out or (cache if quick or names else _ROOT / "docs")))
    except OrbayesError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
