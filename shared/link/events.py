"""Everything that the satellite reports as having happened."""

import re
from dataclasses import dataclass
from typing import ClassVar

from orbayes.shared.link.encoding import Message

KINDS: dict[str, type["Event"]] = {}


class Event(Message):
    """`kind` names the class for scripts, as in ``capture-accepted``, and ``str`` gives a sentence."""

    kind: ClassVar[str]
    text: ClassVar[str]

    def __init_subclass__(cls, code: int) -> None:
        super().__init_subclass__(code)
        cls.kind = "-".join(re.findall("[A-Z][a-z]+", cls.__name__)).lower()
        KINDS[cls.kind] = cls

    def __str__(self) -> str:
        return self.text.format_map(vars(self))


@dataclass(frozen=True)
class Logged(Message, code=31):
    """An event with its place in the satellite's log, counted from 1, and its time in seconds."""

    number: int
    time: float
    event: Event


@dataclass(frozen=True)
class Booted(Event, code=32):
    text = "Booted model {model} from slot {slot}."
    model: str
    slot: str


@dataclass(frozen=True)
class NoModel(Event, code=33):
    text = "Nothing can be classified until a model is uploaded. {reason}"
    reason: str


@dataclass(frozen=True)
class Repaired(Event, code=34):
    text = "Found damage in {place}, and repaired it from a good copy."
    place: str


@dataclass(frozen=True)
class RepairFailed(Event, code=35):
    text = "Found damage in {place}, and could not repair it: {reason}"
    place: str
    reason: str


@dataclass(frozen=True)
class FellBack(Event, code=36):
    text = "Fell back to model {model} in slot {slot}. {reason}"
    slot: str
    model: str
    reason: str


@dataclass(frozen=True)
class UploadAccepted(Event, code=37):
    text = "Model {model}, counter {counter}, is on trial in slot {slot}."
    model: str
    counter: int
    slot: str


@dataclass(frozen=True)
class UploadRefused(Event, code=38):
    text = "Refused an upload. {reason}"
    reason: str


@dataclass(frozen=True)
class TrialPassed(Event, code=39):
    text = "Model {model} passed its trial."
    model: str


@dataclass(frozen=True)
class TrialFailed(Event, code=40):
    text = "Model {model} failed its trial. {reason}"
    model: str
    reason: str


@dataclass(frozen=True)
class CommandRefused(Event, code=41):
    text = "Refused a command. {reason}"
    reason: str


@dataclass(frozen=True)
class ThresholdSet(Event, code=42):
    text = "The false-alarm rate for unknown pixels is now {false_alarm_rate:g}."
    false_alarm_rate: float


@dataclass(frozen=True)
class CaptureAccepted(Event, code=43):
    text = "Accepted capture {number}, {name}, of {size:,} bytes."
    number: int
    name: str
    size: int


@dataclass(frozen=True)
class CaptureRefused(Event, code=44):
    text = "Refused capture {name}. {reason}"
    name: str
    reason: str


@dataclass(frozen=True)
class CaptureHeld(Event, code=45):
    text = "Capture {number}, {name}, is held until the next boot or model. {reason}"
    number: int
    name: str
    reason: str


@dataclass(frozen=True)
class CaptureDiscarded(Event, code=46):
    text = "Discarded held capture {number}, {name}, as commanded."
    number: int
    name: str


@dataclass(frozen=True)
class ProductReady(Event, code=47):
    text = "Product {number}, {name}, is ready: {size:,} bytes by model {model}."
    number: int
    name: str
    size: int
    model: str
    novel_share: float | None
    seconds: float
    arena_bytes: int


@dataclass(frozen=True)
class CaptureDrifted(Event, code=48):
    text = "Capture {number}, {name}, has drifted: {novel_share:.1%} is novel, above {limit:.1%}."
    number: int
    name: str
    novel_share: float
    limit: float


@dataclass(frozen=True)
class ProductDeleted(Event, code=49):
    text = "Deleted product {number}, {name}, which the ground has acknowledged."
    number: int
    name: str


@dataclass(frozen=True)
class EventsLost(Event, code=50):
    text = "Events were lost, because the log was full or damaged."
