"""Keeps the link supplied with the files that are owed, and sends each again for want of a receipt."""

import math
from contextlib import suppress
from itertools import chain, filterfalse, islice
from operator import attrgetter
from typing import NamedTuple

from spacepackets.cfdp import ConditionCode

from orbayes.flight.store import order
from orbayes.flight.store.captures import Owed
from orbayes.flight.store.store import Store
from orbayes.shared.link.cfdp.outcomes import Sent
from orbayes.shared.link.cfdp.sender import MOST_OPEN_FILES
from orbayes.shared.link.cfdp.unfinished import save_unfinished
from orbayes.shared.link.endpoint import Endpoint

_RECEIPT_SECONDS_IN_A_PASS = 60.0  # a station that opens passes signs its receipts at once
_RECEIPT_SECONDS = 86_400.0  # any other needs an operator to send them up
_SAVE_SECONDS = 10.0


class _Ended(NamedTuple):
    time: float
    failures: int  # in a row

    def resend_at(self, in_pass: bool) -> float:
        longest = _RECEIPT_SECONDS_IN_A_PASS if in_pass else _RECEIPT_SECONDS
        return self.time + (min(2 ** min(self.failures - 1, 20), longest) if self.failures else longest)


class Transfers:
    """Progress is saved in the store's file ``unfinished``, whose loss costs only time."""

    def __init__(self, link: Endpoint, store: Store) -> None:
        self._link, self._store, self._catalogue = link, store, store.catalogue
        self._ended: dict[str, _Ended] = {}
        self._resting: set[str] = set()
        self._offered_at = -1  # a revision of the catalogue
        self._in_pass, self._saved = False, link.progress
        self._resend_at, self._save_at = math.inf, -math.inf
        store.on_new_file = self._resting.discard

    @property
    def wake_at(self) -> float:
        return min(self._resend_at, math.inf if self._link.progress == self._saved else self._save_at)

    def note(self, sent: Sent, now: float) -> None:
        """A file that failed goes again after a second, and after twice as long each further time."""
        failures = self._ended[sent.name].failures if sent.name in self._ended else 0
        failures = 0 if sent.condition == ConditionCode.NO_ERROR else failures + 1
        ended = self._ended[sent.name] = _Ended(now, failures)
        self._resting.add(sent.name)
        self._resend_at, self._offered_at = min(self._resend_at, ended.resend_at(self._in_pass)), -1

    def step(self, now: float, in_pass: bool) -> None:
        """A higher priority interrupts a file. Within one priority, a begun file is finished first."""
        if now >= self._resend_at or in_pass != self._in_pass:
            self._ended = {name: ended for name, ended in self._ended.items() if self._ready(name)}
            waits = {name: at for name, one in self._ended.items() if (at := one.resend_at(in_pass)) > now}
            self._resting &= waits.keys()
            self._resend_at = min(waits.values(), default=math.inf)
            self._in_pass, self._offered_at = in_pass, -1
        if self._offered_at != self._catalogue.revision:
            self._offered_at, begun = self._catalogue.revision, self._link.sender.bookmarks
            names = map(attrgetter("name"), self._catalogue.queues[order.to_send])
            first = islice(filterfalse(self._resting.__contains__, names), MOST_OPEN_FILES)
            due = list(filter(None, map(self._ready, dict.fromkeys(chain(begun, first)))))
            due.sort(key=lambda owed: -owed.priority)
            self._link.sender.offer({owed.name: self._store.content(owed) for owed in due})
        if now >= self._save_at and self._link.progress != self._saved:
            self._save_at = now + _SAVE_SECONDS
            self.save()

    def save(self) -> None:
        """Let transfers outlive the power, which many missions switch off between passes."""
        self._saved = self._link.progress
        with suppress(OSError):  # they would start again
            save_unfinished(self._store.folders.root / "unfinished", self._link.unfinished())

    def _ready(self, name: str) -> Owed | None:
        return owed if (owed := self._catalogue.owed(name)) and owed.size else None
