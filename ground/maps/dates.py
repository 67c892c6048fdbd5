"""One date's class probabilities, from a downlink product or a probability file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import UNKNOWN, read_product
from orbayes.ground.maps.decoding import product_grid
from orbayes.ground.maps.products import is_product
from orbayes.ground.maps.reading import check_probabilities, open_layer
from orbayes.ground.scenes import Grid, Window
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import MAX_CLASSES, LandClass

Probabilities = NDArray[np.float32]  # (rows, columns, classes), NaN where unknown or without data

ASSUMED_CONFIDENCE = 0.9


@dataclass(frozen=True)
class Date:
    """`read` gives the probabilities in a window of `grid`."""

    path: Path
    grid: Grid
    model: str
    classes: tuple[LandClass, ...]
    read: Callable[[Window], Probabilities]
    time: str | None = None
    target: str | None = None
    warnings: tuple[str, ...] = ()


def open_date(path: Path) -> Date:
    if is_product(path):
        return _product(path)
    layer = open_layer(path, "probabilities")
    record = layer.record
    if record and record.unknown is not None and not layer.masked:
        raise OrbayesError(
            f"The map of {path} has unknown pixels, but this file does not say which. "
            "Classify its scene again."
        )
    if not record and not (layer.dtype.kind == "f" and 2 <= layer.bands <= MAX_CLASSES):
        raise OrbayesError(
            f"{path} has {layer.bands} band(s) of {layer.dtype}, but probabilities are a band of fractions "
            "for each class. Give a downlink product, or the file that `classify --probabilities` writes."
        )

    def read(window: Window) -> Probabilities:
        values = layer.read(window).astype(np.float32, copy=False)
        total = values.sum(axis=-1)
        known = np.isfinite(total) & values.any(axis=-1) & (values != layer.nodata).any(axis=-1)
        if layer.masked:
            known &= ~layer.masked(window)
        check_probabilities(values[known], path)
        values /= np.where(known, total, np.nan)[..., None]
        return values

    numbered = tuple(LandClass(band, f"band {band}", "#808080") for band in range(1, layer.bands + 1))
    return Date(
        path, layer.grid, record.model if record else "", record.classes if record else numbered, read
    )


def _product(path: Path) -> Date:
    """A product has only the top class and its confidence. The other classes share the rest evenly."""
    product = read_product(path)
    if not product.map_scale:
        raise OrbayesError(f"{path} holds only class shares. Have the satellite send its map.")
    count, warnings = len(product.classes), []
    if product.map_scale > 1:
        warnings.append(
            f"{path} has a map in blocks of {product.map_scale} pixels, whose edges may seem to change."
        )
    if "confidence" not in product.section_bytes:
        warnings.append(f"{path} holds no confidence, so {ASSUMED_CONFIDENCE:.0%} is assumed.")

    def read(window: Window) -> Probabilities:
        assert product.labels is not None
        labels = product.labels[window][..., None]
        top = ASSUMED_CONFIDENCE if product.confidence is None else product.confidence[window][..., None]
        values = np.where(labels == np.arange(count), top, (1 - top) / (count - 1))
        return np.where(labels >= UNKNOWN, np.nan, values).astype(np.float32)

    grid = product_grid(product)
    return Date(
        path, grid, product.model_id, product.classes, read, product.time, product.target, tuple(warnings)
    )
