"""From an ONNX file to a model image, checked against ONNX Runtime."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter
from scipy.special import expit, log_softmax, softmax

from orbayes.flight import Model, Smoothing, classify
from orbayes.flight.core.inference import AS_GIVEN
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.dataset.assembly.tile_reading import with_statistics
from orbayes.ground.dataset.sources import SceneSource
from orbayes.ground.labels.class_names import class_value
from orbayes.ground.labels.classes import Tag, parse_colour, settle_classes
from orbayes.ground.model.network import FlightNetwork, Floats, Logarithms
from orbayes.ground.model.onnx_import.folding import Folded, fold
from orbayes.ground.model.onnx_import.graph import Graph
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import measure_ranges
from orbayes.ground.scenes import match_bands
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import MAX_CLASSES, Band, Description, LandClass

_CALIBRATION_VALUES = 2**24  # bounds memory
_COMPARED_PIXELS = 2**15  # bounds the time of the check against ONNX Runtime
_LEAST_AGREEMENT = 0.99
_BANDS = TypeAdapter(tuple[Band, ...], config=ConfigDict(allow_inf_nan=False, extra="forbid"))
_NODATA: TypeAdapter[float | None] = TypeAdapter(float | None)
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
    logarithms = _take_logarithms(graph)
    folded = fold(graph)
    last = _logits(graph, folded, notes)
    land_classes, order = _classes(
        graph, classes or folded.labels, len(last.bias), notes, given=bool(classes)
    )
    first = folded.projection or folded.layers[0]
    network = FlightNetwork(
        _description(graph, first, land_classes),
        folded.projection,
        (*folded.layers[:-1], Layer(last.weight[order], last.bias[order])),
        smoothing=smoothing,
        logarithms=logarithms,
    )
    description, cube = _calibration(scenes, network.description, graph.name, notes)
    ranges = measure_ranges(network, [cube])
    model = Model(pack_model(replace(network, description=description), ranges), graph.name)

    cube = cube[:: math.ceil(len(cube) / _COMPARED_PIXELS)]
    if graph.dtype.kind in "iu":
        cube = cube.round().clip(np.iinfo(graph.dtype).min, np.iinfo(graph.dtype).max)
    theirs = _runtime_classes(graph, folded, logarithms, cube[:, 0])
    ours = classify(model, cube, smoothing=Smoothing("none"), **AS_GIVEN).labels[:, 0]
    agreement = float(np.mean(ours == order.argsort()[theirs]))
    if agreement < _LEAST_AGREEMENT:
        notes.append(
            f"In 16 bits the network changes {1 - agreement:.1%} of ONNX Runtime's classes. A few extreme "
            "pixels in calibration do this (leave them out with --nodata or --mask), and so do near ties."
        )
    return PackedNetwork(model, len(cube), agreement, tuple(notes))


def _take_logarithms(graph: Graph) -> Logarithms | None:
    """Those of Orbayes's own exports, whose steps are then taken out of the graph."""
    operators = [step.operator for step in graph.steps]
    if graph.producer != "orbayes" or "Log" not in operators:
        return None
    first, end = operators.index("Sub"), operators.index("Log") + 1
    used = graph.constant(graph.steps[0], 1) if operators[0] == "Gather" else slice(None)
    centres, scales = -np.ones(graph.shape[-1] or 0), np.ones(graph.shape[-1] or 0)
    centres[used], scales[used] = (graph.constant(step, 1) for step in graph.steps[first : first + 2])
    del graph.steps[first:end]
    return Logarithms(centres, 1 / scales)


def _description(graph: Graph, first: Layer, classes: tuple[LandClass, ...]) -> Description:
    """With the bands and no-data value of Orbayes's own exports, unless the inputs have been changed."""
    bands = tuple(Band(used=bool(column.any())) for column in first.weight.T)
    try:
        stored = _BANDS.validate_json(graph.metadata["bands"])
        bands = tuple(replace(band, used=read.used) for band, read in zip(stored, bands, strict=True))
        return Description(bands, classes, _NODATA.validate_json(graph.metadata["nodata"]))
    except (KeyError, ValueError):
        return Description(bands, classes)


def _logits(graph: Graph, folded: Folded, notes: list[str]) -> Layer:
    """The last layer, such that softmax gives the graph's probabilities."""
    last = folded.layers[-1]
    if graph.producer == "skl2onnx" and not folded.head and not folded.labels:
        raise OrbayesError(f"{graph.name} is a regressor or a transformer. Export a classifier.")
    if len(last.bias) == 1:
        notes.append(
            "The network has one output, which is taken as the log odds of the second of two classes."
        )
        return Layer(np.outer([-0.5, 0.5], last.weight), np.array([-0.5, 0.5]) * last.bias)
    if (
        folded.head == "Sigmoid"
        and len(last.bias) == 2
        and not (last.weight.sum(axis=0).any() or last.bias.sum())
    ):
        return Layer(last.weight / 2, last.bias / 2)  # skl2onnx writes log odds z as the scores -z and z
    if folded.head == "Sigmoid":
        notes.append(
            "Each output has its own sigmoid. The core uses softmax: the same class, other confidences."
        )
    return last


def _classes(
    graph: Graph, labels: Sequence[str | int], outputs: int, notes: list[str], *, given: bool
) -> tuple[tuple[LandClass, ...], NDArray[np.intp]]:
    """The classes in ascending id, and the output of each."""
    if outputs > MAX_CLASSES:
        raise OrbayesError(
            f"{graph.name} has {outputs:,} outputs. A flight model may have {MAX_CLASSES} classes."
        )
    tags = [Tag(value) for value in map(class_value, labels) if value is not None]
    if not labels and "classes" in graph.metadata:
        tags = _stored_tags(graph.metadata["classes"])
    if not labels and len(tags) != outputs:
        tags = [Tag(output + 1) for output in range(outputs)]
        notes.append(
            f"The outputs have no labels, so their class ids are 1 to {outputs}. --classes gives others."
        )
    classes, ids = settle_classes([tags], (), {})
    if not len(classes) == len(tags) == outputs:
        raise OrbayesError(
            f"{graph.name} has {outputs} outputs, but {'--classes gives' if given else 'its labels are'} "
            f"{len(classes)} different classes in a list of {len(labels)}.\n"
            "Give one for each output, with --classes."
        )
    return classes, np.argsort(np.array(ids))


def _stored_tags(text: str) -> list[Tag]:
    """The classes of Orbayes's own exports. Other tools use the same key for other things."""
    try:
        return [
            Tag(int(c["id"]), name=str(c["name"]), colour=parse_colour(c["colour"])) for c in json.loads(text)
        ]
    except (ValueError, TypeError, KeyError):
        return []


def _calibration(
    sources: Sequence[SceneSource], description: Description, name: str, notes: list[str]
) -> tuple[Description, NDArray[np.float32]]:
    """The description with what the scenes say of their bands, and (pixels, 1, bands) drawn from them."""
    generator, samples = np.random.default_rng(0), []
    for source in sources:
        with source.open() as scene:
            is_bare = all(band == Band(used=band.used) for band in description.bands)
            if is_bare and len(scene.bands) == len(description.bands):
                pairs = zip(scene.bands, description.bands, strict=True)
                description = replace(description, bands=tuple(replace(b, used=own.used) for b, own in pairs))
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
    if not len(cube):
        raise OrbayesError(
            f"No pixel of {sources[0].name} has data in every band. Calibrate on another scene."
        )
    return replace(description, bands=with_statistics(description.bands, [cube])), cube


def _runtime_classes(
    graph: Graph, folded: Folded, logarithms: Logarithms | None, pixels: Floats
) -> NDArray[np.intp]:
    """ONNX Runtime's top outputs, once its scores have shown that the graph was read rightly."""
    theirs = graph.run(pixels, folded.input_shape, folded.scores)
    bare = FlightNetwork(Description((), ()), folded.projection, folded.layers, logarithms=logarithms)
    ours = bare.logits(bare.features(pixels[:, None].astype(np.float64)))[:, 0]
    if folded.head:
        ours = _HEADS[folded.head](ours)
    if ours.shape != theirs.shape or not np.abs(ours - theirs).mean() <= 0.01 * (ours.std() + 0.1):
        raise OrbayesError(
            f"Read as a network over single pixels, {graph.name} does not give ONNX Runtime's outputs. "
            "Export it to take a table of (pixels, bands)."
        )
    return (
        theirs.argmax(axis=1)
        if theirs.shape[1] > 1
        else (theirs[:, 0] > (0.5 if folded.head else 0)).astype(np.intp)
    )
