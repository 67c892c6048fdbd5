"""Which files make up each scene, and which labels and mask belong to it."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from orbayes.ground.labels.class_names import class_value
from orbayes.ground.scenes import Scene, open_scene
from orbayes.ground.scenes.formats.detection import CONTAINER_SUFFIXES, RASTER_SUFFIXES, SIDECAR_SUFFIXES
from orbayes.ground.scenes.formats.gdal_names import file_in
from orbayes.ground.scenes.options import LAYER_MARK, FileOrArray, Files, SceneOptions, as_list
from orbayes.shared.csv_files import TABLE_SUFFIXES, find_table
from orbayes.shared.errors import OrbayesError

_DATASET_FOLDERS = (".gdb", ".zarr", ".safe")  # which GDAL opens as one file
_SCENE_COLUMNS = ("scene", "image", "scenes", "images", "raster")
# Segmentation tools call the labels a mask. Beside a column of labels, a mask leaves pixels out.
_LABEL_COLUMNS = ("labels", "label", "target", "mask")
_NUMBER_COLUMNS = ("scale", "offset", "nodata")  # each replaces its option for one scene


@dataclass(frozen=True, eq=False)
class SceneSource:
    """All that is needed to open one scene, in this process or another. `name` is unique in its list."""

    name: str
    paths: tuple[FileOrArray, ...]
    options: SceneOptions
    index: int | None = None
    labels: FileOrArray | None = None
    mask: FileOrArray | None = None
    has_listed_units: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def labels_key(self) -> Hashable:
        return id(self.labels) if isinstance(self.labels, np.ndarray) else str(self.labels)

    def open(self) -> Scene:
        options = self.options
        scene = open_scene(self.paths, self.index, **vars(options))
        scene.warnings += self.warnings
        if self.mask is not None:
            from orbayes.ground.labels import apply_mask  # brings a second copy of GDAL

            apply_mask(scene, self.mask, self.index, options)
        elif options.mask_values is not None or options.mask_band:
            scene.warnings += (f"{scene.name} has no --mask, so --mask-values and --mask-band do nothing.",)
        return scene


def find_scenes(
    scenes: Files,
    labels: Files = (),
    options: SceneOptions | None = None,
) -> list[SceneSource]:
    """One source for each scene and date, paired with its labels and mask. No scene is opened.

    A scene may be a folder of scenes, or a CSV that lists them with or without their labels. Labels and masks
    are one for all scenes, one for each, or a folder or such a CSV in which each scene's name is looked up.
    """
    options = options or SceneOptions()
    sources = [source for given in as_list(scenes) for source in _listed(given, options)]
    if not sources:
        raise OrbayesError("No scene was given. Name at least one file.")
    _check_not_spilled(sources, as_list(labels))
    if options.stack:
        if any(each.options is not options and each.options != sources[0].options for each in sources):
            raise OrbayesError("The list gives the bands of one stack different options. Make them alike.")
        sources = [replace(sources[0], paths=tuple(path for each in sources for path in each.paths))]
    dates: list[int | None] = [*dict.fromkeys(options.indices)] if options.indices else [None]
    sources = [replace(source, index=date) for source in sources for date in dates]
    if given := as_list(labels):
        paired = zip(sources, pair_with(sources, given, "--labels"), strict=True)
        sources = [replace(source, labels=file) for source, file in paired]
    if given := as_list(options.masks):
        paired = zip(sources, pair_with(sources, given, "--mask"), strict=True)
        sources = [replace(source, mask=file) for source, file in paired]
    return _named_apart(sources, several_dates=len(dates) > 1)


def one_scene(files: Files, options: SceneOptions | None) -> SceneSource:
    source, *others = find_scenes(files, (), options)
    if others:
        raise OrbayesError(
            f"These are {1 + len(others)} scenes. Give one, with --stack or SceneOptions(stack=True) "
            "if the files are its bands."
        )
    return source


def pair_with(sources: Sequence[SceneSource], files: Sequence[FileOrArray], flag: str) -> list[FileOrArray]:
    """The one of `files` that belongs to each source."""
    if len(files) == 1 and (index := _by_scene_name(files[0])) is not None:
        stems = [_stem(source.paths[0]) for source in sources]
        for stem in stems:
            if len(index.get(stem, ())) != 1:
                found = "several files" if stem in index else "no file"
                raise OrbayesError(
                    f"{files[0]} has {found} for the scene {stem!r}. Name its {flag} file alike."
                )
        return [index[stem][0] for stem in stems]
    dates = len({source.index for source in sources})
    if len(files) not in (1, len(sources), len(sources) // dates):
        raise OrbayesError(
            f"{flag} is given {len(files)} times for {len(sources)} scene{'s' * (len(sources) > 1)}. "
            "Give one file for all, one for each in order, or a folder of files named like the scenes."
        )
    return [files[position * len(files) // len(sources)] for position in range(len(sources))]


def read_listing(file: FileOrArray, options: SceneOptions) -> list[SceneSource] | None:
    """The scenes in a CSV that lists them, or None for any other file. Paths start from the CSV's folder."""
    if isinstance(file, np.ndarray) or Path(file).suffix.lower() not in TABLE_SUFFIXES:
        return None
    path = Path(file)
    table = find_table(path, lambda names: bool(names & set(_SCENE_COLUMNS)))
    if table is None or table.find(("x", "row", "latitude", "lat")):
        return None
    if not table.lines:
        raise OrbayesError(f"{path} lists no scenes. Add a row for each below the header.")

    scene_column, label_column = str(table.find(_SCENE_COLUMNS)), table.find(_LABEL_COLUMNS)
    file_columns = scene_column, label_column, None if label_column == "mask" else "mask"
    doubt = f"The masks in {path} are taken for labels, and leave nothing out unless it has a column labels."
    doubts = (doubt,) if label_column == "mask" and not scene_column.startswith("image") else ()
    numbers = {key: table.numbers(key, blank=0) for key in _NUMBER_COLUMNS if key in table.columns}
    sources = []
    for row, line in enumerate(table.lines):
        cells = {key: column[row] for key, column in table.columns.items() if column[row]}
        scene, labels, mask = (
            path.parent / cells[key].replace("\\", "/") if key in cells else None for key in file_columns
        )
        if scene is None:
            raise table.error(row, scene_column, "which names no file", "Fill it in or remove the row")
        if labels and "layer" in cells:
            labels = Path(f"{labels}{LAYER_MARK}{cells['layer']}")
        own: dict[str, Any] = {key: float(values[row]) for key, values in numbers.items() if key in cells}
        if "mask_band" in cells:
            own["mask_band"] = class_value(cells["mask_band"])
        if "mask_values" in cells:
            own["mask_values"] = tuple(map(class_value, re.split("[,; ]+", cells["mask_values"])))
        try:
            listed = replace(options, **own)
        except OrbayesError as error:
            raise OrbayesError(f"{path}, line {line}: {error}") from error
        sources.append(SceneSource(scene.stem, (scene,), listed, None, labels, mask, "scale" in own, doubts))
    return sources


def _check_not_spilled(sources: Sequence[SceneSource], labels: Sequence[FileOrArray]) -> None:
    """Refuse labels that a shell's ``*.tif`` has put among the scenes, where they would be learnt from."""
    if len(labels) != 1 or isinstance(labels[0], np.ndarray):
        return
    file, folder = Path(labels[0]), Path(labels[0]).parent
    paths = [source.paths[0] for source in sources if isinstance(source.paths[0], Path)]
    if len(paths) > 1 and file in paths and file.suffix.lower() in RASTER_SUFFIXES:
        raise OrbayesError(f"{file} is given both as labels and as a scene. Leave it out of the scenes.")
    elsewhere = {path.stem for path in paths if path.parent != folder}
    if _stem(labels[0]) in elsewhere and any(p.parent == folder and p.stem in elsewhere for p in paths):
        raise OrbayesError(
            f"Only the first file in {folder} came with --labels, and the rest as scenes. "
            f"Give the folder itself: --labels {folder}"
        )


def _listed(given: FileOrArray, options: SceneOptions) -> list[SceneSource]:
    if isinstance(given, np.ndarray):
        return [SceneSource(_stem(given), (given,), options)]
    if _is_folder(Path(given)) and (inside := _scenes_in(Path(given))):
        return [SceneSource(path.stem, (path,), options) for path in inside]
    listing = read_listing(given, options)
    if listing is None and Path(given).suffix.lower() in TABLE_SUFFIXES:
        raise OrbayesError(
            f"{given} is not a list of scenes. It needs the header scene,labels or just scene, "
            "and a spectral library needs a column class."
        )
    return listing or [SceneSource(_stem(given), (Path(given),), options)]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and path.suffix.lower() not in _DATASET_FOLDERS


def _scenes_in(folder: Path) -> list[Path]:
    """The files with a scene's suffix, in order of name. A header stands for data that has none."""
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    scenes = [path for path in files if path.suffix.lower() in RASTER_SUFFIXES + CONTAINER_SUFFIXES]
    described = {name for path in scenes for name in (path.stem, path.name)}
    return sorted([*scenes, *(p for p in files if p.suffix.lower() == ".hdr" and p.stem not in described)])


def _by_scene_name(file: FileOrArray) -> dict[str, list[FileOrArray]] | None:
    pairs: list[tuple[str, FileOrArray]]
    if listing := read_listing(file, SceneOptions()):
        pairs = [(source.name, source.labels) for source in listing if source.labels is not None]
    elif not isinstance(file, np.ndarray) and _is_folder(Path(file)):
        paths = sorted(Path(file).iterdir())
        pairs = [(path.stem, path) for path in paths if path.suffix.lower() not in SIDECAR_SUFFIXES]
    else:
        return None
    index: dict[str, list[FileOrArray]] = {}
    for stem, paired in pairs:
        index.setdefault(stem, []).append(paired)
    return index


def _stem(file: FileOrArray) -> str:
    if isinstance(file, np.ndarray):
        return "scene"
    return (Path(file) if str(file).startswith("/vsi") else file_in(file)).stem


def _named_apart(sources: Sequence[SceneSource], *, several_dates: bool) -> list[SceneSource]:
    """Tell namesakes apart by their folder, so that a name does not depend on the order; else by number."""
    names = [f"{source.name}_{source.index}" if several_dates else source.name for source in sources]
    uses = Counter(name.casefold() for name in names)
    taken: set[str] = set()
    named = []
    for source, name in zip(sources, names, strict=True):
        if uses[name.casefold()] > 1 and isinstance(source.paths[0], Path):
            name = f"{source.paths[0].absolute().parent.name}_{name}"
        unique, number = name, 1
        while unique.casefold() in taken:
            number += 1
            unique = f"{name}_{number}"
        taken.add(unique.casefold())
        named.append(replace(source, name=unique))
    return named
