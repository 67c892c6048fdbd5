"""The limits that a model must meet, as a mission writes them in TOML."""

from os import PathLike
from pathlib import Path
from typing import Annotated

from pydantic import Field

from orbayes.ground.evaluation.faults import FEWEST_CLASS_PIXELS, LEAST_RECALL, MOST_OVERCONFIDENCE
from orbayes.ground.toml_values import Duration, Fraction, Size, TomlTable, validated
from orbayes.shared.errors import NewerFormatError, OrbayesError
from orbayes.shared.toml_files import read_toml

_VERSION = 1
_Count = Annotated[int, Field(ge=1, le=65535, strict=True)]


class StressLimits(TomlTable):
    """How far each change must go with no more than `loss` of the right answers lost."""

    loss: Fraction = 0.05
    sun: Annotated[float, Field(gt=0, le=80, strict=True)] | None = None  # degrees lower
    haze: Annotated[float, Field(gt=0, le=5, strict=True)] | None = None  # optical depth
    exposure: Annotated[float, Field(gt=1, le=64, strict=True)] | None = None  # a factor, both ways
    noise: Fraction | None = None
    dead_bands: _Count | None = None
    wavelength_shift: Annotated[float, Field(gt=0, le=100, strict=True)] | None = None  # nm, both ways


class BudgetLimits(TomlTable):
    """A preset's budgets, or others in their place. `capture` is its rows and columns."""

    preset: str | None = None
    capture: tuple[_Count, _Count] | None = None
    memory: Size | None = None
    image: Size | None = None
    upload: Duration | None = None
    time: Duration | None = None


class Requirements(TomlTable):
    """The keys of docs/qualify.md. A limit that is None is not checked."""

    version: Annotated[int, Field(ge=1, strict=True)] = _VERSION
    pixels: Annotated[int, Field(ge=1, strict=True)] = 30
    accuracy: Fraction | None = None
    capture_accuracy: Fraction | None = None
    class_recall: Fraction = LEAST_RECALL
    class_pixels: Annotated[int, Field(ge=0, strict=True)] = FEWEST_CLASS_PIXELS
    class_precision: Fraction | None = None
    overconfidence: Fraction = MOST_OVERCONFIDENCE
    capture_overconfidence: Fraction = 0.25
    loss: Fraction = 0.01
    class_loss: Fraction = 0.1
    learnt: Fraction | None = None
    recall: dict[str, Fraction] = Field(default_factory=dict)
    precision: dict[str, Fraction] = Field(default_factory=dict)
    stress: StressLimits = StressLimits()
    budget: BudgetLimits = BudgetLimits()


def read_requirements(path: str | PathLike[str]) -> Requirements:
    """Read and check a file of limits."""
    path = Path(path)
    if not (settings := read_toml(path, "requirements file")):
        raise OrbayesError(f"{path} sets no limit. Fill it in, or leave out --require.")
    if isinstance(version := settings.get("version"), int) and version > _VERSION:
        raise NewerFormatError(path, "requirements", version, _VERSION)
    return validated(Requirements, settings, f"The requirements in {path} cannot be used")
