"""What happens during a scenario, and what should come of it."""

import random
import re
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from orbayes.ground.toml_values import Fraction, TomlTable
from orbayes.hil.scenario.expectations import Expectation
from orbayes.hil.scenario.setup import Energy, Setup
from orbayes.hil.scenario.values import MAX_ENTRIES, CaptureName, Count, Existing, Period, Seconds, clock_time
from orbayes.shared.toml_files import choices_near

FORMAT_VERSION = 3
_Whole = Annotated[int, Field(ge=0, lt=2**31, strict=True)]


class Happening(TomlTable):
    """Happens `at` a time, `count` times `every` interval, each later by a random part of `jitter`."""

    at: Seconds = 0.0
    count: Count = 1
    every: Seconds = 0.0
    jitter: Seconds = 0.0

    @property
    def latest(self) -> float:
        return self.at + (self.count - 1) * self.every + self.jitter

    def times(self, chance: random.Random) -> list[float]:
        return sorted(self.at + n * self.every + chance.random() * self.jitter for n in range(self.count))


class CaptureEntry(Happening):
    file: Existing
    name: CaptureName | None = None

    @property
    def label(self) -> str:
        return self.name or re.sub(r"[^A-Za-z0-9_-]+", "-", self.file.stem).strip("-_")[:48] or "capture"

    @cached_property
    def names(self) -> list[str]:
        return [f"{self.label}-{n + 1}" for n in range(self.count)] if self.count > 1 else [self.label]


class UploadEntry(Happening):
    """A `model` that the harness signs, or a `file` that ``orbayes sign`` wrote."""

    model: Existing | None = None
    base: Existing | None = None
    counter: _Whole | None = None
    rollback: bool = False
    file: Existing | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        signing = self.model_fields_set & {"model", "base", "counter", "rollback"}
        if not (self.model or self.file) or (self.file and signing):
            raise ValueError("Give either a model to sign, or only a file that is already signed.")
        return self


class PlanEntry(Happening):
    """A plan that the harness signs."""

    file: Existing
    counter: _Whole | None = None


class CommandEntry(Happening):
    false_alarm_rate: Annotated[Fraction, Field(lt=1)]


class UpdateEntry(TomlTable):
    """Labels `pixels` of a downlinked product's spectra from `labels`, updates `run`, and sends it up.

    Without `run` it goes on from the update before it.
    """

    run: Existing | None = None
    at: Seconds
    product: str
    labels: Existing
    pixels: Annotated[Count, Field(le=1024)] = 64

    @property
    def latest(self) -> float:
        return self.at


class FaultEntry(Happening):
    kind: Literal["power-cut", "bit-flip", "lost-pass", "worker-kill"]
    after_writes: _Whole = 0
    in_job: bool = False
    place: Literal["memory", "image", "store"] = "memory"
    bit: _Whole | None = None

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        kinds = {"after_writes": "power-cut", "in_job": "power-cut", "place": "bit-flip", "bit": "bit-flip"}
        for key, kind in kinds.items():
            if key in self.model_fields_set and self.kind != kind:
                raise ValueError(f"{key} belongs to a {kind}, not to a {self.kind}. Leave it out.")
        return self


class Scenario(Setup):
    """A satellite, a timeline and expectations. Get one from `read_scenario`."""

    version: Literal[1, 2, 3] = 3
    name: str = "scenario"
    model: Existing
    duration: Period
    energy: Energy | None = None
    plan: tuple[PlanEntry, ...] = ()
    capture: tuple[CaptureEntry, ...] = ()
    upload: tuple[UploadEntry, ...] = ()
    command: tuple[CommandEntry, ...] = ()
    update: tuple[UpdateEntry, ...] = ()
    fault: tuple[FaultEntry, ...] = ()
    expect: tuple[Expectation, ...] = ()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (total := sum(entry.count for entry in self.entries)) > MAX_ENTRIES:
            raise ValueError(f"The timeline has {total:,} entries; the limit is {MAX_ENTRIES:,}.")
        for table in ("capture", "plan", "upload", "command", "update", "fault", "expect"):
            for number, entry in enumerate(getattr(self, table), 1):
                if (time := entry.latest) > self.duration:
                    raise ValueError(
                        f"{table}[{number}] reaches {clock_time(time)}, but the scenario ends at "
                        f"{clock_time(self.duration)}. Move it, or give a longer duration."
                    )
        if self.update and not min(self.update, key=lambda entry: entry.at).run:
            raise ValueError("The first update needs a run to go on from. Name the run of the flying model.")
        self._check_names()
        return self

    @property
    def entries(self) -> tuple[Happening, ...]:
        """In the order in which those at the same time happen.

        :meta private:
        """
        return (*self.fault, *self.command, *self.plan, *self.upload, *self.capture)

    def captures_called(self, label: str) -> list[str]:
        """All the repeats of an entry, or one of them.

        :meta private:
        """
        return [name for entry in self.capture for name in entry.names if label in (entry.label, name)]

    def _check_names(self) -> None:
        seen: set[str] = set()
        for entry in self.capture:
            if again := seen & (names := {entry.label, *entry.names}):
                raise ValueError(f"Two captures are named {min(again)}. Give each a name of its own.")
            seen |= names
        labels = [entry.label for entry in self.capture]
        for update in self.update:
            if len(repeats := self.captures_called(update.product)) > 1:
                raise ValueError(
                    f"An update takes one product. Name one of the repeats, such as {repeats[0]}."
                )
        for wanted in (*(e.product for e in self.update), *(n for e in self.expect for n in e.captures)):
            if wanted not in seen:
                cure = choices_near(wanted, labels) if labels else "Add a [[capture]]."
                raise ValueError(f"No capture is named {wanted!r}. {cure}")
