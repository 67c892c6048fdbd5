"""Speaking to a tiny satellite without its station."""

import math
import os

from spacepackets.ccsds import PacketType

from orbayes.flight.service.simulation import Simulation
from orbayes.flight.store.inbox import SETTLE_SECONDS
from orbayes.shared.link import messages
from orbayes.shared.link.encoding import decode, encode
from orbayes.shared.link.frames import Apid, FrameWriter

SET = messages.Order.of(settings={"false_alarm_rate": 0.1})


class Killed(BaseException):
    pass


def send(satellite, apid, data):
    """Returns the events and status that come back by radio."""
    packets = satellite.tick(FrameWriter(PacketType.TC).frame(apid, data))
    for _ in range(4):
        satellite.now += 1
        packets += satellite.tick()
    return [decode(packet.data) for packet in packets if packet.apid == Apid.TELEMETRY]


def status_of(satellite):
    return send(satellite, Apid.HAIL, encode(messages.Hail()))[-1]


def signed(satellite, command, key=None, ahead=0):
    status = status_of(satellite)
    return messages.sign_command(command, key or satellite.key, status.session, status.commands_taken + ahead)


def restart(satellite):
    satellite.simulation = Simulation(satellite.settings)
    satellite.tick()


def service(satellite):
    return satellite.simulation._service


def with_a_real_camera(satellite):
    """Reboot it, to wait for files as it does in flight."""
    satellite.simulation = Simulation(satellite.settings, settle=SETTLE_SECONDS)
    satellite.tick()
    return satellite.settings.store / "inbox"


def wait(satellite, seconds):
    """The service looks at its inbox now, and a few times at the end."""
    for step in (0.5, seconds, 0.5, 0.5):
        satellite.now += step
        satellite.tick()


def kinds(satellite):
    return [logged.event.kind for logged in satellite.log if logged.event.kind != "booted"]


class Power:
    """Fails at the supervisor's step on the disk after `left` more. Nothing is really synced."""

    def __init__(self, patch):
        self.left, self._pid = math.inf, os.getpid()
        patch.setattr(os, "fsync", self._failing(lambda descriptor: None))
        for name in ("pwrite", "rename", "replace", "unlink"):
            patch.setattr(os, name, self._failing(getattr(os, name)))

    def _failing(self, real):
        def step(*arguments, **options):
            self.left -= os.getpid() == self._pid
            if self.left == -1:
                raise Killed
            return real(*arguments, **options)

        return step
