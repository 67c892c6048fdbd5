"""Map files against labels, and against the maps of another model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import NO_DATA, UNKNOWN
from orbayes.ground.assessment.alignment import ClassTable, check_same_grid, probability_strips
from orbayes.ground.assessment.area import pixel_areas
from orbayes.ground.assessment.scores import Scores, cross_table, score
from orbayes.ground.data.choices import LabelOptions, SceneOptions
from orbayes.ground.data.labels import open_labels
from orbayes.ground.data.scenes import Grid
from orbayes.ground.data.sources import SceneSource, pair_with
from orbayes.ground.mapping.reading import open_layer
from orbayes.shared.errors import OrbayesError

Paths = str | PathLike | Sequence[str | PathLike]
_PIXELS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Comparison:
    """What the maps change from the other maps, wherever both have data.

    `transitions` counts pixels by (class in the other map, class in this one), with unknown as a last
    class. Of the labelled pixels, `fixed` were wrong and are right, and `broken` the reverse.
    """

    other: Scores
    transitions: NDArray[np.int64]
    fixed: int
    broken: int

    @property
    def changed_pixels(self) -> int:
        return int(self.transitions.sum() - np.trace(self.transitions))

    @property
    def changed_share(self) -> float:
        return self.changed_pixels / max(int(self.transitions.sum()), 1)


@dataclass(frozen=True)
class Evaluation:
    """Scores at the labelled pixels, and each class's extent in the whole maps (unknown comes last)."""

    scores: Scores
    mapped_pixels: NDArray[np.int64]
    hectares: NDArray[np.float64] | None
    comparison: Comparison | None
    warnings: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        result = self.scores.as_json()
        result["warnings"] = list(self.warnings)
        for index, entry in enumerate(result["classes"]):
            entry["mapped_pixels"] = int(self.mapped_pixels[index])
            entry["hectares"] = None if self.hectares is None else float(self.hectares[index])
        if change := self.comparison:
            result["against"] = {
                **change.other.as_json(),
                "changed_pixels": change.changed_pixels,
                "changed_share": change.changed_share,
                "fixed": change.fixed,
                "broken": change.broken,
                "transitions": change.transitions.tolist(),
            }
        return result


def evaluate_maps(
    maps: Paths,
    labels: Paths,
    *,
    probabilities: Paths = (),
    against: Paths = (),
    label_options: LabelOptions | None = None,
) -> Evaluation:
    """Score one map, or several as one, against labels in any form that training takes.

    `probabilities` and `against` give one file for each map, in the same order.
    """
    map_paths = _listed(maps)
    layers = _one_for_each(_listed(probabilities), map_paths, "--probabilities")
    others = _one_for_each(_listed(against), map_paths, "--against")
    table = ClassTable([*map_paths, *filter(None, others)])
    sources = [SceneSource(path.stem, (path,), SceneOptions()) for path in map_paths]
    label_paths = pair_with(sources, _listed(labels), "--labels")
    opened = open_labels(label_paths, label_options, known=table.classes)
    table.extend(opened[0].classes)

    tally = _Tally(table)
    for path, its_labels, layer, other in zip(map_paths, opened, layers, others, strict=True):
        grid = open_layer(path).grid
        indices, truth = table.indices(path), its_labels.on(grid)
        tally.add_map(path, grid, indices, truth, layer)
        if other:
            check_same_grid(open_layer(other), open_layer(path))
            tally.add_other(indices, table.indices(other), truth)
    return tally.result(compared=any(others))


class _Tally:
    def __init__(self, table: ClassTable) -> None:
        self._table = table
        self._size = len(table.classes) + 1
        self._scores = self._other = score(np.empty(0, int), np.empty(0, int), table.classes)
        self._pixels = np.zeros(self._size, np.int64)
        self._square_metres: NDArray[np.float64] | None = np.zeros(self._size)
        self._transitions = np.zeros((self._size, self._size), np.int64)
        self._fixed = self._broken = 0
        self._warnings = list(table.warnings)

    def add_map(self, path: Path, grid: Grid, indices: NDArray, truth: NDArray, layer: Path | None) -> None:
        strips: Iterator[tuple[slice, NDArray | None]] = ((rows, None) for rows in _spans(indices))
        if layer:
            strips = probability_strips(layer, path, self._table, indices, truth, self._warnings)
        for rows, probabilities in strips:
            scored = (truth[rows] >= 0).nonzero()
            self._scores += score(
                truth[rows][scored], indices[rows][scored], self._table.classes, probabilities
            )
        by_row = np.array(
            [np.bincount(row, minlength=256)[[*range(self._size - 1), UNKNOWN]] for row in indices]
        )
        self._pixels += by_row.sum(axis=0)
        areas = pixel_areas(grid)
        if areas is None or self._square_metres is None:
            self._square_metres = None
        else:
            self._square_metres += areas @ by_row

    def add_other(self, indices: NDArray, other: NDArray, truth: NDArray) -> None:
        for rows in _spans(indices):
            self._other += score(truth[rows], other[rows], self._table.classes)
            both = (indices[rows] != NO_DATA) & (other[rows] != NO_DATA)
            new, old, wanted = indices[rows][both], other[rows][both], truth[rows][both]
            last = self._size - 1
            self._transitions += cross_table(np.minimum(old, last), np.minimum(new, last), self._size)
            self._fixed += int(((new == wanted) & (old != wanted)).sum())
            self._broken += int(((new != wanted) & (old == wanted)).sum())

    def result(self, *, compared: bool) -> Evaluation:
        scores = self._scores
        if not scores.pixels:
            found = (
                f"All {scores.no_data:,} labels lie on no-data"
                if scores.no_data
                else "No label lies in the map"
            )
            raise OrbayesError(f"{found}, so there is nothing to score. Check that the labels belong to it.")
        if scores.no_data:
            self._warnings.append(
                f"{scores.no_data:,} labelled pixels have no data in the map and are not scored."
            )
        if scores.unknown.any():
            self._warnings.append(
                f"{scores.unknown.sum():,} labelled pixels are unknown and count as errors."
            )
        strangers = [
            f"{entry.land_class.name!r} ({entry.labelled:,} pixels)"
            for entry in scores.per_class
            if entry.labelled and entry.land_class.id not in self._table.mapped_ids
        ]
        if strangers:
            self._warnings.append(
                f"Labelled classes that the map lacks count as errors: {', '.join(strangers)}."
            )
        return Evaluation(
            scores,
            self._pixels,
            None if self._square_metres is None else self._square_metres / 1e4,
            Comparison(self._other, self._transitions, self._fixed, self._broken) if compared else None,
            tuple(self._warnings),
        )


def _spans(raster: NDArray) -> list[slice]:
    step = max(1, _PIXELS_AT_ONCE // raster.shape[1])
    return [slice(row, row + step) for row in range(0, len(raster), step)]


def _listed(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def _one_for_each(paths: list[Path], maps: list[Path], flag: str) -> Sequence[Path | None]:
    if paths and len(paths) != len(maps):
        raise OrbayesError(
            f"There are {len(maps)} maps but {len(paths)} of {flag}. Repeat it once for each map."
        )
    return paths or [None] * len(maps)
