"""Classifying a whole capture within a memory budget."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.calls import (
    DEFAULT_MEMORY,
    Options,
    check,
    check_memory,
    isa_name,
    memory_storage,
    new_arena,
)
from orbayes.flight.core.capture import Capture
from orbayes.flight.core.findings import Findings
from orbayes.flight.core.model import Model
from orbayes.flight.core.sensor import Correction
from orbayes.flight.core.settings import Prior, Smoothing
from orbayes.shared.errors import OrbayesError

MAX_THREADS = 256
# Options with which the core gives the network's own answer for the values as they are.
AS_GIVEN: dict[str, Any] = {"correction": False, "unknown_above": math.inf}
PLANES = ("labels", "confidence", "novelty", "probabilities")


@dataclass(frozen=True, eq=False)
class Classification:
    """What the core made of some rows. Floats are NaN where there is no data.

    Attributes
    ----------
    labels
        Indices into the model's classes, or `NO_DATA` or `UNKNOWN`.
    confidence
        The probability of the most likely class. It falls to even odds as a pixel nears `UNKNOWN`.
    seconds
        Time in the core.
    arena_bytes
        The part of the memory budget that was taken.
    isa
        The kernel set that ran.
    findings
        What the first pass found in the capture, and what was done about it.
    """

    labels: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    novelty: NDArray[np.float32] | None
    probabilities: NDArray[np.float32] | None
    seconds: float
    arena_bytes: int
    isa: str
    findings: Findings


def classify(
    model: Model,
    capture: Capture | ArrayLike,
    *,
    smoothing: Smoothing | None = None,
    priors: Sequence[Prior] = (),
    memory: int = DEFAULT_MEMORY,
    threads: int = 1,
    origin: tuple[int, int] = (0, 0),
    probabilities: bool = False,
    novelty: bool = False,
    unknown_above: float | None = None,
    correction: Correction | bool = True,
) -> Classification:
    """Classify a capture. The result does not depend on `memory`, `threads` or the processor.

    Parameters
    ----------
    model, capture
        The model, and a `Capture` or a (rows, columns, bands) array of stored values.
    smoothing, priors
        One in place of the model's own, and class weights for the scene or for regions of it.
    memory, threads
        Bytes of working memory, beside the arrays that are returned, and the threads that share them.
    origin
        The capture's first row and column in its scene, if it is a piece of one.
    probabilities, novelty
        Whether to return these too.
    unknown_above
        Label a pixel `UNKNOWN` if its novelty is above this; see `Model.novelty_threshold`. By default only
        pixels that are nothing like the training data are. With ``math.inf`` none is, and no confidence
        falls.
    correction
        One from `measure`, as the pieces of one scene should share, or whether to correct this capture by
        itself. Its bands are checked and its declared units applied in either case.

    Raises
    ------
    BudgetError, BandMismatchError
        If `memory` is too small, or the capture lacks bands that the model uses.
    """
    capture = as_capture(capture)
    options = model._options(
        smoothing, priors, probabilities=probabilities, novelty=novelty, unknown_above=unknown_above
    )
    planes = empty_planes(model, options, *capture.shape[:2])
    maps = ffi.new("orb_maps *", [{} if plane is None else memory_storage(plane) for plane in planes])
    with capture._opened(origin) as opened:
        seconds, arena_bytes, findings = fill_maps(
            model, options, capture, opened, correction, maps, memory, threads
        )
    return Classification(*planes, seconds, arena_bytes, isa_name(options.c.isa), findings)


def measure(
    model: Model, capture: Capture | ArrayLike, *, correct: bool = True, memory: int = DEFAULT_MEMORY
) -> Correction:
    """Check a capture against a model, and find its correction from a grid of about 512 pixels.

    Parameters
    ----------
    correct
        If False, only what the capture declares is applied: its bands, units, sun and exposure.
    memory
        Bytes of working memory. The result does not depend on it.

    Raises
    ------
    OrbayesError
        If the capture lacks bands that the model uses.
    """
    return model._sensor.measure(as_capture(capture), correct=correct, memory=memory)


def as_capture(capture: Capture | ArrayLike) -> Capture:
    return capture if isinstance(capture, Capture) else Capture.from_array(capture)


def empty_planes(model: Model, options: Options, rows: int, columns: int) -> tuple[Any, Any, Any, Any]:
    """An array for each of PLANES, or None for one that is not asked for."""
    return (
        np.empty((rows, columns), np.uint8),
        np.empty((rows, columns), np.float32),
        np.empty((rows, columns), np.float32) if options.c.novelty else None,
        np.empty((rows, columns, model._c.classes), np.float32) if options.c.probabilities else None,
    )


def fill_maps(
    model: Model,
    options: Options,
    capture: Capture,
    opened: Any,
    correction: Correction | bool,
    maps: Any,
    memory: int,
    threads: int,
    scratch: Any = None,
) -> tuple[float, int, Findings]:
    """Measure, then share the rows and the memory among threads. Returns the seconds and bytes taken.

    `scratch` is an `orb_storage` in which a small arena may keep the capture's projection.
    """
    if not 1 <= threads <= MAX_THREADS:
        raise OrbayesError(f"Cannot use {threads} threads. Choose 1 to {MAX_THREADS}.")
    check_memory(memory, model._arena_range(options, opened)[0], f"classify with {model.name}")
    start = time.perf_counter()
    if not isinstance(correction, Correction):
        correction = model._sensor.measure(
            capture, correct=correction, memory=memory, first_column=opened.first_column
        )
    correction.check_fit(model._sensor, capture.name, opened.bands, opened.first_column, opened.width)
    options.correct_by(correction)
    needed = lib.orb_classify_arena_bytes(model._c, options.c, opened)
    threads = min(threads, memory // needed.least, opened.height)
    size = min(memory // threads, needed.ample)
    storage = ffi.new("orb_storage *", scratch)

    def classify_rows(rows: tuple[int, int]) -> None:
        work = (model._c, options.c, opened, *rows, maps, storage, new_arena(size), size)
        check(lib.orb_classify_with_scratch(*work), "classify")

    own, *others = pairwise(opened.height * i // threads for i in range(threads + 1))
    with ThreadPoolExecutor(threads) as pool:  # cffi releases the interpreter's lock during a call
        results = pool.map(classify_rows, others)
        classify_rows(own)
        list(results)
    return time.perf_counter() - start, size * threads, correction.findings
