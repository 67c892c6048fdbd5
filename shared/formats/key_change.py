"""The upload that changes which keys a satellite trusts."""

import struct
from dataclasses import dataclass, field

from nacl.signing import SigningKey, VerifyKey

from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.keys import Keyring
from orbayes.shared.formats.upload import HEADER_BYTES, Header, Kind, open_upload, sign_upload

MAX_KEYS = 8
MAX_KEPT_MODELS = 2

_START = struct.Struct("<BBBB?I")
_KEY_BYTES, _ID_BYTES, _HASH_BYTES = 32, 8, 32
MAX_KEY_CHANGE_BYTES = (
    HEADER_BYTES + _START.size + MAX_KEYS * (_KEY_BYTES + _ID_BYTES) + MAX_KEPT_MODELS * _HASH_BYTES
)


@dataclass(frozen=True)
class KeyChange:
    """What a key change asks for.

    Attributes
    ----------
    add
        Keys to trust from now on. Signed by a recovery key, its operational keys replace all others.
    revoke
        The 8-byte ids of keys to trust no longer.
    keep
        The SHA-256 of each model image that may still boot although its signer is revoked.
    model_counter
        If given, the highest model counter is set to this, even if that lowers it.
    """

    add: Keyring = field(default_factory=Keyring)
    revoke: tuple[bytes, ...] = ()
    keep: tuple[bytes, ...] = ()
    model_counter: int | None = None

    def __post_init__(self) -> None:
        if max(len(list(self.add)), len(self.revoke)) > MAX_KEYS:
            raise OrbayesError(f"The key change names too many keys. A satellite trusts {MAX_KEYS} at most.")
        if len(self.keep) > MAX_KEPT_MODELS:
            raise OrbayesError(f"The key change keeps {len(self.keep)} models. Name those in slots A and B.")
        if both := self.add.ids.intersection(self.revoke):
            raise OrbayesError(f"Key {min(both).hex()} is both added and revoked. Choose one.")

    def check_signer(self, signer: bytes, is_recovery_key: bool) -> None:
        """The last key is never revoked, and a new key has to prove that it works before the old one goes."""
        if signer in self.revoke:
            raise OrbayesError(
                f"Key {signer.hex()} cannot revoke itself. Add the new key first, then revoke this with that."
            )
        if is_recovery_key and not self.add.operational:
            raise OrbayesError(
                "A change signed with a recovery key replaces every operational key, and this one names "
                "none. Give each key that should remain with --add."
            )


def sign_key_change(change: KeyChange, key: SigningKey, counter: int) -> bytes:
    """The upload that carries `change`. Key changes have a `counter` of their own, which starts at 1."""
    lists = (change.add.operational, change.add.recovery, change.revoke, change.keep)
    start = _START.pack(*map(len, lists), change.model_counter is not None, change.model_counter or 0)
    items = b"".join((*map(bytes, change.add), *change.revoke, *change.keep))
    return sign_upload(Kind.KEY_CHANGE, start + items, key, counter)


def read_key_change(
    upload: bytes, keys: Keyring | None, name: str = "The upload"
) -> tuple[Header, KeyChange]:
    """The header and content of a key change. Raises `OrbayesError` as `open_upload` does."""
    header, content = open_upload(upload, keys, Kind.KEY_CHANGE, name)
    try:
        *counts, sets_counter, model_counter = _START.unpack_from(content)
        sizes = (_KEY_BYTES, _KEY_BYTES, _ID_BYTES, _HASH_BYTES)
        layout = "".join(f"{size}s" * count for size, count in zip(sizes, counts, strict=True))
        items = iter(struct.unpack(layout, content[_START.size :]))
    except struct.error as error:
        raise OrbayesError(f"{name} is not laid out as a key change. Make one with: orbayes rekey") from error
    operational, recovery, revoke, keep = (tuple(next(items) for _ in range(count)) for count in counts)
    added = Keyring(tuple(map(VerifyKey, operational)), tuple(map(VerifyKey, recovery)))
    return header, KeyChange(added, revoke, keep, model_counter if sets_counter else None)
