"""What happened in a mission. Times are simulated seconds since it began."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from orbayes.flight import Model
from orbayes.hil.radio.channel import Transmission
from orbayes.hil.radio.passes import Pass
from orbayes.hil.target.connection import Work
from orbayes.shared.formats.plan import Send
from orbayes.shared.link.events import (
    Booted,
    CaptureAccepted,
    Event,
    FellBack,
    Logged,
    NoModel,
    RuleMatched,
    UploadAccepted,
)

E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class Intervention:
    """Something that the harness did to the satellite."""

    time: float
    kind: str
    text: str


@dataclass(frozen=True)
class Taken:
    """A capture that the camera handed over."""

    time: float
    file: Path


@dataclass(frozen=True)
class Delivery:
    """A product, or raw data, that reached the ground. `name` is its capture's."""

    time: float
    name: str
    file: Path
    size: int


@dataclass
class MissionRecord:
    passes: tuple[Pass, ...]
    uplink: list[Transmission]
    downlink: list[Transmission]
    lost_passes: list[Pass] = field(default_factory=list)
    actions: list[Intervention] = field(default_factory=list)
    events: list[Logged] = field(default_factory=list)  # on the test channel, as they happened
    heard: list[Logged] = field(default_factory=list)  # as they reached the ground
    captures: dict[str, Taken] = field(default_factory=dict)
    deliveries: dict[str, Delivery] = field(default_factory=dict)
    fetched: dict[str, Delivery] = field(default_factory=dict)  # by the file's name
    models: dict[str, Model] = field(default_factory=dict)  # by id: all that were flashed or sent up
    corrections: set[bool] = field(default_factory=lambda: {True})  # as the plans have set it
    work: list[Work] = field(default_factory=list)  # boots, classifications and compressions
    storage: list[tuple[float, int]] = field(default_factory=lambda: [(0.0, 0)])  # bytes, from each time on
    aboard: int = 0  # captures whose products the ground has yet to acknowledge
    cpu_seconds: float | None = None
    peak_resident: int | None = None
    peak_data: int | None = None
    end: float = 0.0

    def model_at(self, time: float) -> str | None:
        """The id of the model that was flying."""
        changes = (Booted, FellBack, UploadAccepted, NoModel)
        past = [seen.event for seen in self.events if seen.time <= time and isinstance(seen.event, changes)]
        return getattr(past[-1], "model", None) if past else None

    def events_of(self, kind: type[E]) -> list[E]:
        return [observed.event for observed in self.events if isinstance(observed.event, kind)]

    def fetched_of(self, name: str) -> list[Delivery]:
        return [got for got in self.fetched.values() if got.name == name]

    def skipped(self, by: float = math.inf) -> dict[str, RuleMatched]:
        """The captures of which a rule sent nothing."""
        events = (observed.event for observed in self.events if observed.time <= by)
        return {e.name: e for e in events if isinstance(e, RuleMatched) and e.send == Send.NOTHING}

    def was_accepted(self, number: int, name: str) -> bool:
        events = (observed.event for observed in reversed(self.events))
        return any(isinstance(e, CaptureAccepted) and (e.number, e.name) == (number, name) for e in events)

    @property
    def peak_stored(self) -> int:
        return max(size for _, size in self.storage)

    @property
    def cpu_rate(self) -> float | None:
        """CPU seconds for each real second of booting and classifying, where that is measured."""
        if self.cpu_seconds is None or not self.work:
            return None
        return sum(w.cpu_seconds or 0 for w in self.work) / sum(w.wall_seconds for w in self.work)
