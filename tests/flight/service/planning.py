"""A satellite whose model tells cloud, land and sea apart, with scenes and plans for it."""

import tomllib

import numpy as np

from orbayes.ground.station.signing import sign_plan
from orbayes.shared.formats.plan_tables import parse_plan
from orbayes.shared.link import test_channel
from orbayes.shared.link.messages import Link
from rigs.clouds import CLOUD, LAND, SEA, cloud_model, modelled_cube
from rigs.tiny_satellite import TinySatellite
from tests.captures import write_envi
from tests.flight.service.driving import service

SIDE = 20
STRANGE = 0  # unlike any class
CAPTURE_BYTES = 20 * 20 * 8 * 2 + 128  # of a `scene`
WORKING_ROOM = 20 * 20 * 9 + 2000


def planned_satellite(folder, **settings):
    return TinySatellite(folder, cloud_model(), Link(1e5, 1e5, 0.01), **settings)


def scene(cloud=0, sea=0, strange=0, seed=0):
    """So many of the 20 rows are cloud, then sea, then strange, and the rest are land."""
    rows = np.repeat([CLOUD, SEA, STRANGE, LAND], [cloud, sea, strange, SIDE - cloud - sea - strange])
    return modelled_cube(np.tile(rows[:, None], SIDE), seed)


def capture_of(satellite, target, name, cube):
    header = write_envi(data := satellite.folder / f"{name}.bil", cube)
    header.write_text(f"{header.read_text()}\ntarget = {target}\nacquisition time = 2027-03-01T10:00:00Z\n")
    satellite.tick(b"".join(test_channel.capture_frames([data, header])))


def signed_plan(satellite, text, counter=1, key=None):
    return sign_plan(parse_plan(tomllib.loads(text)), key or satellite.key, counter)


def fly_plan(satellite, text):
    """Send a plan, with the next counter, in a pass of its own."""
    satellite.station.upload(signed_plan(satellite, text, service(satellite).plans.counter + 1))
    satellite.contact(gap=1)


def down(satellite):
    """The files that came down, in order and without their numbers."""
    return [name[9:] for name in satellite.products]


def take(satellite, *names):
    for name in names:
        satellite.capture(name, scene(seed=len(name)))


def with_room_for(folder, captures):
    quota = round(captures * CAPTURE_BYTES) + WORKING_ROOM
    return planned_satellite(folder, quota=quota, downlink=2000)
