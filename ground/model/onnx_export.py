"""A flight network as an ONNX graph that runs by itself, from stored band values to probabilities."""

import json
from dataclasses import asdict
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from scipy.special import softmax

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.network import LEVEL_RANGE, FlightNetwork, Floats
from orbayes.shared.errors import OrbayesError

_OPSET, _IR_VERSION = 17, 8
_TOLERANCE = 0.01  # in probability: single precision loses digits where large band values cancel


def export_onnx(network: FlightNetwork, cube: Floats) -> bytes:
    """The graph, once ONNX Runtime has given the same probabilities as the network on `cube`.

    Without context its input ``bands`` is a table (pixels, bands). With context it is a scene
    (rows, columns, bands), in which no-data pixels sway no neighbour and come out as NaN. The optional
    input ``correction`` takes a `Correction.matrix` of a capture with the model's bands. The output
    ``probabilities`` is calibrated, and neither screened nor smoothed. The metadata holds ``bands``,
    ``classes`` and ``nodata`` as JSON.
    """
    graph = _build(network).SerializeToString()
    valid = np.isfinite(cube).all(axis=-1)
    expected = softmax(network.logits(network.features(cube.astype(np.float64), screened=False)), axis=-1)
    difference = np.abs(run_onnx(graph, cube) - expected)[valid].max(initial=0)
    if not difference <= _TOLERANCE:
        raise OrbayesError(
            f"ONNX Runtime's probabilities differ from the network's by {difference:.3g}, where {_TOLERANCE} "
            "is allowed. Band values that are huge beside their variation do this: subtract their offset."
        )
    return graph


def run_onnx(graph: bytes, cube: Floats) -> Floats:
    """ONNX Runtime's probabilities (rows, columns, classes) from an exported graph of either kind."""
    session = runtime_session(graph)
    takes_table = len(session.get_inputs()[0].shape) == 2
    bands = cube.reshape(-1, cube.shape[-1]) if takes_table else cube
    return session.run(None, {"bands": bands.astype(np.float32)})[0].reshape(*cube.shape[:2], -1)


def runtime_session(graph: bytes) -> onnxruntime.InferenceSession:
    """On one thread, and quiet, since whatever fails is raised."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class _Graph:
    """Nodes and constants under generated names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._numbers = count()

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator.lower()}{next(self._numbers)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def affine(self, values: str, layer: Layer) -> str:
        product = self.add("MatMul", values, self.constant(layer.weight.T))
        return self.add("Add", product, self.constant(layer.bias))


def _build(network: FlightNetwork) -> onnx.ModelProto:
    description, graph = network.description, _Graph()
    first, *rest = network.chain
    used = np.flatnonzero([band.used for band in description.bands])
    bands = "bands"
    if len(used) < len(description.bands):  # a dead band may hold NaN, which a zero weight would pass on
        bands = graph.add("Gather", bands, graph.constant(used, np.int64), axis=-1)
    values = _corrected(graph, bands, used)
    if logarithms := network.logarithms:
        values = graph.add("Sub", values, graph.constant(logarithms.centres[used]))
        values = graph.add("Mul", values, graph.constant(1 / logarithms.levels[used]))
        limits = graph.constant(1 / LEVEL_RANGE), graph.constant(LEVEL_RANGE)
        values = graph.add("Log", graph.add("Clip", values, *limits))
    values = graph.affine(values, Layer(first.weight[:, used], first.bias))
    if network.context_radii:
        values = _add_context(
            graph, values, _no_data(graph, bands, description.nodata), network.context_radii
        )
    for index, layer in enumerate(rest):
        follows_projection = index == 0 and network.projection is not None
        values = graph.affine(values if follows_projection else graph.add("Relu", values), layer)
    graph.nodes.append(helper.make_node("Softmax", [values], ["probabilities"], axis=-1))

    def declare(name: str, size: int) -> onnx.ValueInfoProto:
        axes = ["rows", "columns"] if network.context_radii else ["pixels"]
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [*axes, size])

    matrix = helper.make_tensor_type_proto(
        TensorProto.FLOAT, [len(description.bands) + 1, len(description.bands)]
    )
    inputs = [
        declare("bands", len(description.bands)),
        helper.make_value_info("correction", helper.make_optional_type_proto(matrix)),
    ]
    outputs = [declare("probabilities", len(description.classes))]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "orbayes", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="orbayes",
        producer_version=version("orbayes"),
    )
    helper.set_model_props(model, {key: json.dumps(value) for key, value in asdict(description).items()})
    onnx.checker.check_model(model, full_check=True)
    return model


def _corrected(graph: _Graph, bands: str, used: NDArray[np.intp]) -> str:
    """The used bands, through the correction if one is given."""
    rows, last = graph.constant(used, np.int64), graph.constant(-1, np.int64)
    start = len(graph.nodes)
    matrix = graph.add("Gather", graph.add("OptionalGetElement", "correction"), rows, axis=1)
    mixed = graph.add("MatMul", bands, graph.add("Gather", matrix, rows))
    given = graph.add("Add", mixed, graph.add("Gather", matrix, last))
    middle = len(graph.nodes)
    absent = graph.add("Identity", bands)

    def branch(name: str, nodes: list[onnx.NodeProto], output: str) -> onnx.GraphProto:
        return helper.make_graph(
            nodes, name, [], [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        )

    branches = {
        "then_branch": branch("corrected", graph.nodes[start:middle], given),
        "else_branch": branch("as_stored", graph.nodes[middle:], absent),
    }
    graph.nodes[start:] = [
        helper.make_node("OptionalHasElement", ["correction"], ["corrects"]),
        helper.make_node("If", ["corrects"], ["corrected_bands"], **branches),
    ]
    return "corrected_bands"


def _no_data(graph: _Graph, bands: str, nodata: float | None) -> str:
    """True, with shape (rows, columns, 1), where any band is not finite or equals `nodata`."""
    missing = graph.add("Or", graph.add("IsNaN", bands), graph.add("IsInf", bands))
    if nodata is not None:
        missing = graph.add("Or", missing, graph.add("Equal", bands, graph.constant(nodata)))
    worst = graph.add("ReduceMax", graph.add("Cast", missing, to=TensorProto.FLOAT), axes=[-1])
    return graph.add("Cast", worst, to=TensorProto.BOOL)


def _add_context(graph: _Graph, features: str, missing: str, radii: tuple[int, ...]) -> str:
    batch_axis, zero, one = graph.constant([0], np.int64), graph.constant(0), graph.constant(1)

    def planes(values: str) -> str:
        known = graph.add("Where", missing, zero, values)
        return graph.add("Unsqueeze", graph.add("Transpose", known, perm=[2, 0, 1]), batch_axis)

    values, presence = planes(features), planes(one)
    parts = [values]
    for radius in radii:
        window = {"kernel_shape": [2 * radius + 1] * 2, "pads": [radius] * 4, "count_include_pad": 1}
        sums, counts = (graph.add("AveragePool", each, **window) for each in (values, presence))
        parts.append(graph.add("Div", sums, counts))
    joined = graph.add("Squeeze", graph.add("Concat", *parts, axis=1), batch_axis)
    return graph.add("Where", missing, graph.constant(np.nan), graph.add("Transpose", joined, perm=[1, 2, 0]))
