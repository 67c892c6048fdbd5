"""A chain of ONNX operators folded into affine layers with ReLU between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from orbayes.flight.core.model import MAX_LAYERS, MAX_UNITS
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.onnx_import.graph import RESHAPES, WEIGHTED, Graph, Step
from orbayes.shared.errors import OrbayesError

Doubles = NDArray[np.float64]

_HEADS = ("Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "LinearClassifier")
_POST_TRANSFORMS = {b"LOGISTIC": "Sigmoid", b"SOFTMAX": "Softmax"}
_PASSING = (*RESHAPES, "Identity", "Dropout")
# After the head these only arrange probabilities, or turn them into labels.
_TAIL = (*_PASSING, "ArgMax", "Cast", "Normalizer", "ZipMap")
_SELECTIONS = ("Gather", "ArrayFeatureExtractor")
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)


@dataclass(frozen=True)
class Folded:
    """`head` is any operator that turns the last outputs into probabilities, and `scores` its value."""

    projection: Layer | None
    layers: tuple[Layer, ...]
    input_shape: tuple[int | None, ...]
    scores: str
    head: str | None
    labels: tuple[int | str, ...]


def fold(graph: Graph) -> Folded:
    end = next((i for i, step in enumerate(graph.steps) if step.operator in _HEADS), len(graph.steps))
    body, tail = graph.steps[:end], graph.steps[end:]
    _check_tail(graph, tail)
    head = tail[0].operator if tail and tail[0].operator != "ArgMax" else None
    if head == "LinearClassifier":
        body.append(tail[0])
        head = _POST_TRANSFORMS.get(tail[0].attributes.get("post_transform", b"NONE"))
    for step in body:
        if step.joins or step.operator not in (*_PASSING, *_OPERATORS):
            raise _refusal(graph, step)
    if not any(step.operator in WEIGHTED for step in body):
        raise OrbayesError(f"{graph.name} has no layer of weights. Export a multilayer perceptron.")

    bands, input_shape = _input(graph, body)
    folder = _Folder(graph, bands)
    for step in body:
        try:
            if step.operator in _OPERATORS:
                _OPERATORS[step.operator](folder, step)
        except (ValueError, IndexError) as error:
            raise OrbayesError(
                f"{graph.name}: the {step.operator} at {step.label!r} does not act on the {folder.width} "
                "values of a single pixel. Export a network that takes a table of (pixels, bands)."
            ) from error
    layers = (*folder.layers, folder.pending())
    scores = (tail[0] if head else body[-1]).output
    return Folded(folder.projection, layers, input_shape, scores, head, _labels(graph, tail))


def _check_tail(graph: Graph, tail: list[Step]) -> None:
    """Refuse whatever could change the probabilities, or their order, once the head has made them."""
    operators = [step.operator for step in tail]
    if any(operator in WEIGHTED for operator in operators[1:]):
        raise _refusal(graph, tail[0])
    # skl2onnx turns the probability p of the second of two classes into (1 - p, p).
    completes_pair = operators[:3] == ["Sigmoid", "Sub", "Concat"] and tail[1].signal == 1
    for step in tail[3 if completes_pair else 1 :]:
        # A selection may look labels up, or follow a classifier that has already given its own.
        selects = step.operator in _SELECTIONS and (step.signal == 1 or operators[0] == "LinearClassifier")
        if step.operator not in _TAIL and not selects:
            raise _refusal(graph, step, f" after its {operators[0]}")


class _Folder:
    """Finished layers, and the affine map since the last ReLU. A 1-D `weight` is a diagonal."""

    weight: Doubles
    bias: Doubles

    def __init__(self, graph: Graph, bands: int) -> None:
        self.graph, self.bands = graph, bands
        self.projection: Layer | None = None
        self.layers: list[Layer] = []
        self._mixings = 0
        self._restart(bands)

    @property
    def width(self) -> int:
        return len(self.bias)

    def pending(self) -> Layer:
        if not (np.isfinite(self.weight).all() and np.isfinite(self.bias).all()):
            raise OrbayesError(f"{self.graph.name} has weights that are not finite. Train it again.")
        return Layer(np.diag(self.weight) if self.weight.ndim == 1 else self.weight, self.bias)

    def scale(self, scales: NDArray | float, shifts: NDArray | float = 0.0) -> None:
        scales, shifts = (
            np.broadcast_to(np.ravel(part).astype(float), self.width) for part in (scales, shifts)
        )
        self.weight, self.bias = (self.weight.T * scales).T, self.bias * scales + shifts

    def mix(self, weight: NDArray, bias: NDArray | float = 0.0) -> None:
        """Apply an (outputs, inputs) matrix."""
        if weight.ndim != 2 or weight.shape[1] != self.width:
            raise ValueError
        _check_size(self.graph, "units in a layer", len(weight), MAX_UNITS)
        if not self.layers and self._mixings == 1 and self.width < self.bands:
            # A bottleneck, such as principal components, is cheaper kept than multiplied out.
            self.projection = self.pending()
            self._restart(self.width)
        self.weight = weight * self.weight if self.weight.ndim == 1 else weight @ self.weight
        self.bias = weight @ self.bias
        self.scale(1.0, bias)
        self._mixings += 1

    def rectify(self, _: Step) -> None:
        self.layers.append(self.pending())
        _check_size(self.graph, "layers", len(self.layers) + 1, MAX_LAYERS)
        self._restart(self.width)

    def numbers(self, step: Step, position: int, default: float | None = None) -> Doubles:
        values = self.graph.constant(step, position)
        if values is None and default is None:
            raise ValueError
        return np.asarray(default if values is None else values, np.float64)

    def _restart(self, width: int) -> None:
        self.weight, self.bias = np.ones(width), np.zeros(width)


def _gemm(folder: _Folder, step: Step) -> None:
    if step.signal != 0 or step.attributes.get("transA"):
        raise ValueError
    weight = folder.numbers(step, 1) * step.attributes.get("alpha", 1.0)
    bias = folder.numbers(step, 2, default=0) * step.attributes.get("beta", 1.0)
    folder.mix(weight if step.attributes.get("transB") else weight.T, bias)


def _matmul(folder: _Folder, step: Step) -> None:
    weight = folder.numbers(step, 1 - step.signal)
    folder.mix(np.atleast_2d(weight if step.signal else weight.T))


def _linear_classifier(folder: _Folder, step: Step) -> None:
    weight = np.reshape(step.attributes["coefficients"], (-1, folder.width))
    folder.mix(weight, np.array(step.attributes.get("intercepts", 0.0)))


def _arithmetic(folder: _Folder, step: Step) -> None:
    other, is_second = folder.numbers(step, 1 - step.signal), step.signal == 1
    if step.operator == "Add":
        folder.scale(1.0, other)
    elif step.operator == "Sub":
        folder.scale(*((-1.0, other) if is_second else (1.0, -other)))
    elif step.operator == "Mul":
        folder.scale(other)
    elif is_second or not other.all():
        raise _refusal(folder.graph, step, " to divide by a pixel's values or by zero")
    else:
        folder.scale(1 / other)


def _scaler(folder: _Folder, step: Step) -> None:
    scales = np.array(step.attributes.get("scale", 1.0))
    folder.scale(scales, -np.array(step.attributes.get("offset", 0.0)) * scales)


def _batch_norm(folder: _Folder, step: Step) -> None:
    if step.attributes.get("training_mode"):
        raise OrbayesError(
            f"{folder.graph.name} was exported in training mode. Call eval() before exporting."
        )
    gain, shift, mean, variance = (folder.numbers(step, position) for position in range(1, 5))
    scales = gain / np.sqrt(variance + step.attributes.get("epsilon", 1e-5))
    folder.scale(scales, shift - mean * scales)


def _select(folder: _Folder, step: Step) -> None:
    if step.signal != 0:
        raise _refusal(folder.graph, step, " as a look-up table")
    chosen, pending = folder.numbers(step, 1).astype(int).ravel(), folder.pending()
    _check_size(folder.graph, "units in a layer", len(chosen), MAX_UNITS)
    folder.weight, folder.bias = pending.weight[chosen].astype(float), pending.bias[chosen].astype(float)


def _cast(folder: _Folder, step: Step) -> None:
    if step.attributes["to"] not in _FLOATS:
        raise _refusal(folder.graph, step, " to a type that is not floating point")


def _clip(folder: _Folder, step: Step) -> None:
    low = folder.numbers(step, 1, step.attributes.get("min", -math.inf))
    high = folder.numbers(step, 2, step.attributes.get("max", math.inf))
    if low != 0 or high < np.finfo(np.float32).max:
        raise _refusal(folder.graph, step, " with other bounds than a ReLU's")
    folder.rectify(step)


_OPERATORS: dict[str, Callable[[_Folder, Step], None]] = {
    "Gemm": _gemm,
    "MatMul": _matmul,
    "LinearClassifier": _linear_classifier,
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _arithmetic),
    "Scaler": _scaler,
    "BatchNormalization": _batch_norm,
    **dict.fromkeys(_SELECTIONS, _select),
    "Cast": _cast,
    "Relu": _Folder.rectify,
    "Clip": _clip,
}


def _input(graph: Graph, body: list[Step]) -> tuple[int, tuple[int | None, ...]]:
    """The number of bands, and the shape in which the graph takes them, with None for the pixels."""
    first = next(index for index, step in enumerate(body) if step.operator in WEIGHTED)
    is_flattened = any(step.operator in RESHAPES for step in body[:first]) and len(graph.shape) > 1
    split = 1 if is_flattened else max(len(graph.shape) - 1, 0)
    leading, sizes = graph.shape[:split], [size for size in graph.shape[split:] if size]
    if not graph.shape or len(sizes) < len(graph.shape) - split:
        raise OrbayesError(
            f"{graph.name} does not say how many bands it takes. Export it with only the pixels' axis free."
        )
    _check_size(graph, "bands", math.prod(sizes), MAX_UNITS)
    # One free axis holds the pixels; any others get one place.
    shape = [size or 1 for size in leading]
    free = leading.index(None) if None in leading else None
    return math.prod(sizes), (*(None if axis == free else size for axis, size in enumerate(shape)), *sizes)


def _labels(graph: Graph, tail: list[Step]) -> tuple[int | str, ...]:
    for step in tail:
        found = [values for name, values in step.attributes.items() if name.startswith("classlabels_")]
        if step.operator in _SELECTIONS and step.signal == 1:
            found = [np.ravel(np.asarray(graph.constant(step, 0))).tolist()]
        if found:
            return tuple(
                label.decode(errors="replace") if isinstance(label, bytes) else label for label in found[0]
            )
    return ()


def _check_size(graph: Graph, things: str, count: int, most: int) -> None:
    if not 0 < count <= most:
        raise OrbayesError(f"{graph.name} has {count:,} {things}. A flight model may have 1 to {most:,}.")


def _refusal(graph: Graph, step: Step, how: str = "") -> OrbayesError:
    how = how or (" to join two branches" if step.joins and step.operator in _OPERATORS else "")
    return OrbayesError(
        f"{graph.name} uses the operator {step.operator}{how} (at {step.label!r}), which pack cannot take.\n"
        "The core runs one chain of Gemm or MatMul and Add, scaling, BatchNormalization and Relu over single "
        "pixels, with Softmax or Sigmoid only at its end. Train such a network, or use orbayes train."
    )
