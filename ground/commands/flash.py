"""``orbayes flash``"""

from pathlib import Path
from typing import Any

import click

from orbayes.flight.core.model import Model
from orbayes.flight.slots.records import SlotState
from orbayes.ground.commands.options import key_option
from orbayes.ground.station.flashing import flash_model
from orbayes.shared.cli.options import OUTPUT, PATH, SIZE, finish, trust_option
from orbayes.shared.formats.keys import load_keyring, load_signing_key


@click.command()
@click.argument("model", type=PATH, metavar="MODEL.orb")
@click.option(
    "--image", required=True, type=OUTPUT, metavar="SAT.img", help="A file, a block device or /dev/mtdN."
)
@key_option
@click.option(
    "--slot-size", type=SIZE, help="The largest model for a new image.  [default: 1MiB, or twice MODEL]"
)
@click.option(
    "--erase-block",
    type=SIZE,
    help="The largest erase block that a new image must be safe on.  [default: the flash's own, or 256KiB]",
)
@trust_option("For an update, each key that `serve` is given, if that is not just the public half of --key.")
@click.option("--overwrite", is_flag=True, help="Erase an existing image and start afresh.")
def flash(model: Path, image: Path, key: Path, trust: tuple[Path, ...], **options: Any) -> None:
    """Write a signed model into a satellite image.

    A new image gets it in the factory slot, with counter 0. An existing image gets it in slot A or B, with
    the next counter, on trial until it has classified a capture.
    """
    record = flash_model(
        Model.load(model),
        image,
        load_signing_key(key),
        **options,
        trust=load_keyring(trust) if trust else None,
        report=lambda event: click.echo(str(event), err=True),
    )
    slot, held = record.active.label, record.slots[record.active]
    name, counter, on_trial = held.model.hex(), held.counter, held.state is SlotState.TRIAL
    summary = f"Model {name} is in slot {slot} of {image}, with counter {counter}{', on trial' * on_trial}."
    finish({"image": image, "model": name, "slot": slot, "counter": counter, "on_trial": on_trial}, summary)
