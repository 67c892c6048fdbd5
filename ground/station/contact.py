"""One pass with a satellite, in real time."""

import filecmp
import hashlib
import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nacl.signing import SigningKey

from orbayes.flight.core.downlink import damage_in
from orbayes.ground.station.alerts import write_alerts
from orbayes.ground.station.station import Station
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import sync
from orbayes.shared.formats.keys import Keyring
from orbayes.shared.formats.upload import Kind, open_upload, upload_id
from orbayes.shared.link import events
from orbayes.shared.link.cfdp.unfinished import load_unfinished, save_unfinished
from orbayes.shared.link.events import OnBoard
from orbayes.shared.link.messages import MOST_LISTED, Command, Link, Order, Status
from orbayes.shared.link.settings import USUAL_LINK, LinkSettings
from orbayes.shared.link.streams import Carrier, Stream

_FIRST_ANSWER_SECONDS = 60.0
_GRACE_SECONDS = 10.0
_MOST_LISTINGS = 5


@dataclass(frozen=True)
class Contact:
    """What a pass brought. `finished` is false if it ended with work left, which the next one takes up.

    `upload` is ``accepted``, ``refused``, ``unfinished`` or None; one that was taken earlier is
    accepted, and is not sent again. `refusals` are the satellite's reasons for turning down this pass's
    upload or commands. `on_board` lists the captures, if the pass had time for that or was commanded to.
    """

    status: Status
    products: tuple[Path, ...]
    events: tuple[events.Logged, ...]
    upload: str | None
    refusals: tuple[str, ...]
    finished: bool
    on_board: tuple[OnBoard, ...] = ()


def event_as_json(logged: events.Logged) -> dict[str, Any]:
    event: Any = logged.event
    return {
        "event": logged.number,
        "time": logged.time,
        "kind": event.kind,
        **asdict(event),
        "text": str(event),
    }


@contextmanager
def command_stream(command: str) -> Iterator[Stream]:
    """The standard input and output of `command`, which is split as a shell would but run without one."""
    try:
        process = subprocess.Popen(
            shlex.split(command) or [""], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
    except (OSError, ValueError) as error:
        raise OrbayesError(f"Cannot start the target {command!r}: {error}. Check the command.") from error
    assert process.stdin
    assert process.stdout
    try:
        yield Stream(process.stdout.fileno(), process.stdin.fileno())
    finally:
        process.stdin.close()
        process.stdout.close()
        for stop in (signal.SIGTERM, signal.SIGKILL):
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            process.send_signal(stop)
        process.wait()


def run_contact(
    carrier: Carrier,
    key: SigningKey,
    link: Link,
    out: Path,
    *,
    seconds: float,
    upload: bytes | None = None,
    commands: Sequence[Command] = (),
    progress: Callable[[str], None] = lambda line: None,
    settings: LinkSettings = USUAL_LINK,
) -> Contact:
    """Talk until neither end has work left, or for `seconds`.

    Products, ``events.jsonl``, ``alerts.geojson`` and any half-sent file are kept in `out`, pass after pass.
    """
    progress_file, spool = out / ".unfinished", out / ".arriving"
    spool.mkdir(parents=True, exist_ok=True)
    products: dict[Path, None] = {}
    log: list[events.Logged] = []
    lines: dict[int, OnBoard] = {}

    def keep(name: str, arrived: Path) -> bool:
        path, damage = keep_arrival(arrived, out / name)
        if damage:
            progress(f"Set aside {path}, and gave no receipt for it. {damage}")
        else:
            products[path] = None
            progress(f"Received {path} ({path.stat().st_size:,} bytes)")
        return not damage

    def hear(logged: events.Logged) -> None:
        if isinstance(logged.event, OnBoard):
            lines[logged.event.number] = logged.event
        if logged.number or not isinstance(logged.event, OnBoard):
            log.append(logged)
            keep_event(out, logged)
        if isinstance(logged.event, events.Alert):
            write_alerts(out)

    station = Station(key, link, keep, hear, load_unfinished(progress_file), spool, settings)
    for command in commands:
        station.command(command)
    end = time.monotonic() + seconds
    try:
        first = _hail(station, carrier, end)
        if upload is not None and not _is_in_force(upload, key, first):
            station.upload(upload)
        _talk(station, carrier, end, lambda: station.busy)
        if finished := not station.busy:
            _ask_for_listing(station, carrier, end, lines)
        carrier.send(station.end_pass())
        carrier.packets(0)
    finally:
        save_unfinished(progress_file, station.endpoint.unfinished())
        station.endpoint.close()
        with suppress(OSError):  # it holds a half-received file
            spool.rmdir()
    if products and (out / "alerts.geojson").exists():
        write_alerts(out)  # the products may place more of them
    assert station.status
    log.sort(key=lambda logged: logged.number)
    new = [logged.event for logged in log if not 0 < logged.number <= first.newest_event]
    changes = [at for at, event in enumerate(new) if isinstance(event, events.KeysChanged)]
    new = new[max(changes, default=0) :]  # until then our key may not have been trusted
    refusals = list(dict.fromkeys(event.reason for event in new if isinstance(event, events.CommandRefused)))
    if station.refused:
        raise OrbayesError(" ".join(["The satellite refuses our commands.", *refusals[-1:]]))
    refusals = refusals if commands else []
    verdict, reasons = (None, []) if upload is None else _judge(upload, key, station, log)
    on_board = tuple(line for _, line in sorted(lines.items()))
    return Contact(
        station.status, tuple(products), tuple(log), verdict, (*refusals, *reasons), finished, on_board
    )


def _judge(
    upload: bytes, key: SigningKey, station: Station, log: list[events.Logged]
) -> tuple[str, list[str]]:
    """What became of an upload, with the reason if it was refused."""
    assert station.status
    name = upload_id(upload)
    answers = [logged.event for logged in log if getattr(logged.event, "upload", "") == name]
    refused = [event.reason for event in answers if isinstance(event, events.UploadRefused)]
    if len(refused) < len(answers) or _is_in_force(upload, key, station.status):
        return "accepted", []
    if refused and not station.uploads and station.has_every_event:
        return "refused", refused[-1:]
    return "unfinished", []


def _is_in_force(upload: bytes, key: SigningKey, status: Status) -> bool:
    """Whether it is the last of its kind that the satellite took, and would now be refused as a replay."""
    with suppress(OrbayesError):  # it is no model, or is the satellite's to refuse
        header, _ = open_upload(upload, Keyring((key.verify_key,)), Kind.MODEL)
        return header.content_id.hex() == status.model and (
            header.rollback or header.counter == status.counter
        )
    return upload_id(upload) in (status.last_plan, status.last_key_change)


def _hail(station: Station, carrier: Carrier, end: float) -> Status:
    """Begin a pass, and wait for the satellite's first status."""
    station.begin_pass(start := time.monotonic(), end)
    _talk(station, carrier, min(end, start + _FIRST_ANSWER_SECONDS), lambda: station.status is None)
    if station.status is None:
        raise OrbayesError(
            f"The satellite did not answer in {time.monotonic() - start:.2g} s. "
            "Check that it runs `orbayes-flight serve`, without --simulated, with the same APIDs, "
            "and over UDP with this end as its --peer."
        )
    return station.status


def _ask_for_listing(station: Station, carrier: Carrier, end: float, lines: dict[int, OnBoard]) -> None:
    """Lines are not logged on board, so the ground asks again until it has them all."""
    lines.clear()
    for _ in range(_MOST_LISTINGS):
        if station.status and not station.busy and len(lines) < min(station.status.on_board, MOST_LISTED):
            station.command(Order.of(list=True))
            _talk(station, carrier, end, lambda: station.busy)


def _talk(station: Station, carrier: Carrier, end: float, goes_on: Callable[[], bool]) -> None:
    while goes_on() and not station.refused and (now := time.monotonic()) < end:
        wait = min(end - now, 0.5)
        if not carrier.congested:
            carrier.send(station.transmit(now))
            wait = min(wait, station.wake_at - now)
        if (packets := carrier.packets(wait)) is None:
            raise OrbayesError("The target closed the link. Any message of its own is above.")
        for packet in packets:
            station.receive(packet, time.monotonic())


def keep_arrival(arrived: Path, path: Path) -> tuple[Path, str]:
    """Move a file that has come down to `path`, or beside it. Returns where it is, and any damage found."""
    if damage := damage_in(path.name, arrived).replace(str(arrived), "It"):
        path = path.with_name(f"{path.name}.damaged")
    elif path.exists() and not filecmp.cmp(arrived, path, shallow=False):  # such as from a wiped store
        with arrived.open("rb") as file:
            path = path.with_stem(f"{path.stem}-{hashlib.file_digest(file, 'sha256').hexdigest()[:8]}")
    sync(arrived)
    arrived.replace(path)
    sync(path.parent)
    return path, damage


def keep_event(out: Path, logged: events.Logged) -> None:
    with (out / "events.jsonl").open("a") as file:
        print(json.dumps(event_as_json(logged)), file=file, flush=True)
        os.fsync(file.fileno())
