import hashlib
import random
from contextlib import suppress

import pytest
from nacl.signing import SigningKey

from orbayes.flight.slots.boot import Bootloader
from orbayes.flight.slots.records import RECORD_BYTES, Action, Slot
from orbayes.ground.station.signing import sign_model
from orbayes.shared import OrbayesError
from orbayes.shared.formats.key_change import KeyChange, sign_key_change
from orbayes.shared.formats.keys import Keyring, key_id
from orbayes.shared.formats.upload import MAX_COUNTER, Kind, sign_upload
from rigs.images import KEY, MemoryStorage, signed_again
from tests.flight.slots import images
from tests.flight.slots.images import TEARS, damage, every_cut, image

SPARE, RECOVERY, NEW, THIEF, *OTHERS = (SigningKey(bytes([number]) * 32) for number in range(1, 40))


def ring(*keys, recovery=()):
    return Keyring(*(tuple(key.verify_key for key in group) for group in (keys, recovery)))


LAUNCHED = ring(KEY, SPARE, recovery=[RECOVERY])


def boot(storage, reported=None):
    return images.boot(storage, reported, LAUNCHED)


def change(signer, counter, add=(), revoke=(), keep=(), recovery=(), model_counter=None):
    ids = tuple(key_id(key.verify_key) for key in revoke)
    hashes = tuple(hashlib.sha256(model.image).digest() for model in keep)
    return sign_key_change(
        KeyChange(ring(*add, recovery=recovery), ids, hashes, model_counter), signer, counter
    )


@pytest.mark.parametrize("rescuer", [SPARE, RECOVERY], ids=["spare", "recovery"])
def test_a_lost_key_is_replaced_and_the_flying_model_stays(models, rescuer):
    boot(storage := image(*models[:2])).install(change(rescuer, 1, [NEW], [KEY], keep=[models[1]]))
    bootloader = boot(storage, reported := [])
    assert (bootloader.check().id, reported) == (models[1].id, [])
    with pytest.raises(OrbayesError, match="but the trusted keys are"):
        bootloader.install(sign_model(models[2], KEY, 2))
    bootloader.install(sign_model(models[2], NEW, 2))
    assert boot(storage).check().id == models[2].id


def test_a_recovery_undoes_all_that_a_thief_can_do(models):
    bootloader = boot(storage := image(models[0]), reported := [])
    bootloader.install(change(KEY, 1, [THIEF], [SPARE]))
    bootloader.install(change(THIEF, 2, revoke=[KEY], keep=models[1:3]))
    for model, counter in ((models[1], 1), (models[2], MAX_COUNTER)):
        upload = sign_model(model, THIEF, counter)
        bootloader.install(signed_again(upload, THIEF, signed_at=2**64 - 1))
        bootloader.run(lambda model: None)
    for _ in range(100):
        with suppress(OrbayesError):
            bootloader.install(change(THIEF, bootloader.trust.counter + 1))
    with pytest.raises(OrbayesError, match="full of key changes"):
        bootloader.install(change(THIEF, bootloader.trust.counter + 1))

    bootloader.install(
        change(RECOVERY, 100, OTHERS[1:8], revoke=OTHERS[8:16], keep=models[::3], model_counter=0)
    )
    assert (reported[-1].kind, bootloader.flying.model.id) == ("fell-back", models[0].id)
    bootloader = boot(storage)
    assert (bootloader.keys, bootloader.check().id) == (ring(*OTHERS[1:8], recovery=[RECOVERY]), models[0].id)
    bootloader.install(sign_model(models[3], OTHERS[1], 1))
    bootloader.install(sign_model(models[0], OTHERS[1], 0, rollback=True))
    bootloader.install(change(OTHERS[1], 101, revoke=[OTHERS[2]]))


REFUSED = {
    "but the trusted keys are": change(THIEF, 1, [THIEF]),
    "Only a recovery key may add or revoke": change(KEY, 1, revoke=[RECOVERY]),
    "Only a recovery key may add": change(KEY, 1, recovery=[THIEF]),
    "cannot revoke itself": change(KEY, 1, revoke=[KEY, SPARE]),
    "cannot revoke itself. Add": change(RECOVERY, 1, [NEW], [RECOVERY]),
    "names none": change(RECOVERY, 1, revoke=[KEY]),
    "Sign with --counter 1": change(KEY, MAX_COUNTER, [NEW]),
    "replayed or outdated": change(RECOVERY, 0, [NEW]),
    "but the keys are": change(KEY, 1, revoke=[NEW]),
    "more than 8 trusted keys": change(KEY, 1, OTHERS[:6]),
    "altered after it was signed": change(KEY, 1, [NEW])[:-1] + b"?",
    "not laid out as a key change": sign_upload(Kind.KEY_CHANGE, b"\1" * 20, KEY, 1),
    "'model' is needed here": sign_upload(Kind.PLAN, b"", KEY, 1),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_bad_key_change_is_refused_with_its_reason_and_changes_nothing(models, reason):
    bootloader = boot(storage := image(*models[:2]))
    before = bytes(storage.content)
    with pytest.raises(OrbayesError, match=reason):
        bootloader.install(REFUSED[reason])
    assert (storage.content, bootloader.keys) == (before, LAUNCHED)


@pytest.mark.parametrize("records_lost", [False, True])
def test_no_key_change_can_be_replayed(models, records_lost):
    storage = image(models[0])
    taken = [change(SPARE, 1, [NEW]), change(RECOVERY, 2, [SPARE, KEY]), change(SPARE, 3, revoke=[KEY])]
    for upload in taken:
        boot(storage).install(upload)
    if records_lost:
        storage.write(RECORD_BYTES, bytes(2 * RECORD_BYTES))
    for upload in taken:
        with pytest.raises(OrbayesError, match="replayed"):
            boot(storage).install(upload)
    assert (boot(storage).keys, boot(storage).check().id) == (ring(SPARE, recovery=[RECOVERY]), models[0].id)


def test_revoking_must_leave_a_model_that_boots(models):
    damage(storage := image(*models[:2]), Slot.FACTORY)
    with pytest.raises(OrbayesError, match="leave no model that boots"):
        boot(storage).install(change(SPARE, 1, revoke=[KEY]))
    boot(storage).install(change(SPARE, 1, revoke=[KEY], keep=[models[1]]))
    assert boot(storage).check().id == models[1].id


def test_a_recovery_key_is_added_in_orbit_and_later_replaced(models):
    storage = image(models[0])
    for upload in (
        change(KEY, 1, [SPARE]),
        change(SPARE, 2, recovery=[RECOVERY]),
        change(RECOVERY, 3, [NEW], recovery=[OTHERS[0]]),
        change(OTHERS[0], 4, [NEW], [RECOVERY]),
        *(change(OTHERS[0], 5 + number, [key]) for number, key in enumerate(OTHERS[1:30])),
    ):
        images.boot(storage).install(upload)
    assert images.boot(storage).keys == ring(OTHERS[29], recovery=[OTHERS[0]])


def test_writing_to_the_image_cannot_add_a_key(models):
    forger = images.boot(storage := image(models[0]), keys=ring(KEY, THIEF))
    forger.install(change(THIEF, 1, [NEW], keep=[models[1]]))
    forger.install(sign_model(models[1], NEW, 1))
    bootloader = boot(storage)
    assert (bootloader.keys, bootloader.check().id) == (LAUNCHED, models[0].id)


@pytest.mark.parametrize("tear", TEARS.values(), ids=TEARS)
@pytest.mark.parametrize("erase", [2**16, 2**18])
def test_a_power_cut_during_a_key_change_leaves_the_old_keys_or_the_new(models, erase, tear):
    upload, states = change(RECOVERY, 1, [NEW]), []
    old, new = (LAUNCHED, models[1].id), (ring(NEW, recovery=[RECOVERY]), models[0].id)

    def state(content):
        bootloader = boot(MemoryStorage(content))
        return bootloader.keys, bootloader.check().id

    content = image(*models[:2], block_bytes=erase).content
    for left in every_cut(content, erase, tear, lambda booted: booted.install(upload), LAUNCHED):
        states.append(state(left))
        for left_again in every_cut(left, erase, tear, Bootloader.check, LAUNCHED):
            assert state(left_again) == states[-1]
        if states[-1] == old:
            boot(retried := MemoryStorage(left)).install(upload)
            assert state(retried.content) == new
    assert states == [old] * states.count(old) + [new] * states.count(new)
    assert (len(states), states[-1]) == (5, new)


@pytest.mark.parametrize("seed", range(5))
def test_whatever_operational_keys_sign_a_reboot_agrees_and_a_recovery_succeeds(models, seed):
    noise, pool = random.Random(seed), [KEY, SPARE, RECOVERY, *OTHERS[:4]]
    bootloader = boot(storage := image(*models[:2]))
    for _ in range(60):
        signer = noise.choice([key for key in pool if key.verify_key in bootloader.keys.operational])
        lists = {
            name: noise.sample(pool, noise.choice([0, 0, 1, 2])) for name in ("add", "revoke", "recovery")
        }
        with suppress(OrbayesError):
            bootloader.install(
                change(signer, bootloader.trust.counter + noise.choice([0, 1, 1, 1, 2]), **lists)
            )
        assert boot(storage).keys == bootloader.keys
        assert bootloader.keys.recovery == LAUNCHED.recovery
    assert bootloader.trust.counter > 3
    bootloader.install(change(RECOVERY, 100, [NEW]))
    assert boot(storage).keys == ring(NEW, recovery=[RECOVERY])
    assert Action.CHANGED_KEYS in [entry.action for entry in boot(storage).record.history]
