"""Raw data that is damaged while it waits on board."""

import numpy as np
import pytest

from orbayes.flight.core.raw import read_raw
from orbayes.flight.service.jobs import is_intact
from orbayes.flight.store.captures import Owed
from orbayes.shared.formats.plan import WHOLE
from orbayes.shared.link import events
from tests.flight.service.planning import fly_plan, planned_satellite, scene, take
from tests.needs import SAMPLES


@pytest.fixture
def satellite(tmp_path):
    return planned_satellite(tmp_path)


@pytest.mark.parametrize(("cut", "expected"), [(0, True), (1, False)])
def test_raw_data_without_a_receipt_is_intact_only_if_the_ground_would_take_it(cut, expected):
    content = (SAMPLES / "raw-1.ccsds123").read_bytes()
    found = Owed("00000001-a.rule.ccsds123", "", part=WHOLE)
    assert is_intact(found, content[: len(content) - cut]) is expected


def test_raw_data_that_was_damaged_on_board_is_made_again(satellite):
    fly_plan(satellite, '[[rule]]\nsend = "raw"')
    satellite.run(1000)
    take(satellite, "a")
    (path,) = satellite.settings.store.glob("fetched/*")
    path.write_bytes(damaged := b"?" + path.read_bytes()[1:])
    satellite.station._keep = lambda name, content, keep=satellite.station._keep: (
        content != damaged and keep(name, content)
    )
    satellite.contact()
    assert len(satellite.events(events.FetchDamaged)) == 1
    assert np.array_equal(read_raw(satellite.products[path.name]).cube, scene(seed=1))
    assert satellite.station.status.products == 0
