"""Files of version 1, as the first release wrote them. The key is a test vector of RFC 8032."""

import shutil
import zlib
from pathlib import Path

import pytest

from orbayes.flight import read_product
from orbayes.flight.service.simulation import Simulation
from orbayes.flight.store.earlier import read_message
from orbayes.ground.station.describing import describe_file
from orbayes.shared.errors import NewerFormatError, OrbayesError
from orbayes.shared.formats.keys import load_signing_key
from orbayes.shared.link import events
from orbayes.shared.link.encoding import decode
from orbayes.shared.link.frames import FrameReader
from rigs.tiny_satellite import TinySatellite, tiny_cube, tiny_model

SAMPLES = Path(__file__).parents[2] / "samples/satellite-1"


def test_a_frozen_satellite_boots_carries_on_and_takes_a_frozen_upload(tmp_path):
    satellite = TinySatellite(tmp_path, tiny_model())
    shutil.rmtree(tmp_path / "store")
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    satellite.simulation = Simulation(satellite.settings)
    satellite.station = satellite.new_station(load_signing_key(tmp_path / "mission.key"))
    satellite.capture("third", tiny_cube())
    satellite.station.upload((SAMPLES / "next.upload").read_bytes())
    satellite.contact()

    assert list(satellite.products) == ["00000002-second.orbp", "00000003-third.orbp"]
    assert len({read_product(content).model_id for content in satellite.products.values()}) == 1
    assert "capture-refused" in [logged.event.kind for logged in satellite.heard]
    status = satellite.station.status
    assert (status.slot, status.counter, status.false_alarm_rate) == ("B", 2, 0.01)
    history = [entry["action"] for entry in describe_file(tmp_path / "sat.img")[0]["history"]]
    assert history == ["flashed", "installed", "passed trial", "installed"]


def test_a_frozen_event_means_what_it_did_and_the_old_link_is_refused_by_name():
    hail, *_, status, event = FrameReader().feed((SAMPLES / "link.frames").read_bytes())
    assert read_message(event.data) == events.Logged(300, 1.5, events.CaptureDrifted(12, "cloud", 0.5, 0.11))
    for packet in (hail, status):
        with pytest.raises(OrbayesError, match="link version 1, not 3"):
            decode(packet.data)


@pytest.mark.parametrize(("name", "kind"), [("sat.img", "satellite image"), ("next.upload", "upload")])
def test_a_newer_version_is_refused_by_name(tmp_path, name, kind):
    content = bytearray((SAMPLES / name).read_bytes())
    content[4] = 4
    if kind == "satellite image":
        content[4092:4096] = zlib.crc32(content[:4092]).to_bytes(4, "little")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(NewerFormatError, match=f"{kind} format version 4"):
        describe_file(tmp_path / name)
