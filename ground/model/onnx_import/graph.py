"""An ONNX file as a chain of operators. What each does is asked of ONNX Runtime."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import helper
from onnx.inliner import inline_local_functions

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.onnx_export import runtime_session
from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.files import note_input, read_at_most

MAX_FILE_BYTES = 256 * 2**20
MAX_NODES = 2000

RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
WEIGHTED = ("Gemm", "MatMul", "LinearClassifier")
_BATCH = 256  # pixels, where the graph leaves their number free

Values = Mapping[str, NDArray]


@dataclass(frozen=True)
class Step:
    """One operator. The inputs at `signals` depend on the pixel, the first through the step before."""

    node: onnx.NodeProto
    signals: list[int]

    @property
    def operator(self) -> str:
        return self.node.op_type

    @property
    def output(self) -> str:
        return self.node.output[-1 if self.operator == "LinearClassifier" else 0]

    @property
    def attributes(self) -> dict[str, Any]:
        return {attribute.name: helper.get_attribute_value(attribute) for attribute in self.node.attribute}


class Graph:
    """A network with one input.

    `shape` is that input's, with None where it is free. `steps` leads from it to the deepest output.
    """

    def __init__(self, path: Path) -> None:
        self.name, self._model = str(path), load_onnx(path)
        self.metadata = {entry.key: entry.value for entry in self._model.metadata_props}
        self.producer, graph = self._model.producer_name, self._model.graph
        stored = {tensor.name for tensor in graph.initializer}
        inputs = [v for v in graph.input if v.name not in stored and v.type.HasField("tensor_type")]
        if len(inputs) != 1:
            raise OrbayesError(
                f"{self.name} has {len(inputs)} inputs. Export it to take one table of (pixels, bands)."
            )
        self._input, declared = inputs[0].name, inputs[0].type.tensor_type
        self.shape = [max(axis.dim_value, 0) or None for axis in declared.shape.dim]
        self.dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)

        chains: dict[str, tuple[Step, ...]] = {self._input: ()}
        for node in graph.node:
            if node.op_type == "If" and self.producer == "orbayes":  # as it runs without a correction
                passing = helper.get_node_attr_value(node, "else_branch").node[0]
                node = helper.make_node("Identity", passing.input, node.output)
            signals = [position for position, name in enumerate(node.input) if name in chains]
            if signals and node.op_type != "Shape":
                chains |= dict.fromkeys(node.output, (*chains[node.input[signals[0]]], Step(node, signals)))
        heads = [list(chains.get(output.name, ())) for output in graph.output]
        self.steps = max(heads, key=len, default=[])
        if any(step.operator in WEIGHTED and step not in self.steps for head in heads for step in head):
            raise OrbayesError(f"{self.name} has several heads with weights of their own. Export only one.")

    @cached_property
    def bands(self) -> int:
        """The input's last axis, or all but its first if it is flattened before the first layer."""
        before = takewhile(lambda step: step.operator not in WEIGHTED, self.steps)
        is_flattened = any(step.operator in RESHAPES for step in before) and len(self.shape) > 1
        sizes = self.shape[1:] if is_flattened else self.shape[-1:]
        if not sizes or None in sizes:
            raise OrbayesError(
                f"{self.name} does not say how many bands it takes. Leave only the pixels' axis free."
            )
        if (values := math.prod(filter(None, self.shape))) > MAX_FILE_BYTES // 4:
            raise OrbayesError(f"{self.name} takes {values:,} values at once. Export it for fewer pixels.")
        return math.prod(filter(None, sizes))

    def run(self, pixels: NDArray, output: str) -> NDArray:
        """The (pixels, n) value called `output`, for (pixels, bands)."""
        return self._run_rows(self._model, self._blank(), self._input, pixels, output)

    def inputs_of(self, step: Step) -> Values:
        """By name and in order: a step's constants, and its signal for a batch of zeros."""
        names = list(dict.fromkeys(filter(None, step.node.input)))
        values = dict(zip(names, self._evaluate(self._model, names, [self._blank()])[0], strict=True))
        if name := next((name for name in names if not isinstance(values[name], np.ndarray)), None):
            raise OrbayesError(
                f"{self.name} stores {name!r} as a sparse tensor. Export it dense: zeros cost nothing."
            )
        return values

    def probe(self, step: Step, directions: NDArray) -> Layer:
        """What a step gives for zeros, as the bias, and its slope along each row of `directions`."""
        given, signal = self.inputs_of(step), step.node.input[step.signals[0]]
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in given.items()
        ]
        graph = helper.make_graph([step.node], "step", declared, [])
        alone = helper.make_model(
            graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version
        )
        # So far out that a bias takes no digit from a weight, and a power of two, which takes none either.
        reach = 2.0 ** (np.finfo(given[signal].dtype).maxexp // 2) if given[signal].dtype.kind == "f" else 1
        rows = np.vstack([0 * directions[0], reach * directions])
        answers = self._run_rows(alone, given, signal, rows, step.output).astype(float)
        with np.errstate(invalid="ignore"):  # the caller refuses what is not finite
            return Layer((answers[1:] - answers[0]).T / reach, answers[0])

    def _blank(self) -> Values:
        """One free axis holds the pixels, and any others get one place."""
        shape = [size or 1 for size in self.shape]
        if None in self.shape:
            shape[self.shape.index(None)] = math.ceil(_BATCH * self.bands / math.prod(shape))
        return {self._input: np.zeros(shape, self.dtype)}

    def _run_rows(
        self, model: onnx.ModelProto, given: Values, name: str, rows: NDArray, output: str
    ) -> NDArray:
        """The output for each of `rows`, which take the place of the input `name` a batch at a time."""
        batch = given[name].size // rows.shape[1]
        parts = np.resize(rows, (math.ceil(len(rows) / batch), *given[name].shape)).astype(given[name].dtype)
        answers = self._evaluate(model, [output], ({**given, name: part} for part in parts))
        return np.reshape(answers, (len(parts) * batch, -1))[: len(rows)]

    def _evaluate(self, model: onnx.ModelProto, outputs: Sequence[str], feeds: Iterable[Values]) -> list[Any]:
        del model.graph.output[:]
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        try:
            session = runtime_session(model.SerializeToString())
            return [session.run(None, feed) for feed in feeds]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise OrbayesError(f"ONNX Runtime cannot run {self.name}: {error}\nExport it again.") from error


def load_onnx(path: Path) -> onnx.ModelProto:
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
