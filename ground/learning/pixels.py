"""Chosen pixels of a scene or of a downlink product, as a model's layers see them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import Findings, Product
from orbayes.flight.core.sensor import Sensor
from orbayes.ground.dataset.sources import one_scene
from orbayes.ground.maps.decoding import product_grid
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.model.traces import UPDATE_TRACE, pixel_hashes, trace_of
from orbayes.ground.scenes import Grid, Window, match_bands, measure_scene
from orbayes.ground.scenes.grid import relative
from orbayes.ground.scenes.options import FileOrArray, SceneOptions
from orbayes.ground.training.run import Run
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.annotations import Trace

# Gives each pixel in a window of a grid a tag, which is negative if the pixel is not wanted.
Tagger = Callable[[Grid, Window], NDArray[np.integer]]

_VALUES_PER_WINDOW = 8_000_000  # bounds memory


@dataclass(frozen=True)
class Pixels:
    """`lost` counts the wanted pixels that have no data or whose spectra did not come down.

    The core gives no class to pixels that are not `trusted`, whatever the model has learnt.
    """

    grid: Grid
    rows: NDArray[np.integer]
    columns: NDArray[np.integer]
    tags: NDArray[np.integer]
    features: Floats
    trusted: NDArray[np.bool_]
    lost: int
    warnings: tuple[str, ...]
    files: tuple[Path, ...] = ()  # that were read
    trace: Trace = ()  # a product has no spectra to take one from


def pixels_of_scene(
    run: Run,
    extractor: FlightNetwork,
    source: list[FileOrArray],
    options: SceneOptions | None,
    tag: Tagger,
    *,
    traced: bool,
) -> Pixels:
    """To be `traced`, they are read a second time, without correction."""
    margin, lost, hashes = max(extractor.context_radii, default=0), 0, [np.empty(0, np.uint32)]
    found = [(np.empty((0, 2), int), np.empty(0, int), np.empty((0, 0), np.float32))]
    with one_scene(source, options).open() as opened:
        scene = measure_scene(opened, Sensor(extractor.description, extractor.reference, str(run.sparse)))
        warnings = (*scene.warnings, *_checked(scene.correction.findings))
        plain = match_bands(opened, extractor.description) if traced else None
        side = int((_VALUES_PER_WINDOW / max(scene.shape[2], 128)) ** 0.5)
        for window in scene.grid.windows(max(side, side**2 // scene.grid.columns), side):
            tags = tag(scene.grid, window)
            if (tags >= 0).any():
                outer = scene.grid.around(window, margin)
                features = extractor.features(scene.floats(outer))[relative(window, outer)]
                kept = (tags >= 0) & np.isfinite(features).all(axis=-1)
                lost += int((tags >= 0).sum() - kept.sum())
                corner = (window[0].start, window[1].start)
                found.append((np.argwhere(kept) + corner, tags[kept], features[kept]))
                if plain:
                    hashes.append(pixel_hashes(plain.floats(window), kept, corner, extractor.description))
    places, tags, features = (np.concatenate(column) for column in zip(*(found[1:] or found), strict=True))
    files = (*opened.files, *(Path(part) for part in source if not isinstance(part, np.ndarray)))
    (rows, columns), trusted = places.T, np.full(len(tags), scene.correction.findings.trust > 0)
    trace = trace_of(np.concatenate(hashes), UPDATE_TRACE)
    return Pixels(scene.grid, rows, columns, tags, features, trusted, lost, warnings, files, trace)


def pixels_of_product(run: Run, product: Product, tag: Tagger) -> Pixels:
    if product.model_id not in run.lineage:
        raise OrbayesError(
            f"The product was made by model {product.model_id}, which is not from {run.folder} or a run that "
            f"it updates ({', '.join(run.lineage)}). Name the run whose model was flying."
        )
    if (spectra := product.spectra) is None or not len(spectra.rows):
        raise OrbayesError(
            "The product holds no spectra. Raise its --downlink budget on board, or give the scene."
        )
    grid = product_grid(product)
    everywhere = tag(grid, grid.whole)
    tags = everywhere[spectra.rows, spectra.columns]
    kept = tags >= 0
    lost = int((everywhere >= 0).sum() - kept.sum())
    rows, columns, features = spectra.rows[kept], spectra.columns[kept], spectra.features[kept]
    trusted = np.full(len(rows), product.findings.trust > 0)
    return Pixels(grid, rows, columns, tags[kept], features, trusted, lost, _checked(product.findings))


def _checked(findings: Findings) -> tuple[str, ...]:
    """Any warning about a capture, unless it is refused."""
    if findings.verdict == "other units":
        raise OrbayesError(
            "The capture's values are in other units than those of training, so nothing can be learnt from "
            "it. Give the scene, with --scale and --offset to take it to the physical units of training."
        )
    warning = "Too many of the capture's bands are dead, so all of it is unknown, whatever is taught."
    return () if findings.trust else (warning,)
