"""The satellite under test: its computer, its flight settings, its radio and its passes."""

import math
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import Field, model_validator

from orbayes.ground.toml_values import Fraction, Rate, Size, TomlTable
from orbayes.hil.radio.passes import Pass, joined, predict_passes
from orbayes.hil.scenario.values import MAX_ENTRIES, Existing, Joules, Period, Seconds, Watts
from orbayes.shared.errors import OrbayesError
from orbayes.shared.link.messages import Link
from orbayes.shared.toml_files import choices_near


class Computer(TomlTable):
    cpu_share: Annotated[Fraction, Field(ge=0.01)] = 1.0
    cores: Annotated[int, Field(ge=1, le=64, strict=True)] = 1
    memory: Size | None = None
    storage: Size = 2**30


class Flight(TomlTable):
    """Options of ``orbayes-flight serve``. One that is left out keeps that command's default."""

    arena: Size | None = None
    product_size: Size | None = None
    drift: Fraction | None = None
    spectra: Annotated[int, Field(ge=0, le=1024, strict=True)] | None = None


class Radio(TomlTable):
    uplink: Rate = 125_000.0
    downlink: Rate = 125_000.0
    latency: Seconds = 0.01
    loss: Fraction = 0.0
    bit_error_rate: Fraction = 0.0

    @model_validator(mode="after")
    def _can_be_commanded(self) -> Self:
        self.as_told_to_satellite()
        return self

    def as_told_to_satellite(self) -> Link:
        return Link(uplink=self.uplink, downlink=self.downlink, latency=self.latency)


class Energy(TomlTable):
    """A `budget` for the mission, or `per` period. The other two powers are drawn on top of `idle`."""

    budget: Joules
    per: Annotated[Seconds, Field(ge=60)] | None = None
    idle: Watts = 0.0
    computing: Watts = 0.0
    transmitting: Watts = 0.0

    @model_validator(mode="after")
    def _draws_power(self) -> Self:
        if not (self.idle or self.computing or self.transmitting):
            raise ValueError('Give a power for idle, computing or transmitting, such as "2.5W".')
        return self


class Window(TomlTable):
    start: Seconds
    length: Period


class Passes(TomlTable):
    """Listed `windows`, a pass of some `length` at `every` interval, or an orbit over a ground station."""

    windows: tuple[Window, ...] | None = None

    every: Period | None = None
    length: Period | None = None
    first: Seconds = 0.0

    tle: str | None = None
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Field(ge=-180, le=360)] | None = None
    min_elevation: Annotated[float, Field(ge=0, lt=90)] = 10.0
    start: datetime | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        ways: tuple[tuple[set[str], set[str]], ...] = (
            ({"windows"}, set()),
            ({"every", "length"}, {"first"}),
            ({"tle", "latitude", "longitude"}, {"min_elevation", "start"}),
        )
        if not any(needed <= self.model_fields_set <= needed | optional for needed, optional in ways):
            raise ValueError(
                f"It has {', '.join(sorted(self.model_fields_set)) or 'no keys'}. Give either windows; "
                "or every and length; or tle, latitude and longitude."
            )
        return self

    def within(self, duration: float) -> tuple[Pass, ...]:
        if self.tle is not None and self.latitude is not None and self.longitude is not None:
            start = self.start and self.start.replace(tzinfo=self.start.tzinfo or UTC)
            site = self.latitude, self.longitude
            return predict_passes(self.tle, site, self.min_elevation, start, duration)
        spans = [(window.start, window.length) for window in self.windows or ()]
        if self.every and self.length:
            count = math.ceil((duration - self.first) / self.every)
            if count > MAX_ENTRIES:
                raise OrbayesError(
                    f"passes.every gives {count:,} passes; the limit is {MAX_ENTRIES:,}. Space them out."
                )
            spans = [(self.first + number * self.every, self.length) for number in range(count)]
        return joined(
            Pass(start, min(start + length, duration)) for start, length in spans if start < duration
        )


class Setup(TomlTable):
    """All that is needed to switch a satellite on. `assumed` names the figures that are only guesses."""

    preset: str | None = None
    assumed: tuple[str, ...] = ()
    model: Existing | None = None
    target: str = "local"
    key: Existing | None = None
    patience: Period = 120.0
    duration: Period = 86400.0
    seed: Annotated[int, Field(ge=0, strict=True)] = 0
    computer: Computer = Computer()
    flight: Flight = Flight()
    link: Radio = Radio()
    passes: Passes = Passes.model_validate({"every": "95min", "length": "7min", "first": "10min"})

    @model_validator(mode="after")
    def _assumes_settings(self) -> Self:
        tables: dict[str, type[TomlTable]] = {"computer": Computer, "flight": Flight, "link": Radio}
        known = ["passes", *(f"{name}.{key}" for name, table in tables.items() for key in table.model_fields)]
        for figure in self.assumed:
            if figure not in known:
                raise ValueError(
                    f"assumed names {figure!r}, which is no setting. {choices_near(figure, known)}"
                )
        return self
