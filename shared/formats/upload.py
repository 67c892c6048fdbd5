"""An upload: a signed header, then a payload that carries a model, a plan or a key change."""

import hashlib
import struct
import time
from dataclasses import astuple, dataclass, replace
from enum import IntEnum
from typing import Any

from nacl.signing import SigningKey

from orbayes.shared.errors import NewerFormatError, OrbayesError
from orbayes.shared.formats.differences import apply_difference
from orbayes.shared.formats.keys import SIGNATURE_BYTES, Keyring, key_id

UPLOAD_MAGIC = b"ORBU"
UPLOAD_VERSION = 2
MAX_COUNTER = 2**32 - 1
NO_BASE = bytes(8)

_START = struct.Struct("<4sH")
_FIELDS = struct.Struct("<?BIQ8s8s8sII32s32s")
_SIGNED_BYTES = _START.size + _FIELDS.size
HEADER_BYTES = _SIGNED_BYTES + SIGNATURE_BYTES


class Kind(IntEnum):
    MODEL = 0
    PLAN = 1
    KEY_CHANGE = 2

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Header:
    """What a key's owner vouches for. A model's payload is compressed; any other is the content itself."""

    rollback: bool
    kind: Kind
    counter: int
    signed_at: int  # microseconds since 1970; it makes a rollback good for one use only
    key: bytes
    content_id: bytes
    base: bytes
    content_bytes: int
    payload_bytes: int
    content_hash: bytes
    payload_hash: bytes

    def vouches_for(self, content: bytes) -> bool:
        return hashlib.sha256(content).digest() == self.content_hash

    def check_above(self, taken: int) -> None:
        """Refuse a replay. `taken` is the highest counter of this kind that the satellite has taken."""
        if self.counter <= taken:
            cure = f"Sign with --counter {taken + 1}" + ", or with --rollback" * (self.kind is Kind.MODEL)
            raise OrbayesError(
                f"The {self.kind.label} is replayed or outdated: its counter is {self.counter}, "
                f"and the satellite has taken {taken}. {cure}."
            )


def sign_upload(
    kind: Kind, content: bytes, key: SigningKey, counter: int, payload: bytes = b"", **changes: Any
) -> bytes:
    """Dated now. Only a model has a `payload` other than its content, and `changes` to its header."""
    if not 0 <= counter <= MAX_COUNTER:
        raise OrbayesError(f"The counter is {counter}. Choose one from 0 to {MAX_COUNTER}.")
    payload, content_hash = payload or content, hashlib.sha256(content).digest()
    header = Header(
        rollback=False,
        kind=kind,
        counter=counter,
        signed_at=time.time_ns() // 1000,
        key=key_id(key.verify_key),
        content_id=content_hash[:8],
        base=NO_BASE,
        content_bytes=len(content),
        payload_bytes=len(payload),
        content_hash=content_hash,
        payload_hash=hashlib.sha256(payload).digest(),
    )
    text = _START.pack(UPLOAD_MAGIC, UPLOAD_VERSION) + _FIELDS.pack(*astuple(replace(header, **changes)))
    return text + key.sign(text).signature + payload


def upload_id(upload: bytes) -> str:
    """The start of its hash, by which the satellite's events and status name it."""
    return hashlib.sha256(upload).hexdigest()[:16]


def read_header(upload: bytes, keys: Keyring | None, name: str = "The upload") -> Header:
    """The header that `upload` begins with.

    Raises
    ------
    OrbayesError
        If there is none, or, unless `keys` is None, if none of `keys` signed it.
    """
    if upload[:4] != UPLOAD_MAGIC:
        raise OrbayesError(f"{name} is not signed. Prepare it with: orbayes sign")
    if len(upload) < HEADER_BYTES:
        raise OrbayesError(f"{name} is truncated, to {len(upload)} bytes. Send the whole file.")
    version = _START.unpack_from(upload)[1]
    if version > UPLOAD_VERSION:
        raise NewerFormatError(name, "upload", version, UPLOAD_VERSION)
    rollback, kind, *fields = _FIELDS.unpack_from(upload, _START.size)
    if kind >= len(Kind):
        raise OrbayesError(f"{name} is of kind {kind}, which this release does not know. Sign it again.")
    header = Header(rollback, Kind(kind), *fields)
    if keys is None:
        return header
    if not (key := keys.find(header.key)):
        trusted = "key is" if len(keys.ids) == 1 else "keys are"
        raise OrbayesError(
            f"{name} is signed with key {header.key.hex()}, but the trusted {trusted} {keys}. "
            "Use the keys of one pair."
        )
    if not Keyring((key,)).verify(upload[:_SIGNED_BYTES], upload[_SIGNED_BYTES:HEADER_BYTES]):
        raise OrbayesError(f"{name} has a wrong signature: it was altered. Sign it again.")
    return header


def open_upload(
    upload: bytes, keys: Keyring | None, kind: Kind | None, name: str = "The upload"
) -> tuple[Header, bytes]:
    """The header and the payload of an upload. Its counter is for the caller to check.

    Raises
    ------
    OrbayesError
        If it is not whole, not of this `kind`, or signed by none of `keys`. None stands for any.
    """
    header = read_header(upload, keys, name)
    if kind is not None and header.kind is not kind:
        raise OrbayesError(f"{name} is of the kind '{header.kind.label}', but '{kind.label}' is needed here.")
    if len(upload) < (expected := HEADER_BYTES + header.payload_bytes):
        raise OrbayesError(f"{name} is truncated, to {len(upload):,} of {expected:,} bytes. Send it whole.")
    if hashlib.sha256(upload[HEADER_BYTES:]).digest() != header.payload_hash:
        raise OrbayesError(f"{name} was altered after it was signed. Sign it again.")
    return header, upload[HEADER_BYTES:]


def unpack_model(header: Header, payload: bytes, base: bytes) -> bytes:
    """The model image in a payload that has been checked."""
    model = apply_difference(payload, base, header.content_bytes)
    if not header.vouches_for(model):
        raise OrbayesError("The upload does not unpack to the signed model. Sign it again without --base.")
    return model
