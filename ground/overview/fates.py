"""What the satellite's events say became of each capture, and why."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from orbayes.shared.link import events

_READERS = {kind: TypeAdapter(event) for kind, event in events.KINDS.items()}


@dataclass(frozen=True)
class Fate:
    """`send` is what the rules chose, or empty if the capture was not classified.

    `raw` tells of raw data that was ordered and has not come, and `end` why the capture was deleted.
    """

    shows: str
    send: str
    why: str
    raw: str
    end: str


def read_events(folder: Path) -> tuple[list[events.Logged], dict[str, str]]:
    """The events that `contact` kept at any depth, once each and in order, and a fault of each file."""
    found, faults = set(), {}
    for path in folder.rglob("events.jsonl"):
        for number, line in enumerate(path.read_bytes().splitlines(), 1):
            try:
                fields = json.loads(line)
                event = _READERS[fields["kind"]].validate_python(fields)
                found.add(events.Logged(int(fields["event"]), float(fields["time"]), event))
            except (ValueError, LookupError, TypeError, OverflowError):
                faults[str(path.relative_to(folder))] = f"Line {number} is no event. Such lines are left out."
    return sorted(found, key=lambda logged: (logged.number, logged.time)), faults


def capture_in(event: events.Event) -> str | None:
    """The capture that an event is about, named as its product is."""
    if isinstance(event, events.FetchEvent):
        return event.file.rsplit(".", 2)[0]
    return f"{event.number:08d}-{event.name}" if isinstance(event, events.CaptureEvent) else None


def by_capture(log: Iterable[events.Event]) -> dict[str, list[events.Event]]:
    about = defaultdict(list)
    for event in log:
        if name := capture_in(event):
            about[name].append(event)
    return dict(about)


def fate_of(told: Sequence[events.Event], raw_files_down: int) -> Fate:
    shows, send, why, end = "", "", "It was not classified.", ""
    for event in told:
        match event:
            case events.CaptureHeld():
                why = f"Held. {event.reason}"
            case events.ClassShares():
                shows, send, why = event.summary, "full", "No rule matched."
            case events.RuleMatched():
                send, why = event.send, f"Rule {event.rule}, priority {event.priority:g}: {event.reason}."
                why += " No window was clear enough." * (send == "raw" and not event.raw_files)
            case events.CaptureEvicted():
                end = f"The uncompressed capture was evicted for the {event.place}."
            case events.CaptureDiscarded():
                end = "The capture was deleted on the ground's word."
            case events.CaptureGone():
                end = "The capture's files were gone after a reboot."
    return Fate(shows, send, why, " ".join(_raw_data(told, raw_files_down)), end)


def _raw_data(told: Sequence[events.Event], down: int) -> Iterator[str]:
    dropped = {event.file: event.reason for event in told if isinstance(event, events.FetchDropped)}
    named = {event.file for event in told if isinstance(event, events.FetchReady)} | dropped.keys()
    ordered = sum(not file.rsplit(".", 2)[-2:][0].startswith("rule") for file in named)
    ordered += max((event.raw_files for event in told if isinstance(event, events.RuleMatched)), default=0)
    if dropped:
        yield f"{len(dropped)} of {ordered} raw files dropped. {' '.join(dict.fromkeys(dropped.values()))}"
    if (left := ordered - down - len(dropped)) > 0:
        yield f"{left} of {ordered} raw files still to go."
