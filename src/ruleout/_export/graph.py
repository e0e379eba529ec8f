"""An ONNX graph under construction. Values go by name, and arrays become constants."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ruleout._arrays import Array
from ruleout._export.refusals import refusal

OPSET = 18
ROWS = "rows"
_MOST_BYTES = 2**31 - 2**20


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._declared: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: list[int], kind: int = TensorProto.FLOAT) -> str:
        """An input with any number of rows, each of this shape."""
        self._inputs[name] = helper.make_tensor_value_info(name, kind, [ROWS, *shape])
        return name

    def output(self, name: str, value: str, shape: list[int], kind: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, [ROWS, *shape]))

    def declare(self, value: str, kind: int, axes: int) -> None:
        """Give the type of a result that ONNX can't work out."""
        self._declared.append(helper.make_tensor_value_info(value, kind, [None] * axes))

    def op(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add an operation, and name its result."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        result = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def one_by_one(self, kind: str, x: str) -> str:
        """Add an operation on numbers in double precision, which takes each of them alone."""
        ends = [helper.make_tensor_value_info(one, TensorProto.DOUBLE, []) for one in "xy"]
        body = helper.make_graph([helper.make_node(kind, ["x"], ["y"])], kind, ends[:1], ends[1:])
        each = self.op("Scan", self.op("Reshape", x, ints([-1])), body=body, num_scan_inputs=1)
        return self.op("Reshape", each, self.op("Shape", x))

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
        size = sum(one.ByteSize() for part in (self._constants, self._nodes) for one in part)
        if size > _MOST_BYTES:
            raise refusal(f"it takes {size / 2**30:.1f} GiB, and one ONNX file holds at most 2.")
        inputs = [self._inputs[name] for name in sorted(self._inputs, reverse=True)]
        graph = helper.make_graph(
            self._nodes, "ruleout", inputs, self._outputs, self._constants, None, self._declared
        )
        # The lowest versions that will do, so that older runtimes can load the file.
        trees = any(node.op_type == "TreeEnsemble" for node in self._nodes)
        versions = {"": OPSET, "ai.onnx.ml": 5 if trees else 2, "com.microsoft": 1}
        domains = sorted({node.domain for node in self._nodes})
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(domain, versions[domain]) for domain in domains],
            ir_version=10 if trees else 8,
            producer_name="ruleout",
        )
        helper.set_model_props(model, about)
        onnx.checker.check_model(model, full_check=True)
        return model

    def constant(self, array: Array) -> str:
        """Add an array, and name it."""
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(array, order="C"), name))
        return name


def floats(values: Any) -> Array:
    return np.asarray(values, dtype=np.float32)


def ints(values: Any) -> Array:
    return np.asarray(values, dtype=np.int64)


def doubles(values: Any) -> Array:
    return np.asarray(values, dtype=np.float64)
