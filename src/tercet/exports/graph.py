"""Writing an ONNX graph as one would write the arithmetic."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tercet import __version__

FLOAT = TensorProto.FLOAT
INT = TensorProto.INT64
OPSETS = {"": 20, "com.microsoft": 1}
RUNTIME_ONLY = ("MatMulIntegerToFloat", "MultiHeadAttention", "RotaryEmbedding")
# Weights of more bytes than this get a file of their own, because a protocol buffer holds only 2 GiB.
LARGEST_FILE = 1_900_000_000

Value = str  # the name of a tensor in the graph


class Graph:
    """`graph("Add", x, 1.0)` adds a node and gives its output. An input that is not a name becomes a constant."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()
        self._constants: dict[Any, tuple[Value, np.ndarray]] = outer._constants if outer else {}

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = self.name(operator)
        domain = "com.microsoft" if operator in RUNTIME_ONLY else ""
        self.nodes.append(helper.make_node(operator, names, [output], output, domain=domain, **attributes))
        return output

    def name(self, stem: str) -> Value:
        return f"{stem}_{next(self._numbers)}"

    def input(self, name: str, element_type: int, shape: Sequence[int | str]) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def output(self, name: str, value: Value, shape: Sequence[int | str]) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, FLOAT, shape))

    def _constant(self, given: Any) -> Value:
        array = np.asarray(given, np.float32 if isinstance(given, float) else None)
        # A weight that several layers share is stored once. Holding the array keeps its id from being used again.
        key = id(array) if array is given else (array.dtype, array.shape, array.tobytes())
        return self._constants.setdefault(key, (self.name("constant"), array))[0]

    def proto(self) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, self.name("graph"), self.inputs, self.outputs)

    def save(self, path: Path) -> None:
        """Write the model. The weights of a very large one go into `<path>.data`."""
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        model = helper.make_model(
            self.proto(), opset_imports=opsets, ir_version=9, producer_name="tercet", producer_version=__version__
        )
        for name, array in self._constants.values():
            model.graph.initializer.add().CopyFrom(numpy_helper.from_array(array, name))
        apart = sum(array.nbytes for _, array in self._constants.values()) > LARGEST_FILE
        onnx.save_model(model, path, save_as_external_data=apart, location=f"{path.name}.data")
        if apart:  # onnx makes that file private, which would stop another user serving the export
            path.with_name(f"{path.name}.data").chmod(path.stat().st_mode)
