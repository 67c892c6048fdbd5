"""Which pixels are most worth the trouble of labelling."""

import csv
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from orbayes.ground.bayes.prediction import predict
from orbayes.ground.learning.sources import Source, captures_in, read_captures
from orbayes.ground.maps.projecting import write_geopackage
from orbayes.ground.model.network import Floats
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.grid import WGS84, window_shape
from orbayes.ground.scenes.options import SceneOptions
from orbayes.ground.training.posterior import SparsePosterior
from orbayes.ground.training.run import Run
from orbayes.ground.training.stages.novelty import squared_distances
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_not_inputs, check_writable, whole_file

MAX_SUGGESTIONS = 10_000
_MOST_CANDIDATES = 100_000  # bounds the time on a large scene
_SHORTLIST = 6  # times as many pixels as are asked for
_STRANGE_FROM = 2.0  # times the squared distance that is usual within a class


@dataclass(frozen=True)
class Suggestions:
    """Pixels to label, by falling acquisition score (`worth`), with the class id that each now gets.

    `products` has the name of each pixel's product, which is empty for a scene, and `grids` the grid of each.
    """

    products: NDArray[np.str_]
    rows: NDArray[np.integer]
    columns: NDArray[np.integer]
    predicted: NDArray[np.integer]
    worth: Floats
    grids: Mapping[str, Grid] = field(repr=False)
    warnings: tuple[str, ...] = ()
    inputs: tuple[Path, ...] = ()  # which `write` does not replace

    def write(self, path: Path | str, *, overwrite: bool = False) -> None:
        """A ``.csv`` or ``.gpkg`` whose empty ``class`` column, once filled in, makes it a label file."""
        path = Path(path)
        check_not_inputs([path], self.inputs)
        check_suggestions_path(path, overwrite=overwrite)
        fields = {
            "row": self.rows.astype(np.int64),
            "column": self.columns.astype(np.int64),
            "class": np.full(len(self.rows), "", object),
            "predicted": self.predicted.astype(np.int64),
            "worth": self.worth.astype(float).round(3),
        }
        if self.products[0]:
            fields = {"product": self.products.astype(object), **fields}
        with whole_file(path, overwrite=overwrite) as draft:
            (self._write_table if path.suffix.lower() == ".csv" else self._write_points)(draft, fields)

    def _places(self) -> tuple[CRS | None, Floats]:
        """The pixels' centres, or NaN: in the projection that the captures share, or else in degrees."""
        placed = {name: grid for name, grid in self.grids.items() if grid.is_placed}
        systems = {grid.crs for grid in placed.values()}
        crs, places = systems.pop() if len(systems) == 1 else WGS84, np.full((2, len(self.rows)), np.nan)
        for name, grid in placed.items():
            if grid.crs or not crs:
                own = self.products == name
                places[:, own] = grid.places(self.columns[own] + 0.5, self.rows[own] + 0.5, crs)
        return crs, places

    def _write_table(self, path: Path, fields: dict[str, NDArray]) -> None:
        if np.isfinite(places := self._places()[1]).all():
            fields = {**fields, "x": places[0], "y": places[1]}
        if "product" in fields:  # or a spreadsheet would run it as a formula
            fields["product"] = np.array([re.sub("^(?=[-=+@])", "'", name) for name in self.products])
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([fields, *zip(*fields.values(), strict=True)])

    def _write_points(self, path: Path, fields: dict[str, NDArray]) -> None:
        """A product's pixel that has no place is a row without a point."""
        crs, places = self._places()
        if "product" not in fields and np.isnan(places).all():
            raise OrbayesError("A GeoPackage needs a georeferenced scene, and this one is not. Write a .csv.")
        points = shapely.points(*places)
        points[~np.isfinite(places[0])] = None
        write_geopackage(path, "suggestions", "Point", points, fields, crs)


def check_suggestions_path(path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() not in (".csv", ".gpkg"):
        raise OrbayesError(f"Suggestions cannot be written as {path.name}. End the name in .csv or .gpkg.")
    check_writable(path, overwrite=overwrite)


def suggest(
    run: Run | Path | str,
    source: Source,
    count: int,
    *,
    among: NDArray[np.bool_] | None = None,
    scene_options: SceneOptions | None = None,
    seed: int = 0,
) -> Suggestions:
    """Up to `count` pixels that the run's sparse model is unsure of or finds strange, and that differ.

    Parameters
    ----------
    run, count, seed
        A run or its folder, the most pixels to give, and a seed for the random draws.
    source, scene_options
        A scene (a path, an array, or a list of files to stack) and how to read it. Or products: one or a
        list, each as itself, its path or a folder that holds it. A mapping gives products their names.
    among
        Where labels can be had, as (rows, columns) of booleans. By default everywhere.

    Raises
    ------
    OrbayesError
        If the source does not suit the run's model, or no eligible pixel has data.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    if not 1 <= count <= MAX_SUGGESTIONS:
        raise OrbayesError(f"{count} suggestions were asked for. Choose from 1 to {MAX_SUGGESTIONS:,}.")
    captures = captures_in(source)
    posterior, random = SparsePosterior.read(run.folder), np.random.default_rng(seed)
    eligible = None if among is None else np.count_nonzero(among)

    def tag(grid: Grid, window: Window) -> NDArray[np.integer]:
        if among is not None and among.shape != grid.shape:
            raise OrbayesError(
                f"`among` has shape {among.shape}, but the scene has {grid.shape}. Match them."
            )
        drawn = np.ones(window_shape(window), bool) if among is None else among[window].astype(bool)
        if "" in captures:  # a product has few spectra as it is
            drawn &= random.random(drawn.shape) < _MOST_CANDIDATES / (eligible or grid.rows * grid.columns)
        return drawn.astype(np.int8) - 1

    found, notes = read_captures(run, posterior.extractor, captures, scene_options, lambda name: tag)
    names = np.repeat(list(found), [len(pixels.rows) for pixels in found.values()])
    if not len(names):
        raise OrbayesError("No pixel that could be suggested has data. Check the scene and its masks.")
    rows, columns, features = (
        np.concatenate([getattr(pixels, part) for pixels in found.values()])
        for part in ("rows", "columns", "features")
    )
    scores, classes = _acquisition_scores(posterior, features, seed)
    chosen = _diverse(features, scores, _shortlist(names, scores, count), count, seed)
    if len(chosen) < count:
        notes += (f"{count:,} pixels were asked for, but there are only {len(chosen):,} to choose from.",)
    ids = np.array([each.id for each in posterior.extractor.description.classes])[classes[chosen]]
    grids = {name: found[name].grid for name in names[chosen].tolist()}
    inputs = tuple(file for pixels in found.values() for file in pixels.files)
    return Suggestions(
        names[chosen], rows[chosen], columns[chosen], ids, scores[chosen], grids, notes, inputs
    )


def _acquisition_scores(
    posterior: SparsePosterior, features: Floats, seed: int
) -> tuple[Floats, NDArray[np.intp]]:
    """A close call between two classes, doubt about the weights, and distance from every class, summed."""
    prediction = predict(posterior.network, features, samples=8, seed=seed)
    second, first = np.partition(prediction.probabilities, -2, axis=1)[:, -2:].T
    scores = 1 - (first - second) + prediction.epistemic
    if head := posterior.extractor.novelty:
        usual = _STRANGE_FROM * head.centres.shape[1]
        scores = scores + 1 - usual / np.maximum(squared_distances(head, features), usual)
    return scores, prediction.probabilities.argmax(axis=1)


def _shortlist(names: NDArray[np.str_], scores: Floats, count: int) -> NDArray[np.intp]:
    """The best pixels of all, and each capture's even share of its own best, by falling score."""
    order, length = np.argsort(-scores, kind="stable"), _SHORTLIST * count
    captures, owners = np.unique(names[order], return_inverse=True)
    listed = np.arange(len(order)) < length
    for index in range(len(captures)):
        listed[np.flatnonzero(owners == index)[: max(1, length // len(captures))]] = True
    return order[listed]


def _diverse(
    features: Floats, scores: Floats, shortlist: NDArray[np.intp], count: int, seed: int
) -> NDArray[np.intp]:
    """Cluster the shortlist, and take the best of each cluster."""
    if len(shortlist) <= count:
        return shortlist
    clusters = KMeans(
        count, init="k-means++" if count <= 1000 else "random", n_init=1, max_iter=10, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated pixels
        members = clusters.fit_predict(features[shortlist], sample_weight=scores[shortlist] + 1e-3)
    is_first = np.zeros(len(shortlist), bool)
    is_first[np.unique(members, return_index=True)[1]] = True
    return shortlist[np.sort(np.argsort(~is_first, kind="stable")[:count])]
