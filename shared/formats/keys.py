"""The Ed25519 keys that sign uploads and telecommands."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey, VerifyKey

from orbayes.shared.errors import NewerFormatError, OrbayesError
from orbayes.shared.files import MAX_KEY_BYTES, check_writable, read_at_most, whole_file, write_whole

KEY_VERSION = 2
SIGNATURE_BYTES = 64
_KEY_TEXT = re.compile(
    r"orbayes-(secret|public)-key\s+v(\d{1,5})\s+(recovery\s+)?(.*)", re.IGNORECASE | re.DOTALL
)
_SUFFIXES = {"secret": ".key", "public": ".pub"}


@dataclass(frozen=True)
class Keyring:
    """The public keys that a satellite trusts.

    Any of them signs uploads and telecommands. Only a recovery key can revoke a recovery key.
    """

    operational: tuple[VerifyKey, ...] = ()
    recovery: tuple[VerifyKey, ...] = ()

    def __iter__(self) -> Iterator[VerifyKey]:
        return iter(self.operational + self.recovery)

    def __str__(self) -> str:
        return ", ".join(key_id(key).hex() + (" (recovery)" if key in self.recovery else "") for key in self)

    @property
    def ids(self) -> set[bytes]:
        return set(map(key_id, self))

    def find(self, identity: bytes) -> VerifyKey | None:
        """The key with this 8-byte id."""
        return next((key for key in self if key_id(key) == identity), None)

    def verify(self, text: bytes, signature: bytes) -> bool:
        """Whether one of the keys signed `text`."""
        for key in self:
            with suppress(BadSignatureError):
                key.verify(text, signature)
                return True
        return False


def generate_keys(name: Path, *, overwrite: bool = False, recovery: bool = False) -> tuple[Path, Path]:
    """Write NAME.key, which only its owner can read, and NAME.pub. Returns both paths.

    With `recovery`, both files say that this is a recovery key.
    """
    if name.is_dir():
        raise OrbayesError(f"{name} is a folder. Give the keys a name, such as {name / 'mission'}.")
    stem = name.with_suffix("") if name.suffix in _SUFFIXES.values() else name
    secret, public = Path(f"{stem}.key"), Path(f"{stem}.pub")
    check_writable(public, overwrite=overwrite)
    key = SigningKey.generate()
    with whole_file(secret, overwrite=overwrite, is_secret_key=True) as draft:
        draft.touch(mode=0o600, exist_ok=False)
        draft.write_bytes(_as_text("secret", bytes(key), recovery))
        write_whole(public, _as_text("public", bytes(key.verify_key), recovery), overwrite=overwrite)
    return secret, public


def load_signing_key(path: Path) -> SigningKey:
    return SigningKey(read_key(path, "secret")[0])


def load_keyring(paths: Iterable[Path]) -> Keyring:
    """The public keys in these files, each once. Raises `OrbayesError` for a file that is not one."""
    loaded = [read_key(path, "public") for path in paths]
    recovery = dict.fromkeys(raw for raw, is_recovery in loaded if is_recovery)
    operational = dict.fromkeys(raw for raw, _ in loaded if raw not in recovery)
    return Keyring(tuple(map(VerifyKey, operational)), tuple(map(VerifyKey, recovery)))


def key_id(key: VerifyKey) -> bytes:
    """Eight bytes that tell keys apart. Messages show them in hex."""
    return hashlib.sha256(bytes(key)).digest()[:8]


def _as_text(half: str, raw: bytes, recovery: bool) -> bytes:
    """Only a recovery key needs version 2."""
    return f"orbayes-{half}-key {'v2 recovery' if recovery else 'v1'} {raw.hex()}\n".encode()


def read_key(path: Path, half: str) -> tuple[bytes, bool]:
    """The key in a file that must be the "secret" or "public" `half`, and whether it is a recovery key."""
    content = read_at_most(path, MAX_KEY_BYTES, "key")
    match = _KEY_TEXT.fullmatch(content.decode("utf-8-sig", errors="replace").strip())
    if not match:
        raise OrbayesError(f"{path} is not an Orbayes key. Make a pair with: orbayes keygen --out NAME")
    if int(match[2]) > KEY_VERSION:
        raise NewerFormatError(path, "key", int(match[2]), KEY_VERSION)
    if match[1].lower() != half:
        raise OrbayesError(
            f"{path} is a {match[1].lower()} key, but the {half} key is needed here. "
            f"Give the {_SUFFIXES[half]} file of the pair."
        )
    if not re.fullmatch(r"[0-9a-fA-F]{64}", match[4]):
        raise OrbayesError(f"{path} is damaged: a key has 64 hex digits. Restore it from a backup.")
    return bytes.fromhex(match[4]), bool(match[3])
