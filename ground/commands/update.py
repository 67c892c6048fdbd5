"""``orbayes update``"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from orbayes.ground.commands.options import label_options, scene_options
from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option
from orbayes.shared.units import format_size


@click.command()
@click.argument("run", type=PATH)
@click.argument("source", metavar="SCENE|PRODUCT", type=PATH, nargs=-1, required=True)
@click.option("--labels", type=PATH, multiple=True, required=True, help="New labels, of old or new classes.")
@click.option("--out", metavar="RUN", type=OUTPUT, required=True, help="The folder of the new run.")
@scene_options
@label_options
@overwrite_option
def update(run: Path, source: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Teach a run's sparse model new labels, without its old training data.

    Give the scene that was labelled, or any number of products or folders of them.

    Few weights change, so the new model goes up as a small difference: sign it with --base RUN/sparse.orb.
    """
    from orbayes.ground.learning import update as learning

    new = learning.update(run, list(source), out=out, **options)
    facts, model = new.metrics["update"], new.metrics["models"]["sparse"]
    lines = [
        f"Learnt {facts['pixels']:,} pixels: {facts['right_before']:.1%} were right before, "
        f"{facts['right_after']:.1%} are now.",
        *(f"Left out {count:,} labels: {reason}." for reason, count in new.metrics["lost_labels"].items()),
        *(f"New class {each['id']}: {each['name']}" for each in facts["new_classes"]),
        f"{new.sparse}: {format_size(model['bytes'])}, "
        f"or {format_size(facts['difference_bytes'])} as a difference from model {facts['base']}.",
        _calibration(facts),
        *(f"Fault: {fault}" for fault in facts["faults"]),
        f"Before it flies, test it on other labels with orbayes qualify --against {run / 'sparse.orb'}",
    ]
    finish({"run": out, **new.metrics}, "\n".join(lines), warnings=new.metrics["warnings"])


def _calibration(facts: Mapping[str, Any]) -> str:
    from orbayes.ground.learning.review import FEWEST_BLOCKS, FEWEST_PIXELS

    if scores := facts["held_out"]:
        return (
            f"Recalibrated on {scores['pixels']:,} labels that a trial held out, of which it had "
            f"{scores['accuracy']:.1%} right. The temperature is scaled by {facts['temperature_factor']:.2f}."
        )
    return f"Not recalibrated, which takes {FEWEST_PIXELS} labels in {FEWEST_BLOCKS} places."
