import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint

from orbayes.flight import NO_DATA, UNKNOWN, classify
from orbayes.ground.labels import open_labels
from orbayes.ground.maps.reading import open_layer, open_map, read_labels
from orbayes.ground.maps.record import pixel_values
from orbayes.ground.scenes import Grid
from orbayes.shared import LandClass
from tests.ground.maps.fields import (
    COLOURS,
    NAMES,
    PLACE,
    answer,
    landscape,
    orbayes,
    read_tif,
    refusal,
    save_model,
    save_tif,
)
from tests.ground.scenes.files import write_raster
from tests.needs import need_program

AWKWARD_IDS = [(0, 1, 2), (0, 254, 255), (111, 312, 523), (-5, 0, 7), (-(2**31), 70_000, 2**31 - 1)]


def gdalinfo(path):
    run = subprocess.run([need_program("gdalinfo"), "-json", path], capture_output=True, check=True)
    return json.loads(run.stdout)


def test_gdal_reads_place_tiles_no_data_colours_and_names(desk):
    names = ("<script>", "=1+1", "Wald & Wiese, früh")
    save_model(Path("odd.orb"), ids=(2, 3, 7), names=names)
    orbayes("classify odd.orb scene.tif --out m.tif --probabilities p.tif")
    info = gdalinfo("m.tif")
    band = info["bands"][0]
    assert info["geoTransform"] == list(PLACE["transform"].to_gdal())
    assert 'ID["EPSG",32633]' in info["coordinateSystem"]["wkt"]
    assert info["metadata"]["IMAGE_STRUCTURE"]["COMPRESSION"] == "DEFLATE"
    assert (band["block"], band["noDataValue"], band["colorInterpretation"]) == ([256, 256], 0, "Palette")
    for value, name, colour in zip((2, 3, 7), names, COLOURS, strict=True):
        assert band["categories"][value] == name
        assert band["colorTable"]["entries"][value] == [*bytes.fromhex(colour[1:]), 255]
    assert tuple(band["description"] for band in gdalinfo("p.tif")["bands"]) == names


def test_gdal_reads_names_and_colours_of_negative_ids_from_the_attribute_table(desk):
    save_model(Path("signed.orb"), ids=(-5, 0, 7))
    orbayes("classify signed.orb scene.tif --out m.tif")
    info = gdalinfo("m.tif")
    table = info.get("rat") or info["bands"][0]["rat"]
    assert table["row"][0]["f"] == [-5, "forest", 0x1B, 0x9E, 0x77]


@pytest.mark.parametrize("ids", AWKWARD_IDS)
@pytest.mark.parametrize(("suffix", "read"), [("npy", np.load), ("tif", read_tif)])
def test_any_class_ids_stay_apart_from_no_data_and_unknown(desk, ids, suffix, read):
    model = save_model(Path("ids.orb"), ids=ids)
    cube = desk[1].astype(np.float32)
    cube[0], cube[1] = np.nan, 1600
    np.save("odd.npy", cube)
    orbayes(f"classify ids.orb odd.npy --out m.{suffix} --false-alarm-rate 0.001")
    expected = classify(model, cube, unknown_above=model.novelty_threshold(0.001)).labels
    assert (expected[:2].T == [NO_DATA, UNKNOWN]).all()
    classed = expected < 3
    assert (read(f"m.{suffix}")[classed] == np.array(ids)[expected[classed]]).all()
    stored = open_map(Path(f"m.{suffix}"))
    assert tuple(entry.id for entry in stored.record.classes) == ids
    assert (read_labels(stored, dict(zip(ids, range(3), strict=True))) == expected).all()


@given(st.sets(st.integers(-300, 300) | st.integers(-(2**31), 2**31 - 1), min_size=1, max_size=250))
def test_every_index_gets_a_value_of_its_own(ids):
    coding = pixel_values(tuple(LandClass(value, "", "#000000") for value in sorted(ids)))
    values = coding[[*range(len(ids)), NO_DATA, UNKNOWN]].tolist()
    assert values[:-2] == sorted(ids)
    assert len(set(values)) == len(ids) + 2
    assert (values[-2] == 0) == (0 not in ids)


def test_a_map_comes_back_as_labels_without_its_side_file(desk):
    orbayes("classify model.orb scene.tif --out m.tif")
    Path("m.tif.aux.xml").unlink()
    assert open_labels([Path("m.tif")])[0].classes == tuple(map(LandClass, (1, 2, 3), NAMES, COLOURS))


def test_a_numpy_map_comes_back_as_labels(desk):
    orbayes("classify model.orb scene.tif --out m.npy")
    stored = np.load("m.npy")
    np.testing.assert_array_equal(open_labels([Path("m.npy")])[0].on(Grid(*stored.shape)), stored - 1)


def test_what_the_mask_of_a_map_leaves_out_has_no_data(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.array([[[0], [0], [1]]], np.uint8))
    with rasterio.open(path, "r+") as dataset:
        dataset.write_mask(np.array([[True, False, True]]))
    assert read_labels(open_map(path), {0: 0, 1: 1}).tolist() == [[0, NO_DATA, 1]]


def test_overwriting_removes_what_a_gis_kept_of_the_old_file(desk):
    for stale in ("m.tif.ovr", "m.tif.aux.xml", "c.tif.aux.xml"):
        Path(stale).write_text("stale")
    orbayes("classify model.orb scene.tif --out m.tif --confidence c.tif")
    assert sorted(path.name for path in Path().glob("?.tif*")) == ["c.tif", "m.tif", "m.tif.aux.xml"]
    assert "forest" in Path("m.tif.aux.xml").read_text()


def test_ground_control_points_are_kept(desk):
    points = [
        GroundControlPoint(row, column, 13 + column / 99, 52 - row / 99)
        for row in (0, 40)
        for column in (0, 50)
    ]
    save_tif("swath.tif", desk[1], {"gcps": points, "crs": "EPSG:4326"})
    orbayes("classify model.orb swath.tif --out m.tif")
    with rasterio.open("m.tif") as dataset:
        kept, crs = dataset.gcps
    assert [(point.x, point.y) for point in kept] == [(point.x, point.y) for point in points]
    assert crs == "EPSG:4326"


def test_a_large_map_has_overviews_that_invent_no_class(desk):
    save_model(Path("ids.orb"), ids=(1, 5, 9))
    save_tif("wide.tif", landscape(20, 2100)[0])
    orbayes("classify ids.orb wide.tif --out m.tif")
    with rasterio.open("m.tif", overview_level=1) as overview:
        assert overview.shape == (5, 525)
        assert set(np.unique(overview.read())) == {1, 5, 9}


@pytest.mark.parametrize(("fitting", "height"), [(40, 32), (5, 16), (2, 8)])
def test_strips_end_with_a_files_tiles_if_memory_allows(tmp_path, monkeypatch, fitting, height):
    monkeypatch.setattr("orbayes.ground.maps.reading._PIXELS_AT_ONCE", fitting * 20)
    values = np.arange(64 * 20, dtype=np.uint16).reshape(64, 20, 1)
    path = write_raster(tmp_path / "a.tif", values, tiled=True, blockxsize=16, blockysize=16)
    strips = [strip for _, strip in open_layer(path).strips()]
    np.testing.assert_array_equal(strips, values.reshape(-1, height, 20, 1))


def test_a_map_of_a_later_release_is_refused_by_name(desk):
    orbayes("classify model.orb scene.npy --out m.npy")
    assert answer("inspect m.npy")["kind"] == "map"
    Path("m.npy").write_bytes(Path("m.npy").read_bytes().replace(b'"version":1', b'"version":2'))
    assert "map format version 2" in refusal("inspect m.npy")


@pytest.mark.parametrize("suffix", ["tif", "npy"])
def test_a_map_of_the_first_format_still_opens(suffix):
    stored = open_map(Path(__file__).parents[2] / "samples" / f"map-1.{suffix}")
    assert stored.record.classes == tuple(map(LandClass, (0, 3, 7), NAMES, COLOURS))
    assert read_labels(stored, {0: 0, 3: 1, 7: 2}).tolist() == [[0, 1, 2], [NO_DATA, UNKNOWN, 0]]
