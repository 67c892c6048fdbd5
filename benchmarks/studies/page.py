"""A page of the docs that studies write, and the command that computes what it lacks."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from benchmarks.studies.running import compute
from benchmarks.studies.section import Section
from benchmarks.studies.study import Scale, Study
from orbayes.ground.tasks import scheduler_option
from orbayes.shared.cli.options import PATH
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import write_whole

_ROOT = Path(__file__).resolve().parents[2]


def page_command(known: Mapping[str, Study], introduction: str, page: str, folder: str) -> click.Command:
    """`introduction` may hold ``{minutes}``. Cells are kept in `folder`, below ``build``."""

    @click.command()
    @click.argument("names", nargs=-1, type=click.Choice(list(known)))
    @click.option("--quick", is_flag=True, help="Brief training on few splits, only to show that they run.")
    @click.option("--finished", is_flag=True, help="Compute nothing: write the page from the finished cells.")
    @click.option(
        "--cache", type=PATH, default=_ROOT / "build" / folder, help="Where finished cells are kept."
    )
    @scheduler_option
    def main(names: tuple[str, ...], quick: bool, finished: bool, cache: Path, scheduler: str | None) -> None:
        """Run the studies named, or all, and write their page."""
        studies, scale = [known[name] for name in dict.fromkeys(names or known)], Scale(quick)
        path = (cache if quick or names else _ROOT / "docs") / page
        try:
            if not finished:
                compute(studies, scale, cache.resolve(), scheduler)
            write_whole(path, _page(introduction, studies, scale, cache).encode(), overwrite=True)
        except OrbayesError as error:
            raise click.ClickException(str(error)) from error
        click.echo(path)

    return main


def _page(introduction: str, studies: Sequence[Study], scale: Scale, cache: Path) -> str:
    """Cells that are not finished are left out, and counted."""
    blocks, seconds = ["**This is a quick run: its figures mean nothing.**"] if scale.quick else [], {}
    for study in studies:
        cells, section = study.cells(scale), Section()
        records = {key: cell.record(cache) for key, cell in cells.items() if cell.path(cache).exists()}
        seconds |= {cells[key].name: record["seconds"] for key, record in records.items()}
        if records:
            study.write(section, {key: record["result"] for key, record in records.items()})
        missing = f" {len(cells) - len(records)} of its {len(cells)} cells have not been run."
        blocks += [f"## {study.title}", f"Study `{study.name}`.{missing * (len(records) < len(cells))}"]
        blocks += section.blocks
    return "\n\n".join([introduction.format(minutes=sum(seconds.values()) / 60), *blocks]) + "\n"
