"""Labels as points, lines and polygons."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.features import rasterize

from orbayes.ground.labels.classes import UNLABELLED, Tag, class_zero_notes
from orbayes.ground.labels.label_file import DISPUTED, Labels, Placed, unlabelled
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.antimeridian import wrapped_onto
from orbayes.ground.scenes.grid import crs_name, describe_extent, window_shape
from orbayes.shared.errors import LabelError

NO_TAG = -1
_KINDS = ("points", "lines", "polygons")  # by dimension


@dataclass(frozen=True)
class Shapes:
    """One shapely geometry a feature: in `crs`, as the centre of a numbered pixel, or both."""

    on_earth: NDArray[np.object_] | None
    crs: CRS | None = None
    in_pixels: NDArray[np.object_] | None = None
    in_scenes_crs: bool = False  # lacking a `crs` is the rule for this form, and needs no warning
    products: NDArray[np.str_] | None = None  # the downlink product that each numbered pixel is of


@dataclass(eq=False)
class FeatureLabels(Labels):
    """Features, each with an index into `tags` or NO_TAG. Where two classes claim a pixel neither gets it."""

    name: str
    shapes: Shapes
    tags: Sequence[Tag]
    tag_of: NDArray[np.intp]
    all_touched: bool
    files: Sequence[Path]
    none: int | None = None  # the class that means no label, if the user named one
    _on_grid: tuple[Grid, NDArray, NDArray] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        given = self.shapes.in_pixels if self.shapes.on_earth is None else self.shapes.on_earth
        self._dimensions = np.maximum(shapely.get_dimensions(given), 0)
        self.has_polygons = bool((self._dimensions[self.tag_of != NO_TAG] > 0).any())
        self.notes = class_zero_notes(self.name, self.tags) if self.none is None else ()
        if self.shapes.products is not None:
            self.products = self.shapes.products[self.tag_of != NO_TAG].tolist()
        x, y = shapely.get_coordinates(given).T
        self.extent = describe_extent(x, y, self.shapes.crs) if x.size else "no shapes"

    def of_product(self, name: str) -> "FeatureLabels":
        """Those that name this product, which go by row and column."""
        own = copy.copy(self)
        own.shapes, own._on_grid, own.products = Shapes(None, None, self.shapes.in_pixels), None, None
        own.tag_of = np.where(self.shapes.products == name, self.tag_of, NO_TAG)
        return own

    def check_place(self, grid: Grid) -> list[str]:
        crs = self.shapes.crs
        if len(set(self.products or ())) > 1:
            raise LabelError(
                f"{self.name} labels several products, and each would label this scene. "
                "Give update the products, or keep the rows of this scene's own."
            )
        if self._by_number(grid):
            return []
        if not grid.is_placed and crs:
            raise LabelError(
                f"{self.name} has coordinates in {crs_name(crs)}, but the scene has no georeferencing. "
                "Georeference the scene, or give labels by row and column."
            )
        if not grid.is_placed:
            return [
                f"The scene has no georeferencing, so x and y in {self.name} are taken as column and row."
            ]
        if crs and not grid.crs:
            return [f"The scene states no projection, and is taken to be in that of {self.name}."]
        if grid.crs and not crs and not self.shapes.in_scenes_crs:
            return [f"{self.name} states no projection, and is taken to be in {crs_name(grid.crs)}."]
        return []

    def place(self, grid: Grid, window: Window) -> Placed:
        shapes, (left, top, right, bottom) = self._in_pixels(grid)
        class_of = np.append(self.lookup, np.int16(UNLABELLED))[self.tag_of]
        rows, columns = window
        near = (right >= columns.start) & (left < columns.stop) & (bottom >= rows.start) & (top < rows.stop)
        chosen = np.flatnonzero(near & (class_of != UNLABELLED))
        if not chosen.size:
            return Placed(unlabelled(window_shape(window)), np.full(window_shape(window), -1, np.int32))
        # Drawn in ascending class and again in descending, a pixel differs only if classes dispute it.
        chosen = chosen[np.argsort(class_of[chosen], kind="stable")]
        outlines = [(shapes[index].__geo_interface__, int(index)) for index in chosen]
        shift = Affine.translation(columns.start, rows.start)
        highest, lowest = (
            rasterize(
                order, window_shape(window), -1, transform=shift, all_touched=self.all_touched, dtype="int32"
            )
            for order in (outlines, outlines[::-1])
        )
        class_or_none = np.append(class_of, np.int16(UNLABELLED))
        classes = class_or_none[highest]
        classes[classes != class_or_none[lowest]] = DISPUTED
        return Placed(classes, highest)

    def cover(self, grid: Grid) -> float:
        met = shapely.intersects(self._in_pixels(grid)[0], shapely.box(0, 0, grid.columns, grid.rows))
        return float(met.any() or not met.size)

    def unplaced(self, grids: Sequence[Grid], seen: NDArray) -> Iterator[tuple[str, NDArray]]:
        missed = self.tag_of != NO_TAG
        missed[seen] = False
        inside = np.zeros_like(missed)
        for grid in grids:
            shapes = self._in_pixels(grid)[0]
            inside[missed] |= shapely.intersects(shapes[missed], shapely.box(0, 0, grid.columns, grid.rows))
        shapeless = np.isnan(self._in_pixels(grids[0])[1][0])
        too_small = "" if self.all_touched else " or too small to hold a pixel's centre (see --all-touched)"
        or_none = "" if self.notes else f" or {self.none or 0}"
        hidden = ("in a pixel that has another", "under others", f"under others{too_small}")
        for dimension, kind in enumerate(_KINDS):
            of_kind = self._dimensions == dimension
            for reason, which in (
                (f"{kind} whose class is empty{or_none}", self.tag_of == NO_TAG),
                ("features without usable coordinates", missed & shapeless),
                (f"{kind} outside the scenes", missed & ~inside & ~shapeless),
                (f"{kind} {hidden[dimension]}", missed & inside),
            ):
                slots = self.tag_of[which & of_kind] % (len(self.tags) + 1)
                yield reason, np.bincount(slots, minlength=len(self.tags) + 1)

    def _by_number(self, grid: Grid) -> bool:
        return self.shapes.in_pixels is not None and (self.shapes.on_earth is None or not grid.is_placed)

    def _in_pixels(self, grid: Grid) -> tuple[NDArray, NDArray]:
        """The shapes in a grid's columns and rows, and their bounds. The last grid's are remembered."""
        if self._on_grid is None or self._on_grid[0] is not grid:
            shapes = self._moved(grid)
            self._on_grid = grid, shapes, shapely.bounds(shapes).T
        return self._on_grid[1:]

    def _moved(self, grid: Grid) -> NDArray:
        if self._by_number(grid):
            assert self.shapes.in_pixels is not None
            return self.shapes.in_pixels
        assert self.shapes.on_earth is not None
        shapes = (
            _bendable(self.shapes.on_earth, self.shapes.crs, grid) if grid.swath else self.shapes.on_earth
        )
        points, owners = shapely.get_coordinates(shapes, return_index=True)
        if grid.is_placed:
            points = np.column_stack(grid.locate(points[:, 0], points[:, 1], self.shapes.crs))
        elif points.size and np.median(points[:, 1]) < 0:  # QGIS lays a plain picture out below the x axis
            points = points * [1, -1]
        moved = shapely.set_coordinates(shapes.copy(), np.nan_to_num(points))
        moved[owners[~np.isfinite(points).all(axis=1)]] = None
        return wrapped_onto(grid, moved)


def _bendable(shapes: NDArray, crs: CRS | None, grid: Grid) -> NDArray:
    """Shapes cut to a swath's surroundings, with corners so close that their edges can bend as it does."""
    columns, rows = np.meshgrid(*(np.linspace(-2, n + 2, 33) for n in grid.shape[::-1]))
    x, y = grid.places(columns, rows, crs)
    around = np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y)
    left, _, right, _ = shapely.bounds(shapes).T
    # One from 179 to -179 degrees goes the short way, as it does on the swath.
    crosses = (right - left > 300) & (right - left < 360) & bool(crs and crs.is_geographic)
    near = shapely.intersects(shapes, shapely.box(*around)) & (shapely.get_dimensions(shapes) > 0) & ~crosses
    bent, step = shapes.copy(), min(around[2] - around[0], around[3] - around[1]) / 64
    cut = shapely.intersection(shapely.make_valid(shapes[near]), shapely.box(*around).buffer(8 * step))
    bent[near] = shapely.segmentize(cut, step)
    return bent
