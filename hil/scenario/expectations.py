"""What should come of a scenario."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from orbayes.ground.toml_values import Fraction, Size, TomlTable, checked_by
from orbayes.hil.scenario.values import EventKind, Existing, Period, Seconds
from orbayes.shared.formats import plan_values

_SIZES = {"min_bytes", "max_bytes"}
# Each subject, and the keys besides `by` that go with it.
_SUBJECTS: dict[str, set[str]] = {
    "product": {"within", "labels", "min_accuracy", *_SIZES},
    "model": set(),
    "event": set(),
    "no_event": set(),
    "no_product": set(),
    "fetched": {"within", "rows", "columns", "bands", *_SIZES},
    "alert": {"within", "capture", "first_pass"},
    "order": set(),
    "max_downlink": set(),
}
_Span = Annotated[tuple[int, int], checked_by(plan_values.span)]


class Expectation(TomlTable):
    """One subject, whose deadline is `by` a time, or `within` a time of its capture, or else the end."""

    product: str | None = None
    no_product: str | None = None
    fetched: str | None = None
    alert: str | None = None
    order: Annotated[tuple[str, ...], Field(min_length=2)] | None = None
    max_downlink: Size | None = None
    model: Existing | None = None
    event: EventKind | None = None
    no_event: EventKind | None = None

    by: Seconds | None = None
    within: Period | None = None
    labels: Existing | None = None
    min_accuracy: Fraction | None = None
    min_bytes: Size | None = None
    max_bytes: Size | None = None
    rows: _Span | None = None
    columns: _Span | None = None
    bands: Annotated[tuple[int, ...], checked_by(plan_values.bands)] | None = None
    capture: str | None = None
    first_pass: Annotated[bool, Field(strict=True)] = False

    @property
    def latest(self) -> float:
        return self.by or 0.0

    @property
    def captures(self) -> list[str]:
        """The names of all that it speaks of."""
        named = (self.product, self.no_product, self.fetched, self.capture, *(self.order or ()))
        return [name for name in named if name is not None]

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        given = self.model_fields_set
        if len(subjects := given & _SUBJECTS.keys()) != 1:
            raise ValueError(f"Give exactly one of {', '.join(_SUBJECTS)}.")
        if stray := given - subjects - {"by"} - _SUBJECTS[min(subjects)]:
            homes = " or ".join(subject for subject, keys in _SUBJECTS.items() if min(stray) in keys)
            raise ValueError(f"{min(stray)} belongs to the expectation of a {homes}. Leave it out.")
        if self.min_accuracy is not None and self.labels is None:
            raise ValueError("min_accuracy needs labels to score against.")
        if self.order and len(set(self.order)) < len(self.order):
            raise ValueError("order names a capture twice. Name each once.")
        return self
