"""Telecommands and telemetry.

A command is signed together with a ticket: a random number that the satellite draws at each boot, and the
count of commands that it has taken since. A ticket is good once, on one satellite, until its next boot.
"""

import hashlib
import struct
from collections.abc import Sequence
from typing import Any, Self

from nacl.signing import SigningKey

from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.keys import SIGNATURE_BYTES, Keyring
from orbayes.shared.formats.plan_tables import encode_plan, parse_plan
from orbayes.shared.link.cfdp.outcomes import Content, open_content
from orbayes.shared.link.encoding import Message, Uint32, decode, encode

SESSION_BYTES = 12
MOST_WANTED_EVENTS = 16
_WANTED_BITS = 32
MOST_LISTED = 200
_TICKET = struct.Struct(f">{SESSION_BYTES}sI")
_COMMAND_DOMAIN = b"ORBC"  # signed but not sent, so that no command can pass for an upload


class Link(Message, code=1):
    """The radio: each direction's rate in bytes a second, and the one-way latency in seconds."""

    uplink: float
    downlink: float
    latency: float = 0.05

    def __post_init__(self) -> None:
        if not all(10 <= rate <= 1e10 for rate in (self.uplink, self.downlink)):
            raise OrbayesError(
                f"The link's rates are {self.uplink:g} B/s up and {self.downlink:g} B/s down. "
                "Choose rates from 10 B/s to 10 GB/s."
            )
        if not 0 <= self.latency <= 60:
            raise OrbayesError(f"The link's latency is {self.latency:g} s. Choose one from 0 to 60 s.")


class Hail(Message, code=2):
    """Asks for a `Status` and, while the satellite may transmit, for events. It changes nothing on board.

    Bit i of `wanted`, counted from the lowest, asks for the event numbered `first_event` + i.
    """

    tag: Uint32 = 0
    first_event: Uint32 = 0
    wanted: Uint32 = 0

    @classmethod
    def asking_for(cls, tag: int, numbers: Sequence[int]) -> Self:
        """A hail for as many of these rising event numbers as one can name."""
        first = numbers[0] if numbers else 0
        return cls(
            tag, first, sum(1 << number - first for number in numbers if number - first < _WANTED_BITS)
        )

    @property
    def events(self) -> tuple[int, ...]:
        asked = (self.first_event + bit for bit in range(_WANTED_BITS) if self.wanted >> bit & 1)
        return tuple(asked)[:MOST_WANTED_EVENTS]


class Telemetry(Message):
    """A message that the satellite sends."""


class Status(Telemetry, code=3):
    """The answer to every hail and command. `model` and `slot` are empty when nothing can boot.

    `tag` is that of the last hail, or 0 if a command came after it.
    """

    tag: Uint32
    session: bytes
    commands_taken: Uint32
    commands_refused: Uint32
    model: str
    slot: str
    on_trial: bool
    counter: Uint32
    captures: Uint32  # whose raw data is on board
    held: Uint32
    products: Uint32
    stored_bytes: int
    quota: int
    false_alarm_rate: float
    oldest_event: Uint32
    newest_event: Uint32
    key_counter: Uint32 = 0
    plan_counter: Uint32 = 0
    fetches: Uint32 = 0  # that have yet to be compressed
    paused: bool = False  # the work that is left waits for the end of a plan's pause
    packets_ignored: int = 0
    on_board: Uint32 = 0  # captures of which anything is left
    waiting: Uint32 = 0  # captures that are arriving, or have yet to be classified
    strays: Uint32 = 0  # files and folders that lie in the inbox, and have no number
    time: float = 0.0
    last_plan: str = ""  # the id of its upload
    last_key_change: str = ""


class Command(Message):
    """A message that the satellite obeys only when it is signed."""


class OpenPass(Command, code=8):
    """Lets the satellite transmit for `seconds` from now; 0 silences it."""

    seconds: float
    link: Link


class Acknowledge(Command, code=9):
    """The ground has stored these products, and the events up to this one, so they may be deleted."""

    receipts: tuple[bytes, ...]
    last_event: Uint32


class Order(Command, code=13):
    """A plan that is carried out at once. The command's ticket stands in for its counter."""

    plan: bytes

    @classmethod
    def of(cls, **tables: Any) -> Self:
        return cls(encode_plan(parse_plan(tables, "The command")))


def receipt(name: str, content: Content) -> bytes:
    """Proof of having a file whole: the eight digits of its capture's number, and the start of its hash."""
    with open_content(content) as file:
        return name[:8].encode() + hashlib.file_digest(file, "sha256").digest()[:8]


def sign_command(command: Command, key: SigningKey, session: bytes, count: int) -> bytes:
    text = _TICKET.pack(session, count % 2**32) + encode(command)
    return text + key.sign(_COMMAND_DOMAIN + text).signature


def verify_command(data: bytes, keys: Keyring, session: bytes, count: int) -> Message:
    """The message in `data`, if a trusted key signed it for exactly this ticket."""
    text, signature = data[:-SIGNATURE_BYTES], data[-SIGNATURE_BYTES:]
    if len(text) <= _TICKET.size:
        raise OrbayesError(f"It is unsigned or truncated: {len(data)} bytes cannot hold a signed command.")
    if not keys.verify(_COMMAND_DOMAIN + text, signature):
        raise OrbayesError(f"Its signature is not that of a trusted key: {keys}. Use the secret half of one.")
    found_session, found_count = _TICKET.unpack_from(text)
    if found_session != session:
        raise OrbayesError("It is outdated or replayed: it was signed for another boot or satellite.")
    if found_count != count:
        raise OrbayesError(f"It is replayed or out of turn: its count is {found_count}, not {count}.")
    return decode(text[_TICKET.size :], "The command")
