"""A program of commands: how they are found, and how they report failure."""

import signal
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from orbayes.shared.cli.options import JSON_OPTION
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import guarding_inputs


class Program(click.Group):
    """Commands, each the module of its name in `package`, imported only when it is run.

    `summaries` gives the line that ``--help`` shows for each, so help needs no heavy import.
    """

    def __init__(self, name: str, package: str, summaries: Mapping[str, str], help: str) -> None:
        super().__init__(name, help=help, context_settings={"help_option_names": ["-h", "--help"]})
        click.version_option(package_name="orbayes")(self)
        self._package = package
        self._summaries = summaries

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._summaries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._summaries:
            return None
        command = getattr(import_module(f"{self._package}.{cmd_name}"), cmd_name)
        if JSON_OPTION not in command.params:
            command.params.append(JSON_OPTION)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self._summaries.items()))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _check_not_repeated(click.Context(command, ctx, name, resilient_parsing=True), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _unwinding_on_signals(), guarding_inputs():
                return super().invoke(ctx)
        except OrbayesError as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            raise click.ClickException(
                f'This command needs {error.name}, which a flight install lacks: pip install ".[ground]"'
            ) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(
                f"{place}{error.strerror or error}. Check the path, its permissions and the free space."
            ) from error


def _check_not_repeated(context: click.Context, arguments: list[str]) -> None:
    """click would keep the last value and drop the others."""
    _, _, given = context.command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise click.UsageError(
                f"{option.opts[0]} is given {times} times, but takes one value. Give it once.", context
            )


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let the block clear its drafts away on SIGTERM or SIGHUP, as on Ctrl-C, and then die of that signal."""
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        if not received:  # a second one must not cut the clearing short
            received.append(number)
            raise SystemExit(128 + number)

    # Under nohup, or inside a program that has its own handlers, the signals are not ours to take.
    stops = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    taken = [number for number in stops if signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
