"""Writing a model image. The layout is in docs/formats/model-image.md; the core is its only reader."""

import hashlib
import math
import struct
import zlib

import numpy as np

from orbayes.flight.core.bands import band_bytes
from orbayes.flight.core.model import (
    MAX_LAYERS,
    MAX_MODEL_BYTES,
    MAX_RADII,
    MAX_RADIUS,
    MAX_UNITS,
    MODEL_MAGIC,
    self_test_hash,
)
from orbayes.flight.core.settings import FACTORS, Smoothing, factor_table, rare_bits
from orbayes.ground.model.layers import layer_section
from orbayes.ground.model.network import FlightNetwork, NoveltyHead
from orbayes.ground.model.quantise import LARGEST, IntegerNetwork, quantise
from orbayes.ground.model.ranges import Ranges
from orbayes.ground.model.sections import array, section
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.annotations import LayerSize, Notes, encode_legend, encode_notes
from orbayes.shared.formats.description import MAX_BANDS, MAX_CLASSES

_VERSION = 3
_TEST_SEED = 1
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_DEFAULT_FALSE_ALARM_RATE = 0.01


def pack_model(network: FlightNetwork, ranges: Ranges) -> bytes:
    """Quantise a network and return the content of its ``.orb`` file."""
    _check_limits(network)
    integers = quantise(network, ranges)
    shape, sections = _shape(network, integers), _sections(network, integers)
    identity = hashlib.sha256(shape + sections).digest()[:8]

    def image(test_hash: int) -> bytes:
        body = section(b"SHAP", identity + struct.pack("<II", _TEST_SEED, test_hash) + shape) + sections
        return MODEL_MAGIC + struct.pack("<III", _VERSION, 16 + len(body), zlib.crc32(body)) + body

    check_limit("bytes", len(sections), 0, MAX_MODEL_BYTES - 2**16)
    return image(self_test_hash(image(0)))


def _check_limits(network: FlightNetwork) -> None:
    check_limit("bands", len(network.description.bands), 1, MAX_BANDS)
    check_limit("classes", len(network.description.classes), 2, MAX_CLASSES)
    check_limit("layers", len(network.chain), 1, MAX_LAYERS)
    check_limit("units in a layer", max(max(layer.weight.shape) for layer in network.chain), 1, MAX_UNITS)
    check_limit("context windows", len(network.context_radii), 0, MAX_RADII)
    check_limit("pixels of context radius", max(network.context_radii, default=0), 0, MAX_RADIUS)


def check_limit(things: str, count: int, least: int, most: int) -> None:
    if not least <= count <= most:
        raise OrbayesError(
            f"The network has {count:,} {things}. A flight model may have {least} to {most:,}."
        )


def _shape(network: FlightNetwork, integers: IntegerNetwork) -> bytes:
    description, radii = network.description, network.context_radii
    counts = struct.pack(
        "<HBBB", len(description.bands), len(description.classes), len(integers.layers), len(radii)
    )
    has_nodata = description.nodata is not None and abs(float(description.nodata)) <= _LARGEST_FLOAT
    return (
        counts
        + bytes(radii).ljust(MAX_RADII, b"\0")
        + struct.pack("<HHf", LARGEST, has_nodata, description.nodata if has_nodata else 0)
        + array(integers.band_centres, "<f4")
        + array(integers.band_scales, "<f4")
        + array(integers.logit_steps / math.log(2), "<f4")  # the core's softmax is in base 2
    )


def _sections(network: FlightNetwork, integers: IntegerNetwork) -> bytes:
    *hidden, last = integers.layers
    # A class that an update adds has a full row. Were that to tip the last layer from sparse to dense,
    # all of the layer would go up again.
    sections = [_smoothing(network.smoothing), *map(layer_section, hidden), layer_section(last, dense_from=1)]
    if integers.feature_steps is not None:
        sections.append(section(b"FEAT", array(integers.feature_steps, "<f4")))
    if network.novelty and integers.novelty:
        sections += [_novelty(network.novelty, integers.whitened_step), *map(layer_section, integers.novelty)]
    if integers.screen:
        sections += [section(b"SCRN", b""), *map(layer_section, integers.screen)]
    if network.logarithms:
        sections.append(section(b"LOGS", b""))
    sections.append(section(b"band", band_bytes(network.description.bands)))
    if network.smoothing.rare:
        sections.append(section(b"rare", rare_bits(network.smoothing)))
    if network.reference:
        sections.append(section(b"refe", network.reference))
    sections.append(section(b"NOTE", encode_notes(_notes(network, integers))))
    return b"".join([*sections, section(b"LGND", encode_legend(network.description.classes))])


def _notes(network: FlightNetwork, integers: IntegerNetwork) -> Notes:
    """Layers count after rounding. A student of another depth has no teacher's layer to compare with."""
    names = ["projection"] if network.projection else []
    names += [*(f"hidden {number}" for number in range(1, len(network.layers))), "output"]
    teacher = () if network.teacher_hidden is None else network.weights_with(network.teacher_hidden)
    sources = teacher if len(teacher) == len(names) else [None] * len(names)
    layers = tuple(
        LayerSize(name, int(layer.weight.any(axis=1).sum()), int(np.count_nonzero(layer.weight)), source)
        for name, layer, source in zip(names, integers.layers, sources, strict=True)
    )
    thresholds = network.novelty.thresholds if network.novelty else ()
    return Notes(network.description.bands, thresholds, layers, sum(teacher) or None, network.traces)


def _smoothing(smoothing: Smoothing) -> bytes:
    table = (*factor_table(smoothing), *[0] * 6)[:6]
    numbers = (*table, smoothing.strength, smoothing.error_rate or 0, smoothing.temperature)
    return section(
        b"SMOO", struct.pack("<BBxx9f", FACTORS.index(smoothing.factor), smoothing.sweeps, *numbers)
    )


def _novelty(head: NoveltyHead, step: float) -> bytes:
    rates, scores = zip(*head.thresholds, strict=True) if head.thresholds else ((0,), (1e9,))
    threshold = float(np.interp(_DEFAULT_FALSE_ALARM_RATE, rates, scores))
    weights = (head.distance_weight * math.log(2), head.doubt_weight * math.log(2))  # the core takes log2
    numbers = [0 if abs(x) < 2e-9 else x for x in (step, *weights, head.doubt_floor, head.bias, threshold)]
    return section(b"NOVL", struct.pack("<6fI", *numbers, 0))
