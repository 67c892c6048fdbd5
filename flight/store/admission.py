"""From the inbox into the store, where a camera that uses a name again can do a capture no harm.

A whole capture is taken as soon as it is closed. Its header and companions are then only copied, since the
camera has a moment in which to add to them. A capture that ends in zeros may be whole, or laid out and half
filled, so its data is copied too. If that then changes, it is either more of the same capture or a new one.
"""

import shutil
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from orbayes.flight.store import order
from orbayes.flight.store.captures import Entry, File, Move, State
from orbayes.flight.store.inbox import Found
from orbayes.flight.store.store import Store
from orbayes.flight.worker import Worker
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import sync
from orbayes.shared.link import events

_ORIGINAL_SECONDS = 3600  # for which the camera may come back to a file that has been copied
_RETRY_SECONDS = 60  # after the disk has refused a step
_PIECE_BYTES = 2**20


class Admission:
    """`start` gives a job to a worker."""

    def __init__(self, store: Store, clock: Callable[[], float], start: Callable[..., Worker]) -> None:
        self._store, self._clock, self._start = store, clock, start
        self._catalogue, self._inbox, self._folders = store.catalogue, store.inbox, store.folders
        self._draft = store.folders.scratch / "copy"
        self.copying: tuple[Worker, Found] | None = None
        self._to_copy: dict[str, Found] = {}
        self._filling: set[str] = set()  # files that the camera comes back to, and that must first settle
        self._move_at = clock()
        for place in self._catalogue.queues[order.in_inbox]:  # its files may have gone
            self._inbox.look_again(place.rank[0])

    @property
    def arriving(self) -> int:
        return self._inbox.arriving.total() + len(self._to_copy) + bool(self.copying)

    def step(self, may_begin: bool = True) -> None:
        """Accept each capture in the inbox that is whole, in order of arrival."""
        if self.copying and self.copying[0].has_ended():
            (worker, found), self.copying = self.copying, None
            with self._trying(found.files[0].name):
                self._end_copy(worker, found)
        new: list[Found] = []
        with suppress(OSError):  # the inbox is gone, and may come back
            for family, all_found in self._inbox.look().items():
                with self._trying(family):
                    new += self._unknown(family, all_found)
        for one in sorted(new, key=lambda one: (one.changed, one.files[0].modified)):
            with self._trying(name := one.files[0].name):
                if not (whole := self._inbox.whole(one)):
                    continue
                if whole.is_early and not self._may_hurry(name):
                    self._inbox.wait(whole, "")
                elif whole.may_go_on or self._original_of(whole):
                    self._to_copy[name] = whole
                else:
                    self._accept(whole)
        while may_begin and self._to_copy and not self.copying:
            with self._trying(name := next(iter(self._to_copy))):
                self._begin_copy(self._to_copy.pop(name))
        if self._clock() >= self._move_at:
            self._move_at = self._clock() + _RETRY_SECONDS
            for place in list(self._catalogue.queues[order.in_inbox]):
                entry = self._catalogue.entries[place.number]
                if entry.in_inbox and entry.shape and not self._store.move_in(entry):
                    break

    @contextmanager
    def _trying(self, name: str) -> Iterator[None]:
        """A file that the disk refuses holds up no other."""
        try:
            yield
        except (OSError, OrbayesError):
            self._inbox.look_again(name, self._clock() + _RETRY_SECONDS)

    def _entries(self, family: str) -> list[Entry]:
        queue = self._catalogue.queues[order.in_inbox]
        start, end = (bisect_left(queue, ((name,),)) for name in (family, f"{family}\0"))
        return [self._catalogue.entries[place.number] for place in queue[start:end]]

    def _original_of(self, found: Found) -> Entry | None:
        """The capture that was copied from an earlier file of this name."""
        name = found.files[0].name
        copies = (entry for entry in self._entries(order.family_of(name)) if entry.is_copy)
        return next((entry for entry in copies if entry.files[0].name == name), None)

    def _unknown(self, family: str, found: list[Found]) -> list[Found]:
        """Also brings the entries of captures that lie in the inbox up to date."""
        unknown = {one.files[0].name: one for one in found}
        for entry in self._entries(family):
            one = unknown.get(entry.files[0].name)
            own = len(one.files) - len(one.capture.companions) if one else 0
            if one and entry.number in self._store.settling:
                if self._settle(entry, one):
                    del unknown[entry.files[0].name]
            elif one and one.files[:own] == entry.files[:own]:
                del unknown[entry.files[0].name]
                if entry.is_copy and self._inbox.has_lain(one, _ORIGINAL_SECONDS):
                    self._store.delete_originals(entry)
                elif entry.in_inbox and one.files != entry.files:  # a file has come to lie beside it
                    self._catalogue.put(replace(entry, files=one.files))
            elif entry.in_inbox:
                self._catalogue.move(entry, Move.REPLACE)
            elif not one:
                self._store.delete_originals(entry)
        return list(unknown.values())

    def _settle(self, entry: Entry, found: Found) -> bool:
        """Add what follows a capture that was taken early. Returns whether `found` needs no more."""
        inbox, store, (data, *others) = self._inbox, self._store, found.files
        is_over, may_go_on = inbox.has_lain(found, inbox.settle), store.settling[entry.number]
        is_new = data != entry.files[0] or (data.name in inbox.taken and (inbox.folder / data.name).exists())
        files = {file.name: file for file in entry.files}
        for file in () if is_new else set(others) - set(entry.files):
            path = inbox.folder / file.name
            # Until the wait is over, one that has changed may be the start of the next capture.
            if is_over or not (file.name in files or inbox.is_written_to([path])):
                with suppress(OSError, OrbayesError):  # it is then reported as a stray
                    files[file.name] = self._folders.copy_in(entry, path)
        entry = self._catalogue.put(replace(entry, files=tuple(files.values())))
        if not may_go_on and (is_over or is_new):
            store.delete_originals(entry)
        elif is_over:
            del store.settling[entry.number]
        return not (is_new and _is_as_found(found))

    def _may_hurry(self, name: str) -> bool:
        inbox, root = self._folders.inbox.stat(), self._folders.root.stat()
        return name not in self._filling and inbox.st_dev == root.st_dev

    def _begin_copy(self, found: Found) -> None:
        earlier = self._original_of(found)
        if _is_as_found(found) and not (earlier and earlier.files == found.files):
            self._store.make_room(sum(file.size for file in found.files))
            before = self._folders.paths(earlier)[0] if earlier else None
            self.copying = self._start(partial(_copy, found.capture.files, self._draft, before)), found

    def _end_copy(self, worker: Worker, found: Found) -> None:
        self._inbox.look_again(name := found.files[0].name)
        try:
            goes_on, draft = worker.result(), self._draft
        except (OrbayesError, OSError):  # with no room for a copy, the camera's own files are taken
            goes_on, draft = False, None
        try:
            if (earlier := self._original_of(found)) and goes_on and _is_as_found(found):
                for file in found.files:
                    self._folders.publish(self._draft / file.name, self._folders.home(earlier) / file.name)
                del self._inbox.watch.finished[name]
                entry: Entry | None = self._store.restart(earlier, files=found.files, shape=found.shape)
            else:
                if earlier:  # its header, which may still lie here, is not the new capture's
                    self._store.delete_originals(earlier)
                entry = self._accept(found, draft) if _is_as_found(found) else None
            if entry and found.is_early:
                self._store.settling[entry.number] = found.may_go_on
            elif entry and not found.may_go_on:
                self._store.delete_originals(entry)
            self._filling.discard(name)
            if found.is_early and (goes_on or File.at(self._inbox.folder / name) != found.files[0]):
                self._filling.add(name)
        finally:
            self._folders.clear_scratch(self._draft.name)

    def _accept(self, found: Found, copy: Path | None = None) -> Entry | None:
        store, catalogue = self._store, self._catalogue
        entry = Entry(catalogue.last_number + 1, found.name, State.WAITING, found.files, found.shape, True)
        is_short = store.make_room(entry.size + store.working_room(entry))
        if not catalogue.accept(entry):
            self._inbox.look_again(entry.files[0].name, self._clock() + _RETRY_SECONDS)
            self._inbox.wait(found, "The catalogue cannot be written.")
            return None
        self._inbox.stalled.discard(found.capture.path.name)
        if (times := self._inbox.watch.finished.pop(entry.files[0].name, 0)) > 1:
            catalogue.log(events.CaptureOverwritten(entry.number, entry.name, times))
        if is_short:
            catalogue.log(events.StoreFull(entry.number, entry.name))
        if copy:
            self._folders.publish(copy, self._folders.home(entry))
            return catalogue.put(replace(entry, in_inbox=False, is_copy=True))
        if entry.shape and not store.move_in(replace(entry, is_copy=found.is_early)):
            catalogue.log(events.CaptureWaiting(entry.name, "It cannot be moved, so it is classified there."))
        return None


def _is_as_found(found: Found) -> bool:
    return found.files == tuple(File.at(path) for path in found.capture.files if path.exists())


def _copy(paths: tuple[Path, ...], folder: Path, before: Path | None) -> bool:
    """Returns whether the data has all that `before` has, and so only goes on where that left zeros."""
    folder.mkdir(parents=True)
    for path in paths:
        sync(Path(shutil.copy2(path, folder)))
    sync(folder)
    if not before or before.stat().st_size != paths[0].stat().st_size:
        return False
    with before.open("rb") as old_file, (folder / paths[0].name).open("rb") as new_file:
        while (old := np.frombuffer(old_file.read(_PIECE_BYTES), np.uint8)).size:
            if np.any((old != np.frombuffer(new_file.read(_PIECE_BYTES), np.uint8)) & (old != 0)):
                return False
    return True
