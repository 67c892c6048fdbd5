"""Feeding a scene to the flight core a piece at a time."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from orbayes.flight import Capture, Classification, Model, RowStream, classify
from orbayes.ground.scenes import ModelInput, Piece, Window
from orbayes.shared.errors import OrbayesError


def stream_scene(
    model: Model, source: ModelInput, *, threads: int, **options: Any
) -> Generator[tuple[Window, Classification], None, None]:
    """Yield windows of the scene with their results. The options are those of `classify`.

    One thread pushes rows wherever the file and the memory allow, since a piece computes its margins twice.
    """
    options["correction"] = source.correction
    stream, row, columns = None, 0, source.grid.whole[1]
    if source.by_rows and threads == 1:
        with suppress(OrbayesError):  # too wide for the memory; `classify` refuses anything else again
            stream = RowStream(model, source.grid.columns, source.dtype, nodata=source.nodata, **options)
    with closing(_read_ahead(source.pieces(0 if stream else model.halo(options["smoothing"])))) as pieces:
        for piece in pieces:
            if stream:
                result = stream.push(piece.cube)
                yield (slice(row, row + len(result.labels)), columns), result
                row += len(result.labels)
            else:
                capture = Capture.from_array(piece.cube, source.nodata)
                result = classify(model, capture, origin=piece.origin, threads=threads, **options)
                yield piece.window, _cropped(result, piece.inner)
    if stream:
        yield (slice(row, source.grid.rows), columns), stream.finish()


def _cropped(result: Classification, exact: Window) -> Classification:
    layers = {name: value[exact] for name, value in vars(result).items() if isinstance(value, np.ndarray)}
    return replace(result, **layers)  # type: ignore[arg-type]


def _read_ahead(pieces: Iterator[Piece]) -> Generator[Piece, None, None]:
    """Read the next piece while the core works on this one. Both release the interpreter's lock."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, pieces, None)
        while (piece := coming.result()) is not None:
            coming = reader.submit(next, pieces, None)
            yield piece
