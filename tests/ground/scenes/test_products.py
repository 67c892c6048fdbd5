"""Sensors' products in the layouts in which they are delivered."""

import h5py
import numpy as np
import pytest
import rasterio

from orbayes.flight import Model
from orbayes.ground import SceneOptions, classify_scene, load_training_set
from orbayes.ground.scenes import match_bands, open_scene
from orbayes.ground.scenes import scene as scenes
from orbayes.shared import OrbayesError
from tests.ground.maps.fields import field_model, landscape
from tests.ground.scenes.files import CRS, NORTH, PIXEL, TRANSFORM, WEST, fields, shifted, write_raster
from tests.ground.scenes.test_netcdf import WKT, X, Y, write_version_3, write_version_4
from tests.networks import packed
from tests.skies import random_network

CUBE, LABELS = fields(bands=6)
PLANES = CUBE.transpose(2, 0, 1)
CENTRES = [490.0, 560, 665, 842, 1610, 2190]
NAMES = ("B02", "B03", "B04", "B8A", "B11", "B12")


def centres(scene):
    return [band.wavelength for band in scene.bands]


def physical(scene):
    return scene.values() * [band.gain for band in scene.bands] + [band.offset for band in scene.bands]


def named(path, cube, names, **place):
    with rasterio.open(write_raster(path, cube, **place), "r+") as file:
        file.descriptions = names
    return path


@pytest.mark.parametrize(("part", "own"), [("", slice(None)), ("_VNIR", slice(4)), ("_SWIR", slice(4, 6))])
def test_each_enmap_product_has_its_own_gains_and_offsets(tmp_path, part, own):
    for number in (1, 2):
        gains, offsets = np.random.default_rng(number).uniform(0.01, 0.03, (2, 6))
        bands = "".join(
            f"<bandID><wavelengthCenterOfBand>{centre}</wavelengthCenterOfBand><FWHMOfBand>8</FWHMOfBand>"
            f"<GainOfBand>{gain}</GainOfBand><OffsetOfBand>{offset}</OffsetOfBand></bandID>"
            for centre, gain, offset in zip(CENTRES, gains, offsets, strict=True)
        )
        text = f"<level_X><specific><bandCharacterisation>{bands}</bandCharacterisation></specific></level_X>"
        (tmp_path / f"ENMAP01-{number}-METADATA.XML").write_text(text)
        path = write_raster(tmp_path / f"ENMAP01-{number}-SPECTRAL_IMAGE{part}.TIF", CUBE[..., own])
        assert centres(open_scene(path)) == CENTRES[own]
        np.testing.assert_allclose(physical(open_scene(path)), (CUBE * gains + offsets)[..., own])
    (tmp_path / "ENMAP01-2-METADATA.XML").write_text(text[:200])
    with pytest.raises(OrbayesError, match=r"METADATA\.XML cannot be read"):
        open_scene(path)


def test_a_landsat_band_takes_the_scale_of_its_own_level(tmp_path):
    product = "LC08_L2SP_190027_20230601_20230607_02_T1"
    factors = "REFLECTANCE_MULT_BAND_4 = {}\nREFLECTANCE_ADD_BAND_4 = {}\n"
    (tmp_path / f"{product}_MTL.txt").write_text(
        factors.format("2.75e-05", -0.2) + factors.format(2e-5, -0.1)
    )
    (band,) = open_scene(write_raster(tmp_path / f"{product}_SR_B4.TIF", CUBE[..., 0])).bands
    assert (band.gain, band.offset) == (2.75e-5, -0.2)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("fill", [np.uint16(0), np.uint16(65535), np.int16(-9999), np.float32(2**31)])
def test_an_undeclared_border_gets_no_class_and_a_zero_in_one_band_does(tmp_path, monkeypatch, fill, sampled):
    if sampled:
        monkeypatch.setattr(scenes, "_SAMPLE_BYTES", 0)
    cube = landscape()[0].astype(fill.dtype)
    rows, columns = np.indices(cube.shape[:2])
    border = rows + columns > 84
    cube[border], cube[5, 5, 1] = fill, 0
    classify_scene(field_model(), write_raster(tmp_path / "a.tif", cube), tmp_path / "m.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "m.npy") == 0, border)


def test_the_header_beside_a_tiff_gives_its_no_data_value(tmp_path):
    cube = CUBE.copy()
    cube[3, 4, 2] = 77
    (tmp_path / "a.hdr").write_text("ENVI\nfile type = TIFF\ndata ignore value = 77\n")
    assert np.argwhere(np.isnan(open_scene(write_raster(tmp_path / "a.tif", cube)).values())).tolist() == [
        [3, 4, 2]
    ]


def test_paces_three_spectrometers_are_joined_with_their_own_wavelengths(tmp_path):
    variables = {}
    for part, own in (("SWIR", slice(4, 6)), ("blue", slice(2)), ("red", slice(2, 4))):
        axes = (f"{part}_bands", "scans", "pixels")
        variables[f"sensor_band_parameters/{part}_wavelength"] = (
            axes[:1],
            np.array(CENTRES[own]),
            {"units": "nm"},
        )
        variables[f"observation_data/rhot_{part}"] = axes, PLANES[own], {}
        variables[f"observation_data/qual_{part}"] = axes, np.zeros_like(PLANES[own]), {}
    write_version_4(tmp_path / "pace.nc", variables)
    for variable, own in ((None, slice(None)), ("rhot", slice(None)), ("rhot_red", slice(2, 4))):
        with open_scene(tmp_path / "pace.nc", variable=variable) as scene:
            np.testing.assert_array_equal(scene.read(), CUBE[..., own])
            assert centres(scene) == CENTRES[own]


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (0, 2, 1)])
@pytest.mark.parametrize("told_by", ["array", "attribute", "file", "latitudes"])
def test_the_axis_as_long_as_the_wavelengths_is_the_bands(tmp_path, axes, told_by):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        cube = file.create_dataset("Data Fields/toa_radiance", data=CUBE.transpose(axes))
        file["Data Fields/toa_radiance_uncertainty"] = CUBE.transpose(axes)
        if told_by == "latitudes":
            file["Geolocation Fields/Latitude"] = np.zeros(CUBE.shape[:2])
        else:
            {"array": file, "attribute": cube.attrs, "file": file.attrs}[told_by]["wavelengths"] = CENTRES
    np.testing.assert_array_equal(open_scene(tmp_path / "a.h5").read(), CUBE)


@pytest.mark.parametrize(("zone", "code"), [(33, 32633), (-33, 32733)])
def test_an_hdf_eos_grid_lies_where_its_metadata_says(tmp_path, zone, code):
    sizes = {"Band": 6, "YDim": 36, "XDim": 44}
    dimensions = "".join(
        f'OBJECT=Dimension_{number}\nDimensionName="{name}"\nSize={size}\nEND_OBJECT=Dimension_{number}\n'
        for number, (name, size) in enumerate(sizes.items(), 1)
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["HDFEOS/GRIDS/HYP/Data Fields/surface_reflectance"] = PLANES
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(
            f'GROUP=GridStructure\nGROUP=GRID_1\nGridName="HYP"\nXDim=44\nYDim=36\n'
            f"UpperLeftPointMtrs=({WEST},{NORTH})\n"
            f"LowerRightMtrs=({WEST + 44 * PIXEL},{NORTH - 36 * PIXEL})\n"
            f"Projection=HE5_GCTP_UTM\nZoneCode={zone}\nSphereCode=12\nGridOrigin=HE5_HDFE_GD_UL\n"
            f"GROUP=Dimension\n{dimensions}END_GROUP=Dimension\nGROUP=DataField\nOBJECT=DataField_1\n"
            'DataFieldName="surface_reflectance"\nDimList=("Band","YDim","XDim")\nEND_OBJECT=DataField_1\n'
            "END_GROUP=DataField\nEND_GROUP=GRID_1\nEND_GROUP=GridStructure\nEND\n"
        )
    for name in (
        tmp_path / "a.h5",
        f'HDF5:"{tmp_path}/a.h5"://HDFEOS/GRIDS/HYP/Data_Fields/surface_reflectance',
    ):
        with open_scene(name) as scene:
            assert (scene.grid.transform, scene.grid.crs.to_epsg()) == (TRANSFORM, code)
            np.testing.assert_array_equal(scene.read(), CUBE)


@pytest.mark.parametrize("stated", [False, True])
def test_hypsos_variables_are_joined_in_order_of_wavelength(tmp_path, stated):
    variables = {
        f"products/Lt_{centre:.0f}": (
            ("lines", "samples"),
            plane,
            {"wavelength": centre + 0.25} if stated else {},
        )
        for centre, plane in zip(CENTRES, PLANES, strict=True)
    }
    write_version_4(tmp_path / "hypso.nc", variables)
    with open_scene(tmp_path / "hypso.nc") as scene:
        np.testing.assert_array_equal(scene.read(), CUBE)
        assert centres(scene) == [centre + 0.25 * stated for centre in CENTRES]


@pytest.mark.parametrize("write", [write_version_3, write_version_4])
@pytest.mark.parametrize("axes", [("time", "y", "x"), ("y", "x", "t")])
def test_a_variable_for_each_band_may_be_a_series_of_dates(tmp_path, write, axes):
    variables = {"y": (("y",), Y, {}), "x": (("x",), X, {}), "crs": (("one",), np.zeros(1), WKT)}
    for name, plane in zip(NAMES, PLANES.astype(np.int16), strict=True):
        dates = np.stack([plane + 100, plane, plane + 200], axis=0 if axes[0] == "time" else 2)
        variables[name] = axes, dates, {"grid_mapping": "crs"}
    write(path := tmp_path / "series.nc", variables)
    with open_scene(path, index=1) as scene:
        np.testing.assert_array_equal(scene.read(), CUBE)
        assert (scene.grid.transform, scene.grid.crs) == (TRANSFORM, CRS)
        assert tuple(band.name for band in scene.bands) == NAMES
    with pytest.raises(OrbayesError, match="3 dates"):
        open_scene(path, variable="B02")
    assert open_scene(path, variable="B02", band_axis=0 if axes[0] == "time" else 2).shape == (36, 44, 3)


def test_bands_are_matched_by_name_in_training_and_by_the_packed_model(tmp_path):
    first, order = named(tmp_path / "a.tif", CUBE, NAMES), [2, 1, 0, 4, 5, 3]
    other_names = [NAMES[index].lower().replace("b0", "b") for index in order]
    second = named(tmp_path / "b.tif", CUBE[..., order], other_names, transform=shifted(0, 100))
    loaded = load_training_set([first, second], LABELS)
    np.testing.assert_array_equal(loaded.tiles[1].cube, CUBE)
    network = random_network(6, classes=3)
    model = Model(packed(type(network)(**vars(network) | {"description": loaded.description}), CUBE).image)
    np.testing.assert_array_equal(match_bands(open_scene(second), model.description).values(), CUBE)


def test_the_files_of_a_stack_name_its_bands(tmp_path):
    files = [
        write_raster(tmp_path / f"T33_{n}_20m.tif", plane) for n, plane in zip(NAMES, PLANES, strict=True)
    ]
    description = load_training_set(files, LABELS, scene_options=SceneOptions(stack=True)).description
    np.testing.assert_array_equal(match_bands(open_scene(sorted(files)), description).values(), CUBE)


def test_bands_of_other_names_stand_in_only_when_they_are_listed(tmp_path):
    description = load_training_set(named(tmp_path / "a.tif", CUBE, NAMES), LABELS).description
    other = named(tmp_path / "b.tif", CUBE, ("B03", "B04", "B05", "B06", "B07", "B08"))
    with pytest.raises(OrbayesError, match=r"has the bands B03, B04, .* trained on B02, B03"):
        match_bands(open_scene(other), description)
    counted = named(tmp_path / "c.tif", CUBE, [f"Band {number}" for number in range(6, 0, -1)])
    for scene in (open_scene(other, bands="1-6"), open_scene(counted)):
        np.testing.assert_array_equal(match_bands(scene, description).values(), CUBE)


def test_a_mix_of_units_is_refused_until_a_list_gives_each_scene_its_own(tmp_path):
    counts = write_raster(tmp_path / "a.tif", CUBE)
    reflectance = write_raster(tmp_path / "b.tif", np.float32(CUBE / 1e4 + 0.1), shifted(0, 100))
    for files in ([counts, reflectance], [reflectance, counts]):
        for scale in (None, 1e-4):
            with pytest.raises(OrbayesError, match="different units"):
                load_training_set(files, LABELS, scene_options=SceneOptions(scale=scale))
    (tmp_path / "list.csv").write_text("Scene;Scale;Offset\na.tif;0,0001;\nb.tif;1;-0,1\n")
    np.testing.assert_allclose(
        load_training_set(tmp_path / "list.csv", LABELS).tiles[1].cube, CUBE, atol=0.01
    )
