"""Arrays as files hold them."""

import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orbayes.shared.errors import FileFormatError

Attributes = Mapping[str, Any]

_BAND_AXIS = re.compile(r"(^|_)(n?band|wave|wl|spectr|channel)", re.IGNORECASE)
_DATE_AXIS = re.compile(r"t|(\w+_)?(time|date|day|month|year)s?", re.IGNORECASE)
_ROW_NAMES = ("y", "ydim", "lat", "latitude", "northing")
_COLUMN_NAMES = ("x", "xdim", "lon", "longitude", "easting")


@dataclass(frozen=True)
class StoredArray:
    """An array in a file, with its axes as its author saw them. `fetch` takes one slice an axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[tuple[slice, ...]], NDArray]
    chunks: tuple[int, ...] | None = None
    axis_names: tuple[str, ...] = ()
    attributes: Attributes = field(default_factory=dict)
    column_major: bool = False

    @classmethod
    def of(cls, array: NDArray) -> "StoredArray":
        return cls(array.shape, array.dtype, array.__getitem__)

    @property
    def map_axes(self) -> tuple[int, int] | None:
        """The axes that are named as a map's y and x, if any."""
        names = [name.lower() for name in self.axis_names]
        y, x = ([i for i, name in enumerate(names) if name in known] for known in (_ROW_NAMES, _COLUMN_NAMES))
        return (y[0], x[0]) if y and x else None

    @property
    def band_axis(self) -> int | None:
        """The axis that is named as one of bands, if any."""
        return next((axis for axis, name in enumerate(self.axis_names) if _BAND_AXIS.search(name)), None)

    @property
    def date_axis(self) -> int | None:
        """The one named so; else of four the first, or the second where the bands come before it."""
        named = next((axis for axis, name in enumerate(self.axis_names) if _DATE_AXIS.fullmatch(name)), None)
        if len(self.shape) != 4:
            return named if self.map_axes else None  # a swath's rows may be called time
        return int(self.band_axis == 0) if named is None else named

    def transposed(self) -> "StoredArray":
        """The array of an author who stores by columns, as MATLAB and Fortran do."""
        shape, chunks = self.shape[::-1], self.chunks and self.chunks[::-1]
        return StoredArray(shape, self.dtype, lambda key: self.fetch(key[::-1]).T, chunks, column_major=True)


@dataclass(frozen=True)
class Container:
    """A file's numeric arrays by path, and what else it says.

    `attributes` are the whole file's, with NEON's texts under their last names. `notes` has the
    attributes of each variable, numeric or not.
    """

    arrays: Mapping[str, StoredArray]
    attributes: Attributes = field(default_factory=dict)
    notes: Mapping[str, Attributes] = field(default_factory=dict)
    is_netcdf: bool = False
    close: Callable[[], None] = lambda: None

    def called(self, names: Collection[str]) -> Iterator[StoredArray]:
        """The arrays whose last name, in lower case, is one of these."""
        return (array for key, array in self.arrays.items() if last_name(key).lower() in names)


@contextmanager
def readable(name: object) -> Iterator[None]:
    """Turn what h5py, numpy and scipy raise for a damaged file into our error."""
    try:
        yield
    except (OSError, ValueError, EOFError, TypeError, LookupError, zipfile.BadZipFile, zlib.error) as error:
        raise FileFormatError(f"Cannot read {name}: {error}. The file is damaged or cut short.") from error


def last_name(key: str) -> str:
    return key.rpartition("/")[2]


def numbers_in(attributes: Attributes, *names: str) -> list[float]:
    """The values of the first of these attributes that is numeric."""
    for name in names:
        values = np.ravel(attributes.get(name, ""))
        if values.dtype.kind in "biuf" and values.size:
            return values.astype(float).tolist()
    return []


def text_in(attributes: Attributes, *names: str) -> str:
    """The first of these attributes that there is, as text."""
    for name in names:
        for value in np.ravel(attributes.get(name, ()))[:1].tolist():
            return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    return ""
