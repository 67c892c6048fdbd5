"""The files of captures and of what they owe. This is the only code that deletes what the camera wrote.

A capture is deleted on the ground's word, or because its room is needed and the ground has acknowledged its
product. `order` says which goes first.
"""

import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orbayes.flight.core.downlink import SCRATCH_BYTES_A_PIXEL
from orbayes.flight.store import order
from orbayes.flight.store.captures import Entry, File, Move, Owed, State
from orbayes.flight.store.catalogue import Catalogue
from orbayes.flight.store.folders import Folders
from orbayes.flight.store.inbox import Inbox
from orbayes.flight.store.recovery import recover
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import sync
from orbayes.shared.link import events, messages
from orbayes.shared.link.cfdp.outcomes import Content

_LEAST_PRODUCT_ROOM = 2**14
_MOST_BYTES_IN_MEMORY = 8 * 2**20  # of products that a full disk could not take
_WORDS = {State.CLASSIFIED: "product waiting", State.ACKNOWLEDGED: "kept"}


class Store:
    """The folder of ``serve --store``. The plans set `quota` and `largest_product`, in bytes.

    Attributes
    ----------
    being_read, awaited
        The capture that a worker has, and those named by a plan that has yet to start. None is evicted.
    undeletable
        Those that eviction has failed at, and passes over for now.
    settling
        Those that were taken early, and are not classified yet. Each has whether its data may go on.
    """

    def __init__(self, folders: Folders, catalogue: Catalogue, inbox: Inbox) -> None:
        self.folders, self.catalogue, self.inbox = folders, catalogue, inbox
        self.quota = self.largest_product = self.being_read = 0
        self.awaited: set[int] = set()
        self._in_memory: dict[str, bytes] = {}
        self.on_new_file: Callable[[str], None] = lambda name: None
        self.undeletable: set[int] = set()
        self.settling: dict[int, bool] = {}
        recover(folders, catalogue)

    def save(self) -> None:
        """Save the catalogue, and only then delete the files that it no longer names."""
        self.catalogue.save()
        while self.catalogue.rubbish:
            self._in_memory.pop((owed := self.catalogue.rubbish.pop()).name, None)
            with suppress(OSError):  # the next boot finds it
                (self.folders.root / owed.path).unlink()

    def content(self, owed: Owed) -> Content:
        return self._in_memory.get(owed.name) or self.folders.root / owed.path

    def keep(self, owed: Owed, made: Content) -> None:
        """Take a worker's file. One that the disk had no room for waits in memory, until a reboot."""
        self.on_new_file(owed.name)
        if isinstance(made, Path):
            self.folders.publish(made, self.folders.root / owed.path)
        elif sum(map(len, self._in_memory.values())) + len(made) > _MOST_BYTES_IN_MEMORY:
            raise OSError("The disk has no room for its product.")
        else:
            self._in_memory[owed.name] = made

    def acknowledge(self, receipt: bytes) -> None:
        """Delete the file that a receipt is for, if there is one."""
        entry = self.catalogue.entries.get(int(receipt[:8]) if receipt[:8].isdigit() else 0)
        owed = entry and next((one for one in entry.owed if one.size and self._receipt(one) == receipt), None)
        if entry and owed and owed.part:
            self.catalogue.put_owed(owed.name, None)
            self.catalogue.log(events.FetchDelivered(entry.number, owed.name))
        elif entry and owed:
            self.is_unchanged(self.catalogue.move(entry, Move.ACKNOWLEDGE))

    def restart(self, entry: Entry, **changes: Any) -> Entry:
        """The camera has written more of a capture, so no earlier file or receipt stands for it."""
        asked_for = tuple(fetch._replace(size=0) for fetch in entry.fetches if not fetch.rule)
        return self.catalogue.move(entry, Move.CHANGE, owed=asked_for, **changes)

    def is_unchanged(self, entry: Entry) -> bool:
        """If not, it is classified again. In the inbox it may be another capture, and gets a new number."""
        files = self.folders.files_now(entry)
        if set(files) <= set(entry.files):
            return True
        self.catalogue.move(entry, Move.REPLACE) if entry.in_inbox else self.restart(entry, files=files)
        return False

    def move_in(self, entry: Entry) -> bool:
        if entry.number == self.being_read or self.inbox.is_written_to(self.folders.paths(entry)):
            return False
        with suppress(OSError, OrbayesError):  # the caller is told
            if self.is_unchanged(entry):
                self.folders.move_in(entry)
                self.catalogue.put(replace(entry, in_inbox=False))
                if entry.is_copy:
                    self.settling[entry.number] = False
                    self.inbox.taken.add(entry.files[0].name)
            return True
        return False

    def delete_originals(self, entry: Entry) -> None:
        """Those of the camera's files that are still the same as the store's copies."""
        copies, data = self.folders.files_now(entry), entry.files[0].name
        for file in self.folders.files_now(replace(entry, in_inbox=True)):
            path = self.folders.inbox / file.name
            is_same = file in copies and file.name not in self.inbox.taken
            if is_same and not self.inbox.is_written_to([path]) and File.at(path) == file:
                path.unlink()
        self.settling.pop(entry.number, None)
        self.inbox.taken.discard(data)
        self.inbox.look_again(data)
        self.catalogue.put(replace(entry, is_copy=False))

    def discard(self, number: int) -> str | None:
        """Delete a capture on the ground's word, unless it is gone already. Returns why that failed."""
        entry = self.catalogue.entries.get(number)
        try:
            if entry and entry.files and not self._delete(entry, Move.DISCARD):
                return f"Capture {number} was kept, because the camera has written to it again."
        except OSError as error:
            return f"Capture {number} could not be deleted: {error.strerror}."
        return None

    def product_room(self, entry: Entry) -> int:
        return min(self.largest_product, max(entry.size // 8, _LEAST_PRODUCT_ROOM))

    def working_room(self, entry: Entry) -> int:
        return math.prod(entry.shape[:2]) * SCRATCH_BYTES_A_PIXEL + self.product_room(entry)

    def make_room(self, working_room: int = 0) -> bool:
        """Evict until all that is on board, with `working_room`, fits the quota and the disk.

        Then drop the raw data that rules ordered, but not for room that the next pass frees. Returns
        whether room is still short.
        """
        catalogue = self.catalogue
        while True:
            queues = catalogue.queues[order.to_evict], reversed(catalogue.queues[order.to_drop])
            capture, raw = (next(filter(self._may_go, queue), None) for queue in queues)
            over_quota = 0 if capture else catalogue.totals["soon free"] + working_room
            if not ((capture or raw) and (place := self._shortage(working_room, over_quota))):
                return bool(self._shortage(working_room, 0))
            if capture:
                self.undeletable.add(capture.number)
                with suppress(OSError):  # the next may be on a sounder sector
                    if self._delete(catalogue.entries[capture.number], Move.EVICT, capture.size, place):
                        self.undeletable.remove(capture.number)
            elif raw and (fetch := catalogue.owed(raw.name)):
                catalogue.drop(fetch, f"The {place} needs its room.")
                self.save()

    def listing(self) -> list[events.OnBoard]:
        lines = []
        for number in sorted(p.number for p in self.catalogue.queues[order.to_list][-messages.MOST_LISTED :]):
            entry = self.catalogue.entries[number]
            words = [_WORDS.get(entry.state, str(entry.state))]
            words += ["pinned"] * bool(entry.keep) + ["raw data waiting"] * bool(entry.fetches)
            rows, columns, bands = entry.shape if entry.files and entry.shape else (0, 0, 0)
            sizes = entry.size, sum(owed.size for owed in entry.owed)
            lines.append(events.OnBoard(number, entry.name, rows, columns, bands, *sizes, ", ".join(words)))
        return lines

    def _may_go(self, place: order.Place) -> bool:
        return not any(place.number in some for some in ((self.being_read,), self.awaited, self.undeletable))

    def _shortage(self, working_room: int, over_quota: int) -> str | None:
        catalogue = self.catalogue
        if catalogue.totals["stored"] + working_room > self.quota + over_quota:
            return "quota"
        # Kept captures must not leave the camera without room for its next two.
        newest = catalogue.entries.get(catalogue.last_number)
        sizes = [newest.size if newest else 0, *(one.size for one in catalogue.queues[order.to_evict][:1])]
        with suppress(OSError):  # a disk that will not say is no reason to delete
            if shutil.disk_usage(self.folders.root).free < working_room + 2 * max(sizes):
                return "disk"
        return None

    def _delete(self, entry: Entry, move: Move, *details: Any) -> bool:
        if self.inbox.is_written_to(self.folders.paths(entry)) or not self.is_unchanged(entry):
            return False
        self.save()
        if entry.is_copy:
            self.delete_originals(entry)
        elif entry.in_inbox:  # out of the camera's reach, no new capture can take its name before the unlink
            self.move_in(entry)
        entry = self.catalogue.entries.get(entry.number, replace(entry, files=()))
        if not (entry.files and self.is_unchanged(entry)):
            return False
        for path in self.folders.paths(entry):
            path.unlink(missing_ok=True)
        with suppress(OSError):  # an empty folder does no harm
            if not entry.in_inbox:
                self.folders.home(entry).rmdir()
            sync(self.folders.inbox if entry.in_inbox else self.folders.captures)
        self.catalogue.move(entry, move, *details)
        return True

    def _receipt(self, owed: Owed) -> bytes:
        if owed.receipt:
            return bytes.fromhex(owed.receipt)
        with suppress(OSError):  # if not, it can earn none
            return messages.receipt(owed.name, self.content(owed))
        return b""
