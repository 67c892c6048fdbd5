"""From a model or a plan to a signed upload."""

import json
from glob import glob
from os import PathLike
from pathlib import Path
from typing import Any

from nacl.signing import SigningKey

from orbayes.flight.core.model import Model
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import note_input, read_at_most
from orbayes.shared.formats.differences import make_difference
from orbayes.shared.formats.plan import Plan
from orbayes.shared.formats.plan_tables import encode_plan, parse_plan
from orbayes.shared.formats.plan_values import listed
from orbayes.shared.formats.upload import NO_BASE, Kind, sign_upload
from orbayes.shared.link.messages import receipt
from orbayes.shared.toml_files import read_toml

_MOST_UPLOAD_BYTES = 65 * 2**20
_DOWNLINKED = (".orbp", ".ccsds123")


def sign_model(
    model: Model, key: SigningKey, counter: int, base: Model | None = None, rollback: bool = False
) -> bytes:
    """A signed, compressed upload.

    Parameters
    ----------
    counter
        The model's version. A satellite takes only a higher one than it has ever taken; a new image has 0.
    base
        A model that is on board. Only the difference from it is sent.
    rollback
        Lets the satellite take this upload once, whatever its counter.
    """
    content = bytes(model.image)
    payload = make_difference(content, bytes(base.image) if base else b"")
    ids = {"content_id": bytes.fromhex(model.id), "base": bytes.fromhex(base.id) if base else NO_BASE}
    return sign_upload(Kind.MODEL, content, key, counter, payload, rollback=rollback, **ids)


def read_plan(path: str | PathLike[str]) -> Plan:
    """Read and check a plan, and hash the files that it gives receipts for.

    Raises
    ------
    OrbayesError
        With each problem and its place in the file.
    """
    path = Path(path)
    try:
        tables = json.loads(json.dumps(read_toml(path, "plan"), default=str))  # dates become text
    except RecursionError as error:
        raise OrbayesError(f"The plan {path} nests its tables too deeply. Check the path.") from error
    if isinstance(receipts := tables.get("receipts"), dict) and "files" in receipts:
        hashes = [one for pattern in listed(receipts.pop("files")) for one in _receipts_for(pattern, path)]
        receipts["hashes"] = [*listed(receipts.get("hashes", [])), *dict.fromkeys(hashes)]
    return parse_plan(tables, str(path))


def sign_plan(plan: Plan, key: SigningKey, counter: int) -> bytes:
    """A signed upload. A satellite takes it only if `counter` is above that of every plan it has taken."""
    if not plan.summary:
        raise OrbayesError("The plan would do nothing. Check the file. To clear the rules, write: rule = []")
    return sign_upload(Kind.PLAN, encode_plan(plan), key, counter)


def read_upload(path: str | PathLike[str]) -> bytes:
    """As it is, since a bad one is the satellite's to refuse."""
    return read_at_most(Path(path), _MOST_UPLOAD_BYTES, "upload")


def _receipts_for(pattern: Any, plan: Path) -> list[str]:
    names = glob(str(pattern), root_dir=plan.parent)  # noqa: PTH207  Path.glob takes no absolute pattern
    found = [plan.parent / name for name in sorted(names)]
    files = [file for file in found if file.suffix in _DOWNLINKED and file.name[:8].isdigit()]
    if not files:
        raise OrbayesError(
            f"In {plan}, receipts.files has {pattern!r:.80}, which matches no product or fetched file. "
            "Paths start from the plan's folder, and the files must keep the names that they came with."
        )
    for file in files:
        note_input(file)
    return [f"{file.name[:8]}:{receipt(file.name, file)[8:].hex()}" for file in files]
