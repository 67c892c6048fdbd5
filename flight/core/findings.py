"""What the first pass found in a capture."""

from dataclasses import dataclass
from typing import Any

from orbayes.flight.core.calls import plain

# In the order of `orb_verdict`, with what each means.
_VERDICTS = {
    "not measured": "not corrected",
    "too small": "too small to correct",
    "unchanged": "nothing to correct",
    "corrected": "corrected",
    "unfamiliar": "unlike the training data nearly everywhere, and perhaps all cloud",
    "other units": "far too bright or too dark for the model, and probably in other units",
    "ambiguous": "its ground or its light is new, so confidence is lower where that matters",
}


@dataclass(frozen=True)
class Findings:
    """What the first pass found in a capture, and what was done about it.

    Attributes
    ----------
    verdict
        ``"corrected"`` for its declared light or the camera's ripple; ``"unchanged"``; ``"too small"`` to
        tell; ``"not measured"``; ``"ambiguous"``, if its ground or its light is new and the probabilities
        allow for either; ``"unfamiliar"`` nearly everywhere; or in ``"other units"``, and so all unknown.
    reordered, resampled, converted
        Whether the declared band order, wavelengths or units differed from the model's.
    destriped
        Whether column stripes were taken out.
    dead_bands, saturated_bands
        How many bands were made from their neighbours. A stuck band counts as dead.
    brightness
        The capture's light over that of training, by the declared sun and exposure. It is divided out.
    trust
        From 0 to 1. It scales every pixel's confidence, and at 0 every pixel is unknown.
    """

    verdict: str = "not measured"
    reordered: bool = False
    resampled: bool = False
    converted: bool = False
    destriped: bool = False
    dead_bands: int = 0
    saturated_bands: int = 0
    brightness: float = 1.0
    trust: float = 1.0

    @classmethod
    def of(cls, c: Any) -> "Findings":
        """From an `orb_findings`.

        :meta private:
        """
        flags = c.reordered, c.resampled, c.converted, c.destriped
        counts = c.dead_bands, c.saturated_bands
        return cls(list(_VERDICTS)[c.verdict], *flags, *counts, plain(c.brightness), plain(c.trust))

    def __str__(self) -> str:
        steps = {
            "bands put in order": self.reordered,
            "bands resampled": self.resampled,
            "units converted": self.converted,
            f"{self.brightness:.2f} times the light of training": self.brightness != 1,
            f"{_bands(self.dead_bands, 'dead')} replaced": self.dead_bands,
            f"{_bands(self.saturated_bands, 'saturated')} replaced": self.saturated_bands,
            "stripes removed": self.destriped,
        }
        return "; ".join([_VERDICTS[self.verdict], *(step for step, is_done in steps.items() if is_done)])


def _bands(count: int, kind: str) -> str:
    return f"{count} {kind} band{'s' * (count != 1)}"
