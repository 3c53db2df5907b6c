"""Writes an ONNX graph as plain expressions, with its large matrices in 8 bits."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Value = str  # the name of a node's output

# Without VNNI, x86 adds pairs of products in 16 bits, and weights past this would overflow them.
_LARGEST_WEIGHT = 63


class Graph:
    def __init__(self) -> None:
        self._names = (f"v{number}" for number in itertools.count())
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, kind: int = onnx.TensorProto.FLOAT) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, kind, None))
        return name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """An input that is no `Value` becomes a constant."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[Value]:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = list(itertools.islice(self._names, count))
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def split(self, x: Value, parts: int) -> list[Value]:
        return self.several(parts, "Split", x, axis=-1, num_outputs=parts)

    def linear(self, x: Value, weight: NDArray[Any], bias: NDArray[Any] | None = None) -> Value:
        scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _LARGEST_WEIGHT
        rounded = np.rint(weight / scales[:, None]).astype(np.int8).T
        added = () if bias is None else (np.zeros(len(scales), np.int8), bias)  # zero points come first
        return self("DynamicQuantizeMatMul", x, rounded, scales, *added, domain="com.microsoft")

    def save(self, file: Path, outputs: Mapping[str, Value]) -> None:
        # Renamed, not copied: a kernel works in place only on the buffer that its own output is bound to.
        names = {value: name for name, value in outputs.items()}
        for node in self._nodes:
            for values in (node.input, node.output):
                values[:] = [names.get(value, value) for value in values]
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, file.stem, self._inputs, results, self._constants)
        operators = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=operators, ir_version=9)
        onnx.save(model, file, save_as_external_data=True, location=f"{file.stem}.weights")

    def constant(self, value: Any) -> Value:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return name
