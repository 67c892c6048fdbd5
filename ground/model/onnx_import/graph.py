"""An ONNX file as a chain of operators, each with one input that depends on the pixel."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.inliner import inline_local_functions
from onnx.reference import ReferenceEvaluator

from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.files import note_input, read_at_most

MAX_FILE_BYTES = 256 * 2**20
MAX_NODES = 2000

RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
WEIGHTED = ("Gemm", "MatMul", "LinearClassifier")
# What exporters leave undone among the weights.
_FOLDABLE = (
    *RESHAPES,
    "Constant",
    "Identity",
    "Transpose",
    "Cast",
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Neg",
    "Sqrt",
)
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_BATCH = 4096


@dataclass(frozen=True)
class Step:
    """One operator. Its input number `signal` comes from the step before."""

    operator: str
    label: str
    inputs: tuple[str, ...]
    signal: int
    output: str
    attributes: dict[str, Any]
    joins: bool  # whether another input depends on the pixel too


class Graph:
    """A network with one input.

    `shape` is that input's, with None where it is free. `steps` leads from it to the deepest output.
    """

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._model = _load(path)
        graph = self._model.graph
        self.metadata = {entry.key: entry.value for entry in self._model.metadata_props}
        self.producer = self._model.producer_name
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        nodes = list(_without_options(graph))
        self._makers = {output: node for node in nodes for output in node.output}
        self._constants: dict[str, NDArray] = {}

        inputs = [
            value
            for value in graph.input
            if value.name not in self._stored and not value.type.HasField("optional_type")
        ]
        if len(inputs) != 1 or not inputs[0].type.HasField("tensor_type"):
            raise OrbayesError(
                f"{self.name} has {len(inputs)} inputs. Export it to take one table of (pixels, bands)."
            )
        self._input = inputs[0]
        self.shape = tuple(max(axis.dim_value, 0) or None for axis in self._input.type.tensor_type.shape.dim)
        self.dtype = helper.tensor_dtype_to_np_dtype(self._input.type.tensor_type.elem_type)
        self._varying = {self._input.name}
        for node in nodes:
            if node.op_type != "Shape" and self._varying.intersection(node.input):
                self._varying.update(node.output)

        chains = [self._chain(output.name) for output in graph.output if output.name in self._varying]
        self.steps = max(chains, key=len, default=[])
        if any(step.operator in WEIGHTED and step not in self.steps for chain in chains for step in chain):
            raise OrbayesError(f"{self.name} has several heads with weights of their own. Export only one.")

    def constant(self, step: Step, position: int) -> NDArray | None:
        """The value of a step's input, or None if it has no such input."""
        name = step.inputs[position] if position < len(step.inputs) else ""
        return self._value(name) if name else None

    def run(self, pixels: NDArray, shape: tuple[int | None, ...], value: str) -> NDArray:
        """ONNX Runtime's (pixels, n) `value`. `shape` is the input's, with None for the axis of pixels."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        if value not in (output.name for output in model.graph.output):
            model.graph.output.add().name = value
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        fixed = math.prod(filter(None, shape)) // pixels.shape[1]
        if fixed * pixels.shape[1] > MAX_FILE_BYTES // 4:
            raise OrbayesError(f"{self.name} takes {fixed:,} pixels at once. Export it for fewer.")
        batch = fixed * math.ceil(_BATCH / fixed) if None in shape else fixed
        padded = np.resize(pixels, (math.ceil(len(pixels) / batch) * batch, pixels.shape[1])).astype(
            self.dtype
        )
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
            parts = [
                session.run([value], {self._input.name: part.reshape([size or -1 for size in shape])})[0]
                for part in np.split(padded, len(padded) // batch)
            ]
            return np.reshape(parts, (len(padded), -1))[: len(pixels)]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise OrbayesError(f"ONNX Runtime cannot run {self.name}: {error}\nExport it again.") from error

    def _chain(self, name: str) -> list[Step]:
        steps = []
        while name != self._input.name:
            node = self._makers[name]
            varying = [position for position, each in enumerate(node.input) if each in self._varying]
            steps.append(
                Step(
                    node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}",
                    node.name or name,
                    tuple(node.input),
                    varying[0],
                    node.output[-1] if node.op_type == "LinearClassifier" else name,
                    {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute},
                    joins=len(varying) > 1,
                )
            )
            name = node.input[varying[0]]
        return steps[::-1]

    def _value(self, name: str) -> NDArray:
        if name in self._stored:
            return numpy_helper.to_array(self._stored[name])
        if name not in self._constants:
            node = self._makers.get(name)
            if node is None or any(attribute.HasField("sparse_tensor") for attribute in node.attribute):
                raise OrbayesError(
                    f"{self.name} stores {name!r} as a sparse tensor. Export it dense: zeros cost nothing."
                )
            if node.op_type not in _FOLDABLE:
                raise OrbayesError(
                    f"{self.name} computes weights with {node.op_type}, which pack cannot take. Export it in "
                    "floating point, with its constants folded."
                )
            opsets = {opset.domain: opset.version for opset in self._model.opset_import}
            inputs = {each: self._value(each) for each in node.input if each}
            (value,) = ReferenceEvaluator(node, opsets).run(None, inputs)
            self._constants[name] = np.asarray(value)
        return self._constants[name]


def _without_options(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """The nodes that run if no optional input is given, as a run's own graph allows for its correction."""
    asks = {node.output[0] for node in graph.node if node.op_type == "OptionalHasElement"}
    for node in graph.node:
        if node.op_type == "If" and node.input[0] in asks:
            branch = helper.get_node_attr_value(node, "else_branch")
            yield from branch.node
            for inner, outer in zip(branch.output, node.output, strict=True):
                yield helper.make_node("Identity", [inner.name], [outer])
        else:
            yield node


def _load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(read_at_most(path, MAX_FILE_BYTES, "ONNX network"))
        values = sum(math.prod(tensor.dims) for tensor in model.graph.initializer)
        if 4 * values > MAX_FILE_BYTES or len(model.graph.node) > MAX_NODES:
            raise OrbayesError(
                f"{path} has {values:,} values and {len(model.graph.node):,} operators. The limits are "
                f"{MAX_FILE_BYTES // 4:,} and {MAX_NODES:,}: distil it into a smaller network."
            )
        # Torch keeps the weights in a file beside the graph.
        for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
            if entry.key == "location":
                note_input(path.parent / entry.value)
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
    except DecodeError as error:
        raise FileFormatError(
            f"{path} is not an ONNX file, or is cut short. Export one with torch.onnx.export or skl2onnx."
        ) from error
    except (onnx.checker.ValidationError, ValueError) as error:
        raise FileFormatError(
            f"{path} is not a valid ONNX network: {str(error).splitlines()[0]}\n"
            "Export it again, and keep any .data file beside it."
        ) from error
    return inline_local_functions(model)
