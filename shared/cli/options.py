"""The options and kinds of value that several commands take, and how they print their outcome."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import note_input
from orbayes.shared.units import parse_duration, parse_size


class _InputPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(os.fsdecode(super().convert(value, param, ctx)))
        note_input(path)
        return path


# A missing file is a failure (status 1) with our own message, not a usage error.
PATH = _InputPath()  # which the command never replaces
OUTPUT = click.Path(path_type=Path)

# Every command takes it, from its `Program`, and `finish` heeds it.
JSON_OPTION = click.Option(
    ["--json"],
    is_flag=True,
    expose_value=False,
    callback=lambda context, option, value: context.meta.update(json=value),
    help="Print one JSON object and nothing else.",
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace outputs that already exist.")
baud_option = click.option(
    "--baud",
    type=click.IntRange(1),
    default=115200,
    show_default=True,
    metavar="N",
    help="The serial port's rate.",
)


def trust_option(help: str, required: bool = False) -> Callable[[Any], Any]:
    settings: dict[str, Any] = {"multiple": True, "type": PATH, "metavar": "NAME.pub", "required": required}
    return click.option("--trust", help=f"{help} May be repeated.", **settings)


class Quantity(click.ParamType):
    """An option that takes a number with a unit."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except OrbayesError as error:
            self.fail(str(error), param, ctx)


SIZE, TIME = Quantity("size", parse_size), Quantity("time", parse_duration)


def wants_json() -> bool:
    return click.get_current_context().meta["json"]


def finish(result: Mapping[str, Any], summary: str, *, warnings: Iterable[str] = ()) -> None:
    """Print a command's outcome, for a program or for a person."""
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
    click.echo(json.dumps(result, default=str, allow_nan=False) if wants_json() else summary)
