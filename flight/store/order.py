"""What comes next: to be classified, compressed, sent or deleted. Each order is a pure function of an entry.

A function gives the capture's places in its queue, and the lowest rank is first. The catalogue keeps the
queues sorted as entries change, so no step has to look at every capture.
"""

from typing import Any, NamedTuple

from orbayes.flight.store.captures import Entry, Owed, State


class Place(NamedTuple):
    """That of a capture, or of the file `name` that it owes."""

    rank: tuple[Any, ...]
    number: int
    name: str = ""
    size: int = 0


def to_send(entry: Entry) -> list[Place]:
    """Higher priorities first. Within one, products go before raw data, and old captures before new."""
    return [_place_of(owed, entry) for owed in entry.owed if owed.size]


def to_compress(entry: Entry) -> list[Place]:
    return [_place_of(owed, entry) for owed in entry.owed if not owed.size]


def to_classify(entry: Entry) -> list[Place]:
    """Oldest first, but one that has stopped a worker waits for those that have not."""
    return _if(entry.state is State.WAITING, entry, entry.attempts)


def to_evict(entry: Entry) -> list[Place]:
    """Those that a rule lets go, then the oldest, and last those that the model was unsure of."""
    may_go = _is_expendable(entry) and all(owed.size for owed in entry.owed)
    return _if(may_go, entry, entry.keep is not False, entry.unsure)


def to_drop(entry: Entry) -> list[Place]:
    """The raw data of rules whose loss would free room. The last to go down is the first to be dropped."""
    may_go = _is_expendable(entry) and all(owed.size or owed.rule for owed in entry.owed)
    return [_place_of(owed, entry) for owed in entry.owed if owed.rule and (owed.size or may_go)]


def to_list(entry: Entry) -> list[Place]:
    """A listing takes the last, and so first leaves out the oldest of those that are merely kept."""
    return _if(True, entry, bool(entry.keep or entry.owed) or entry.state is not State.ACKNOWLEDGED)


def held(entry: Entry) -> list[Place]:
    return _if(entry.state is State.HELD, entry)


def in_inbox(entry: Entry) -> list[Place]:
    """By the name that their files share."""
    return _if(True, entry, family_of(entry.files[0].name)) if entry.in_inbox or entry.is_copy else []


QUEUES = (to_send, to_compress, to_classify, to_evict, to_drop, to_list, held, in_inbox)


def tally(entry: Entry) -> dict[str, int]:
    """What the entry adds to the catalogue's totals. `soon free` is the room that a pass can free."""
    is_passing = entry.state in (State.WAITING, State.CLASSIFIED) and not (entry.keep or to_compress(entry))
    return {
        "captures": bool(entry.files),
        "unacknowledged": entry.state is not State.ACKNOWLEDGED,
        "stored": entry.size + sum(owed.size for owed in entry.owed),
        "products": sum(owed.size for owed in entry.owed if not owed.part),
        "raw ready": sum(owed.size for owed in entry.fetches),
        "soon free": entry.size * is_passing,
    }


def family_of(name: str) -> str:
    """What the names of all of a capture's files begin with."""
    return name.lstrip(".").partition(".")[0]


def _is_expendable(entry: Entry) -> bool:
    return entry.state is State.ACKNOWLEDGED and bool(entry.files) and not entry.keep


def _place_of(owed: Owed, entry: Entry) -> Place:
    return Place((-owed.priority, bool(owed.part)), entry.number, owed.name, owed.size)


def _if(is_in_queue: bool, entry: Entry, *rank: Any) -> list[Place]:
    return [Place(rank, entry.number, size=entry.size)] if is_in_queue else []
