"""The one owner of what the service remembers: captures, the files owed, events, plans and counters."""

from bisect import bisect, bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orbayes.flight.slots.storage import FileStorage
from orbayes.flight.store import order
from orbayes.flight.store.captures import Entry, Move, Owed, State
from orbayes.flight.store.earlier import Memory, framed
from orbayes.flight.store.ledger import Ledger
from orbayes.shared.errors import OrbayesError
from orbayes.shared.link import events
from orbayes.shared.link.encoding import decode_stored, encode

MOST_EVENTS = 4000  # of each sort
LAST_CAPTURE, LAST_EVENT, EVENTS_STORED = "last capture", "last event", "events stored"
_NUMBERS_AHEAD = 100, 1000  # of captures and of events


class Catalogue:
    """Changes are made in memory. A power cut keeps all that lies between two calls of `save`, or none.

    `date` is the time for an event, and `echo` sees each event once it is saved.
    """

    def __init__(self, root: Path, date: Callable[[], float], echo: Callable[[events.Logged], None]) -> None:
        self.ledger, self._date, self._echo = Ledger(root), date, echo
        self.facts = self.ledger.values
        self.entries: dict[int, Entry] = {}
        self.queues: dict[Any, list[order.Place]] = {places: [] for places in order.QUEUES}
        self.totals: Counter[str] = Counter()
        self.revision = 0  # rises with each change to an entry or a fact
        self.rubbish: list[Owed] = []  # files that were made and are no longer owed
        self._news: list[events.Logged] = []
        self._numbers: dict[str, list[int]] = defaultdict(list)  # of the events in the log, by their sort
        self._bounds_file, self._bounds = root / "memory", Memory(0, 0)
        for name, value in self.facts.items():
            if name.startswith("capture "):
                self._mirror(value["number"], Entry.from_json(value))
        for number in sorted(int(name[6:]) for name in self.facts if name.startswith("event ")):
            self._numbers[_sort_of(self._logged(number).event)].append(number)

    @property
    def last_number(self) -> int:
        return int(self.facts.get(LAST_CAPTURE, 0))

    @property
    def newest_event(self) -> int:
        return int(self.facts.get(LAST_EVENT, 0))

    @property
    def event_numbers(self) -> range:
        """Of those that the ground has yet to store."""
        return range(self.facts.get(EVENTS_STORED, 0) + 1, self.newest_event + 1)

    def accept(self, entry: Entry) -> bool:
        """False, and nothing changes, unless its number will outlive a power cut."""
        self.put(entry)
        event = Move.ACCEPT.event(entry.number, entry.name, entry.size)
        if not (is_kept := self.promise(LAST_CAPTURE, entry.number, event)):
            self.put(Entry(entry.number, entry.name))
        return is_kept

    def move(self, entry: Entry, move: Move, *details: Any, **changes: Any) -> Entry:
        """The only way to another state. `details` are the event's, after the capture's number and name."""
        assert entry.state in move.before, (entry, move)
        if move.after:  # only a capture that has just been classified has a product
            changes = {"state": move.after, "owed": entry.fetches, "attempts": 0} | changes
        else:
            changes = {"files": (), "in_inbox": False, "is_copy": False}
        if move.event:
            self.log(move.event(entry.number, entry.name, *details))
        return self.put(replace(entry, **changes))

    def put(self, entry: Entry) -> Entry:
        """An entry with no files that owes nothing is forgotten."""
        if not entry.files and entry.state is not State.CLASSIFIED:
            entry = replace(entry, state=State.ACKNOWLEDGED)
        kept = entry if entry.files or entry.owed else None
        self._mirror(entry.number, kept)
        self.put_fact(f"capture {entry.number}", kept and vars(kept))
        return entry

    def owed(self, name: str) -> Owed | None:
        entry = self.entries.get(int(name[:8]))
        return next((owed for owed in entry.owed if owed.name == name), None) if entry else None

    def put_owed(self, name: str, owed: Owed | None) -> None:
        entry = self.entries[int(name[:8])]
        others = tuple(other for other in entry.owed if other.name != name)
        self.put(replace(entry, owed=(*others, owed) if owed else others))

    def drop(self, fetch: Owed, reason: str) -> None:
        self.put_owed(fetch.name, None)
        self.log(events.FetchDropped(int(fetch.name[:8]), fetch.name, reason))

    def remake(self, owed: Owed) -> None:
        """A file is damaged or missing. It is made again, if its capture is still there by then."""
        entry = self.entries[int(owed.name[:8])]
        if owed.part:
            self.log(events.FetchDamaged(entry.number, owed.name))
            self.put_owed(owed.name, owed._replace(size=0, receipt=""))
        else:
            self.move(entry, Move.REMAKE)

    def put_fact(self, name: str, value: Any) -> None:
        self.revision += 1
        self.ledger.put(name, value)

    def promise(self, name: str, value: Any, event: events.Event) -> bool:
        """Put a fact and log its event, but only if they will outlive a power cut."""
        before = self.facts.get(name)
        self.put_fact(name, value)
        self.log(event)
        if not (is_kept := self.ledger.save()):
            self.put_fact(name, before)
            self.ledger.put(f"event {self._numbers[_sort_of(event)].pop()}", None)
            self.ledger.put(LAST_EVENT, self._news.pop().number - 1)
        self._announce()
        return is_kept

    def log(self, event: events.Event) -> None:
        self._news.append(events.Logged(self.newest_event + 1, self._date(), event))
        self.keep_event(self._news[-1])

    def save(self) -> bool:
        """Whether all is on the disk. If not, the service goes on from memory, and each save tries again."""
        is_saved = self.ledger.save()
        self._announce()
        while self.ledger.damaged:
            place = f"copy {self.ledger.paths.index(path := self.ledger.damaged.pop(0)) + 1} of the catalogue"
            is_repaired = path in self.ledger.sound
            self.log(
                events.Repaired(place) if is_repaired else events.RepairFailed(place, "It cannot be written.")
            )
        return self.save() if self._news else is_saved

    def event(self, number: int) -> events.Logged | None:
        """In the place of a run of events that were lost, one that says how many."""
        if number not in self.event_numbers:
            return None
        if f"event {number}" in self.facts:
            return self._logged(number)
        places = [(kept, bisect(kept, number)) for kept in self._numbers.values()]
        near = [one for kept, at in places for one in kept[max(at - 1, 0) : at + 1]]
        first = max((one + 1 for one in near if one < number), default=self.event_numbers.start)
        end = min((one for one in near if one > number), default=self.event_numbers.stop)
        return events.Logged(first, 0.0, events.EventsLost(end - first - 1))

    def newest_events(self, kind: type[events.Event], count: int) -> list[int]:
        return self._numbers[kind.kind][-count:]

    def forget_events(self, last: int) -> None:
        if (last := min(last, self.newest_event)) in self.event_numbers:
            self.ledger.put(EVENTS_STORED, last)
            for kept in self._numbers.values():
                self._forget_oldest(kept, bisect_left(kept, last + 1))

    def keep_event(self, logged: events.Logged) -> None:
        """Each sort has its own room, so that no number of routine events pushes out an alert."""
        self.ledger.put(f"event {logged.number}", encode(logged).hex())
        self.ledger.put(LAST_EVENT, logged.number)
        (kept := self._numbers[_sort_of(logged.event)]).append(logged.number)
        self._forget_oldest(kept, max(len(kept) - MOST_EVENTS, 0))

    def _forget_oldest(self, kept: list[int], count: int) -> None:
        for number in kept[:count]:
            self.ledger.put(f"event {number}", None)
        del kept[:count]

    def _announce(self) -> None:
        """A third record bounds the numbers, so that not even the loss of both copies gives one out twice."""
        captures, next_event, old = self.last_number, self.event_numbers.stop, self._bounds
        if self.ledger.sound and (captures > old.last_capture or next_event > old.event):
            bounds = Memory(next_event + _NUMBERS_AHEAD[1], captures + _NUMBERS_AHEAD[0])
            with suppress(OSError, OrbayesError):  # the next save tries again
                self._bounds_file.touch()
                FileStorage(self._bounds_file).write(0, framed(bounds) * 2)  # in place, as a full disk allows
                self._bounds = bounds
        while self._news:
            self._echo(self._news.pop(0))

    def _logged(self, number: int) -> Any:
        return decode_stored(bytes.fromhex(self.facts[f"event {number}"]))

    def _mirror(self, number: int, new: Entry | None) -> None:
        if old := self.entries.pop(number, None):
            self.totals.subtract(order.tally(old))
            made = {owed.path for owed in new.owed if owed.size} if new else ()
            self.rubbish += [owed for owed in old.owed if owed.size and owed.path not in made]
        if new:
            self.entries[number] = new
            self.totals.update(order.tally(new))
        for places, queue in self.queues.items():
            for place in places(old) if old else ():
                del queue[bisect_left(queue, place)]
            for place in places(new) if new else ():
                insort(queue, place)


def _sort_of(event: events.Event) -> str:
    if isinstance(event, events.Alert | events.ClassShares):
        return event.kind
    return "warning" if event.warning else "routine"
