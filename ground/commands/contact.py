"""``orbayes contact``"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from orbayes.ground.commands.options import key_option
from orbayes.ground.station.contact import Contact, command_stream, event_as_json, run_contact
from orbayes.ground.station.signing import read_upload
from orbayes.shared.cli.link_options import link_of, link_options
from orbayes.shared.cli.options import PATH, TIME, Quantity, baud_option, finish
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_folder
from orbayes.shared.formats.keys import load_signing_key
from orbayes.shared.formats.plan_values import numbers
from orbayes.shared.link.datagrams import Address, open_datagrams
from orbayes.shared.link.events import OnBoard
from orbayes.shared.link.messages import Order
from orbayes.shared.link.settings import LinkSettings
from orbayes.shared.link.streams import serial_stream
from orbayes.shared.units import format_size

_MOST_DELETIONS = 100  # in one command, which must fit a frame


@click.command()
@click.option("--target", metavar="COMMAND", help="Runs `orbayes-flight serve`, here or through ssh.")
@click.option("--serial", "port", metavar="PORT", help="The satellite's serial port, instead of --target.")
@baud_option
@link_options
@key_option
@click.option("--send", type=PATH, metavar="UPLOAD", help="A model or a plan from `orbayes sign`.")
@click.option("--out", required=True, type=PATH, metavar="FOLDER", help="Gathers products and events.")
@click.option(
    "--false-alarm-rate",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="FRACTION",
    help="Mark novel pixels as unknown, and this share of familiar ones too. 0 restores the default.",
)
@click.option(
    "--delete",
    multiple=True,
    type=Quantity("list", numbers),
    metavar="NUMBERS",
    help="Delete these raw captures, such as 3,12-15. Their products still come down.",
)
@click.option(
    "--list", "lists", is_flag=True, help="List what is on board first, and not only if time is left."
)
@click.option("--discard-held", is_flag=True, help="Delete the captures that could not be classified.")
@click.option(
    "--duration", type=TIME, default="10min", show_default=True, help="The longest that the pass lasts."
)
def contact(
    target: str | None,
    port: str | None,
    baud: int,
    udp: tuple[Address, Address] | None,
    link_settings: LinkSettings,
    key: Path,
    send: Path | None,
    out: Path,
    radio: list[Any],
    duration: float,
    **orders: Any,
) -> None:
    """Run one pass with a satellite: commands, a model or a plan up; products, raw data and events down.

    The pass ends early when neither end has work left. If it ends first, run the same command again and the
    transfers carry on. The exit status is 1 if anything was refused, or if the upload is unfinished.
    """
    if [target, port, udp].count(None) != 2:
        raise click.UsageError("Give one of --target, --serial and --udp.")
    link, commands = link_of(radio, baud if port else None), _commands(**orders)
    check_folder(out)
    signing_key = load_signing_key(key)
    upload = read_upload(send) if send else None
    with (
        open_datagrams(*udp) if udp else serial_stream(port, baud) if port else command_stream(target or "")
    ) as carrier:
        done = run_contact(
            carrier,
            signing_key,
            link,
            out,
            seconds=duration,
            upload=upload,
            commands=commands,
            progress=lambda line: click.echo(line, err=True),
            settings=link_settings,
        )
    result = {
        "finished": done.finished,
        "upload": done.upload,
        "refusals": done.refusals,
        "products": done.products,
        "status": {key: value for key, value in vars(done.status).items() if key not in ("tag", "session")},
        "on_board": [asdict(line) for line in done.on_board],
        "events": [event_as_json(logged) for logged in done.events],
    }
    finish(result, _summary(done, out))
    if done.refusals:
        raise OrbayesError("\n".join(f"The satellite refused: {reason}" for reason in done.refusals))
    if done.upload == "unfinished":
        raise OrbayesError(f"The pass ended before {send} was judged. Run the same command to carry on.")


def _commands(delete: Any, discard_held: bool, false_alarm_rate: float | None, lists: bool) -> list[Order]:
    doomed, most = sorted({number for listed in delete for number in listed}), _MOST_DELETIONS
    return [
        *[Order.of(delete_held=True)] * discard_held,
        *(Order.of(delete=doomed[at : at + most]) for at in range(0, len(doomed), most)),
        *([] if false_alarm_rate is None else [Order.of(settings={"false_alarm_rate": false_alarm_rate})]),
        *[Order.of(list=True)] * lists,
    ]


def _summary(done: Contact, out: Path) -> str:
    status = done.status
    model = f"model {status.model} from slot {status.slot}" if status.model else "no model"
    trial = ", on trial" if status.on_trial else ""
    lines = [
        *(f"{logged.number:6}  {logged.event}" for logged in done.events),
        f"Products received into {out}: {len(done.products)}",
        f"The satellite flies {model}{trial}; its counter is {status.counter}.",
        f"Still on board: {status.products} files to send and {status.captures} captures, "
        f"in {format_size(status.stored_bytes)} of {format_size(status.quota)}.",
        f"{status.waiting} captures wait and {status.held} are held. Stuck in the inbox: {status.strays}.",
        *map(_line, done.on_board),
    ]
    if not done.finished:
        lines.append("The pass ended with work left. Run the same command to carry on.")
    return "\n".join(lines)


def _line(line: OnBoard) -> str:
    raw = f"{line.rows} x {line.columns} x {line.bands}, {format_size(line.size)}" if line.size else "deleted"
    owed = f"; {format_size(line.owed)} ready to go down" * bool(line.owed)
    return f"  Capture {line.number}, {line.name} ({raw}): {line.state}{owed}"
