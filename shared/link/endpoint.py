"""Paces one end of the link, and runs its file transfers while it may transmit. It opens no port."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from spacepackets.ccsds.spacepacket import PacketType
from spacepackets.cfdp import ConditionCode, Direction
from spacepackets.cfdp.pdu import MetadataPdu

from orbayes.shared.link.cfdp.checksums import CHECKSUMS
from orbayes.shared.link.cfdp.outcomes import NotReceived, Outcome
from orbayes.shared.link.cfdp.pdus import Route, parse_pdu, with_crc
from orbayes.shared.link.cfdp.receiver import Receiver
from orbayes.shared.link.cfdp.sender import Sender
from orbayes.shared.link.cfdp.unfinished import Unfinished
from orbayes.shared.link.frames import RADIO_FRAME_BYTES, Apid, FrameWriter
from orbayes.shared.link.messages import Link
from orbayes.shared.link.settings import LinkSettings

LARGEST_PRODUCT = 64 * 2**20
_SHORT_FRAMES_BYTES = 150
_PROCESSING_SECONDS = 0.002
_CATCH_UP_SECONDS = 0.005  # a sleep ends late, which would cost a fast link much of its rate
_MOST_FRAMES_AT_ONCE = 32

NextMessage = Callable[[], tuple[Apid, bytes] | None]


def timeout(data_rate: float, reply_rate: float, latency: float) -> float:
    """Seconds after which a request must have been lost: a round trip behind two full frames."""
    queues = (2 * RADIO_FRAME_BYTES + _SHORT_FRAMES_BYTES) / data_rate + _SHORT_FRAMES_BYTES / reply_rate
    return queues + 2 * latency + _PROCESSING_SECONDS


class Endpoint:
    """The ground's end or the satellite's. `largest_file` and `spool` are as for `Receiver`."""

    def __init__(
        self,
        settings: LinkSettings,
        *,
        on_ground: bool,
        largest_file: int,
        spool: Path | None = None,
        resume: Unfinished | None = None,
    ) -> None:
        resume = resume or Unfinished()
        ground, satellite = settings.ground_entity, settings.satellite_entity
        self._settings, self._on_ground = settings, on_ground
        own, peer = (ground, satellite) if on_ground else (satellite, ground)
        self._route = Route(own, peer, CHECKSUMS[settings.checksum])
        self._outcomes: deque[Outcome] = deque()
        self.sender = Sender(self._route, self._outcomes.append, resume.sent)
        self._receiver = Receiver(largest_file, spool, self._outcomes.append, resume.received)
        self._frames = FrameWriter(PacketType.TC if on_ground else PacketType.TM)
        self.open_until = -math.inf
        self._rate = math.inf  # a satellite learns it from the first pass
        self._now = self._free_at = -math.inf
        self._has_backlog = False

    def tune(self, link: Link) -> None:
        own, other = (link.uplink, link.downlink) if self._on_ground else (link.downlink, link.uplink)
        self._rate = own
        self.sender.clock.seconds = timeout(own, other, link.latency)
        self._receiver.clock.seconds = timeout(other, own, link.latency)

    def open(self, now: float, until: float) -> None:
        self._advance(now)
        self.open_until = until
        for file in self._files:
            file.timer.hasten()

    def close(self) -> None:
        """Close the files of transfers that are under way."""
        for file in self._files:
            file.close()

    @property
    def progress(self) -> tuple[object, ...]:
        """It differs whenever `unfinished` would."""
        arrived = ((number, *file.arrived.bounds) for number, file in self._receiver.under_way.items())
        return *self.sender.bookmarks.values(), *arrived

    def unfinished(self) -> Unfinished:
        received = tuple(file.partial() for file in self._receiver.under_way.values())
        return Unfinished(tuple(self.sender.bookmarks.values()), received)

    def outcomes(self) -> Iterator[Outcome]:
        """The transactions that have ended. A file is to be stored before `transmit` tells its sender."""
        while self._outcomes:
            yield self._outcomes.popleft()

    def frame(self, purpose: Apid, data: bytes) -> bytes:
        return self._frames.frame(self._settings.apid(purpose), data)

    def receive(self, data: bytes, now: float) -> bool:
        """Take a CFDP PDU, even outside a pass. Returns whether it was one, and between our two entities."""
        self._advance(now)
        if (pdu := parse_pdu(data)) is None:
            return False
        is_reply = pdu.direction == Direction.TOWARDS_SENDER
        entities, ours = (pdu.source_entity_id.value, pdu.dest_entity_id.value), self._route
        if entities == ((ours.own, ours.peer) if is_reply else (ours.peer, ours.own)):
            (self.sender if is_reply else self._receiver).receive(pdu)
            return True
        if isinstance(pdu, MetadataPdu) and entities != (ours.own, ours.peer):  # that would be an echo
            self._report_misaddressed(pdu)
        return False

    def transmit(self, now: float, next_message: NextMessage) -> list[bytes]:
        """The frames that the rate allows now. Messages go first, then CFDP's replies, then file data."""
        self._advance(now)
        frames: list[bytes] = []
        while now >= self._free_at and len(frames) < _MOST_FRAMES_AT_ONCE:
            start = max(self._free_at, now - _CATCH_UP_SECONDS) if self._has_backlog else now
            packet = next_message() or self._next_pdu(now)
            self._has_backlog = packet is not None
            if packet is None:
                break
            frames.append(self.frame(*packet))
            self._free_at = start + len(frames[-1]) / self._rate
        return frames

    def wake_at(self, message_due: float) -> float:
        """When `transmit` must next be called, given when its caller has a message."""
        if self._has_backlog:
            return max(self._now, self._free_at)
        wait = min((file.timer.seconds_left for file in self._files), default=math.inf)
        timer = self._now + max(wait, 0) if wait < math.inf else math.inf
        return max(self._now, min(message_due, timer if self._has_time_for_a_frame(timer) else math.inf))

    @property
    def _files(self) -> list[Any]:
        return [*self.sender.open.values(), *self._receiver.files.values()]

    def _next_pdu(self, now: float) -> tuple[Apid, bytes] | None:
        if not self._has_time_for_a_frame(now):
            return None
        pdu = self.sender.replies.take() or self._receiver.next_reply() or self.sender.next_pdu()
        return (Apid.FILES, with_crc(pdu) if self._settings.pdu_crc else pdu) if pdu else None

    def _has_time_for_a_frame(self, now: float) -> bool:
        return -math.inf < now + RADIO_FRAME_BYTES / self._rate <= self.open_until

    def _report_misaddressed(self, metadata: Any) -> None:
        reason = (
            f"It goes from entity {metadata.source_entity_id.value} to {metadata.dest_entity_id.value}, "
            f"not from {self._route.peer} to {self._route.own}. Give both ends the same entity ids."
        )
        name = metadata.dest_file_name or ""
        self._outcomes.append(NotReceived(name, ConditionCode.NO_CONDITION_FIELD, reason))

    def _advance(self, now: float) -> None:
        if min(now, self.open_until) > self._now > -math.inf:
            in_contact = min(now, self.open_until) - self._now
            for clock in (self.sender.clock, self._receiver.clock):
                clock.timeouts += in_contact / clock.seconds
        self._now = max(self._now, now)
