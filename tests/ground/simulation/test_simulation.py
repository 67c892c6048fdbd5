"""The simulator, against direct runs of 6S, measured spectra and closed forms."""

import numpy as np
import pytest

from orbayes.ground import load_indian_pines
from orbayes.ground.simulation import camera, surfaces
from orbayes.ground.simulation.atmosphere import AEROSOLS, Sky, light_of
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import NANOMETRES, responses
from orbayes.ground.simulation.weather import Weather, under
from orbayes.shared import Band
from tests.needs import ROOT

PINES = load_indian_pines()
BANDS = [Band(wavelength) for wavelength in PINES.wavelengths]
JUNE = 0.969  # the sun's light then, over its mean


@pytest.mark.parametrize("column", range(1, 29, 2))
def test_the_table_gives_what_6s_does_for_skies_that_are_not_in_it(column):
    path = ROOT / "benchmarks/accuracy/skies.csv"
    zenith, aerosol, depth, water = path.read_text().split(",", 30)[column].split()[1].split("/")
    expected = np.loadtxt(path, delimiter=",", skiprows=1)[:, column : column + 2].T
    sky = Sky(90 - float(zenith), AEROSOLS.index(aerosol), float(depth), float(water))
    light = light_of(sky, responses(BANDS))
    for found, wanted, error in zip((light.path, light.gain), expected, (0.08, 0.02), strict=True):
        assert np.median(np.abs(JUNE * (found * light.sun)[0, :100] / wanted[:100] - 1)) < error


def test_every_band_is_as_wide_as_it_says():
    weights = responses([Band(800, width) for width in (10, 30, 200)])
    np.testing.assert_allclose(2.5 * (weights > 0.499 * weights.max(axis=0)).sum(axis=0), [12.5, 32.5, 202.5])


def test_vapour_hides_the_ground_in_a_cirrus_band():
    """Sentinel-2 reads about 0.001 there over clear land, and a Gaussian response 0.005."""
    light = light_of(Sky(), responses([Band(1374, 31)]))
    assert light.path + 0.3 * light.gain < 0.003


def test_a_cloud_that_does_not_absorb_reflects_as_the_closed_form_says():
    reflected, passed = surfaces.cloud(50, np.random.default_rng(0), (10, 10))
    green = np.searchsorted(NANOMETRES, 500)
    np.testing.assert_allclose(reflected[:, green] + passed[:, green], 1, atol=1e-3)
    assert set(reflected[:, green].round(2)) == {round(7.5 * b / (1 + 7.5 * b), 2) for b in (0.15, 0.24)}


def test_some_modelled_snow_is_like_each_measured_one(reference_data):
    library = np.load(reference_data / "library_usgs.npz")
    measured = library["x"][(library["y"] == 3) & (library["x"][:, 20] > 0.6) & (library["x"][:, 260] < 0.2)]
    modelled = surfaces.snow(2000, np.random.default_rng(0))[:, ::2]
    assert len(measured) > 1
    assert max(np.abs(modelled - each).mean(axis=1).min() for each in measured) < 0.04


def test_indian_pines_is_found_to_be_radiance_above_1000_counts_at_50_counts_a_unit():
    found = Radiometry.of(PINES.cube.reshape(-1, 200), BANDS)
    assert (found.quantity, found.zero[0]) == ("radiance", pytest.approx(1000, abs=15))
    np.testing.assert_allclose(found.white / light_of(Sky(), responses(BANDS)).sun[0], 50, rtol=0.15)


@pytest.mark.parametrize(
    ("file", "key", "quantity"),
    [("flood_spain_s2", "cube", "top reflectance"), ("idtrees_neon", "cubes", "surface reflectance")],
)
def test_real_reflectance_is_found_to_be_that(reference_data, file, key, quantity):
    stored = np.load(reference_data / f"captures/{file}.npz")
    found = Radiometry.of(stored[key].reshape(-1, len(stored["nm"]))[::20], [Band(at) for at in stored["nm"]])
    assert (found.quantity, found.white[0], found.zero[0]) == (quantity, 10_000, 0)


@pytest.mark.parametrize("seed", range(3))
def test_dark_water_is_not_taken_for_the_zero_of_reflectance(reference_data, seed):
    stored = np.load(reference_data / "captures/coast_seasons.npz")
    spectra = np.random.default_rng(seed).choice(stored["x"][np.isin(stored["capture"], (19, 20, 21))], 9000)
    assert not Radiometry.of(spectra, [Band(at) for at in stored["nm"]]).zero.any()


def test_weather_changes_only_what_it_covers_and_its_shadows_lie_where_they_should():
    cube = PINES.cube[:60, :70].astype(np.float32)
    sight = under(Weather(cloud=0.3, shadow_at=(5, 0)), cube, Radiometry.of(cube.reshape(-1, 200), BANDS))
    clear = ~sight.cloud & ~sight.shadow
    np.testing.assert_allclose(sight.cube[clear], cube[clear], rtol=1e-4)
    assert sight.cloud.mean() == pytest.approx(0.3, abs=0.05)
    np.testing.assert_array_equal(sight.shadow[5:], sight.cloud[:-5] & ~sight.cloud[5:])
    assert (sight.cube[sight.cloud, 10] > cube[sight.cloud, 10]).all()
    assert (sight.cube[sight.shadow, 45] < cube[sight.shadow, 45]).all()


def test_the_camera_shifts_a_slope_adds_the_stated_noise_and_saturates():
    nanometres = np.array([500.0, 400, 600, 700])
    signal = np.broadcast_to(2 * nanometres, (100, 100, 4))
    np.testing.assert_allclose(
        camera.shifted(signal, nanometres, 5)[0, 0], [1010, 810, 1210, 1400], rtol=1e-6
    )
    np.testing.assert_allclose(camera.noisier(signal, 0.02).std(axis=(0, 1)), 0.04 * nanometres, rtol=0.05)
    np.testing.assert_array_equal(camera.exposed(signal, 2, saturation=2500)[0, 0], [2000, 1600, 2400, 2500])
