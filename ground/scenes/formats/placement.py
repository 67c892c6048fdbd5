"""Where an array lies on Earth, by CF's coordinates, a product's attributes, or a swath's arrays."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.errors import CRSError

from orbayes.ground.scenes.formats import prisma
from orbayes.ground.scenes.formats.conventions import unpacked
from orbayes.ground.scenes.formats.rasters import gdal, grid_in_header, open_dataset
from orbayes.ground.scenes.formats.stored import (
    Attributes,
    Container,
    StoredArray,
    last_name,
    numbers_in,
    text_in,
)
from orbayes.ground.scenes.grid import WGS84, Grid
from orbayes.shared.errors import FileFormatError
from orbayes.shared.navigation.earth import normals_at

LATITUDE_NAMES = ("lat", "latitude", "latitude_vnir")


@dataclass(frozen=True)
class Placement:
    """A grid, and the array's axes of its rows and columns. A `south_first` array is read bottom up."""

    grid: Grid
    axes: tuple[int, int]
    south_first: bool = False


def place(name: str, key: str, file: Container, axes: tuple[int, int]) -> Placement:
    """Place the array `key`, whose pixels run along `axes`."""
    array = file.arrays[key]
    rows, columns = (array.shape[axis] for axis in axes)
    mapping = _grid_mapping(array, file)
    if key.startswith("HDFEOS/GRIDS/"):  # GDAL reads their StructMetadata
        with open_dataset(f'HDF5:"{name}"://{key.replace(" ", "_")}') as dataset:
            if dataset.shape == (rows, columns) and dataset.crs:
                return Placement(Grid.of(dataset), axes)
    try:
        with gdal(name):
            if by_coordinates := _by_coordinates(key, file, axes, mapping):
                return by_coordinates
            crs, transform = _crs(mapping, file), _stated_transform(mapping)
            if map_info := text_in(file.attributes, "Map_Info").strip("{}"):
                stated = grid_in_header(f"map info = {{{map_info}}}".encode(), rows, columns)
                crs, transform = crs or stated.crs, stated.transform
    except CRSError as error:
        raise FileFormatError(
            f"{name} states a projection that is not known ({error}). Correct it."
        ) from error
    if crs and (transform is None and prisma.is_cube(key)):
        transform = prisma.transform_of(file.attributes, rows, columns)
    if transform is not None:
        return Placement(Grid(rows, columns, transform, crs), axes)
    return Placement(_swath(file, Grid(rows, columns)), axes)


def _grid_mapping(array: StoredArray, file: Container) -> Attributes:
    named = text_in(array.attributes, "grid_mapping").partition(":")[0]
    names = [last_name(named)] if named else ["spatial_ref"]
    return next((notes for key, notes in file.notes.items() if last_name(key) in names), {})


def _by_coordinates(
    key: str, file: Container, axes: tuple[int, int], mapping: Attributes
) -> Placement | None:
    array = file.arrays[key]
    axes = array.map_axes if array.map_axes and {*array.map_axes} == {*axes} else axes
    y, x = (_coordinate(key, file, axis) for axis in axes)
    if y is None or x is None:
        return None
    unit, marks = text_in(x.attributes, "units").lower(), text_in(x.attributes, "standard_name", "axis")
    in_degrees = unit.startswith("degree") or array.axis_names[axes[1]].lower() in ("lon", "longitude")
    is_marked = marks in ("X", "projection_x_coordinate", "longitude") or unit.endswith("east")
    crs = _crs(mapping, file)
    # Without either, x and y may just count pixels.
    if not (is_marked or (array.map_axes == axes and (crs or in_degrees))):
        return None
    factor = 1.0
    if crs and crs.is_projected and unit in ("km", "kilometer", "kilometers", "kilometre", "kilometres"):
        factor = 1000 / crs.linear_units_factor[1]
    elif unit in ("rad", "radian", "radians"):
        factor = next(iter(numbers_in(mapping, "perspective_point_height")), 1.0)
    down, across = (_even_steps(unpacked(each) * factor, each.dtype) for each in (y, x))
    if down is None or across is None:
        return None
    (top, height), (left, width), rows = down, across, y.shape[0]
    if in_degrees and min(left, left + width * x.shape[0]) >= 180:
        left -= 360
    south_first = height > 0
    transform = Affine(width, 0, left, 0, -abs(height), top + height * rows * south_first)
    crs = crs or (WGS84 if in_degrees else None)
    grid = Grid(rows, x.shape[0], transform, crs, turned=south_first or axes[0] > axes[1])
    return Placement(grid, axes, south_first)


def _coordinate(key: str, file: Container, axis: int) -> StoredArray | None:
    """The variable that is named as an axis, in the array's group or the nearest above it."""
    array = file.arrays[key]
    for group in Path(key).parents if array.axis_names else ():
        found = file.arrays.get((group / array.axis_names[axis]).as_posix())
        if found and found.shape == (array.shape[axis],):
            return found
    return None


def _even_steps(centres: NDArray, stored: np.dtype) -> tuple[float, float] | None:
    """The outer edge of the first pixel and the step to the next, if all steps are the same."""
    if len(centres) < 2 or not np.isfinite(centres).all() or centres[0] == centres[-1]:
        return None
    even, step = np.linspace(centres[0], centres[-1], len(centres), retstep=True)
    rounding = np.abs(centres).max() * np.finfo(stored).eps if stored.kind == "f" else 0
    is_even = np.abs(centres - even).max() <= 0.1 * abs(step) + rounding
    return (float(centres[0] - step / 2), float(step)) if is_even else None


def _stated_transform(mapping: Attributes) -> Affine | None:
    try:
        transform = Affine.from_gdal(*map(float, text_in(mapping, "GeoTransform").split()))
    except (TypeError, ValueError):
        return None
    return None if transform.is_degenerate or transform.is_identity else transform


def _crs(mapping: Attributes, file: Container) -> CRS | None:
    if wkt := text_in(mapping, "crs_wkt", "spatial_ref"):
        return CRS.from_wkt(wkt)
    if "grid_mapping_name" in mapping:
        return _crs_from_parameters(mapping)
    code = text_in(file.attributes, "EPSG Code", "Epsg_Code")
    return CRS.from_epsg(int(code)) if code.isdecimal() and int(code) else None


def _crs_from_parameters(mapping: Attributes) -> CRS | None:
    """GDAL knows CF's projections, so it reads the parameters in a file of four pixels."""
    from scipy.io import netcdf_file  # slow to import

    with TemporaryDirectory() as folder:
        with netcdf_file(f"{folder}/mapping.nc", "w") as file:
            for axis in "yx":
                file.createDimension(axis, 2)
                coordinate = file.createVariable(axis, "d", (axis,))
                coordinate[:], coordinate.standard_name = (1, 2), f"projection_{axis}_coordinate"
            file.createVariable("pixels", "b", ("y", "x")).grid_mapping = "crs"
            crs = file.createVariable("crs", "b", ("x",))
            for name in mapping:
                numbers = numbers_in(mapping, name)
                crs._attributes[name] = np.array(numbers) if numbers else text_in(mapping, name).encode()
        with open_dataset(f"{folder}/mapping.nc") as dataset:
            return dataset.crs or None


def _swath(file: Container, grid: Grid) -> Grid:
    """The grid with each pixel's longitude and latitude, if the file has them."""
    # The attributes are copied, since places are also read after the file is closed.
    degrees = [
        replace(array, attributes=dict(array.attributes))
        for names in (("lon", "longitude", "longitude_vnir"), LATITUDE_NAMES)
        for array in [each for each in file.called(names) if each.shape == grid.shape][:1]
    ]
    if len(degrees) < 2:
        return grid
    return grid.as_swath(lambda window: normals_at(*(unpacked(each, window) for each in degrees)))
