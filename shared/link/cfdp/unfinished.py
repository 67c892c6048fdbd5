"""The transfers that were cut short, kept on disk for another process to take up."""

import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import write_whole
from orbayes.shared.link.encoding import Message, Uint32, decode_stored, encode

_CRC_BYTES = 4


@dataclass(frozen=True)
class Bookmark(Message):
    """How far the file with this fingerprint had been sent, and its checksum up to there."""

    name: str
    fingerprint: bytes
    transaction: Uint32
    progress: int = 0
    checksum: Uint32 = 0


@dataclass(frozen=True)
class PartialFile(Message):
    """A file's Metadata and any EOF, the `bounds` of what has arrived, and that, unless it was spooled."""

    pdus: tuple[bytes, ...]
    bounds: Annotated[tuple[int, ...], "I"]
    content: Annotated[bytes, "I"]


class Unfinished(Message, code=25):
    sent: Annotated[tuple[Bookmark, ...], "I"] = ()
    received: Annotated[tuple[PartialFile, ...], "I"] = ()


def load_unfinished(path: Path) -> Unfinished:
    """Nothing, if the file is missing, damaged or a later release's. The transfers then start again."""
    with suppress(OrbayesError, OSError):
        content = path.read_bytes()
        body = content[:-_CRC_BYTES]
        if body and content == _with_crc(body) and isinstance(found := decode_stored(body), Unfinished):
            return found
    return Unfinished()


def save_unfinished(path: Path, unfinished: Unfinished) -> None:
    if unfinished == Unfinished():
        path.unlink(missing_ok=True)
    else:
        write_whole(path, _with_crc(encode(unfinished)), overwrite=True)


def _with_crc(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(_CRC_BYTES, "big")
