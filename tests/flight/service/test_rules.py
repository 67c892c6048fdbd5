import re
import tomllib
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from orbayes.flight import read_product
from orbayes.flight.core.raw import read_raw
from orbayes.flight.service.rules import best_window, default_rules, percent
from orbayes.flight.service.targets import Look, compare
from orbayes.ground.station.signing import sign_model
from orbayes.shared.formats.plan_tables import parse_plan
from orbayes.shared.link import events
from rigs.tiny_satellite import tiny_model
from tests.flight.service.driving import restart
from tests.flight.service.planning import capture_of, down, fly_plan, planned_satellite, scene
from tests.needs import ROOT

FLOOD = '[[rule]]\nname = "flood"\nwhen = { change = ">10%" }\nalert = true\npriority = 9'


@pytest.fixture
def satellite(tmp_path):
    return planned_satellite(tmp_path)


def parts(content):
    return set(read_product(content).section_bytes) - {"header", "patches", "quicklook"}


def test_with_no_plan_a_mostly_unknown_capture_goes_last_with_a_map_and_a_few_spectra(satellite):
    for name, strange in (("strange", 18), ("usual", 0), ("drifted", 6)):
        satellite.capture(name, scene(strange=strange))
    satellite.contact()
    assert down(satellite) == ["drifted.orbp", "usual.orbp", "strange.orbp"]
    _, usual, strange = satellite.products.values()
    assert (parts(usual), parts(strange)) == ({"map", "confidence", "spectra", "novelty"}, {"map", "spectra"})
    spectra = read_product(strange).spectra
    assert len(spectra.rows) == 16
    assert np.array_equal(spectra.values, scene(strange=18)[spectra.rows, spectra.columns])


def test_the_first_matching_rule_chooses_what_goes_down_and_in_which_order_even_after_a_reboot(satellite):
    fly_plan(
        satellite,
        """rule = [
        { name = "overcast", when = { cloud = ">90%" }, send = "nothing" },
        { name = "cloudy", when = { Cloud = ">=70%" }, send = "summary", priority = -1 },
        { name = "coast", when = { 3 = [">20%", "<80%"], land = ">20%" }, send = "raw", priority = 2 },
        { name = "sea", when = { sea = ">20%" }, send = "map" }]""",
    )
    restart(satellite)
    cubes = {"overcast": scene(20), "cloudy": scene(16), "sea": scene(sea=20), "land": scene()}
    for name, cube in {**cubes, "coast": scene(sea=10)}.items():
        satellite.capture(name, cube)
    satellite.contact()
    assert down(satellite) == ["coast.orbp", "coast.rule.ccsds123", "sea.orbp", "land.orbp", "cloudy.orbp"]
    coast, raw, sea, land, cloudy = satellite.products.values()
    assert (parts(cloudy), parts(sea), parts(coast)) == (set(), {"map"}, parts(land))
    assert np.array_equal(read_raw(raw).cube, scene(sea=10))
    assert read_product(cloudy).counts == pytest.approx((320, 80, 0), abs=8)
    assert [event.size for event in satellite.events(events.ProductReady)][:2] == [len(cloudy), len(sea)]
    assert satellite.events(events.RuleMatched)[1].reason.endswith("% >= 70%")


def test_shares_and_an_alert_reach_the_ground_ahead_of_any_file(satellite):
    fly_plan(satellite, '[[rule]]\nname = "wet"\nwhen = { sea = ">20%" }\nalert = true\npriority = -5')
    satellite.run(1000)  # the pass is over
    for number in range(22):
        satellite.capture(f"dry{number}", scene())
    capture_of(satellite, "Oslo", "wet", scene(cloud=5, sea=10))
    sent = len(satellite.down.transmissions)
    satellite.heard.clear()
    satellite.contact(until=lambda: len(satellite.heard) >= 24)
    assert max(frame.size for frame in satellite.down.transmissions[sent:][:25]) < 300  # no file data yet
    alert, *_, shares = heard = [logged.event for logged in satellite.heard[:24]]
    assert [event.kind for event in heard] == ["alert"] + 23 * ["class-shares"]
    assert (alert.name, alert.rule) == ("wet", "wet")
    assert (shares.target, shares.captured) == ("Oslo", "2027-03-01T10:00:00Z")
    by_id = dict(zip(shares.classes, shares.shares, strict=True))
    assert by_id == pytest.approx({1: 0.25, 2: 0.25, 3: 0.5}, abs=0.02)


def test_a_rule_on_a_class_that_the_model_lacks_is_reported_at_once_with_a_new_model_and_when_tried(
    satellite,
):
    fly_plan(satellite, '[[rule]]\nname = "typo"\nwhen = { clouds = "<10%" }\nsend = "nothing"')
    assert "no class clouds. Did you mean cloud?" in satellite.events(events.PlanWarning)[0].reason
    satellite.capture("one", scene())
    satellite.contact()
    assert (down(satellite), len(satellite.events(events.PlanWarning))) == (["one.orbp"], 2)
    fly_plan(satellite, '[[rule]]\nname = "right"\nwhen = { cloud = ">10%" }')
    satellite.station.upload(sign_model(tiny_model(), satellite.key, 1))
    satellite.contact()
    (warning,) = satellite.events(events.PlanWarning)[2:]
    assert "Rule right cannot match: the model has no class cloud." in warning.reason


def test_a_rule_for_a_target_sends_the_window_that_avoids_the_cloud(satellite):
    fly_plan(
        satellite, '[[rule]]\ntargets = ["a\u030alesund"]\nsend = "raw"\navoid = ["cloud"]\nbands = "2-4"'
    )
    for name, target, cloud in (("part", "Ålesund", 8), ("none", "Ålesund", 20), ("other", "Bergen", 8)):
        capture_of(satellite, target, name, scene(cloud))
    satellite.contact()
    (raw,) = (read_raw(content) for name, content in satellite.products.items() if "ccsds" in name)
    assert (raw.capture, raw.origin) == ("part.bil", (8, 0))
    assert np.array_equal(raw.cube, scene(8)[8:, :, 1:4])


def test_strips_are_cropped_each_by_itself_and_may_go_after_other_captures_products(satellite):
    fly_plan(satellite, '[[rule]]\nsend = "raw"\navoid = "cloud"\nstrips = 4\nraw_priority = -1')
    cube = scene(cloud=5)
    cube[10:15, 12:] = scene(20)[:5, :8]
    satellite.capture("a", cube)
    satellite.capture("b", scene(20))
    satellite.contact()
    assert down(satellite) == ["a.orbp", "b.orbp", *(f"a.rule-0{n}.ccsds123" for n in (1, 2, 3))]
    strips = [read_raw(content).cube for content in list(satellite.products.values())[2:]]
    assert all(map(np.array_equal, strips, [cube[5:10], cube[10:15, :12], cube[15:]]))


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=6)))
def test_the_best_window_is_that_of_brute_force(wanted):
    def excess(rows, columns):
        return (2 * wanted[slice(*rows), slice(*columns)] - 1).sum()

    every = product(*(combinations(range(side + 1), 2) for side in wanted.shape))
    found = best_window(wanted)
    assert (excess(*found) if found else 0) == max(0, *(excess(*window) for window in every))


def test_change_fires_on_a_flood_seen_after_cloud_and_a_reboot_but_not_on_cloud_or_another_target(satellite):
    fly_plan(satellite, FLOOD)
    looks = [("a", scene(sea=4)), ("a", scene(sea=4, seed=1)), ("b", scene(sea=20)), ("a", scene(cloud=20))]
    looks += [("a", scene(strange=14)), ("a", scene(cloud=2, sea=12)), ("b", scene(cloud=10, sea=10))]
    for number, (target, cube) in enumerate(looks, 1):
        restart(satellite)
        capture_of(satellite, target, f"look{number}", cube)
    changes = [event.change for event in satellite.events(events.ClassShares)]
    assert changes == [None, 0, None, 0, 0, pytest.approx(0.4, abs=0.04), 0]
    assert [alert.name for alert in satellite.events(events.Alert)] == ["look6"]
    assert "since capture 2" in satellite.events(events.ClassShares)[5].summary


def test_a_rule_on_change_says_so_if_a_capture_has_no_target(satellite):
    fly_plan(satellite, FLOOD)
    satellite.capture("plain", scene())
    assert "needs a target" in satellite.events(events.PlanWarning)[0].reason


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 2), min_size=1, max_size=30))
def test_change_is_the_least_that_any_arrangement_of_the_pixels_allows(pixels):
    """Class 0 is hidden. Pairing equal classes first, and then the hidden, changes the fewest."""
    before, after = np.array(pixels).T
    counts = [np.bincount(date, minlength=4) for date in (before, after)]
    looks = [Look(n, {str(k): count[k] / len(pixels) for k in (1, 2, 3)}) for n, count in enumerate(counts)]
    unpaired = len(pixels) - np.minimum(*counts)[1:].sum() - counts[0][0] - counts[1][0]
    change = looks[1].change_since(looks[0])
    assert change == pytest.approx(max(unpaired, 0) / len(pixels), abs=1e-9)
    assert change <= np.mean((before != after) & (before > 0) & (after > 0)) + 1e-9


def test_a_rule_on_novel_pixels_takes_the_place_of_the_default_for_them(satellite):
    fly_plan(satellite, '[[rule]]\nwhen = { novel = ">50%" }\npriority = 1')
    for name, strange in (("usual", 0), ("strange", 18)):
        satellite.capture(name, scene(strange=strange))
    satellite.contact()
    assert down(satellite) == ["strange.orbp", "usual.orbp"]


@pytest.mark.parametrize(
    "cloud", [scene(cloud=12, sea=8), scene(strange=12, sea=8)], ids=["known", "unknown"]
)
def test_what_shows_through_cloud_raises_no_alert_and_replaces_no_memory(satellite, cloud):
    fly_plan(satellite, FLOOD)
    for number, cube in enumerate((scene(), cloud, cloud, scene(seed=1), scene(sea=8)), 1):
        capture_of(satellite, "a", f"look{number}", cube)
    assert [alert.name for alert in satellite.events(events.Alert)] == ["look5"]


def test_one_look_that_took_cloud_for_ground_does_not_make_the_next_a_change_and_a_flood_alerts_once(
    satellite,
):
    fly_plan(satellite, FLOOD)
    for number, sea in enumerate((0, 20, 0, 0, 10, 10, 10), 1):
        capture_of(satellite, "a", f"look{number}", scene(sea=sea, seed=number))
    assert [alert.name for alert in satellite.events(events.Alert)] == ["look2", "look5"]


def test_ever_cloudier_looks_do_not_wear_the_memory_away():
    remembered = []
    for number in range(1, 9):
        _, remembered = compare(Look(number, {"land": 1 - 0.07 * number}), remembered)
    assert [look.number for look in remembered] == [1, 2]


@given(st.floats(1e-7, 1), st.sampled_from([0, 2e-4, 0.05, 0.7]))
def test_a_share_is_printed_so_that_its_comparison_holds(share, bound):
    if abs(share - bound) > 1e-9:
        printed = float(percent(share, bound)[:-1])
        assert np.sign(round(printed - 100 * bound, 9)) == np.sign(share - bound)


def test_the_manual_shows_the_default_rules():
    (text,) = re.findall(
        r'```toml\n(\[\[rule]]\nname = "mostly-unknown".*?)```', (ROOT / "docs/plans.md").read_text(), re.S
    )
    assert parse_plan(tomllib.loads(text)).rules == default_rules(0.11)
