"""Bounded samples of a training set, so that training time and memory do not grow with its scenes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.dataset.training_set import Tile, TrainingSet
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.model.network import Floats

# Bounds on time and memory, in pixels. Sampling spares the rare classes.
_SIDE, _MOST_EXAMPLES, _KEPT_OF_EACH_CLASS = 160, 200_000, 500
_MOST_VALIDATION_PIXELS, _MOST_VALIDATION_AREA = 50_000, 2_000_000
_SPECTRA, _MOST_BAND_VALUES = 8000, 4_000_000
_BLOCK = 8  # pixels this close err together, so they count as one observation


@dataclass(frozen=True)
class Validation:
    """Held-out pixels, in the order in which `collect` gives them."""

    patches: tuple[Tile, ...]
    truth: NDArray[np.int16]
    blocks: NDArray[np.intp]

    def collect(self, layer_of: Callable[[Tile], Any]) -> NDArray[Any]:
        """The values at the held-out pixels of a layer that is worked out patch by patch."""
        return np.concatenate([layer_of(patch)[patch.validation != UNLABELLED] for patch in self.patches])


def is_table(training_set: TrainingSet) -> bool:
    """Whether the pixels are a list of spectra, in which being next to each other means nothing."""
    return all(min(tile.cube.shape[:2]) == 1 for tile in training_set.tiles)


def cut_patches(tiles: Sequence[Tile], margin: int, seed: int) -> tuple[Tile, ...]:
    """The tiles in overlapping pieces, shuffled. Each label lies in one piece, away from any cut."""
    patches = [patch for tile in tiles for patch in _cut(tile, margin) if has_data(patch.cube).any()]
    return tuple(patches[index] for index in np.random.default_rng(seed).permutation(len(patches)))


def has_data(cube: Floats) -> NDArray[np.bool_]:
    return ~np.isnan(cube[..., 0])


def with_all_labels(patches: Iterable[Tile]) -> tuple[Tile, ...]:
    """The same patches, with their validation labels among the training ones."""
    return tuple(replace(each, training=np.maximum(each.training, each.validation)) for each in patches)


def first_patches(patches: Sequence[Tile], pixels: int) -> Sequence[Tile]:
    """As many of the first patches as it takes to cover so many pixels."""
    covered = accumulate((patch.training.size for patch in patches), initial=0)
    return [patch for patch, before in zip(patches, covered, strict=False) if before < pixels]


def sample_spectra(patches: Sequence[Tile], seed: int) -> Floats:
    """Spectra from everywhere, and up to a quarter as many again from under the labels."""
    count = min(_SPECTRA, _MOST_BAND_VALUES // patches[0].cube.shape[-1])
    random, spectra = np.random.default_rng(seed), []
    valid = [has_data(patch.cube) for patch in patches]
    labelled = [patch.training != UNLABELLED for patch in patches]
    anywhere = count / sum(mask.sum() for mask in valid)
    under_labels = count / 4 / max(1, sum(mask.sum() for mask in labelled))
    for patch, has_spectrum, has_label in zip(patches, valid, labelled, strict=True):
        drawn = has_spectrum.copy()
        drawn[has_spectrum] = random.random(drawn.sum()) < anywhere + under_labels * has_label[has_spectrum]
        spectra.append(patch.cube[drawn])
    return np.concatenate(spectra)


def labelled_features(
    patches: Sequence[Tile], features_of: Callable[[Floats], Floats], seed: int, most: int = _MOST_EXAMPLES
) -> tuple[Floats, NDArray[np.int16]]:
    """The training pixels' features and classes. Of very many a sample, which spares the rare classes."""
    counts = np.bincount(np.concatenate([each.training[each.training != UNLABELLED] for each in patches]))
    chances = np.maximum(most / counts.sum(), _KEPT_OF_EACH_CLASS / np.maximum(counts, 1))
    random, features, classes = np.random.default_rng(seed), [], []
    for patch in patches:
        kept = patch.training != UNLABELLED
        kept[kept] = random.random(kept.sum()) < chances[patch.training[kept]]
        if kept.any():
            features.append(features_of(patch.cube)[kept])
            classes.append(patch.training[kept])
    return np.concatenate(features), np.concatenate(classes)


def find_validation(patches: Sequence[Tile], margin: int, seed: int, *, table: bool) -> Validation | None:
    """The held-out pixels with just enough of their surroundings, or None if there are none."""
    crops = [_around_validation(each, margin) for each in patches if (each.validation != UNLABELLED).any()]
    crops = list(first_patches(crops, _MOST_VALIDATION_AREA))
    if not crops:
        return None
    chance = _MOST_VALIDATION_PIXELS / sum((crop.validation != UNLABELLED).sum() for crop in crops)
    random, kept, truth, blocks = np.random.default_rng(seed), [], [], []
    for number, crop in enumerate(crops):
        labels = np.where(random.random(crop.validation.shape) < chance, crop.validation, UNLABELLED)
        places = np.argwhere(labels != UNLABELLED) // (1 if table else _BLOCK)
        kept.append(replace(crop, validation=labels))
        truth.append(labels[labels != UNLABELLED])
        blocks.append(np.column_stack([np.full(len(places), number), places]))
    numbers = np.unique(np.concatenate(blocks), axis=0, return_inverse=True)[1].ravel()
    return Validation(tuple(kept), np.concatenate(truth), numbers)


def _cut(tile: Tile, margin: int) -> Iterator[Tile]:
    rows, columns = tile.training.shape
    height, width = (max(_SIDE, _SIDE**2 // across) for across in (columns, rows))
    for row, column in product(range(0, rows, height), range(0, columns, width)):
        yield _window(tile, (row, column), (row + height, column + width), margin)


def _around_validation(patch: Tile, margin: int) -> Tile:
    places = np.argwhere(patch.validation != UNLABELLED)
    start, stop = np.maximum(places.min(axis=0) - margin, 0), places.max(axis=0) + 1 + margin
    return _window(patch, start.tolist(), stop.tolist(), margin=0)


def _window(tile: Tile, start: Sequence[int], stop: Sequence[int], margin: int) -> Tile:
    """A rectangle of a tile, inside a margin that has spectra and no labels."""
    top, left = (max(0, edge - margin) for edge in start)
    outer = np.s_[top : stop[0] + margin, left : stop[1] + margin]
    inside = np.zeros(tile.training[outer].shape, bool)
    inside[start[0] - top : stop[0] - top, start[1] - left : stop[1] - left] = True
    inside &= has_data(tile.cube[outer])
    training, validation = (
        np.where(inside, each[outer], UNLABELLED) for each in (tile.training, tile.validation)
    )
    origin = (tile.origin[0] + top, tile.origin[1] + left)
    return Tile(tile.cube[outer], training, validation, tile.scene, origin)
