"""Plays a scenario's timeline and writes the results."""

import json
import random
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from orbayes.flight import Capture, Model
from orbayes.ground.report.checks import junit_xml
from orbayes.ground.station.signing import read_upload
from orbayes.ground.training.progress import Advance, Reporter
from orbayes.ground.training.run import Run
from orbayes.hil.failure import MissionFailure
from orbayes.hil.learning import send_update
from orbayes.hil.mission.plans import mission_plan
from orbayes.hil.mission.satellite import Satellite
from orbayes.hil.results.checks import judge
from orbayes.hil.results.page import write_timeline_page
from orbayes.hil.results.result import Result
from orbayes.hil.results.truth import true_classes
from orbayes.hil.scenario.expectations import Expectation
from orbayes.hil.scenario.timeline import (
    CaptureEntry,
    CommandEntry,
    FaultEntry,
    Happening,
    PlanEntry,
    Scenario,
    UpdateEntry,
    UploadEntry,
)
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_not_inputs, check_writable

PAGE = "timeline.html"
# The verdict comes last, so that a folder that has one is whole.
_OUTPUTS = ("satellite", "products", "updates", PAGE, "junit.xml", "results.json")
_STEPS = 100  # of the progress bar


def run_scenario(
    scenario: Scenario,
    out: str | PathLike[str],
    *,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Fly a scenario, and write its results and products.

    A mission that fails is a result, not an error: see its ``passed``, and ``as_json()`` for the rest.

    Parameters
    ----------
    scenario
        From `read_scenario`.
    out, overwrite, progress
        The folder, whether to replace results in it, and whether to show a bar on standard error.

    Raises
    ------
    OrbayesError
        If a file that the scenario names cannot be used, or `out` already holds results.
    """
    out = Path(out).absolute()
    check_not_inputs([out / name for name in _OUTPUTS], _named_files(scenario))
    check_writable(verdict := out / "results.json", overwrite=overwrite)
    if not verdict.exists() and (taken := [name for name in _OUTPUTS if (out / name).exists()]):
        raise OrbayesError(f"{out} holds {taken[0]}, but is not a folder of results. Choose another folder.")
    _check_inputs(scenario)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft-", dir=out) as draft_name:
        draft = Path(draft_name)
        with Reporter(shown=progress).stage("Flying the mission") as advance:
            result = _fly(scenario, draft, advance)
        (draft / "results.json").write_text(json.dumps(result.as_json(), indent=1) + "\n")
        (draft / "junit.xml").write_bytes(junit_xml(result.scenario.name, result.checks, result.wall_seconds))
        write_timeline_page(result, draft / PAGE)
        _publish(draft, out)
    for kept in (result.record.deliveries, result.record.fetched):
        for name, delivery in kept.items():
            kept[name] = replace(delivery, file=out / delivery.file.relative_to(draft))
    return result


def _fly(scenario: Scenario, folder: Path, advance: Advance) -> Result:
    began, failure = time.monotonic(), None
    with Satellite(scenario, folder) as satellite:
        chance = random.Random(scenario.seed)
        agenda: list[tuple[float, Callable[[], object]]] = [
            (moment, partial(_play, entry, repeat, satellite))
            for entry in scenario.entries
            for repeat, moment in enumerate(entry.times(chance))
        ]
        for update in scenario.update:
            agenda.append((update.at, partial(send_update, satellite, update, folder / "updates")))
        for step in range(1, _STEPS + 1):
            agenda.append((step / _STEPS * scenario.duration, partial(advance, step, _STEPS)))
        try:
            for moment, act in sorted(agenda, key=lambda step: step[0]):
                if moment > satellite.now:
                    satellite.wait(moment - satellite.now)
                act()
        except MissionFailure as error:
            failure = error
    seconds = time.monotonic() - began
    return Result(scenario, judge(scenario, satellite.record, failure), satellite.record, seconds)


def _play(entry: Happening, repeat: int, satellite: Satellite) -> None:
    match entry:
        case CaptureEntry():
            satellite.capture(entry.file, entry.names[repeat])
        case UploadEntry(file=Path() as file):
            satellite.send(file)
        case UploadEntry(model=Path() as model):
            satellite.upload(model, base=entry.base, counter=entry.counter, rollback=entry.rollback)
        case PlanEntry():
            satellite.send_plan(entry.file, counter=entry.counter)
        case CommandEntry():
            satellite.set_false_alarm_rate(entry.false_alarm_rate)
        case FaultEntry(kind="power-cut"):
            satellite.cut_power(entry.after_writes, in_job=entry.in_job)
        case FaultEntry(kind="bit-flip"):
            satellite.flip_bit(entry.place, entry.bit)
        case FaultEntry(kind="worker-kill"):
            satellite.kill_worker()
        case FaultEntry(kind="lost-pass"):
            satellite.lose_pass()


def _check_inputs(scenario: Scenario) -> None:
    """Open every file now, so that a bad one is not found hours into a mission."""
    classes = Model.load(scenario.model).description.classes
    models = [path for entry in scenario.upload for path in (entry.model, entry.base)]
    for path in filter(None, {*models, *(expectation.model for expectation in scenario.expect)}):
        Model.load(path)
    for upload in scenario.upload:
        if upload.file:
            read_upload(upload.file)
    for plan in scenario.plan:
        mission_plan(plan.file, scenario)
    for update in scenario.update:
        if update.run:
            Run.open(update.run)
    files = {name: entry.file for entry in scenario.capture for name in entry.names}
    for file in set(files.values()):
        Capture.open(file)
    users: list[Expectation | UpdateEntry] = [*scenario.expect, *scenario.update]
    for user in users:
        if user.labels and user.product:
            true_classes(files[scenario.captures_called(user.product)[0]], user.labels, classes)


def _named_files(setting: object) -> Iterator[Path]:
    if isinstance(setting, Path):
        yield setting
    elif isinstance(setting, BaseModel | tuple):  # a model yields its fields as (name, value)
        for part in setting:
            yield from _named_files(part)


def _publish(draft: Path, out: Path) -> None:
    for name in _OUTPUTS:
        if (out / name).is_dir():
            shutil.rmtree(out / name)
        if (draft / name).exists():
            (draft / name).replace(out / name)
