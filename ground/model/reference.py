"""What a model expects of a capture. docs/formats/model-image.md says what each part means."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.sections import array

MOST_FACTORS, MOST_BINS = 24, 16
_LOADING_STEP = 1 / 16384

Doubles = NDArray[np.floating]


@dataclass(frozen=True)
class Reference:
    """Each band's signal, the factors along which ground and sky move the signals, and the screen."""

    sun: float
    exposure: float
    same_mix: float
    zeros: Doubles
    floors: Doubles
    means: Doubles
    scales: Doubles
    bins: Doubles  # (bins, bands), of the signals
    loadings: Doubles
    variances: Doubles
    ground: Doubles
    unforeseen: Doubles
    screen: tuple[Layer, ...]

    def packed(self) -> bytes:
        """As the core reads it."""
        hidden, last = self.screen
        bands = np.column_stack([self.zeros, self.floors, self.means, self.scales, self.bins.sum(axis=0)])
        numbers = self.bins.argmax(axis=0).astype("<u4")[:, None]
        lower = np.tril_indices(len(self.variances))
        gate = np.append(np.column_stack([hidden.weight, hidden.bias, last.weight[0]]), last.bias)
        return b"".join(
            [
                struct.pack("<4B", 0, len(self.variances), len(self.bins), len(hidden.bias)),
                array((self.sun, self.exposure, self.same_mix), "<f4"),
                array(np.hstack([bands.astype("<f4").view("<u4"), numbers]), "<u4"),
                array(np.rint(self.loadings / _LOADING_STEP), "<i2"),
                *(
                    array(each, "<f4")
                    for each in (self.variances, self.ground[lower], self.unforeseen[lower], gate)
                ),
            ]
        )
