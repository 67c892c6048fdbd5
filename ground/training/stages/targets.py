"""Rare classes whose spectrum stands out, which must be found in lone pixels and in parts of pixels.

A few labels teach neither. So a matched filter for each joins the projection, and its spectra are mixed into
copies of the training patches.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import binary_dilation

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.dataset.training_set import Tile
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.model.network import Floats
from orbayes.ground.training.stages.patches import first_patches, has_data, labelled_features, sample_spectra
from orbayes.ground.training.stages.skies import Skies

_MOST_TARGETS, _LABELLED_PIXELS, _COPIED_PIXELS = 3, 8000, 40_000  # bound the weights and the time
_LEAST_FILL = 0.35  # of a pixel, that is taught
# A pixel passes if it seems to hold so much. Few of all pixels may, and fewer of the other classes'.
_PASSING, _MOST_SHARE, _MOST_MISTAKEN = 0.2, 0.05, 0.01
_CLEAR_OF_NOISE = 3.0  # variances
_IMPLANTS, _SHAPES = 300, (*[(1, 1)] * 7, (1, 4), (4, 1), (4, 4))
_FULL_SCORE = 4.0  # the projection's other features have a deviation of about 1


def find_targets(patches: Sequence[Tile], seed: int) -> dict[int, Floats]:
    """The labelled spectra of each such class, by its index."""
    ground = sample_spectra(
        [replace(p, training=np.full_like(p.training, UNLABELLED)) for p in patches], seed
    )
    spectra, classes = labelled_features(patches, lambda cube: cube, seed, most=_LABELLED_PIXELS)
    shares = {}
    for index in np.unique(classes).tolist():
        matched = _matched_filter(spectra[classes == index], ground)
        share, mistaken = (np.mean(matched(each) > _PASSING) for each in (ground, spectra[classes != index]))
        if matched.weight.any() and share <= _MOST_SHARE and mistaken <= _MOST_MISTAKEN:
            shares[index] = share
    return {
        index: spectra[classes == index] for index in sorted(shares, key=shares.__getitem__)[:_MOST_TARGETS]
    }


def _matched_filter(own: Floats, ground: Floats) -> Layer:
    """It gives 0 for the ground's mean, and 1 for the part of the class's mean that is clear of noise."""
    for _ in range(2):  # the second time, the class's own pixels do not count as ground
        mean, deviation = ground.mean(axis=0, dtype=float), ground.std(axis=0, dtype=float)
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
        standard = (ground - mean) * scale
        variances, axes = np.linalg.eigh(standard.T @ standard / len(ground))
        whitening = scale[:, None] * axes / np.sqrt(variances.clip(0) + 1e-6)
        signal = (own.mean(axis=0) - mean) @ whitening
        signal *= (1 - _CLEAR_OF_NOISE / len(own) / (signal**2 + 1e-30)).clip(0)
        weight = whitening @ signal / max(signal @ signal, 1e-30)
        scores = (ground - mean) @ weight
        ground = ground[scores <= max(_PASSING, np.quantile(scores, 1 - _MOST_SHARE))]
    return Layer(weight[None].astype(np.float32), np.array([-weight @ mean], np.float32))


def with_filters(projection: Layer, targets: Iterable[Floats], ground: Floats) -> Layer:
    """With a row for each target, on the same bands. The spectra are given as the projection takes them."""
    filters = [_matched_filter(own, ground * projection.weight.any(axis=0)) for own in targets]
    rows = [(_FULL_SCORE * each.weight, _FULL_SCORE * each.bias) for each in filters if each.weight.any()]
    return Layer(*map(np.concatenate, zip((projection.weight, projection.bias), *rows, strict=True)))


def implanted(
    patches: Sequence[Tile], targets: Mapping[int, Floats], skies: Skies | None, seed: int
) -> list[Tile]:
    """Copies with spots, lines and squares of each target. Only those and the pixels around keep labels."""
    if not targets:
        return []
    random, hosts, copies = np.random.default_rng(seed), first_patches(patches, _COPIED_PIXELS), []
    seen = skies.logarithms if skies else np.asarray
    ground = seen(skies.spectra) + skies.changes(random) if skies else sample_spectra(patches, seed)
    filters = {index: _matched_filter(seen(own), ground) for index, own in targets.items()}
    for patch in hosts:
        cube, labels, free = patch.cube.copy(), patch.training.copy(), has_data(patch.cube)
        # Half lie among labels, where their neighbours teach what is not the target.
        chances = sum(each.ravel() / max(each.sum(), 1) for each in (free, labels != UNLABELLED))
        count = min(_IMPLANTS * len(targets) // len(hosts), free.sum() // 30) + 1
        for place in random.choice(labels.size, count, p=chances / np.sum(chances)):
            index, (row, column) = random.choice(list(targets)), divmod(place, labels.shape[1])
            high, wide = random.choice(_SHAPES)
            box, fill = np.s_[row : row + high, column : column + wide], random.uniform(_LEAST_FILL, 1)
            mixed = cube[box] + fill * (random.choice(targets[index], labels[box].shape) - cube[box])
            # Bright ground can drown a dark target, and its label would then teach that ground as the target.
            shown = filters[index](seen(mixed)) - filters[index](seen(cube[box])).clip(0)
            if free[box].all() and shown.min() > fill / 2:
                cube[box], labels[box], free[box] = mixed, index, False
        labels[~binary_dilation(has_data(cube) & ~free, np.ones((5, 5), bool))] = UNLABELLED
        copies.append(replace(patch, cube=cube, training=labels, validation=np.full_like(labels, UNLABELLED)))
    return copies
