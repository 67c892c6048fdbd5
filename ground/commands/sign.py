"""``orbayes sign``"""

from datetime import UTC, datetime
from pathlib import Path

import click

from orbayes.flight.core.model import Model
from orbayes.ground.commands.options import key_option, upload_option
from orbayes.ground.station.describing import describe_upload
from orbayes.ground.station.signing import read_plan, sign_model, sign_plan
from orbayes.shared.cli.options import PATH, finish, overwrite_option
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_writable, write_whole
from orbayes.shared.formats.keys import load_signing_key
from orbayes.shared.formats.plan import Plan
from orbayes.shared.formats.plan_values import is_date
from orbayes.shared.formats.upload import MAX_COUNTER


@click.command()
@click.argument("source", type=PATH, metavar="MODEL.orb|PLAN.toml")
@key_option
@click.option(
    "--counter",
    required=True,
    type=click.IntRange(0, MAX_COUNTER),
    metavar="N",
    help="Above any that the satellite has taken, so 1 for the first. Models and plans count apart.",
)
@click.option("--base", type=PATH, metavar="OLD.orb", help="Send only the difference from this flying model.")
@click.option("--rollback", is_flag=True, help="Let the satellite take it once, even with an old counter.")
@click.option("--model", type=PATH, metavar="FLYING.orb", help="Check a plan's classes against this model.")
@upload_option
@overwrite_option
def sign(
    source: Path,
    key: Path,
    counter: int,
    base: Path | None,
    rollback: bool,
    model: Path | None,
    out: Path,
    overwrite: bool,
) -> None:
    """Prepare a model or a plan for upload: check it, compress it and sign it."""
    is_plan = source.suffix.lower() == ".toml"
    if is_plan and (base or rollback):
        raise click.UsageError("--base and --rollback are for a model, not for a plan.")
    if model and not is_plan:
        raise click.UsageError("--model is for a plan, whose name ends in .toml.")
    if counter == 0 and not rollback:
        raise OrbayesError("No satellite takes counter 0, which it has from the factory. Count from 1.")
    check_writable(out, overwrite=overwrite)
    if is_plan:
        plan, flying = read_plan(source), model and Model.load(model)
        if flying and (problems := list(plan.problems(flying.description.classes, flying.has_novelty))):
            raise OrbayesError("\n  ".join([f"{source} does not suit {model}:", *problems]))
        upload, notes = sign_plan(plan, load_signing_key(key), counter), _notes(plan)
    else:
        new, old = Model.load(source), Model.load(base) if base else None
        upload, notes = sign_model(new, load_signing_key(key), counter, old, rollback), []
    facts, text = describe_upload(upload, None, str(out))
    write_whole(out, upload, overwrite=overwrite)
    finish({"out": out, **facts}, "\n".join([f"Wrote {out}: {text}", *notes]))


def _notes(plan: Plan) -> list[str]:
    notes = ["It has no rules, so those on board stay in force."] if plan.rules is None else []
    if "from" in plan.tables and is_date(plan.tables["from"]):
        notes.append(f"It holds from {datetime.fromtimestamp(plan.start, UTC):%Y-%m-%d %H:%M:%S} UTC.")
    elif "from" in plan.tables:
        notes.append(f"It holds from when the satellite's clock reads {plan.start:,.0f} s.")
    return notes
