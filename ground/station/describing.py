"""What ``orbayes inspect`` says of satellite images, uploads and keys."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nacl.signing import SigningKey, VerifyKey

from orbayes.flight.slots.boot import load_slot
from orbayes.flight.slots.image import COPIES, SatelliteImage, find_record
from orbayes.flight.slots.records import IMAGE_MAGIC, Action, HistoryLine, Slot, SlotState
from orbayes.flight.slots.storage import FileStorage, is_device
from orbayes.flight.slots.trust import Trust
from orbayes.ground.station.signing import read_upload
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.key_change import read_key_change
from orbayes.shared.formats.keys import Keyring, key_id, read_key
from orbayes.shared.formats.plan_tables import decode_plan
from orbayes.shared.formats.upload import NO_BASE, UPLOAD_MAGIC, Kind, open_upload, read_header, upload_id
from orbayes.shared.units import format_size

Described = tuple[dict[str, Any], str]


def describe_file(path: Path, keys: Keyring | None = None) -> Described | None:
    """Facts for a program and text for a person, or None for a file of another kind. Changes nothing.

    Signatures are checked if `keys` are given.
    """
    if not (path.is_file() or is_device(path)):
        return None
    storage = FileStorage(path)
    start = storage.read(0, 32)
    if start.startswith(UPLOAD_MAGIC):
        return describe_upload(read_upload(path), keys, str(path))
    if b"orbayes-public-key" in start or b"orbayes-secret-key" in start:
        half = "public" if b"public" in start else "secret"
        raw, recovery = read_key(path, half)
        key = key_id(VerifyKey(raw) if half == "public" else SigningKey(raw).verify_key).hex()
        text = f"The {half} half of {'recovery key' if recovery else 'key'} {key}"
        return {"kind": f"{half}-key", "key": key, "recovery": recovery}, text
    if start.startswith(IMAGE_MAGIC) or find_record(storage):
        return _describe_image(SatelliteImage(storage), keys)
    return None


def describe_upload(upload: bytes, keys: Keyring | None, name: str) -> Described:
    """Raises `OrbayesError` if the upload is not whole, or if `keys` are given and none signed it."""
    header, payload = open_upload(upload, keys, None, name)
    facts: dict[str, Any] = {
        "kind": "upload",
        "carries": header.kind.label,
        "bytes": len(upload),
        "id": upload_id(upload),
        "counter": header.counter,
        "key": header.key.hex(),
        "signed_at": _date(header.signed_at // 10**6),
        "verified": keys is not None,
    }
    if header.kind is Kind.MODEL:
        model, base = header.content_id.hex(), None if header.base == NO_BASE else header.base.hex()
        facts |= {
            "model": model,
            "model_bytes": header.content_bytes,
            "base": base,
            "rollback": header.rollback,
        }
        difference = f", as a difference from {base}" if base else ""
        lines = [
            f"{'Rollback to' if header.rollback else 'Upload of'} model {model}{difference}",
            f"{len(upload):,} bytes for a model of {header.content_bytes:,}; counter {header.counter}",
        ]
    elif header.kind is Kind.KEY_CHANGE:
        _, change = read_key_change(upload, None, name)
        revoked, kept = [key.hex() for key in change.revoke], [digest.hex() for digest in change.keep]
        counter = change.model_counter
        facts |= {"add": _key_facts(change.add), "revoke": revoked, "keep": kept, "model_counter": counter}
        lines = [
            f"Key change {header.counter}, of {len(upload):,} bytes",
            f"  Adds {change.add}" if change.add.ids else "",
            f"  Revokes {', '.join(revoked)}" if revoked else "",
            *(f"  Keeps the model whose SHA-256 is {digest}" for digest in kept),
            "" if counter is None else f"  Sets the model counter to {counter}",
        ]
    else:
        plan = decode_plan(payload)
        facts |= {"summary": plan.summary, "plan": plan.tables}
        lines = [f"Plan {header.counter}, of {len(upload):,} bytes, with {plan.summary}"]
    signer = "Signed with trusted key {key}" if keys else "Names key {key} as its signer"
    return facts, "\n".join([*filter(None, lines), f"{signer.format(**facts)}, at {facts['signed_at']}"])


def _describe_image(image: SatelliteImage, keys: Keyring | None) -> Described:
    record = image.record
    trust = Trust.following(keys, record.key_changes) if keys else None
    slots = [_describe_slot(image, slot, trust) for slot in Slot]
    history = list(map(_describe_entry, record.history))
    damage = [damage.place for damage in image.find_damage()]
    facts = {
        "kind": "satellite-image",
        "active": record.active.label,
        "counter": record.counter,
        "slot_bytes": image.capacity,
        "erase_block_bytes": record.block_bytes,
        "read_only": image.hazard,
        "key_counter": read_header(record.key_changes[-1], None).counter if record.key_changes else 0,
        "slots": slots,
        "damage": damage,
        "history": history,
    }
    boots: str | None = record.active.label
    trusted = "Signatures were not checked. To check them, pass --trust NAME.pub."
    if trust:
        boots = next((slot.label for slot in record.boot_order if slots[slot]["boots"]), None)
        facts |= {"boots": boots, "keys": _key_facts(trust.keys)}
        trusted = f"Trusted keys: {trust.keys}"
    lines = [
        f"Satellite image: boots {f'slot {boots}' if boots else 'nothing'}, "
        f"highest counter {record.counter}, slots of {image.capacity:,} bytes",
        *map(_slot_line, slots),
        trusted,
        f"Laid out for erase blocks of up to {format_size(record.block_bytes)}",
        *([f"{image.hazard}."] if image.hazard else []),
        *(f"Damaged: {place}" for place in damage),
        "History:",
        *map(_history_line, history),
    ]
    return facts, "\n".join(lines)


def _describe_slot(image: SatelliteImage, slot: Slot, trust: Trust | None) -> dict[str, Any]:
    holding = image.record.slots[slot]
    facts: dict[str, Any] = {"slot": slot.label, "state": holding.state.name.lower()}
    if trust:
        facts["boots"] = holding.bootable
    if trust and holding.bootable:
        try:
            load_slot(image, slot, trust)
        except OrbayesError as error:
            facts |= {"state": "unbootable", "boots": False, "reason": str(error)}
    if holding.state is SlotState.EMPTY:
        return facts
    intact = [copy for copy in image.read_copies(slot) if copy]
    header = read_header(intact[0], None) if intact else None
    return facts | {
        "model": holding.model.hex(),
        "counter": holding.counter,
        "intact_copies": len(intact),
        "bytes": header and header.content_bytes,
        "key": header and header.key.hex(),
    }


def _describe_entry(entry: HistoryLine) -> dict[str, Any]:
    return {
        "time": _date(entry.time),
        "action": entry.action.name.lower().replace("_", " "),
        "slot": entry.slot.label,
        "counter": entry.counter,
        "key" if entry.action is Action.CHANGED_KEYS else "model": entry.model.hex(),
    }


def _key_facts(keys: Keyring) -> list[dict[str, Any]]:
    return [{"key": key_id(key).hex(), "recovery": key in keys.recovery} for key in keys]


def _slot_line(facts: dict[str, Any]) -> str:
    line = "  {slot:<7}  {state:<6}"
    if "model" in facts:
        line += "  model {model}  counter {counter}  key {key}  {intact_copies} of {copies} copies intact"
    if "reason" in facts:
        line += "\n           {reason}"
    return line.format(**facts, copies=COPIES).rstrip()


def _history_line(entry: dict[str, Any]) -> str:
    subject = "signed with key {key}" if "key" in entry else "{slot:<7}  model {model}"
    return ("  {time}  {action:<12}  " + subject + "  counter {counter}").format(**entry)


def _date(seconds: int) -> str:
    return f"{datetime.fromtimestamp(min(seconds, 2**37), UTC):%Y-%m-%dT%H:%M:%SZ}"
