"""Each scene with the labels that train on it and those that validate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orbayes.ground.dataset.assembly.tile_reading import LabelledScene
from orbayes.ground.dataset.sources import SceneSource, find_scenes, pair_with, read_listing
from orbayes.ground.labels import open_labels
from orbayes.ground.scenes.options import FileOrArray, Files, LabelOptions, SceneOptions, as_list
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import LandClass

_Roles = tuple[SceneSource, FileOrArray | None, FileOrArray | None]


def open_labelled_scenes(
    sources: Sequence[SceneSource],
    validation: Files,
    scene_options: SceneOptions,
    options: LabelOptions,
    known: Sequence[LandClass],
) -> list[LabelledScene]:
    if all(source.labels is None for source in sources):
        raise OrbayesError("There are no labels. Give --labels, or a CSV with the header scene,labels.")
    roles = _roles(sources, as_list(validation), scene_options)
    given = [(file, source.index) for source, *files in roles for file in files if file is not None]
    paths, dates = zip(*given, strict=True)
    opened = iter(open_labels(paths, options, known=known, indices=dates))
    return [
        LabelledScene(source, *(None if file is None else next(opened) for file in files))
        for source, *files in roles
    ]


def _roles(
    sources: Sequence[SceneSource], validation: Sequence[FileOrArray], options: SceneOptions
) -> list[_Roles]:
    listings = [file for file in validation if read_listing(file, options)]
    if validation and not listings:
        paired = pair_with(sources, validation, "--validation")
        return [(source, source.labels, file) for source, file in zip(sources, paired, strict=True)]
    if len(listings) != len(validation):
        raise OrbayesError("--validation mixes lists of scenes with label files. Give one kind.")

    roles: dict[object, _Roles] = {id(source): (source, source.labels, None) for source in sources}
    by_file = {_identity(source): id(source) for source in sources}
    # Masks that were given one for each training scene do not belong to these.
    options = replace(options, stack=False, masks=options.masks if len(options.masks) == 1 else ())
    for source in find_scenes(listings, (), options) if listings else ():
        if source.labels is None:
            raise OrbayesError(
                f"{source.paths[0]} is listed for validation without labels. Add them beside it."
            )
        key = by_file.get(_identity(source), id(source))
        first, training, _ = roles.get(key, (source, None, None))
        roles[key] = first, training, source.labels
    return list(roles.values())


def _identity(source: SceneSource) -> object:
    return tuple(
        path.resolve() if isinstance(path, Path) else id(path) for path in source.paths
    ), source.index
