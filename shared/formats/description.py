"""What a model knows of its sensor and its classes."""

from collections.abc import Sequence
from dataclasses import dataclass

MAX_BANDS = 4096
MAX_CLASSES = 250


@dataclass(frozen=True)
class Band:
    """One band of the captures that a model takes.

    A stored value times `gain` plus `offset` is the physical value. `mean` and `spread` (a standard
    deviation) are those of the stored values in training. A band that is not `used` is never read.
    """

    wavelength: float | None = None  # nanometres
    width: float | None = None  # nanometres, full width at half maximum
    gain: float = 1.0
    offset: float = 0.0
    mean: float | None = None
    spread: float | None = None
    used: bool = True
    name: str | None = None  # such as B8A or red; bands without wavelengths are matched by it


@dataclass(frozen=True)
class LandClass:
    """A class under the user's own id and name, with its map colour as ``#rrggbb``."""

    id: int
    name: str
    colour: str


@dataclass(frozen=True)
class Description:
    """A model's bands in capture order, its classes in ascending id, and the stored value of no-data."""

    bands: tuple[Band, ...]
    classes: tuple[LandClass, ...]
    nodata: float | None = None


def describe_bands(bands: Sequence[Band]) -> str:
    """Their count and, where all are known, their wavelengths."""
    centres = [band.wavelength for band in bands if band.wavelength]
    count = f"{len(bands)} band{'s' * (len(bands) != 1)}"
    if not bands or len(centres) < len(bands):
        return count
    if len(bands) <= 13:
        return f"{count} at {', '.join(f'{centre:.5g}' for centre in centres)} nm"
    return f"{count} from {min(centres):.5g} to {max(centres):.5g} nm"
