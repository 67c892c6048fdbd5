"""What pixels show of their bands: the usual values, and which bands are not worth reading."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from orbayes.shared.formats.description import Band

# Keeping a band that is emptier than this would turn nearly the whole scene into no-data.
_LEAST_COVER = 0.1
_BYTES_AT_ONCE = 16 * 2**20


def with_statistics(bands: Sequence[Band], cubes: Sequence[NDArray[np.float32]]) -> tuple[Band, ...]:
    """The bands with their mean and standard deviation. Each cube has bands last, and NaN for no-data."""
    count, total, squares = np.zeros((3, len(bands)))
    for cube in cubes:
        pixels = cube.reshape(-1, len(bands))
        for part in np.array_split(pixels, pixels.nbytes // _BYTES_AT_ONCE + 1):
            part = part[~np.isnan(part).all(axis=1)].astype(np.float64)
            count += (~np.isnan(part)).sum(axis=0)
            total += np.nansum(part, axis=0)
            squares += np.nansum(part**2, axis=0)
    means = total / np.maximum(count, 1)
    deviations = np.sqrt(np.maximum(squares / np.maximum(count, 1) - means**2, 0))
    found = np.array([means, deviations], np.float32).T.tolist()
    return tuple(
        replace(band, mean=mean, spread=deviation) if band.used and seen else band
        for band, seen, (mean, deviation) in zip(bands, count, found, strict=True)
    )


def dead_bands(bands: Sequence[Band], cubes: Sequence[NDArray[np.float32]]) -> dict[str, list[int]]:
    """The indices of dead bands under their fault. Each cube has bands last, and NaN for no-data."""
    cover = np.zeros(len(bands), np.int64)
    lowest, highest = np.full(len(bands), np.inf), np.full(len(bands), -np.inf)
    for cube in cubes:
        pixels = cube.reshape(-1, len(bands))
        cover += len(pixels) - np.isnan(pixels).sum(axis=0)
        lowest = np.fmin(lowest, np.fmin.reduce(pixels, axis=0, initial=np.inf))
        highest = np.fmax(highest, np.fmax.reduce(pixels, axis=0, initial=-np.inf))
    bad = np.array([not band.used for band in bands])
    empty = ~bad & (cover < _LEAST_COVER * cover.max())
    faults = {
        "listed as bad": bad,
        "no data": empty,
        "one value everywhere": ~bad & ~empty & (lowest == highest),
    }
    return {fault: np.flatnonzero(which).tolist() for fault, which in faults.items() if which.any()}
