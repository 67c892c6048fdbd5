"""``orbayes keygen``"""

from pathlib import Path

import click

from orbayes.shared.cli.options import OUTPUT, finish, overwrite_option
from orbayes.shared.formats.keys import generate_keys, key_id, load_signing_key


@click.command()
@click.option("--out", required=True, type=OUTPUT, metavar="NAME", help="Writes NAME.key and NAME.pub.")
@click.option("--recovery", is_flag=True, help="Make a recovery key, which can replace a stolen one.")
@overwrite_option
def keygen(out: Path, recovery: bool, overwrite: bool) -> None:
    """Make a key pair that signs uploads and telecommands.

    NAME.key stays on the ground, readable only by you. NAME.pub goes on the satellite.
    """
    secret, public = generate_keys(out, overwrite=overwrite, recovery=recovery)
    key = key_id(load_signing_key(secret).verify_key).hex()
    kind, care = ("recovery key", "offline") if recovery else ("key", "secret")
    summary = f"Made {kind} {key}. Keep {secret} {care} and backed up; put {public} on the satellite."
    finish({"key": key, "secret": secret, "public": public, "recovery": recovery}, summary)
