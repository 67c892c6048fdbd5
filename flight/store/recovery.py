"""Brings the catalogue into line with the folders at boot.

This mends what a power cut left half done, and takes over a store of an earlier version. Whatever is in
doubt is pinned, classified and sent again: no capture is deleted here.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orbayes.flight.store import earlier
from orbayes.flight.store.captures import Entry, File, Move, Owed, State
from orbayes.flight.store.catalogue import EVENTS_STORED, LAST_CAPTURE, LAST_EVENT, Catalogue
from orbayes.flight.store.folders import Folders
from orbayes.flight.store.inbox import shape_of
from orbayes.shared.formats.envi import captures_among
from orbayes.shared.formats.plan import WHOLE
from orbayes.shared.link import events
from orbayes.shared.link.encoding import LINK_VERSION

NO_PLANS: dict[str, Any] = {"counters": {}, "in_force": {}, "waiting": []}
_CAPTURE_FOLDER = re.compile(r"(\d{8})-(.+)")
# Version 1 had a product's priority in its name, in ten-thousandths.
_OWED_FILE = re.compile(r"(\d{8})-(.+)\.(?:v2\.orbp|(\d{4})\.orbp|[^.]+\.ccsds123)")
_ATTEMPTS_IN_VERSION_1 = ".attempts"


def recover(folders: Folders, catalogue: Catalogue) -> None:
    root, ledger = folders.root, catalogue.ledger
    frames = earlier.read_frames(root / "memory")
    memory = earlier.read_message(frames[0], root / "memory") if frames else earlier.Memory()
    if ledger.is_whole:
        doubt = ""
    elif ledger.is_new and not (frames and frames[0][0] == LINK_VERSION):
        doubt = _take_over(folders, catalogue, memory if frames else None)
    else:
        doubt = "Both its copies are missing" if ledger.is_new else "A record is damaged in both its copies"
        catalogue.put_fact(LAST_CAPTURE, max(catalogue.last_number, memory.last_capture))
        catalogue.put_fact(LAST_EVENT, max(catalogue.newest_event, memory.event - 1))
    known = set(catalogue.entries)
    for match, home in _matching(folders.captures, _CAPTURE_FOLDER):
        with suppress(OSError):  # a bad sector must not hide the others
            _find_capture(_entry_of(match, catalogue), home, folders, catalogue)
    for match, path in (*_matching(root / "products", _OWED_FILE), *_matching(root / "fetched", _OWED_FILE)):
        with suppress(OSError):
            _find_owed(match, path, catalogue, may_remake=bool(doubt) or int(match[1]) in known)
    for entry in list(catalogue.entries.values()):
        _check_entry(entry, folders, catalogue, pin=bool(doubt))
    catalogue.put_fact(LAST_CAPTURE, max([catalogue.last_number, *catalogue.entries]))
    if doubt:  # a plan that waits may have been cancelled
        catalogue.put_fact("plans", catalogue.facts.get("plans", NO_PLANS) | {"waiting": []})
        catalogue.log(events.CatalogueRebuilt(doubt))
    if catalogue.save():
        for name in earlier.EARLIER_FILES:
            with suppress(OSError):  # it is missing, or will never be read again
                (root / name).unlink()


def _take_over(folders: Folders, catalogue: Catalogue, memory: earlier.Memory | None) -> str:
    """From a store of version 1 or 2, or an empty one. Returns any doubt."""
    root, doubt, facts = folders.root, "", dict[str, Any]()
    frames = earlier.read_frames(root / "events")
    log = {one.number: one for one in (earlier.read_message(data, root / "events") for data in frames)}
    memory = memory or earlier.Memory(min(log, default=1))
    is_version_1 = any(data[0] == 1 for data in frames + earlier.read_frames(root / "memory"))
    if (root / "catalogue.sqlite").exists() or (any(folders.captures.glob("*")) and not is_version_1):
        try:
            entries, facts = earlier.read_version_2(root)
            for entry in entries:
                catalogue.put(entry)
        except Exception as error:  # it has no checksums, so damage may show as any error
            doubt = f"It is missing, or of version 2 and unreadable ({error})"
    if "plans" not in facts:
        with suppress(OSError, ValueError):  # there was no plan, or both its copies are lost
            facts["plans"] = json.loads((root / "plans.json").read_bytes())
    with suppress(KeyError, TypeError):  # `Plans` reports the damage
        in_force = facts.setdefault("plans", json.loads(json.dumps(NO_PLANS)))["in_force"]
        in_force["settings"] = in_force.get("settings", {}) | {"false_alarm_rate": memory.false_alarm_rate}
    facts[LAST_CAPTURE] = max(facts.get(LAST_CAPTURE, 0), memory.last_capture)
    for name, value in (facts | {EVENTS_STORED: memory.event - 1, LAST_EVENT: memory.event - 1}).items():
        catalogue.put_fact(name, value)
    for number in sorted(number for number in log if number >= memory.event):
        catalogue.keep_event(log[number])
    return doubt


def _matching(folder: Path, pattern: re.Pattern[str]) -> Iterator[tuple[re.Match[str], Path]]:
    return ((match, path) for path in sorted(folder.glob("*")) if (match := pattern.fullmatch(path.name)))


def _entry_of(match: re.Match[str], catalogue: Catalogue) -> Entry:
    return catalogue.entries.get(int(match[1])) or Entry(int(match[1]), match[2])


def _find_capture(entry: Entry, home: Path, folders: Folders, catalogue: Catalogue) -> None:
    if entry.files and not entry.in_inbox:
        return
    counted = home / _ATTEMPTS_IN_VERSION_1
    paths = sorted(path for path in home.iterdir() if path != counted)
    if entry.in_inbox and {path.name for path in paths} >= {file.name for file in entry.files}:
        catalogue.put(replace(entry, in_inbox=False, is_copy=True))  # any originals are then cleared away
        return
    found = captures_among(paths)
    if entry.in_inbox or not found:  # the power went while it was being moved in
        folders.move_back(home)
        if not home.exists():
            return
        paths, found = [path for path in paths if path.exists()], []
    files = tuple(map(File.at, dict.fromkeys([*(found[0].files if found else ()), *paths])))
    attempts = counted.stat().st_size if counted.exists() else 0
    catalogue.put(replace(entry, files=files, in_inbox=False, attempts=attempts))
    counted.unlink(missing_ok=True)


def _find_owed(match: re.Match[str], path: Path, catalogue: Catalogue, may_remake: bool) -> None:
    """A file that the catalogue does not know goes down, unless it is better made again, with its events."""
    entry = _entry_of(match, catalogue)
    found = Owed(path.name, f"{path.parent.name}/{path.name}", size=path.stat().st_size, part=WHOLE)
    if any(owed.path == found.path for owed in entry.owed):
        return
    if path.suffix != ".orbp":
        catalogue.put(replace(entry, owed=(*entry.owed, found)))
    elif entry.state is State.CLASSIFIED or (entry.files and may_remake):
        path.unlink()
    else:
        product = entry.new_product(int(match[3] or 0) / 10_000)._replace(path=found.path, size=found.size)
        catalogue.put(replace(entry, state=State.CLASSIFIED, attempts=0, owed=(*entry.owed, product)))


def _check_entry(entry: Entry, folders: Folders, catalogue: Catalogue, pin: bool) -> None:
    """Stop counting files that were deleted by hand, or just before a power cut."""
    missing = [owed for owed in entry.owed if owed.size and _is_missing(folders.root / owed.path)]
    paths = [path for path in folders.paths(entry) if entry.in_inbox or not _is_missing(path)]
    if entry.files and not paths:
        catalogue.move(entry, Move.LOSE)
    elif paths:
        files = tuple(file for file in entry.files if file.name in {path.name for path in paths})
        shape = entry.shape or next(map(shape_of, captures_among(paths)), ())
        if (now := replace(entry, files=files, shape=shape, keep=pin or entry.keep)) != entry:
            catalogue.put(now)
    for owed in missing:
        catalogue.remake(owed)


def _is_missing(path: Path) -> bool:
    with suppress(OSError):  # what cannot be looked at may still be there
        return not path.exists()
    return False
