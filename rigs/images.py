"""Satellite images in memory, and what comes of flipping their bits."""

import random
from collections import Counter

import numpy as np
from nacl.signing import SigningKey

from orbayes.flight import classify
from orbayes.flight.slots.boot import Bootloader
from orbayes.flight.slots.image import format_image, image_bytes
from orbayes.ground.station.signing import sign_model
from orbayes.shared import OrbayesError
from orbayes.shared.formats.keys import Keyring
from orbayes.shared.formats.upload import HEADER_BYTES, read_header, sign_upload
from rigs.tiny_satellite import tiny_cube, tiny_model

KEY = SigningKey(bytes(32))
KEYS = Keyring((KEY.verify_key,))


class MemoryStorage:
    name = "the image"
    erase_bytes = 1

    def __init__(self, content):
        self.content, self.size = bytearray(content), len(content)

    def read(self, offset, count):
        return bytes(self.content[offset : offset + count])

    def write(self, offset, data):
        self.content[offset : offset + len(data)] = data


def signed_again(upload, key, **changes):
    """With other values in its header."""
    header = {name: value for name, value in vars(read_header(upload, None)).items() if name != "key"}
    return sign_upload(content=b"", key=key, payload=upload[HEADER_BYTES:], **header | changes)


def image_with(factory, *proven, copy_bytes=None, block_bytes=4096):
    """The bytes of an image that has taken each of `proven` in turn, and seen it through its trial."""
    copy_bytes = copy_bytes or HEADER_BYTES + max(len(model.image) for model in (factory, *proven))
    storage = MemoryStorage(bytes(image_bytes(copy_bytes, block_bytes)))
    format_image(
        storage, sign_model(factory, KEY, 0)[:HEADER_BYTES] + factory.image, copy_bytes, block_bytes, 0
    )
    bootloader = Bootloader(storage, KEYS, lambda event: None)
    for counter, model in enumerate(proven, start=1):
        bootloader.install(sign_model(model, KEY, counter))
        bootloader.run(lambda model: None)
    return bytes(storage.content)


def flip_outcomes(count, flips_at_once=1):
    models, cube = [tiny_model(seed, hidden=(64, 64)) for seed in range(3)], tiny_cube(size=8)
    maps = [classify(model, cube).labels for model in models]
    assert not any(np.array_equal(maps[-1], other) for other in maps[:-1])
    image, noise, outcomes = image_with(*models), random.Random(0), Counter()
    for _ in range(count):
        storage, reported = MemoryStorage(image), []
        for bit in noise.sample(range(8 * len(image)), flips_at_once):
            storage.content[bit // 8] ^= 1 << bit % 8
        try:
            labels = Bootloader(storage, KEYS, reported.append).run(lambda m: classify(m, cube).labels)
        except OrbayesError:
            outcomes["no map, with an error"] += 1
            continue
        if np.array_equal(labels, maps[-1]):
            outcomes["right map, damage reported" if reported else "right map, nothing to report"] += 1
        elif any(np.array_equal(labels, other) for other in maps) and "fell-back" in {
            e.kind for e in reported
        }:
            outcomes["an earlier model's map, fall-back reported"] += 1
        else:
            outcomes["WRONG MAP"] += 1
    return outcomes
