from dataclasses import replace

import pytest

from orbayes.flight import UNKNOWN, Model, read_product
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import measure_ranges
from orbayes.ground.station.signing import sign_model
from orbayes.shared.link import events, messages
from rigs.tiny_satellite import TinySatellite, tiny_cube, tiny_model, tiny_network
from tests.flight.service.driving import SET, restart


def test_the_false_alarm_rate_marks_that_share_unknown_and_outlives_a_reboot(satellite):
    satellite.capture("before", tiny_cube(size=64))
    satellite.station.command(SET)
    satellite.contact(60)
    restart(satellite)
    satellite.capture("after", tiny_cube(size=64))
    satellite.contact()
    before, after = (
        (read_product(content).labels == UNKNOWN).mean() for content in satellite.products.values()
    )
    assert before == 0
    assert after == pytest.approx(0.1, abs=0.02)
    assert not satellite.events(events.CaptureDrifted)


def test_a_model_without_a_novelty_score_refuses_a_false_alarm_rate(tmp_path):
    satellite = TinySatellite(tmp_path, tiny_model(novelty=False))
    satellite.station.command(SET)
    satellite.contact()
    assert "novelty" in satellite.events(events.CommandRefused)[0].reason
    assert satellite.station.status.false_alarm_rate == 0


def test_drifted_captures_are_reported_and_go_down_first_even_after_a_reboot(satellite):
    for name, novel_rows in (("usual", 0), ("some", 3), ("plain", 0), ("more", 6)):
        satellite.capture(name, tiny_cube(novel_rows=novel_rows))
    restart(satellite)
    satellite.contact()
    assert [name[9:-5] for name in satellite.products] == ["some", "more", "usual", "plain"]
    drifted = {event.name: event.novel_share for event in satellite.events(events.CaptureDrifted)}
    assert drifted == pytest.approx({"some": 3 / 16, "more": 6 / 16}, abs=0.03)


def test_a_new_model_without_a_threshold_for_the_stored_rate_passes_its_trial_and_marks_nothing(satellite):
    network, rate = tiny_network(1), 0.5
    network = replace(network, novelty=replace(network.novelty, thresholds=network.novelty.thresholds[:2]))
    narrow = Model(pack_model(network, measure_ranges(network, [tiny_cube(novel_rows=2).astype("f4")])))
    satellite.station.command(messages.Order.of(settings={"false_alarm_rate": rate}))
    satellite.contact()
    satellite.station.upload(sign_model(narrow, satellite.key, 1))
    satellite.contact()
    satellite.capture("cloud", tiny_cube(novel_rows=8))
    satellite.contact()
    product = read_product(*satellite.products.values())
    assert (product.model_id, product.unknown_count) == (narrow.id, 0)
    assert (satellite.station.status.on_trial, satellite.station.status.false_alarm_rate) == (False, rate)
    assert satellite.events(events.CaptureDrifted)[0].limit == pytest.approx(0.01 + satellite.settings.drift)
