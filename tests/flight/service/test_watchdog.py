import socket
import time

import numpy as np
import pytest

from orbayes.flight.service import jobs, real_time
from orbayes.flight.service.service import Service
from orbayes.flight.service.settings import Clock
from orbayes.flight.slots.storage import FileStorage
from orbayes.ground.station.signing import sign_model
from orbayes.shared.link.endpoint import Endpoint
from orbayes.shared.link.frames import Apid, Packet
from orbayes.shared.link.settings import USUAL_LINK
from rigs.tiny_satellite import tiny_cube


@pytest.fixture(params=["path", "abstract"])
def systemd(request, tmp_path, monkeypatch):
    """The socket on which systemd would listen."""
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("notify" if request.param == "path" else "")  # Linux picks an abstract name
        listener.setblocking(False)
        name = listener.getsockname()
        monkeypatch.setenv("NOTIFY_SOCKET", name if request.param == "path" else "@" + name[1:].decode())
        yield listener


def heard(listener):
    messages = []
    while True:
        try:
            messages.append(listener.recv(100))
        except BlockingIOError:
            return messages


def test_while_a_capture_hangs_the_watchdog_is_fed_a_model_goes_up_and_a_stop_waits(
    systemd, satellite, new, monkeypatch
):
    def hang(*arguments, real=jobs.classified, **options):
        while not (satellite.folder / "go").exists():
            time.sleep(0.01)
        return real(*arguments, **options)

    class Ground:
        congested, turns = True, 0

        def packets(self, wait, bells):
            self.turns += service.is_working
            if self.turns == 5:
                assert {*heard(systemd)} == {b"READY=1", b"WATCHDOG=1"}
                pdus = Endpoint(USUAL_LINK, on_ground=True, largest_file=0).sender.unacknowledged("u", upload)
                return [Packet(Apid.FILES, pdu, b"") for pdu in pdus]
            if self.turns == 12:
                assert (log[-1].event.kind, heard(systemd)[-1][:18]) == (
                    "upload-accepted",
                    b"WATCHDOG=1\nEXTEND_",
                )
                (satellite.folder / "go").touch()
            return []

    monkeypatch.setattr(jobs, "classified", hang)
    monkeypatch.setattr(real_time, "_NOTIFY_SECONDS", 0.0)
    np.save(satellite.settings.store / "inbox/field.npy", tiny_cube())
    upload, ground, log = sign_model(new, satellite.key, 1), Ground(), []
    service = Service(
        satellite.settings, FileStorage(satellite.settings.image), Clock(), log.append, settle=0
    )
    real_time.serve_in_real_time(service, ground, lambda: ground.turns > 8)
    assert (log[-1].event.kind, log[-1].event.model != new.id) == ("product-ready", True)
    assert service.bootloader.on_trial, "the old model's work passed the new one's trial"


def test_on_a_running_clock_work_that_is_about_to_begin_is_not_called_paused(satellite):
    np.save(satellite.settings.store / "inbox/field.npy", tiny_cube())
    service = Service(satellite.settings, FileStorage(satellite.settings.image), Clock(), print, settle=0)
    service.turn([], may_begin=False)
    assert (service._status().waiting, service._status().paused) == (1, False)
