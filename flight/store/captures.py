"""What is known of a capture on board, and the one table of how its state may change."""

from dataclasses import dataclass, replace
from enum import Enum, StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from orbayes.shared.formats.plan import Part
from orbayes.shared.link import events


class State(StrEnum):
    WAITING = "waiting"
    HELD = "held"
    CLASSIFIED = "classified"
    ACKNOWLEDGED = "acknowledged"


class Move(Enum):
    """The states that a move starts from, the one that it leads to, its event, and when it is made.

    A move that leads to no state takes the raw capture off the books. What is ready still goes down.
    """

    ACCEPT = (), "waiting", events.CaptureAccepted, "It is whole and closed"
    CLASSIFY = ("waiting",), "classified", events.ProductReady, "Its product is made"
    SKIP = ("waiting",), "acknowledged", None, "It is classified, and a rule sends nothing"
    HOLD = ("waiting",), "held", events.CaptureHeld, "It gives an error, or three attempts end in no answer"
    RETRY = ("held",), "waiting", None, "A boot, a model or a setting comes, or the room that it lacked"
    ACKNOWLEDGE = ("classified",), "acknowledged", events.ProductDeleted, "A receipt has its product's hash"
    REMAKE = ("classified",), "waiting", events.ProductDamaged, "Its product is damaged or missing"
    CHANGE = tuple(State), "waiting", events.CaptureChanged, "The camera writes more of it"
    REPLACE = tuple(State), None, events.CaptureChanged, "It changes while it lies in the inbox"
    EVICT = ("acknowledged",), None, events.CaptureEvicted, "Its room is needed"
    DISCARD = tuple(State), None, events.CaptureDiscarded, "The ground deletes it"
    LOSE = tuple(State), None, events.CaptureGone, "A boot finds none of its files"

    def __init__(self, before: tuple[str, ...], after: str | None, event: Any, when: str) -> None:
        self.before, self.after, self.event, self.when = before, after and State(after), event, when


class File(NamedTuple):
    """One of a capture's files as it was last seen. If any of this differs, the camera has written to it."""

    name: str
    size: int
    modified: int  # nanoseconds

    @classmethod
    def at(cls, path: Path) -> "File":
        status = path.stat()
        return cls(path.name, status.st_size, status.st_mtime_ns)


class Owed(NamedTuple):
    """A file that is owed to the ground: a product, or a `part` of the raw data. Unmade, its size is 0."""

    name: str
    path: str  # within the store
    priority: float = 0
    size: int = 0
    receipt: str = ""  # in hex. A file that was found on the disk has none
    part: Part | None = None
    rule: str = ""  # that ordered the raw data, unless the ground asked for it by number
    attempts: int = 0


@dataclass(frozen=True)
class Entry:
    """A capture. The data is the first of `files`, which is empty once they are deleted."""

    number: int
    name: str
    state: State = State.WAITING
    files: tuple[File, ...] = ()
    shape: tuple[int, ...] = ()  # empty unless its header describes a whole cube
    in_inbox: bool = False
    is_copy: bool = False  # of files that stay in the inbox, because the camera may come back to them
    attempts: int = 0  # runs that began and did not end
    keep: bool | None = None  # true pins the capture, and false lets it go first
    unsure: bool = False  # the model found it unfamiliar
    owed: tuple[Owed, ...] = ()

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Entry":
        entry, owed = cls(**stored), (Owed(*one) for one in stored["owed"])
        return replace(
            entry,
            state=State(entry.state),
            files=tuple(File(*file) for file in entry.files),
            shape=tuple(entry.shape),
            owed=tuple(one._replace(part=one.part and part_from_json(one.part)) for one in owed),
        )

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def label(self) -> str:
        return f"{self.number:08d}-{self.name}"

    @property
    def fetches(self) -> tuple[Owed, ...]:
        return tuple(owed for owed in self.owed if owed.part)

    def new_product(self, priority: float) -> Owed:
        return Owed(f"{self.label}.orbp", f"products/{self.label}.v2.orbp", priority)

    def new_fetch(self, tag: str, part: Part, priority: float, rule: str = "") -> Owed:
        name = f"{self.label}.{tag}.ccsds123"
        return Owed(name, f"fetched/{name}", priority, part=part, rule=rule)


def part_from_json(stored: Any) -> Part:
    return Part._make(tuple(one) if isinstance(one, list) else one for one in stored)
