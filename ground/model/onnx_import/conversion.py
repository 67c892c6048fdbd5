"""From an ONNX file to a model image, checked against ONNX Runtime."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from scipy.special import expit, log_softmax, softmax

from orbayes.flight import Model, Smoothing, classify
from orbayes.flight.core.inference import AS_GIVEN
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.dataset.sources import SceneSource
from orbayes.ground.labels.class_names import class_value
from orbayes.ground.labels.classes import Tag, settle_classes
from orbayes.ground.model.network import Floats
from orbayes.ground.model.onnx_import.folding import Folded, fold
from orbayes.ground.model.onnx_import.graph import Graph
from orbayes.ground.model.packing import check_limit, pack_model
from orbayes.ground.model.ranges import measure_ranges
from orbayes.ground.scenes import match_bands
from orbayes.ground.scenes.screening import with_statistics
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import note_input
from orbayes.shared.formats.description import MAX_CLASSES, Band, Description, LandClass

_CALIBRATION_VALUES = 2**24  # bounds memory
_COMPARED_PIXELS = 2**15  # bounds the time of the check against ONNX Runtime
_LEAST_AGREEMENT = 0.99
_HEADS = {"Sigmoid": expit, "Softmax": partial(softmax, axis=1), "LogSoftmax": partial(log_softmax, axis=1)}


@dataclass(frozen=True)
class PackedNetwork:
    """A packed network. On `pixels` calibration pixels, it gave ONNX Runtime's class this often."""

    model: Model
    pixels: int
    agreement: float
    notes: tuple[str, ...]


def pack_onnx(
    path: Path, scenes: Sequence[SceneSource], classes: Sequence[str | int], smoothing: Smoothing
) -> PackedNetwork:
    """Pack a per-pixel ReLU network with 16-bit steps that suit `scenes`. `classes` may name its outputs."""
    graph, notes = Graph(path), list[str]()
    if graph.producer == "orbayes" and len(graph.shape) > 2:
        raise OrbayesError(
            f"{path} looks at each pixel's neighbours, and pack takes only networks over single pixels. "
            f"Its run already has it as a model image: use {path.with_suffix('.orb').name}."
        )
    folded, stored = fold(graph), _stored_description(graph)
    last = _logits(graph, folded, notes)
    land_classes, order = _classes(graph, classes or folded.labels, stored, len(last.bias), notes)
    used = [bool(column.any()) for column in folded.network.chain[0].weight.T]
    bands = _marked(stored.bands if len(stored.bands) == len(used) else [Band()] * len(used), used)
    description, cube = _calibration(
        scenes, Description(bands, land_classes, stored.nodata), graph.name, notes
    )
    layers = (*folded.network.layers[:-1], Layer(last.weight[order], last.bias[order]))
    network = replace(folded.network, description=description, layers=layers, smoothing=smoothing)
    model = Model(pack_model(network, measure_ranges(network, [cube])), graph.name)

    cube = cube[:: math.ceil(len(cube) / _COMPARED_PIXELS)]
    if graph.dtype.kind in "iu":
        cube = cube.round().clip(np.iinfo(graph.dtype).min, np.iinfo(graph.dtype).max)
    theirs = _runtime_classes(graph, folded, cube[:, 0])
    ours = classify(model, cube, smoothing=Smoothing("none"), **AS_GIVEN).labels[:, 0]
    agreement = float(np.mean(ours == order.argsort()[theirs]))
    if agreement < _LEAST_AGREEMENT:
        notes.append(
            f"In 16 bits the network changes {1 - agreement:.1%} of ONNX Runtime's classes. A few extreme "
            "pixels in calibration do this (leave them out with --nodata or --mask), and so do near ties."
        )
    return PackedNetwork(model, len(cube), agreement, tuple(notes))


def _stored_description(graph: Graph) -> Description:
    """That of Orbayes's own exports, or else an empty one. Other tools use the same keys for other things."""
    try:
        fields = {key: json.loads(graph.metadata[key]) for key in ("bands", "classes", "nodata")}
        return TypeAdapter(Description).validate_python(fields)
    except (KeyError, ValueError):
        return Description((), ())


def _marked(bands: Sequence[Band], used: Sequence[bool]) -> tuple[Band, ...]:
    return tuple(replace(band, used=is_used) for band, is_used in zip(bands, used, strict=True))


def _logits(graph: Graph, folded: Folded, notes: list[str]) -> Layer:
    """The last layer, such that softmax gives the graph's probabilities."""
    last = folded.network.layers[-1]
    if graph.producer == "skl2onnx" and not folded.head and not folded.labels:
        raise OrbayesError(f"{graph.name} is a regressor or a transformer. Export a classifier.")
    if len(last.bias) == 1:
        notes.append(
            "The network has one output, which is taken as the log odds of the second of two classes."
        )
        return Layer(np.outer([-0.5, 0.5], last.weight), np.array([-0.5, 0.5]) * last.bias)
    if folded.head == "Sigmoid":
        if len(last.bias) == 2 and not (last.weight.sum(axis=0).any() or last.bias.sum()):
            return Layer(last.weight / 2, last.bias / 2)  # skl2onnx writes log odds z as the scores -z and z
        notes.append(
            "Each output has its own sigmoid. The core uses softmax: the same class, other confidences."
        )
    return last


def _classes(
    graph: Graph, labels: Sequence[str | int], stored: Description, outputs: int, notes: list[str]
) -> tuple[tuple[LandClass, ...], NDArray[np.intp]]:
    """The classes in ascending id, and the output of each."""
    check_limit("outputs", outputs, 2, MAX_CLASSES)
    tags = [Tag(value) for value in map(class_value, labels) if value is not None]
    if not labels:
        tags = [Tag(each.id, name=each.name, colour=each.colour) for each in stored.classes]
    if not labels and len(tags) != outputs:
        tags = [Tag(output + 1) for output in range(outputs)]
        notes.append(
            f"The outputs have no labels, so their class ids are 1 to {outputs}. --classes gives others."
        )
    classes, ids = settle_classes([tags], (), {})
    if not len(classes) == len(tags) == outputs:
        raise OrbayesError(
            f"{graph.name} has {outputs} outputs, but is given {len(classes)} different classes in a list of "
            f"{len(labels)}.\nGive one for each output, with --classes."
        )
    return classes, np.argsort(np.array(ids))


def _calibration(
    sources: Sequence[SceneSource], description: Description, name: str, notes: list[str]
) -> tuple[Description, NDArray[np.float32]]:
    """The description with what the scenes say of their bands, and (pixels, 1, bands) drawn from them."""
    generator, samples, used = np.random.default_rng(0), [], [band.used for band in description.bands]
    for source in sources:
        with source.open() as scene:
            note_input(*scene.files)
            if description.bands == _marked([Band()] * len(used), used) and len(scene.bands) == len(used):
                description = replace(description, bands=_marked(scene.bands, used))
            matched = match_bands(scene, description, name)
            notes += matched.warnings
            if description.nodata is None and matched.nodata is not None and not math.isnan(matched.nodata):
                description = replace(description, nodata=matched.nodata)
            share = _CALIBRATION_VALUES / len(sources) / math.prod(matched.shape)
            for window in scene.windows():
                pixels = matched.floats(window).reshape(-1, 1, matched.shape[2])
                samples.append(
                    pixels[np.isfinite(pixels).all(axis=(1, 2)) & (generator.random(len(pixels)) < share)]
                )
    cube = np.concatenate(samples)
    return replace(description, bands=with_statistics(description.bands, [cube])), cube


def _runtime_classes(graph: Graph, folded: Folded, pixels: Floats) -> NDArray[np.intp]:
    """ONNX Runtime's top outputs, once its scores have shown that the graph was read rightly."""
    theirs = graph.run(pixels, folded.scores)
    ours = folded.network.logits(folded.network.project(pixels.astype(np.float64)))
    if folded.head:
        ours = _HEADS[folded.head](ours)
    if ours.shape != theirs.shape or not np.abs(ours - theirs).mean() <= 0.01 * (ours.std() + 0.1):
        raise OrbayesError(
            f"Read as a network over single pixels, {graph.name} does not give ONNX Runtime's outputs. "
            "Export it to take a table of (pixels, bands)."
        )
    if theirs.shape[1] == 1:
        return (theirs[:, 0] > (0.5 if folded.head else 0)).astype(np.intp)
    return theirs.argmax(axis=1)
