"""The pixels that the page asks an operator to label, with the spectra to judge them by."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orbayes.flight import Product, read_product
from orbayes.ground.maps.decoding import product_grid
from orbayes.ground.overview.captures import Capture
from orbayes.ground.scenes.grid import WGS84
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import Band, LandClass

_LATEST = 200  # captures that are chosen among
_MOST_DOUBT = 1.0  # in a spectrum that stands for its class


def questions(
    captures: Sequence[Capture], paths: Mapping[str, Path], count: int, run: Path | None
) -> dict[str, Any] | None:
    """What the page's script needs, or None if no spectra came down. `captures` are in order of time."""
    if not (pool := [each for each in captures if each.doubts]):
        return None
    return _by_the_run(pool, paths, count, run) if run else _by_the_products(pool, paths, count)


def _by_the_run(
    pool: Sequence[Capture], paths: Mapping[str, Path], count: int, folder: Path
) -> dict[str, Any]:
    # These bring torch, which the rest of the page can do without.
    from orbayes.ground.learning.spectra import class_spectra, likeliest_spectra
    from orbayes.ground.learning.suggest import suggest
    from orbayes.ground.training.posterior import SparsePosterior
    from orbayes.ground.training.run import Run

    run, posterior = Run.open(folder), SparsePosterior.read(folder)
    if not (own := {each.name: each for each in [c for c in pool if c.model in run.lineage][-_LATEST:]}):
        raise OrbayesError(f"No product with spectra is by a model of {folder}. Name the run that is flying.")
    products = {name: read_product(paths[name]) for name in own}
    chosen, description, pixels = suggest(run, products, count), posterior.extractor.description, []
    for name, row, column in zip(chosen.products, chosen.rows, chosen.columns, strict=True):
        spectra, found = products[name].spectra, products[name].findings
        assert spectra
        at = int(np.flatnonzero((spectra.rows == row) & (spectra.columns == column))[0])
        values: NDArray = spectra.values[at]
        if found.reordered or found.resampled or found.converted or len(values) != len(description.bands):
            values = likeliest_spectra(posterior, spectra.features[[at]])[0]
        pixels.append(_pixel(own[name], products[name], at, _physical(values, description.bands)))
    means = {number: _physical(mean, description.bands) for number, mean in class_spectra(posterior).items()}
    wavelengths = [band.wavelength for band in description.bands]
    return {
        "pixels": pixels,
        "classes": _classes(description.classes, means),
        "wavelengths": wavelengths if all(wavelengths) else None,
        "source": "Each class's line is the mean of what the model has learnt of it.",
    }


def _by_the_products(pool: Sequence[Capture], paths: Mapping[str, Path], count: int) -> dict[str, Any]:
    """Of the newest model's products, in turn the pixel that is most doubtful and least like those before."""
    pool = [each for each in pool if each.model == pool[-1].model][-_LATEST:]
    products = [read_product(paths[each.name]) for each in pool]
    spectra = [product.spectra for product in products if product.spectra]
    owners = [(index, at) for index, each in enumerate(pool) for at in range(len(each.doubts))]
    features, doubts = np.concatenate([s.features for s in spectra]), np.concatenate([c.doubts for c in pool])
    nearest, pixels = np.full(len(owners), 1e30), []
    for _ in range(min(count, len(owners))):
        best = int(np.argmax(nearest * (doubts + 0.01) ** 2))
        nearest = np.minimum(nearest, np.linalg.norm(features - features[best], axis=1))
        nearest[best], (index, at) = -1, owners[best]
        pixels.append(_pixel(pool[index], products[index], at, spectra[index].values[at]))
    ranked, classes = defaultdict(list), pool[-1].classes
    for index, at in (owners[each] for each in np.argsort(doubts) if doubts[each] < _MOST_DOUBT):
        if len(values := spectra[index].values[at]) == spectra[-1].values.shape[1]:
            ranked[pool[index].labels[at]].append(values)
    medians = {
        each.id: np.median(own[: len(own) // 4 + 1], axis=0)
        for index, each in enumerate(classes)
        if (own := ranked[index])
    }
    source = "A class's line is from its surest spectra that came down. With --run it is the model's own."
    return {"pixels": pixels, "classes": _classes(classes, medians), "wavelengths": None, "source": source}


def _pixel(capture: Capture, product: Product, at: int, spectrum: NDArray) -> dict[str, Any]:
    assert product.spectra
    row, column, label = int(product.spectra.rows[at]), int(product.spectra.columns[at]), capture.labels[at]
    across, down = np.array([[column], [row]]) + 0.5
    return {
        "key": capture.key,
        "product": capture.name,
        "shape": capture.shape,
        "files": capture.files,
        "row": row,
        "column": column,
        "place": _listed(product_grid(product).places(across, down, WGS84), 8) if capture.footprint else None,
        "mapped": capture.classes[label].name if label < len(capture.classes) else None,
        "spectrum": _listed(spectrum),
    }


def _classes(classes: Sequence[LandClass], spectra: Mapping[int, NDArray]) -> list[dict[str, Any]]:
    return [vars(each) | {"spectrum": _listed(spectra.get(each.id, []))} for each in classes]


def _physical(values: NDArray, bands: Sequence[Band]) -> NDArray:
    return np.array([v * b.gain + b.offset if b.used else np.nan for v, b in zip(values, bands, strict=True)])


def _listed(values: ArrayLike, digits: int = 4) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in np.ravel(values)]
