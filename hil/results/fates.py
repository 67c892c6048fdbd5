"""What became of each capture, and why: sent whole, cut or dropped."""

from dataclasses import dataclass

from orbayes.ground.overview.fates import by_capture, capture_in, fate_of
from orbayes.hil.mission.record import MissionRecord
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
    about = by_capture(seen.event for seen in record.events)
    accepted = {event.name: capture_in(event) for event in record.events_of(events.CaptureAccepted)}
    return [_fate(name, about.get(accepted.get(name) or "", []), record) for name in record.captures]


def _fate(name: str, told: list[events.Event], record: MissionRecord) -> Fate:
    fate = fate_of(told, len(down := record.fetched_of(name)))
    words = ["Its product still waits."] * (fate.send not in ("", "nothing"))
    if got := record.deliveries.get(name):
        words = [f"Product of {format_size(got.size)} down at {clock_time(got.time)}."]
    if down:
        size = format_size(sum(got.size for got in down))
        words.append(f"Raw data of {size} down by {clock_time(down[-1].time)}.")
    outcome = " ".join([*words, fate.raw]).strip() or "Nothing was sent."
    return Fate(
        name, record.captures[name].time, fate.shows, fate.send, fate.why, f"{outcome} {fate.end}".strip()
    )
