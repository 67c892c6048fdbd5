"""How transactions end."""

import io
from dataclasses import dataclass
from pathlib import Path

from spacepackets.cfdp import ConditionCode

Content = bytes | Path


def open_content(content: Content) -> io.BufferedIOBase:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


@dataclass(frozen=True)
class Received:
    """A whole file. One that was spooled to disk is the taker's to move or delete."""

    name: str
    content: Content


@dataclass(frozen=True)
class NotReceived:
    """`size` is given for a file that was refused as too large."""

    name: str
    condition: ConditionCode
    reason: str
    size: int | None = None


@dataclass(frozen=True)
class Sent:
    """The peer has the file if `condition` is NO_ERROR."""

    name: str
    condition: ConditionCode = ConditionCode.NO_ERROR


Outcome = Received | NotReceived | Sent
