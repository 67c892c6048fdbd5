"""The ground's end of the link as a state machine: bytes and times in, frames out."""

import math
import re
import shutil
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from nacl.signing import SigningKey
from spacepackets.cfdp import ConditionCode

from orbayes.ground.station.commanding import Commander
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.upload import Kind, read_header, upload_id
from orbayes.shared.link import messages
from orbayes.shared.link.cfdp.outcomes import Content, Received, Sent, open_content
from orbayes.shared.link.cfdp.unfinished import Unfinished
from orbayes.shared.link.encoding import LINK_VERSION, decode, encode
from orbayes.shared.link.endpoint import Endpoint, timeout
from orbayes.shared.link.events import EventsLost, Logged
from orbayes.shared.link.frames import Apid, FrameReader, Packet
from orbayes.shared.link.settings import USUAL_LINK, LinkSettings

_FILE_NAME = re.compile(r"[0-9]{8}-[A-Za-z0-9_.-]{1,100}\.(orbp|ccsds123)")
_LARGEST_IN_MEMORY = 2**30
_FINAL_CONDITIONS = (
    ConditionCode.NO_ERROR,
    ConditionCode.FILESTORE_REJECTION,
    ConditionCode.UNSUPPORTED_CHECKSUM_TYPE,
)
_LEASE_SECONDS = 60.0  # the longest that a satellite transmits to a ground that has gone
_IDLE_HAIL_SECONDS = 10.0
_MOST_BLIND_TRIES = 5
_MOST_RECEIPTS = 40  # in one frame
_SHORT_FRAME_BYTES = 160


@lru_cache(maxsize=1)
def _name_of(upload: bytes) -> str:
    return f"{upload_id(upload)}.upload"


class Station:
    """Talks to one satellite, over as many passes as it is given.

    Parameters
    ----------
    keep
        Called with each file's name and content, perhaps twice. Unless it returns False, the satellite is
        then told that it may delete the file.
    log
        Likewise for each event.
    resume
        What `unfinished` returned in an earlier process.
    spool
        A folder for files that are on their way down. `keep` then gets a path in it, and moves the file
        away. Without one they are gathered in memory, and `keep` gets bytes.
    """

    def __init__(
        self,
        key: SigningKey,
        link: messages.Link,
        keep: Callable[[str, Any], bool | None],
        log: Callable[[Logged], None] = lambda logged: None,
        resume: Unfinished | None = None,
        spool: Path | None = None,
        settings: LinkSettings = USUAL_LINK,
    ) -> None:
        self.status: messages.Status | None = None
        self.events: list[Logged] = []
        self.uploads: deque[bytes] = deque()  # not yet whole on board
        self._link, self._keep, self._log = link, keep, log
        self._commander = Commander(key)
        self._commands: deque[messages.Command] = deque()
        self._receipts: list[bytes] = []
        self._seen: dict[int, int] = {}  # from an event's number to the next that it does not stand for
        self._declined: Counter[str] = Counter()
        self._reader = FrameReader()
        self._settings = settings
        largest = shutil.disk_usage(spool).total if spool else _LARGEST_IN_MEMORY
        self._endpoint = Endpoint(settings, on_ground=True, largest_file=largest, spool=spool, resume=resume)
        self._endpoint.tune(link)
        self._timeout = timeout(link.downlink, link.uplink, link.latency)
        self._lease = max(
            _LEASE_SECONDS, 20 * timeout(min(link.uplink, link.downlink), link.uplink, link.latency)
        )
        self._now = self._pass_start = self._pass_end = self._hail_at = -math.inf
        self._renew_at = math.inf
        self._status_is_fresh = False
        self._unanswered = self._blind_tries = 0
        self._blind_pdus: deque[bytes] = deque()

    @property
    def refused(self) -> bool:
        """Whether the satellite turns down this key, so that nothing more is commanded in this pass."""
        return self._commander.refused

    @property
    def has_every_event(self) -> bool:
        return self._status_is_fresh and not self._missing_events()

    @property
    def busy(self) -> bool:
        """Whether either end is known to have work left, or the satellite has yet to say."""
        status = self.status
        if status is None or not self._status_is_fresh or self.uploads or self._commands or self._receipts:
            return True
        has_work = (status.waiting or status.fetches) and not status.paused
        has_files = status.products > sum(count > 1 for count in self._declined.values())  # damaged on board
        return bool(has_work or has_files or status.oldest_event <= status.newest_event)

    def upload(self, content: bytes) -> None:
        self.uploads.append(content)

    def command(self, command: messages.Command) -> None:
        self._commands.append(command)

    def unfinished(self) -> Unfinished:
        return self._endpoint.unfinished()

    def close(self) -> None:
        self._endpoint.close()

    def begin_pass(self, now: float, until: float) -> None:
        self._now = self._pass_start = self._hail_at = self._renew_at = now
        self._pass_end = until
        self._status_is_fresh, self._unanswered, self._blind_tries = False, 0, 0
        self._commander.begin_pass()

    def end_pass(self) -> list[bytes]:
        """A last frame that silences the satellite before its leave runs out. No answer is awaited."""
        self._pass_end = -math.inf
        self._endpoint.open(self._now, self._now)
        if not self._commander.ready:
            return []
        silence = self._commander.sign(messages.OpenPass(0, self._link), self._now)
        return [self._endpoint.frame(Apid.COMMAND, silence)]

    def receive(self, data: bytes, now: float) -> None:
        for packet in self._reader.feed(data):
            self.receive_packet(packet, now)

    def receive_packet(self, packet: Packet, now: float) -> None:
        self._now = now
        purpose = self._settings.purpose(packet.apid)
        if purpose == Apid.FILES:
            self._endpoint.receive(packet.data, now)
            self._take_outcomes()
        elif purpose == Apid.TELEMETRY:
            self._take_telemetry(packet.data)

    def transmit(self, now: float) -> list[bytes]:
        self._now = now
        if self.uploads:  # one at a time, since their counters must arrive in order
            self._endpoint.sender.offer({self._upload_name: self.uploads[0]})
        return self._endpoint.transmit(now, self._next_message)

    @property
    def wake_at(self) -> float:
        """When `transmit` must next be called, unless bytes come first."""
        due = self._hail_at
        if self._may_command:
            due = self._now if self._next_command() else min(due, self._renew_at)
        return self._endpoint.wake_at(due if self._has_time_for_a_message(max(due, self._now)) else math.inf)

    @property
    def _upload_name(self) -> str:
        return _name_of(self.uploads[0])

    @property
    def _may_command(self) -> bool:
        return self._status_is_fresh and self._commander.ready

    def _has_time_for_a_message(self, time: float) -> bool:
        return time + _SHORT_FRAME_BYTES / self._link.uplink <= self._pass_end

    def _next_message(self) -> tuple[Apid, bytes] | None:
        if not self._has_time_for_a_message(self._now):
            return None
        if self._blind_pdus:
            return Apid.FILES, self._blind_pdus.popleft()
        if self._may_command and (command := self._next_command()):
            packet = Apid.COMMAND, self._commander.sign(command, self._now)
        elif self._now >= self._hail_at:
            hail = messages.Hail.asking_for(self._commander.next_tag(), self._missing_events())
            packet = Apid.HAIL, encode(hail)
        else:
            return None
        backoff = min(self._timeout * 2 ** min(self._unanswered // 4, 20), _IDLE_HAIL_SECONDS / 2)
        self._hail_at = self._now + len(packet[1]) / self._link.uplink + max(self._timeout, backoff)
        self._unanswered += 1
        return packet

    def _next_command(self) -> messages.Command | None:
        assert self.status
        if self._now >= self._renew_at:
            on_the_way = _SHORT_FRAME_BYTES / self._link.uplink + 2 * self._link.latency
            return messages.OpenPass(min(self._lease, self._pass_end - self._now - on_the_way), self._link)
        if self._commands:
            return self._commands[0]
        missing = self._missing_events()
        last_event = max(missing[0] - 1, 0) if missing else self.status.newest_event
        if self._receipts or (last_event >= self.status.oldest_event and not missing):
            return messages.Acknowledge(tuple(self._receipts[:_MOST_RECEIPTS]), last_event)
        return None

    def _missing_events(self) -> tuple[int, ...]:
        missing: list[int] = []
        number, newest = (self.status.oldest_event, self.status.newest_event) if self.status else (1, 0)
        while number <= newest and len(missing) < messages.MOST_WANTED_EVENTS:
            missing += [number] * (number not in self._seen)
            number = self._seen.get(number, number + 1)
        return tuple(missing)

    def _take_telemetry(self, data: bytes) -> None:
        try:
            message = decode(data, "The satellite's telemetry")
        except OrbayesError:  # telemetry is not signed, so anyone may have sent it
            is_status = data[1:2] == bytes([messages.Status.code])
            if self.status is None and is_status and data[0] != LINK_VERSION:
                raise
            return
        if isinstance(message, messages.Status):
            self._take_status(message)
        elif isinstance(message, Logged):
            end = message.number + 1 + (message.event.more if isinstance(message.event, EventsLost) else 0)
            if end > self._seen.get(message.number, 0):
                self._log(message)
                self.events.append(message)
                self._seen |= {message.number: end} if message.number else {}

    def _take_status(self, status: messages.Status) -> None:
        if self.status and status.session != self.status.session:  # it has rebooted, and fallen silent
            self._renew_at = self._now
            self._endpoint.open(self._now, self._now)
            self._seen = {number: end for number, end in self._seen.items() if end <= status.newest_event + 1}
        self.status, self._status_is_fresh, self._unanswered = status, True, 0
        if done := self._commander.take_status(status):
            self._command_done(done.command, done.time)
        if self._commander.refused:
            self._send_key_change_blind()
        if self._commander.awaiting:
            return
        wants_events = self._missing_events() and self._now < self._endpoint.open_until
        self._hail_at = self._now if wants_events else self._now + max(_IDLE_HAIL_SECONDS, self._timeout)

    def _send_key_change_blind(self) -> None:
        """Our key may be trusted only after the next upload, which must then go without a pass."""
        with suppress(OrbayesError):
            upload = self.uploads[0] if self.uploads and self._blind_tries < _MOST_BLIND_TRIES else b""
            if read_header(upload, None).kind == Kind.KEY_CHANGE:
                self._blind_tries += 1
                self._blind_pdus.extend(self._endpoint.sender.unacknowledged(self._upload_name, upload))
                self._commander.begin_pass()

    def _command_done(self, command: messages.Command, sent_at: float) -> None:
        if isinstance(command, messages.OpenPass):
            if self._blind_tries:  # we are obeyed, so the key change has arrived
                self._blind_tries = 0
                self.uploads.popleft()
                self._endpoint.sender.offer({})
            self._endpoint.open(
                self._now, min(sent_at + command.seconds + self._link.latency, self._pass_end)
            )
            self._renew_at = sent_at + self._lease / 2 if command.seconds == self._lease else math.inf
            if sent_at < self._pass_start:
                self._renew_at = self._now
        elif isinstance(command, messages.Acknowledge):
            self._receipts = [receipt for receipt in self._receipts if receipt not in command.receipts]
        else:
            self._commands.popleft()

    def _take_outcomes(self) -> None:
        for outcome in self._endpoint.outcomes():
            if isinstance(outcome, Received):
                self._take_file(outcome.name, outcome.content)
            elif isinstance(outcome, Sent) and outcome.condition in _FINAL_CONDITIONS:
                self._end_upload(outcome.name)

    def _end_upload(self, name: str) -> None:
        if self.uploads and name == self._upload_name:  # and not one that an earlier pass left unfinished
            self.uploads.popleft()
            self._status_is_fresh, self._hail_at = False, self._now  # for the verdict

    def _take_file(self, name: str, content: Content) -> None:
        if _FILE_NAME.fullmatch(name):
            with open_content(content) as file:
                receipt = messages.receipt(name, file)
            if self._keep(name, content) is False:
                self._declined[name] += 1
            else:
                del self._declined[name]
                self._receipts.append(receipt)
        elif isinstance(content, Path):
            content.unlink()
