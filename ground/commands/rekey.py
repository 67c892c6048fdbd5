"""``orbayes rekey``"""

import hashlib
import re
from pathlib import Path

import click

from orbayes.flight.core.model import Model
from orbayes.ground.commands.options import upload_option
from orbayes.ground.station.describing import describe_upload
from orbayes.shared.cli.options import PATH, finish, overwrite_option
from orbayes.shared.files import note_input, write_whole
from orbayes.shared.formats.key_change import KeyChange, sign_key_change
from orbayes.shared.formats.keys import key_id, load_keyring, load_signing_key, read_key
from orbayes.shared.formats.upload import MAX_COUNTER


@click.command()
@click.option("--key", required=True, type=PATH, metavar="NAME.key", help="A secret key that stays trusted.")
@click.option(
    "--counter",
    required=True,
    type=click.IntRange(1, MAX_COUNTER),
    metavar="N",
    help="1 for the first key change, 2 for the next. With a recovery key, any higher than the last.",
)
@click.option("--add", multiple=True, type=PATH, metavar="NAME.pub", help="A key to trust. May be repeated.")
@click.option("--revoke", multiple=True, metavar="NAME.pub|ID", help="A key to revoke. May be repeated.")
@click.option(
    "--keep",
    multiple=True,
    type=PATH,
    metavar="MODEL.orb",
    help="A model on board that may still boot, although its signer is revoked.",
)
@click.option(
    "--model-counter",
    type=click.IntRange(0, MAX_COUNTER),
    metavar="N",
    help="After a theft, set the satellite's model counter back to the last that you signed.",
)
@upload_option
@overwrite_option
def rekey(
    key: Path,
    counter: int,
    add: tuple[Path, ...],
    revoke: tuple[str, ...],
    keep: tuple[Path, ...],
    model_counter: int | None,
    out: Path,
    overwrite: bool,
) -> None:
    """Prepare an upload that changes the keys that a satellite trusts.

    Signed with a recovery key, it revokes every operational key that is not given with --add.
    Models signed with a revoked key stop booting, except the factory's and those given with --keep.
    """
    if not (add or revoke or keep or model_counter is not None):
        raise click.UsageError("Name a key with --add or --revoke.")
    signer, (_, by_recovery_key) = load_signing_key(key), read_key(key, "secret")
    kept = tuple(hashlib.sha256(Model.load(path).image).digest() for path in keep)
    change = KeyChange(load_keyring(add), tuple(map(_identity, revoke)), kept, model_counter)
    change.check_signer(key_id(signer.verify_key), by_recovery_key)
    upload = sign_key_change(change, signer, counter)
    write_whole(out, upload, overwrite=overwrite)
    facts, text = describe_upload(upload, None, str(out))
    notes = [f"Wrote {out}: {text}"]
    if by_recovery_key:
        notes.append("As that is a recovery key, every other operational key will be revoked.")
    if (by_recovery_key or revoke) and not keep:
        notes.append("If a revoked key signed the flying model, it will stop. To prevent that, pass --keep.")
    finish({"out": out, **facts}, "\n".join(notes))


def _identity(name: str) -> bytes:
    """A thief's key is known only by the id that events show."""
    if re.fullmatch("[0-9a-fA-F]{16}", name):
        return bytes.fromhex(name)
    note_input(Path(name))
    return load_keyring([Path(name)]).ids.pop()
