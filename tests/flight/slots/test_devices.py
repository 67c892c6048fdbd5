"""Linux's flash devices, played by a file, a folder of sysfs entries and an erase call."""

import os
import stat
import struct
from pathlib import Path

import pytest

from orbayes.flight.slots import storage
from orbayes.flight.slots.storage import FileStorage
from orbayes.ground.station.describing import describe_file
from orbayes.ground.station.flashing import flash_model
from orbayes.shared import OrbayesError
from rigs.images import KEY
from tests.flight.slots.images import flying, image

BLOCK = 2**16
NODES = {"mtd3": (stat.S_IFCHR, 90, 6), "mtdblock3": (stat.S_IFBLK, 31, 3)}


@pytest.fixture(params=NODES)
def device(request, tmp_path, monkeypatch):
    path, (kind, *number) = tmp_path / request.param, NODES[request.param]
    path.write_bytes(b"\xff" * 16 * BLOCK)
    (tmp_path / "sys/mtd3").mkdir(parents=True)
    (tmp_path / "sys/mtd3/erasesize").write_text(f"{BLOCK}\n")
    (tmp_path / "sys/mtd3/flags").write_text("0xc00\n")
    real_stat = Path.stat

    def device_stat(self, **options):
        found = real_stat(self, **options)
        return (
            os.stat_result((kind | 0o600, *found[1:]), {"st_rdev": os.makedev(*number)})
            if self == path
            else found
        )

    def ioctl(file, code, argument):
        start, length = struct.unpack("II", argument)
        assert (kind, code, start % BLOCK, length % BLOCK) == (stat.S_IFCHR, 0x40084D02, 0, 0)
        os.pwrite(file.fileno(), b"\xff" * length, start)
        erased.append((start, length))

    erased = request.node.erased = []
    monkeypatch.setattr(Path, "stat", device_stat)
    monkeypatch.setattr(storage, "_MTD_FOLDER", tmp_path / "sys")
    monkeypatch.setattr(storage.fcntl, "ioctl", ioctl)
    return path


def test_flash_is_laid_out_by_its_own_erase_block_and_updated_in_place(device, models):
    flash_model(models[0], device, KEY, overwrite=True, slot_size=2**15)
    flash_model(models[1], device, KEY)
    assert flying(FileStorage(device)) == models[1].id
    facts, _ = describe_file(device)
    assert (facts["erase_block_bytes"], facts["damage"], facts["read_only"]) == (BLOCK, [], None)


def test_raw_flash_is_erased_in_whole_blocks_and_keeps_what_is_not_written(device, request):
    before = os.urandom(16 * BLOCK)
    device.write_bytes(before)
    FileStorage(device).write(2 * BLOCK - 1, b"ab")
    assert device.read_bytes() == before[: 2 * BLOCK - 1] + b"ab" + before[2 * BLOCK + 1 :]
    assert request.node.erased == ([(BLOCK, 2 * BLOCK)] if device.name == "mtd3" else [])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "is read-only until"),
        ({"overwrite": True, "erase_block": 4096}, "not safe on it"),
        ({"overwrite": True}, "but the image needs"),
    ],
)
def test_nothing_unsafe_is_written_to_flash(device, models, options, reason):
    device.write_bytes(before := bytes(image(models[0]).content).ljust(16 * BLOCK, b"\xff"))
    with pytest.raises(OrbayesError, match=reason):
        flash_model(models[1], device, KEY, **options)
    assert flying(FileStorage(device)) == models[0].id
    assert device.read_bytes() == before
