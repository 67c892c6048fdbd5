"""Gives the worker one job at a time, and enters what comes of it in the catalogue."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from orbayes.flight.core.model import Model
from orbayes.flight.service import jobs
from orbayes.flight.service.plans import Plans
from orbayes.flight.service.settings import Clock
from orbayes.flight.slots.boot import Bootloader
from orbayes.flight.store import order
from orbayes.flight.store.captures import Entry, Move, Owed
from orbayes.flight.store.store import Store
from orbayes.flight.worker import Died, Worker
from orbayes.shared.errors import OrbayesError
from orbayes.shared.link import events

MOST_ATTEMPTS = 3
SCRUB_SECONDS = 600
_READY_SHARE = 0.25  # of the quota: raw data is compressed only this far ahead of the link
_RECEIPT_SECONDS = 10  # after which a file that has gone down, and has no receipt, is checked
_PACE = "seconds a byte"  # of the last classification, by which the next is kept out of a pause
_PACE_MARGIN = 1.25

_Task = Iterator[bool]  # yields True for as long as it waits for a worker


class _Overtaken(Exception):
    """What a worker had was deleted, cancelled or written to meanwhile."""


class Payload:
    """`start` gives a job to a worker. No step waits for one."""

    def __init__(
        self, plans: Plans, store: Store, bootloader: Bootloader, clock: Clock, start: Callable[..., Worker]
    ) -> None:
        self._plans, self._store, self._bootloader, self._clock = plans, store, bootloader, clock
        self._catalogue, self._queues, self._start = store.catalogue, store.catalogue.queues, start
        self._scrub_at = clock.elapsed() + SCRUB_SECONDS
        self.running: _Task | None = None
        self._next: tuple[int, Entry | Owed | None] = -1, None  # with the catalogue's revision
        self._to_check: dict[str, float] = {}
        self._short_of_room: set[int | str] = set()  # captures' numbers and fetches' names

    @property
    def paused(self) -> bool:
        """Whether there is work that must wait for the end of a pause."""
        return not self.running and math.isfinite(self._next_start)

    @property
    def fetches(self) -> int:
        """How many are to be compressed, and have room for that."""
        return len(self._queues[order.to_compress]) * (self._first_unmade is not None)

    @property
    def wake_at(self) -> float:
        """When `step` can next begin something, on the monotonic clock."""
        date = min(self._plans.next_start, math.inf if self.running else self._next_start)
        check_at = math.inf if self.running else next(iter(self._to_check.values()), math.inf)
        return min(date + (self._clock.elapsed() - self._clock.date()), check_at)

    def step(self, may_begin: bool) -> None:
        now = self._clock.elapsed()
        if now >= self._scrub_at:  # between captures too, so that flips do not pile up
            self._scrub_at = now + SCRUB_SECONDS
            self._catalogue.ledger.scrub()
            self._catalogue.save()
            self._store.undeletable.clear()
            self.retry_for_room()
            with suppress(OrbayesError, OSError):  # the next capture reports it
                self._bootloader.check()
        if may_begin and not self.running:
            if now >= next(iter(self._to_check.values()), math.inf):
                self.running = self._check_sent()
            elif self._next_start == -math.inf and (job := self._next_job()):
                self.running = self._classify(job) if isinstance(job, Entry) else self._compress(job)
        if self.running:
            with suppress(_Overtaken):
                if next(self.running, False):
                    return
            self.running = None
            self._store.folders.clear_scratch("job")

    def note_sent(self, name: str) -> None:
        self._to_check.setdefault(name, self._clock.elapsed() + _RECEIPT_SECONDS)

    def retry_for_room(self) -> None:
        """Try again what was put off for want of room on the disk."""
        if self._short_of_room:
            self._plans.retry_held(lambda entry: entry.number in self._short_of_room)
            self._short_of_room, self._next = set(), (-1, None)

    @property
    def _room_for_products(self) -> int:
        """Raw data does not count against it, so that it never stops a map."""
        return self._store.quota - self._catalogue.totals["products"]

    @property
    def _first_unmade(self) -> order.Place | None:
        unmade = self._queues[order.to_compress]
        return next((place for place in unmade if place.name not in self._short_of_room), None)

    @property
    def _next_start(self) -> float:
        """The date at which a pause lets the next job begin: minus infinity for at once."""
        if (job := self._next_job()) is None:
            return math.inf
        seconds = job.size * self._catalogue.facts.get(_PACE, 0) if isinstance(job, Entry) else 0
        return self._plans.paused_until(self._clock.date(), _PACE_MARGIN * seconds) or -math.inf

    def _next_job(self) -> Entry | Owed | None:
        """Raw data that only a rule wants waits for the captures, since one of them may raise an alert."""
        if self._next[0] != self._catalogue.revision:
            place, capture = self._first_unmade, self._next_capture()
            fetch = self._catalogue.owed(place.name) if place else None
            is_due = place and fetch and not (fetch.rule and capture) and not self._is_enough_ready(place)
            self._next = self._catalogue.revision, fetch if is_due else capture
        return self._next[1]

    def _next_capture(self) -> Entry | None:
        """None if products alone fill the quota, and must go down first."""
        waiting = (one for one in self._queues[order.to_classify] if one.number not in self._store.settling)
        if not (place := next(waiting, None)):
            return None
        entry = self._catalogue.entries[place.number]
        is_full = self._store.product_room(entry) > self._room_for_products
        return None if is_full and self._catalogue.totals["products"] else entry

    def _is_enough_ready(self, place: order.Place) -> bool:
        enough, ahead = _READY_SHARE * self._store.quota, takewhile(place.__gt__, self._queues[order.to_send])
        raw_ahead = (one.size for one in ahead if one.rank[1])
        return self._catalogue.totals["raw ready"] >= enough and sum(raw_ahead) >= enough

    def _run(
        self, entry: Entry, work: Callable[[jobs.Job], Any], owed: Owed | None = None
    ) -> Generator[bool, None, Any]:
        """Returns what a worker makes of a capture, or of a file that it owes. Raises the worker's error."""
        catalogue, folders, plans = self._catalogue, self._store.folders, self._plans
        paths, scratch = folders.paths(entry), folders.scratch / "job"
        job = jobs.Job(entry, paths, scratch, plans.settings, plans.in_force.rules or (), catalogue.facts)
        self._store.save()  # the attempt must count, even if the job takes the whole computer down
        folders.clear_scratch("job")
        worker, self._store.being_read = self._start(partial(work, job)), entry.number
        while not worker.has_ended():
            yield True
        self._store.being_read, now = 0, catalogue.entries.get(entry.number)
        if not now or now.files[:1] != entry.files[:1] or (owed and owed not in now.owed):
            raise _Overtaken
        with suppress(OSError):  # it cannot be looked at, which the worker has found too
            if not self._store.is_unchanged(now):
                raise _Overtaken
        try:
            return worker.result()
        except Died as error:
            catalogue.log(events.WorkerDied(entry.number, entry.name, str(error)))
            raise

    def _classify(self, entry: Entry) -> _Task:
        number, bootloader, failure = entry.number, self._bootloader, ""
        if entry.attempts >= MOST_ATTEMPTS:  # it stays held over reboots, until a new model comes
            self._hold(number, f"The work on it stopped {MOST_ATTEMPTS} times.", attempts=entry.attempts)
            return
        try:
            model, self._store.being_read = bootloader.check(), number
            self._store.make_room(self._store.working_room(entry))
            self._catalogue.put(replace(self._catalogue.entries[number], attempts=entry.attempts + 1))
            try:
                yield from self._make_product(number, model)
            except OrbayesError as error:
                if not (stand_in := bootloader.stand_in_for(model)):
                    raise
                failure = self._reason(error)
                try:
                    yield from self._make_product(number, stand_in)
                except OrbayesError:
                    raise error from None
        except Died:  # its attempt has been counted
            pass
        except (OrbayesError, OSError) as error:
            if isinstance(error, OSError):
                self._short_of_room.add(number)
            self._hold(number, self._reason(error))
        else:
            bootloader.judge(model, failure)

    def _make_product(self, number: int, model: Model) -> _Task:
        began, entries = self._clock.elapsed(), self._catalogue.entries
        budget = max(min(self._room_for_products, self._store.largest_product), 0)
        done: jobs.Classified = yield from self._run(entries[number], lambda job: job.classify(model, budget))
        entry, seconds = entries[number], self._clock.elapsed() - began
        if done.product:
            self._store.keep(done.product, done.content)
        for event in done.news:
            self._catalogue.log(event)
        for name, value in {**done.facts, _PACE: seconds / max(entry.size, 1)}.items():
            self._catalogue.put_fact(name, value)
        owed = {one.name: one for one in (*done.raw, *entry.fetches, done.product) if one}
        changes = {"keep": entry.keep or done.keep, "unsure": done.unsure, "owed": tuple(owed.values())}
        details = (done.product.size, *done.costs) if done.product else ()
        self._catalogue.move(entry, Move.CLASSIFY if done.product else Move.SKIP, *details, **changes)

    def _hold(self, number: int, reason: str, attempts: int = 0) -> None:
        reason = reason.encode(errors="replace").decode()  # it may quote a file name that is not text
        entry = self._catalogue.entries[number]
        self._plans.note_held(self._catalogue.move(entry, Move.HOLD, reason, attempts=attempts))

    def _compress(self, fetch: Owed) -> _Task:
        catalogue, flying = self._catalogue, self._bootloader.flying
        entry = catalogue.entries[int(fetch.name[:8])]
        nodata = flying.model.description.nodata if flying else None
        try:
            if not entry.files:
                raise OrbayesError("Its capture is no longer on board.")
            if fetch.attempts >= MOST_ATTEMPTS:
                raise OrbayesError(f"The work on it stopped {MOST_ATTEMPTS} times.")
            catalogue.put_owed(fetch.name, begun := fetch._replace(attempts=fetch.attempts + 1))
            made, path = yield from self._run(entry, lambda job: job.compress(fetch, nodata), begun)
            self._store.keep(made, path)
            catalogue.put_owed(made.name, made)
            catalogue.log(events.FetchReady(entry.number, made.name, made.size))
        except Died:  # its attempt has been counted
            pass
        except OrbayesError as error:
            catalogue.drop(fetch, self._reason(error))
        except OSError as error:
            catalogue.log(events.PlanWarning(f"{fetch.name} must wait: {error.strerror}."))
            catalogue.put_owed(fetch.name, fetch)
            self._short_of_room.add(fetch.name)

    def _check_sent(self) -> _Task:
        del self._to_check[name := next(iter(self._to_check))]
        if (owed := self._catalogue.owed(name)) and owed.size:
            content, entry = self._store.content(owed), self._catalogue.entries[int(name[:8])]
            with suppress(Died, OSError):  # it is checked again after it has next gone down
                if not (yield from self._run(entry, lambda job: jobs.is_intact(owed, content), owed)):
                    self._catalogue.remake(owed)

    def _reason(self, error: Exception) -> str:
        return str(error).replace(f"{self._plans.settings.store}/", "")
