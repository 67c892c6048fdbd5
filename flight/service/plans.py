"""The plans that the satellite has taken: what is in force, and what waits for its time.

A plan is first stored, in one write. When its time comes, its deletions are done, which are safe to repeat,
and then all the rest in one transaction. So after a power cut it is done whole, and once. A live command is a
plan that is not stored first.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from orbayes.flight.core.capture import Capture
from orbayes.flight.core.raw import raw_bytes_at_most
from orbayes.flight.service.settings import Settings
from orbayes.flight.slots.boot import Bootloader
from orbayes.flight.store import order
from orbayes.flight.store.captures import Entry, Move
from orbayes.flight.store.recovery import NO_PLANS
from orbayes.flight.store.store import Store
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.plan import Plan
from orbayes.shared.formats.plan_tables import decode_plan, parse_plan
from orbayes.shared.formats.upload import Kind, open_upload, upload_id
from orbayes.shared.link import events

MOST_WAITING = 16
_JUST_AFTER_SECONDS = 10
_EARLIEST_DATE = 1e9  # in 2001. A clock that reads less counts from its own start
_CLOCK_SECONDS = 600  # by which the clocks on board and on the ground may differ
_FACT = "plans"


class Plans:
    """`settings` are the `options` of ``serve`` with those of the plans laid over them.

    Counters are by signer, so that revoking a stolen key frees any that its thief has used up. The boot
    record has them too, so that an old plan cannot be replayed into a new store.
    """

    def __init__(
        self, options: Settings, store: Store, bootloader: Bootloader, date: Callable[[], float]
    ) -> None:
        self._options, self._store, self._bootloader, self._date = options, store, bootloader, date
        self._catalogue, self._log = store.catalogue, store.catalogue.log
        self._retried: set[int] = set()
        self._to_delete_if_held: set[int] = set()
        try:
            self._adopt(self._catalogue.facts.get(_FACT, NO_PLANS))
        except Exception as error:  # version 2 had no checksums, so damage may show as any error
            self._adopt(NO_PLANS)
            self._warn(f"The stored plans are damaged. Send them again. {error}")
        self._check_clock()

    @property
    def counter(self) -> int:
        """The highest that a key has used which is still trusted."""
        bootloader = self._bootloader
        return max((n for key, n in bootloader.record.plan_counters if key in bootloader.keys.ids), default=0)

    @property
    def last_upload(self) -> str:
        return str(self._state.get("upload", ""))

    @property
    def next_start(self) -> float:
        return min((plan.start for _, plan in self._waiting), default=math.inf)

    def paused_until(self, now: float, seconds: float = 0) -> float | None:
        """The end of a pause that work begun now, and lasting `seconds`, would run into.

        Just after a pause any work may begin. Otherwise work that seems to fit no gap would never be done.
        """
        pauses = self.in_force.pauses or ()
        recent = filter(None, (pause.first_after(now - _JUST_AFTER_SECONDS) for pause in pauses))
        seconds = 0 if any(end <= now for _, end in recent) else seconds
        coming = filter(None, (pause.first_after(now) for pause in pauses))
        return min((end for start, end in coming if start <= now + seconds), default=None)

    def take(self, upload: bytes) -> None:
        """Store a signed plan, for `start_due`. If it cannot be carried out whole, raise the reason."""
        header, content = open_upload(upload, self._bootloader.keys, Kind.PLAN, "The plan")
        header.check_above(self.counter)
        plan, mark = decode_plan(content), f"early {upload_id(upload)}"
        if mark in self._catalogue.facts:
            raise OrbayesError("The plan once came before a capture that it deletes. Sign it again.")
        if max(plan.delete, default=0) > self._catalogue.last_number:
            self._catalogue.put_fact(mark, True)
        self._check(plan)
        taken = {"counter": header.counter, "signer": header.key.hex(), "tables": plan.tables}
        state = self._state | {"upload": upload_id(upload), "signed": header.signed_at // 10**6}
        state["counters"] = self._state["counters"] | {header.key.hex(): header.counter}
        state["waiting"] = [*self._state["waiting"], taken]
        if not self._catalogue.promise(_FACT, state, events.PlanAccepted(header.counter, upload_id(upload))):
            raise OrbayesError("The catalogue cannot be written. Free some room with receipts or deletions.")
        self._adopt(state)
        self._check_clock()

    def obey(self, plan: Plan) -> None:
        """Carry out a live command."""
        if "from" in plan.tables:
            raise OrbayesError("A command cannot wait for a time. Send it as a plan.")
        self._check(plan)
        if problems := self._carry_out(plan, 0):
            raise OrbayesError(" ".join(problems))

    def start_due(self) -> bool:
        """Carry out the plans whose time has come, in order. Returns whether there were any."""
        was_any = False
        while due := [pair for pair in self._waiting if pair[1].start <= self._date()]:
            (taken, plan), was_any = min(due, key=lambda pair: pair[0]["counter"]), True
            counter = taken["counter"]
            if bytes.fromhex(taken["signer"]) not in self._bootloader.keys.ids:
                self._warn(f"Plan {counter} is dropped, because its key has been revoked.")
            else:
                self._log(events.PlanStarted(counter, plan.summary or "nothing"))
                for problem in self._carry_out(plan, counter):
                    self._warn(problem)
                for line in self._store.listing() if plan.list_captures else ():
                    self._log(line)
            self._change(waiting=[other for other in self._state["waiting"] if other is not taken])
        return was_any

    def retry_held(self, is_chosen: Callable[[Entry], bool] = lambda entry: True) -> None:
        """What is no cube by its header stays held."""
        for entry in [self._catalogue.entries[place.number] for place in self._catalogue.queues[order.held]]:
            if entry.shape and is_chosen(entry):
                self._retried.add(self._catalogue.move(entry, Move.RETRY).number)

    def note_held(self, entry: Entry) -> None:
        """One that was being tried again when the held captures were deleted goes now."""
        if entry.number in self._to_delete_if_held and (problem := self._store.discard(entry.number)):
            self._warn(problem)

    def report_unusable(self) -> None:
        """Tell the ground of each rule and setting that names what the flying model lacks."""
        if flying := self._bootloader.flying:
            model = flying.model
            for problem in self.in_force.problems(model.description.classes, model.has_novelty):
                self._warn(problem)

    def _check(self, plan: Plan) -> None:
        if plan.start > self._date() and len(self._waiting) >= MOST_WAITING:
            raise OrbayesError(f"{MOST_WAITING} plans already wait for their time. Cancel some first.")
        if min(_times_in(plan), default=math.inf) < _EARLIEST_DATE <= self._date():
            raise OrbayesError(
                'The plan has a time such as "T+2h", but the clock on board reads a date. '
                "Write a date and time, such as 2027-03-01T12:00:00Z."
            )
        for number in (*plan.pin, *(fetch.capture for fetch in plan.fetches)):
            if not ((entry := self._catalogue.entries.get(number)) and entry.files):
                raise OrbayesError(f"Capture {number} is not on board. Leave it out of the plan.")
        for fetch in plan.fetches:
            try:
                blank = np.broadcast_to(np.uint8(0), self._catalogue.entries[fetch.capture].shape)
                raw_bytes_at_most(Capture.from_array(blank), *fetch.part[:3])
            except OrbayesError as error:
                reason = error if blank.ndim else "Its header describes no whole cube."
                raise OrbayesError(f"The plan cannot fetch capture {fetch.capture}. {reason}") from error
        if plan.delete and plan.delete[-1] > (last := self._catalogue.last_number):
            raise OrbayesError(f"There is no capture {plan.delete[-1]} to delete: the last is {last}.")
        if plan.last_event > (newest := self._catalogue.newest_event):
            raise OrbayesError(f"The plan acknowledges event {plan.last_event}, but the last is {newest}.")
        if (rate := plan.settings.get("false_alarm_rate")) and (flying := self._bootloader.flying):
            flying.model.novelty_threshold(rate)  # raises if the model has none for this rate

    def _check_clock(self) -> None:
        """One that reads earlier than the last plan was signed is not set, whatever year it starts in."""
        plans = (self.in_force, *(plan for _, plan in self._waiting))
        has_dates = any(time >= _EARLIEST_DATE for plan in plans for time in _times_in(plan))
        if has_dates and (now := self._date()) < self._state.get("signed", _EARLIEST_DATE) - _CLOCK_SECONDS:
            self._warn(f"Plans have dates, but the clock is not set: it reads {now:,.0f} s since 1970.")

    def _carry_out(self, plan: Plan, counter: int) -> list[str]:
        """Returns what could not be done."""
        catalogue, entries = self._catalogue, self._catalogue.entries
        doomed = list(plan.delete)
        if plan.delete_held:
            doomed += [place.number for place in catalogue.queues[order.held]]
            self._to_delete_if_held |= self._retried & {p.number for p in catalogue.queues[order.to_classify]}
        problems = list(filter(None, map(self._store.discard, doomed)))
        catalogue.forget_events(plan.last_event)
        for receipt in plan.receipts:
            self._store.acknowledge(receipt)
        for fetch in [one for n in plan.cancel_fetches if n in entries for one in entries[n].fetches]:
            catalogue.drop(fetch, "A plan cancelled it.")
        for numbers, keep in ((plan.unpin, None), (plan.pin, True)):
            for entry in [entries[n] for n in numbers if n in entries and (keep or entries[n].keep)]:
                catalogue.put(replace(entry, keep=keep))
        tags = (f"plan{counter}-{index}" for index in count(1))
        for request in plan.fetches:
            if not (source := entries.get(number := request.capture)):
                problems.append(f"Capture {number} was deleted before plan {counter} could fetch it.")
                continue
            fetches = (source.new_fetch(tag, request.part, request.priority) for tag in tags)
            fetch = next(fetch for fetch in fetches if not catalogue.owed(fetch.name))
            catalogue.put_owed(fetch.name, fetch)
        in_force = self._state["in_force"] | {
            key: plan.tables[key] for key in ("rule", "pause") if key in plan.tables
        }
        in_force["settings"] = in_force.get("settings", {}) | plan.tables.get("settings", {})
        waiting = [taken for taken in self._state["waiting"] if taken["counter"] not in plan.cancel_plans]
        self._change(in_force=in_force, waiting=waiting)
        if "false_alarm_rate" in plan.settings:
            self._log(events.ThresholdSet(self.settings.false_alarm_rate))
        if plan.settings.keys() - {"false_alarm_rate"}:  # a capture may be held for want of memory or bytes
            self.retry_held()
        if plan.rules or "cloud_classes" in plan.settings:
            self.report_unusable()
        return problems

    def _change(self, **changes: Any) -> None:
        if (state := self._state | changes) != self._state:
            self._catalogue.put_fact(_FACT, state)
            self._adopt(state)

    def _adopt(self, state: dict[str, Any]) -> None:
        self._state, self.in_force = state, parse_plan(state["in_force"])
        self._waiting = [(taken, parse_plan(taken["tables"])) for taken in state["waiting"]]
        self._bootloader.keep_plan_counters(state["counters"])
        given = {key: value for key, value in self.in_force.settings.items() if value is not None}
        self.settings, store = replace(self._options, **given), self._store
        store.awaited = {
            n for _, plan in self._waiting for n in (*plan.pin, *(f.capture for f in plan.fetches))
        }
        store.quota, store.largest_product = self.settings.quota, self.settings.largest_product

    def _warn(self, reason: str) -> None:
        self._log(events.PlanWarning(reason))


def _times_in(plan: Plan) -> list[float]:
    return [time for time in (plan.start, *(pause.start for pause in plan.pauses or ())) if time > -math.inf]
