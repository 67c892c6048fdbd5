"""Chosen pixels of a scene or of a downlink product, as a model's layers see them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import Findings, Product
from orbayes.flight.core.sensor import Sensor
from orbayes.ground.dataset.sources import find_scenes
from orbayes.ground.maps.decoding import product_grid
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.model.traces import UPDATE_TRACE, pixel_hashes, trace_of
from orbayes.ground.scenes import Grid, Window, match_bands, measure_scene
from orbayes.ground.scenes.grid import relative, window_shape
from orbayes.ground.scenes.options import FileOrArray, SceneOptions
from orbayes.ground.training.run import Run
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.annotations import Trace

# Gives each pixel in a window of a grid a tag, which is negative if the pixel is not wanted.
Tagger = Callable[[Grid, Window], NDArray[np.integer]]

_VALUES_PER_WINDOW = 8_000_000  # bounds memory


@dataclass(frozen=True)
class Pixels:
    """`lost` counts the wanted pixels that have no data or whose spectra did not come down."""

    grid: Grid
    rows: NDArray[np.integer]
    columns: NDArray[np.integer]
    tags: NDArray[np.integer]
    features: Floats
    lost: int
    findings: Findings  # of the capture
    warnings: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()  # that were read


def read_pixels(
    run: Run,
    extractor: FlightNetwork,
    source: Product | list[FileOrArray],
    options: SceneOptions,
    tag: Tagger,
) -> Pixels:
    pixels = (
        _of_product(run, source, tag)
        if isinstance(source, Product)
        else _of_scene(run, extractor, source, options, tag)
    )
    if pixels.findings.verdict == "other units":
        raise OrbayesError(
            "The capture's values are in other units than those of training, so nothing can be learnt from "
            "it. Give the scene, with --scale and --offset to take it to the physical units of training."
        )
    if pixels.findings.trust == 0:
        warning = "Too many of the capture's bands are dead, so all of it is unknown, whatever is taught."
        return replace(pixels, warnings=(*pixels.warnings, warning))
    return pixels


def _of_scene(
    run: Run, extractor: FlightNetwork, source: list[FileOrArray], options: SceneOptions, tag: Tagger
) -> Pixels:
    scenes = find_scenes(source, (), options)
    if len(scenes) != 1:
        raise OrbayesError(
            f"That is {len(scenes)} scenes. Give one, with --stack if the files are its bands."
        )
    margin, lost = max(extractor.context_radii, default=0), 0
    found = [(np.empty((0, 2), int), np.empty(0, int), np.empty((0, 0), np.float32))]
    with scenes[0].open() as opened:
        scene = measure_scene(opened, Sensor(extractor.description, extractor.reference, str(run.sparse)))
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
    places, tags, features = (np.concatenate(column) for column in zip(*(found[1:] or found), strict=True))
    files = (*opened.files, *(Path(part) for part in source if not isinstance(part, np.ndarray)))
    rows, columns = places.T
    return Pixels(
        scene.grid, rows, columns, tags, features, lost, scene.correction.findings, scene.warnings, files
    )


def trace_pixels(
    extractor: FlightNetwork, source: Product | list[FileOrArray], options: SceneOptions, pixels: Pixels
) -> Trace:
    """The trace of pixels that `read_pixels` gave. A product has no spectra to take one from."""
    if isinstance(source, Product):
        return ()
    hashes = []
    with find_scenes(source, (), options)[0].open() as opened:
        scene = match_bands(opened, extractor.description)
        for rows, columns in opened.windows():
            down, across = pixels.rows - rows.start, pixels.columns - columns.start
            chosen = np.zeros(window_shape((rows, columns)), bool)
            inside = (down >= 0) & (pixels.rows < rows.stop) & (across >= 0) & (pixels.columns < columns.stop)
            chosen[down[inside], across[inside]] = True
            if inside.any():
                cube = scene.floats((rows, columns))
                hashes.append(pixel_hashes(cube, chosen, (rows.start, columns.start), extractor.description))
    return trace_of(np.concatenate(hashes), UPDATE_TRACE)


def _of_product(run: Run, product: Product, tag: Tagger) -> Pixels:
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
    return Pixels(
        grid,
        spectra.rows[kept],
        spectra.columns[kept],
        tags[kept],
        spectra.features[kept],
        lost,
        product.findings,
    )
