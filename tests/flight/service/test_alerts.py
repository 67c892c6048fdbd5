import json
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orbayes.flight import Capture, Patch, read_product, read_raw, write_product
from orbayes.flight.service.rules import windows_around
from orbayes.ground.station.alerts import write_alerts
from orbayes.ground.station.contact import keep_event
from orbayes.shared import OrbayesError
from orbayes.shared.formats.plan_tables import parse_plan
from orbayes.shared.link import events, test_channel
from orbayes.shared.link.encoding import decode, encode
from orbayes.shared.link.frames import RADIO_DATA_BYTES
from rigs.clouds import LAND, SEA, cloud_model, modelled_cube
from tests.captures import write_envi
from tests.flight.service.planning import down, fly_plan, planned_satellite
from tests.ground.maps.fields import orbayes
from tests.navigation import SLEWING, TLE
from tests.needs import need_program

FLIGHT = replace(SLEWING, shape=(96, 68), frame_rate=2.2)
PONDS = '[[rule]]\nname = "ponds"\nwhen = { sea = ">=30 Pixels", land = ">50%" }\nalert = true\n'
TRUTH = np.full(FLIGHT.shape, LAND)
TRUTH[10:15, 20:27] = TRUTH[17:20, 27:30] = TRUTH[91:96, 0:3] = SEA
CUBE = modelled_cube(TRUTH)


def take(satellite, name="ponds", navigation=None, cube=CUBE):
    header = write_envi(data := satellite.folder / f"{name}.bil", cube, extra=FLIGHT.header)
    (nav := header.with_suffix(".nav")).write_text(navigation or FLIGHT.navigation)
    satellite.tick(b"".join(test_channel.capture_frames([nav, data, header])))


@pytest.mark.parametrize("budget", ["300B", "1kB", "1MB"])
def test_an_alert_says_where_how_large_and_how_sure_whatever_the_budget(tmp_path, budget):
    satellite = planned_satellite(tmp_path)
    fly_plan(satellite, f'{PONDS}[settings]\ndownlink = "{budget}"')
    take(satellite)
    take(satellite, "dry", cube=modelled_cube(np.where(np.arange(96)[:, None] < 16, LAND, TRUTH)))
    (alert,) = satellite.events(events.Alert)
    assert (alert.land_class, alert.reason.split(",")[0]) == ("sea", "sea 59 >= 30 pixels")
    assert [(p.row, p.column, p.pixels) for p in alert.patches] == [(12, 23, 35), (93, 1, 15), (18, 28, 9)]
    for patch in alert.patches:
        expected = np.ravel(FLIGHT.seen([patch.row], [patch.column]))
        np.testing.assert_allclose((patch.longitude, patch.latitude), expected, atol=1e-3)
        assert patch.confidence > 0.9
    assert "row 12, column 23 (latitude 58." in str(alert)


def test_a_rule_fetches_only_the_windows_around_its_patches(tmp_path):
    satellite = planned_satellite(tmp_path)
    fly_plan(satellite, f'{PONDS}send = "raw"\naround = 2')
    take(satellite)
    satellite.contact()
    assert down(satellite) == ["ponds.orbp", "ponds.rule-01.ccsds123", "ponds.rule-02.ccsds123"]
    product, joined, corner = satellite.products.values()
    np.testing.assert_array_equal(read_raw(joined).cube, CUBE[8:22, 18:32])
    np.testing.assert_array_equal(read_raw(corner).cube, CUBE[89:, :5])
    np.testing.assert_array_equal(read_raw(corner).places.nodes, read_product(product).places.nodes)


def test_bad_navigation_is_reported_and_stops_neither_map_nor_alert(tmp_path):
    satellite = planned_satellite(tmp_path)
    fly_plan(satellite, PONDS)
    take(satellite, navigation="no fix")
    satellite.contact()
    assert "used. ponds.nav is not a navigation" in satellite.events(events.NavigationRefused)[0].reason
    assert satellite.events(events.Alert)[0].patches[0].latitude is None
    assert read_product(satellite.products["00000001-ponds.orbp"]).map_scale == 1


def test_the_longest_alert_fits_one_packet():
    patches = (events.Sighting(2**30, 2**20, 2**32 - 1, 0.5, -180.0, None),) * 8
    alert = events.Alert(1, "n" * 64, "r" * 64, "w" * 400, "t" * 64, "c" * 64, patches)
    assert len(packet := encode(events.Logged(1, 0.0, alert))) <= RADIO_DATA_BYTES
    assert decode(packet).event == alert


@given(
    st.lists(st.tuples(*[st.integers(0, 29)] * 2, *[st.integers(1, 6)] * 2), max_size=8), st.integers(0, 4)
)
def test_windows_hold_every_patch_and_its_margin_and_no_pixel_twice(boxes, margin):
    patches = [Patch(0, y, x, (y, y + high), (x, x + wide), 1, 1.0) for y, x, high, wide in boxes]
    sent = np.zeros((35, 36), int)
    for rows, columns in windows_around(patches, margin, sent.shape):
        assert 0 <= rows[0] < rows[1] <= 35
        assert 0 <= columns[0] < columns[1] <= 36
        sent[slice(*rows), slice(*columns)] += 1
    assert sent.max() <= 1
    for y, x, high, wide in boxes:
        assert sent[max(y - margin, 0) : y + high + margin, max(x - margin, 0) : x + wide + margin].all()


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('when = { change = ">5 pixels" }', "and a share"),
        ('when = { sea = ">5" }', '">70 pixels"'),
        ('when = { sea = ">5 px" }\naround = 2', 'needs send = "raw"'),
        ('when = { sea = "<5 px" }\nsend = "raw"\naround = 2', "needs a class to look for"),
        ('when = { sea = ">5 px" }\nsend = "raw"\naround = 2\nstrips = 2', "Drop it, or strips"),
    ],
)
def test_a_count_or_window_that_means_nothing_is_refused(lines, cause):
    with pytest.raises(OrbayesError, match=cause):
        parse_plan(tomllib.loads(f"[[rule]]\n{lines}"))


def test_a_raw_capture_goes_from_the_inbox_to_a_gis_with_the_commands_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.orb").write_bytes(cloud_model().image)
    Path("plan.toml").write_text(PONDS)
    Path("sat.tle").write_text(TLE)
    orbayes("keygen --out mission")
    orbayes("flash model.orb --key mission.key --image sat.img")
    orbayes("sign plan.toml --key mission.key --counter 1 --out plan.upload")
    flight = Path(sys.executable).with_name("orbayes-flight")
    serve = f"{flight} serve --image sat.img --trust mission.pub --store store"
    contact = [Path(sys.executable).with_name("orbayes"), "contact", "--key", "mission.key", "--out", "down"]
    subprocess.run([*contact, "--target", serve, "--send", "plan.upload"], check=True)
    write_envi(Path("store/inbox/ponds.bil"), CUBE, extra=FLIGHT.header)
    angles = "--roll 20 --pitch 12:-12 --yaw 7"
    orbayes(
        f"navigate store/inbox/ponds.hdr --tle sat.tle --frame-rate 2.2 {angles} --out store/inbox/ponds.nav"
    )
    for _ in range(2):
        subprocess.run([*contact, "--target", serve], check=True)
    orbayes("decode down/00000001-ponds.orbp --out map.tif --crs auto --polygons map.gpkg")

    features = json.loads(Path("down/alerts.geojson").read_text())["features"]
    assert [feature["properties"]["pixels"] for feature in features] == [35, 15, 9]
    wanted = {"capture": 1, "rule": "ponds", "class": "sea", "confidence": pytest.approx(1, abs=0.1)}
    assert {key: features[0]["properties"][key] for key in wanted} == wanted
    for feature in features:
        point = map(str, feature["geometry"]["coordinates"])
        found = subprocess.check_output(
            [need_program("gdallocationinfo"), "-valonly", "-wgs84", "map.tif", *point]
        )
        assert int(found) == SEA
    assert b"UTM zone 60N" in subprocess.check_output(["gdalinfo", "map.tif"])
    for name, count in (("down/alerts.geojson", 3), ("map.gpkg", 4)):
        assert f"Feature Count: {count}" in subprocess.check_output(
            ["ogrinfo", "-al", "-so", name], text=True
        )


def test_an_alert_on_a_projected_capture_is_placed_once_its_product_is_down(tmp_path):
    lines = "map info = {UTM, 1, 1, 500000, 0, 10, 10, 33, North, WGS-84}\n"
    capture = Capture.open(write_envi(tmp_path / "ponds.bil", CUBE, extra=lines))
    patch = events.Sighting(0, 0, 5, 1.0, None, None)
    keep_event(tmp_path, events.Logged(1, 0.0, events.Alert(1, "ponds", "ponds", "", "", "sea", (patch,))))

    def places():
        write_alerts(tmp_path)
        features = json.loads((tmp_path / "alerts.geojson").read_text())["features"]
        return [feature["geometry"]["coordinates"] for feature in features]

    assert places() == []
    write_product(cloud_model(), capture, tmp_path / "00000001-ponds.orbp")
    # Five metres east and south of where the zone's meridian meets the equator.
    assert places() == [pytest.approx([15 + 5 / 111_275, -5 / 110_530], abs=1e-6)]
