import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from orbayes.flight import Capture, Model, Smoothing, classify
from orbayes.ground import SceneOptions, load_training_set, starter_recipe, starter_training_set, train
from orbayes.ground.commands import main
from orbayes.ground.dataset.simulated import with_weather
from orbayes.ground.dataset.training_set import count_labels
from orbayes.ground.scenes.options import LabelOptions
from orbayes.ground.simulation.atmosphere import Sky, light_of
from orbayes.ground.simulation.spectrum import responses
from orbayes.ground.training.recipe import quick_recipe
from orbayes.ground.training.stages.patches import labelled_features
from orbayes.hil import read_scenario, run_scenario
from orbayes.shared.errors import OrbayesError
from rigs.real_tasks import SENTINEL_2
from tests.ground.scenes.files import write_raster
from tests.needs import ROOT

BANDS = {485: 70, 560: 80, 660: 60, 835: 140, 1650: 200, 2210: 270}
CAMERA = "wavelength,width,gain,offset\n" + "".join(f"{at},{width},0.0001,0\n" for at, width in BANDS.items())
LIBRARY = "class,450,550,650,850\nlawn,0.03,0.09,0.04,0.5\nsand,0.2,0.3,0.38,0.42\n"


def written(path, text):
    path.write_text(text)
    return path


def orbayes(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def means(training_set):
    (tile,) = training_set.tiles
    return {
        c.name: tile.cube[tile.training == i].mean(axis=0)
        for i, c in enumerate(training_set.description.classes)
    }


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("starter")
    recipe = starter_recipe().changed(effort=0.25, student=False)
    return train(
        starter_training_set(written(folder / "camera.csv", CAMERA)), folder / "run", recipe, progress=False
    )


def test_a_starter_model_maps_a_real_scene(starter, reference_data):
    real, model = np.load(reference_data / "captures/clouds_landsat5.npz"), Model.load(starter.sparse)
    names = [(each.id, each.name) for each in model.description.classes]
    assert names == [(1, "cloud"), (2, "shadow"), (3, "water"), (4, "land"), (5, "snow")]
    assert (classify(model, real["cube"]).labels == np.array([9, 1, 2, 4, 3, 0])[real["labels"]]).mean() > 0.8


def test_a_starter_model_takes_most_measured_sands_and_pale_minerals_for_land(starter, reference_data):
    library, model = np.load(reference_data / "library_usgs.npz"), Model.load(starter.sparse)
    soils = np.array([np.interp(list(BANDS), library["nm"], x) for x in library["x"][library["y"] == 1]])
    sands = soils[(soils[:, 2] > 0.3) & (soils[:, 2] > 1.5 * soils[:, 0])]
    light = light_of(Sky(np.array([20, 45, 70])), responses(model.description.bands))
    cube = 1e4 * (light.path + light.gain * sands[:, None])
    assert (classify(model, cube, smoothing=Smoothing("none")).labels == 3).mean() > 0.65


def test_a_starter_leaves_out_the_band_at_the_edge_of_a_spectrometers_calibration(tmp_path):
    gains = {400: 0, 403: 1e-4, 406: 1e-4, 409: 0, 412: 1e-4, 800: 1e-4, 900: 0}
    rows = "".join(f"{at},5,{gain},0\n" for at, gain in gains.items())
    made = starter_training_set(written(tmp_path / "camera.csv", "wavelength,width,gain,offset\n" + rows))
    assert [band.wavelength for band in made.description.bands if band.used] == [406, 412, 800]


def test_the_report_of_simulated_pixels_forecasts_nothing(starter):
    assert "are no forecast" in (starter.folder / "report.html").read_text()
    assert starter.metrics["models"]["sparse"]["after_smoothing"] is None


def test_a_simulated_capture_has_the_weather_asked_for_and_a_starter_model_maps_it(starter, tmp_path):
    camera = starter.folder.parent / "camera.csv"
    arguments = ("simulate", "--sensor", camera, "--out", tmp_path / "a.hdr", "--size", 90, 70, "--snow", 0.2)
    assert json.loads(orbayes(*arguments, "--cloud", 0.4, "--json").stdout)["truth"].endswith("a-truth.npy")
    truth, capture = np.load(tmp_path / "a-truth.npy"), Capture.open(tmp_path / "a.hdr")
    assert (truth.shape, set(truth.flat), capture.sun_elevation) == ((90, 70), {1, 2, 3, 4, 5}, 50)
    assert (truth == 1).mean() == pytest.approx(0.4, abs=0.08)
    assert (classify(Model.load(starter.sparse), capture).labels + 1 == truth).mean() > 0.8
    assert "--overwrite" in orbayes(*arguments).output


def test_a_capture_of_a_scene_shows_its_ground_between_the_clouds(tmp_path):
    ground = np.random.default_rng(0).uniform(0.1, 0.4, (40, 40, 1)) * np.ones(len(BANDS))
    scene = write_raster(tmp_path / "scene.tif", ground, wavelengths=list(BANDS))
    options = ("--sensor", written(tmp_path / "camera.csv", "wavelength,width,gain,offset\n835,40,1e-4,0"))
    assert (
        orbayes("simulate", scene, *options, "--out", tmp_path / "a.hdr", "--sun", 60, "--haze", 0).exit_code
        == 0
    )
    counts, truth = np.fromfile(tmp_path / "a.bip", "<u2").reshape(40, 40), np.load(tmp_path / "a-truth.npy")
    np.testing.assert_allclose(counts[truth == 0], 1e4 * ground[truth == 0, 3], atol=40)
    assert counts[truth == 2].mean() < 0.6 * counts[truth == 0].mean() < 0.6 * counts[truth == 1].mean()


def test_a_starter_needs_a_camera_whose_gains_can_be_reflectance(tmp_path):
    assert "--starter and --sensor" in orbayes("train", "--starter", "--dry-run").output
    with pytest.raises(OrbayesError, match=r"cannot agree.*radiance_gain"):
        starter_training_set(written(tmp_path / "camera.csv", CAMERA.replace("0.0001", "0.05")))


def test_weather_adds_cloud_and_shadow_after_the_users_classes(tmp_path):
    labels = np.kron([[3, 7], [7, 3]], np.ones((25, 25), np.uint8))
    spectra = np.where(
        labels[..., None] == 3, [0.03, 0.07, 0.04, 0.4, 0.2, 0.1], [0.1, 0.15, 0.2, 0.25, 0.3, 0.3]
    )
    cube = spectra * np.random.default_rng(0).uniform(0.9, 1.1, spectra.shape)
    plain = load_training_set(write_raster(tmp_path / "a.tif", cube, wavelengths=list(BANDS)), labels)
    cloudy = with_weather(plain)
    assert [(each.id, each.name) for each in cloudy.description.classes[2:]] == [(8, "cloud"), (9, "shadow")]
    assert (np.array(count_labels(cloudy.tiles, 4))[:, :2] == count_labels(plain.tiles, 2)).all()
    cloud, shadow = (
        np.vstack([tile.cube[tile.training == index] for tile in cloudy.tiles]) for index in (2, 3)
    )
    assert cloud[:, 0].mean() > 0.3
    assert shadow[:, 3].mean() < 0.15


def test_weather_over_a_clear_date_teaches_the_real_cloud_of_others(reference_data, tmp_path):
    overcast, veiled, taught, clear, _ = np.load(reference_data / "slovenia_s2/REFERENCE_SCENES.npy")
    labels = np.load(reference_data / "slovenia_s2/LULC.npy")[..., 0]
    scene = write_raster(tmp_path / "a.tif", taught, wavelengths=list(SENTINEL_2.values()))
    cloudy = with_weather(load_training_set(scene, labels * (labels > 1)))
    recipe = quick_recipe().changed(student=False, context="never")
    model = Model.load(train(cloudy, tmp_path / "run", recipe, report=False, progress=False).sparse)
    shares = [(classify(model, cube).labels == 4).mean() for cube in (overcast, veiled, clear)]
    np.testing.assert_array_less([0.85, 0.5, shares[2]], [*shares[:2], 0.03])


def test_a_point_that_may_mark_thousands_beside_decimal_commas_is_refused(tmp_path):
    text = "wavelength;width;gain;offset;saturation\n490;30;0,0001;0;4.095\n"
    with pytest.raises(OrbayesError, match=r"4\.095.*thousands"):
        starter_training_set(written(tmp_path / "camera.csv", text))


@pytest.mark.parametrize(
    "text", [LIBRARY, "Field day\n\nClass;0,45;5,5E-01;0,65;0,85 um\nsand;20;30;38;42\n;;;;\nlawn;3;9;4;50\n"]
)
def test_one_spectrum_is_enough_for_a_class(text, tmp_path):
    loaded = load_training_set(written(tmp_path / "library.csv", text))
    assert [band.wavelength for band in loaded.description.bands] == [450, 550, 650, 850]
    lawn, sand = (each * loaded.description.bands[0].gain for each in means(loaded).values())
    assert lawn[3] > 5 * lawn[2]
    np.testing.assert_allclose(sand, 0.87 * np.array([0.2, 0.3, 0.38, 0.42]), rtol=0.1)  # more often shaded


def test_a_class_that_is_named_like_a_summary_is_kept_where_it_cannot_be_one(tmp_path):
    rows = "class,450,550\naverage,3,9\ngood,20,30\n"
    for text in (rows, rows + "average,4,8\n"):
        loaded = load_training_set(written(tmp_path / "library.csv", text))
        assert [each.name for each in loaded.description.classes] == ["average", "good"]


def test_an_envi_library_takes_its_classes_from_its_names(reference_data):
    options = LabelOptions(merge={"pond": ["water"], "none": ["zinc"]})
    found = means(
        load_training_set(reference_data / "formats/envi_enmapbox/library_berlin.sli", label_options=options)
    )
    assert {"asphalt", "deciduous tree", "pond"} <= found.keys()
    assert "zinc" not in found
    assert found["pond"][80] < found["asphalt"][80] < found["deciduous tree"][80]


def test_a_library_joins_the_classes_of_scenes_in_their_bands_and_units(tmp_path):
    labels = np.kron([[1, 2], [2, 1]], np.ones((15, 15), np.uint8))
    cube = np.where(labels[..., None] == 1, [300, 400, 3000], [1500, 2000, 2500]) + np.arange(30)[:, None]
    scene = write_raster(tmp_path / "a.tif", cube.astype(np.uint16), wavelengths=[450, 650, 850], scale=1e-4)
    loaded = load_training_set([scene, written(tmp_path / "b.csv", LIBRARY.replace("lawn", "1"))], labels)
    assert [(each.id, each.name) for each in loaded.description.classes][2:] == [(3, "sand")]
    tile = loaded.tiles[-1]
    np.testing.assert_allclose(tile.cube[tile.training == 2].mean(axis=0), [1500, 2850, 3150], rtol=0.25)


def test_a_library_is_seen_from_orbit_by_a_camera(tmp_path):
    options = SceneOptions(sensor=written(tmp_path / "camera.csv", CAMERA))
    loaded = load_training_set(written(tmp_path / "library.csv", LIBRARY), scene_options=options)
    assert [band.used for band in loaded.description.bands] == [True] * 4 + [False] * 2
    assert 800 < means(loaded)["lawn"][0] < 1400  # mostly the light of the air


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LIBRARY + ",0.1,0.1,0.1,0.1", "line 4: class is ''"),
        (LIBRARY + "mud,0.1,dark,0.1,0.1", "not a number"),
        (LIBRARY + "Total,0.23,0.39,0.42,0.92\n,,,,", "line 4 starts with 'Total', so it seems to sum up"),
        (LIBRARY + "Mean (n=2),0.1,0.2,0.2,0.5", "line 4 starts with 'Mean"),
        (LIBRARY + "Measured in May", "line 4: .* has no spectrum"),
        (LIBRARY.replace("sand", "lawn"), "name 1 class"),
        ("class,9000,9500\na,0.1,0.2\nb,0.2,0.1", "350 to 2,500 nm"),
    ],
)
def test_a_wrong_library_is_refused(text, cause, tmp_path):
    with pytest.raises(OrbayesError, match=cause):
        load_training_set(written(tmp_path / "library.csv", text))


def test_the_first_day_scenario_passes(starter, tmp_path):
    shutil.copytree(starter.folder, tmp_path / "starter")
    orbayes(
        "simulate",
        "--sensor",
        starter.folder.parent / "camera.csv",
        "--out",
        tmp_path / "first.hdr",
        "--size",
        64,
        64,
    )
    scenario = read_scenario(shutil.copy(ROOT / "examples/scenarios/first-day.toml", tmp_path))
    assert run_scenario(scenario, tmp_path / "out").passed


def test_a_sample_by_the_same_seed_has_every_class_of_a_starter(starter):
    tiles = starter_training_set(starter.folder.parent / "camera.csv", seed=3).tiles
    sampled = np.bincount(labelled_features(tiles, lambda cube: cube, seed=3, most=8000)[1], minlength=5)
    np.testing.assert_allclose(
        sampled[:4] / 8000, count_labels(tiles, 5)[0][:4] / tiles[0].training.size, atol=0.03
    )
