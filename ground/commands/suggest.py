"""``orbayes suggest``"""

from pathlib import Path
from typing import Any

import click

from orbayes.ground.commands.options import scene_options
from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option


@click.command()
@click.argument("run", type=PATH)
@click.argument("source", metavar="SCENE|PRODUCT", type=PATH, nargs=-1, required=True)
@click.option("--count", type=click.IntRange(min=1), required=True, help="How many pixels to propose.")
@click.option("--out", metavar="FILE", type=OUTPUT, required=True, help="A .gpkg or .csv to write.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@scene_options
@overwrite_option
def suggest(source: tuple[Path, ...], out: Path, overwrite: bool, **options: Any) -> None:
    """Propose pixels that are worth labelling, from a scene or from the spectra in products.

    Give any number of products, or folders of them: the pixels are spread over all.

    Fill in the file's class column, with ids or names, and give it to update or train as --labels.
    """
    from orbayes.ground.learning import suggest as learning

    learning.check_suggestions_path(out, overwrite=overwrite)
    found = learning.suggest(source=list(source), **options)
    found.write(out, overwrite=overwrite)
    result = {"out": out, "count": len(found.rows), "warnings": found.warnings}
    spread = f" of {len(found.grids):,} products" * (len(found.grids) > 1)
    text = f"{out}: {len(found.rows):,} pixels{spread}. Fill in its class column."
    finish(result, text, warnings=found.warnings)
