"""Raw captures and swaths as maps for a GIS."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from pyproj import Transformer

from orbayes.flight import Capture, classify, write_product, write_raw
from orbayes.ground.scenes import open_scene
from tests.captures import write_envi
from tests.ground.maps.fields import SPECTRA, answer, field_model, orbayes, read_tif, refusal, save_tif
from tests.navigation import ANTIMERIDIAN, POLAR, SLEWING, TLE
from tests.needs import need_program

SHAPE = 96, 68
SLEWING, POLAR, ANTIMERIDIAN = (
    replace(flight, shape=SHAPE, frame_rate=2.2) for flight in (SLEWING, POLAR, ANTIMERIDIAN)
)
each_flight = pytest.mark.parametrize("flight", [SLEWING, POLAR, ANTIMERIDIAN], ids=["slew", "pole", "180"])
LAKE = (20, 70), (10, 50)
TRUTH = np.zeros(SHAPE, int)
TRUTH[20:70, 10:50], TRUTH[80:] = 2, 1
CUBE = (SPECTRA[TRUTH] + np.random.default_rng(0).normal(0, 20, (*SHAPE, 4))).astype(np.uint16)


def capture(flight, navigated=True, **options):
    write_envi(Path("raw.bil"), CUBE, extra=flight.header)
    if navigated:
        Path("raw.nav").write_text(flight.navigation)
    write_product(field_model(), Capture.open("raw.hdr"), "raw.orbp", overwrite=True, **options)
    return classify(field_model(), CUBE)


def values_at(path, longitudes, latitudes):
    with rasterio.open(path) as dataset:
        x, y = Transformer.from_crs(4326, dataset.crs, always_xy=True).transform(longitudes, latitudes)
        x = dataset.bounds.left + (x - dataset.bounds.left) % 360 if dataset.crs.is_geographic else x
        columns, rows = ~dataset.transform @ (x, y)
        return dataset.read(1)[rows.astype(int), columns.astype(int)]


@pytest.mark.parametrize(
    ("flight", "crs", "code"),
    [
        (SLEWING, "auto", 32660),
        (POLAR, "auto", 6931),
        (ANTIMERIDIAN, "EPSG:32601", 32601),
        (ANTIMERIDIAN, "4326", 4326),
    ],
)
@pytest.mark.parametrize("command", ["decode raw.orbp", "classify model.orb raw.hdr"])
def test_each_pixel_lies_in_the_projected_map_where_pyorbital_sees_it(desk, flight, crs, code, command):
    found = capture(flight)
    told = answer(f"{command} --out m.tif --novelty n.tif --crs {crs}")
    assert (values_at("m.tif", *flight.centres) == found.labels + 1).mean() > 0.999
    # The novelty is noise, so it tells each pixel from its neighbours.
    orbayes(f"{command} --out plain.tif --novelty plain_n.tif")
    assert (values_at("n.tif", *flight.centres) == read_tif("plain_n.tif")).mean() > 0.99
    lake = flight.hectares(*LAKE) * (found.labels == 2).sum() / 2000
    assert told["hectares"]["3"] == pytest.approx(lake, rel=0.002)
    assert sum(told["hectares"].values()) == pytest.approx(flight.hectares((0, 96), (0, 68)), rel=0.002)
    with rasterio.open("m.tif") as dataset:
        assert (dataset.crs.to_epsg(), dataset.tags(1)["CLASS_3"]) == (code, "water")
        assert dataset.colormap(1)[3][:3] == (0x75, 0x70, 0xB3)
        if dataset.crs.is_projected:
            cell = abs(dataset.transform.determinant) / 1e4
            assert (dataset.read(1) == 3).sum() * cell == pytest.approx(lake, rel=0.01)
            assert (dataset.read(1) > 0).sum() * cell == pytest.approx(
                sum(told["hectares"].values()), rel=0.01
            )


@each_flight
def test_polygons_outline_each_class_with_its_area(desk, flight):
    labels = capture(flight).labels
    told = answer("decode raw.orbp --out m.npy --polygons m.gpkg")
    meta, _, shapes, (ids, names, pixels, hectares) = pyogrio.raw.read("m.gpkg")
    shapes = shapely.from_wkb(shapes)
    assert shapely.is_valid(shapes).all()
    x, y = Transformer.from_crs(4326, meta["crs"], always_xy=True).transform(*flight.centres)
    for index, name in enumerate(("forest", "maize", "water")):
        own = ids == index + 1
        assert (set(names[own]), pixels[own].sum()) == ({name}, (labels == index).sum())
        assert hectares[own].sum() == pytest.approx(told["hectares"][str(index + 1)], rel=0.002)
        np.testing.assert_array_equal(
            shapely.contains_xy(shapely.union_all(shapes[own]), x, y), labels == index
        )


@pytest.mark.parametrize("pitch", [(0, 0, -35), (0, 5, -25, -20)], ids=["back", "back and forth"])
def test_ground_that_a_slew_passes_again_counts_once_as_it_was_first_seen(desk, pitch):
    flight = replace(ANTIMERIDIAN, roll=10, pitch=pitch, yaw=7)
    labels = capture(flight).labels
    to_plane = Transformer.from_crs(4326, "+proj=laea +lon_0=180 +lat_0=16", always_xy=True).transform
    corners = np.dstack(to_plane(*flight.seen(np.arange(97) - 0.5, np.arange(69) - 0.5)))
    rings = np.stack([corners[:-1, :-1], corners[:-1, 1:], corners[1:, 1:], corners[1:, :-1]], axis=2)
    pixels, seen, expected = shapely.make_valid(shapely.polygons(rings)), shapely.Polygon(), np.zeros(3)
    for row, own in zip(pixels, labels, strict=True):
        for label in np.unique(own):
            before, seen = seen.area, shapely.union_all([seen, *row[own == label]])
            expected[label] += (seen.area - before) / 1e4
    assert shapely.area(pixels).sum() > 1.2 * seen.area

    decoded = answer("decode raw.orbp --out m.tif --crs auto --polygons m.gpkg")["hectares"]
    classified = answer("classify model.orb raw.hdr --out plain.tif")["hectares"]
    _, _, shapes, (ids, _, _, outlined) = pyogrio.raw.read("m.gpkg")
    with rasterio.open("m.tif") as dataset:
        projected = np.bincount(dataset.read(1).ravel())[1:] * abs(dataset.transform.determinant) / 1e4
    for found in (decoded.values(), classified.values(), np.bincount(ids, outlined)[1:], projected):
        assert list(found) == pytest.approx(expected, rel=0.01)
    shapes = shapely.from_wkb(shapes)
    assert shapely.union_all(shapes).area == pytest.approx(shapely.area(shapes).sum())


def test_change_between_raw_captures_has_hectares(desk):
    capture(SLEWING)
    Path("raw.orbp").rename("before.orbp")
    write_envi(
        Path("raw.bil"),
        np.where(TRUTH[..., None] == 2, SPECTRA[0], CUBE).astype(np.uint16),
        extra=SLEWING.header,
    )
    write_product(field_model(), Capture.open("raw.hdr"), "after.orbp")
    drained = answer("change before.orbp after.orbp --out change.tif")["transitions"][0]
    assert drained["hectares"] == pytest.approx(SLEWING.hectares(*LAKE), rel=0.01)


def test_gdals_own_programs_read_the_map_and_the_polygons(desk):
    capture(SLEWING)
    orbayes("decode raw.orbp --out m.tif --crs auto --polygons m.gpkg")
    raster = json.loads(subprocess.check_output([need_program("gdalinfo"), "-json", "m.tif"]))
    assert raster["bands"][0]["categories"][1:] == ["forest", "maize", "water"]
    assert "UTM zone 60N" in raster["coordinateSystem"]["wkt"]
    vector = subprocess.run([need_program("ogrinfo"), "-al", "m.gpkg"], capture_output=True, text=True)
    assert ("class (String) = water" in vector.stdout, vector.stderr) == (True, "")


def test_a_swath_with_a_gap_in_its_places_is_projected(desk):
    x, y = (degrees.copy() for degrees in SLEWING.centres)
    x[5, 5] = y[5, 5] = -9999
    with h5py.File("emit.nc", "w") as file:
        file["reflectance"], file["location/lon"], file["location/lat"] = CUBE, x, y
    told = answer("classify model.orb emit.nc --out m.tif --crs auto --polygons m.gpkg")
    assert (values_at("m.tif", *SLEWING.centres) == TRUTH + 1).mean() > 0.99
    assert sum(told["hectares"].values()) == pytest.approx(SLEWING.hectares((0, 96), (0, 68)), rel=0.002)
    assert pyogrio.raw.read("m.gpkg")[3][2].sum() == TRUTH.size


def test_navigation_that_is_made_later_places_a_product_that_had_none(desk):
    found = capture(SLEWING, navigated=False)
    assert "not georeferenced" in orbayes("decode raw.orbp --out plain.tif").stdout
    assert "navigation or `geo points`" in refusal("decode raw.orbp --out m.tif --crs auto")
    Path("sat.tle").write_text(f"SAT\n{TLE}\n")
    orbayes(
        "navigate raw.hdr --tle sat.tle --frame-rate 2.2 --roll 20 --pitch 12:-12 --yaw 7 --out later.nav"
    )
    orbayes("decode raw.orbp --out m.tif --crs auto --navigation later.nav")
    assert (values_at("m.tif", *SLEWING.centres) == found.labels + 1).mean() > 0.999


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--rows 9", 2, "--start"),
        ("--rows 9 --start noon", 1, "no time"),
        ("--rows 9 --start 2031-01-01", 1, "nearer to its epoch"),
        ("--rows 9 --start 2025-01-01 --roll 80", 1, "past the Earth"),
        ("--rows 9 --start 2025-01-01 --pitch 1,5", 2, "no angle"),
    ],
)
def test_navigate_refuses_with_a_cause(desk, options, status, cause):
    Path("sat.tle").write_text(TLE)
    assert cause in orbayes(f"navigate --tle sat.tle --frame-rate 22 --out a.nav {options}", status).stderr
    assert not Path("a.nav").exists()


def test_bad_navigation_stops_no_map(desk):
    Path("raw.nav").write_bytes(b"\xff\xfe")
    capture(SLEWING, navigated=False)
    assert "raw.nav is not UTF-8" in Capture.open("raw.hdr").warnings[0]
    assert "navigation is not used" in orbayes("classify model.orb raw.hdr --out m.tif").stderr
    assert answer("decode raw.orbp --out d.tif")["hectares"] is None


def test_a_coarse_map_still_gives_the_areas_of_the_exact_one(desk):
    capture(SLEWING)
    exact = answer("decode raw.orbp --out a.tif")
    sizes = exact["section_bytes"]
    capture(SLEWING, downlink=sizes["header"] + sizes["places"] + sizes["map"] - 70)
    coarse = answer("decode raw.orbp --out b.tif")
    assert coarse["map_scale"] > 1
    assert coarse["hectares"] == pytest.approx(exact["hectares"], rel=0.01)


def test_a_projected_scene_goes_into_another_projection_and_folders_take_polygons(desk):
    line = "classify model.orb scene.tif --out maps --polygons maps --probabilities maps --crs EPSG:3035"
    assert sum(answer(line)["scenes"]["scene"]["hectares"].values()) == pytest.approx(40 * 50 * 0.09)
    orbayes("classify model.orb scene.tif --out same.tif --crs auto")
    rows, columns = np.indices((40, 50)) + 0.5
    degrees = Transformer.from_crs(32633, 4326, always_xy=True).transform(
        400_000 + 30 * columns, 5_800_000 - 30 * rows
    )
    assert (values_at("maps/scene.tif", *degrees) == read_tif("same.tif")).mean() > 0.97
    assert read_tif("maps/scene.probabilities.tif").shape == (*read_tif("maps/scene.tif").shape, 3)
    assert pyogrio.read_info("maps/scene.gpkg")["crs"] == "EPSG:3035"
    assert answer(line)["skipped"] == 1
    assert "other options" in refusal(line.replace("3035", "3857"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--out m.tif --crs EPSG:1", "no known map projection"),
        ("--out m.tif --crs EPSG:4978", "no known map projection"),
        ("--out m.tif --crs EPSG:4326", "around a pole"),
        ("--out m.npy --crs auto", "no room for a projection"),
        ("--out m.tif --polygons m.shp", "End m.shp in .gpkg"),
        ("--out m.tif --navigation absent.nav", "absent.nav"),
    ],
)
def test_what_cannot_be_projected_is_refused_and_leaves_nothing(desk, options, cause):
    capture(POLAR)
    before = set(Path().iterdir())
    assert cause in refusal(f"decode raw.orbp {options}")
    assert set(Path().iterdir()) == before


def test_a_fetched_window_lies_where_it_did_in_its_capture(desk):
    capture(SLEWING)
    write_raw(Capture.open("raw.hdr"), "part.ccsds123", rows=(30, 50), columns=(40, 60))
    orbayes("decode part.ccsds123 --out cube.tif")
    x, y = (degrees[30:50, 40:60] for degrees in SLEWING.centres)
    for name in ("part.ccsds123", "cube.tif"):
        with open_scene(name) as part:
            np.testing.assert_allclose(
                part.grid.locate(x, y, None), np.indices((20, 20))[::-1] + 0.5, atol=0.1
            )
            assert part.sun_elevation == Capture.open("raw.hdr").sun_elevation


@pytest.mark.parametrize("flight", [POLAR, ANTIMERIDIAN], ids=["pole", "180"])
def test_a_global_map_labels_a_raw_capture_and_scores_its_map(desk, flight):
    capture(flight)
    world = (np.indices((1800, 3600)) // [[[3]], [[4 if flight is not POLAR else 600]]]).sum(axis=0) % 3 + 1
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.1, 0, -180, 0, -0.1, 90)}
    save_tif("world.tif", world.astype(np.uint8), place)
    x, y = flight.centres
    expected = world[((90 - y) * 10).astype(int), ((x + 180) * 10).astype(int) % 3600]
    write_envi(Path("raw.bil"), SPECTRA[expected - 1].astype(np.uint16), extra=flight.header)
    orbayes("classify model.orb raw.hdr --out m.tif --smooth none")
    scores = answer("evaluate m.tif --labels world.tif")
    assert sum(entry["hectares"] for entry in scores["classes"]) == pytest.approx(
        flight.hectares((0, 96), (0, 68)), rel=0.002
    )
    assert (scores["pixels"], scores["accuracy"]) == (expected.size, pytest.approx(1, abs=0.01))


def test_a_polygon_far_larger_than_the_capture_labels_the_pixels_that_it_covers(desk):
    capture(SLEWING)
    x, y = SLEWING.centres
    halves = [shapely.Polygon([(164, 55.7), (179.9, 60.5), (170, north)]) for north in (80, 30)]
    write = {"geometry_type": "Polygon", "crs": "EPSG:4326"}
    pyogrio.raw.write("l.gpkg", shapely.to_wkb(halves), [np.array([1, 2])], ["class"], **write)
    expected = [shapely.contains_xy(half, x, y).sum() for half in halves]
    assert min(expected) > 1000
    found = answer("train raw.hdr --labels l.gpkg --dry-run")
    assert [
        entry["training"] + entry["validation"] + entry["lost"] for entry in found["classes"]
    ] == pytest.approx(expected, abs=3)
