"""What became of each capture, and why: sent whole, cut or dropped."""

from collections.abc import Iterator
from typing import Any

from orbayes.ground.overview.fates import by_capture, capture_in, fate_of
from orbayes.hil.mission.record import MissionRecord
from orbayes.hil.scenario.values import clock_time
from orbayes.shared.link import events
from orbayes.shared.units import format_size


def fates(record: MissionRecord) -> Iterator[dict[str, Any]]:
    """The `captures` of ``results.json``."""
    about = by_capture(seen.event for seen in record.events)
    accepted = {event.name: capture_in(event) for event in record.events_of(events.CaptureAccepted)}
    for name, taken in record.captures.items():
        fate = fate_of(about.get(accepted.get(name) or "", []), len(down := record.fetched_of(name)))
        words = ["Its product still waits."] * (fate.send not in ("", "nothing"))
        if got := record.deliveries.get(name):
            words = [f"Product of {format_size(got.size)} down at {clock_time(got.time)}."]
        if down:
            size = format_size(sum(got.size for got in down))
            words.append(f"Raw data of {size} down by {clock_time(down[-1].time)}.")
        sent = " ".join([*words, fate.raw]).strip() or "Nothing was sent."
        chosen = {"shows": fate.shows, "send": fate.send, "why": fate.why}
        yield {"name": name, "taken": taken.time, **chosen, "outcome": f"{sent} {fate.end}".strip()}
