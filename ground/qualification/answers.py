"""What a model makes of the labelled pixels of some captures."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import NO_DATA, UNKNOWN, Findings, Model
from orbayes.ground.dataset.sources import SceneSource
from orbayes.ground.evaluation.evaluate import label_warnings
from orbayes.ground.labels import open_labels
from orbayes.ground.maps.areas import Extent
from orbayes.ground.maps.streaming import stream_scene
from orbayes.ground.model.traces import pixel_hashes
from orbayes.ground.scenes import Grid, ModelInput, Scene, Window, match_bands, measure_scene
from orbayes.ground.scenes.options import LabelOptions
from orbayes.ground.scenes.overlap import common_ground, numbered
from orbayes.shared.errors import LabelError
from orbayes.shared.formats.description import LandClass

MAX_LABELLED = 20_000_000
ARENA = 128 * 2**20
_MAP_SIDE = 500  # pixels on the page
# `truth` and `answer` index the classes of the model and the labels together. `answer` may be UNKNOWN.
# `ground` is as in `common_ground`. Of the captures that share a label there, one is `counted`.
_PIXEL = np.dtype(
    [
        *((name, "i4") for name in ("capture", "row", "column")),
        *((name, "u1") for name in ("truth", "answer")),
        ("confidence", "f4"),
        ("hash", "u4"),
        ("counted", "?"),
        ("ground", "i4", 3),
    ]
)


@dataclass(frozen=True)
class CaptureFacts:
    source: SceneSource
    grid: Grid
    findings: Findings
    thinned_map: NDArray[np.uint8]  # of every `map_step`th row and column


@dataclass(frozen=True)
class Answers:
    """`pixels` has a record for each labelled pixel with data. `mapped` counts each class in whole maps."""

    model: Model
    classes: tuple[LandClass, ...]
    captures: tuple[CaptureFacts, ...]
    pixels: NDArray
    mapped: NDArray[np.int64]
    warnings: tuple[str, ...]

    @property
    def right(self) -> NDArray[np.bool_]:
        return self.pixels["truth"] == self.pixels["answer"]


def class_lookup(model: Model, classes: Sequence[LandClass]) -> NDArray[np.uint8]:
    """From the core's labels to indices into `classes`. NO_DATA and UNKNOWN stay."""
    ids, lookup = [each.id for each in classes], np.arange(256, dtype=np.uint8)
    lookup[: len(model.description.classes)] = [ids.index(each.id) for each in model.description.classes]
    return lookup


def collect_answers(model: Model, sources: Sequence[SceneSource], options: LabelOptions | None) -> Answers:
    """Classify each capture whole, a piece at a time, as `orbayes classify` does."""
    if bare := [source.name for source in sources if source.labels is None]:
        raise LabelError(f"{bare[0]} has no labels. Give them with --labels.")
    files = [source.labels for source in sources if source.labels is not None]
    dates = [source.index for source in sources]
    opened = open_labels(files, options, known=model.description.classes, indices=dates)
    classes = opened[0].classes
    lookup, captures, found = class_lookup(model, classes), [], [np.empty(0, _PIXEL)]
    mapped = Extent(len(classes))
    warnings: list[str] = []
    for number, (source, labels) in enumerate(zip(sources, opened, strict=True)):
        with source.open() as scene:
            measured = measure_scene(scene, model._sensor)
            truth = np.empty(scene.grid.shape, np.int16)
            for window in scene.windows():
                truth[window] = labels.on(scene.grid, window)
            if (count := sum(map(len, found)) + np.count_nonzero(truth >= 0)) > MAX_LABELLED:
                raise LabelError(
                    f"With {source.name}, {count:,} pixels are labelled, and the limit is {MAX_LABELLED:,}. "
                    "Give fewer captures, or a sample of their labels."
                )
            pixels, whole = _answered(model, scene, measured, truth, lookup)
        mapped.add_map(whole)
        thinned = whole[:: map_step(scene.grid), :: map_step(scene.grid)].copy()
        pixels["capture"] = number
        found.append(pixels[pixels["answer"] != NO_DATA])
        captures.append(CaptureFacts(source, scene.grid, measured.correction.findings, thinned))
        warnings += measured.warnings
        if lost := len(pixels) - len(found[-1]):
            warnings.append(f"{lost:,} labelled pixels of {source.name} have no data and are not scored.")
    warnings += label_warnings(opened, [capture.grid for capture in captures])
    if not any(map(len, found)):
        advice = "\n".join(warnings) or "Check that the labels belong to these captures."
        raise LabelError(f"No label lies on a pixel with data, so there is nothing to score.\n{advice}")
    pixels = np.concatenate(found)
    _count_ground_once(pixels, captures)
    if repeated := np.count_nonzero(~pixels["counted"]):
        warnings.append(
            f"The captures overlap in {repeated:,} labelled pixels. Each capture is judged on its own, "
            "and in the overall figures they take turns, so that ground counts once."
        )
    return Answers(model, classes, tuple(captures), pixels, mapped.pixels, tuple(warnings))


def map_step(grid: Grid) -> int:
    return -(-max(grid.shape) // _MAP_SIDE)


def _count_ground_once(pixels: NDArray, captures: Sequence[CaptureFacts]) -> None:
    grids, keys = [each.grid for each in captures], [each.source.labels_key for each in captures]
    pixels["ground"] = common_ground(grids, keys, pixels["capture"], pixels["row"], pixels["column"]).T
    labels = numbered(*pixels["ground"].T, pixels["truth"])
    shuffled = np.random.default_rng(0).permutation(len(pixels))
    chosen = shuffled[np.unique(labels[shuffled], return_index=True)[1]]
    pixels["counted"] = pixels["capture"] == pixels["capture"][chosen][labels]


def _answered(
    model: Model, scene: Scene, source: ModelInput, truth: NDArray[np.int16], lookup: NDArray[np.uint8]
) -> tuple[NDArray, NDArray[np.uint8]]:
    """The labelled pixels in the order of rows, and the whole map."""
    places, uncorrected = np.flatnonzero(truth >= 0), match_bands(scene, model.description)
    pixels, labels = np.zeros(len(places), _PIXEL), np.empty(truth.shape, np.uint8)

    def within(window: Window) -> NDArray[np.intp]:
        rows, columns = np.nonzero(truth[window] >= 0)
        return np.searchsorted(places, (rows + window[0].start) * truth.shape[1] + columns + window[1].start)

    for window in scene.windows():
        if (chosen := truth[window] >= 0).any():
            values, origin = uncorrected.floats(window), (window[0].start, window[1].start)
            pixels["hash"][within(window)] = pixel_hashes(values, chosen, origin, model.description)
    with closing(stream_scene(model, source, threads=1, memory=ARENA, smoothing=None)) as results:
        for window, result in results:
            labels[window] = lookup[result.labels]
            pixels["confidence"][within(window)] = result.confidence[truth[window] >= 0]
    pixels["row"], pixels["column"] = np.unravel_index(places, truth.shape)
    pixels["truth"], pixels["answer"] = truth.flat[places], labels.flat[places]
    pixels["confidence"][pixels["answer"] == UNKNOWN] = 0
    return pixels, labels
