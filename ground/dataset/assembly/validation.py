"""Holding labels back so that validation is as hard as the use that the labels suggest.

Neighbouring pixels of one field are near copies, so where labels come in patches whole polygons, scenes or
blocks are held back. Labels that were scattered at random will be tested among their own neighbours, and
so are validated that way.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_SPATIAL_SHARE, _SCATTERED_SHARE = 0.2, 0.1
_MOST_OF_A_CLASS = 0.5
_LEAST_KEPT = 3
_LEAST_SCENES, _LEAST_BLOCKS = 3, 40
_BLOCK_SIDES = (1024, 512, 256, 128, 64, 32, 16, 8, 4)
_UNVALIDATED_COST = 0.15  # dearer than holding back half of a class


@dataclass(frozen=True)
class LabelledPixels:
    """One entry a pixel, at the `frame`, `row` and `column` of its ground. `polygon` is -1 outside any."""

    classes: NDArray[np.integer]
    frame: NDArray[np.integer]
    row: NDArray[np.integer]
    column: NDArray[np.integer]
    polygon: NDArray[np.integer]
    place: NDArray[np.integer]  # the same for scenes that share ground


@dataclass(frozen=True)
class Holdout:
    held: NDArray[np.bool_]
    method: str
    is_spatial: bool  # whether labels come in polygons, patches or many scenes, so that use is away from them


def hold_out(pixels: LabelledPixels, share: float | None, random: np.random.Generator) -> Holdout:
    """Choose validation pixels. Every class keeps at least half of its own for training."""
    if share == 0:
        return Holdout(np.zeros(len(pixels.classes), bool), "none", any(_spatial_units(pixels)))
    positions = _position(pixels.frame, pixels.row, pixels.column)
    for method, units in _spatial_units(pixels):
        held = _hold_units(units, pixels.classes, share or _SPATIAL_SHARE, random)
        if held is not None:
            # Dates may give the same ground to different polygons.
            return Holdout(np.isin(positions, positions[held]), method, is_spatial=True)
    held = hold_pixels(pixels.classes, positions, share or _SCATTERED_SHARE, random)
    return Holdout(held, "random pixels", is_spatial=False)


def _spatial_units(pixels: LabelledPixels) -> Iterator[tuple[str, NDArray]]:
    # A model flies on other captures, so it is best calibrated on some that it has not learnt.
    if len(np.unique(pixels.place)) >= _LEAST_SCENES:
        yield "whole scenes", pixels.place
    if (pixels.polygon >= 0).all():
        yield "whole polygons", pixels.polygon
    if _is_scattered(pixels):
        return
    # Blocks start at the labels and not at the scene's corner, so that a frame around it changes nothing.
    row, column = pixels.row - pixels.row.min(), pixels.column - pixels.column.min()
    for side in _BLOCK_SIDES:
        blocks = _position(pixels.frame, row // side, column // side)
        if len(np.unique(blocks)) >= _LEAST_BLOCKS or side == _BLOCK_SIDES[-1]:
            yield f"blocks of {side} x {side} pixels", blocks


def _position(frame: NDArray, row: NDArray, column: NDArray) -> NDArray[np.int64]:
    """One number for each pixel, counting along rows, with room for a step past the end of one."""
    return (frame.astype(np.int64) * (row.max() + 3) + row) * (column.max() + 3) + column


def _is_scattered(pixels: LabelledPixels) -> bool:
    """Whether labels are lone points, or resume after a gap about as often as they continue without one."""
    continued = resumed = gaps = 0
    for across, along in ((pixels.row, pixels.column), (pixels.column, pixels.row)):
        keys = np.unique(_position(pixels.frame * (pixels.classes.max() + 1) + pixels.classes, across, along))
        steps = np.diff(keys)
        continued += int((steps == 1).sum())
        resumed += int((steps == 2).sum())
        gaps += int((steps != 1).sum()) + 1
    continuing = continued / (continued + gaps)
    return continuing < 0.3 or resumed / gaps > continuing / 2


def _hold_units(
    units: NDArray, classes: NDArray, share: float, random: np.random.Generator
) -> NDArray[np.bool_] | None:
    """Whole units that hold about `share` of each class, or None if no choice validates most classes."""
    unit_of, class_of = (np.unique(values, return_inverse=True)[1] for values in (units, classes))
    counts = np.zeros((unit_of.max() + 1, class_of.max() + 1))
    np.add.at(counts, (unit_of, class_of), 1)
    totals = counts.sum(axis=0)
    shares, limit = counts / totals, max(_MOST_OF_A_CLASS, share)

    def cost(held: NDArray) -> float:
        return float(((held - share) ** 2).sum() + _UNVALIDATED_COST * (held == 0).sum())

    def greedy() -> list[int]:
        held, chosen = np.zeros(len(totals)), []
        least = cost(held)
        for unit in random.permutation(len(shares)):
            trial = held + shares[unit]
            if trial.max() <= limit + 1e-9 and cost(trial) < least:
                held, least = trial, cost(trial)
                chosen.append(unit)
        return chosen

    attempts = [greedy() for _ in range(int(np.clip(4000 // len(shares), 1, 40)))]
    best = min(attempts, key=lambda chosen: cost(shares[chosen].sum(axis=0)))
    validated = counts[best].sum(axis=0) > 0
    enough = counts[best].sum() >= totals.sum() * share / 3
    if enough and validated.mean() >= 0.5 and totals[validated].sum() >= 0.8 * totals.sum():
        return np.isin(unit_of, best)
    return None


def hold_pixels(classes: NDArray, positions: NDArray, share: float, random: np.random.Generator) -> NDArray:
    """`share` of each class, at least one if it can spare it, and the same pixels on every date."""
    held = np.zeros(len(positions), bool)
    for index in np.unique(classes):
        distinct = np.unique(positions[classes == index])
        count = min(max(round(len(distinct) * share), 1), max(len(distinct) - _LEAST_KEPT, 0))
        held |= np.isin(positions, random.permutation(distinct)[:count])
    return held
