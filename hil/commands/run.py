"""``orbayes-hil run``"""

from pathlib import Path

import click

from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option


@click.command()
@click.argument("scenario", type=PATH)
@click.option("--out", required=True, type=OUTPUT, metavar="FOLDER", help="For the results and the products.")
@click.option(
    "--target",
    metavar="TARGET",
    help="Instead of the scenario's: local, qemu:FOLDER, serial:PORT[@BAUD] or a command in quotes.",
)
@click.option("--key", type=PATH, metavar="NAME.key", help="The secret key of a board that you flashed.")
@overwrite_option
def run(scenario: Path, out: Path, target: str | None, key: Path | None, overwrite: bool) -> None:
    """Fly SCENARIO, a TOML file, and judge it. The exit status is 1 if any check fails.

    Writes results.json, junit.xml, timeline.html and the products.
    """
    from orbayes.hil.scenario.reading import read_scenario

    plan = read_scenario(scenario, target=target, key=key)

    from orbayes.hil.runner import PAGE, run_scenario

    result = run_scenario(plan, out, overwrite=overwrite, progress=True)
    finish(result.as_json(), f"{result}\nTimeline: {out / PAGE}")
    click.get_current_context().exit(not result.passed)
