"""Many scenes into a folder of maps, here or on a cluster. A rerun does only what is left."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from orbayes.flight import Model
from orbayes.ground.dataset.sources import SceneSource
from orbayes.ground.maps.reading import open_layer
from orbayes.ground.maps.record import Record
from orbayes.ground.maps.scenes import MapSettings, MapSummary, unknown_threshold, write_map
from orbayes.ground.maps.writing import SUFFIXES, MapFiles
from orbayes.ground.scenes import Scene
from orbayes.ground.scenes.formats.gdal_names import absolute_name, file_in
from orbayes.ground.tasks import TaskOutcome, run_tasks
from orbayes.shared.errors import OrbayesError, OutputExistsError
from orbayes.shared.files import check_not_inputs, check_writable

_CURE = "Pass --overwrite to replace it, or choose another folder."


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
    for folder in filter(None, [*folders.paths.values(), folders.polygons]):
        if folder.is_file() or (folder.suffix.lower() in (*SUFFIXES, ".gpkg") and not folder.is_dir()):
            raise OrbayesError(
                f"{folder} names a file, but these maps go to folders, one file a scene. "
                "Name a folder, or pass --stack if the files are the bands of one scene."
            )
    jobs = {
        source.name: _Job(model.image, model.name, source, _files_of(source, folders), settings, overwrite)
        for source in sources
    }
    _check_distinct(jobs)
    if scheduler:  # workers have their own working folders
        jobs = {name: replace(job, source=_absolute(job.source)) for name, job in jobs.items()}
    yield from run_tasks(_run, jobs, scheduler=scheduler)
    _remove_drafts([path for job in jobs.values() for path in job.files.paths.values()])


def _files_of(source: SceneSource, folders: MapFiles) -> MapFiles:
    suffix = ".npy" if _named_files(source)[0].suffix.lower() == ".npy" else ".tif"
    paths = {}
    for kind, folder in folders.paths.items():
        stem = source.name if kind == "map" else f"{source.name}.{kind}"
        paths[kind] = folder.absolute() / f"{stem}{suffix}"
    polygons = folders.polygons and folders.polygons.absolute() / f"{source.name}.gpkg"
    return replace(folders, **paths, polygons=polygons)  # type: ignore[arg-type]


def _check_distinct(jobs: Mapping[str, _Job]) -> None:
    outputs = [path for job in jobs.values() for path in job.files.paths.values()]
    check_not_inputs(outputs, [path for job in jobs.values() for path in _named_files(job.source)])
    for path, uses in Counter(path.resolve() for path in outputs).items():
        if uses > 1:
            raise OrbayesError(f"Two outputs would both be {path}. Choose another folder.")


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
        expected = Record("map", model.id, (), job=_identity(job, model, inputs))
        if not job.overwrite:
            done = [
                _is_done(path, replace(expected, kind=kind), inputs) for kind, path in job.files.paths.items()
            ]
            if job.files.polygons and not done[0]:
                check_writable(job.files.polygons, overwrite=False)
            if all(done) and (not job.files.polygons or job.files.polygons.exists()):
                return None
        # Whatever stands there now is either this same job's or was released by --overwrite.
        return write_map(model, scene, job.files, job.settings, job=expected.job, overwrite=True)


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


def _is_done(path: Path, expected: Record, inputs: Sequence[Path]) -> bool:
    if not path.exists():
        return False
    try:
        layer = open_layer(path)
        record = layer.record
        next(layer.strips(layer.grid.rows - 1))  # a copy that was cut short still has its record
    except OrbayesError as error:
        raise OutputExistsError(f"{path} already exists and cannot be read. {_CURE}") from error
    if record is None or record.kind != expected.kind:
        raise OutputExistsError(
            f"{path} already exists and is not a {expected.kind} file of Orbayes. {_CURE}"
        )
    if record.model != expected.model:
        raise OutputExistsError(f"{path} was made by model {record.model}, not by {expected.model}. {_CURE}")
    if record.job != expected.job:
        raise OutputExistsError(f"{path} was made from another file or with other options. {_CURE}")
    if newer := [file for file in inputs if file.stat().st_mtime > path.stat().st_mtime]:
        raise OutputExistsError(f"{newer[0]} has changed since {path} was made. {_CURE}")
    return True


def _remove_drafts(outputs: Sequence[Path]) -> None:
    """A killed process cannot clear away its unfinished files. Those of other outputs may be in use."""
    own = {(path.parent, f".{path.stem[:100]}") for path in outputs}
    for folder in {folder for folder, _ in own}:
        for draft in folder.glob(".*.*.draft.*"):
            if (folder, draft.name.rsplit(".", 3)[0]) in own:
                draft.unlink(missing_ok=True)
