"""Many scenes into a folder of maps, here or on a cluster."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from orbayes.flight import Model
from orbayes.ground.dataset.sources import SceneSource
from orbayes.ground.maps.folders import check_folders, files_for, is_done
from orbayes.ground.maps.scenes import MapSettings, MapSummary, unknown_threshold, write_map
from orbayes.ground.maps.writing import MapFiles, check_distinct, is_npy
from orbayes.ground.scenes import Scene
from orbayes.ground.scenes.formats.gdal_names import absolute_name, file_in
from orbayes.ground.tasks import TaskOutcome, run_tasks
from orbayes.shared.files import check_not_inputs


@dataclass(frozen=True)
class _Job:
    """Plain data, since it travels to a worker."""

    image: bytes
    model_name: str
    source: SceneSource
    files: MapFiles
    settings: MapSettings
    overwrite: bool


def classify_archive(
    model: Model,
    sources: Sequence[SceneSource],
    folders: MapFiles,
    settings: MapSettings,
    *,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Iterator[TaskOutcome[MapSummary | None]]:
    """Yield each scene's outcome as it ends: a summary, None if it was already done, or an error.

    `folders` names a folder for each kind of output. A scene's files there take its name, and are
    ``.npy`` if it is, otherwise ``.tif``.
    """
    unknown_threshold(model, settings, novelty=folders.novelty is not None)
    check_folders(folders, "Name a folder, or pass --stack if the files are the bands of one scene.")
    jobs = {}
    for source in sources:
        suffix = ".npy" if is_npy(_named_files(source)[0]) else ".tif"
        files = files_for(source.name, folders, suffix)
        sent = _absolute(source) if scheduler else source  # workers have their own working folders
        jobs[source.name] = _Job(model.image, model.name, sent, files, settings, overwrite)
    outputs = [path for job in jobs.values() for path in job.files.outputs]
    check_not_inputs(outputs, [path for source in sources for path in _named_files(source)])
    check_distinct(outputs)
    yield from run_tasks(_run, jobs, scheduler=scheduler)
    _remove_drafts(outputs)


def _absolute(source: SceneSource) -> SceneSource:
    def absolute(path: Any) -> Any:
        return Path(absolute_name(path)) if isinstance(path, str | PathLike) else path

    options = replace(source.options, sensor=absolute(source.options.sensor))
    return replace(
        source, paths=tuple(map(absolute, source.paths)), mask=absolute(source.mask), options=options
    )


def _named_files(source: SceneSource) -> list[Path]:
    return [file_in(path) for path in (*source.paths, source.mask) if isinstance(path, str | PathLike)]


def _run(job: _Job) -> MapSummary | None:
    model = Model(job.image, job.model_name)
    with job.source.open() as scene:
        inputs = _deciding_files(job.source, scene)
        identity = _identity(job, model, inputs)
        if not job.overwrite and is_done(job.files, model.id, identity, inputs):
            return None
        # Whatever stands there now is either this same job's or was released by --overwrite.
        return write_map(model, scene, job.files, job.settings, job=identity, overwrite=True)


def _deciding_files(source: SceneSource, scene: Scene) -> list[Path]:
    """The scene's files with its headers, but not those that a GIS leaves when it merely looks."""
    files = [*scene.files, *([Path(source.options.sensor)] if source.options.sensor else [])]
    return [path for path in files if path.is_file() and not path.name.endswith((".aux.xml", ".ovr"))]


def _identity(job: _Job, model: Model, inputs: Sequence[Path]) -> str:
    """All that decides a map but the model and the scene's values, and nothing of where files lie."""
    settings = job.settings
    reading = replace(job.source.options, indices=[job.source.index or 0], masks=(), sensor=None)
    choices = {
        "files": [(path.name, path.stat().st_size) for path in inputs],
        "reading": {name: value for name, value in asdict(reading).items() if value is not None},
        "smoothing": {k: v for k, v in asdict(settings.smoothing or model.smoothing).items() if v != ()},
        "priors": [(list(map(float, prior.weights)), prior.rows, prior.columns) for prior in settings.priors],
        "false_alarm_rate": settings.false_alarm_rate,
        **({"crs": job.files.crs} if job.files.crs else {}),
        **({} if settings.correction else {"correction": False}),
    }
    return hashlib.sha256(json.dumps(choices, sort_keys=True).encode()).hexdigest()[:16]


def _remove_drafts(outputs: Sequence[Path]) -> None:
    """A killed process cannot clear away its unfinished files. Those of other outputs may be in use."""
    own = {(path.parent, f".{path.stem[:100]}") for path in outputs}
    for folder in {folder for folder, _ in own}:
        for draft in folder.glob(".*.*.draft.*"):
            if (folder, draft.name.rsplit(".", 3)[0]) in own:
                draft.unlink(missing_ok=True)
