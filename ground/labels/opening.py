"""From paths to labels that share one table of classes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from orbayes.ground.labels.class_names import is_called
from orbayes.ground.labels.classes import UNLABELLED, settle_classes
from orbayes.ground.labels.label_file import Labels
from orbayes.ground.labels.rasters import RasterLabels
from orbayes.ground.labels.vectors import VECTOR_SUFFIXES, has_layer, read_features
from orbayes.ground.scenes.formats.arrays import Wanted
from orbayes.ground.scenes.formats.detection import open_reader
from orbayes.ground.scenes.options import LAYER_MARK, FileOrArray, LabelOptions
from orbayes.shared.csv_files import TABLE_SUFFIXES
from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.formats.description import LandClass


def open_labels(
    sources: Sequence[FileOrArray],
    options: LabelOptions | None = None,
    *,
    known: Sequence[LandClass] = (),
    indices: Sequence[int | None] | None = None,
) -> list[Labels]:
    """Open rasters, arrays, vector files or CSV tables, all under one table of classes.

    The `known` classes of a model or a map keep their ids, names and colours. `indices` has a date for
    each source, in case it is a series.
    """
    options = options or LabelOptions()
    keys = [
        (id(source) if isinstance(source, np.ndarray) else Path(source), index)
        for source, index in zip(sources, indices or [None] * len(sources), strict=True)
    ]
    distinct = dict(zip(keys, sources, strict=True))
    vectors = [key for key, source in distinct.items() if label_suffix(source) in VECTOR_SUFFIXES]
    # A layer is asked of the files that have it. If none has, each says so.
    having = [key for key in vectors if options.layer and has_layer(Path(str(key[0])), options.layer)] or keys
    files = {
        key: _open_file(source, options if key in having else replace(options, layer=None), key[1])
        for key, source in distinct.items()
    }
    classes, ids = settle_classes([file.tags for file in files.values()], known, options.merge or {})
    position: dict[int | None, int] = {land.id: index for index, land in enumerate(classes)}
    lookup = (position.get(class_id, UNLABELLED) for class_id in ids)
    for file in files.values():
        file.classes, file.lookup = classes, np.fromiter(lookup, np.int16, len(file.tags))
        file.notes = [*_renumbered(file), *file.notes]
    return [files[key] for key in keys]


def _open_file(source: FileOrArray, options: LabelOptions, index: int | None) -> Labels:
    if label_suffix(source) in TABLE_SUFFIXES + VECTOR_SUFFIXES:
        return read_features(Path(str(source)), options)
    opener = partial(open_reader, source, Wanted(options.variable, index, flat=True))
    return RasterLabels(opener, options.unlabelled)


def _renumbered(file: Labels) -> Iterator[str]:
    pairs = zip(file.tags, file.lookup.tolist(), strict=True)
    kept = [(tag, file.classes[index]) for tag, index in pairs if index != UNLABELLED]
    names = {land.id: land.name for land in file.classes}
    moved = [
        f"its {tag.value} {tag.name!r} is class {land.id}"
        + (f", since {tag.value} is {names[tag.value]!r}" if tag.value in names else "")
        for tag, land in kept
        if isinstance(tag.value, int) and tag.value != land.id and is_called(land, tag.name or "")
    ]
    if moved:
        yield (
            f"{file.name} numbers its classes in another way, so their names decide: "
            f"{'; '.join(moved[:10])}. If two names mean one class, join them with --merge."
        )


def label_suffix(source: FileOrArray) -> str:
    """The suffix in lower case. Files that users mistake for labels are refused."""
    if isinstance(source, np.ndarray):
        return ""
    path = Path(str(source).partition(LAYER_MARK)[0])
    if path.suffix.lower() in VECTOR_SUFFIXES and not path.exists():
        raise OrbayesError(f"{path} does not exist. Check the path.")
    if path.suffix.lower() in (".dbf", ".shx", ".prj"):
        raise FileFormatError(f"{path} is only part of a shapefile. Give {path.with_suffix('.shp').name}.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise FileFormatError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    return path.suffix.lower()
