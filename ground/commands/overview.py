"""``orbayes overview``"""

import gc
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option


@click.command()
@click.argument("downlink", type=PATH)
@click.option("--out", metavar="FOLDER", type=OUTPUT, required=True, help="Gets index.html and catalog.json.")
@click.option("--run", type=PATH, help="The flying model's run, to choose pixels and show its classes by.")
@click.option("--count", type=click.IntRange(1, 1000), default=32, show_default=True, help="Pixels to label.")
@overwrite_option
def overview(downlink: Path, out: Path, **options: Any) -> None:
    """Show a folder of products as one page, on which pixels can be labelled, and catalogue their maps.

    Run it again after each pass: it decodes only what is new.
    """
    gc.set_threshold(100_000)  # collecting often would take a sixth of a rerun
    from orbayes.ground.overview.writing import write_overview
    from orbayes.ground.report.tables import plain

    done = write_overview(downlink, out, progress=sys.stderr.isatty(), **options)
    warnings = [plain(f"{name}: {fault}") for name, fault in done.damaged.items()]
    summary = f"{done.page}: {done.products:,} products, {done.new:,} of them new. Maps: {done.catalogue}"
    finish(asdict(done), summary, warnings=warnings)
