"""Feeding a scene to the flight core a piece at a time."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import Capture, Classification, Model, RowStream, classify
from orbayes.ground.scenes import ModelInput, Piece, Window
from orbayes.shared.errors import OrbayesError

Finished = tuple[Window, Classification]  # a window of the scene, and its result

_NARROWEST_LANE = 4  # in halos; below this, threads do better to share out the rows


def stream_scene(
    model: Model, source: ModelInput, *, threads: int, memory: int, **options: Any
) -> Generator[Sequence[Finished], None, None]:
    """Yield what the threads finish together from each piece. The options are those of `classify`.

    Rows are pushed wherever the file and the memory allow, since a piece computes its margins twice.
    """
    options["correction"] = source.correction
    halo = model.halo(options["smoothing"])
    lanes = _open_lanes(model, source, halo, threads, memory, options) if source.by_rows else []
    if not lanes:
        with closing(_read_ahead(source.pieces(halo))) as pieces:
            for piece in pieces:
                capture = Capture.from_array(piece.cube, source.nodata)
                result = classify(
                    model, capture, origin=piece.origin, threads=threads, memory=memory, **options
                )
                yield [(piece.window, _cropped(result, piece.inner))]
        return
    with ThreadPoolExecutor(len(lanes)) as pool, closing(_read_ahead(source.pieces(0))) as pieces:
        for piece in pieces:
            yield list(pool.map(_Lane.push, lanes, [piece.cube] * len(lanes)))
        yield list(pool.map(_Lane.finish, lanes))


class _Lane:
    """Some columns of a scene, with a margin on each side, and one thread's stream down them."""

    def __init__(
        self, model: Model, source: ModelInput, own: slice, halo: int, options: dict[str, Any]
    ) -> None:
        _, read = source.grid.around((source.grid.whole[0], own), halo)
        self._stream = RowStream(
            model,
            read.stop - read.start,
            source.dtype,
            nodata=source.nodata,
            first_column=read.start,
            **options,
        )
        self._own, self._read, self._row = own, read, 0

    def push(self, rows: NDArray) -> Finished:
        return self._placed(self._stream.push(rows[:, self._read]))

    def finish(self) -> Finished:
        return self._placed(self._stream.finish())

    def _placed(self, result: Classification) -> Finished:
        first, self._row = self._row, self._row + len(result.labels)
        exact = slice(self._own.start - self._read.start, self._own.stop - self._read.start)
        return (slice(first, self._row), self._own), _cropped(result, (slice(None), exact))


def _cropped(result: Classification, exact: Window) -> Classification:
    layers = {name: value[exact] for name, value in vars(result).items() if isinstance(value, np.ndarray)}
    return replace(result, **layers)  # type: ignore[arg-type]


def _open_lanes(
    model: Model, source: ModelInput, halo: int, threads: int, memory: int, options: dict[str, Any]
) -> list[_Lane]:
    width = source.grid.columns
    if threads != 1 and not 1 < threads <= width // (_NARROWEST_LANE * halo + 1):
        return []
    edges = pairwise(width * lane // threads for lane in range(threads + 1))
    try:
        return [
            _Lane(model, source, slice(*own), halo, options | {"memory": memory // threads}) for own in edges
        ]
    except OrbayesError:  # too wide for the memory; `classify` refuses anything else again
        return []


def _read_ahead(pieces: Iterator[Piece]) -> Generator[Piece, None, None]:
    """Read the next piece while the core works on this one. Both release the interpreter's lock."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, pieces, None)
        while (piece := coming.result()) is not None:
            coming = reader.submit(next, pieces, None)
            yield piece
