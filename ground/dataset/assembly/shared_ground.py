"""The labelled pixels of all patches by their ground, so that none is both learnt and validated on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.dataset.assembly.ledger import Ledger
from orbayes.ground.dataset.assembly.tile_reading import LabelledScene, Patch
from orbayes.ground.dataset.assembly.validation import LabelledPixels
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.overlap import common_ground, joined, numbered


def erase_shared_ground(
    patches: Sequence[Patch], scenes: Sequence[LabelledScene], grids: Sequence[Grid], ledger: Ledger
) -> None:
    """Training labels on ground that validates, and labels on pixels that overlapping tiles both hold."""
    layers = [(patch, labels) for patch in patches for labels in (patch.training, patch.validation)]
    owners, classes, *ground = _on_common_ground(layers, scenes, grids)
    validates = owners % 2 == 1
    if not validates.any() and (ground[0] == np.array([patch.scene for patch, _ in layers])[owners]).all():
        return
    spots = numbered(*ground)
    leaks = ~validates & np.isin(spots, spots[validates])
    # Another date has other values, and so another checksum.
    factors = np.random.default_rng(0).integers(2**63, size=patches[0].values.shape[2], dtype=np.uint64)
    sums = [
        np.einsum("ijk,k", patch.values.view(np.uint32), factors)[labels >= 0] for patch, labels in layers
    ]
    copies = numbered(spots, classes, validates, np.unique(np.concatenate(sums), return_inverse=True)[1])
    repeats = owners != owners[np.unique(copies, return_index=True)[1]][copies]
    for number, (_, labels) in enumerate(layers):
        own, places = slice(*np.searchsorted(owners, [number, number + 1])), np.flatnonzero(labels >= 0)
        for reason, chosen in (
            ("training pixels that also validate, here or in an overlapping scene", leaks[own]),
            ("pixels that an overlapping scene holds too", repeats[own] & ~leaks[own]),
        ):
            ledger.lose(reason, ledger.count(labels.flat[places[chosen]]))
            labels.flat[places[chosen]] = UNLABELLED


def training_pixels(
    patches: Sequence[Patch], scenes: Sequence[LabelledScene], grids: Sequence[Grid]
) -> LabelledPixels:
    owners, classes, *ground = _on_common_ground(
        [(patch, patch.training) for patch in patches], scenes, grids
    )
    scene = np.array([patch.scene for patch in patches])[owners]
    names = [each.training.name if each.training else "" for each in scenes]
    files = np.unique(names, return_inverse=True)[1]
    polygon = np.concatenate([patch.polygon[patch.training >= 0] for patch in patches])
    if (inside := polygon >= 0).any():  # each date may have a file of its own
        own = numbered(files[scene], polygon + 1)
        polygon = np.where(inside, joined(own, numbered(*ground, classes)), -1)
    return LabelledPixels(classes, ground[0], ground[1], ground[2], polygon, joined(scene, ground[0]))


def set_aside(patches: Sequence[Patch], held: NDArray[np.bool_]) -> None:
    """Move the held pixels, which are in the order of `training_pixels`, from training to validation."""
    found = [np.flatnonzero(patch.training >= 0) for patch in patches]
    for patch, places, own in zip(
        patches, found, np.split(held, np.cumsum([*map(len, found)])), strict=False
    ):
        patch.validation.flat[places[own]] = patch.training.flat[places[own]]
        patch.training.flat[places[own]] = UNLABELLED


def _on_common_ground(
    layers: Sequence[tuple[Patch, NDArray]], scenes: Sequence[LabelledScene], grids: Sequence[Grid]
) -> list[NDArray]:
    """Of each labelled pixel, its layer and class, and the frame, row and column of its ground."""
    parts = []
    for number, (patch, labels) in enumerate(layers):
        (rows, columns), (top, left) = np.nonzero(labels >= 0), patch.origin
        parts.append(
            np.broadcast_arrays(number, labels[rows, columns], patch.scene, rows + top, columns + left)
        )
    owners, classes, *pixels = np.concatenate(parts, axis=1)
    return [owners, classes, *common_ground(grids, [each.source.labels_key for each in scenes], *pixels)]
