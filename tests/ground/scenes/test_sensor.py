import numpy as np
import pytest

from orbayes.ground import load_indian_pines
from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.scenes import match_bands, open_scene
from orbayes.ground.scenes.options import SceneOptions
from orbayes.ground.scenes.sensor import read_camera
from orbayes.ground.simulation import surfaces
from orbayes.ground.simulation.spectrum import responses
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import Band
from tests.ground.scenes.files import fields, write_raster

WAVELENGTHS = np.arange(400.0, 900, 2)
CAMERA = "wavelength,width,gain,offset\n700,30,0.001,-0.05\n500,20,0.0005,0.01\n"


def table(folder, text):
    (folder / "camera.csv").write_text(text)
    return folder / "camera.csv"


def test_counts_are_the_gaussian_average_of_the_physical_spectrum_less_offset_over_gain(tmp_path):
    levels, period = np.array([[1.0, 2.0]]), 90
    stored = levels[..., None] * (3000 + 1000 * np.sin(2 * np.pi * WAVELENGTHS / period))
    path = write_raster(tmp_path / "a.tif", stored[..., ::-1], wavelengths=WAVELENGTHS[::-1], scale=1e-4)
    centres, sigmas = np.array([700, 500]), np.array([30, 20]) / 2.35482
    # A Gaussian damps a sine by its characteristic function.
    damping = np.exp(-0.5 * (2 * np.pi * sigmas / period) ** 2)
    physical = levels[..., None] * (0.3 + 0.1 * damping * np.sin(2 * np.pi * centres / period))
    counts = open_scene(path, sensor=table(tmp_path, CAMERA)).read()
    np.testing.assert_allclose(counts, (physical - [-0.05, 0.01]) / [0.001, 0.0005], rtol=1e-3)


def test_training_sees_the_cameras_counts_and_its_raw_captures_need_no_conversion(tmp_path):
    cube, labels = fields(bands=len(WAVELENGTHS))
    cube[..., 150] = 0
    cube[0, 0] = 0
    path = write_raster(tmp_path / "a.tif", cube, wavelengths=WAVELENGTHS, scale=1e-4, nodata=0)
    camera = table(tmp_path, CAMERA + "1600,50,1,0\n")
    loaded = load_training_set(path, labels, scene_options=SceneOptions(sensor=camera))
    stated = [
        (band.wavelength, band.width, band.gain, band.offset, band.used) for band in loaded.description.bands
    ]
    assert stated == [(700, 30, 0.001, -0.05, True), (500, 20, 0.0005, 0.01, True), (1600, 50, 1, 0, False)]
    assert "wavelengths of band 3" in loaded.warnings[0]
    assert np.argwhere(np.isnan(loaded.tiles[0].cube[..., 0])).tolist() == [[0, 0]]
    assert str(camera) in loaded.input_hashes

    capture = np.nan_to_num(loaded.tiles[0].cube, nan=1).round().astype(np.uint16)
    source = match_bands(open_scene(capture), loaded.description)
    assert (source.dtype, source.warnings) == (np.uint16, ())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffCamera A\r\n\r\nBand;Wavelength (nm);FWHM;Gain;Offset\r\n"
        "1;700;30;0,001;-0,05\r\n;;;;\r\n2;500;20;5E-4;0,01",
        "offset\tgain\twidth_um\twavelength_um\n-0.05\t0.001\t0.03\t0.7\n0.01\t0.0005\t0.02\t0.5\n\n",
    ],
)
def test_a_table_reads_the_same_as_a_spreadsheet_saves_it(text, tmp_path):
    assert read_camera(table(tmp_path, text)).bands == read_camera(table(tmp_path, CAMERA)).bands


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("700,30,1,0", "needs the header"),
        ("wavelength,width,gian,offset\n700,30,1,0", "no gain"),
        (CAMERA + "600,wide,1,0", "line 4: width is 'wide'"),
        ("wavelength,width,gain,offset\n700,30,0,0", "Every band"),
        ("wavelength,width,gain,offset,noise\n700,30,1,0,-2", "line 2: noise is '-2'"),
        ("wavelength,width,radiance_gain,offset\n700,30,1,0", "no radiance_offset"),
        ("wavelength,width,gain,offset\n700,30,1e4,0", "units cannot agree"),
        ("wavelength,width,gain,offset,saturation\n700,30,1e-4,0,4095", "units cannot agree"),
        (CAMERA + "600,10,nan,0", "not a number"),
        (CAMERA + "0.6,0.01,1,0", "another unit"),
        (CAMERA + "600,10,0,5,0,1", "6 cells under 4 headings"),
        (CAMERA + '"1,600",10,1,0', "decimals or thousands"),
        ("wavelength,width,gain,offset\n2200,30,1,0", "from 400 to 898 nm"),
    ],
)
def test_a_wrong_table_is_refused_with_its_line(text, cause, tmp_path):
    path = write_raster(tmp_path / "a.tif", fields(4, 4, len(WAVELENGTHS))[0], wavelengths=WAVELENGTHS)
    with pytest.raises(OrbayesError, match=cause):
        open_scene(path, sensor=table(tmp_path, text))


def test_a_scene_without_wavelengths_cannot_be_resampled(tmp_path):
    with pytest.raises(OrbayesError, match="states no wavelengths"):
        open_scene(fields()[0], sensor=table(tmp_path, CAMERA))


def leaves(folder, wavelengths, name="leaves.tif"):
    """Surface reflectance x 10,000."""
    made = surfaces.vegetation(64 * 64, np.random.default_rng(0)) @ responses(
        [Band(at, 10) for at in wavelengths]
    )
    return write_raster(folder / name, made.reshape(64, 64, -1) * 1e4, wavelengths=wavelengths, scale=1e-4)


def test_radiance_gains_show_reflectance_from_orbit_with_noise_saturation_and_bad_bands(tmp_path):
    camera = table(
        tmp_path,
        "wavelength,width,radiance_gain,radiance_offset,noise,saturation,bad\n"
        "450,10,0.05,-5,0,,\n450,10,0.05,-5,20,,\n870,10,0.05,0,0,1500,\n600,10,0,0,,,\n700,10,1,0,,,1\n",
    )
    scene = open_scene(leaves(tmp_path, np.arange(400.0, 2400, 10)), sensor=camera)
    counts = scene.read()
    # Dark leaves in the blue: the air sends about 0.1 of 2,050 W/m²/µm over pi, from a sun 60 degrees up.
    assert 45 < 0.05 * counts[..., 0].mean() - 5 < 85
    assert np.std(counts[..., 1] - counts[..., 0]) == pytest.approx(20, rel=0.1)
    assert counts[..., 2].max() == 1500
    assert [band.used for band in scene.bands] == [True, True, True, False, False]
    np.testing.assert_allclose(scene.with_bands([1]).read(np.s_[5:9, 3:7]), counts[5:9, 3:7, [1]], rtol=1e-6)


def test_radiance_gains_are_refused_for_a_scene_of_radiance(tmp_path):
    pines = load_indian_pines()
    path = write_raster(tmp_path / "a.tif", pines.cube[:20, :20], wavelengths=pines.wavelengths)
    with pytest.raises(OrbayesError, match="looks like radiance"):
        open_scene(
            path, sensor=table(tmp_path, "wavelength,width,radiance_gain,radiance_offset\n700,30,0.1,0")
        )


def test_narrow_bands_are_interpolated_and_get_detail_that_tells_nothing(tmp_path):
    broad, narrow = np.arange(450.0, 900, 40), np.arange(500, 800, 5)
    path = write_raster(
        tmp_path / "a.tif", np.tile(broad, (64, 64, 1)) + np.arange(64)[:, None] / 64, wavelengths=broad
    )
    camera = table(tmp_path, "wavelength,width,gain,offset\n" + "".join(f"{at},5,1,0\n" for at in narrow))
    counts = open_scene(path, sensor=camera).read().reshape(-1, len(narrow))
    np.testing.assert_allclose(counts.mean(axis=0), narrow, rtol=0.005)  # a staircase would be 4% off
    between = narrow % 40 == 30
    assert (counts.std(axis=0) / narrow)[between].min() > 0.01
