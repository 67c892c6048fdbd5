"""How many weights a flown model may have, and how its parts share them."""

import math
from dataclasses import dataclass
from itertools import pairwise

from orbayes.ground.export.network import FlightNetwork
from orbayes.shared.description import Description
from orbayes.shared.errors import OrbayesError

_REFERENCE_HIDDEN = (512, 512, 512)  # McGregor (2020), chapter 8
_LEAST_WEIGHTS_PER_CLASS = 32
_PROJECTION_SHARE = 0.5
_NOVELTY_SHARE = 0.1


def reference_weights(description: Description) -> int:
    """The weights of the thesis's dense network for these bands and classes: a density of 1."""
    widths = (sum(band.used for band in description.bands), *_REFERENCE_HIDDEN, len(description.classes))
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))


@dataclass(frozen=True)
class Budget:
    """The non-zero weights of a whole flown model."""

    total: int

    @classmethod
    def of(cls, description: Description, density: float) -> "Budget":
        reference, least = reference_weights(description), _LEAST_WEIGHTS_PER_CLASS * len(description.classes)
        if int(density * reference) < least:
            raise OrbayesError(
                f"A density of {density:g} allows {int(density * reference):,} weights, but "
                f"{len(description.classes)} classes need {least:,}. "
                f"Choose a density of at least {math.ceil(least / reference * 1e5) / 1e5:.5f}."
            )
        return cls(int(density * reference))

    @property
    def projection(self) -> int:
        return int(self.total * _PROJECTION_SHARE)

    @property
    def novelty(self) -> int:
        return int(self.total * _NOVELTY_SHARE)

    def left_by(self, front: FlightNetwork) -> int:
        """What remains for the layers beside a network's projection and novelty head."""
        parts = [front.projection.weight] if front.projection else []
        parts += [front.novelty.whitening.weight, front.novelty.centres] if front.novelty else []
        return self.total - sum(int((part != 0).sum()) for part in parts)
