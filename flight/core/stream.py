"""Classifying rows as a pushbroom camera delivers them."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.calls import DEFAULT_MEMORY, check, check_memory, isa_name, new_arena
from orbayes.flight.core.capture import encoding_of, readable_cube
from orbayes.flight.core.inference import PLANES, Classification, empty_planes
from orbayes.flight.core.model import Model
from orbayes.flight.core.sensor import Correction
from orbayes.flight.core.settings import Prior, Smoothing
from orbayes.shared.errors import BandMismatchError, OrbayesError


class RowStream:
    """Takes rows and returns them classified, a few rows later, exactly as `classify` would.

    Rows cannot be read twice, so `memory` must hold the full width, and they are corrected only by a
    `correction` that `measure` found earlier, as on the first rows. `first_column` places them in a wider
    scene. The other options are `classify`'s.
    """

    def __init__(
        self,
        model: Model,
        width: int,
        dtype: DTypeLike,
        *,
        nodata: float | None = None,
        smoothing: Smoothing | None = None,
        priors: Sequence[Prior] = (),
        memory: int = DEFAULT_MEMORY,
        probabilities: bool = False,
        novelty: bool = False,
        unknown_above: float | None = None,
        correction: Correction | None = None,
        first_column: int = 0,
    ) -> None:
        if not 1 <= width <= lib.ORB_MAX_WIDTH:
            raise OrbayesError(
                f"Cannot stream rows of {width:,} pixels. The limit is 1 to {lib.ORB_MAX_WIDTH:,}."
            )
        self._model, self._width, self._is_finished = model, width, False
        self._parsed = model._c  # `verify` replaces the model's, and the core points at this one
        self._dtype = readable_cube(np.empty((0, 0, 0), dtype), "The stream").dtype
        self._options = model._options(
            smoothing, priors, probabilities=probabilities, novelty=novelty, unknown_above=unknown_above
        )
        self._correction = correction or model._sensor.match(model.description.bands, model.name)
        self._correction.check_fit(
            model._sensor, "The stream", self._correction.capture_bands, first_column, width
        )
        self._options.correct_by(self._correction)
        size = lib.orb_stream_arena_bytes(self._parsed, self._options.c, width)
        check_memory(memory, size, f"stream rows of {width} pixels through {model.name}")
        self._arena = new_arena(size)
        made, window = ffi.new("orb_stream **"), ffi.new("orb_window *", (0, first_column, width))
        encoding = ffi.new("orb_encoding *", encoding_of(self._dtype, nodata))
        status = lib.orb_stream_open(made, self._parsed, self._options.c, encoding, window, self._arena, size)
        check(status, "stream")
        self._stream = made[0]

    def push(self, rows: ArrayLike) -> Classification:
        """Take a (columns, bands) row or a batch of them, and return the rows that are now finished."""
        given = np.asarray(rows)
        batch = readable_cube(given[np.newaxis] if given.ndim == 2 else given, "A pushed row")
        if batch.shape[2] != self._correction.capture_bands:
            raise BandMismatchError(
                f"A pushed row has {batch.shape[2]} bands, but the stream of {self._model.name} takes "
                f"{self._correction.capture_bands}.\nPush matching rows, or train on this sensor."
            )
        if self._is_finished:
            raise OrbayesError("This stream has finished. Open another for the next capture.")
        if (batch.shape[1], batch.dtype) != (self._width, self._dtype):
            raise OrbayesError(
                f"A pushed row has {batch.shape[1]} pixels of {batch.dtype}, but the stream was opened for "
                f"{self._width} of {self._dtype}. Push matching rows, or open another stream."
            )
        first = ffi.cast("uint8_t *", batch.__array_interface__["data"][0])
        row_stride, *strides = batch.strides
        pushed = (
            lib.orb_stream_push(self._stream, first + i * row_stride, *strides) for i in range(len(batch))
        )
        return self._collect(pushed, len(batch))

    def finish(self) -> Classification:
        """Return the rows that were still waiting for their neighbours."""
        self._is_finished = True
        waiting = lib.orb_halo(self._parsed, self._options.c)
        return self._collect((lib.orb_stream_drain(self._stream) for _ in range(waiting)), waiting)

    def _collect(self, rows: Iterable[Any], most: int) -> Classification:
        planes, count = empty_planes(self._model, self._options, most, self._width), 0
        start = time.perf_counter()
        for row in filter(None, rows):
            for name, plane in zip(PLANES, planes, strict=True):
                if plane is not None:
                    ffi.memmove(plane[count], getattr(row, name), plane[count].nbytes)
            count += 1
        seconds = time.perf_counter() - start
        done: list[Any] = [plane if plane is None else plane[:count] for plane in planes]
        labels, confidence, novelty, probabilities = done
        costs = seconds, len(self._arena), isa_name(self._options.c.isa)
        return Classification(labels, confidence, novelty, probabilities, *costs, self._correction.findings)
