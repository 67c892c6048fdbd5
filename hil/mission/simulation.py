"""The loop that joins the ground station, the radio and the target, and moves simulated time."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain

from orbayes.ground.station.station import Station
from orbayes.hil.failure import MissionFailure
from orbayes.hil.mission.record import MissionRecord
from orbayes.hil.radio.channel import Channel
from orbayes.hil.radio.passes import Pass
from orbayes.hil.scenario.setup import Setup
from orbayes.hil.target.connection import Reply, Target
from orbayes.shared.link import events
from orbayes.shared.link.frames import FrameReader

# Only these take mission time. Charging for each frame as well would make a seeded transfer unrepeatable.
_WORK = (events.Booted, events.ClassShares, events.CaptureHeld, events.FetchReady, events.WorkerDied)
_MOST_IDLE_STEPS = 10_000


class MissionLoop:
    """Time jumps from one moment at which something happens to the next."""

    def __init__(self, setup: Setup, passes: tuple[Pass, ...], station: Station, target: Target) -> None:
        self.now = 0.0
        self._station, self._target = station, target
        self._reader = FrameReader()
        self._coming = deque(passes)
        link = setup.link
        radio = (link.latency, link.loss, link.bit_error_rate, passes)
        self._uplink = Channel(link.uplink, *radio, seed=(setup.seed, 0))
        self._downlink = Channel(link.downlink, *radio, seed=(setup.seed, 1))
        self.record = MissionRecord(passes, self._uplink.transmissions, self._downlink.transmissions)
        self._waiting: deque[Iterable[bytes] | None] = deque()  # None is a power cut
        self._idle_until = 0.0
        self._busy_until = 0.0

    def inject(self, frames: Iterable[bytes]) -> None:
        """Hand test frames to the target as soon as it is free. They bypass the radio."""
        self._waiting.append(frames)

    def cut_power(self) -> None:
        self._waiting.append(None)

    def lose_pass(self) -> Pass | None:
        """Silence the radio for the rest of the pass in progress, or else for all of the next."""
        passes = list(self._uplink.passes)
        contact = next((contact for contact in passes if contact.end > self.now), None)
        if contact is None:
            return None
        passes.remove(contact)
        self._uplink.passes = self._downlink.passes = passes
        self.record.lost_passes.append(lost := Pass(max(self.now, contact.start), contact.end))
        return lost

    def advance(self, until: float, done: Callable[[], object]) -> None:
        """Run to the time `until`, or to the first moment before it at which `done` gives something true."""
        idle_steps, mark = 0, (self.now, len(self.record.events))
        while not done():
            if (moment := self._next_moment()) > until:
                self.now = self.record.end = max(self.now, until)
                return
            self.now = self.record.end = moment
            self._step()
            previous, mark = mark, (self.now, len(self.record.events))
            idle_steps = idle_steps + 1 if mark == previous else 0
            if idle_steps > _MOST_IDLE_STEPS:
                raise MissionFailure(
                    f"{self._target.name} keeps asking for time to stand still, and does nothing."
                )

    def _next_moment(self) -> float:
        due = self.now if self._waiting else self._idle_until
        moments = (
            self._coming[0].start if self._coming else math.inf,
            self._uplink.next_arrival,
            self._downlink.next_arrival,
            self._station.wake_at,
            max(due, self._busy_until),
        )
        return max(self.now, min(moments))

    def _step(self) -> None:
        now = self.now
        if self._coming and self._coming[0].start <= now:
            self._station.begin_pass(now, self._coming.popleft().end)
        for packet in self._reader.feed(b"".join(self._downlink.arrivals(now))):
            self._station.receive(packet, now)
        for frame in self._station.transmit(now):
            self._uplink.send(frame, now)
        if arrived := self._uplink.arrivals(now):
            self._waiting.append(arrived)
        if now >= self._busy_until and (self._waiting or now >= self._idle_until):
            self._take(self._target.exchange(self._next_frames(), now))

    def _next_frames(self) -> Iterable[bytes]:
        """What is waiting, up to the next power cut, so that the target meets things in their order."""
        groups: list[Iterable[bytes]] = []
        while self._waiting and not (groups and self._waiting[0] is None):
            group = self._waiting.popleft()
            groups.append(self._target.cut_power() if group is None else group)
        return chain.from_iterable(groups)

    def _take(self, reply: Reply) -> None:
        record, work = self.record, reply.work
        worked = any(isinstance(logged.event, _WORK) for logged in reply.logged)
        finished = self._busy_until = self.now + (work.seconds if worked else 0)
        self._idle_until, record.aboard = reply.idle.until, reply.idle.aboard
        if worked:
            record.work.append(work)
        if work.cpu_seconds is not None:
            record.cpu_seconds = (record.cpu_seconds or 0) + work.cpu_seconds
            record.peak_resident = max(record.peak_resident or 0, work.peak_resident)
            record.peak_data = max(record.peak_data or 0, work.data_bytes)
        record.events.extend(replace(logged, time=finished) for logged in reply.logged)
        if reply.idle.stored_bytes != record.storage[-1][1]:
            record.storage.append((finished, reply.idle.stored_bytes))
        for frame in reply.radio_frames:
            self._downlink.send(frame, finished)
