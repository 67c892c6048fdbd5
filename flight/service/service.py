"""The supervisor: it owns the link and the catalogue, reads only headers, and never waits for a job."""

import math
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from spacepackets.cfdp import ConditionCode

from orbayes.flight.service.payload import MOST_ATTEMPTS, Payload
from orbayes.flight.service.plans import Plans
from orbayes.flight.service.settings import Clock, Settings
from orbayes.flight.service.telemetry import TelemetryQueue
from orbayes.flight.service.transfers import Transfers
from orbayes.flight.slots.boot import Bootloader
from orbayes.flight.slots.storage import Storage
from orbayes.flight.store import order
from orbayes.flight.store.admission import Admission
from orbayes.flight.store.catalogue import Catalogue
from orbayes.flight.store.folders import Folders
from orbayes.flight.store.inbox import SETTLE_SECONDS, Inbox
from orbayes.flight.store.store import Store
from orbayes.flight.worker import Worker
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.keys import load_keyring
from orbayes.shared.formats.plan import Plan
from orbayes.shared.formats.plan_tables import decode_plan
from orbayes.shared.formats.upload import Kind, read_header, upload_id
from orbayes.shared.link import events, messages
from orbayes.shared.link.cfdp.outcomes import NotReceived, Received, Sent
from orbayes.shared.link.cfdp.unfinished import load_unfinished
from orbayes.shared.link.encoding import Message, decode, encode
from orbayes.shared.link.endpoint import Endpoint
from orbayes.shared.link.frames import Apid, Packet
from orbayes.shared.link.settings import USUAL_LINK, LinkSettings

LONGEST_PASS = 86_400.0
_BEACON_SECONDS = 2.0
_BYTES_BETWEEN_BEACONS = 12_000  # so that they take about a hundredth of a slow link
_UPLOAD_SLACK = 4096  # a model that does not compress grows a little
_THREAD_BYTES = 9 * 2**20  # a stack, which counts as memory though little of it is used


class Service:
    """One boot of the satellite. `echo` sees every event as it is logged, and `settle` is as for `Inbox`.

    Behind a `platform_radio`, which owns the transmitter, the service sends at its rate without a pass.
    """

    def __init__(
        self,
        settings: Settings,
        storage: Storage,
        clock: Clock,
        echo: Callable[[events.Logged], None],
        link: LinkSettings = USUAL_LINK,
        platform_radio: messages.Link | None = None,
        new_worker: Callable[[Callable[[], Any], int, float], Worker] = Worker,
        settle: float = SETTLE_SECONDS,
    ) -> None:
        def start(work: Callable[[], Any]) -> Worker:
            limits = self.plans.settings
            memory = limits.memory + limits.job_memory + (limits.threads - 1) * _THREAD_BYTES
            return new_worker(work, memory, limits.job_time)

        self.clock, folders = clock, Folders(settings.store)
        self.catalogue = catalogue = Catalogue(settings.store, clock.date, echo)
        self.bootloader = Bootloader(storage, load_keyring(settings.trust), catalogue.log, clock.date)
        self.store = Store(folders, catalogue, Inbox(folders.inbox, catalogue.log, clock.elapsed, settle))
        self._telemetry = TelemetryQueue(catalogue, clock.date)
        self.plans = Plans(settings, self.store, self.bootloader, clock.date)
        self.plans.retry_held(lambda entry: entry.attempts < MOST_ATTEMPTS)
        self.admission = Admission(self.store, clock.elapsed, start)
        self.payload = Payload(self.plans, self.store, self.bootloader, clock, start)
        largest = self.bootloader.image.capacity + _UPLOAD_SLACK
        resume = load_unfinished(settings.store / "unfinished")
        self._link = Endpoint(link, on_ground=False, largest_file=largest, resume=resume)
        self.transfers = Transfers(self._link, self.store)
        self._link_settings, self._platform_radio = link, platform_radio
        self._session = secrets.token_bytes(messages.SESSION_BYTES)
        self._taken = self._refused = self._ignored = self._tag = 0
        self._pass_end: float | None = None
        self._beacon_at = math.inf
        if platform_radio:
            self._telemetry.announcing, self._beacon_at = True, clock.elapsed()
            self._link.open(clock.elapsed(), math.inf)
            self._link.tune(platform_radio)
        try:
            catalogue.log(events.Booted(self.bootloader.check().id, self.bootloader.record.active.label))
        except OrbayesError as error:
            catalogue.log(events.NoModel(str(error)))
        self.plans.start_due()
        self.store.save()

    @property
    def is_working(self) -> bool:
        return bool(self.payload.running or self.admission.copying)

    def turn(self, packets: Iterable[Packet], may_begin: bool = True) -> None:
        """All that the service does, but to `transmit`. The harness and the real clock both drive this."""
        self.admission.step(may_begin)
        for packet in packets:
            self._receive(packet)
        if self.plans.start_due():
            self.payload.retry_for_room()
        self.store.make_room()
        self.payload.step(may_begin)
        self.store.save()

    def _receive(self, packet: Packet) -> None:
        match self._link_settings.purpose(packet.apid):
            case Apid.HAIL:
                self._answer_hail(packet.data)
            case Apid.COMMAND:
                self._take_command(packet.data)
            case Apid.TEST:
                self.refuse("Test packets are taken only by serve --simulated.")
            case Apid.FILES:
                self._ignored += not self._link.receive(packet.data, self.clock.elapsed())
                self._take_outcomes()
            case _:
                self._ignored += 1

    def transmit(self) -> list[bytes]:
        """The frames to send now. With no pass and no platform's radio, these only ever answer a packet."""
        now = self.clock.elapsed()
        if self._pass_end is not None and now >= self._pass_end:
            self._close_pass()
        if self._platform_radio and now >= self._beacon_at:
            gap = max(_BEACON_SECONDS, _BYTES_BETWEEN_BEACONS / self._platform_radio.downlink)
            self._beacon_at, self._telemetry.status_due = now + gap, True
        if self._may_transmit:
            self.transfers.step(now, in_pass=self._pass_end is not None)
        frames = self._link.transmit(now, self._next_message)
        self._take_outcomes()
        return frames

    @property
    def wake_at(self) -> float:
        """When `transmit` or the payload next has something to do, if no packet comes first."""
        now = self.clock.elapsed()
        due = [now if self._telemetry else math.inf, self._beacon_at]
        if self._may_transmit:
            due += [self.transfers.wake_at, math.inf if self._pass_end is None else self._pass_end]
        return min(max(self.payload.wake_at, now), self._link.wake_at(min(due)))

    def refuse(self, reason: str) -> None:
        self._refused += 1
        self._telemetry.status_due = True
        self._telemetry.report_unsigned(events.CommandRefused(reason))

    @property
    def _may_transmit(self) -> bool:
        return self._pass_end is not None or self._platform_radio is not None

    def _open_pass(self, seconds: float, link: messages.Link) -> None:
        now = self.clock.elapsed()
        self._pass_end = now + min(max(seconds, 0), LONGEST_PASS)
        self._link.open(now, math.inf if self._platform_radio else self._pass_end)
        self._link.tune(link)
        self._telemetry.begin_announcing()

    def _close_pass(self) -> None:
        self._pass_end = None
        self.transfers.save()
        if self._platform_radio:
            self._link.tune(self._platform_radio)
        else:
            self._telemetry.announcing = False

    def _answer_hail(self, data: bytes) -> None:
        self._telemetry.status_due = True
        with suppress(OrbayesError):  # the status tells a ground of another release which one this is
            if isinstance(hail := decode(data), messages.Hail):
                self._tag = hail.tag
                self._telemetry.repeat(hail.events if self._may_transmit else ())

    def _take_command(self, data: bytes) -> None:
        self._tag, self._telemetry.status_due = 0, True
        try:
            command = messages.verify_command(data, self.bootloader.keys, self._session, self._taken)
            self._taken += 1
            self._telemetry.note_signed()
            self._obey(command)
        except OrbayesError as error:
            self.refuse(str(error))

    def _obey(self, command: Message) -> None:
        match command:
            case messages.OpenPass(seconds, link):
                self._open_pass(seconds, link)
            case messages.Acknowledge(receipts, last_event):
                last_event = min(last_event, self.catalogue.newest_event)
                self.plans.obey(Plan(receipts=receipts, last_event=last_event))
            case messages.Order(content):
                self.plans.obey(plan := decode_plan(content))
                self._telemetry.tell(self.store.listing() if plan.list_captures else ())
            case _:
                raise OrbayesError(f"{type(command).__name__} is not a command.")
        self.payload.retry_for_room()

    def _take_outcomes(self) -> None:
        for outcome in self._link.outcomes():
            if isinstance(outcome, Sent):
                self.transfers.note(outcome, self.clock.elapsed())
                self.payload.note_sent(outcome.name)
            if isinstance(outcome, Received):
                assert isinstance(outcome.content, bytes)
                self._install(outcome.content)
            elif outcome.condition != ConditionCode.NO_ERROR:
                self._telemetry.report_unsigned(self._failure(outcome))

    def _failure(self, outcome: Sent | NotReceived) -> events.Event:
        if isinstance(outcome, NotReceived) and outcome.size:
            return events.UploadRefused(
                f"It has {outcome.size:,} bytes, but a slot takes {self.bootloader.image.capacity:,}. "
                "Train a sparser model.",
                outcome.name.removesuffix(".upload"),  # `contact` names an upload by its id
            )
        reason = outcome.reason if isinstance(outcome, NotReceived) else "It will go down again."
        return events.TransferFailed(outcome.name or "a file", outcome.condition.name, reason)

    def _install(self, upload: bytes) -> None:
        try:
            if read_header(upload, self.bootloader.keys).kind is Kind.PLAN:
                self.plans.take(upload)
                self.plans.start_due()
            else:
                taken = self.bootloader.install(upload, self.plans.settings.memory)
                self.catalogue.log(replace(taken, upload=upload_id(upload)))
                self.plans.retry_held()
                self.plans.report_unusable()
        except (OrbayesError, OSError) as error:
            self._telemetry.report_unsigned(events.UploadRefused(str(error), upload_id(upload)))
        else:
            self._telemetry.note_signed()
            self.payload.retry_for_room()
            self.transfers.save()

    def _next_message(self) -> tuple[Apid, bytes] | None:
        message = self._telemetry.take(self._status)
        return (Apid.TELEMETRY, encode(message)) if message else None

    def _status(self) -> messages.Status:
        flying, catalogue, queues = self.bootloader.flying, self.catalogue, self.catalogue.queues
        return messages.Status(
            tag=self._tag,
            session=self._session,
            commands_taken=self._taken,
            commands_refused=self._refused,
            model=flying.model.id if flying else "",
            slot=flying.slot.label if flying else "",
            on_trial=self.bootloader.on_trial,
            counter=self.bootloader.record.counter,
            captures=catalogue.totals["captures"],
            held=len(queues[order.held]),
            products=len(queues[order.to_send]),
            stored_bytes=catalogue.totals["stored"],
            quota=self.store.quota,
            false_alarm_rate=self.plans.settings.false_alarm_rate,
            oldest_event=catalogue.event_numbers.start,
            newest_event=catalogue.newest_event,
            key_counter=self.bootloader.trust.counter,
            plan_counter=self.plans.counter,
            fetches=self.payload.fetches,
            paused=self.payload.paused,
            on_board=len(catalogue.entries),
            packets_ignored=self._ignored,
            waiting=len(queues[order.to_classify]) + self.admission.arriving,
            strays=len(self.store.inbox.stalled),
            time=self.clock.date(),
            last_plan=self.plans.last_upload,
            last_key_change="".join(map(upload_id, self.bootloader.record.key_changes[-1:])),
        )
