"""An ONNX graph under construction. Values go by name, and arrays become constants."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ruleout._arrays import Array

OPSET = 18
_ML_OPSET, _IR_VERSION = 2, 8
ROWS = "rows"


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: list[int], kind: int = TensorProto.FLOAT) -> str:
        """An input with any number of rows, each of this shape."""
        self._inputs[name] = helper.make_tensor_value_info(name, kind, [ROWS, *shape])
        return name

    def output(self, name: str, value: str, shape: list[int], kind: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, [ROWS, *shape]))

    def op(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add an operation, and name its result."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def apply(self, model: onnx.ModelProto, value: str) -> str:
        """Add another model of one input and one output."""
        graph = onnx.compose.add_prefix(model, f"network_{len(self._nodes)}/").graph
        self._nodes.append(helper.make_node("Identity", [value], [graph.input[0].name]))
        for node in graph.node:
            del node.metadata_props[:]  # Stack traces, with the paths of this machine.
        self._nodes += graph.node
        self._constants += graph.initializer
        return graph.output[0].name

    def model(self, about: dict[str, str]) -> onnx.ModelProto:
        """The finished model, with `about` as its metadata."""
        inputs = [self._inputs[name] for name in sorted(self._inputs, reverse=True)]
        graph = helper.make_graph(self._nodes, "ruleout", inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == "ai.onnx.ml" for node in self._nodes):
            opsets.append(helper.make_opsetid("ai.onnx.ml", _ML_OPSET))
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="ruleout"
        )
        helper.set_model_props(model, about)
        onnx.checker.check_model(model, full_check=True)
        return model

    def _constant(self, array: Array) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(array, order="C"), name))
        return name


def floats(values: Any) -> Array:
    return np.asarray(values, dtype=np.float32)


def ints(values: Any) -> Array:
    return np.asarray(values, dtype=np.int64)
