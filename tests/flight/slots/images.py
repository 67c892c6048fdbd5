"""Satellite images in memory, and emulated flash whose power can be cut."""

import random
from itertools import count

from orbayes.flight.slots.boot import Bootloader
from orbayes.flight.slots.records import RECORD_BYTES
from orbayes.shared.formats.upload import HEADER_BYTES
from rigs.images import KEYS, MemoryStorage, image_with

COPY_BYTES = 8192
_NOISE = random.Random(0).randbytes(2**18)

# What a cut leaves of an erase block, given what it held and what it was to hold.
TEARS = {
    "untouched": lambda old, new: old,
    "erased": lambda old, new: b"\xff" * len(old),
    "garbled": lambda old, new: _NOISE[: len(old)],
    "half a record programmed": lambda old, new: new[: RECORD_BYTES // 2].ljust(len(old), b"\xff"),
    "a record programmed": lambda old, new: new[:RECORD_BYTES].ljust(len(old), b"\xff"),
    "programmed": lambda old, new: new,
}


class PowerCut(BaseException):
    pass


class Flash(MemoryStorage):
    """As through Linux's mtdblock: any write erases each block that it touches, and programs it again."""

    def __init__(self, content, erase_bytes, erases_left=-1, tear=None):
        super().__init__(content)
        self.block = self.erase_bytes = erase_bytes
        self.erases_left, self.tear = erases_left, tear

    def write(self, offset, data):
        for start in range(offset - offset % self.block, offset + len(data), self.block):
            old = self.read(start, self.block)
            first = max(start, offset)
            super().write(first, data[first - offset : start + self.block - offset])
            if self.erases_left == 0:
                super().write(start, self.tear(old, self.read(start, self.block)))
                raise PowerCut
            self.erases_left -= 1


def image(*models, block_bytes=RECORD_BYTES):
    return MemoryStorage(image_with(*models, copy_bytes=COPY_BYTES, block_bytes=block_bytes))


def boot(storage, reported=None, keys=KEYS):
    return Bootloader(storage, keys, ([] if reported is None else reported).append)


def flying(storage, keys=KEYS):
    return boot(storage, keys=keys).run(lambda model: model.id)


def damage(storage, slot, copies=(0, 1), at=HEADER_BYTES + 40):
    for copy in copies:
        storage.content[3 * RECORD_BYTES + (2 * slot + copy) * COPY_BYTES + at] ^= 1


def every_cut(content, erase_bytes, tear, action, keys=KEYS):
    """The flash that is left by cutting `action` at its first erase, at its second, and so on."""
    for erases in count():
        flash = Flash(content, erase_bytes, erases, tear)
        try:
            action(boot(flash, keys=keys))
        except PowerCut:
            yield bytes(flash.content)
        else:
            return
