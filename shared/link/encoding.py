"""Messages as bytes: a version, a type code, then the fields of a dataclass in order, big-endian.

A dataclass is a message's only definition. Its annotations give both this codec and the XTCE dictionary.
"""

import io
import math
import struct
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args, get_origin

from orbayes.shared.errors import NewerFormatError, OrbayesError

LINK_VERSION = 3
MOST_TEXT_BYTES = 400  # so that any event fits one frame

# The letter is `struct`'s, for the number itself or for the length that comes before bytes, text or a tuple.
Uint32 = Annotated[int, "I"]
_USUAL_FORMATS = {int: "q", bool: "?", float: "d", float | None: "d", str: "H", bytes: "H", tuple: "H"}

MESSAGES: dict[int, type["Message"]] = {}


@dataclass_transform(frozen_default=True)
class Message:
    """The base of all that is sent or logged. Each subclass that names a type code is a frozen dataclass."""

    code: ClassVar[int]

    def __init_subclass__(cls, code: int | None = None) -> None:
        if code is not None:
            assert code not in MESSAGES
            cls.code = code
            MESSAGES[code] = dataclass(frozen=True)(cls)


@dataclass(frozen=True)
class Layout:
    """How a field is written: as a `number`, as a `number` of bytes and then those, or as a message."""

    kind: Any
    number: struct.Struct
    item: Any  # the annotation of a tuple's items
    has_length: bool
    is_message: bool
    has_code: bool  # the field may hold one of several messages, whose code then comes first


@cache
def layout_of(annotation: Any) -> Layout:
    plain, *letter = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    kind, item = (tuple, get_args(plain)[0]) if get_origin(plain) is tuple else (plain, None)
    number = struct.Struct(">" + (letter[0] if letter else _USUAL_FORMATS.get(kind, "B")))
    has_length, is_message = kind in (str, bytes, tuple), kind not in _USUAL_FORMATS
    return Layout(kind, number, item, has_length, is_message, is_message and not is_dataclass(kind))


def encode(message: Message) -> bytes:
    return bytes([LINK_VERSION]) + _encode(message, Message)


def decode(data: bytes, name: object = "The packet") -> Message:
    """The message in `data`. If it is malformed or of another version, an `OrbayesError` names `name`."""
    if data and data[0] > LINK_VERSION:
        raise NewerFormatError(name, "message", data[0], LINK_VERSION)
    if data and data[0] < LINK_VERSION:
        raise OrbayesError(
            f"{name} has link version {data[0]}, not {LINK_VERSION}. Use the same release at both ends."
        )
    stream = io.BytesIO(data[1:])
    try:
        message = _decode(stream, Message)
        if stream.read(1):
            raise ValueError("bytes are left over")
    except ValueError as error:
        raise OrbayesError(f"{name} is malformed: {error}. Use the same release at both ends.") from error
    return message


def decode_stored(data: bytes, name: object = "The store") -> Message:
    """A message of version 2 or later that is known to be intact.

    A message gains fields only at its end, so those that an earlier version lacks are read as empty or 0.
    """
    if data[0] > LINK_VERSION:
        raise NewerFormatError(name, "message", data[0], LINK_VERSION)
    return _decode(io.BytesIO(data[1:] + bytes(MOST_TEXT_BYTES)), Message)


def printable(text: bytes) -> str:
    """Text from the link ends up on terminals, so it may hold no control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text.decode(errors="ignore"))


def read_exactly(stream: io.BytesIO, count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise ValueError("it ends early")
    return data


def _encode(value: Any, annotation: Any) -> bytes:
    layout = layout_of(annotation)
    if layout.is_message:
        body = b"".join(_encode(getattr(value, field.name), field.type) for field in fields(value))
        return layout.number.pack(value.code) + body if layout.has_code else body
    if not layout.has_length:
        return layout.number.pack(math.nan if value is None else value)
    if layout.kind is str:  # cut between letters, as other readers insist on whole UTF-8
        value = printable(value.encode(errors="replace")[:MOST_TEXT_BYTES]).encode()
    elif layout.kind is tuple:
        value = b"".join(_encode(item, layout.item) for item in value)
    return layout.number.pack(len(value)) + value


def _decode(stream: io.BytesIO, annotation: Any) -> Any:
    layout = layout_of(annotation)
    if layout.is_message and not layout.has_code:
        return layout.kind(*(_decode(stream, field.type) for field in fields(layout.kind)))
    (number,) = layout.number.unpack(read_exactly(stream, layout.number.size))
    if layout.has_code:
        if number not in MESSAGES or not issubclass(MESSAGES[number], layout.kind):
            raise ValueError(f"type {number} does not belong here")
        return _decode(stream, MESSAGES[number])
    if not layout.has_length:
        if math.isnan(number) and layout.kind is float:
            raise ValueError("a number is missing")
        return None if math.isnan(number) else number
    content = read_exactly(stream, number)
    if layout.kind is not tuple:
        return printable(content) if layout.kind is str else content
    inner, items = io.BytesIO(content), []
    while inner.tell() < number:
        items.append(_decode(inner, layout.item))
    return tuple(items)
