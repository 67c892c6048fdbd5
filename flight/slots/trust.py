"""Which keys a satellite trusts: those that it was launched with, then each key change that it has taken.

The boot record holds the changes as they were signed, and they are verified again at every boot. So writing
to the image cannot add a key.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from nacl.signing import VerifyKey

from orbayes.flight.slots.records import KEY_CHANGE_ROOM, Slot
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.key_change import MAX_KEY_CHANGE_BYTES, MAX_KEYS, KeyChange, read_key_change
from orbayes.shared.formats.keys import Keyring, key_id
from orbayes.shared.formats.upload import read_header


@dataclass(frozen=True)
class Trust:
    """`keys` are trusted now, and `kept` holds the hashes of models that boot whoever signed them.

    The first `needed` of the `changes` prove who the recovery keys are. A recovery discards the rest.
    """

    launched: Keyring
    keys: Keyring
    kept: frozenset[bytes] = frozenset()
    counter: int = 0
    changes: tuple[bytes, ...] = ()
    needed: int = 0

    @classmethod
    def following(cls, launched: Keyring, changes: Iterable[bytes]) -> "Trust":
        """Apply stored changes in turn, leaving out any that these keys do not lead to."""
        trust = cls(launched, launched)
        for upload in changes:
            with suppress(OrbayesError):
                trust = trust._applying(upload)
        return trust

    def taking(self, upload: bytes) -> "Trust":
        """The trust after a new key change. Raises `OrbayesError` with the reason if it must be refused."""
        after = self._applying(upload)
        header, change = read_key_change(upload, None)
        by_recovery_key = self.keys.find(header.key) in self.keys.recovery
        if not by_recovery_key:
            # Counting in ones keeps a thief from using up the counter, or from outrunning a recovery.
            if header.counter != self.counter + 1:
                raise OrbayesError(
                    f"The key change has counter {header.counter}, but the satellite has taken "
                    f"{self.counter}. Sign with --counter {self.counter + 1}."
                )
            if unknown := set(change.revoke) - self.keys.ids:
                raise OrbayesError(f"It revokes key {min(unknown).hex()}, but the keys are {self.keys}.")
        if len(after.keys.ids) > MAX_KEYS:
            raise OrbayesError(f"It would leave more than {MAX_KEYS} trusted keys. Revoke one.")
        is_replaceable = by_recovery_key and after.needed < len(after.changes)
        room = KEY_CHANGE_ROOM if is_replaceable else KEY_CHANGE_ROOM - MAX_KEY_CHANGE_BYTES
        if sum(map(len, after.changes)) > room:
            raise OrbayesError(
                "The boot record is full of key changes. To clear it, sign one with a recovery key, "
                "and name only operational keys in it."
            )
        return after

    def check_slot(self, slot: Slot, signed: bytes) -> None:
        """Raise unless the signed model may boot. No key change can disown the factory's."""
        name, keys = f"Slot {slot.label}", self.keys
        header = read_header(signed, None, name)
        if slot is Slot.FACTORY and header.key in self.launched.ids:
            keys = self.launched
        if header.content_hash not in self.kept:
            read_header(signed, keys, name)

    def _applying(self, upload: bytes) -> "Trust":
        header, change = read_key_change(upload, self.keys, "The key change")
        header.check_above(self.counter)
        before, by_recovery_key = self, self.keys.find(header.key) in self.keys.recovery
        change.check_signer(header.key, by_recovery_key)
        if by_recovery_key:
            cleared = Keyring((), self.keys.recovery)
            before = replace(self, keys=cleared, kept=frozenset(), changes=self.changes[: self.needed])
        keys = _changed(before.keys, change)
        alters_recovery = keys.recovery != self.keys.recovery
        if alters_recovery and self.keys.recovery and not by_recovery_key:
            raise OrbayesError("Only a recovery key may add or revoke a recovery key. Sign with one.")
        changes = (*before.changes, upload)
        needed = len(changes) if alters_recovery else self.needed
        return Trust(self.launched, keys, before.kept.union(change.keep), header.counter, changes, needed)


def _changed(keys: Keyring, change: KeyChange) -> Keyring:
    """A key that is already trusted keeps its role."""

    def updated(held: tuple[VerifyKey, ...], added: tuple[VerifyKey, ...]) -> tuple[VerifyKey, ...]:
        staying = [key for key in held if key_id(key) not in change.revoke]
        return (*staying, *(key for key in dict.fromkeys(added) if key not in keys))

    return Keyring(
        updated(keys.operational, change.add.operational), updated(keys.recovery, change.add.recovery)
    )
