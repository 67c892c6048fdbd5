import errno

import pytest
from nacl.signing import SigningKey

from orbayes.flight.slots.boot import TRIAL_ATTEMPTS, Bootloader
from orbayes.flight.slots.records import HISTORY_LENGTH, RECORD_BYTES, Action, Slot, SlotState
from orbayes.ground.station.signing import sign_model
from orbayes.shared import OrbayesError
from orbayes.shared.formats.keys import Keyring, key_id, load_keyring
from orbayes.shared.link import events
from rigs.images import KEY, MemoryStorage, flip_outcomes, signed_again
from rigs.tiny_satellite import tiny_model
from tests.flight.slots.images import PowerCut, boot, damage, flying, image
from tests.needs import SAMPLES


def crash(model):
    raise PowerCut


def test_no_bit_flip_gives_a_wrong_map_silently():
    single, several = flip_outcomes(300), flip_outcomes(60, flips_at_once=32)
    assert set(single) <= {"right map, damage reported", "right map, nothing to report"}
    assert single["right map, damage reported"] > 250
    assert several["an earlier model's map, fall-back reported"] > 0
    assert "WRONG MAP" not in several


@pytest.mark.parametrize("slot", Slot)
def test_a_damaged_copy_is_repaired_from_its_twin_once(models, slot):
    storage, reported = image(*models[:3]), []
    slots = storage.content[3 * RECORD_BYTES :]
    damage(storage, slot, [0])
    for _ in range(2):
        assert boot(storage, reported).check().id == models[2].id
    assert reported == [events.Repaired(f"copy 1 of slot {slot.label}")]
    assert storage.content[3 * RECORD_BYTES :] == slots


def test_two_damaged_copies_are_pieced_together(models):
    storage, reported = image(models[0]), []
    slots = storage.content[3 * RECORD_BYTES :]
    for copy, at in ((0, 44), (1, 9), (0, 500), (1, 501), (1, 700)):
        damage(storage, Slot.FACTORY, [copy], at)
    assert boot(storage, reported).check().id == models[0].id
    assert [event.kind for event in reported] == ["repaired", "repaired"]
    assert storage.content[3 * RECORD_BYTES :] == slots


def test_a_slot_lost_in_flight_is_written_again_from_memory(models):
    bootloader = boot(storage := image(*models[:2]))
    bootloader.check()
    damage(storage, Slot.A)
    bootloader.check()
    assert flying(storage) == models[1].id


def test_lost_slots_fall_back_to_the_last_good_model_and_then_the_factorys(models):
    storage, reported = image(*models[:3]), []
    for slot, survivor in ((Slot.B, models[1]), (Slot.A, models[0])):
        damage(storage, slot)
        assert boot(storage, reported).check().id == survivor.id == reported[-1].model
    damage(storage, Slot.FACTORY)
    with pytest.raises(OrbayesError, match="no model that boots"):
        flying(storage)
    boot(storage).install(sign_model(models[3], KEY, 3))
    assert flying(storage) == models[3].id


def test_losing_both_boot_records_boots_the_factory_model_and_still_refuses_old_uploads(models):
    storage, reported = image(*models[:3]), []
    storage.content[RECORD_BYTES : 3 * RECORD_BYTES] = bytes(2 * RECORD_BYTES)
    assert boot(storage, reported).check().id == models[0].id
    assert [event.kind for event in reported] == ["fell-back"]
    with pytest.raises(OrbayesError, match="has taken 2"):
        boot(storage).install(sign_model(models[1], KEY, 2))


def read_only(offset, data):
    raise OSError(errno.EROFS, "Read-only file system")


def test_storage_that_can_no_longer_be_written_still_boots(models):
    storage, reported = image(*models[:3]), []
    damage(storage, Slot.B)
    damage(storage, Slot.A, [0])
    storage.write = read_only
    assert boot(storage, reported).check().id == models[1].id
    assert events.RepairFailed("copy 1 of slot A", "Read-only file system.") in reported


@pytest.mark.parametrize(("crashes", "survivor"), [(0, 1), (TRIAL_ATTEMPTS, 0)])
def test_storage_that_wears_out_during_a_trial_still_classifies(models, crashes, survivor):
    boot(storage := image(models[0])).install(sign_model(models[1], KEY, 1))
    for _ in range(crashes):
        with pytest.raises(PowerCut):
            boot(storage).run(crash)
    storage.write = read_only
    bootloader = boot(storage)
    assert [bootloader.run(lambda model: model.id) for _ in range(2)] == [models[survivor].id] * 2


def test_a_flip_in_memory_during_a_capture_discards_that_result(models):
    reported, runs = [], []

    def work(model):
        if not runs:
            model._memory[len(model.image) // 2] ^= 4
        runs.append(bytes(model._memory))
        return runs[-1]

    assert boot(image(models[0]), reported).run(work) == models[0].image != runs[0]
    assert reported == [events.Repaired("the model in memory")]


def test_a_model_that_cannot_do_what_the_last_one_can_fails_its_trial(models):
    def work(model):
        if model.id == models[2].id:
            raise OrbayesError("Too slow.")
        return model.id

    bootloader = boot(storage := image(*models[:2]), reported := [])
    bootloader.install(upload := sign_model(models[2], KEY, 2))
    assert bootloader.run(work) == flying(storage) == models[1].id
    assert reported[0] == events.TrialFailed(models[2].id, "Too slow.")
    with pytest.raises(OrbayesError, match="replayed"):
        bootloader.install(upload)


def test_a_capture_that_no_model_can_classify_is_not_held_against_the_trial(models):
    def work(model):
        raise OrbayesError("A bad capture.")

    bootloader = boot(image(models[0]))
    bootloader.install(sign_model(models[1], KEY, 1))
    for _ in range(TRIAL_ATTEMPTS + 1):
        with pytest.raises(OrbayesError, match="A bad capture"):
            bootloader.run(work)
    assert bootloader.run(lambda model: model.id) == models[1].id
    assert bootloader.record.slots[Slot.A].state is SlotState.GOOD


@pytest.mark.parametrize(("crashes", "survivor"), [(TRIAL_ATTEMPTS - 1, 2), (TRIAL_ATTEMPTS, 1)])
def test_a_model_that_keeps_crashing_fails_its_trial(models, crashes, survivor):
    boot(storage := image(*models[:2])).install(sign_model(models[2], KEY, 2))
    for _ in range(crashes):
        with pytest.raises(PowerCut):
            boot(storage).run(crash)
    assert flying(storage) == models[survivor].id


def test_a_signed_rollback_works_once_and_reopens_no_old_counter(models):
    bootloader = boot(storage := image(models[0]))
    held_back = sign_model(models[0], KEY, 0, rollback=True)
    bootloader.install(newer := sign_model(models[2], KEY, 5))
    bootloader.install(rollback := sign_model(models[1], KEY, 1, rollback=True))
    for upload in (rollback, newer, held_back):
        with pytest.raises(OrbayesError, match="replayed or outdated"):
            boot(storage).install(upload)
    assert flying(storage) == models[1].id
    assert Action.ROLLED_BACK in [entry.action for entry in bootloader.record.history]


def flipped(upload, at):
    return upload[:at] + bytes([upload[at] ^ 1]) + upload[at:][1:]


class Unsound:
    """Passes for a model when signing, and is none."""

    id, image = "00" * 8, b"ORBM" + bytes(200)


BAD_UPLOADS = {
    "is not signed": lambda model: model.image,
    "but the trusted key is": lambda model: sign_model(model, SigningKey(b"x" * 32), 9),
    "wrong signature": lambda model: flipped(sign_model(model, KEY, 8), 8),
    "truncated, to 50 bytes": lambda model: sign_model(model, KEY, 9)[:50],
    "truncated, to 300 of": lambda model: sign_model(model, KEY, 9)[:300],
    "altered after it was signed": lambda model: flipped(sign_model(model, KEY, 9), -5),
    "counter is 0, and the satellite has taken 1": lambda model: sign_model(model, KEY, 0),
    "counter is 1, and the satellite has taken 1": lambda model: sign_model(model, KEY, 1),
    "difference from model": lambda model: sign_model(model, KEY, 9, base=tiny_model(7)),
    "not unpack to the signed": lambda model: signed_again(
        sign_model(model, KEY, 9), KEY, content_hash=bytes(32)
    ),
    "has 8 bands.*this model was trained on 9": lambda _: sign_model(tiny_model(bands=9), KEY, 9),
    "band 1 at 900 nm": lambda _: sign_model(tiny_model(first_wavelength=900), KEY, 9),
    "but a slot takes": lambda _: sign_model(tiny_model(hidden=(96, 96)), KEY, 9),
    "The uploaded model": lambda _: sign_model(Unsound, KEY, 9),
}


@pytest.mark.parametrize("reason", BAD_UPLOADS)
def test_a_bad_upload_is_refused_with_its_reason_and_changes_nothing(models, reason):
    bootloader = boot(storage := image(*models[:2]))
    before = bytes(storage.content)
    with pytest.raises(OrbayesError, match=reason):
        bootloader.install(BAD_UPLOADS[reason](models[2]))
    assert storage.content == before
    assert bootloader.check().id == models[1].id


def test_a_model_that_exceeds_the_memory_budget_is_refused(models):
    with pytest.raises(OrbayesError, match="but the budget is 100"):
        boot(image(models[0])).install(sign_model(models[1], KEY, 1), memory=100)


def test_the_wrong_trusted_key_boots_nothing_and_condemns_nothing(models):
    storage = image(*models[:2])
    before = bytes(storage.content)
    with pytest.raises(OrbayesError, match="the trusted key is"):
        Bootloader(storage, Keyring((SigningKey(b"x" * 32).verify_key,)), print).check()
    assert storage.content == before


def test_a_frozen_image_of_version_3_boots_and_has_its_plan_counter():
    keys = load_keyring([SAMPLES / "satellite-1/mission.pub"])
    bootloader = boot(MemoryStorage((SAMPLES / "satellite-3/sat.img").read_bytes()), reported := [], keys)
    bootloader.check()
    assert (reported, bootloader.record.plan_counters) == ([], ((*keys.ids, 7),))


def test_the_plan_counters_of_revoked_keys_give_way_to_that_of_a_trusted_one(models):
    bootloader, trusted = boot(storage := image(models[0])), key_id(KEY.verify_key).hex()
    bootloader.keep_plan_counters({trusted: 2})
    bootloader.keep_plan_counters({trusted: 1} | {f"{number:016x}": 99 for number in range(20)})
    counters = dict(boot(storage).record.plan_counters)
    assert (len(counters), counters[bytes.fromhex(trusted)]) == (8, 2)


def test_a_long_history_keeps_its_newest_entries(models):
    bootloader = boot(storage := image(models[0]))
    for time in range(HISTORY_LENGTH + 5):
        bootloader.image.commit(bootloader.record.noting(Action.REPAIRED, Slot.FACTORY, time))
    assert [entry.time for entry in boot(storage).record.history] == list(range(5, HISTORY_LENGTH + 5))
