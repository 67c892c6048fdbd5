"""What a map file says about itself: its classes, its spare values and what made it."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from orbayes.flight import NO_DATA, UNKNOWN
from orbayes.shared.errors import FileFormatError, NewerFormatError
from orbayes.shared.formats.description import LandClass

RECORD_VERSION = 1
Kind = Literal["map", "confidence", "novelty", "probabilities", "change"]


@dataclass(frozen=True)
class Record:
    """Stored as JSON in every map and layer.

    `nodata` and `unknown` are the map's values for pixels without a class. `job` is set in a folder
    of maps, where it tells a finished scene from one that other settings or another file made.
    """

    kind: Kind
    model: str
    classes: tuple[LandClass, ...]
    nodata: int = 0
    unknown: int | None = None
    job: str | None = None

    def as_text(self) -> str:
        return json.dumps({"version": RECORD_VERSION, **asdict(self)}, separators=(",", ":"))

    @classmethod
    def from_text(cls, text: str, name: object) -> "Record":
        try:
            fields = json.loads(text)
            if fields["version"] > RECORD_VERSION:
                raise NewerFormatError(name, "map", fields["version"], RECORD_VERSION)
            return TypeAdapter(cls).validate_python(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise FileFormatError(
                f"The list of classes in {name} is damaged. Make the file again."
            ) from error


def pixel_values(classes: tuple[LandClass, ...]) -> NDArray[np.integer]:
    """A map's value for each of the core's labels, in the smallest type that holds the ids and two more."""
    ids = [entry.id for entry in classes]
    dtype = next(
        np.dtype(name)
        for name in ("uint8", "uint16", "int16", "int32", "int64")
        if np.iinfo(name).min <= min(ids) and max(ids) <= np.iinfo(name).max
    )
    top = min(np.iinfo(dtype).max, 2**31 - 1)  # GDAL holds no-data as a double
    spare = [value for value in (0, *range(top, top - len(ids) - 2, -1)) if value not in ids]
    values = np.zeros(256, dtype)
    values[: len(ids)] = ids
    values[[NO_DATA, UNKNOWN]] = spare[:2]
    return values
