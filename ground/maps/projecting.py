"""A map in a projection, and as polygons."""

from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from rasterio import warp
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.features import shapes

from orbayes.ground.maps.record import Record
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.grid import WGS84, crs_name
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
        try:
            with rasterio.Env():  # or GDAL prints the error too
                crs = CRS.from_user_input(f"EPSG:{name}" if name.isdecimal() else name)
            if crs.is_projected or crs.is_geographic:
                return crs
        except (CRSError, ValueError):
            pass
        raise OrbayesError(f"{name!r} is no known map projection. Give one like EPSG:32633, or auto.")
    if grid.crs.is_projected:
        return grid.crs
    east, north = _centre(grid, WGS84)
    if not -80 < north < 84:
        return CRS.from_epsg(6931 if north > 0 else 6932)
    return CRS.from_epsg((32601 if north >= 0 else 32701) + int((east + 180) % 360 // 6))


def nearest_pixels(grid: Grid, crs: CRS) -> tuple[Grid, NDArray[np.int32]]:
    """An upright grid in `crs`, and for each of its cells the number of the pixel that covers it, or -1."""
    if grid.swath:
        down, across = np.indices(grid.shape) + 0.5
        x, y = _coordinates(grid, across, down, crs)
        target = _grid_around(x, y, crs)
        # GDAL takes each place for a pixel's first corner. Given as metres, degrees have no seam at 180.
        corners = [v - np.add(*np.nan_to_num(np.gradient(v))) / 2 for v in (x, y)]
        plane = CRS.from_epsg(3857)
        place = {"src_geoloc_array": np.stack(corners), "src_crs": plane, "dst_crs": plane}
    else:
        _centre(grid, crs)
        x, y = grid.places(np.array([0, grid.columns] * 2), np.repeat([0, grid.rows], 2), None)
        bounds = x.min(), y.min(), x.max(), y.max()
        transform, columns, rows = warp.calculate_default_transform(grid.crs, crs, *grid.shape[::-1], *bounds)
        target = Grid(rows, columns, transform, crs)
        place = {"src_transform": grid.transform, "src_crs": grid.crs, "dst_crs": crs}
    numbers = np.arange(grid.rows * grid.columns, dtype=np.int32).reshape(grid.shape)
    found = np.empty(target.shape, np.int32)
    warp.reproject(numbers, found, dst_transform=target.transform, dst_nodata=-1, **place)
    return target, found


def _grid_around(x: NDArray, y: NDArray, crs: CRS) -> Grid:
    """Its cells are half as wide as the narrowest pixels, so that no lone pixel is lost."""
    (x_down, x_across), (y_down, y_across) = np.gradient(x), np.gradient(y)
    longest = np.maximum(np.hypot(x_down, y_down), np.hypot(x_across, y_across))
    narrowest = np.nanpercentile(np.abs(x_down * y_across - y_down * x_across) / longest, 1)
    margin = np.nanmedian(longest)
    left, top = np.nanmin(x) - margin, np.nanmax(y) + margin
    wide, high = np.nanmax(x) + margin - left, top - np.nanmin(y) + margin
    side = max(narrowest / 2, np.sqrt(wide * high / min(_MOST_CELLS_A_PIXEL * x.size, MOST_PIXELS)))
    side = float(f"{side:.2g}")
    return Grid(int(high // side) + 1, int(wide // side) + 1, Affine(side, 0, left, 0, -side, top), crs)


def write_polygons(path: Path, grid: Grid, values: NDArray, record: Record, crs: CRS) -> None:
    """A GeoPackage with the outline of each area of one class. It follows the pixels, with no resampling."""
    import pyogrio
    import shapely

    names = {record.unknown: "unknown"} | {entry.id: entry.name for entry in record.classes}
    traced = list(shapes(values.astype(np.int32), values != record.nodata))
    outlines = np.array([shapely.geometry.shape(outline) for outline, _ in traced], object)
    ids, pixels = np.array([value for _, value in traced], np.int64), shapely.area(outlines).astype(np.int64)
    if grid.swath or crs != grid.crs:  # straight edges bend, and neighbours must bend alike
        outlines = shapely.segmentize(outlines, 1)
    east, north = _centre(grid, WGS84)
    equal_area = CRS.from_dict(proj="laea", lon_0=east, lat_0=north, datum="WGS84")

    def moved_to(target: CRS) -> NDArray:
        return shapely.transform(outlines, lambda x, y: _coordinates(grid, x, y, target), interleaved=False)

    fields = {"id": ids, "class": np.array([names[each] for each in ids.tolist()], object), "pixels": pixels}
    fields["hectares"] = shapely.area(moved_to(equal_area)) / 1e4
    whole = np.isfinite(fields["hectares"])  # not at a gap in a swath's places
    pyogrio.raw.write(
        path,
        shapely.to_wkb(moved_to(crs)[whole]),
        [column[whole] for column in fields.values()],
        list(fields),
        layer="classes",
        driver="GPKG",
        geometry_type="Polygon",
        crs=crs.to_wkt(),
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
