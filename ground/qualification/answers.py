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
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.maps.streaming import stream_scene
from orbayes.ground.model.traces import pixel_hashes
from orbayes.ground.scenes import Grid, ModelInput, Scene, match_bands, measure_scene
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
    classes, mapped = opened[0].classes, np.zeros(256, np.int64)
    lookup, captures, found = class_lookup(model, classes), [], [np.empty(0, _PIXEL)]
    warnings: list[str] = []
    for number, (source, labels) in enumerate(zip(sources, opened, strict=True)):
        with source.open() as scene:
            measured = measure_scene(scene, model._sensor)
            truth = np.full(scene.grid.shape, UNLABELLED, np.int16)
            for window in scene.windows():
                truth[window] = labels.on(scene.grid, window)
            if (count := sum(map(len, found)) + np.count_nonzero(truth >= 0)) > MAX_LABELLED:
                raise LabelError(
                    f"With {source.name}, {count:,} pixels are labelled, and the limit is {MAX_LABELLED:,}. "
                    "Give fewer captures, or a sample of their labels."
                )
            pixels = _labelled_pixels(model, scene, truth)
            counts, thinned = _answer(model, measured, pixels, lookup)
        mapped += counts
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
    return Answers(model, classes, tuple(captures), pixels, mapped[: len(classes)], tuple(warnings))


def map_step(grid: Grid) -> int:
    return -(-max(grid.shape) // _MAP_SIDE)


def _count_ground_once(pixels: NDArray, captures: Sequence[CaptureFacts]) -> None:
    grids, keys = [each.grid for each in captures], [each.source.labels_key for each in captures]
    pixels["ground"] = common_ground(grids, keys, pixels["capture"], pixels["row"], pixels["column"]).T
    labels = numbered(*pixels["ground"].T, pixels["truth"])
    shuffled = np.random.default_rng(0).permutation(len(pixels))
    chosen = shuffled[np.unique(labels[shuffled], return_index=True)[1]]
    pixels["counted"] = pixels["capture"] == pixels["capture"][chosen][labels]


def _labelled_pixels(model: Model, scene: Scene, truth: NDArray[np.int16]) -> NDArray:
    """In the order of rows, and with no answer yet."""
    places, uncorrected = np.flatnonzero(truth >= 0), match_bands(scene, model.description)
    pixels = np.zeros(len(places), _PIXEL)
    pixels["row"], pixels["column"] = np.unravel_index(places, truth.shape)
    pixels["truth"] = truth.flat[places]
    for window in scene.windows():
        if (chosen := truth[window] >= 0).any():
            origin = window[0].start, window[1].start
            at = np.searchsorted(places, np.ravel_multi_index((np.argwhere(chosen) + origin).T, truth.shape))
            pixels["hash"][at] = pixel_hashes(uncorrected.floats(window), chosen, origin, model.description)
    return pixels


def _answer(
    model: Model, source: ModelInput, pixels: NDArray, lookup: NDArray[np.uint8]
) -> tuple[NDArray, NDArray]:
    """Fill in the answers and their confidence, count each label in the whole map, and thin it out."""
    counts, rows = np.zeros(256, np.intp), pixels["row"].copy()
    step = map_step(source.grid)
    thinned = np.empty([-(-length // step) for length in source.grid.shape], np.uint8)
    with closing(stream_scene(model, source, threads=1, memory=ARENA, smoothing=None)) as batches:
        for part in (part for batch in batches for part in batch):
            down, across = part.window
            labels = lookup[part.result.labels[part.exact]]
            counts += np.bincount(labels.ravel(), minlength=256)
            shown = tuple(slice(-(-each.start // step), -(-each.stop // step)) for each in part.window)
            thinned[shown] = labels[-down.start % step :: step, -across.start % step :: step]
            own = pixels[slice(*np.searchsorted(rows, (down.start, down.stop)))]
            inside = (own["column"] >= across.start) & (own["column"] < across.stop)
            at = own["row"][inside] - down.start, own["column"][inside] - across.start
            own["answer"][inside] = labels[at]
            own["confidence"][inside] = np.where(
                labels[at] == UNKNOWN, 0, part.result.confidence[part.exact][at]
            )
    return counts, thinned
