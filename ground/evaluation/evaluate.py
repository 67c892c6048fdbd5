"""Map files against labels, and against the maps of another model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from operator import add
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import NO_DATA
from orbayes.ground.dataset.assembly.census import take_census
from orbayes.ground.dataset.assembly.ledger import Ledger
from orbayes.ground.dataset.sources import SceneSource, pair_with
from orbayes.ground.evaluation.class_table import ClassTable, check_same_grid, probability_strips
from orbayes.ground.evaluation.sampling import Design, SampleEstimates, estimate_from_sample
from orbayes.ground.evaluation.scores import Scores, cross_table, score
from orbayes.ground.labels import Labels, open_labels
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.maps.areas import Extent
from orbayes.ground.maps.folders import files_in
from orbayes.ground.maps.record import Kind
from orbayes.ground.scenes.grid import Grid, strips
from orbayes.ground.scenes.options import Files, LabelOptions, SceneOptions, as_list
from orbayes.ground.scenes.overlap import footprint, nearest, neighbours
from orbayes.shared.errors import LabelError, OrbayesError
from orbayes.shared.formats.description import LandClass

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

    def __add__(self, more: "Comparison") -> "Comparison":
        return Comparison(*map(add, vars(self).values(), vars(more).values()))

    @property
    def changed_pixels(self) -> int:
        return int(self.transitions.sum() - np.trace(self.transitions))

    @property
    def changed_share(self) -> float:
        return self.changed_pixels / max(int(self.transitions.sum()), 1)


@dataclass(frozen=True)
class Evaluation:
    """Scores at the labelled pixels, and each class's extent in the whole maps.

    If the labels are a probability sample, `estimates` has the accuracies and areas of the whole maps.
    """

    scores: Scores
    extent: Extent
    comparison: Comparison | None
    warnings: tuple[str, ...]
    estimates: SampleEstimates | None = None

    def as_json(self) -> dict[str, Any]:
        """The figures as ``--json`` prints them."""
        result = self.scores.as_json()
        result["warnings"] = list(self.warnings)
        for index, entry in enumerate(result["classes"]):
            entry["mapped_pixels"] = int(self.extent.pixels[index])
            entry["hectares"] = None if self.extent.hectares is None else float(self.extent.hectares[index])
        if self.estimates:
            result["estimates"] = asdict(self.estimates)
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
    labels: Files,
    *,
    probabilities: Paths = (),
    against: Paths = (),
    label_options: LabelOptions | None = None,
    sample: Design | None = None,
) -> Evaluation:
    """Score one map, or several as one, against labels. Ground that several show counts once, in the first.

    Parameters
    ----------
    maps
        Files of class ids from any program, or a folder that `orbayes classify` filled.
    labels, label_options
        One file for all maps or one for each, in any form that training takes, and how to read them.
    probabilities, against
        For each map in order, or as a folder: its class probabilities, and another model's map to compare.
    sample
        ``"random"`` or ``"stratified"`` by mapped class, if the labelled pixels were drawn so.

    Raises
    ------
    LabelError, FileFormatError
        If no label lies on a pixel with data, or a file cannot be read.
    """
    if sample not in (None, *get_args(Design)):
        raise OrbayesError(f"sample is {sample!r}. Choose random or stratified.")
    map_paths = [path for given in _listed(maps) for path in _maps_at(given)]
    if not map_paths:
        raise OrbayesError("No map was given. Name at least one file.")
    layers = _one_for_each(_listed(probabilities), map_paths, "probabilities", "--probabilities")
    others = _one_for_each(_listed(against), map_paths, "map", "--against")
    table = ClassTable([*map_paths, *filter(None, others)], (label_options or LabelOptions()).unlabelled)
    sources = [SceneSource(path.stem, (path,), SceneOptions()) for path in map_paths]
    label_paths = pair_with(sources, as_list(labels), "--labels")
    opened = open_labels(label_paths, label_options, known=table.classes)
    table.extend(opened[0].classes)

    grids = [table.layers[path].grid for path in map_paths]
    warnings, near = [*table.warnings, *label_warnings(opened, grids)], neighbours(grids)
    scores, changes, repeated, extent = [], [], 0, Extent(len(table.classes))
    for number, (path, grid, layer, other) in enumerate(zip(map_paths, grids, layers, others, strict=True)):
        indices, truth = table.indices(path), opened[number].on(grid)
        fresh = indices.copy() if min(near[number]) < number else indices
        for earlier in (each for each in near[number] if each < number):
            before = table.indices(map_paths[earlier]), opened[earlier].on(grids[earlier])
            _leave_out_shown(grid, fresh, truth, grids[earlier], *before)
        repeated += int(np.count_nonzero(fresh != indices))
        spans = [rows for rows, _ in strips(grid.whole, _PIXELS_AT_ONCE // grid.columns)]
        pieces: Iterable[tuple[slice, NDArray | None]] = [(rows, None) for rows in spans]
        if layer:
            pieces = probability_strips(layer, path, table, indices, truth, warnings)
        for rows, at_labels in pieces:
            labelled = truth[rows] >= 0
            scores.append(score(truth[rows][labelled], indices[rows][labelled], table.classes, at_labels))
        extent.add_map(fresh, grid)
        if other:
            check_same_grid(table.layers[other], table.layers[path])
            old = table.indices(other)
            old[(fresh != indices) & (truth < 0)] = NO_DATA
            changes += [_compare(indices[rows], old[rows], truth[rows], table.classes) for rows in spans]

    total = reduce(add, scores)
    if not total.pixels:
        found = (
            f"All {total.no_data:,} labels lie on no-data" if total.no_data else "No label lies in the map"
        )
        advice = "\n".join(warnings) or "Check that the labels belong to it."
        raise LabelError(f"{found}, so there is nothing to score.\n{advice}")
    warnings += _score_warnings(total, table, label_options or LabelOptions())
    if repeated:
        warnings.append(
            f"The maps overlap in {repeated:,} pixels, which count once, as the first map has them. "
            "If the maps are of different dates, evaluate each by itself."
        )
    comparison = reduce(add, changes) if changes else None
    estimates = estimate_from_sample(total, extent, sample) if sample else None
    return Evaluation(total, extent, comparison, tuple(warnings), estimates)


def _leave_out_shown(
    grid: Grid, indices: NDArray, truth: NDArray, other: Grid, shown: NDArray, scored: NDArray
) -> None:
    """In place: erase the pixels that another map has `shown`, and the labels that it has `scored` too."""
    reach = footprint(other, grid)
    for window in strips(reach, _PIXELS_AT_ONCE // grid.columns) if reach else ():
        has_data = nearest(lambda part: shown[part] != NO_DATA, other, grid, window, False)
        indices[window][has_data] = NO_DATA
        truth[window][has_data & (truth[window] == nearest(scored.__getitem__, other, grid, window, -1))] = (
            UNLABELLED
        )


def _compare(new: NDArray, old: NDArray, truth: NDArray, classes: Sequence[LandClass]) -> Comparison:
    other, both, unknown = score(truth, old, classes), (new != NO_DATA) & (old != NO_DATA), len(classes)
    new, old, truth = new[both], old[both], truth[both]
    return Comparison(
        other,
        cross_table(np.minimum(old, unknown), np.minimum(new, unknown), unknown + 1),
        fixed=int(((new == truth) & (old != truth)).sum()),
        broken=int(((new != truth) & (old == truth)).sum()),
    )


def label_warnings(opened: Sequence[Labels], grids: Sequence[Grid]) -> list[str]:
    """Labels that are placed on a guess, or that reach no pixel."""
    ledger = Ledger(len(opened[0].classes))
    take_census(grids, [[labels] for labels in opened], ledger)
    if ledger.by_reason:
        ledger.warnings.append(f"Not scored: {ledger.explain()}.")
    return list(dict.fromkeys(ledger.warnings))


def _score_warnings(scores: Scores, table: ClassTable, options: LabelOptions) -> Iterator[str]:
    if scores.no_data:
        yield f"{scores.no_data:,} labelled pixels have no data in the map and are not scored."
    if scores.unknown.any():
        yield f"{scores.unknown.sum():,} labelled pixels are unknown and count as errors."
    strangers = [
        f"{entry.land_class.name!r} ({entry.labelled:,} pixels)"
        for entry in scores.per_class
        if entry.labelled and entry.land_class.id not in table.mapped_ids
    ]
    if strangers:
        yield f"Labelled classes that the map lacks count as errors: {', '.join(strangers)}."
    unlabelled = [entry for entry in scores.per_class if not entry.labelled]
    if options.unlabelled is None and any(entry.land_class.id == 0 for entry in unlabelled):
        yield (
            "The map has a class 0, which no label has. If 0 is a class there too, pass --unlabelled -1. "
            "If it is no-data in both, pass --unlabelled 0."
        )
    apart = [
        f"{entry.land_class.name!r} ({entry.predicted:,} pixels)" for entry in unlabelled if entry.predicted
    ]
    if options.merge and apart:
        yield f"--merge changes the labels, not the map, so these count as errors: {', '.join(apart)}."


def _listed(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def _maps_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := list(files_in(path, "map").values())):
        raise OrbayesError(f"The folder {path} holds no map (.tif or .npy). Check the path.")
    return found


def _one_for_each(paths: list[Path], maps: list[Path], kind: Kind, flag: str) -> Sequence[Path | None]:
    if len(paths) == 1 and paths[0].is_dir():
        found = files_in(paths[0], kind)
        if lacking := [path for path in maps if path.stem not in found]:
            raise OrbayesError(
                f"{flag} {paths[0]} holds no {kind} for {lacking[0]}. Classify that scene into it too."
            )
        return [found[path.stem] for path in maps]
    if paths and len(paths) != len(maps):
        raise OrbayesError(
            f"There are {len(maps)} maps but {len(paths)} of {flag}. "
            "Repeat it once for each map, or name a folder."
        )
    return paths or [None] * len(maps)
