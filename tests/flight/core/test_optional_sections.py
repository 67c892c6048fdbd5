import struct
import zlib

import numpy as np
import pytest

from orbayes.flight import Model, read_product
from orbayes.ground.model.sections import section
from orbayes.shared import OrbayesError
from tests.needs import SAMPLES
from tests.networks import random_model


def with_section(content, extra):
    """The file with `extra` before each of its sections in turn, and then after the last."""
    place = 16
    while place <= len(content):
        body = content[16:place] + extra + content[place:]
        yield content[:8] + struct.pack("<II", 16 + len(body), zlib.crc32(body)) + body
        place += 8 + int.from_bytes(content[place + 4 : place + 8], "little")


def test_an_optional_section_may_stand_anywhere_in_a_model():
    model = random_model()
    images = list(with_section(model.image, section(b"soon", b"12345678") + section(b"more", b"")))
    assert len(images) > 8
    assert {Model(image).id for image in images} == {model.id}


def test_an_optional_section_may_stand_anywhere_in_a_product():
    content = (SAMPLES / "product-v1.orbp").read_bytes()
    for changed in with_section(content, section(b"soon", b"odd")):
        np.testing.assert_array_equal(read_product(changed).labels, read_product(content).labels)


@pytest.mark.parametrize(
    "extra", [section(b"SOON", b"1234"), b"soon\xff\xff\xff\xff"], ids=["required", "long"]
)
def test_an_unknown_section_that_cannot_be_skipped_is_refused(extra):
    for image in with_section(random_model().image, extra):
        with pytest.raises(OrbayesError, match="damaged"):
            Model(image)


def test_an_optional_section_may_not_misalign_the_arrays_after_it():
    with pytest.raises(OrbayesError, match="damaged"):
        Model(next(with_section(random_model().image, section(b"soon", b"odd"))))


def test_a_tag_within_a_payload_is_not_a_section():
    content = (SAMPLES / "product-v1.orbp").read_bytes()
    target = section(b"acqn", b"\0\4Oslo")
    assert read_product(next(with_section(content, target))).target == "Oslo"
    assert read_product(next(with_section(content, section(b"soon", target)))).target is None
