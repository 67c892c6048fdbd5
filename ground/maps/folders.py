"""Folders of maps, with a set of files for each scene or product. A rerun does only what is left."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orbayes.ground.maps.reading import open_layer
from orbayes.ground.maps.record import Kind
from orbayes.ground.maps.writing import SUFFIXES, MapFiles
from orbayes.shared.errors import OrbayesError, OutputExistsError
from orbayes.shared.files import check_writable

_CURE = "Pass --overwrite to replace it, or choose another folder."


def check_folders(folders: MapFiles, cure: str = "Name a folder.") -> None:
    for folder in folders.outputs:
        if folder.is_file() or (folder.suffix.lower() in (*SUFFIXES, ".gpkg") and not folder.is_dir()):
            raise OrbayesError(f"{folder} names a file, but these maps go to folders, one file each. {cure}")


def files_for(name: str, folders: MapFiles, suffix: str = ".tif") -> MapFiles:
    paths = {
        kind: folder.absolute() / (name + suffix if kind == "map" else f"{name}.{kind}{suffix}")
        for kind, folder in folders.paths.items()
    }
    polygons = folders.polygons and folders.polygons.absolute() / f"{name}.gpkg"
    return replace(folders, **paths, polygons=polygons)  # type: ignore[arg-type]


def files_in(folder: Path, kind: Kind) -> dict[str, Path]:
    """The files of one kind, by the name of their scene."""
    found = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            record = open_layer(path).record
            if record is None or record.kind == kind:
                found[path.stem.removesuffix(f".{kind}")] = path
    return found


def is_done(files: MapFiles, model_id: str, job: str, inputs: Sequence[Path] = ()) -> bool:
    """Whether all the files are there. Any that this model and job did not make from `inputs` is refused."""
    for kind, path in files.paths.items():
        if not path.exists():
            continue
        try:
            layer = open_layer(path)
            next(layer.strips(layer.grid.rows - 1))  # a copy that was cut short still has its record
        except OrbayesError as error:
            raise OutputExistsError(f"{path} already exists and cannot be read. {_CURE}") from error
        if (record := layer.record) is None or record.kind != kind:
            raise OutputExistsError(f"{path} already exists and is not a {kind} file of Orbayes. {_CURE}")
        if record.model != model_id:
            raise OutputExistsError(f"{path} was made by model {record.model}, not by {model_id}. {_CURE}")
        if record.job != job:
            raise OutputExistsError(f"{path} was made from another file or with other options. {_CURE}")
        if newer := [file for file in inputs if file.stat().st_mtime > path.stat().st_mtime]:
            raise OutputExistsError(f"{newer[0]} has changed since {path} was made. {_CURE}")
    if files.polygons and not files.map.exists():  # they have no record, so the map speaks for them
        check_writable(files.polygons, overwrite=False)
    return all(path.exists() for path in files.outputs)
