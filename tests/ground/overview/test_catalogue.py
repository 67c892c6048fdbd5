import shutil
import zlib
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pystac
import pytest
import shapely
from PIL import Image

from orbayes.flight import UNKNOWN, read_product
from orbayes.ground import write_overview
from tests.captures import MAP_INFO
from tests.ground.maps.fields import COLOURS, answer, landscape, orbayes, read_tif, refusal
from tests.ground.overview.downlinks import add_product
from tests.navigation import ANTIMERIDIAN, POLAR, SLEWING


def items(folder="site"):
    catalogue = pystac.Catalog.from_file(str(Path(folder, "catalog.json").absolute()))
    found = {item.properties["title"]: item for item in catalogue.get_items()}
    assert catalogue.validate_all() == len(found)
    return found


def stamps():
    return {path: path.stat().st_mtime_ns for path in Path("site/captures").glob("*/*")}


def test_the_catalogue_is_valid_stac_wherever_it_is_moved_and_its_maps_are_those_of_decode():
    add_product("placed", header=f"{MAP_INFO}acquisition time = 2025-03-01T10:00:00+02:00\ntarget = farm\n")
    add_product("bare", header="acquisition time = last Tuesday\n")
    add_product("shares", downlink=150)
    write_overview("down", "site")
    found = items(shutil.move("site", "elsewhere"))
    orbayes("decode down/placed.orbp --out map.tif --confidence confidence.tif")
    for kind in ("map", "confidence"):
        assert np.array_equal(
            read_tif(found["placed"].assets[kind].get_absolute_href()), read_tif(f"{kind}.tif")
        )
    assert found["placed"].datetime == datetime(2025, 3, 1, 8, tzinfo=UTC)
    assert found["placed"].bbox == pytest.approx([-87, 40.4635, -86.9882, 40.4707], abs=2e-4)
    listed = found["placed"].assets["map"].extra_fields["classification:classes"]
    assert [each["percentage"] for each in listed] == [
        100 * (read_tif("map.tif") == n).mean() for n in (1, 2, 3)
    ]
    assert (found["bare"].geometry, found["bare"].properties["orbayes:time_is_arrival"]) == (None, True)
    assert not found["shares"].assets


@pytest.mark.parametrize("flight", [SLEWING, POLAR, ANTIMERIDIAN], ids=["slew", "pole", "180"])
def test_a_footprint_holds_the_pixels_that_pyorbital_sees_and_none_beyond_them(flight):
    flight = replace(flight, shape=(96, 68), frame_rate=2.2)
    add_product("swath", landscape(96, 68)[0], flight.header, navigation=flight.navigation)
    write_overview("down", "site")
    item = items()["swath"]
    outline, (west, south, east, north) = shapely.geometry.shape(item.geometry), item.bbox
    x, y = flight.seen(np.arange(2, 94), np.arange(2, 66))
    x = (x + 180) % 360 - 180
    assert outline.is_valid
    assert shapely.intersects_xy(outline, x, y).all()
    assert (((x - west) % 360 <= (east - west) % 360.001) & (south <= y) & (y <= north)).all()
    assert (west > east) == (np.ptp(x) > 180 and north < 90)
    x, y = flight.seen(np.array([-3, 48, 98]), np.array([-3, 70]))
    assert not shapely.intersects_xy(outline, (x + 180) % 360 - 180, y).any()


def test_the_pictures_show_the_product_pixel_for_pixel():
    cube = landscape()[0]
    cube[:8, :8] = 5000, 100, 5000, 100
    product = read_product(add_product("a", cube, unknown_above=5))
    write_overview("down", "site")
    (folder,) = Path("site/captures").glob("a-*")
    colours = dict(enumerate(COLOURS)) | {UNKNOWN: "#000000"}
    shown = np.asarray(Image.open(folder / "map.png").convert("RGB"))
    assert UNKNOWN in product.labels
    assert [f"#{bytes(pixel).hex()}" for pixel in shown.reshape(-1, 3)] == [
        colours[n] for n in product.labels.flat
    ]
    assert np.asarray(Image.open(folder / "confidence.png")) / 254 == pytest.approx(
        product.confidence, abs=0.005
    )
    assert np.array_equal(Image.open(folder / "quicklook.png"), product.quicklook)


def test_a_second_run_makes_only_what_is_new_changed_or_missing():
    for name in ("a", "bb", "ccc"):
        add_product(name, header=MAP_INFO)
    assert answer("overview down --out site")["new"] == 3
    before = stamps()
    add_product("dddd")
    assert answer("overview down --out site")["new"] == 1
    assert before.items() <= stamps().items()
    add_product("a", landscape(seed=9)[0])
    next(Path("site/captures").glob("bb-*/map.tif")).unlink()
    next(Path("site/captures").glob("ccc-*/facts*")).write_text('{"key": "cut sho')
    assert answer("overview down --out site")["new"] == 3
    assert list(items()) == ["bb", "ccc", "dddd", "a"]
    assert answer("overview down --out site --overwrite")["new"] == 4


def test_a_damaged_product_is_listed_and_stops_nothing(visit):
    content = add_product("good").read_bytes()
    damaged = {"cut": content[:300], "empty": b"", "flipped": content[:200] + b"?" + content[201:]}
    for name, broken in damaged.items():
        Path(f"down/{name}.orbp").write_bytes(broken)
    Path("down/aside.orbp.damaged").write_bytes(content[:-1])
    Path("down/events.jsonl").write_bytes(b'\n{"kind": "booted"}\n[]\n\xff{"ev')
    done = answer("overview down --out site")
    assert (done["products"], set(done["damaged"])) == (1, {*damaged, "aside.orbp.damaged", "events.jsonl"})
    listed = visit("site").locator("section", has_text="Fault").locator("tbody td:first-child")
    assert set(listed.all_inner_texts()) == set(done["damaged"])


def test_a_projection_whose_name_is_not_utf_8_stops_nothing():
    content = bytearray(add_product("a", header=MAP_INFO).read_bytes().replace(b"UTM", b"\xdcTM"))
    content[12:16] = zlib.crc32(content[16:]).to_bytes(4, "little")
    Path("down/a.orbp").write_bytes(content)
    assert write_overview("down", "site").products == 1


def test_a_control_centre_s_files_are_found_at_any_depth_and_under_any_name():
    first, second = add_product("a").read_bytes(), add_product("bb").read_bytes()
    Path("down/bb.orbp").unlink()
    for name, content in {
        "1/a.orbp": first,
        "2/a.ORBP": second,
        "2/a.orbp(1)": second,
        ".part/x.orbp": b"",
    }.items():
        Path("down", name).parent.mkdir(exist_ok=True)
        Path("down", name).write_bytes(content)
    Path("down/notes.txt").write_text("A good pass.")
    for _ in range(2):
        done = answer("overview down --out down/site")
    assert (done["products"], done["new"], done["damaged"]) == (3, 0, {})
    assert sorted(name[:2] for name in items("down/site")) == ["a-", "a-", "a."]


def test_requests_that_cannot_be_met_name_their_cause_and_replace_nothing():
    Path("other").mkdir()
    assert "holds no products or events" in refusal("overview other --out site")
    assert "no file or folder" in refusal("overview down --out site")
    add_product("a", header=MAP_INFO)
    assert "a folder of its own" in refusal("overview down --out down")
    Path("other/index.html").write_text("Ours")
    assert "already exists" in refusal("overview down --out other")
    assert Path("other/index.html").read_text() == "Ours"
    assert "not a finished run" in refusal("overview down --out site --run other")
    assert not Path("site/index.html").exists()


def test_decode_and_inspect_take_a_folder_and_go_on_past_a_damaged_product():
    add_product("a", header=MAP_INFO), add_product("shares", downlink=150)
    Path("down/cut.orbp").write_bytes(Path("down/a.orbp").read_bytes()[:300])
    line = "decode down --out maps --confidence maps"
    done = answer(line, status=1)
    assert (done["decoded"], done["without_map"], list(done["failed"])) == (["a"], ["shares"], ["cut"])
    assert np.array_equal(read_tif("maps/a.tif"), read_product("down/a.orbp").labels + 1)
    facts = answer("inspect down")
    assert (list(facts["products"]), list(facts["damaged"])) == (["a", "shares"], ["cut"])
    assert facts["products"]["a"] == answer("inspect down/a.orbp")
    Path("down/cut.orbp").unlink()
    add_product("bb")
    assert answer(line) == {"decoded": ["bb"], "skipped": ["a"], "without_map": ["shares"], "failed": {}}
    add_product("bb", landscape(seed=7)[0])
    assert "made from another file" in answer(line, status=1)["failed"]["bb"]
    assert "Name a folder" in refusal("decode down --out map.tif")
    assert answer("decode down/a.orbp down/bb.orbp --out two")["decoded"] == ["a", "bb"]
