"""How much ground each class of a map covers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import UNKNOWN
from orbayes.ground.maps.areas import pixel_areas
from orbayes.ground.scenes import Grid


@dataclass(frozen=True)
class Extent:
    """Each class's pixels, with unknown last, and its hectares if the map is placed. Two maps' add up."""

    pixels: NDArray[np.int64]
    hectares: NDArray[np.float64] | None

    @classmethod
    def of(cls, indices: NDArray[np.uint8], classes: int, grid: Grid | None) -> "Extent":
        counted = [*range(classes), UNKNOWN]
        by_row = np.array([np.bincount(row, minlength=256)[counted] for row in indices])
        areas = pixel_areas(grid) if grid else None
        return cls(by_row.sum(axis=0), None if areas is None else areas @ by_row / 1e4)

    def __add__(self, other: "Extent") -> "Extent":
        if self.hectares is None or other.hectares is None:
            return Extent(self.pixels + other.pixels, None)
        return Extent(self.pixels + other.pixels, self.hectares + other.hectares)
