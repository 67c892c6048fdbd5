"""Bringing maps, probabilities and labels from different files to one list of classes and one grid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import NO_DATA, UNKNOWN
from orbayes.ground.labels import open_labels
from orbayes.ground.labels.classes import Tag, settle_classes
from orbayes.ground.maps.reading import StoredLayer, check_probabilities, open_layer, open_map, read_labels
from orbayes.ground.scenes.options import LabelOptions
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import MAX_CLASSES, LandClass

_NO_ID = -(2**31)  # which no class can have


class ClassTable:
    """The classes of several maps, which are matched as those of label files are."""

    def __init__(self, maps: Sequence[Path], nodata: int | None) -> None:
        """`nodata` serves a map that declares none."""
        self.layers = {path: open_map(path) for path in maps}
        for path, layer in self.layers.items():
            if nodata is not None and math.isnan(layer.nodata):
                self.layers[path] = replace(layer, nodata=nodata)
        own = {path: _classes_of(layer, nodata) for path, layer in self.layers.items()}
        tags = [[Tag(each.id, None, each.name, each.colour) for each in classes] for classes in own.values()]
        self.classes, ids = settle_classes(tags, (), {})
        shared = iter(ids)
        self.shared_ids = {path: {each.id: next(shared) for each in classes} for path, classes in own.items()}
        self.mapped_ids = frozenset(ids)
        self.warnings = [
            f"{path} numbers its classes in another way, so they are matched by name."
            for path, moved in self.shared_ids.items()
            if list(moved) != list(moved.values())
        ]

    def extend(self, classes: Sequence[LandClass]) -> None:
        """To all those of the maps and the labels."""
        self.classes = tuple(classes)
        if len(classes) > MAX_CLASSES:
            raise OrbayesError(
                f"The maps and labels hold {len(classes)} classes between them. "
                f"The most is {MAX_CLASSES}: check that they use the same ids."
            )

    def positions(self, path: Path) -> dict[int, int]:
        """Where each id that the map at `path` may hold stands in `classes`."""
        places: dict = {entry.id: place for place, entry in enumerate(self.classes)}
        return places | {own: places[shared] for own, shared in self.shared_ids[path].items()}

    def indices(self, path: Path) -> NDArray[np.uint8]:
        """The map at `path` as indices into `classes`, NO_DATA or UNKNOWN."""
        return read_labels(self.layers[path], self.positions(path))


def check_same_grid(layer: StoredLayer, of_map: StoredLayer) -> None:
    if not layer.grid.coincides(of_map.grid):
        raise OrbayesError(
            f"{layer.path} is {layer.grid}, but {of_map.path} is {of_map.grid}.\n"
            "Give files of the same scene, in the order of the maps."
        )


def probability_strips(
    path: Path, map_path: Path, table: ClassTable, indices: NDArray, truth: NDArray, warnings: list[str]
) -> Iterator[tuple[slice, NDArray]]:
    """Rows, and the (labelled pixels, classes of `table`) probabilities in them."""
    layer = open_layer(path, "probabilities")
    check_same_grid(layer, table.layers[map_path])
    places = table.positions(map_path)
    positions = np.array([places.get(each, -1) for each in _column_ids(layer, map_path, table, truth)])
    disagreeing = compared = 0
    for rows, strip in layer.strips():
        labelled = truth[rows] >= 0
        stored, mapped = strip[labelled].astype(np.float64), indices[rows][labelled]
        check_probabilities(stored[mapped != NO_DATA], path)
        # Classes that neither map nor labels hold go last: their share still counts against the truth.
        ordered = np.zeros((len(stored), len(table.classes) + int((positions < 0).sum())))
        spare = len(table.classes) + np.cumsum(positions < 0) - 1
        ordered[:, np.where(positions < 0, spare, positions)] = stored
        classed = (mapped != NO_DATA) & (mapped != UNKNOWN)
        disagreeing += (ordered[classed, mapped[classed]] < ordered[classed].max(axis=-1) - 1e-6).sum()
        compared += classed.sum()
        yield rows, ordered
    if disagreeing > compared / 1000:
        warnings.append(
            f"The top class in {path} differs from {map_path} at {disagreeing:,} of {compared:,} labelled "
            "pixels. Brier score and calibration describe the probabilities, not the map."
        )


def _classes_of(layer: StoredLayer, nodata: int | None) -> tuple[LandClass, ...]:
    if layer.record:
        return layer.record.classes
    # Another program's map is a label raster, with whatever names and colours that reader finds.
    options = LabelOptions(unlabelled=_NO_ID if nodata is None else nodata)
    return open_labels([layer.path], options)[0].classes


def _column_ids(layer: StoredLayer, map_path: Path, table: ClassTable, truth: NDArray) -> Sequence[int]:
    """The class of each band. Another program's file does not say, so the count must decide."""
    if layer.record:
        return [entry.id for entry in layer.record.classes]
    own = sorted(table.shared_ids[map_path])
    labelled = sorted({*own, *(table.classes[index].id for index in np.unique(truth[truth >= 0]))})
    for ids in (own, labelled, [entry.id for entry in table.classes]):
        if len(ids) == layer.bands:
            return ids
    if labelled and labelled[0] >= 1 and labelled[-1] <= layer.bands:
        return range(1, layer.bands + 1)
    raise OrbayesError(
        f"{layer.path} has {layer.bands} bands, but {map_path} and its labels hold {len(labelled)} classes. "
        "Give one band for each class, in ascending id, as `orbayes classify --probabilities` does."
    )
