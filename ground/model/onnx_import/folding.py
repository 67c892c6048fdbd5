"""A chain of ONNX operators folded into affine layers with ReLU between them."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto

from orbayes.flight.core.model import MAX_UNITS
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.network import FlightNetwork, Logarithms
from orbayes.ground.model.onnx_import.graph import RESHAPES, WEIGHTED, Graph, Step
from orbayes.ground.model.packing import check_limit
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import Description

_SELECTIONS = ("Gather", "ArrayFeatureExtractor")
_AFFINE = (*WEIGHTED, *_SELECTIONS, "Add", "Sub", "Mul", "Div", "Scaler", "BatchNormalization")
_RECTIFIERS = ("Relu", "Clip")
_PASSING = (*RESHAPES, "Identity", "Dropout", "Cast")
_HEADS = ("Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "LinearClassifier")
_POST_TRANSFORMS = {b"LOGISTIC": "Sigmoid", b"SOFTMAX": "Softmax"}
# After the head these only arrange probabilities, or turn them into labels.
_TAIL = (*_PASSING, "ArgMax", "Normalizer", "ZipMap")
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)


@dataclass(frozen=True)
class Folded:
    """`head` is any operator that turns the network's outputs into probabilities, and `scores` its value."""

    network: FlightNetwork  # with an empty description
    scores: str
    head: str | None
    labels: tuple[int | str, ...]


def fold(graph: Graph) -> Folded:
    logarithms = _take_logarithms(graph)
    end = next((i for i, step in enumerate(graph.steps) if step.operator in _HEADS), len(graph.steps))
    body, tail = graph.steps[:end], graph.steps[end:]
    _check_tail(graph, tail)
    head = tail[0].operator if tail and tail[0].operator != "ArgMax" else None
    if head == "LinearClassifier":
        body.append(tail[0])
        head = _POST_TRANSFORMS.get(tail[0].attributes.get("post_transform", b"NONE"))
    for step in body:
        _check_step(graph, step)
    if not any(step.operator in WEIGHTED for step in body):
        raise OrbayesError(f"{graph.name} has no layer of weights. Export a multilayer perceptron.")
    network = replace(_network(graph, body), logarithms=logarithms)
    return Folded(network, (tail[0] if head else body[-1]).output, head, _labels(graph, tail))


def _take_logarithms(graph: Graph) -> Logarithms | None:
    """Those of Orbayes's own exports, whose steps are then taken out of the graph."""
    operators = [step.operator for step in graph.steps]
    if graph.producer != "orbayes" or "Log" not in operators:
        return None
    first, end = operators.index("Sub"), operators.index("Log") + 1
    used = _constant(graph, graph.steps[0]) if operators[0] == "Gather" else slice(None)
    centres, scales = -np.ones(graph.bands), np.ones(graph.bands)
    centres[used], scales[used] = (_constant(graph, step) for step in graph.steps[first : first + 2])
    del graph.steps[first:end]
    return Logarithms(centres, 1 / scales)


def _check_tail(graph: Graph, tail: list[Step]) -> None:
    """Refuse whatever could change the probabilities, or their order, once the head has made them."""
    operators = [step.operator for step in tail]
    if any(operator in WEIGHTED for operator in operators[1:]):
        raise _refusal(graph, tail[0])
    # skl2onnx turns the probability p of the second of two classes into (1 - p, p).
    completes_pair = operators[:3] == ["Sigmoid", "Sub", "Concat"] and tail[1].signals == [1]
    for step in tail[3 if completes_pair else 1 :]:
        # A selection may look labels up, or follow a classifier that has already given its own.
        selects = _looks_up(step) or (step.operator in _SELECTIONS and operators[0] == "LinearClassifier")
        if step.operator not in _TAIL and not selects:
            raise _refusal(graph, step, f" after its {operators[0]}")


def _check_step(graph: Graph, step: Step) -> None:
    if step.operator not in (*_AFFINE, *_RECTIFIERS, *_PASSING):
        raise _refusal(graph, step)
    if len(step.signals) > 1:
        raise _refusal(graph, step, " to join two branches")
    if _looks_up(step):
        raise _refusal(graph, step, " as a look-up table")
    if step.operator == "Cast" and step.attributes["to"] not in _FLOATS:
        raise _refusal(graph, step, " to a type that is not floating point")
    if step.attributes.get("training_mode"):
        raise OrbayesError(f"{graph.name} was exported in training mode. Call eval() before exporting.")


def _network(graph: Graph, body: list[Step]) -> FlightNetwork:
    """Each layer is the product of the affine steps between two ReLUs."""
    projection, layers, pending, mixings = None, list[Layer](), _identity(graph.bands), 0
    for step in body:
        width = len(pending.bias)
        if step.operator in WEIGHTED:
            if mixings == 1 and not layers and width < graph.bands:
                # A bottleneck, such as principal components, is cheaper kept than multiplied out.
                projection, pending = pending, _identity(width)
            mixings += 1
        if step.operator in _AFFINE:
            own = _affine(graph, step, width)
            pending = Layer(own.weight @ pending.weight, own(pending.bias))
        elif step.operator in _RECTIFIERS:
            found = graph.probe(step, np.array([[-1], [1]]))
            if found.bias.any() or (found.weight != [0, 1]).any():
                raise _refusal(graph, step, " with other bounds than a ReLU's")
            layers.append(pending)
            pending = _identity(width)
    return FlightNetwork(Description((), ()), projection, (*layers, pending))


def _affine(graph: Graph, step: Step, width: int) -> Layer:
    try:
        if step.operator == "LinearClassifier":  # which cannot be probed, since it applies its own head
            weight = np.reshape(step.attributes["coefficients"], (-1, width))
            layer = Layer(weight, np.resize(step.attributes.get("intercepts", 0.0), len(weight)))
        else:
            layer = graph.probe(step, _identity(width).weight)
    except (ValueError, ZeroDivisionError) as error:
        raise _refusal(graph, step, f" on other values than the {width} of a single pixel") from error
    if not (np.isfinite(layer.weight).all() and np.isfinite(layer.bias).all()):
        if step.operator == "Div":
            raise _refusal(graph, step, " to divide by a pixel's values or by zero")
        raise OrbayesError(f"{graph.name} has weights that are not finite. Train it again.")
    return layer


def _identity(width: int) -> Layer:
    check_limit("bands or units in a layer", width, 1, MAX_UNITS)
    return Layer(np.eye(width), np.zeros(width))


def _labels(graph: Graph, tail: list[Step]) -> tuple[int | str, ...]:
    for step in tail:
        found = [values for name, values in step.attributes.items() if name.startswith("classlabels_")]
        if _looks_up(step):
            found = [_constant(graph, step).ravel().tolist()]
        if found:
            return tuple(
                label.decode(errors="replace") if isinstance(label, bytes) else label for label in found[0]
            )
    return ()


def _looks_up(step: Step) -> bool:
    return step.operator in _SELECTIONS and step.signals == [1]


def _constant(graph: Graph, step: Step) -> np.ndarray:
    """The other of a step's two inputs."""
    return graph.inputs_of(step)[step.node.input[1 - step.signals[0]]]


def _refusal(graph: Graph, step: Step, how: str = "") -> OrbayesError:
    place = step.node.name or step.output
    return OrbayesError(
        f"{graph.name} uses the operator {step.operator}{how} (at {place!r}), which pack cannot take.\n"
        "The core runs one chain of Gemm or MatMul and Add, scaling, BatchNormalization and Relu over single "
        "pixels, with Softmax or Sigmoid only at its end. Train such a network, or use orbayes train."
    )
