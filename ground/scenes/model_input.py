"""A scene in the bands and units of a model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from orbayes.flight.core.capture import SAMPLE_TYPES, Capture
from orbayes.flight.core.sensor import Sensor, measured_rows
from orbayes.ground.scenes.grid import Window, relative, window_shape
from orbayes.ground.scenes.scene import Scene, is_fill

_MEASURING_MEMORY = 2**25
_CLOSE_ROWS = 8


@dataclass(frozen=True)
class Piece:
    """Part of a scene with a margin: `cube[inner]` is the scene's `window`, and `cube` starts at `origin`."""

    cube: NDArray
    origin: tuple[int, int]
    inner: Window
    window: Window


class ModelInput:
    """What the core takes: cubes of `dtype`, in which `nodata` or NaN marks no-data, and their `correction`.

    `measure_scene` makes one. Wherever it can, it passes stored values on untouched and in the file's own
    memory order, since turning them costs more than reading them.
    """

    def __init__(self, scene: Scene, sensor: Sensor, *, correct: bool) -> None:
        self.grid, self.shape = scene.grid, (*scene.grid.shape, len(sensor.description.bands))
        self.warnings: tuple[str, ...] = ()
        self._scene, self._used = scene, np.array([band.used for band in sensor.description.bands])
        declared = np.unique(scene.nodata)
        self._as_stored = scene.dtype.str[1:] in SAMPLE_TYPES and len(declared) == 1 and not scene.has_mask
        self.dtype = scene.dtype if self._as_stored else np.dtype(np.float32)
        # As in flight, None lets the model's no-data value serve a capture that declares none.
        self.nodata = (
            None if np.isnan(declared).all() else float(declared[0]) if self._as_stored else math.nan
        )
        self._piece_shape = scene.piece_shape(self.dtype.itemsize)
        self.correction = sensor.measure(self._measured_rows(), correct=correct, memory=_MEASURING_MEMORY)

    def _measured_rows(self) -> Capture:
        scene, everywhere = self._scene, self.grid.whole[1]
        rows, step = np.array(measured_rows(*self.grid.shape)), self._piece_shape[0] if self.by_rows else 1
        # Rows that lie close together are read as one.
        runs = np.split(rows, np.flatnonzero((np.diff(rows // step) > 0) | (np.diff(rows) > _CLOSE_ROWS)) + 1)
        cube = np.concatenate(
            [self.read((slice(int(run[0]), int(run[-1]) + 1), everywhere))[run - run[0]] for run in runs]
        )
        capture = Capture.from_array(
            cube,
            self.nodata,
            bands=scene.bands,
            sun_elevation=scene.sun_elevation,
            exposure_time=scene.exposure_time,
        )
        return replace(capture, name=scene.name)

    @property
    def by_rows(self) -> bool:
        """Whether pieces span the scene's width, so that they can be streamed without a margin."""
        return self._piece_shape[1] >= self.grid.columns

    def read(self, window: Window | None = None) -> NDArray:
        """In the scene's own bands and units."""
        return self._scene.read(window) if self._as_stored else self._scene.values(window)

    def values(self, window: Window | None = None) -> NDArray[np.float32]:
        """Corrected, in the model's bands and units, with NaN for each value that is no-data."""
        stored, first_column = self.read(window), window[1].start if window else 0
        values = self.correction.apply(stored, nodata=self.nodata, first_column=first_column)
        values[is_fill(stored)] = np.nan  # as the core has it, even where the scene's sample showed none
        return values

    def floats(self, window: Window | None = None) -> NDArray[np.float32]:
        """Float32 as in training: NaN in every band of a no-data pixel, elsewhere 0 in unused bands."""
        return blank_out(self.values(window), self._used)

    def pieces(self, halo: int) -> Iterator[Piece]:
        """Cover the scene, row by row, with pieces that have `halo` pixels of margin wherever it goes on.

        Margins are carried over from the pieces above and to the left, and each piece's own window lags
        behind what has been read, so no block of the file is read or decompressed twice.
        """
        (rows, columns), overlap = self.grid.shape, 2 * halo
        beside: list[NDArray] = []
        above: dict[int, list[NDArray]] = {}  # by the first fresh column
        for fresh in self.grid.windows(*self._piece_shape):
            top, left = (max(part.start - overlap, 0) for part in fresh)
            held = slice(top, fresh[0].stop), slice(left, fresh[1].stop)
            cube = self.read(fresh)
            if halo:
                cube = np.hstack([*beside, cube])
                beside = [cube[:, -overlap:].copy(order="K")] if fresh[1].stop < columns else []
                cube = np.vstack([*above.pop(fresh[1].start, []), cube])
                above[fresh[1].start] = [cube[-overlap:].copy(order="K")] if fresh[0].stop < rows else []
            window = _lagging(fresh[0], halo, rows), _lagging(fresh[1], halo, columns)
            if min(window_shape(window)) > 0:
                yield Piece(cube, (top, left), relative(window, held), window)


def blank_out(values: NDArray[np.float32], used: NDArray[np.bool_]) -> NDArray[np.float32]:
    """In place: zero the unused bands, then spread NaN in any band over its whole pixel."""
    values[..., ~used] = 0
    values[np.isnan(values).any(axis=-1)] = np.nan
    return values


def _lagging(fresh: slice, halo: int, length: int) -> slice:
    return slice(max(fresh.start - halo, 0), length if fresh.stop == length else max(fresh.stop - halo, 0))
