import zipfile
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import scipy.io
from rasterio.vrt import WarpedVRT

from orbayes.flight.core._native import lib
from orbayes.ground import SceneOptions
from orbayes.ground.dataset.sources import find_scenes
from orbayes.ground.maps.scenes import classify_scene
from orbayes.ground.scenes import Grid, open_scene
from orbayes.ground.scenes.formats import numpy_files
from orbayes.ground.scenes.formats.gdal_names import absolute_name
from orbayes.shared.errors import OrbayesError
from tests.captures import write_envi as write_capture
from tests.ground.scenes.files import (
    CRS,
    NORTH,
    PIXEL,
    TRANSFORM,
    WEST,
    fields,
    shifted,
    write_envi,
    write_matlab_73,
    write_raster,
)
from tests.networks import patchy_cube, random_model

CUBE = patchy_cube()
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def saved(save, path, *arguments, **keywords):
    save(path, *arguments, **keywords)
    return path


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def write_vrt(folder):
    rasterio.shutil.copy(write_raster(folder / "a.tif", CUBE), folder / "a.vrt", driver="VRT")
    return folder / "a.vrt"


FORMS = {
    "geotiff": lambda folder: write_raster(folder / "a.tif", CUBE),
    "geotiff by band": lambda folder: write_raster(folder / "a.tif", CUBE, interleave="band", compress="lzw"),
    "geotiff of doubles": lambda folder: write_raster(folder / "a.tif", CUBE.astype(float), tiled=True),
    **{
        f"envi {interleave} {order}": lambda folder, interleave=interleave, order=order: write_envi(
            folder / "a.img", CUBE, interleave, order
        )
        for interleave in ("bip", "bil", "bsq")
        for order in (0, 1)
    },
    "envi by header": lambda folder: write_envi(folder / "a.cube", CUBE).with_suffix(".hdr"),
    "vrt": write_vrt,
    "one file a band": lambda folder: [
        write_raster(folder / f"{band}.tif", CUBE[..., band].astype(["uint16", "float32"][band % 2]))
        for band in range(CUBE.shape[2])
    ],
    "matlab 5": lambda folder: saved(scipy.io.savemat, folder / "a.mat", {"x": CUBE, "gt": CUBE[..., 0]}),
    "matlab struct": lambda folder: saved(
        scipy.io.savemat, folder / "a.mat", {"hsi": {"x": CUBE, "by": "me"}}
    ),
    "matlab 7.3": lambda folder: write_matlab_73(folder / "a.mat", x=CUBE, gt=CUBE[..., 0]),
    "hdf5": lambda folder: write_hdf5(folder / "a.h5", **{"products/Lt": CUBE.astype(">i4")}),
    "npy": lambda folder: saved(np.save, folder / "a.npy", CUBE),
    "npy by column": lambda folder: saved(np.save, folder / "a.npy", np.asfortranarray(CUBE.astype(">f4"))),
    "npy of 64 bits": lambda folder: saved(np.save, folder / "a.npy", CUBE.astype(np.int64)),
    "npz": lambda folder: saved(np.savez_compressed, folder / "a.npz", x=CUBE, y=CUBE[..., 0]),
}


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    model, folder = random_model(), tmp_path_factory.mktemp("maps")

    def run(scene, **options):
        files = {"out": folder / "map.npy", "confidence": folder / "sure.npy"}
        classify_scene(model, scene, **files, scene_options=SceneOptions(**options), overwrite=True)
        return np.load(folder / "map.npy"), np.load(folder / "sure.npy")

    return run


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_scene_gives_the_same_values_and_the_same_map(form, tmp_path, mapped):
    window = slice(3, 29), slice(11, 70)
    expected = mapped(CUBE)
    assert len(np.unique(expected[0])) > 1
    with open_scene(path := FORMS[form](tmp_path)) as scene:
        np.testing.assert_array_equal(scene.read(), CUBE)
        np.testing.assert_array_equal(scene.with_bands([7, 2, 3]).read(window), CUBE[window][..., [7, 2, 3]])
    np.testing.assert_array_equal(mapped(path, stack=True), expected)


@pytest.mark.parametrize("width", [1, 2, 7])
@pytest.mark.parametrize("marked_by", ["nodata", "nan", "mask", "option"])
def test_a_frame_of_no_data_changes_nothing_inside_it(marked_by, width, tmp_path, mapped):
    frame = ((width, width), (width, width), (0, 0))
    framed, path, options = np.pad(CUBE, frame, constant_values=60_000), tmp_path / "a.tif", {}
    if marked_by == "nan":
        write_raster(path, np.where(framed == 60_000, np.nan, framed))
    elif marked_by == "mask":
        with rasterio.open(write_raster(path, framed), "r+") as file:
            file.write_mask(framed[..., 0] != 60_000)
    else:
        write_raster(path, framed, nodata=60_000 if marked_by == "nodata" else None)
        options = {"nodata": 60_000} if marked_by == "option" else {}
    labels, confidence = mapped(path, **options)
    inside = slice(width, -width), slice(width, -width)
    np.testing.assert_array_equal((labels[inside], confidence[inside]), mapped(CUBE))
    assert np.count_nonzero(labels) == np.count_nonzero(labels[inside])


REFUSED = {
    "library_berlin.hdr": "spectral library",
    "library_berlin.sli": "spectral library",
    "envistat.sta": "statistics file",
    "testfile1.mat": "holds no cube",
}


def test_every_sample_file_reads_as_gdal_reads_it_or_is_refused_with_its_cause(reference_data):
    files = [path for path in sorted((reference_data / "formats").rglob("*")) if path.is_file()]
    assert len(files) > 40
    for path in files:
        if path.name in REFUSED:
            with pytest.raises(OrbayesError, match=REFUSED[path.name]):
                open_scene(path)
        elif path.suffix != ".mat":
            data = next(f for f in files if f.stem == path.stem and f.suffix not in (".hdr", ".sta"))
            with open_scene(path) as scene, rasterio.open(data) as dataset:
                count = dataset.count - (path.name == "RGBA.uint16.tif")
                np.testing.assert_array_equal(scene.read(), np.dstack(dataset.read()[:count]), str(path))
                missing = np.dstack(dataset.read_masks()[:count]) == 0
                missing |= (scene.read() == 0).all(axis=-1, keepdims=True) & (count >= 3)
                np.testing.assert_array_equal(np.isnan(scene.values()), missing, str(path))


def test_matlab_73_samples_read_as_h5py_reads_them_in_matlabs_order(reference_data):
    folder = reference_data / "formats" / "mat73"
    with h5py.File(folder / "testfile14.mat") as file:
        series = file["data"][()].T
    with pytest.raises(OrbayesError, match=r"\(3, 1, 4, 2\): a series of 3 dates"):
        open_scene(folder / "testfile14.mat")
    np.testing.assert_array_equal(open_scene(folder / "testfile14.mat", index=2).read(), series[2])
    named = open_scene(folder / "testfile1.mat", variable="arr_two_three").read()[..., 0]
    np.testing.assert_array_equal(named, [[1, 2], [3, 4], [5, 6]])


def test_wavelengths_of_the_samples_come_from_their_headers(reference_data):
    (band,) = open_scene(reference_data / "formats/envi_gdal/byte_envi.bin").bands
    assert (band.wavelength, band.width) == (400.1, 5.5)
    bands = open_scene(next((reference_data / "enmap_potsdam/images").iterdir())).bands
    assert (bands[0].wavelength, bands[0].gain, sum(not band.used for band in bands)) == (418.24, 1e-4, 6)


def test_an_envi_header_gives_wavelengths_bad_bands_scale_and_no_data(tmp_path):
    more = (
        "wavelength units = Micrometers\nwavelength = {0.45,\n 0.55, 1.6}\nfwhm = {0.01, 0.01, 0.02}\n"
        "bbl = {1, 0, 1}\ndata ignore value = 7\nreflectance scale factor = 10000\n"
    )
    scene = open_scene(write_envi(tmp_path / "a.img", CUBE[..., :3], more=more))
    stated = [(band.wavelength, band.width, band.used, band.gain) for band in scene.bands]
    assert stated == [(450, 10, True, 1e-4), (550, 10, False, 1e-4), (1600, 20, True, 1e-4)]
    assert scene.nodata.tolist() == [7, 7, 7]


def test_hdf5_attributes_and_named_axes_are_honoured(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", cube=CUBE.transpose(0, 2, 1), wavelength=np.linspace(0.4, 0.6, 21))
    with h5py.File(path, "r+") as file:
        file["cube"].attrs.update({"_FillValue": CUBE[0, 0, 0], "scale_factor": 0.5, "add_offset": 2.0})
        file["cube"].dims[1].label = "bands"
    with open_scene(path) as scene:
        np.testing.assert_array_equal(np.isnan(scene.values()), CUBE[0, 0, 0] == CUBE)
        assert (scene.bands[1].wavelength, scene.bands[1].gain, scene.bands[1].offset) == (410, 0.5, 2)


@pytest.mark.parametrize("version", ["NC", "NC4"])
def test_netcdf_with_coordinates_is_placed_the_right_way_up(version, tmp_path):
    source = write_raster(tmp_path / "a.tif", CUBE[..., :3].astype(np.int16))
    rasterio.shutil.copy(source, tmp_path / "a.nc", driver="netCDF", FORMAT=version)
    with open_scene(tmp_path / "a.nc", variable="Band2") as scene:
        np.testing.assert_array_equal(scene.read()[..., 0], CUBE[..., 1])
        assert scene.grid.transform.almost_equals(TRANSFORM)


@pytest.mark.parametrize("axes", [("time", "band"), ("band", "time")])
def test_a_date_of_a_netcdf_series_is_placed_the_right_way_up(axes, tmp_path):
    series = np.stack([CUBE // 2, CUBE])[..., :3].transpose(0, 3, 1, 2)[:, :, ::-1]
    rows, columns = (np.arange(length) + 0.5 for length in CUBE.shape[:2])
    coordinates = {
        "time": [0, 1],
        "band": [1, 2, 3],
        "y": (NORTH - PIXEL * rows)[::-1],
        "x": WEST + PIXEL * columns,
    }
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["cube"] = series if axes[0] == "time" else series.swapaxes(0, 1)
        for axis, name in zip(file["cube"].dims, (*axes, "y", "x"), strict=True):
            file[name] = coordinates[name]
            file[name].make_scale(name)
            axis.attach_scale(file[name])
        for name in "xy":
            file[name].attrs["standard_name"] = np.bytes_(f"projection_{name}_coordinate")
        file["crs"] = 0
        file["crs"].attrs["crs_wkt"] = np.bytes_(rasterio.CRS.from_string(CRS).to_wkt())
        file["cube"].attrs["grid_mapping"] = np.bytes_("crs")
    with open_scene(tmp_path / "a.nc", index=1) as scene:
        np.testing.assert_array_equal(scene.read(), CUBE[..., :3])
        assert scene.grid.transform.almost_equals(TRANSFORM)
        assert scene.grid.crs == CRS


def test_a_scene_is_no_larger_than_the_core_takes():
    assert open_scene(np.broadcast_to(np.uint8(1), (lib.ORB_MAX_HEIGHT, lib.ORB_MAX_WIDTH, 2))).shape[2] == 2
    for shape in ((lib.ORB_MAX_HEIGHT + 1, 2, 2), (2, lib.ORB_MAX_WIDTH + 1, 2)):
        with pytest.raises(OrbayesError, match="Cut it into tiles"):
            open_scene(np.broadcast_to(np.uint8(1), shape))


def with_band_masks(path, cube, valid, **profile):
    """As GDAL keeps them: a .msk file of as many bands, none of them flagged as shared."""
    with rasterio.open(write_raster(f"{path}.msk", valid * np.uint8(255), **profile), "r+") as file:
        file.update_tags(**{f"INTERNAL_MASK_FLAGS_{band}": 0 for band in file.indexes})
    return write_raster(path, cube, **profile)


def test_each_bands_own_mask_counts_where_that_band_is_in_use(tmp_path, mapped):
    valid = np.ones(CUBE.shape, bool)
    valid[:4, :, 1] = valid[:, :5, 2] = False
    path = with_band_masks(tmp_path / "a.tif", CUBE, valid)
    np.testing.assert_array_equal(open_scene(path).values(), np.where(valid, CUBE, np.nan))
    np.testing.assert_array_equal(mapped(path)[0] > 0, valid.all(axis=-1))
    assert not np.isnan(open_scene(path, bands="1,4").values()).any()
    stacked = open_scene([CUBE[..., 0], path], bands="1,3").values()
    np.testing.assert_array_equal(np.isnan(stacked), ~valid[..., :2])


def test_a_stack_keeps_a_bands_own_mask_in_resampling(tmp_path):
    valid = np.indices((10, 10))[0] > 2
    coarse = with_band_masks(tmp_path / "60m.tif", CUBE[:10, :10, 0], valid, transform=shifted(0, 0, 60))
    stack = open_scene([coarse, write_raster(tmp_path / "30m.tif", CUBE[:20, :20, 1])])
    expected = np.kron(np.where(valid, CUBE[:10, :10, 0], np.nan), np.ones((2, 2)))
    np.testing.assert_array_equal(stack.values()[..., 0], expected)


def test_a_band_in_another_projection_is_resampled_as_gdal_does_it(tmp_path):
    with (
        rasterio.open(write_raster(tmp_path / "a.tif", CUBE[..., 0])) as own,
        WarpedVRT(own, crs="EPSG:32632") as view,
    ):
        other = write_raster(tmp_path / "b.tif", view.read(1), view.transform, view.crs, nodata=0)
        with rasterio.open(other) as file, WarpedVRT(file, **Grid.of(own).profile, tolerance=1e-9) as back:
            expected = back.read(1)
    np.testing.assert_array_equal(open_scene([tmp_path / "a.tif", other]).read()[..., 1], expected)


def test_netcdf_without_coordinates_is_not_turned_upside_down(tmp_path):
    with scipy.io.netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, length in zip(("band", "line", "sample"), np.roll(CUBE.shape, 1), strict=True):
            file.createDimension(name, length)
        file.createVariable("cube", "f", ("band", "line", "sample"))[:] = CUBE.transpose(2, 0, 1)
    np.testing.assert_array_equal(open_scene(tmp_path / "a.nc").read(), CUBE)


def test_a_fourth_band_that_gdal_calls_alpha_is_kept_if_it_holds_measurements(tmp_path):
    cube = (CUBE[..., :4] // 16).astype(np.uint8)
    with rasterio.open(write_raster(tmp_path / "nir.tif", cube)) as file:
        assert file.colorinterp[3].name == "alpha"
    np.testing.assert_array_equal(open_scene(tmp_path / "nir.tif").values(), cube)
    cube[..., 3] = np.where(np.arange(70) < 10, 0, 255)
    values = open_scene(write_raster(tmp_path / "rgba.tif", cube)).values()
    np.testing.assert_array_equal(values, np.where(cube[..., 3:] == 0, np.nan, cube[..., :3]))


def test_bands_of_other_resolutions_are_stacked_on_the_finest_grid(tmp_path):
    cube, _ = fields()
    coarse = write_raster(tmp_path / "60m.tif", cube[:30:2, ::2, 0], shifted(0, 0, 60))
    with open_scene([coarse, write_raster(tmp_path / "30m.tif", cube[..., 1])]) as scene:
        values = scene.values()
        assert "resampled" in scene.warnings[0]
    np.testing.assert_array_equal(values[:30, :, 0], cube[:30:2, ::2, 0].repeat(2, 0).repeat(2, 1))
    np.testing.assert_array_equal(values[:30, :, 1], cube[:30, :, 1])
    assert np.isnan(values[30:, :, 0]).all()


def test_a_date_and_the_axis_of_bands_can_be_chosen(tmp_path):
    series = np.stack([CUBE * 0, CUBE]).transpose(0, 3, 1, 2)
    path = saved(np.save, tmp_path / "a.npy", series)
    np.testing.assert_array_equal(open_scene(path, index=1, band_axis=0).read(), CUBE)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_npy_file_is_read_through_small_maps(order, tmp_path, monkeypatch):
    monkeypatch.setattr(numpy_files, "_MOST_MAPPED_BYTES", 1000)
    path = saved(np.save, tmp_path / "a.npy", np.asarray(CUBE, order=order))
    window = slice(5, 33), slice(2, 61)
    np.testing.assert_array_equal(open_scene(path).with_bands([3, 4]).read(window), CUBE[window][..., 3:5])


@pytest.mark.parametrize(
    ("selection", "chosen"),
    [("1-3, 8", [0, 1, 2, 7]), ("3-1", [2, 1, 0]), ("445-555 nm", [1, 2, 3]), ("0.7UM,2,2", [6, 1])],
)
def test_bands_are_chosen_by_number_or_wavelength(selection, chosen, tmp_path):
    path = saved(np.savez, tmp_path / "a.npz", cube=CUBE[..., :8], wavelengths=np.arange(400, 800, 50))
    scene = open_scene(path, bands=selection)
    np.testing.assert_array_equal(scene.read(), CUBE[..., chosen])
    assert [band.wavelength for band in scene.bands] == [400 + 50 * index for index in chosen]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bands": "0"}, "Count from 1"),
        ({"bands": "1-999999999"}, "has 21 bands"),
        ({"bands": "red"}, "names no band"),
        ({"bands": "1 2"}, "names no band"),
        ({"bands": "500nm"}, "states no wavelengths"),
        ({"index": 1}, "one date"),
        ({"variable": "y"}, r"no array 'y'. It holds a \(40, 70, 21\)"),
    ],
)
def test_a_choice_that_the_file_cannot_meet_is_refused(options, cause, tmp_path):
    with pytest.raises(OrbayesError, match=cause):
        open_scene(saved(np.save, tmp_path / "a.npy", CUBE), **options)


@pytest.mark.parametrize("form", ["geotiff", "envi bil 0", "matlab 5", "matlab 7.3", "hdf5", "npy", "npz"])
@pytest.mark.parametrize("kept", [0, 0.0005, 0.6])
def test_a_file_that_is_cut_short_is_refused(form, kept, tmp_path):
    path = FORMS[form](tmp_path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(OrbayesError, match=path.name):
        open_scene(path).read()


def test_what_is_no_scene_is_refused_with_its_cause(tmp_path):
    (tmp_path / "notes.dat").write_text("a note")
    (tmp_path / "alone.hdr").write_text("ENVI")
    for path, cause in (
        (tmp_path / "absent.tif", "does not exist"),
        (tmp_path / "notes.dat", "needs its ENVI header"),
        (tmp_path / "alone.hdr", "no data file"),
        (saved(np.save, tmp_path / "objects.npy", np.array([[{}]])), "pickled"),
        (saved(np.save, tmp_path / "complex.npy", CUBE * 1j), "complex"),
        (saved(np.save, tmp_path / "line.npy", CUBE[0, 0]), r"shape \(21,\)"),
        (saved(np.savez, tmp_path / "two.npz", a=CUBE, b=CUBE), "Choose one with --variable"),
        (np.zeros((2, 2, 5000)), "limit is 4,096"),
        ([CUBE, CUBE[1:]], "Cannot stack"),
    ):
        with pytest.raises(OrbayesError, match=cause):
            open_scene(path)


def test_a_no_data_colour_masks_the_pixels_that_gdal_masks(tmp_path):
    cube = CUBE[..., :3].copy()
    cube[:2], cube[5, 5, 0] = 7, 7
    with rasterio.open(write_raster(tmp_path / "s.tif", cube), "r+") as file:
        file.update_tags(NODATA_VALUES="7 7 7")
    with rasterio.open(tmp_path / "s.tif") as file, open_scene(tmp_path / "s.tif") as scene:
        missing = np.isnan(scene.values()).any(axis=-1)
        assert (missing == (file.read_masks(1) == 0)).all()
        assert missing.sum() == 2 * cube.shape[1]


def test_no_data_survives_a_stack_of_a_wider_type(tmp_path):
    band = CUBE[..., :1].astype(np.float32)
    band[0] = -9999.9
    path = write_envi(tmp_path / "s.img", band, more="data ignore value = -9999.9\n")
    with open_scene([path, CUBE[..., 1].astype(np.int32)]) as scene:
        assert np.isnan(scene.values()).sum() == band.shape[1]


@pytest.mark.parametrize(
    ("unit", "listed"),
    [("Angstroms", "4500, 9000"), ("cm", "4.5e-5, 9e-5"), ("Meters", "4.5e-7, 9e-7"), ("m", "4.5e-7, 9e-7")],
)
def test_wavelengths_come_in_nanometres_from_every_unit_of_envi(tmp_path, unit, listed):
    more = f"wavelength units = {unit}\nwavelength = {{{listed}}}\n"
    with open_scene(write_envi(tmp_path / "s.img", CUBE[..., :2], more=more)) as scene:
        assert [band.wavelength for band in scene.bands] == [450, 900]


def test_a_folder_without_scenes_is_called_a_folder(tmp_path):
    with pytest.raises(OrbayesError, match="holds no scene"):
        open_scene(tmp_path)


@pytest.mark.parametrize("scale", [np.nan, 0, -1])
def test_a_scale_that_is_not_positive_is_refused(scale):
    with pytest.raises(OrbayesError, match="--scale"):
        open_scene(CUBE, scale=scale)


@pytest.mark.parametrize("middle", [0, 255])
def test_a_fourth_band_is_kept_though_the_middle_rows_are_empty_or_saturated(tmp_path, middle):
    cube = (CUBE[..., :4] // 16).astype(np.uint8)
    cube[20:36] = middle
    np.testing.assert_array_equal(open_scene(write_raster(tmp_path / "nir.tif", cube)).read(), cube)


def test_an_npz_that_claims_more_than_it_holds_or_than_memory_is_refused_at_once(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("cube.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (20_000, 20_000, 100)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(OrbayesError, match=r"claims 160,000,000,000 bytes for cube\.npy, but holds 128"):
        open_scene(tmp_path / "a.npz")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=CUBE.nbytes))
    with pytest.raises(OrbayesError, match=r"Save the array as \.npy"):
        open_scene(saved(np.savez_compressed, tmp_path / "b.npz", CUBE))


@pytest.mark.parametrize("given_as", [str, Path])
@pytest.mark.parametrize(
    "name",
    [
        "/vsizip/{folder}/a.zip/in/a.tif",
        "/vsizip/a.zip/in/a.tif",
        "/vsizip/{{a.zip}}/in/a.tif",
        'NETCDF:"a.nc":Band1',
        "NETCDF:{folder}/a.nc:Band1",
        "GTIFF_DIR:1:a.tif",
    ],
)
def test_gdals_names_for_parts_of_files_open_also_from_another_folder(tmp_path, monkeypatch, name, given_as):
    source = write_raster(tmp_path / "a.tif", CUBE[..., 0])
    rasterio.shutil.copy(source, tmp_path / "a.nc", driver="netCDF", FORMAT="NC4")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(source, "in/a.tif")
    monkeypatch.chdir(tmp_path)
    (found,) = find_scenes(given_as(name.format(folder=tmp_path)))
    np.testing.assert_array_equal(found.open().read(), CUBE[..., :1])
    assert found.name == "a"
    for_a_worker = given_as(absolute_name(found.paths[0]))
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(open_scene(for_a_worker).read(), CUBE[..., :1])


@pytest.mark.parametrize(("times", "expected"), [((20, 20), 20), ((20, 40), None)])
def test_a_stack_has_the_exposure_that_its_files_share(tmp_path, times, expected):
    paths = [tmp_path / f"{number}.bil" for number in range(len(times))]
    for path, time in zip(paths, times, strict=True):
        write_capture(path, CUBE, extra=f"exposure time = {time}\n")
    assert open_scene(paths).exposure_time == expected
