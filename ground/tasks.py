"""Independent tasks, run one after another here or side by side on a Dask cluster."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import click

from orbayes.shared.errors import OrbayesError

Task = TypeVar("Task")
Value = TypeVar("Value")
_KILLED = "Every worker that took it died. Give the workers more memory."

scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler, whose workers see the same files."
)


@dataclass(frozen=True)
class TaskOutcome(Generic[Value]):
    """What one task returned, or why it failed."""

    name: str
    value: Value | None = None
    error: str | None = None


def run_tasks(
    function: Callable[[Task], Value], tasks: Mapping[str, Task], *, scheduler: str | None = None
) -> Iterator[TaskOutcome[Value]]:
    """Yield the outcome of `function` for each named task as it ends. No failure stops the others.

    Dask runs a task again if its worker dies, so `function` must be safe to repeat.
    """
    if scheduler is None:
        yield from (_attempt(function, name, task) for name, task in tasks.items())
        return
    from distributed import Client

    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OrbayesError(
            f"Cannot reach a Dask scheduler at {scheduler}: {error}\n"
            "Check the address (tcp://HOST:8786), or leave out --scheduler to run here."
        ) from error
    with client:
        if not client.nthreads():
            click.echo(f"The scheduler at {scheduler} has no workers yet. Waiting for one.", err=True)
        killed = []
        for outcome in _submit(client, function, tasks):
            if outcome.error == _KILLED:
                killed.append(outcome)
            else:
                yield outcome
        # Dask blames a death on every task that the worker had queued, so the suspects run again alone.
        for outcome in killed:
            alone = {outcome.name: tasks[outcome.name]}
            yield from _submit(client, function, alone) if len(killed) > 1 else [outcome]


def _attempt(function: Callable[[Task], Value], name: str, task: Task) -> TaskOutcome[Value]:
    try:
        return TaskOutcome(name, function(task))
    except OrbayesError as error:
        return TaskOutcome(name, error=str(error))
    except Exception as error:
        return TaskOutcome(name, error=f"{type(error).__name__}: {error}")


def _submit(
    client: Any, function: Callable[[Task], Value], tasks: Mapping[str, Task]
) -> Iterator[TaskOutcome[Value]]:
    from distributed import KilledWorker, as_completed

    names = {client.submit(_attempt, function, name, task, pure=False): name for name, task in tasks.items()}
    for future in as_completed(names, loop=client.loop):
        name = names.pop(future)
        try:
            yield future.result()
        except KilledWorker:
            yield TaskOutcome(name, error=_KILLED)
        except Exception as error:
            yield TaskOutcome(name, error=f"The cluster could not run it: {type(error).__name__}: {error}")
