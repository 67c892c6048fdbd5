"""Where a scene's pixels lie."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from rasterio import warp
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import CRSError

from orbayes.ground.scenes.swath import Coordinates, Swath
from orbayes.shared.errors import OrbayesError
from orbayes.shared.navigation.earth import degrees_of, normals_at
from orbayes.shared.navigation.places import MOST_ACROSS, MOST_DOWN, Places, lattice
from orbayes.shared.navigation.placing import Camera, fit_points

Window = tuple[slice, slice]
WGS84 = CRS.from_epsg(4326)
_WORST_FIT = 0.5  # pixels, of control points that are to place a scene


@dataclass(frozen=True)
class Grid:
    """A size in pixels and, if known, its place on Earth.

    `transform` takes (column, row) of a pixel's corner to (x, y) in `crs`. A scene that is not yet
    orthorectified may have ground control points or polynomial coefficients instead, which its map keeps.
    A `swath` has the longitude and latitude of each pixel, and this grid starts at its pixel `origin`.
    A grid is `turned` if its file stores the pixels another way round than they are read.
    """

    rows: int
    columns: int
    transform: Affine | None = None
    crs: CRS | None = None
    gcps: tuple[Any, ...] = field(default=(), compare=False)
    rpcs: Any = field(default=None, compare=False)
    swath: Swath | None = field(default=None, compare=False)
    origin: tuple[int, int] = field(default=(0, 0), compare=False)
    turned: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, dataset: Any) -> "Grid":
        """The grid of an open rasterio dataset."""
        if not dataset.transform.is_identity and not dataset.transform.is_degenerate:
            return cls(dataset.height, dataset.width, dataset.transform, dataset.crs or None)
        gcps, crs = dataset.gcps
        grid = cls(dataset.height, dataset.width, None, crs or None, tuple(gcps), dataset.rpcs)
        if gcps and crs == WGS84:
            points = np.array([(point.row - 0.5, point.col - 0.5, point.x, point.y) for point in gcps])
            with suppress(OrbayesError):  # the points are kept, but place nothing
                if (places := fit_points(grid.shape, *points.T)).error < _WORST_FIT:
                    return replace(grid, swath=grid.placed_by(places).swath)
        return grid

    def placed_by(self, places: Places | None, camera: Camera | None = None) -> "Grid":
        """With a raw capture's places, if it has any and no projection. Those of its `camera` are exact."""
        if places is None or self.transform is not None:
            return self

        def read(window: Window) -> NDArray[np.float64]:
            rows, columns = (
                np.arange(n, dtype=float)[part] for part, n in zip(window, self.shape, strict=True)
            )
            return camera.normals(rows, columns) if camera else normals_at(*places.at(rows[:, None], columns))

        return self.as_swath(read)

    def as_swath(self, read: Callable[[Window], NDArray[np.float64]]) -> "Grid":
        """With the places that `read` gives as unit normals. A file keeps a lattice of them."""
        if min(self.shape) < 2:
            return self
        wanted = zip(lattice(self.shape, MOST_DOWN + 1, MOST_ACROSS + 1), self.shape, strict=True)
        rows, columns = (
            np.unique(pixels.round().clip(0, n - 1).astype(int)).tolist() for pixels, n in wanted
        )
        x, y = degrees_of(np.concatenate([read(np.s_[row : row + 1, :])[:, columns] for row in rows]))
        points = tuple(
            GroundControlPoint(rows[i] + 0.5, columns[j] + 0.5, x[i, j], y[i, j], 0.0)
            for i, j in np.argwhere(np.isfinite(x)).tolist()
        )
        return Grid(*self.shape, None, WGS84, points, swath=Swath(read)) if points else self

    def normals(self, window: Window) -> NDArray[np.float64]:
        """A swath's places in a window, which is all that is read."""
        assert self.swath
        (rows, columns), (top, left) = window, self.origin
        bottom, right = top + rows.indices(self.rows)[1], left + columns.indices(self.columns)[1]
        return self.swath.read(np.s_[top + (rows.start or 0) : bottom, left + (columns.start or 0) : right])

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def is_placed(self) -> bool:
        """Whether `locate` and `project` can be used."""
        return self.transform is not None or self.swath is not None

    @property
    def control_points(self) -> tuple[tuple[float, float], ...]:
        """The x and y of each of `gcps`."""
        return tuple((point.x, point.y) for point in self.gcps)

    @property
    def whole(self) -> Window:
        return slice(0, self.rows), slice(0, self.columns)

    @property
    def profile(self) -> dict[str, Any]:
        """The keywords with which rasterio writes a file on this grid."""
        place = {"transform": self.transform, "crs": self.crs, "gcps": list(self.gcps), "rpcs": self.rpcs}
        if self.gcps and not self.crs:
            return {"height": self.rows, "width": self.columns, "gcps": place["gcps"], "crs": CRS()}
        return {"height": self.rows, "width": self.columns, **{k: v for k, v in place.items() if v}}

    def window(self, window: Window) -> "Grid":
        """The grid of a part of this one."""
        if self.swath:
            origin = self.origin[0] + window[0].start, self.origin[1] + window[1].start
            return Grid(*window_shape(window), None, self.crs, swath=self.swath, origin=origin)
        if self.transform is None:
            return Grid(*window_shape(window))
        shift = Affine.translation(window[1].start, window[0].start)
        return Grid(*window_shape(window), self.transform @ shift, self.crs)

    def windows(self, rows: int, columns: int) -> Iterator[Window]:
        """Cover the grid, row by row, with windows of at most this size."""
        for top in range(0, self.rows, rows):
            for left in range(0, self.columns, columns):
                yield slice(top, min(top + rows, self.rows)), slice(left, min(left + columns, self.columns))

    def around(self, window: Window, margin: int) -> Window:
        """A window with a margin, as far as the grid goes."""
        rows, columns = window
        return (
            slice(max(rows.start - margin, 0), min(rows.stop + margin, self.rows)),
            slice(max(columns.start - margin, 0), min(columns.stop + margin, self.columns)),
        )

    def holds(self, columns: NDArray, rows: NDArray) -> NDArray[np.bool_]:
        return (columns >= 0) & (columns < self.columns) & (rows >= 0) & (rows < self.rows)

    def locate(self, x: NDArray, y: NDArray, crs: CRS | None) -> Coordinates:
        """The fractional columns and rows of coordinates in `crs`; NaN where they have no place."""
        x, y = _moved(x, y, crs, self.crs)
        if self.swath:
            columns, rows = self.swath.pixels_at(x, y)
            return columns - self.origin[1], rows - self.origin[0]
        assert self.transform is not None
        return _apply(~self.transform, x, y)

    def places(self, columns: NDArray, rows: NDArray, crs: CRS | None) -> Coordinates:
        """The coordinates in `crs` of fractional columns and rows; NaN where they have no place."""
        if self.swath:
            return _moved(
                *self.swath.places_of(columns + self.origin[1], rows + self.origin[0]), self.crs, crs
            )
        assert self.transform is not None
        return _moved(*_apply(self.transform, columns, rows), self.crs, crs)

    def project(self, columns: NDArray, rows: NDArray, other: "Grid") -> Coordinates:
        """Where fractional columns and rows of this grid lie on another."""
        return other.locate(*self.places(columns, rows, other.crs), None)

    def coincides(self, other: "Grid") -> bool:
        """Whether the two have the same pixels, as far as their georeferencing tells."""
        if self.shape != other.shape or not (self.is_placed and other.is_placed):
            return self.shape == other.shape
        if self.swath and self.gcps and self.control_points == other.control_points:
            return True  # without reading every pixel's place
        corners = np.array([[0.0, self.columns, 0, self.columns], [0, 0, self.rows, self.rows]])
        return np.allclose(self.project(corners[0], corners[1], other), corners, rtol=0, atol=0.01)

    def __str__(self) -> str:
        size = f"{self.rows} x {self.columns} pixels"
        if self.swath and self.gcps:
            x, y = np.array(self.control_points).T
            return f"a swath of {size}, about {describe_extent(x, y, self.crs)}"
        if self.transform is None:
            return f"{size} without georeferencing"
        corners = np.array([0, self.columns, 0, self.columns]), np.array([0, 0, self.rows, self.rows])
        return f"{size}, {describe_extent(*_apply(self.transform, *corners), self.crs)}"


def _moved(x: NDArray, y: NDArray, source: CRS | None, target: CRS | None) -> Coordinates:
    if not source or not target or source == target:
        return x, y
    known, moved = np.isfinite(x) & np.isfinite(y), np.full((2, *x.shape), np.nan)
    try:
        moved[:, known] = warp.transform(source, target, x[known], y[known]) if known.any() else 0
    except CPLE_BaseError as error:
        raise OrbayesError(
            f"Coordinates near ({x.flat[0]:.10g}, {y.flat[0]:.10g}) cannot be taken from "
            f"{crs_name(source)} to {crs_name(target)}: {error}. "
            "Check each file's projection, and that x and y are not swapped."
        ) from error
    x, y = np.where(np.isfinite(moved), moved, np.nan)
    return x, y


def _apply(transform: Affine, x: NDArray, y: NDArray) -> Coordinates:
    return transform @ (x, y)  # type: ignore[operator, return-value]  # typed for floats, but takes arrays


def window_shape(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def strips(window: Window, height: int) -> Iterator[Window]:
    """Cover a window from the top with strips of its full width, at least one row and at most `height`."""
    (rows, columns), step = window, max(height, 1)
    return ((slice(top, min(top + step, rows.stop)), columns) for top in range(rows.start, rows.stop, step))


def relative(window: Window, outer: Window) -> Window:
    """A window as slices into an array that holds `outer`."""
    (rows, columns), top, left = window, outer[0].start, outer[1].start
    return slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)


def bounding_window(chosen: NDArray[np.bool_], top: int = 0, left: int = 0) -> Window:
    """The smallest window that holds every chosen pixel of an array whose corner is at (top, left)."""
    rows, columns = np.flatnonzero(chosen.any(axis=1)) + top, np.flatnonzero(chosen.any(axis=0)) + left
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def parse_crs(text: str) -> CRS | None:
    """From a code, WKT or PROJ's own form. `from_user_input` would also follow a path or an address."""
    authority, _, code = text.upper().rpartition(":")
    with suppress(CRSError, ValueError), rasterio.Env():  # or GDAL prints the error too
        if "[" in text:
            return CRS.from_wkt(text)
        if "proj=" in text or text.startswith("+"):
            return CRS.from_proj4(text)
        return CRS.from_authority(authority if authority.isalpha() else "EPSG", int(code))
    return None


def crs_name(crs: CRS | None) -> str:
    if not crs:
        return "no stated projection"
    return ":".join(crs.to_authority() or ()) or crs.to_wkt().split('"')[1]


def describe_extent(x: NDArray, y: NDArray, crs: CRS | None) -> str:
    return f"x {x.min():.8g} to {x.max():.8g} and y {y.min():.8g} to {y.max():.8g} in {crs_name(crs)}"
