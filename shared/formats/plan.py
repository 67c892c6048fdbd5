"""What a plan says: rules, fetches, deletions, receipts, settings and times."""

import math
import operator
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from orbayes.shared.formats.description import LandClass
from orbayes.shared.toml_files import choices_near

PLAN_VERSION = 2
UNKNOWN, NOVEL, CHANGE = "unknown", "novel", "change"
COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class Send(StrEnum):
    """Each holds all that those before it do."""

    NOTHING = "nothing"
    SUMMARY = "summary"
    MAP = "map"
    FULL = "full"
    RAW = "raw"


class Part(NamedTuple):
    """A part of a capture, and the largest error in a sample. Places count from 0, and None is all."""

    rows: tuple[int, int] | None = None
    columns: tuple[int, int] | None = None
    bands: tuple[int, ...] | None = None
    error: float = 0


WHOLE = Part()


@dataclass(frozen=True)
class Condition:
    """A bound on the share of `subject`: a class's name or id, `UNKNOWN`, `NOVEL` or `CHANGE`.

    With `in_pixels` the bound is on their count instead.
    """

    subject: str
    comparison: str
    bound: float
    in_pixels: bool = False

    def holds(self, share: float) -> bool:
        return bool(COMPARISONS[self.comparison](share, self.bound))


@dataclass(frozen=True)
class Rule:
    """Raw data is `part`, in so many `strips` of rows, each cropped to keep out the classes to `avoid`.

    `spectra` is how many go down with a map. With `around`, raw data is the patches and so wide a margin.
    """

    name: str
    when: tuple[Condition, ...] = ()
    targets: tuple[str, ...] = ()
    send: Send = Send.FULL
    priority: float = 0
    keep: bool | None = None
    alert: bool = False
    part: Part = WHOLE
    avoid: tuple[str, ...] = ()
    strips: int = 1
    raw_priority: float | None = None
    spectra: int = 0
    around: int | None = None

    @property
    def sought(self) -> list[str]:
        """The classes, or `UNKNOWN`, of which it asks for more than some amount."""
        return [
            c.subject for c in self.when if ">" in c.comparison and plain(c.subject) not in (NOVEL, CHANGE)
        ]


@dataclass(frozen=True)
class Request:
    """A ``[[fetch]]``."""

    capture: int
    part: Part
    priority: float


@dataclass(frozen=True)
class Pause:
    """From `start` to `end` in seconds on the satellite's clock, and again `every` so many if that is set."""

    start: float
    end: float
    every: float | None = None

    def first_after(self, time: float) -> tuple[float, float] | None:
        """The start and end of the first repeat that is not over at `time`."""
        if time < self.end:
            return self.start, self.end
        if self.every is None:
            return None
        shift = ((time - self.end) // self.every + 1) * self.every
        shift += self.every * (self.end + shift <= time)  # the division was rounded down
        return self.start + shift, self.end + shift


@dataclass(frozen=True)
class Plan:
    """Get one from `orbayes.shared.formats.plan_tables.parse_plan`.

    Attributes
    ----------
    tables
        What was written, as it goes up and is stored.
    rules, pauses
        None leaves those of earlier plans in force.
    settings
        By the names of ``serve``'s options. None gives a setting back to its option.
    """

    tables: Mapping[str, Any] = field(default_factory=dict)
    start: float = -math.inf
    rules: tuple[Rule, ...] | None = None
    pauses: tuple[Pause, ...] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    fetches: tuple[Request, ...] = ()
    delete: tuple[int, ...] = ()
    pin: tuple[int, ...] = ()
    unpin: tuple[int, ...] = ()
    cancel_fetches: tuple[int, ...] = ()
    cancel_plans: tuple[int, ...] = ()
    receipts: tuple[bytes, ...] = ()
    last_event: int = 0
    list_captures: bool = False
    delete_held: bool = False

    @property
    def summary(self) -> str:
        """Such as ``3 rules, 1 fetch``, or nothing if the plan would do nothing."""
        counts = (
            (self.rules, "rule", "rules"),
            (self.pauses, "pause", "pauses"),
            (self.settings or None, "setting", "settings"),
            (self.fetches or None, "fetch", "fetches"),
            (self.delete or None, "deletion", "deletions"),
            (self.pin or None, "pin", "pins"),
            (self.unpin or None, "pin taken off", "pins taken off"),
            (self.cancel_fetches + self.cancel_plans or None, "cancellation", "cancellations"),
            (self.receipts or None, "receipt", "receipts"),
        )
        parts = [f"{len(of)} {one if len(of) == 1 else many}" for of, one, many in counts if of is not None]
        parts += [f"events acknowledged up to {self.last_event}"] * bool(self.last_event)
        parts += ["the deletion of held captures"] * self.delete_held + ["a listing"] * self.list_captures
        return ", ".join(parts)

    def problems(self, classes: Sequence[LandClass], has_novelty: bool) -> Iterator[str]:
        """With each rule and setting that names what a model lacks."""
        for rule in self.rules or ():
            yield from rule_problems(rule, classes, has_novelty)
        for name in self.settings.get("cloud_classes") or ():
            if class_index(name, classes) is None:
                yield f"cloud_classes names {name}, which the flying model lacks."


def plain(name: str) -> str:
    """A name as it is compared: letter case, spaces and dashes make no difference."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def class_index(subject: str, classes: Sequence[LandClass]) -> int | None:
    """Of the class with this name, or else this id."""
    named = (index for index, known in enumerate(classes) if plain(known.name) == plain(subject))
    numbered = (index for index, known in enumerate(classes) if str(known.id) == subject)
    return next(named, next(numbered, None))


def rule_problems(rule: Rule, classes: Sequence[LandClass], has_novelty: bool) -> Iterator[str]:
    """Why a model with these classes cannot try a rule."""
    for subject in dict.fromkeys([*(condition.subject for condition in rule.when), *rule.avoid]):
        if plain(subject) == UNKNOWN or (plain(subject) == NOVEL and subject not in rule.avoid):
            if not has_novelty:
                yield f"Rule {rule.name} cannot match: the model marks no pixel as unknown."
        elif (plain(subject) != CHANGE or subject in rule.avoid) and class_index(subject, classes) is None:
            cure = choices_near(subject, [known.name for known in classes])
            yield f"Rule {rule.name} cannot match: the model has no class {subject}. {cure}"
