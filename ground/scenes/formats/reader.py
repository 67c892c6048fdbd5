"""What every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.grid import Grid, Window, window_shape
from orbayes.shared.errors import FileFormatError
from orbayes.shared.formats.description import Band


class Reader(ABC):
    """Stored values, a window at a time.

    `nodata` has one value a band, NaN where there is none. `block` is the (rows, columns) that the file
    yields at once: windows made of whole blocks read nothing twice.
    """

    name: str
    grid: Grid
    bands: Sequence[Band]
    dtype: np.dtype
    nodata: Sequence[float]
    block: tuple[int, int]
    files: Sequence[Path] = ()
    warnings: Sequence[str] = ()
    has_mask: bool = False
    sun_elevation: float | None = None
    exposure_time: float | None = None

    @abstractmethod
    def read(self, window: Window, bands: Sequence[int]) -> NDArray:
        """A new (rows, columns, bands) array of `dtype`, in whichever memory order is quickest."""

    def masked(self, window: Window, bands: Sequence[int]) -> NDArray[np.bool_]:
        """What the file's own masks leave out, as (rows, columns, bands or 1): nothing, unless `has_mask`."""
        return np.zeros((*window_shape(window), 1), bool)

    def close(self) -> None:  # noqa: B027
        """Release the file."""


def check_real(name: str, dtype: np.dtype | str) -> None:
    if "complex" in str(dtype) or np.dtype(dtype).kind not in "biuf":
        raise FileFormatError(
            f"{name} holds values of type {dtype}. Orbayes reads integers and real numbers."
        )


def find_variable(wanted: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `wanted`, or else ends in it, whatever the letter case.

    GDAL writes each space in a name as an underscore.
    """
    wanted = wanted.strip("/")
    if wanted in names:
        return wanted
    ending = f"/{wanted}".casefold().replace(" ", "_")
    found = [name for name in names if f"/{name}".casefold().replace(" ", "_").endswith(ending)]
    return found[0] if len(found) == 1 else None
