"""A scene: chosen bands of a file, and which of its pixels count."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.formats.reader import Reader
from orbayes.ground.scenes.grid import Grid, Window

Mask = Callable[[Grid, Window], NDArray[np.bool_]]

_PIECE_BYTES = 32 * 2**20
_MOST_PIECE_PIXELS = 2**19  # results take a few hundred bytes a pixel, however few the bands
_LARGEST_BLOCK_BYTES = 64 * 2**20
_LARGEST_PART_BYTES = 40 * 2**20
_SAMPLE_BYTES = 8 * 2**20
_SAMPLE_PLACES = 5
_HUGE, _ROUNDING = 1e9, 1e-3
_FEWEST_FILL_BANDS = 3  # in fewer, equal values are common


class Scene(AbstractContextManager["Scene"]):
    """An open scene, read a window at a time. `open_scene` makes one.

    Attributes
    ----------
    shape, dtype, grid
        (rows, columns, bands), the type of the stored values, and where the pixels lie.
    bands
        What the file says of each band. One that it lists as bad is not `used`.
    nodata
        Each band's stored value for no-data, or NaN.
    sun_elevation, exposure_time
        In degrees above the horizon and in milliseconds, where the file declares them.
    """

    def __init__(
        self,
        reader: Reader,
        chosen: Sequence[int],
        nodata: float | None = None,
        scale: float | None = None,
        offset: float | None = None,
    ) -> None:
        self._reader = reader
        self._chosen = list(chosen)
        self.mask: Mask | None = None
        self.bands_are_chosen = False
        self.name, self.grid, self.dtype = reader.name, reader.grid, reader.dtype
        self.block, self.files, self.warnings = reader.block, tuple(reader.files), tuple(reader.warnings)
        self.shape = (*reader.grid.shape, len(chosen))
        self.bands = tuple(
            replace(band, gain=scale or band.gain, offset=band.offset if offset is None else offset)
            for band in (reader.bands[i] for i in chosen)
        )
        self.sun_elevation, self.exposure_time = reader.sun_elevation, reader.exposure_time
        self.nodata = np.array([reader.nodata[i] if nodata is None else nodata for i in chosen], dtype=float)
        # The extremes of a type are usually printed rounded. For float32 the flight core takes this range.
        extreme = (np.abs(self.nodata) >= 3.40282e38) & (np.abs(self.nodata) <= 3.402824e38)
        self.nodata[extreme] = np.copysign(np.finfo(np.float32).max, self.nodata[extreme])
        if self.dtype.kind in "iu":
            for limit in (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max):
                self.nodata[self.nodata == float(f"{limit:g}")] = limit

    @property
    def has_mask(self) -> bool:
        """Whether more is left out than the values that are `nodata`."""
        return self._reader.has_mask or self.mask is not None or self._has_fill

    @cached_property
    def _has_fill(self) -> bool:
        """A border that is not declared reaches a corner, whichever way the swath runs."""
        rows, columns = ((slice(0, 1), slice(length - 1, length)) for length in self.grid.shape)
        windows = [*product(rows, columns), *self._sample_windows()]
        patches = (self.read(window) for window in windows)
        return any((patch[is_fill(patch)] != self.nodata).all(axis=-1).any() for patch in patches)

    def with_bands(self, indices: Sequence[int]) -> "Scene":
        """The same open scene with these of its bands, in this order."""
        scene = copy.copy(self)
        scene._chosen = [self._chosen[index] for index in indices]
        scene.bands = tuple(self.bands[index] for index in indices)
        scene.nodata, scene.shape = self.nodata[list(indices)], (*self.grid.shape, len(indices))
        return scene

    def read(self, window: Window | None = None) -> NDArray:
        """Stored values as (rows, columns, bands)."""
        stored = self._reader.read(window or self.grid.whole, self._chosen)
        if stored.dtype.kind != "f" or not (np.abs(self.nodata) >= _HUGE).any():
            return stored
        # A huge fill is often declared rounded, as -3.4e38 for the lowest float32. No measurement is near it.
        with np.errstate(over="ignore", invalid="ignore"):
            fill = self.nodata.astype(stored.dtype)
            near = np.abs(stored - fill) <= np.where(np.abs(fill) >= _HUGE, np.abs(fill) * _ROUNDING, 0)
        return np.where(near & np.isfinite(fill), fill, stored)

    def masked(self, window: Window) -> NDArray[np.bool_]:
        """The pixels that the file's masks or the user's leave out in every band."""
        return np.all(self._masks(window), axis=-1)

    def values(self, window: Window | None = None) -> NDArray[np.float32]:
        """Stored values as a new float32 array, with NaN for each one that is no-data or masked."""
        stored = self.read(window)
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32)
            if not np.isnan(self.nodata).all():
                exact = np.result_type(stored.dtype, np.float32)
                np.copyto(values, np.nan, where=stored == self.nodata.astype(exact))
        if stored.dtype.kind == "f":
            np.copyto(values, np.nan, where=np.isinf(values))
        values[is_fill(stored)] = np.nan
        if self._reader.has_mask or self.mask:
            np.copyto(values, np.nan, where=self._masks(window or self.grid.whole))
        return values

    def sample(self) -> NDArray[np.float32]:
        """(pixels, bands) `values` of the pixels that hold any, from patches spread over the scene."""
        pixels = np.concatenate(
            [self.values(each).reshape(-1, self.shape[2]) for each in self._sample_windows()]
        )
        return pixels[~np.isnan(pixels).all(axis=1)]

    def _sample_windows(self) -> list[Window]:
        (rows, columns), windows = self.grid.shape, [self.grid.whole]
        if math.prod(self.shape) * 4 > _SAMPLE_BYTES:
            # Each patch costs a block of the file, so they run down the diagonals and not over a lattice.
            steps = [(place + 0.5) / _SAMPLE_PLACES for place in range(_SAMPLE_PLACES)]
            places = [(step, across) for step in steps for across in dict.fromkeys((step, 1 - step))]
            corners = [(int(down * rows), int(across * columns)) for down, across in places]
            windows = [(slice(r, min(r + 2, rows)), slice(c, min(c + 64, columns))) for r, c in corners]
        return windows

    def piece_shape(self, value_bytes: int = 0) -> tuple[int, int]:
        """The (rows, columns) to read at once: whole blocks of the file, and full rows if they fit."""
        rows, columns, count = self.shape
        pixel_bytes = count * max(value_bytes, self.dtype.itemsize)
        pixels = min(_PIECE_BYTES // pixel_bytes, _MOST_PIECE_PIXELS)
        high, wide = min(self.block[0], rows), min(self.block[1], columns)
        if high * wide * pixel_bytes > _LARGEST_BLOCK_BYTES:
            # The block is decompressed for each part, so the parts are few and never straddle two blocks.
            parts = 2 ** math.ceil(math.log2(high * wide * pixel_bytes / _LARGEST_PART_BYTES))
            return max(high // parts, 1), min(wide, pixels)
        if high * columns <= pixels:
            return pixels // columns // high * high, columns
        return high, min(max(pixels // high // wide, 1) * wide, columns)

    def windows(self) -> Iterator[Window]:
        """Cover the scene with windows that are quick to read and small enough to hold."""
        return self.grid.windows(*self.piece_shape())

    def close(self) -> None:
        self._reader.close()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _masks(self, window: Window) -> NDArray[np.bool_]:
        masks = self._reader.masked(window, self._chosen)
        return masks | self.mask(self.grid, window)[..., None] if self.mask else masks


def is_fill(stored: NDArray) -> NDArray[np.bool_]:
    """Pixels with one value in every band, such as 0, -9999 or 65535. Any between may be saturation."""
    found = ((stored[..., 0] <= 0) | (stored[..., 0] >= 65535)) & (stored.shape[-1] >= _FEWEST_FILL_BANDS)
    found[found] = (stored[found] == stored[found][:, :1]).all(axis=-1)
    return found
