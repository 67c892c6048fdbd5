"""Booting from a satellite image, and changing its model or keys without ever being unable to boot."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from orbayes.flight.core.model import Model
from orbayes.flight.slots import admission
from orbayes.flight.slots.image import Damage, SatelliteImage, holding_for
from orbayes.flight.slots.records import Action, BootRecord, Holding, Slot, SlotState
from orbayes.flight.slots.storage import Storage
from orbayes.flight.slots.trust import Trust
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.key_change import MAX_KEYS, read_key_change
from orbayes.shared.formats.keys import Keyring
from orbayes.shared.formats.upload import (
    HEADER_BYTES,
    NO_BASE,
    Header,
    Kind,
    open_upload,
    read_header,
    unpack_model,
)
from orbayes.shared.link import events

TRIAL_ATTEMPTS = 3

Result = TypeVar("Result")
Report = Callable[[events.Event], None]


class ModelChanged(RuntimeError):
    """A bit of the model flipped in memory, so what was made with it is worthless."""


@dataclass(frozen=True)
class Flying:
    slot: Slot
    header: bytes
    model: Model


class Bootloader:
    """Keeps one checked model in memory. Nothing is loaded before the first `check`, `run` or `install`."""

    def __init__(
        self, storage: Storage, keys: Keyring, report: Report, clock: Callable[[], float] = time.time
    ) -> None:
        self.image = SatelliteImage(storage)
        self.flying: Flying | None = None
        self.trust = Trust.following(keys, self.record.key_changes)
        self._report = report
        self._clock = clock
        self._beyond_repair: set[str] = set()

    @property
    def record(self) -> BootRecord:
        return self.image.record

    @property
    def keys(self) -> Keyring:
        """The keys that are trusted now."""
        return self.trust.keys

    @property
    def on_trial(self) -> bool:
        return self.record.slots[self.record.active].state is SlotState.TRIAL

    def check(self) -> Model:
        """Repair what radiation has changed, in memory and in the image, and return a sound model."""
        self._replace_lost_records()
        if had_flipped := self.flying and not _is_sound(self.flying.model):
            self.flying = None
        in_memory = self.flying.header + self.flying.model.image if self.flying else b""
        for damage in list(self.image.find_damage(in_memory)):
            self._repair(damage)
        if self.on_trial and self.record.attempts >= TRIAL_ATTEMPTS:
            self._end_trial(f"It was started {TRIAL_ATTEMPTS} times and never finished a capture.")
        if self.flying is None:
            self.flying = self._boot()
            if had_flipped:
                self._report(events.Repaired("the model in memory"))
        return self.flying.model

    def run(self, work: Callable[[Model], Result]) -> Result:
        """Do `work`, which may be called more than once, with a model that is sound before and after it."""
        for _ in range(3):
            model = self.check()
            self._count_attempts(1)  # which stands if the work takes the computer down
            try:
                return self._try(work, model)
            except (OrbayesError, OSError, ModelChanged) as error:
                self._count_attempts(-1)
                if not isinstance(error, ModelChanged):
                    raise
        raise OrbayesError("The model in memory changed during three runs in a row. The memory is faulty.")

    def stand_in_for(self, model: Model) -> Model | None:
        """The last good model, if `model` is on trial. Work at which both fail is itself at fault."""
        others = self._loaded(self.record.boot_order[1:], self.trust) if self._is_trying(model) else ()
        return next((other.model for other in others), None)

    def judge(self, model: Model, failure: str = "") -> None:
        """A model on trial passes by finishing some work, and fails if only its stand-in could."""
        if self._is_trying(model):
            self._end_trial(failure)
        if failure:
            with suppress(OrbayesError, OSError):  # the next check reports it
                self.check()

    def install(self, upload: bytes, memory: int | None = None) -> events.UploadAccepted | events.KeysChanged:
        """Put a signed model on trial, or take a key change. Returns the event to log, or raises why not."""
        if read_header(upload, self.keys).kind is Kind.KEY_CHANGE:
            return self._change_keys(upload)
        self._prepare_to_write()
        header, payload = open_upload(upload, self.keys, Kind.MODEL)
        admission.check_version(header, self.record)
        admission.check_size(header.content_bytes, self.image.capacity)
        content = unpack_model(header, payload, self._find_base(header))
        model = Model(content, "The uploaded model")
        if self.flying:
            admission.check_sensor(model, self.flying.model)
        if memory is not None:
            admission.check_memory(model, memory)
        slot = self._switch(upload[:HEADER_BYTES] + content, header)
        self.flying = Flying(slot, upload[:HEADER_BYTES], model)
        return events.UploadAccepted(model.id, header.counter, slot.label)

    def _change_keys(self, upload: bytes) -> events.KeysChanged:
        """If it revokes the flying model's signer, another model boots."""
        trust = self.trust.taking(upload)
        self._prepare_to_write()
        bootable = {one.slot for one in self._loaded(Slot, trust)}
        if self.flying and not bootable:
            raise OrbayesError(
                "The key change would leave no model that boots. Name the flying one with --keep, "
                "or first upload one that is signed with a key that stays."
            )
        header, change = read_key_change(upload, None)
        record = replace(self.record, key_changes=trust.changes)
        if change.model_counter is not None:
            record = replace(record, counter=change.model_counter, signed_at=header.signed_at)
        about = header.counter, header.key
        self.image.commit(record.noting(Action.CHANGED_KEYS, record.active, self._clock(), *about))
        self.trust = trust
        if self.flying and self.flying.slot not in bootable:
            self.flying = None
            self.check()
        return events.KeysChanged(trust.counter, str(trust.keys))

    def keep_plan_counters(self, counters: Mapping[str, int]) -> None:
        """Raise the record's counters to these, which are by key id. Those of revoked keys give way."""
        self._replace_lost_records()
        pairs = [*self.record.plan_counters, *((bytes.fromhex(key), n) for key, n in counters.items())]
        highest = sorted(dict(sorted(pairs)).items(), key=lambda pair: (pair[0] in self.keys.ids, pair[1]))
        if (kept := tuple(highest[-MAX_KEYS:])) != self.record.plan_counters:
            self._proceed_with(replace(self.record, plan_counters=kept))

    def _prepare_to_write(self) -> None:
        if self.image.hazard:
            raise OrbayesError(f"{self.image.hazard}.")
        with suppress(OrbayesError):  # an upload is also the cure for an image with nothing to boot
            self.check()

    def _loaded(self, slots: Iterable[Slot], trust: Trust) -> Iterator[Flying]:
        for slot in slots:
            with suppress(OrbayesError):  # the next slot may boot
                yield load_slot(self.image, slot, trust)

    def _switch(self, signed: bytes, header: Header) -> Slot:
        """Never to the slot of the last good model: one still on trial is given up instead."""
        slot = self.record.active if self.on_trial else Slot.B if self.record.active is Slot.A else Slot.A
        self.image.commit(replace(self.record, attempts=0).holding(slot, Holding()))
        if slot is self.record.active:
            self.flying = None
        self.image.write_slot(slot, signed)
        switched = _having_seen(replace(self.record, active=slot), header)
        switched = switched.holding(slot, holding_for(signed, SlotState.TRIAL))
        action = Action.ROLLED_BACK if header.rollback else Action.INSTALLED
        self.flying = None
        self.image.commit(switched.noting(action, slot, self._clock()))
        return slot

    def _find_base(self, header: Header) -> bytes:
        if header.base == NO_BASE:
            return b""
        for slot in Slot:
            if self.record.slots[slot].model == header.base and (signed := self.image.read_slot(slot)):
                return signed[HEADER_BYTES:]
        raise OrbayesError(
            f"The upload is a difference from model {header.base.hex()}, but the satellite flies "
            f"{self.flying.model.id if self.flying else 'none'}. Sign with that --base, or with none."
        )

    def _try(self, work: Callable[[Model], Result], model: Model) -> Result:
        try:
            result, failure = run_verified(work, model), ""
        except OrbayesError as error:
            if not (stand_in := self.stand_in_for(model)):
                raise
            try:
                result, failure = run_verified(work, stand_in), str(error)
            except OrbayesError:
                raise error from None
        self.judge(model, failure)
        return result

    def _is_trying(self, model: Model) -> bool:
        return self.on_trial and self.flying is not None and self.flying.model.id == model.id

    def _count_attempts(self, more: int) -> None:
        if self.on_trial:
            self._proceed_with(replace(self.record, attempts=self.record.attempts + more))

    def _end_trial(self, failure: str) -> None:
        slot, model = self.record.active, self.record.slots[self.record.active].model.hex()
        state = SlotState.FAILED if failure else SlotState.GOOD
        action = Action.FAILED_TRIAL if failure else Action.PASSED_TRIAL
        ended = replace(self.record, attempts=0).marking(slot, state)
        self._proceed_with(ended.noting(action, slot, self._clock()))
        self.flying = None if failure else self.flying
        self._report(events.TrialFailed(model, failure) if failure else events.TrialPassed(model))

    def _repair(self, damage: Damage) -> None:
        problem = "No good copy is left."
        if damage.content is not None:
            try:
                self.image.write(damage.offset, damage.content)
                if damage.slot is not None:
                    self.image.commit(self.record.noting(Action.REPAIRED, damage.slot, self._clock()))
                self._report(events.Repaired(damage.place))
                return
            except OSError as error:
                problem = f"{error.strerror}."
        if damage.place not in self._beyond_repair:
            self._beyond_repair.add(damage.place)
            self._report(events.RepairFailed(damage.place, problem))

    def _replace_lost_records(self) -> None:
        """If only the factory's record is left, the headers in the slots still tell which uploads are old."""
        if (record := self.record).sequence:
            return
        for header in self.image.headers():
            with suppress(OrbayesError):
                record = _having_seen(record, read_header(header, self.keys))
        self._fall_back(record, Slot.FACTORY, "Both boot records were lost.")

    def _boot(self) -> Flying:
        problems: list[str] = []
        for slot in self.record.boot_order:
            try:
                flying = load_slot(self.image, slot, self.trust)
            except OrbayesError as error:
                problems.append(str(error))
                continue
            if problems:  # only now: with the wrong trusted key nothing boots, and nothing may be marked
                record, active = self.record, self.record.active
                if active is not Slot.FACTORY and record.slots[active].bootable:
                    record = record.marking(active, SlotState.FAILED)
                self._fall_back(record, slot, problems[0])
            return flying
        raise OrbayesError(f"{self.image.storage.name} has no model that boots. {problems[0]}")

    def _fall_back(self, record: BootRecord, slot: Slot, reason: str) -> None:
        record = replace(record, active=slot, attempts=0).noting(Action.FELL_BACK, slot, self._clock())
        self._proceed_with(record)
        self._report(events.FellBack(slot.label, record.slots[slot].model.hex(), reason))

    def _proceed_with(self, record: BootRecord) -> None:
        """Storage that has worn out must still fly. The record then lasts until the next boot."""
        try:
            self.image.commit(record)
        except OSError:
            self.image.record = replace(record, sequence=self.record.sequence + 1)


def load_slot(image: SatelliteImage, slot: Slot, trust: Trust) -> Flying:
    """The slot's model, verified and self-tested. Raises `OrbayesError` with the reason if it cannot boot."""
    name, holding = f"Slot {slot.label}", image.record.slots[slot]
    if not holding.bootable:
        raise OrbayesError(f"{name} {'failed' if holding.state is SlotState.FAILED else 'is empty'}.")
    signed = image.read_slot(slot)
    if signed is None:
        raise OrbayesError(f"{name} is damaged in both copies. Flash or upload a model.")
    trust.check_slot(slot, signed)
    model = Model(signed[HEADER_BYTES:], f"the model in slot {slot.label}")
    return Flying(slot, signed[:HEADER_BYTES], model)


def run_verified(work: Callable[[Model], Result], model: Model) -> Result:
    """Raises `ModelChanged`, in place of any result or error, if the model is no longer sound."""
    try:
        return work(model)
    finally:
        if not _is_sound(model):
            raise ModelChanged("The model in its memory changed.")


def _having_seen(record: BootRecord, header: Header) -> BootRecord:
    counter, signed_at = max(record.counter, header.counter), max(record.signed_at, header.signed_at)
    return replace(record, counter=counter, signed_at=signed_at)


def _is_sound(model: Model) -> bool:
    try:
        model.verify()
    except OrbayesError:
        return False
    return True
