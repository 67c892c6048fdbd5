"""A user's own spatial model: smoothing and class priors, from a TOML file and from flags."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from orbayes.flight import Prior, Smoothing
from orbayes.ground.labels.class_names import find_class
from orbayes.ground.toml_values import TomlTable, validated
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import LandClass
from orbayes.shared.toml_files import read_toml

_Span = tuple[Annotated[int, Field(ge=0, lt=2**31)], Annotated[int, Field(ge=0, lt=2**31)]]


class _Prior(TomlTable):
    weights: dict[str, Annotated[float, Field(ge=0)]]
    rows: _Span | None = None
    columns: _Span | None = None


class _SpatialFile(TomlTable):
    factor: str | None = None
    sweeps: int | None = None
    strength: float | None = None
    table: tuple[float, ...] | None = None
    error_rate: float | None = None
    temperature: float | None = None
    prior: tuple[_Prior, ...] = ()


def read_spatial(path: Path, classes: Sequence[LandClass]) -> tuple[dict[str, Any], tuple[Prior, ...]]:
    """The fields of `Smoothing` that a file sets, and its priors."""
    content = validated(
        _SpatialFile, read_toml(path, "spatial model"), f"The spatial model {path} cannot be used"
    )
    if not content.model_fields_set:
        raise OrbayesError(f"{path} sets nothing. Fill it in, or leave out --spatial.")
    priors = tuple(_prior(entry, classes, path) for entry in content.prior)
    return content.model_dump(exclude={"prior"}, exclude_none=True), priors


def changed_smoothing(own: Smoothing, changes: Mapping[str, Any]) -> Smoothing:
    """A model's smoothing with a user's changes. Asking for any smoothing turns it on."""
    changes = dict(changes)
    if not changes:
        return own
    if "factor" in changes:
        changes["factor"] = changes["factor"].lower()
    if own.factor == "none" or own.sweeps == 0 or own.strength == 0:
        return replace(Smoothing(rare=own.rare), **changes)
    if changes.get("factor", own.factor) != own.factor:
        changes = {"table": None} | changes
    return replace(own, **changes)


def _prior(entry: _Prior, classes: Sequence[LandClass], path: Path) -> Prior:
    weights = [1.0] * len(classes)
    for key, weight in entry.weights.items():
        weights[find_class(key, classes, f"weight in {path}")] = weight
    if not any(weights):
        raise OrbayesError(f"{path}: a prior gives every class the weight 0. Leave at least one possible.")
    for axis, span in (("rows", entry.rows), ("columns", entry.columns)):
        if span and span[0] >= span[1]:
            raise OrbayesError(
                f"{path}: {axis} = {list(span)} holds no pixel. Give [first, one past the last]."
            )
    return Prior(tuple(weights), entry.rows, entry.columns)
