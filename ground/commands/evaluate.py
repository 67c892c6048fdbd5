"""``orbayes evaluate``"""

from pathlib import Path
from typing import Any

import click

from orbayes.ground.commands.options import label_options
from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_writable


@click.command()
@click.argument("maps", metavar="MAP...", type=PATH, nargs=-1, required=True)
@click.option("--labels", type=PATH, multiple=True, required=True, help="For all maps, or repeated for each.")
@click.option(
    "--probabilities", type=PATH, multiple=True, help="For each map; adds Brier score and calibration."
)
@click.option(
    "--against", type=PATH, multiple=True, help="For each map, another model's; shows what changes."
)
@click.option(
    "--sample",
    type=click.Choice(["random", "stratified"], case_sensitive=False),
    help="The labels were drawn so; adds areas that are corrected for the map's errors.",
)
@click.option("--report", type=OUTPUT, metavar="FILE.html", help="Also write the results as a page.")
@label_options
@overwrite_option
def evaluate(maps: tuple[Path, ...], report: Path | None, overwrite: bool, **options: Any) -> None:
    """Score maps against labels: accuracy, kappa, F1, confusion, calibration and area by class.

    Several maps are scored as one. A map may come from any program. MAP, --probabilities and
    --against may each be a folder that classify filled. For a verdict on a model, use qualify.
    """
    from orbayes.ground.evaluation.evaluate import evaluate_maps
    from orbayes.ground.report.evaluation_page import evaluation_text, write_evaluation_page

    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise OrbayesError(
                f"The report is a web page, but {report} is not named as one. End it in .html."
            )
        check_writable(report, overwrite=overwrite)
    evaluation = evaluate_maps(maps, **options)
    if report:
        write_evaluation_page(report, evaluation, maps, overwrite=overwrite)
    finish(evaluation.as_json(), evaluation_text(evaluation), warnings=evaluation.warnings)
