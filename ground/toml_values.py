"""Tables and kinds of value in the TOML files that describe a mission, as users type them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.plan_values import fraction
from orbayes.shared.toml_files import choices_near
from orbayes.shared.units import parse_duration, parse_rate, parse_size

_PROBLEMS_SHOWN = 8
_Table = TypeVar("_Table", bound=BaseModel)
_Place = Sequence[int | str]


class TomlTable(BaseModel):
    """A TOML table. A key that it does not know is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def checked_by(read: Callable[[Any], object]) -> BeforeValidator:
    def convert(value: Any) -> object:
        try:
            return read(value)
        except OrbayesError as error:
            raise ValueError(str(error)) from error

    return BeforeValidator(convert)


def parsed_by(parse: Callable[[str], object]) -> BeforeValidator:
    return checked_by(lambda value: parse(str(value)))


Duration = Annotated[float, parsed_by(parse_duration), Field(gt=0)]
Size = Annotated[int, parsed_by(parse_size), Field(gt=0, le=2**50)]
Rate = Annotated[float, parsed_by(parse_rate), Field(gt=0)]
Fraction = Annotated[float, checked_by(lambda value: fraction(value, may_be_one=True)), Field(ge=0, le=1)]


def validated(schema: type[_Table], settings: Mapping[str, Any], refusal: str, **context: Any) -> _Table:
    """The settings as a pydantic model, or else the `refusal` with a line for each of the first problems."""
    try:
        return schema.model_validate(settings, context=context)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, so it comes first.
        first = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        faults = dict.fromkeys(_explain(schema, settings, problem) for problem in first[:_PROBLEMS_SHOWN])
        raise OrbayesError("\n  ".join([f"{refusal}:", *faults])) from error
    except OrbayesError as error:  # from a check of a whole table
        raise OrbayesError(f"{refusal}. {error}") from error


def _explain(root: type[BaseModel], settings: Mapping[str, Any], problem: Mapping[str, Any]) -> str:
    place = problem["loc"] if problem["type"] == "missing" else [*_written(settings, problem["loc"])]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part[:80]}" for part in place).lstrip(".")
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    message += "" if message.endswith("?") else "."
    match problem["type"]:
        case "extra_forbidden":
            return f"{key} is not a key. {_cure_for_key(root, place)}"
        case "missing":
            return f"{key} is missing."
        case "tuple_type" | "list_type" if len(place) == 1 and isinstance(problem["input"], dict):
            return f"[{key}] can be repeated, so write it as [[{key}]]."
        case "model_type":
            return f"{key} should be a table of keys. {_cure_for_key(root, (*place, ''))}"
    if isinstance(problem["input"], dict) or problem["type"] == "value_error":
        return f"{key}: {message}" if key else message
    return f"{key} is {problem['input']!r:.80}. {message}"


def _written(value: Any, place: _Place) -> Iterator[int | str]:
    """The parts of a place that stand in the file. pydantic adds the member of a union that it tried."""
    for part in place:
        if part in (value if isinstance(value, Mapping) else ()) or (
            isinstance(value, list | tuple) and part in range(len(value))
        ):
            value = value[part]
            yield part


def _cure_for_key(root: type[BaseModel], place: _Place) -> str:
    table, word = root, str(place[-1])
    for part in place[:-1]:
        table = table if isinstance(part, int) else _table_in(table.model_fields[part].annotation) or table
    # TOML puts a key under the last header above it, which is easily overlooked.
    if table is not root and word in root.model_fields:
        return "Move it to the top of the file, above the first table."
    homes = [
        name
        for name, field in root.model_fields.items()
        if word in getattr(_table_in(field.annotation), "model_fields", ())
    ]
    if homes and (table is root or not get_close_matches(word, table.model_fields)):
        return f"Move it to the table {' or '.join(homes)}."
    return choices_near(word, table.model_fields)


def _table_in(annotation: Any) -> type[BaseModel] | None:
    if hasattr(annotation, "model_fields"):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)
