import pytest

from orbayes.flight.slots.boot import Bootloader
from orbayes.flight.slots.records import RECORD_BYTES, Slot
from orbayes.ground.station.signing import sign_model
from orbayes.shared import OrbayesError
from orbayes.shared.formats.keys import load_keyring, load_signing_key
from rigs.images import KEY, MemoryStorage
from tests.flight.slots.images import TEARS, Flash, PowerCut, boot, damage, every_cut, flying, image
from tests.needs import SAMPLES

KIB = 1024


@pytest.mark.parametrize("tear", TEARS.values(), ids=TEARS)
@pytest.mark.parametrize("earlier", [1, 2, 3])
@pytest.mark.parametrize(("layout", "erase"), [(4, 4), (64, 64), (256, 64), (256, 256)], ids="{}KiB".format)
def test_power_cut_at_any_write_leaves_a_bootable_slot(models, layout, erase, earlier, tear):
    old, new, erase = models[earlier - 1], models[3], erase * KIB
    upload = sign_model(new, KEY, 9)

    def update(bootloader):
        bootloader.install(upload)
        bootloader.run(lambda model: None)

    booted = []
    for left in every_cut(image(*models[:earlier], block_bytes=layout * KIB).content, erase, tear, update):
        booted.append(flying(Flash(left, erase)))
        for left_again in every_cut(left, erase, tear, Bootloader.check):  # a second cut, during the repair
            assert flying(Flash(left_again, erase)) == booted[-1]
        if booted[-1] == old.id:
            update(boot(retried := Flash(left, erase)))
            assert flying(retried) == new.id

    assert len(booted) == 10
    assert booted == [old.id] * booted.count(old.id) + [new.id] * booted.count(new.id)
    assert booted[0] != booted[-1]


@pytest.mark.parametrize("record", [1, 2])
def test_a_cut_does_not_tear_the_only_good_record(models, record):
    flash = Flash(image(*models[:2]).content, RECORD_BYTES, 0, TEARS["garbled"])
    bootloader = boot(flash)
    flash.content[record * RECORD_BYTES + 9] ^= 1
    with pytest.raises(PowerCut):
        bootloader.image.commit(bootloader.record)
    assert flying(MemoryStorage(flash.content)) == models[1].id


def test_replacing_a_model_on_trial_never_risks_the_last_good_one(models):
    storage = image(*models[:2], block_bytes=64 * KIB)
    boot(storage).install(sign_model(models[2], KEY, 2))
    upload = sign_model(models[3], KEY, 3)
    cuts = every_cut(storage.content, 64 * KIB, TEARS["garbled"], lambda booted: booted.install(upload))
    assert {flying(MemoryStorage(left)) for left in cuts} == {model.id for model in models[1:]}


@pytest.mark.parametrize("lost", [(0,), (0, 1), (0, 2), (1, 2)])
def test_any_one_record_tells_the_layout(models, lost):
    storage = image(*models[:2], block_bytes=256 * KIB)
    for record in lost:
        storage.write(record * 256 * KIB, b"\xff" * 256 * KIB)
    assert flying(storage) == models[0 if lost == (1, 2) else 1].id


def test_a_layout_whose_twins_share_an_erase_block_is_lost_to_one_cut(models):
    """What `hazard` guards against, on flash that keeps its erase size to itself."""
    flash = Flash(image(models[0]).content, 64 * KIB, 0, TEARS["erased"])
    flash.erase_bytes = 1
    with pytest.raises(PowerCut):
        boot(flash).install(sign_model(models[1], KEY, 1))
    with pytest.raises(OrbayesError, match="no intact boot record"):
        flying(flash)


@pytest.mark.parametrize("erase", [64 * KIB, 256 * KIB])
def test_an_image_of_the_first_release_boots_on_large_erase_blocks_and_is_never_written_to(models, erase):
    folder, reported = SAMPLES / "satellite-1", []
    keys, content = load_keyring([folder / "mission.pub"]), (folder / "sat.img").read_bytes()
    expected = flying(MemoryStorage(content), keys)
    flash = Flash(content, erase, 0, TEARS["garbled"])
    damage(flash, Slot.FACTORY, [0])
    bootloader = boot(flash, reported, keys)
    assert bootloader.run(lambda model: model.id) == expected
    assert "read-only" in reported[0].reason
    with pytest.raises(
        OrbayesError, match=f"erases {erase // KIB}.0 KiB at a time, but its image is laid out for 4"
    ):
        bootloader.install(sign_model(models[1], load_signing_key(folder / "mission.key"), 9))


def test_a_cell_that_is_stuck_is_reported_once_and_does_not_wear_out_the_records(models):
    storage, reported = image(models[0]), []
    damage(storage, Slot.FACTORY, [0])
    stuck = bytes(storage.content)
    storage.write = lambda offset, data: None
    bootloader = boot(storage, reported)
    for _ in range(3):
        bootloader.check()
    assert [event.kind for event in reported] == ["repair-failed"]
    assert bootloader.record == boot(MemoryStorage(stuck)).record
