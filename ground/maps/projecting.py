"""A map in a projection, and as polygons."""

import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import warp
from rasterio.crs import CRS
from rasterio.features import shapes

from orbayes.ground.maps.record import Record
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.grid import WGS84, crs_name, parse_crs
from orbayes.ground.scenes.overlap import footprint
from orbayes.shared.errors import OrbayesError

MOST_PIXELS = 2**27  # of a map that is projected or outlined, for which it is held in memory
_MOST_CELLS_A_PIXEL = 32


def choose_crs(grid: Grid, name: str) -> CRS:
    """``auto`` keeps a grid's projection, or else is the UTM zone of its centre or a polar equal-area one."""
    if not (grid.is_placed and grid.crs) or grid.rows * grid.columns > MOST_PIXELS:
        raise OrbayesError(
            f"--crs and --polygons need a map of at most {MOST_PIXELS:,} pixels that is placed by a "
            f"projection, navigation or `geo points`. This one has {grid}."
        )
    if name.lower() != "auto":
        if (crs := parse_crs(name)) and (crs.is_projected or crs.is_geographic):
            return crs
        raise OrbayesError(f"{name!r} is no known map projection. Give one like EPSG:32633, or auto.")
    if grid.crs.is_projected:
        return grid.crs
    east, north = _centre(grid, WGS84)
    if not -80 < north < 84:
        return CRS.from_epsg(6931 if north > 0 else 6932)
    return CRS.from_epsg((32601 if north >= 0 else 32701) + int((east + 180) % 360 // 6))


def equal_area_crs(grid: Grid) -> CRS:
    east, north = _centre(grid, WGS84)
    return CRS.from_dict(proj="laea", lon_0=east, lat_0=north, datum="WGS84")


def passes(grid: Grid) -> list[slice]:
    """The runs of rows in which a swath moves one way. A slew that turns back passes its ground again."""
    turns = {0, grid.rows - 1}
    for side in (0, grid.columns - 2) if grid.swath and grid.columns > 1 else ():
        edge, beside = grid.normals(np.s_[:, side : side + 2]).swapaxes(0, 1)
        advance = (np.diff(edge, axis=0) * np.cross(edge, beside)[1:]).sum(axis=1)
        moving = np.flatnonzero(np.abs(advance) > 0)
        turns.update(moving[1:][np.diff(advance[moving] > 0)].tolist())
    return [slice(first, last + 1) for first, last in pairwise(sorted(turns))]


def nearest_pixels(
    grid: Grid, crs: CRS, most_cells: int = _MOST_CELLS_A_PIXEL
) -> tuple[Grid, NDArray[np.int32]]:
    """An upright grid in `crs`, and for each cell the number of the first pixel that covers it, or -1."""
    numbers = np.arange(grid.rows * grid.columns, dtype=np.int32).reshape(grid.shape)
    if not grid.swath:
        _centre(grid, crs)
        x, y = grid.places(np.array([0, grid.columns] * 2), np.repeat([0, grid.rows], 2), None)
        bounds = x.min(), y.min(), x.max(), y.max()
        transform, width, height = warp.calculate_default_transform(grid.crs, crs, *grid.shape[::-1], *bounds)
        target = Grid(height, width, transform, crs)
        return target, _warped(numbers, target, src_transform=grid.transform, src_crs=grid.crs, dst_crs=crs)
    down, across = np.indices(grid.shape) + 0.5
    x, y = _coordinates(grid, across, down, crs)
    target, plane = _grid_around(x, y, crs, most_cells), CRS.from_epsg(3857)
    found = np.full(target.shape, -1, np.int32)
    for rows in passes(grid):  # GDAL leaves holes where a swath lies over itself
        window = footprint(grid.window((rows, grid.whole[1])), target) or target.whole
        # GDAL takes each place for a pixel's first corner. Given as metres, degrees have no seam at 180.
        corners = np.stack([v - np.add(*np.nan_to_num(np.gradient(v))) / 2 for v in (x[rows], y[rows])])
        own = _warped(
            numbers[rows], target.window(window), src_geoloc_array=corners, src_crs=plane, dst_crs=plane
        )
        np.copyto(found[window], own, where=found[window] < 0)
    return target, found


def _warped(numbers: NDArray[np.int32], target: Grid, **place: object) -> NDArray[np.int32]:
    found = np.empty(target.shape, np.int32)
    warp.reproject(numbers, found, dst_transform=target.transform, dst_nodata=-1, **place)
    return found


def _grid_around(x: NDArray, y: NDArray, crs: CRS, most_cells: int) -> Grid:
    """Its cells are half as wide as the narrowest pixels, so that no lone pixel is lost."""
    (x_down, x_across), (y_down, y_across) = np.gradient(x), np.gradient(y)
    longest = np.maximum(np.hypot(x_down, y_down), np.hypot(x_across, y_across))
    narrowest = np.nanpercentile(np.abs(x_down * y_across - y_down * x_across) / longest, 1)
    margin = np.nanmedian(longest)
    left, top = np.nanmin(x) - margin, np.nanmax(y) + margin
    wide, high = np.nanmax(x) + margin - left, top - np.nanmin(y) + margin
    side = max(narrowest / 2, np.sqrt(wide * high / min(most_cells * x.size, MOST_PIXELS)))
    side = float(f"{side:.2g}")
    return Grid(int(high // side) + 1, int(wide // side) + 1, Affine(side, 0, left, 0, -side, top), crs)


def write_polygons(path: Path, grid: Grid, values: NDArray, record: Record, crs: CRS) -> None:
    """A GeoPackage with the outline of each area of one class.

    It follows the pixels with no resampling, or the projected cells if the pixels lie over each other.
    """
    if len(passes(grid)) > 1:
        grid, sources = nearest_pixels(grid, crs)
        values = np.where(sources < 0, record.nodata, values.ravel()[sources])
    names = {record.unknown: "unknown"} | {entry.id: entry.name for entry in record.classes}
    traced = list(shapes(values.astype(np.int32), values != record.nodata))
    outlines = np.array([shapely.geometry.shape(outline) for outline, _ in traced], object)
    ids, pixels = np.array([value for _, value in traced], np.int64), shapely.area(outlines).astype(np.int64)
    if grid.swath or crs != grid.crs:  # straight edges bend, and neighbours must bend alike
        outlines = shapely.segmentize(outlines, 1)

    def moved_to(target: CRS) -> NDArray:
        return shapely.transform(outlines, lambda x, y: _coordinates(grid, x, y, target), interleaved=False)

    fields = {"id": ids, "class": np.array([names[each] for each in ids.tolist()], object), "pixels": pixels}
    fields["hectares"] = shapely.area(moved_to(equal_area_crs(grid))) / 1e4
    whole = np.isfinite(fields["hectares"])  # not at a gap in a swath's places
    fields = {name: column[whole] for name, column in fields.items()}
    write_geopackage(path, "classes", "Polygon", moved_to(crs)[whole], fields, crs)


def write_geopackage(
    path: Path, layer: str, kind: str, geometries: NDArray, fields: dict[str, NDArray], crs: CRS | None
) -> None:
    import pyogrio  # brings a second copy of GDAL

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a missing projection
        pyogrio.raw.write(
            path,
            shapely.to_wkb(geometries),
            list(fields.values()),
            list(fields),
            layer=layer,
            geometry_type=kind,
            crs=crs.to_wkt() if crs else None,
            dataset_options={"VERSION": "1.2"},  # older releases of GDAL and QGIS warn of later ones
        )


def _centre(grid: Grid, crs: CRS) -> tuple[float, float]:
    columns, rows = np.meshgrid(*(size * np.array([0.5, 0.3, 0.7]) for size in grid.shape[::-1]))
    for x, y in zip(*grid.places(columns.ravel(), rows.ravel(), crs), strict=True):
        if np.isfinite(x):
            return float(x), float(y)
    raise OrbayesError(f"The map has no place in {crs_name(crs)}. Choose another --crs, or auto.")


def _coordinates(grid: Grid, columns: NDArray, rows: NDArray, crs: CRS) -> tuple[NDArray, NDArray]:
    """Longitudes go on past 180 degrees, so that a map stays in one piece."""
    (x, y), (middle, _) = grid.places(columns, rows, crs), _centre(grid, crs)
    if crs.is_geographic:
        x = x - 360 * np.round((x - middle) / 360)
        if grid.swath and (np.abs(x - middle) > 135).any():
            raise OrbayesError(
                f"The map lies around a pole, which {crs_name(crs)} tears apart. Pass --crs auto."
            )
    return x, y
