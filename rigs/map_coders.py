"""The map coder and its peers, and HYPSO-2's maps to try them on."""

import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import zstandard
from numpy.typing import NDArray
from PIL import Image

from orbayes.flight import Model, Smoothing, read_product, write_product
from orbayes.ground.model.network import FlightNetwork, Layer
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import measure_ranges
from orbayes.shared import Band, Description, LandClass
from rigs.reference_data import REFERENCE_DATA

Labels = NDArray[np.uint8]
CLASSES = ("cloud", "land", "sea")


def hypso_maps() -> Labels:
    """As class indices."""
    return np.load(REFERENCE_DATA / "hypso" / "hypso2_maps.npz")["labels"] - 1


def copying_model() -> Model:
    """Takes a capture of one band, and gives each pixel the class whose index is nearest to its value."""
    indices = np.arange(len(CLASSES), dtype=np.float64)
    classes = tuple(LandClass(i + 1, name, f"#{i:06x}") for i, name in enumerate(CLASSES))
    nearest = Layer(2 * indices[:, None], -(indices**2))
    network = FlightNetwork(Description((Band(),), classes), None, (nearest,), smoothing=Smoothing("none"))
    return Model(pack_model(network, measure_ranges(network, [indices[None, :, None]])))


def orbayes_bytes(labels: Labels) -> int:
    """The map's part of a real product, which must decode to the same map."""
    with tempfile.TemporaryDirectory() as folder:
        write_product(copying_model(), labels[..., None], Path(folder) / "map.orbp", spectra=0)
        product = read_product(Path(folder) / "map.orbp")
    np.testing.assert_array_equal(product.labels, labels)
    return product.section_bytes["map"]


def zstd_bytes(labels: Labels) -> int:
    """The better of a byte a pixel and two bits a pixel."""
    packed = np.packbits(np.unpackbits(labels[..., None], axis=2)[..., -2:])
    return min(len(zstandard.compress(each.tobytes(), 19)) for each in (labels, packed))


def png_bytes(labels: Labels) -> int:
    """The best of grey, and of a palette at eight and at two bits a pixel."""
    indexed, sizes = Image.fromarray(labels), []
    indexed.putpalette(bytes(range(3 * len(CLASSES))))
    for image, options in ((Image.fromarray(labels), {}), (indexed, {"bits": 8}), (indexed, {"bits": 2})):
        image.save(file := io.BytesIO(), "png", optimize=True, **options)
        sizes.append(file.tell())
    return min(sizes)


CODERS: dict[str, Callable[[Labels], int]] = {
    "Orbayes": orbayes_bytes,
    "zstd -19": zstd_bytes,
    "PNG": png_bytes,
}
