"""Reading the planned parts of the scenes, with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.dataset.assembly.ledger import Ledger
from orbayes.ground.dataset.assembly.tiling import Cut
from orbayes.ground.dataset.sources import SceneSource
from orbayes.ground.labels import Labels
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.labels.label_file import unlabelled
from orbayes.ground.scenes import Grid, ModelInput, Scene
from orbayes.ground.scenes.grid import relative, strips, window_shape
from orbayes.ground.scenes.wavelengths import name_bands

_READ_BYTES = 16 * 2**20


@dataclass(frozen=True)
class LabelledScene:
    source: SceneSource
    training: Labels | None
    validation: Labels | None

    @property
    def label_files(self) -> list[Labels]:
        return [labels for labels in (self.training, self.validation) if labels]


@dataclass
class Patch:
    """A tile in the making: `values` has NaN for each missing value, and `polygon` is -1 outside any."""

    scene: int
    origin: tuple[int, int]
    grid: Grid
    values: NDArray[np.float32]
    masked: NDArray[np.bool_]
    training: NDArray[np.int16]
    validation: NDArray[np.int16]
    polygon: NDArray[np.int32]
    light: tuple[float | None, float | None]  # the scene's sun elevation and exposure time


def read_patch(cut: Cut, labelled: LabelledScene, scene: Scene, matched: ModelInput) -> Patch:
    shape, bands = window_shape(cut.window), matched.shape[2]
    values = np.empty((*shape, bands), np.float32)
    for strip in strips(cut.window, max(_READ_BYTES // (4 * bands * shape[1]), scene.piece_shape()[0])):
        values[relative(strip, cut.window)] = matched.values(strip)

    training, validation, polygon = unlabelled(shape), unlabelled(shape), np.full(shape, -1, np.int32)
    if cut.core and labelled.training:
        placed = labelled.training.place(scene.grid, cut.core)
        training[relative(cut.core, cut.window)] = np.maximum(placed.classes, UNLABELLED)
        if labelled.training.has_polygons and placed.features is not None:
            polygon[relative(cut.core, cut.window)] = placed.features
    if cut.core and labelled.validation:
        validation[relative(cut.core, cut.window)] = labelled.validation.on(scene.grid, cut.core)
    origin, grid = (cut.window[0].start, cut.window[1].start), scene.grid.window(cut.window)
    masked, light = scene.masked(cut.window), (scene.sun_elevation, scene.exposure_time)
    return Patch(cut.scene, origin, grid, values, masked, training, validation, polygon, light)


def erase_unusable(patches: Sequence[Patch], used: NDArray[np.bool_], ledger: Ledger) -> None:
    """Labels on pixels that are masked or lack a band."""
    partial = np.zeros_like(ledger.by_class)
    culprits = np.zeros_like(used)
    for patch in patches:
        incomplete = np.isnan(patch.values).any(axis=-1)
        for labels in (patch.training, patch.validation):
            ledger.erase("pixels under a mask", labels, patch.masked)
            where = np.nonzero((labels >= 0) & incomplete)
            missing = np.isnan(patch.values[where]) & used
            lacking, empty = missing.any(axis=1), missing[:, used].all(axis=1)
            ledger.lose("pixels where the scene has no data", ledger.count(labels[where][empty]))
            partial += ledger.count(labels[where][lacking & ~empty])
            culprits |= missing[~empty].any(axis=0)
            labels[where[0][lacking], where[1][lacking]] = UNLABELLED
    if partial.any():
        ledger.lose(f"pixels with no data in {name_bands(np.flatnonzero(culprits))}", partial)
