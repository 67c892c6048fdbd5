"""The parts of the captures that are classified many times over, under stress and against the clock."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import Capture
from orbayes.ground.qualification.answers import Answers
from orbayes.ground.scenes import match_bands
from orbayes.shared.formats.description import Band

_MOST_CAPTURES = 4
_MOST_VALUES, _LONGEST_SIDE = 8_000_000, 256


@dataclass(frozen=True)
class LabelledWindow:
    """An uncorrected cube in the model's `bands`, with the classes `truth` at the rows and columns `at`."""

    cube: NDArray[np.float32]
    bands: tuple[Band, ...]
    at: tuple[NDArray[np.integer], NDArray[np.integer]]
    truth: NDArray[np.uint8]
    sun_elevation: float | None

    def capture(self, cube: NDArray[np.float32] | None = None) -> Capture:
        """Its own cube, or a changed one, as the core takes it."""
        return Capture.from_array(self.cube if cube is None else cube, math.nan, bands=self.bands)


def labelled_windows(answers: Answers) -> Iterator[LabelledWindow]:
    """The most labelled window of each of up to four captures, spread over their order."""
    description, numbers = answers.model.description, np.unique(answers.pixels["capture"])
    side = min(math.isqrt(_MOST_VALUES // len(description.bands)), _LONGEST_SIDE)
    for number in np.unique(numbers[np.linspace(0, len(numbers) - 1, _MOST_CAPTURES).round().astype(int)]):
        facts, pixels = answers.captures[number], answers.pixels[answers.pixels["capture"] == number]
        places = np.column_stack([pixels["row"], pixels["column"]])
        cells, counts = np.unique(places // side, axis=0, return_counts=True)
        size = np.minimum(side, facts.grid.shape)
        start = np.minimum(cells[counts.argmax()] * side, facts.grid.shape - size)
        inside = ((places >= start) & (places < start + size)).all(axis=1)
        (top, left), (bottom, right) = start.tolist(), (start + size).tolist()
        with facts.source.open() as scene:
            cube = match_bands(scene, description).values((slice(top, bottom), slice(left, right)))
        cube[..., np.isnan(cube).all(axis=(0, 1))] = 0  # to the core, a constant band is dead too
        rows, columns = (places[inside] - start).T
        truth = pixels["truth"][inside]
        yield LabelledWindow(cube, description.bands, (rows, columns), truth, scene.sun_elevation)
