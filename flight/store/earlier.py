"""Reads the files in which stores of versions 1 and 2 kept what the catalogue keeps now."""

import io
import json
import math
import shutil
import struct
import tempfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from spacepackets.ccsds.spacepacket import PacketType

from orbayes.flight.store.captures import Entry, Owed, part_from_json
from orbayes.shared.link.encoding import MESSAGES, Message, decode_stored, encode, printable, read_exactly
from orbayes.shared.link.frames import Apid, FrameReader, FrameWriter

EARLIER_FILES = ("catalogue.sqlite", "catalogue.sqlite-journal", "plans.json", "events")

# The types of each message's fields in version 1: i is an LEB128 integer, f a float, t text and m a message.
_FIELDS = {26: "iif", 31: "ifm", 32: "tt", 33: "t", 34: "t", 35: "tt", 36: "ttt", 37: "tit", 38: "t", 39: "t"}
_FIELDS |= {40: "tt", 41: "t", 42: "f", 43: "iti", 44: "tt", 45: "itt", 46: "it", 47: "ititffi", 48: "itff"}
_FIELDS |= {49: "it", 50: ""}


class Memory(Message, code=26):
    """Now the bounds of the numbers given out. Its version makes an earlier release refuse the store."""

    event: int = 1  # in earlier versions, the oldest in the log
    last_capture: int = 0
    false_alarm_rate: float = 0.0


def framed(message: Message) -> bytes:
    return FrameWriter(PacketType.TM).frame(Apid.TELEMETRY, encode(message))


def read_frames(path: Path) -> list[bytes]:
    """Those that are intact."""
    reader = FrameReader()
    with suppress(OSError):  # it is missing, or on a bad sector
        return [packet.data for packet in reader.feed(path.read_bytes()) + reader.flush()]
    return []


def read_message(data: bytes, name: object = "The store") -> Any:
    return _read_version_1(io.BytesIO(data[1:]), "m") if data[0] == 1 else decode_stored(data, name)


def read_version_2(root: Path) -> tuple[list[Entry], dict[str, Any]]:
    """The captures and facts. It is read from a copy, which no lock holds. Raises if it is damaged."""
    import sqlite3

    with tempfile.TemporaryDirectory() as folder:
        for path in root.glob("catalogue.sqlite*"):
            shutil.copyfile(path, Path(folder, path.name))
        with closing(sqlite3.connect(Path(folder, "catalogue.sqlite"))) as database:
            database.row_factory = sqlite3.Row
            captures, fetches, facts, given = (
                list(map(dict, database.execute(f"SELECT * FROM {table}")))
                for table in ("captures", "fetches", "facts", "sqlite_sequence")
            )
    entries = {row["number"]: _entry(row) for row in captures}
    for row in fetches:
        number, part = row.pop("number"), part_from_json(json.loads(row.pop("part")))
        entry = entries.get(number) or Entry(number, row["name"][9:].rsplit(".", 2)[0])
        entries[number] = replace(
            entry, owed=(*entry.owed, Owed(path=f"fetched/{row['name']}", part=part, **row))
        )
    known = {row["name"]: json.loads(row["value"]) for row in facts}
    known = {name: [value] if name.startswith("target ") else value for name, value in known.items()}
    return list(entries.values()), known | {"last capture": max((row["seq"] for row in given), default=0)}


def _entry(row: dict[str, Any]) -> Entry:
    same = {key: row[key] for key in ("number", "name", "state", "attempts")}
    keep, files = None if row["keep"] is None else bool(row["keep"]), json.loads(row["files"])
    entry = Entry.from_json(same | {"files": files, "keep": keep, "shape": (), "owed": ()})
    product = entry.new_product(row["priority"])._replace(
        path=f"products/{row['product']}", size=row["product_size"]
    )
    return replace(entry, in_inbox=bool(row["in_inbox"]), owed=(product,) * (row["state"] == "classified"))


def _read_version_1(stream: io.BytesIO, kind: str) -> Any:
    if kind == "f":
        (number,) = struct.unpack("<d", read_exactly(stream, 8))
        return None if math.isnan(number) else number
    if kind == "t":
        return printable(read_exactly(stream, _read_version_1(stream, "i")))
    (first,) = read_exactly(stream, 1)
    if kind == "i":
        return first if first < 0x80 else first & 0x7F | _read_version_1(stream, "i") << 7
    return MESSAGES[first](*(_read_version_1(stream, letter) for letter in _FIELDS[first]))
