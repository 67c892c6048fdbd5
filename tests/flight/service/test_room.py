"""What a full store gives up, under a plan's rules and pins."""

import pytest

from orbayes.shared.link import events, messages
from tests.flight.service.driving import service
from tests.flight.service.planning import (
    down,
    fly_plan,
    scene,
    signed_plan,
    take,
    with_room_for,
)


def test_room_is_made_from_what_a_rule_lets_go_then_from_the_oldest_and_never_from_a_pin(tmp_path):
    satellite = with_room_for(tmp_path, 3.5)
    rules = '[[rule]]\nwhen = { cloud = ">50%" }\nsend = "nothing"\nkeep = false\n'
    fly_plan(satellite, rules + '[[rule]]\nwhen = { sea = ">50%" }\nkeep = true')
    cubes = {
        "pinned": scene(sea=20),
        "old": scene(),
        "cloudy": scene(20),
        "d": scene(),
        "e": scene(),
        "f": scene(),
    }
    for name, cube in cubes.items():
        satellite.capture(name, cube)
        satellite.contact()
    fly_plan(satellite, "unpin = 1\npin = 5")
    take(satellite, "g")
    assert [event.name for event in satellite.events(events.CaptureEvicted)] == [
        "cloudy",
        "old",
        "d",
        "pinned",
    ]


@pytest.mark.parametrize("strips", [1, 2])
def test_a_full_store_gives_up_the_least_urgent_raw_data_of_rules_but_no_fetch_and_no_map(tmp_path, strips):
    satellite = with_room_for(tmp_path, 4)
    satellite.capture("asked", scene())
    rules = '[[rule]]\nwhen = { cloud = "<20%" }\nsend = "raw"\npriority = 2\n[[rule]]\nsend = "raw"\n'
    rules = rules.replace("send", f"strips = {strips}\nsend")
    service(satellite).plans.take(signed_plan(satellite, rules + "[[fetch]]\ncapture = 1\npriority = -9"))
    for number in range(8):
        satellite.capture(f"{('clear', 'cloudy')[number % 2]}{number}", scene(10 * (number % 2), seed=number))
        for path in list(satellite.settings.store.glob("products/*")):
            service(satellite).store.acknowledge(messages.receipt(path.name, path.read_bytes()))
        satellite.tick()
    satellite.contact()
    dropped = [event.file[9:] for event in satellite.events(events.FetchDropped)]
    sent = [name.split(".")[0] for name in down(satellite)]
    assert (len(satellite.events(events.ProductReady)), len(dropped) + len(sent)) == (9, 1 + 8 * strips)
    assert dropped[0].startswith("cloudy")
    assert sent[: 3 * strips : strips] == ["clear0", "clear2", "clear4"]
    assert sent[-1] == "asked"


def test_captures_that_the_model_was_unsure_of_are_evicted_last(tmp_path):
    satellite = with_room_for(tmp_path, 3.5)
    for name, strange in zip("abcdefg", (20, 0, 8, 0, 0, 20, 0), strict=True):
        satellite.capture(name, scene(strange=strange))
        satellite.contact()
    assert [event.name for event in satellite.events(events.CaptureEvicted)] == list("bdea")
