import struct
import zlib

import numpy as np
import pytest

from orbayes.flight import Model, Smoothing
from orbayes.shared import OrbayesError
from tests.networks import packed, random_model, random_network

IMAGE = random_model().image


def resealed(offset, content, image=IMAGE):
    """The image with other bytes at `offset`, and a checksum that matches."""
    body = image[16:offset] + content + image[offset + len(content) :]
    return image[:12] + struct.pack("<I", zlib.crc32(body)) + body


def test_a_model_knows_what_it_was_packed_from():
    settings = {
        "factor": "alternative",
        "sweeps": 3,
        "strength": 0.7,
        "table": (6, 5, 4, 3, 2, 1),
        "temperature": 1.3,
    }
    network = random_network(nodata=-9999, density=1, **settings)
    model = packed(network)
    layers = [network.projection, *network.layers, network.novelty.whitening]
    assert model.description == network.description
    assert model.smoothing == Smoothing(**settings)
    assert model.layer_widths == (21, 7, 30, 18, 5)
    assert model.weights == pytest.approx(
        sum(layer.weight.size for layer in layers) + network.novelty.centres.size, abs=2
    )


def test_every_flipped_bit_is_refused():
    for bit in range(0, 8 * len(IMAGE), 5):
        damaged = bytearray(IMAGE)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(OrbayesError):
            Model(damaged)


def test_a_flip_in_memory_is_found_by_verify():
    model = Model(IMAGE)
    model.verify()
    model._memory[900] ^= 4
    with pytest.raises(OrbayesError, match="checksum"):
        model.verify()


FIRST_BIASES = IMAGE.index(b"LAYR") + 20
# Its second layer has 8 outputs in blocks: 12 bytes of header, then biases, shifts, pairs and jumps.
BLOCKS = random_model(hidden=(8,), classes=60, block=4, density=0.6).image
BLOCK_LAYER = BLOCKS.index(b"LAYR", BLOCKS.index(b"LAYR") + 4) + 8


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (b"", "cut short"),
        (IMAGE[:-1], "cut short"),
        (IMAGE + b"\0", "damaged"),
        (b"PK\3\4" + IMAGE[4:], "is not a model image"),
        (IMAGE[:4] + b"\4" + IMAGE[5:], "model image format version 4"),
        (resealed(FIRST_BIASES, struct.pack("<i", 2**31 - 1)), "overflow"),
        (resealed(FIRST_BIASES, np.full(7, 10**7, "<i4").tobytes()), "self-test"),
        (resealed(BLOCK_LAYER + 4, b"\3", BLOCKS), "contradict"),
        (resealed(BLOCK_LAYER + 12 + 4 * 7, struct.pack("<i", 2**31 - 1), BLOCKS), "overflow"),
        (resealed(BLOCK_LAYER + 52, struct.pack("<H", 200), BLOCKS), "contradict"),
        (resealed(BLOCK_LAYER + 56, struct.pack("<I", 2), BLOCKS), "contradict"),
        (resealed(BLOCK_LAYER + 56, struct.pack("<I", 21 * 128), BLOCKS), "contradict"),
        (resealed(len(IMAGE) - 20, bytes(20)), "legend"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_image_is_refused_with_its_cause(image, cause):
    with pytest.raises(OrbayesError, match=cause):
        Model(image)
