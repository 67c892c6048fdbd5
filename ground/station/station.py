"""The ground's end of the link as a state machine: packets and times in, frames out.

A command is never simply repeated, because the satellite would refuse the copy as a replay. After a silence
the ground hails, and signs again only if the answer to that hail shows the ticket still unused.
"""

import math
import re
import shutil
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nacl.signing import SigningKey
from spacepackets.cfdp import ConditionCode

from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.upload import Kind, read_header, upload_id
from orbayes.shared.link import messages
from orbayes.shared.link.cfdp.outcomes import Content, Received, Sent
from orbayes.shared.link.cfdp.unfinished import Unfinished
from orbayes.shared.link.encoding import LINK_VERSION, decode, encode
from orbayes.shared.link.endpoint import Endpoint, timeout
from orbayes.shared.link.events import EventsLost, Logged
from orbayes.shared.link.frames import Apid, Packet
from orbayes.shared.link.settings import USUAL_LINK, LinkSettings

_FILE_NAME = re.compile(r"[0-9]{8}-[A-Za-z0-9_.-]{1,100}\.(orbp|ccsds123)")
_LARGEST_IN_MEMORY = 2**30
_FINAL = ConditionCode.NO_ERROR, ConditionCode.FILESTORE_REJECTION, ConditionCode.UNSUPPORTED_CHECKSUM_TYPE
_LEASE_SECONDS = 60.0  # the longest that a satellite transmits to a ground that has gone
_IDLE_HAIL_SECONDS = 10.0
_MOST_REFUSALS = 3
_MOST_BLIND_TRIES = 5
_MOST_RECEIPTS = 40  # in one frame
_SHORT_FRAME_BYTES = 160


@dataclass(frozen=True)
class _Awaited:
    """A command that has no answer yet, with the last status and the last hail's tag when it went."""

    command: messages.Command
    time: float
    before: messages.Status
    last_tag: int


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
        What `Endpoint.unfinished` returned in an earlier process.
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
        self.uploads: deque[tuple[str, bytes]] = deque()  # named by their ids, and not yet whole on board
        self._key, self._link, self._keep, self._log = key, link, keep, log
        self._awaited: _Awaited | None = None
        self._commands: deque[messages.Command] = deque()
        self._receipts: list[bytes] = []
        self._seen: dict[int, int] = {}  # from an event's number to the next that it does not stand for
        self._declined: Counter[str] = Counter()
        self._settings = settings
        largest = shutil.disk_usage(spool).total if spool else _LARGEST_IN_MEMORY
        self.endpoint = Endpoint(settings, on_ground=True, largest_file=largest, spool=spool, resume=resume)
        self.endpoint.tune(link)
        self._timeout = timeout(link.downlink, link.uplink, link.latency)
        self._lease = max(
            _LEASE_SECONDS, 20 * timeout(min(link.uplink, link.downlink), link.uplink, link.latency)
        )
        self._now = self._pass_start = self._pass_end = self._hail_at = -math.inf
        self._renew_at = math.inf
        self._status_is_fresh = False
        self._unanswered = self._blind_tries = self._refusals = self._tag = 0
        self._blind_pdus: deque[bytes] = deque()

    @property
    def refused(self) -> bool:
        """Whether the satellite turns down this key, so that nothing more is commanded in this pass."""
        return self._refusals >= _MOST_REFUSALS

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
        self.uploads.append((f"{upload_id(content)}.upload", content))

    def command(self, command: messages.Command) -> None:
        self._commands.append(command)

    def begin_pass(self, now: float, until: float) -> None:
        self._now = self._pass_start = self._hail_at = self._renew_at = now
        self._pass_end = until
        self._status_is_fresh = False
        self._unanswered = self._blind_tries = self._refusals = 0

    def end_pass(self) -> list[bytes]:
        """A last frame that silences the satellite before its leave runs out. No answer is awaited."""
        self._pass_end = -math.inf
        self.endpoint.open(self._now, self._now)
        if not self.status or self._awaited or self.refused:
            return []
        return [self.endpoint.frame(*self._signed(messages.OpenPass(0, self._link)))]

    def receive(self, packet: Packet, now: float) -> None:
        self._now = now
        purpose = self._settings.purpose(packet.apid)
        if purpose == Apid.FILES:
            self.endpoint.receive(packet.data, now)
            self._take_outcomes()
        elif purpose == Apid.TELEMETRY:
            self._take_telemetry(packet.data)

    def transmit(self, now: float) -> list[bytes]:
        self._now = now
        if self.uploads:  # one at a time, since their counters must arrive in order
            self.endpoint.sender.offer(dict([self.uploads[0]]))
        return self.endpoint.transmit(now, self._next_message)

    @property
    def wake_at(self) -> float:
        """When `transmit` must next be called, unless packets come first."""
        due = self._hail_at
        if self._may_command:
            due = self._now if self._next_command() else min(due, self._renew_at)
        return self.endpoint.wake_at(due if self._has_time_for_a_message(max(due, self._now)) else math.inf)

    @property
    def _may_command(self) -> bool:
        return self._status_is_fresh and not (self._awaited or self.refused)

    def _has_time_for_a_message(self, time: float) -> bool:
        return time + _SHORT_FRAME_BYTES / self._link.uplink <= self._pass_end

    def _next_message(self) -> tuple[Apid, bytes] | None:
        if not self._has_time_for_a_message(self._now):
            return None
        if self._blind_pdus:
            return Apid.FILES, self._blind_pdus.popleft()
        if self._may_command and (command := self._next_command()):
            packet = self._signed(command)
        elif self._now >= self._hail_at:
            self._tag += 1
            packet = Apid.HAIL, encode(messages.Hail.asking_for(self._tag, self._missing_events()))
        else:
            return None
        backoff = min(self._timeout * 2 ** min(self._unanswered // 4, 20), _IDLE_HAIL_SECONDS / 2)
        self._hail_at = self._now + len(packet[1]) / self._link.uplink + max(self._timeout, backoff)
        self._unanswered += 1
        return packet

    def _signed(self, command: messages.Command) -> tuple[Apid, bytes]:
        assert self.status
        self._awaited = _Awaited(command, self._now, self.status, self._tag)
        ticket = self.status.session, self.status.commands_taken
        return Apid.COMMAND, messages.sign_command(command, self._key, *ticket)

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
                self._seen |= {message.number: end} if message.number else {}

    def _take_status(self, status: messages.Status) -> None:
        if self.status and status.session != self.status.session:  # it has rebooted, and fallen silent
            self._renew_at = self._now
            self.endpoint.open(self._now, self._now)
            self._seen = {number: end for number, end in self._seen.items() if end <= status.newest_event + 1}
        self.status, self._status_is_fresh, self._unanswered = status, True, 0
        if self._awaited:
            self._settle(self._awaited, status)
        if self.refused and self.uploads and self._blind_tries < _MOST_BLIND_TRIES:
            self._send_key_change_blind(*self.uploads[0])
        if self._awaited:
            return
        wants_events = self._missing_events() and self._now < self.endpoint.open_until
        self._hail_at = self._now if wants_events else self._now + max(_IDLE_HAIL_SECONDS, self._timeout)

    def _settle(self, sent: _Awaited, status: messages.Status) -> None:
        if status.session != sent.before.session:  # it may have been obeyed, but each is safe to repeat
            self._awaited = None
        elif status.commands_taken > sent.before.commands_taken:
            self._awaited, self._refusals = None, 0
            self._command_done(sent.command, sent.time)
        elif sent.last_tag < status.tag <= self._tag:
            self._awaited = None
            self._refusals += status.commands_refused > sent.before.commands_refused

    def _send_key_change_blind(self, name: str, upload: bytes) -> None:
        """Our key may be trusted only after the next upload, which must then go without a pass."""
        with suppress(OrbayesError):
            if read_header(upload, None).kind == Kind.KEY_CHANGE:
                self._blind_tries += 1
                self._blind_pdus.extend(self.endpoint.sender.unacknowledged(name, upload))
                self._refusals = 0

    def _command_done(self, command: messages.Command, sent_at: float) -> None:
        if isinstance(command, messages.OpenPass):
            if self._blind_tries:  # we are obeyed, so the key change has arrived
                self._blind_tries = 0
                self.uploads.popleft()
                self.endpoint.sender.offer({})
            self.endpoint.open(self._now, min(sent_at + command.seconds + self._link.latency, self._pass_end))
            self._renew_at = sent_at + self._lease / 2 if command.seconds == self._lease else math.inf
            if sent_at < self._pass_start:
                self._renew_at = self._now
        elif isinstance(command, messages.Acknowledge):
            self._receipts = [receipt for receipt in self._receipts if receipt not in command.receipts]
        else:
            self._commands.popleft()

    def _take_outcomes(self) -> None:
        for outcome in self.endpoint.outcomes():
            current = self.uploads[0][0] if self.uploads else None  # an earlier pass may have left another
            if isinstance(outcome, Received):
                self._take_file(outcome.name, outcome.content)
            elif isinstance(outcome, Sent) and outcome.name == current and outcome.condition in _FINAL:
                self.uploads.popleft()
                self._status_is_fresh, self._hail_at = False, self._now  # for the verdict

    def _take_file(self, name: str, content: Content) -> None:
        if _FILE_NAME.fullmatch(name):
            receipt = messages.receipt(name, content)  # before `keep` moves it
            if self._keep(name, content) is False:
                self._declined[name] += 1
            else:
                del self._declined[name]
                self._receipts.append(receipt)
        elif isinstance(content, Path):
            content.unlink()
