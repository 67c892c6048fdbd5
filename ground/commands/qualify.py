"""``orbayes qualify``"""

from pathlib import Path
from typing import Any

import click

from orbayes.ground.commands.options import label_options, scene_options
from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option


@click.command()
@click.argument("model", metavar="MODEL.orb", type=PATH)
@click.argument("scenes", metavar="SCENE...", type=PATH, nargs=-1, required=True)
@click.option("--labels", type=PATH, multiple=True, help="Labels: one file for all scenes, or one for each.")
@click.option("--against", type=PATH, metavar="OLD.orb", help="The model that this one would replace.")
@click.option("--require", type=PATH, metavar="FILE.toml", help="Limits, beside or in place of the defaults.")
@click.option("--out", metavar="FOLDER", type=OUTPUT, required=True, help="For the page, JSON and JUnit.")
@scene_options
@label_options
@overwrite_option
def qualify(out: Path, **options: Any) -> None:
    """Say whether a model is fit to fly, and exit with 1 if it is not or the labels are too few to tell.

    By default it fails for a class that is hardly ever found, for confidence well above accuracy overall or
    in one capture, and for a clear loss against the old model. Give labels that the model has not learnt.
    """
    from orbayes.ground.qualification import qualify as qualification
    from orbayes.ground.qualification.page import qualification_text

    result = qualification.qualify(out=out, **options)
    text = f"{qualification_text(result)} See {out / qualification.PAGE}"
    finish(result.as_json(), text, warnings=result.warnings)
    if not result.passed:
        raise SystemExit(1)
