"""How much ground each class of a map covers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import UNKNOWN
from orbayes.ground.maps.areas import Areas
from orbayes.ground.maps.record import count_indices
from orbayes.ground.scenes import Grid


@dataclass(frozen=True)
class Extent:
    """Each class's pixels, with unknown last, and its hectares if the map is placed. Two maps' add up."""

    pixels: NDArray[np.int64]
    hectares: NDArray[np.float64] | None

    @classmethod
    def of(cls, indices: NDArray[np.uint8], classes: int, grid: Grid | None) -> "Extent":
        counted = [*range(classes), UNKNOWN]
        metres = Areas(grid or Grid(*indices.shape), indices).metres
        return cls(count_indices(indices)[counted], metres[counted] / 1e4 if metres.any() else None)

    def __add__(self, other: "Extent") -> "Extent":
        if self.hectares is None or other.hectares is None:
            return Extent(self.pixels + other.pixels, None)
        return Extent(self.pixels + other.pixels, self.hectares + other.hectares)
