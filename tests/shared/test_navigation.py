from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from pyorbital.astronomy import sun_zenith_angle

from orbayes.shared.navigation.earth import degrees_of, normals_at, sun_elevation
from orbayes.shared.navigation.placing import navigation_beside, place_capture
from tests.navigation import ANTIMERIDIAN, EPOCH, POLAR, SLEWING, Flight

SMALL = replace(SLEWING, shape=(96, 68), frame_rate=2.2)


@pytest.fixture
def place(tmp_path):
    def placed(flight, text=None, header=None):
        (tmp_path / "a.nav").write_text(flight.navigation if text is None else text)
        return place_capture((header or flight.header).encode(), flight.shape, tmp_path / "a.nav")

    return placed


def worst_miss(flight, places):
    rows, columns = np.ogrid[: flight.shape[0], : flight.shape[1]]
    return flight.misses(*places.at(rows, columns)).max()


def geo_points(flight, rows, columns):
    x, y = flight.seen(rows, columns)
    points = [(columns[j] + 1.5, rows[i] + 1.5, y[i, j], x[i, j]) for i, j in np.ndindex(x.shape)]
    return "geo points = {\n" + ",\n".join(", ".join(map(str, point)) for point in points) + "}\n"


@pytest.mark.parametrize("flight", [SLEWING, POLAR, ANTIMERIDIAN], ids=["slewing", "polar", "antimeridian"])
def test_every_pixel_is_within_a_fifth_of_a_pixel_of_pyorbital(place, flight):
    places = place(flight).places
    assert worst_miss(flight, places) < 0.06
    assert places.error == pytest.approx(worst_miss(flight, places), abs=0.01)
    assert len(places._to_bytes()) < 200
    longitudes, latitudes = flight.centres
    assert (np.ptp(longitudes) > 359) == (flight is not SLEWING)
    assert (latitudes.max() > 89.999) == (flight is POLAR)


def test_the_first_and_last_rows_are_enough_for_an_even_slew(place):
    flight = Flight(900, roll=20, shape=(956, 40))
    lines = flight.navigation.splitlines()
    camera = place(flight, "\n".join([*lines[:2], lines[-1]])).camera
    assert flight.misses(*degrees_of(camera.normals(np.arange(956), np.arange(40)))).max() < 0.01


def test_jitter_that_the_grid_cannot_follow_shows_in_its_error(place):
    flight = Flight(900, pitch=tuple(0.3 * (-1) ** np.arange(40)), shape=(956, 40))
    placing = place(flight)
    assert placing.places.error > 3
    assert len(placing.places._to_bytes()) + 8 <= 600


def test_the_file_may_be_written_in_other_ways(place):
    header, *lines = SMALL.navigation.splitlines()
    cells = [line.split(",") for line in lines]
    for row in cells[::3]:
        row[5:] = [str(-float(part)) for part in row[5:]]  # the same turn
    body = [";".join(row).replace("T", " ").replace("Z", "+00:00") for row in reversed(cells)]
    text = "\r\n".join(["Pass 12", header.upper().replace(",", ";"), "", *body])
    np.testing.assert_array_equal(place(SMALL, text).places.nodes, place(SMALL).places.nodes)


def changed(column, change):
    header, *lines = SMALL.navigation.splitlines()
    cells = [line.split(",") for line in lines]
    return "\n".join([header, *(",".join([*c[:column], *change(c[column:])]) for c in cells)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs the header row,time"),
        ("row,time,x,y,z,qw,qx,qy,qz\n", "has no rows"),
        ("\n".join(SMALL.navigation.splitlines()[:-1]), "rows 0 and 95"),
        (changed(0, lambda c: ["0", *c[1:]]), "Give each row once"),
        (changed(1, lambda c: ["noon", *c[1:]]), "line 2: time is 'noon'"),
        (changed(2, lambda c: [*(str(float(v) / 1000) for v in c[:3]), *c[3:]]), "in metres"),
        (changed(2, lambda c: ["nan", *c[1:]]), "not a number"),
        (changed(5, lambda c: ["0"] * 4), "length is not 1"),
        (changed(5, lambda c: ["1", "0", "0", "0"]), "looks past the Earth"),
    ],
    ids=range(9),
)
def test_bad_navigation_gives_a_warning_that_names_the_cause(place, text, cause):
    placing = place(SMALL, text)
    assert (placing.places, placing.sun_elevation) == (None, None)
    assert cause in placing.warnings[0]


def test_geo_points_stand_in_for_navigation_that_cannot_be_used(place):
    header = geo_points(SMALL, np.linspace(0, 95, 6), np.linspace(0, 67, 4))
    placing = place(SMALL, header=header)
    assert "lacks `field of view`" in placing.warnings[0]
    assert worst_miss(SMALL, placing.places) < 0.1


@pytest.mark.parametrize("count", [3, 4])
def test_geo_points_count_from_one_at_a_corner(count):
    corners = ["1, 1, 10.04, 179.98", "51, 1, 10.04, -179.97", "1, 41, 10, 179.98", "51, 41, 10, -179.97"]
    places = place_capture(f"geo points = {{{', '.join(corners[:count])}}}".encode(), (40, 50)).places
    expected = [[179.9805, -179.9705], [10.0395, 10.0005]]
    np.testing.assert_allclose(places.at([0, 39], [0, 49]), expected, atol=1e-5)


def test_a_few_noisy_points_do_not_make_the_grid_swing():
    flight, rng = Flight(900, shape=(96, 68), frame_rate=2.2), np.random.default_rng(0)
    for count in (6, 9, 12, 20, 40):
        rows, columns = rng.integers(96, size=count), rng.integers(68, size=count)
        x, y = (degrees[rows, columns] for degrees in flight.centres)
        noisy = np.column_stack([columns + 1.5, rows + 1.5, y, x]) + rng.normal(
            0, [0.2, 0.2, 0, 0], (count, 4)
        )
        header = f"geo points = {{{', '.join(map(str, noisy.ravel()))}}}"
        assert worst_miss(flight, place_capture(header.encode(), flight.shape).places) < 10


@pytest.mark.parametrize(
    "points", ["", "1, 1, 10", "1, 1, 9, 9, 5, 5, 9, 8, 9, 9, 9, 7", "1, 1, 95, 0", "a, b, c, d", "nan,1,1,1"]
)
def test_bad_geo_points_give_a_warning(points):
    placing = place_capture(f"geo points = {{{points}}}".encode(), (40, 50))
    assert placing.places is None
    assert "`geo points` are not used" in placing.warnings[0]


def test_the_suns_elevation_is_pyorbitals(place):
    rng = np.random.default_rng(0)
    for days, east, north in rng.uniform([-3000, -180, -90], [3000, 180, 90], (200, 3)):
        moment = EPOCH + timedelta(days)
        expected = 90 - sun_zenith_angle(moment.replace(tzinfo=None), east, north)
        assert sun_elevation(moment.timestamp(), normals_at(east, north)) == pytest.approx(expected, abs=0.03)
    middle = (SMALL.start + timedelta(seconds=21.6)).replace(tzinfo=None)
    expected = 90 - sun_zenith_angle(middle, *SMALL.seen([47.5], [33.5])).item()
    assert place(SMALL).sun_elevation == pytest.approx(expected, abs=0.03)
    assert place(replace(SMALL, seconds=2800)).sun_elevation is None  # night


def test_navigation_goes_by_the_captures_name(tmp_path):
    (tmp_path / "a.nav").touch()
    found = [navigation_beside(tmp_path / name) for name in ("a.hdr", "a.bil.hdr", "a.2.hdr", "b.hdr")]
    assert found == [tmp_path / "a.nav"] * 2 + [None] * 2
