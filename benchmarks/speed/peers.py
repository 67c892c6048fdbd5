"""Other ways to run a network. Each takes uint16 pixels and returns logits' argmax, on one thread."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from scipy.sparse import csr_array

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.network import FlightNetwork

Runner = Callable[[NDArray[np.uint16]], NDArray]
THESIS_WIDTHS = (512, 512, 512, 17)
_LEAST_LIGHT = np.float32(0.1)


def thesis_layers(bands: int) -> list[Layer]:
    """The thesis's dense network. Its weights are random, because their values do not change its time."""
    rng = np.random.default_rng(0)
    shapes = zip(THESIS_WIDTHS, (bands, *THESIS_WIDTHS), strict=False)
    return [Layer(rng.normal(0, (2 / shape[1]) ** 0.5, shape), np.zeros(shape[0])) for shape in shapes]


def live_layers(network: FlightNetwork) -> tuple[list[Layer], NDArray]:
    """The projection and layers, without dead units, and the centres from which it takes logarithms."""
    chain, logarithms = [network.projection, *network.layers], network.logarithms
    weights, biases = [layer.weight for layer in chain], [layer.bias for layer in chain]
    biases[0] = biases[0] - weights[0] @ np.log(logarithms.levels)
    for i in reversed(range(1, len(weights) - 1)):
        constant = ~weights[i].any(axis=1)
        biases[i + 1] = biases[i + 1] + weights[i + 1][:, constant] @ biases[i][constant].clip(0)
        live = weights[i + 1].any(axis=0) & ~constant
        weights[i], biases[i], weights[i + 1] = weights[i][live], biases[i][live], weights[i + 1][:, live]
    return [Layer(*pair) for pair in zip(weights, biases, strict=True)], logarithms.centres.astype(np.float32)


def onnx_runtime_variants(
    layers: Sequence[Layer],
    pixels: NDArray[np.uint16],
    centres: NDArray | None = None,
    output: str = "labels",
) -> Iterator[tuple[str, Runner]]:
    """Float, and int8 in both of ONNX Runtime's ways. `output` is ``labels`` or ``logits``.

    With `centres`, the first layer projects logarithms, and copies of the projection stand for its means.
    """

    class Calibration(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self._batches = iter([{"bands": pixels[::20]}])

        def get_next(self) -> dict | None:
            return next(self._batches, None)

    logging.getLogger().setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder) / f"{name}.onnx" for name in ("float", "int8 dynamic", "int8 static")}
        onnx.save(_graph(layers, centres, output, "Gemm"), paths["float"])
        quantization.quantize_dynamic(_graph(layers, centres, output, "MatMul"), paths["int8 dynamic"])
        kinds = {"activation_type": quantization.QuantType.QUInt8, "op_types_to_quantize": ["Gemm", "Relu"]}
        quantization.quantize_static(paths["float"], paths["int8 static"], Calibration(), **kinds)
        for name, path in paths.items():
            yield name, _runner(path)


def scipy_csr(layers: Sequence[Layer], centres: NDArray) -> Runner:
    """The projection is dense, and goes to BLAS."""
    projection, *rest = [
        (layer.weight.astype(np.float32), layer.bias.astype(np.float32)[:, None]) for layer in layers
    ]
    sparse = [(csr_array(weight), bias) for weight, bias in rest]

    def run(pixels: NDArray[np.uint16]) -> NDArray:
        values = projection[0] @ np.log(np.maximum(pixels - centres, _LEAST_LIGHT)).T + projection[1]
        for index, (weight, bias) in enumerate(sparse):
            values = weight @ (np.maximum(values, 0, out=values) if index else values)
            values += bias
        return values.argmax(axis=0)

    return run


def _runner(path: Path) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {"bands": pixels})[0]


def _graph(layers: Sequence[Layer], centres: NDArray | None, output: str, product: str) -> onnx.ModelProto:
    nodes, constants = [helper.make_node("Cast", ["bands"], ["float"], to=TensorProto.FLOAT)], []

    def add(operator: str, *parameters: NDArray, **attributes: int) -> None:
        names = [f"c{len(constants) + i}" for i in range(len(parameters))]
        constants.extend(
            map(numpy_helper.from_array, (each.astype(np.float32) for each in parameters), names)
        )
        nodes.append(
            helper.make_node(operator, [nodes[-1].output[0], *names], [f"v{len(nodes)}"], **attributes)
        )

    if projects := centres is not None:
        add("Sub", centres)
        add("Clip", np.array(_LEAST_LIGHT))
        add("Log")
    for index, layer in enumerate(layers):
        if index > projects:
            add("Relu")
        elif index and (copies := layer.weight.shape[1] // len(layers[0].bias)) > 1:
            nodes.append(helper.make_node("Concat", [nodes[-1].output[0]] * copies, ["context"], axis=1))
        if product == "Gemm":
            add("Gemm", layer.weight.T, layer.bias)
        else:
            add("MatMul", layer.weight.T)
            add("Add", layer.bias)
    if output == "labels":
        add("ArgMax", axis=1, keepdims=0)
    kind = TensorProto.INT64 if output == "labels" else TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info("bands", TensorProto.UINT16, [None, layers[0].weight.shape[1]])]
    graph = helper.make_graph(
        nodes, "peer", inputs, [helper.make_tensor_value_info(nodes[-1].output[0], kind, None)], constants
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
