"""What became of each capture, and why: sent whole, cut or dropped."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from orbayes.hil.mission.record import Delivery, MissionRecord
from orbayes.hil.scenario.values import clock_time
from orbayes.shared.link import events
from orbayes.shared.units import format_size


@dataclass(frozen=True)
class Fate:
    """`send` is what the rules chose, or empty if the capture was never classified."""

    name: str
    taken: float
    shows: str
    send: str
    why: str
    outcome: str


def fates(record: MissionRecord) -> list[Fate]:
    about: dict[str, list[events.Event]] = defaultdict(list)
    names: dict[int, str] = {}
    for event in (seen.event for seen in record.events):
        if isinstance(event, events.CaptureAccepted):
            names[event.number] = event.name
        elif name := names.get(getattr(event, "number", 0)):
            about[name].append(event)
    return [_fate(name, about[name], record) for name in record.captures]


def _fate(name: str, told: list[events.Event], record: MissionRecord) -> Fate:
    shows, send, why, ends = "", "", "It was not classified.", []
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
                ends.append(f"The uncompressed capture was evicted for the {event.place}.")
            case events.CaptureDiscarded():
                ends.append("The capture was deleted on the ground's word.")
    product = ["Its product still waits."] * (send not in ("", "nothing"))
    if got := record.deliveries.get(name):
        product = [f"Product of {format_size(got.size)} down at {clock_time(got.time)}."]
    words = [*product, *_raw_data(told, record.fetched_of(name))] or ["Nothing was sent."]
    return Fate(name, record.captures[name].time, shows, send, why, " ".join([*words, *ends]))


def _raw_data(told: list[events.Event], down: list[Delivery]) -> Iterator[str]:
    dropped = {event.file: event.reason for event in told if isinstance(event, events.FetchDropped)}
    named = {event.file for event in told if isinstance(event, events.FetchReady)} | dropped.keys()
    ordered = sum(not file.split(".")[-2].startswith("rule") for file in named)
    ordered += max((event.raw_files for event in told if isinstance(event, events.RuleMatched)), default=0)
    if down:
        size, time = format_size(sum(got.size for got in down)), clock_time(down[-1].time)
        yield f"Raw data of {size} down by {time}."
    if dropped:
        yield f"{len(dropped)} of {ordered} raw files dropped. {' '.join(dict.fromkeys(dropped.values()))}"
    if (left := ordered - len(down) - len(dropped)) > 0:
        yield f"{left} of {ordered} raw files still to go."
