"""netCDF's conventions, and where arrays lie on Earth."""

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import scipy.io
from rasterio import warp

from orbayes.ground.labels import open_labels
from orbayes.ground.scenes import Grid, open_scene
from orbayes.ground.scenes.options import LabelOptions
from orbayes.shared import OrbayesError
from tests.ground.scenes.files import CRS, NORTH, PIXEL, TRANSFORM, WEST, fields, shifted, write_raster

CUBE, LABELS = fields(bands=3)[0].astype(np.int16), fields()[1]
Y, X = NORTH - PIXEL * (np.arange(36) + 0.5), WEST + PIXEL * (np.arange(44) + 0.5)
WKT = {"crs_wkt": rasterio.CRS.from_string(CRS).to_wkt()}
AXES = ("y", "x", "band")


def write_version_3(path, variables):
    with scipy.io.netcdf_file(path, "w") as file:
        for name, (axes, values, attributes) in variables.items():
            for axis, length in zip(axes, values.shape, strict=True):
                if axis not in file.dimensions:
                    file.createDimension(axis, length)
            variable = file.createVariable(name, values.dtype, axes)
            variable.data[...] = values
            variable._attributes.update(attributes)


def write_version_4(path, variables):
    with h5py.File(path, "w") as file:
        for name, (_, values, attributes) in variables.items():
            file.create_dataset(name, data=values).attrs.update(attributes)
        for name, (axes, values, _) in variables.items():
            for position, axis in enumerate(axes if axes != (name,) else ()):
                if axis not in file:
                    bare = file.create_dataset(axis, values.shape[position], "f4")
                    bare.make_scale("This is a netCDF dimension but not a netCDF variable.")
                elif not file[axis].is_scale:
                    file[axis].make_scale(axis)
                file[name].dims[position].attach_scale(file[axis])


@pytest.fixture(params=[write_version_3, write_version_4], ids=["netCDF-3", "netCDF-4"])
def netcdf(request, tmp_path):
    """Writes variables, each given as its axes, values and attributes."""

    def write(name="a.nc", **variables):
        request.param(tmp_path / name, variables)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("attributes", "missing"),
    [
        ({"_FillValue": np.int16(-1), "missing_value": np.int16([-2, 9000])}, [-1, -2, 9000]),
        ({"valid_range": np.int16([-1, 8000])}, [-2, 9000, -32767]),
        ({"valid_min": np.int16(0), "_FillValue": np.int16(9000)}, [-1, -2, 9000, -32767]),
        ({"valid_max": np.float32(0.8), "scale_factor": 1e-4, "_FillValue": np.int16(-1)}, [-1, 9000]),
        ({}, [-32767]),
    ],
)
def test_each_way_to_say_that_a_value_is_missing_counts(netcdf, attributes, missing):
    cube = CUBE.copy()
    cube[0, :4, 1] = -1, -2, 9000, -32767
    values = open_scene(netcdf(cube=(AXES, cube, attributes))).values()
    np.testing.assert_array_equal(values, np.where(np.isin(cube, missing), np.nan, cube))


def test_signed_values_that_are_flagged_unsigned_are_read_so(netcdf):
    cube = CUBE.astype(np.uint16) + 40_000
    cube[0, :2, 0] = 65535, 65534
    attributes = {"_Unsigned": "true", "_FillValue": np.int16(-1), "valid_range": np.int16([0, -3])}
    scene = open_scene(netcdf(cube=(AXES, cube.view(np.int16), attributes)))
    np.testing.assert_array_equal(scene.values(), np.where(cube > 65533, np.nan, cube))


@pytest.mark.parametrize(("name", "unit", "factor"), [("wavelength", "m", 1e-9), ("band", "angstrom", 10)])
def test_wavelengths_are_in_their_stated_unit(netcdf, name, unit, factor):
    centres = (("band",), np.array([450.0, 550, 650]) * factor, {"units": unit})
    scene = open_scene(netcdf(cube=(AXES, CUBE, {}), **{name: centres}))
    assert [band.wavelength for band in scene.bands] == [450, 550, 650]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (0, 2, 1), (1, 0, 2)])
@pytest.mark.parametrize("down", [1, -1])
def test_bare_coordinates_with_a_grid_mapping_place_a_scene_north_up(netcdf, order, down):
    path = netcdf(
        cube=(tuple(AXES[axis] for axis in order), CUBE[::down].transpose(order), {"grid_mapping": "crs"}),
        y=(("y",), Y[::down], {}),
        x=(("x",), X, {}),
        crs=((), np.int32(0), WKT),
    )
    with open_scene(path) as scene:
        assert scene.grid == Grid(36, 44, TRANSFORM, rasterio.CRS.from_string(CRS))
        np.testing.assert_array_equal(scene.with_bands([2]).read(np.s_[3:10, 5:9]), CUBE[3:10, 5:9, 2:])


def test_a_projection_in_cfs_parameters_and_coordinates_in_kilometres_are_understood(netcdf):
    utm = {
        "grid_mapping_name": "transverse_mercator",
        "longitude_of_central_meridian": 15.0,
        "latitude_of_projection_origin": 0.0,
        "scale_factor_at_central_meridian": np.float64(0.9996),
        "false_easting": 500_000.0,
        "false_northing": 0.0,
        "semi_major_axis": 6378137.0,
        "inverse_flattening": np.float64(298.257223563),
    }
    path = netcdf(
        cube=(AXES, CUBE, {"grid_mapping": "crs"}),
        y=(("y",), Y / 1000, {"units": "km"}),
        x=(("x",), X / 1000, {"units": "km"}),
        crs=((), np.int32(0), utm),
    )
    assert open_scene(path).grid.coincides(Grid(36, 44, TRANSFORM, rasterio.CRS.from_string(CRS)))
    assert open_scene(path).grid.crs.is_projected


def test_coordinates_that_count_pixels_or_are_uneven_place_nothing(netcdf):
    counted = {"y": (("y",), np.arange(36.0), {}), "x": (("x",), np.arange(44.0), {})}
    uneven = {"y": (("y",), Y, {}), "x": (("x",), X + np.arange(44) ** 2, {}), "crs": ((), np.int32(0), WKT)}
    for name, variables in (("counted.nc", counted), ("uneven.nc", uneven)):
        scene = open_scene(netcdf(name, cube=(AXES, CUBE, {"grid_mapping": "crs"}), **variables))
        assert not scene.grid.is_placed
        np.testing.assert_array_equal(scene.read(), CUBE)


def test_variables_of_other_resolutions_are_stacked_on_the_finest_grid(netcdf, tmp_path):
    degrees = {"lat": 50 - 0.2 * (np.arange(15) + 0.5), "lon": 10 + 0.2 * (np.arange(22) + 0.5)}
    coordinates = {name: ((name,), values, {}) for name, values in degrees.items()}
    coarse = netcdf(red=(("lat", "lon"), CUBE[:30:2, ::2, 0], {}), **coordinates)
    fine = write_raster(
        tmp_path / "a.tif", CUBE[..., 1], rasterio.Affine(0.1, 0, 10, 0, -0.1, 50), "EPSG:4326"
    )
    values = open_scene([f'NETCDF:"{coarse}":red', fine]).values()
    np.testing.assert_array_equal(values[:30, :, 0], CUBE[:30:2, ::2, 0].repeat(2, 0).repeat(2, 1))
    assert np.isnan(values[30:, :, 0]).all()


@pytest.mark.parametrize("version", ["NC", "NC4"])
def test_a_variable_for_each_band_gives_the_bands_in_order_or_as_named(tmp_path, version):
    cube = fields(bands=11)[0].astype(np.int16)
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", cube), tmp_path / "a.nc", "netCDF", FORMAT=version)
    with open_scene(tmp_path / "a.nc") as scene:
        np.testing.assert_array_equal(scene.read(), cube)
        assert (scene.grid.transform, scene.files) == (TRANSFORM, (tmp_path / "a.nc",))
    named = open_scene(tmp_path / "a.nc", variable=["Band10", "Band2"])
    np.testing.assert_array_equal(named.read(), cube[..., [9, 1]])


def test_neon_is_placed_by_its_map_info_and_scaled_to_reflectance(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        group = file.create_group("SITE/Reflectance")
        group.create_dataset("Reflectance_Data", data=CUBE).attrs["Scale_Factor"] = 10000.0
        group["Metadata/Ancillary_Imagery/Weather_Quality_Indicator"] = np.zeros((36, 44, 3), np.uint8)
        group["Metadata/Coordinate_System/EPSG Code"] = "32633"
        group["Metadata/Coordinate_System/Map_Info"] = (
            f"UTM,  1.000,  1.000,  {WEST}.00,  {NORTH}.0,  3.0e+001,  3.0e+001, "
            "33, North, WGS-84, units=Meters, 0"
        )
    with open_scene(tmp_path / "a.h5") as scene:
        assert (scene.grid.transform, scene.grid.crs, scene.bands[0].gain) == (TRANSFORM, CRS, 1e-4)
        np.testing.assert_array_equal(scene.read(), CUBE)


def test_the_axis_that_is_as_long_as_the_wavelengths_holds_the_bands(tmp_path):
    np.savez(tmp_path / "a.npz", cube=CUBE.swapaxes(1, 2), wavelengths=[450, 550, 650])
    np.testing.assert_array_equal(open_scene(tmp_path / "a.npz").read(), CUBE)


def write_swath(path, grid):
    """A scene in the layout of EMIT, whose pixels lie where those of `grid` do."""
    rows, columns = np.indices(grid.shape) + 0.5
    degrees = warp.transform(grid.crs, "EPSG:4326", *(grid.transform @ (columns.ravel(), rows.ravel())))
    with h5py.File(path, "w") as file:
        file["reflectance"] = CUBE
        file["location/lon"], file["location/lat"] = np.reshape(degrees, (2, *grid.shape))
        file["location/lat"][20, 20] = -9999
    return path


@pytest.mark.parametrize(
    ("crs", "corner"), [(CRS, (WEST, NORTH)), ("EPSG:32660", (833_000, 100_000)), ("EPSG:3413", (-700, 200))]
)
def test_a_swath_finds_points_also_at_the_antimeridian_and_the_pole(tmp_path, crs, corner):
    slanted = rasterio.Affine(30, 9, corner[0], 12, -25, corner[1])
    true = Grid(36, 44, slanted, rasterio.CRS.from_string(crs))
    with open_scene(write_swath(tmp_path / "a.nc", true)) as scene:
        swath = scene.grid
    columns, rows = np.random.default_rng(0).uniform(-10, 55, (2, 500))
    np.testing.assert_allclose(true.project(columns, rows, swath), [columns, rows], atol=0.01)
    part = swath.window((slice(2, 12), slice(5, 15)))
    inside = np.array([0.0, 3.3, 10])
    np.testing.assert_allclose(part.project(inside, inside, true), [inside + 5, inside + 2], atol=0.01)
    longitude, latitude = swath.swath.places_of(np.array([9.5]), np.array([9.5]))
    assert not swath.holds(*swath.locate(longitude - 180, -latitude, None)).any()
    assert swath.coincides(true)
    assert not swath.coincides(Grid(36, 44, shifted(0, 3), true.crs))
    for point in swath.profile["gcps"]:
        found = true.locate(np.array([point.x]), np.array([point.y]), swath.crs)
        np.testing.assert_allclose(np.ravel(found), [point.col, point.row], atol=0.01)


def test_packed_places_keep_their_scale_after_the_scene_is_closed(netcdf):
    north, east = (np.indices((36, 44)) * 10 + [[[5000]], [[1000]]]).astype(np.int16)
    packed = {"scale_factor": np.float64(0.01)}
    path = netcdf(cube=(AXES, CUBE, {}), lat=(AXES[:2], north, packed), lon=(AXES[:2], east, packed))
    with open_scene(path) as scene:
        grid = scene.grid
    np.testing.assert_allclose(grid.places(np.array([2.5]), np.array([1.5]), None), [[10.2], [50.1]])
    assert grid.normals(np.s_[1:3, 2:6]).shape == (2, 4, 3)


SLANTED = Grid(36, 44, TRANSFORM @ rasterio.Affine.rotation(20), rasterio.CRS.from_string(CRS))


def ids_on(source, grid):
    (labels,) = open_labels([source], LabelOptions())
    return np.array([*(land.id for land in labels.classes), 0])[labels.on(grid)]


def test_points_in_degrees_label_the_pixels_of_a_swath(tmp_path):
    rows, columns = np.array([0, 7, 35, 50]), np.array([0, 30, 43, 5])
    degrees = warp.transform(CRS, "EPSG:4326", *(SLANTED.transform @ (columns + 0.7, rows + 0.2)))
    lines = [f"{x},{y},{number}" for number, (x, y) in enumerate(zip(*degrees, strict=True), 1)]
    (tmp_path / "points.csv").write_text("\n".join(["longitude,latitude,class", *lines]))
    expected = np.zeros(SLANTED.shape, int)
    expected[rows[:3], columns[:3]] = 1, 2, 3
    with open_scene(write_swath(tmp_path / "a.nc", SLANTED)) as scene:
        np.testing.assert_array_equal(ids_on(tmp_path / "points.csv", scene.grid), expected)


def test_a_georeferenced_raster_of_a_swaths_size_is_laid_on_it_by_place(tmp_path):
    moved = SLANTED.transform @ rasterio.Affine.translation(9, 0)
    expected = np.pad(LABELS[:, :-9], ((0, 0), (9, 0)))
    expected[20, 20] = 0  # the gap in the swath's coordinates
    with open_scene(write_swath(tmp_path / "a.nc", SLANTED)) as scene:
        found = ids_on(write_raster(tmp_path / "labels.tif", LABELS, moved), scene.grid)
    np.testing.assert_array_equal(found, expected)


def test_labels_lie_on_a_scene_stored_south_first_only_by_their_place(netcdf, tmp_path):
    placed = {"y": (("y",), Y[::-1], {}), "x": (("x",), X, {}), "crs": ((), np.int32(0), WKT)}
    mapped = {"grid_mapping": "crs"}
    grid = open_scene(netcdf(cube=(AXES, CUBE[::-1], mapped), **placed)).grid
    alike = netcdf("labels.nc", ids=(AXES[:2], LABELS[::-1].astype(np.int16), mapped), **placed)
    np.testing.assert_array_equal(ids_on(alike, grid), LABELS)
    south = write_raster(tmp_path / "south.tif", LABELS[18:], shifted(18, 0))
    np.testing.assert_array_equal(ids_on(south, grid), np.pad(LABELS[18:], ((18, 0), (0, 0))))
    with pytest.raises(OrbayesError, match="either way round"):
        open_labels([LABELS], LabelOptions())[0].check(grid)


def test_two_swaths_of_one_size_coincide_only_on_the_same_ground(tmp_path):
    elsewhere = Grid(36, 44, shifted(0, 3), SLANTED.crs)
    first, again, other = (
        open_scene(write_swath(tmp_path / f"{name}.nc", grid)).grid
        for name, grid in zip("abc", (SLANTED, SLANTED, elsewhere), strict=True)
    )
    assert (first.coincides(again), first.coincides(other)) == (True, False)
