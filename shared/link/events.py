"""Everything that the satellite reports as having happened."""

import re
from dataclasses import dataclass
from typing import ClassVar

from orbayes.shared.link.encoding import Message, Uint32
from orbayes.shared.link.messages import Telemetry

KINDS: dict[str, type["Event"]] = {}


class Event(Message):
    """`kind` names the class for scripts, as in ``capture-accepted``, and ``str`` gives a sentence.

    A `warning` reports trouble, and stands out in a control centre's log.
    """

    kind: ClassVar[str]
    text: ClassVar[str]
    warning: ClassVar[bool] = False

    def __init_subclass__(cls, code: int | None = None) -> None:
        super().__init_subclass__(code)
        if code is not None:
            cls.kind = "-".join(re.findall("[A-Z][a-z]+", cls.__name__)).lower()
            KINDS[cls.kind] = cls

    def __str__(self) -> str:
        return self.text.format_map(vars(self))


@dataclass(frozen=True)
class CaptureEvent(Event):
    number: int
    name: str


@dataclass(frozen=True)
class FetchEvent(Event):
    number: int
    file: str


class Logged(Telemetry, code=31):
    """An event with its place in the satellite's log, counted from 1, and its time in seconds."""

    number: Uint32
    time: float
    event: Event


class Booted(Event, code=32):
    text = "Booted model {model} from slot {slot}."
    model: str
    slot: str


class NoModel(Event, code=33):
    text = "Nothing can be classified until a model is uploaded. {reason}"
    warning = True
    reason: str


class Repaired(Event, code=34):
    text = "Found damage in {place}, and repaired it from a good copy."
    warning = True
    place: str


class RepairFailed(Event, code=35):
    text = "Found damage in {place}, and could not repair it: {reason}"
    warning = True
    place: str
    reason: str


class FellBack(Event, code=36):
    text = "Fell back to model {model} in slot {slot}. {reason}"
    warning = True
    slot: str
    model: str
    reason: str


class UploadAccepted(Event, code=37):
    text = "Model {model}, counter {counter}, is on trial in slot {slot}."
    model: str
    counter: int
    slot: str
    upload: str = ""


class UploadRefused(Event, code=38):
    text = "Refused an upload. {reason}"
    warning = True
    reason: str
    upload: str = ""


class TrialPassed(Event, code=39):
    text = "Model {model} passed its trial."
    model: str


class TrialFailed(Event, code=40):
    text = "Model {model} failed its trial. {reason}"
    warning = True
    model: str
    reason: str


class CommandRefused(Event, code=41):
    text = "Refused a command. {reason}"
    warning = True
    reason: str


class ThresholdSet(Event, code=42):
    text = "The false-alarm rate for unknown pixels is now {false_alarm_rate:g}."
    false_alarm_rate: float


class CaptureAccepted(CaptureEvent, code=43):
    text = "Accepted capture {number}, {name}, of {size:,} bytes."
    size: int


class CaptureRefused(Event, code=44):
    """Only in the logs of stores of version 1."""

    text = "Refused capture {name}. {reason}"
    name: str
    reason: str


class CaptureHeld(CaptureEvent, code=45):
    text = "Capture {number}, {name}, is held, and will be tried again. {reason}"
    warning = True
    reason: str


class CaptureDiscarded(CaptureEvent, code=46):
    text = "Deleted capture {number}, {name}, as commanded."


class ProductReady(CaptureEvent, code=47):
    text = "Product {number}, {name}, is ready: {size:,} bytes by model {model}."
    size: int
    model: str
    novel_share: float | None
    seconds: float
    arena_bytes: int


class CaptureDrifted(CaptureEvent, code=48):
    text = "Capture {number}, {name}, has drifted: {novel_share:.1%} is novel, above {limit:.1%}."
    warning = True
    novel_share: float
    limit: float


class ProductDeleted(CaptureEvent, code=49):
    text = "Deleted product {number}, {name}, which the ground has acknowledged."


class EventsLost(Event, code=50):
    text = "This event and the next {more} were lost, because the log was full or damaged."
    warning = True
    more: Uint32 = 0


class CaptureWaiting(Event, code=51):
    text = "Capture {name} waits in the inbox. {reason}"
    name: str
    reason: str


class StoreFull(CaptureEvent, code=52):
    text = "Capture {number}, {name}, leaves the store short of room, and nothing may be deleted yet."
    warning = True


class CaptureEvicted(CaptureEvent, code=53):
    text = "Deleted capture {number}, {name}, no longer needed, to free {size:,} bytes of the {place}."
    size: int
    place: str


class CaptureChanged(CaptureEvent, code=54):
    text = "The camera has changed or removed capture {number}, {name}. What is there now will be classified."


class CatalogueRebuilt(Event, code=55):
    text = "Rebuilt the catalogue. {reason}. Every capture is now pinned, and plans must be sent again."
    warning = True
    reason: str


class CaptureGone(CaptureEvent, code=56):
    text = "Capture {number}, {name}, has no files left: they were deleted just before a reboot, or by hand."
    warning = True


class TransferFailed(Event, code=57):
    text = "The transfer of {name} failed ({condition}). {reason}"
    warning = True
    name: str
    condition: str
    reason: str


class ProductDamaged(CaptureEvent, code=58):
    text = "The product of capture {number}, {name}, was damaged. It is made again if its capture is kept."
    warning = True


class WorkerDied(CaptureEvent, code=59):
    text = "The worker died on capture {number}, {name}. {reason}"
    warning = True
    reason: str


class FetchDamaged(FetchEvent, code=60):
    text = "The file {file} was damaged. It is made again if its capture is kept."
    warning = True


class CaptureOverwritten(CaptureEvent, code=61):
    text = (
        "Capture {number}, {name}, was written {times} times before it could be taken. Unless those were its "
        "pieces, earlier captures are lost. Have the camera number its files."
    )
    warning = True
    times: Uint32


class KeysChanged(Event, code=70):
    text = "Took key change {counter}. The trusted keys are now {keys}."
    counter: int
    keys: str
    upload: str = ""


class PlanAccepted(Event, code=80):
    text = "Accepted plan {counter}."
    counter: int
    upload: str = ""


class PlanStarted(Event, code=81):
    text = "Plan {counter} now holds: {summary}."
    counter: int
    summary: str


class PlanWarning(Event, code=82):
    text = "A part of a plan has no effect. {reason}"
    warning = True
    reason: str


class ClassShares(CaptureEvent, code=83):
    """`shares` are those of the largest `classes`, by id. `change` is None without an earlier look."""

    text = "Capture {number}, {name}, shows {summary}."
    target: str
    captured: str
    classes: tuple[int, ...]
    shares: tuple[float, ...]
    unknown: float
    change: float | None
    summary: str


class RuleMatched(CaptureEvent, code=84):
    text = "Capture {number}, {name}, sends {send} at priority {priority:g} by the rule {rule}: {reason}."
    rule: str
    send: str
    priority: float
    reason: str
    raw_files: int


@dataclass(frozen=True)
class Sighting:
    """A patch, by the pixel nearest to its centroid. The degrees are None if its capture is not placed."""

    row: Uint32
    column: Uint32
    pixels: Uint32
    confidence: float
    longitude: float | None
    latitude: float | None


class Alert(CaptureEvent, code=85):
    """`patches` are the largest and surest of `land_class`, which is the rarest that the rule asks for."""

    text = "Alert {rule} in capture {number}, {name}: {reason}."
    warning = True
    rule: str
    reason: str
    captured: str = ""
    land_class: str = ""
    patches: tuple[Sighting, ...] = ()


class NavigationRefused(CaptureEvent, code=90):
    text = "Capture {number}, {name}: {reason}"
    warning = True
    reason: str


class FetchReady(FetchEvent, code=86):
    text = "Raw data is ready: {file}, of {size:,} bytes."
    size: int


class FetchDelivered(FetchEvent, code=87):
    text = "Deleted {file}, which the ground has acknowledged."


class FetchDropped(FetchEvent, code=88):
    text = "Dropped {file}, which will not be sent. {reason}"
    warning = True
    reason: str


class OnBoard(CaptureEvent, code=89):
    """A line of a listing. `size` is of the raw capture, and `owed` of the files that wait to go down."""

    text = "On board: capture {number}, {name}, {rows} x {columns} x {bands} in {size:,} bytes, {state}."
    rows: int
    columns: int
    bands: int
    size: int
    owed: int
    state: str
