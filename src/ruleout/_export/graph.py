"""An ONNX graph under construction. Values go by name, and arrays become constants."""

import hashlib
import io
import json
import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ruleout._arrays import Array
from ruleout._export import refusal
from ruleout._messages import import_extra

OPSET = 18
_MOST_BYTES = 2**31 - 2**20
floats, doubles, ints = (partial(np.asarray, dtype=kind) for kind in ("f4", "f8", "i8"))


class Graph:
    """A graph that states the lowest versions that will do, so that older runtimes load it.

    Attributes:
        inputs: Each input's type, shape and columns.
        metadata: What is stored beside the graph, as JSON.
        tokenizer: The JSON of the one that makes any inputs of tokens.
    """

    def __init__(self) -> None:
        self.inputs: dict[str, dict[str, Any]] = {}
        self.metadata: dict[str, Any] = {"columns": {}}
        self.tokenizer = ""
        self.ir_version, self.opsets = 8, {"": OPSET, "ai.onnx.ml": 2, "com.microsoft": 1}
        self._proto = onnx.GraphProto(name="ruleout")
        self._values: dict[str, str] = {}

    def input(
        self, name: str, shape: Sequence[int | None], kind: int, columns: list[str] | None
    ) -> str:
        """Add an input, once, with any number of rows of this shape.

        Many operators fail on zero rows, so those get a blank one, which `output` drops again.
        """
        if name not in self._values:
            self._proto.input.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
            type_name = TensorProto.DataType.Name(kind).lower()
            described = {"type": type_name, "shape": [None, *shape], "columns": columns or []}
            self.inputs = dict(sorted([*self.inputs.items(), (name, described)], reverse=True))
            self.metadata["columns"] |= {name: columns} if columns else {}
            self._rows = self.op("Shape", name, end=1)
            missing = self.cast(self.op("Equal", self._rows, ints(0)), TensorProto.INT64)
            dtype = helper.tensor_dtype_to_np_dtype(kind)
            blank = np.array("" if kind == TensorProto.STRING else 0, dtype)
            size = self.op("Concat", missing, self.op("Shape", name, start=1), axis=0)
            self._values[name] = self.op("Concat", name, self.op("Expand", blank, size), axis=0)
        return self._values[name]

    def output(self, name: str, value: str, shape: list[int], kind: int) -> None:
        rows = self.op("Slice", value, ints([0]), self._rows, ints([0]))
        self._proto.node.append(helper.make_node("Identity", [rows], [name]))
        self._proto.output.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def declare(self, value: str, kind: int, axes: int) -> None:
        """Give the type of a result that ONNX can't infer."""
        self._proto.value_info.append(helper.make_tensor_value_info(value, kind, [None] * axes))

    def constant(self, array: Array) -> str:
        """Add an array, once: an encoder's weights may serve several columns and members."""
        tensor = numpy_helper.from_array(np.array(array, order="C"))
        if (key := hashlib.sha256(tensor.SerializeToString()).hexdigest()) not in self._values:
            tensor.name = self._values[key] = f"constant_{len(self._proto.initializer)}"
            self._proto.initializer.append(tensor)
        return self._values[key]

    def op(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add an operation, and name its result."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        result = f"{kind}_{len(self._proto.node)}"
        self._proto.node.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def cast(self, x: str, kind: int = TensorProto.FLOAT) -> str:
        return self.op("Cast", x, to=kind)

    def look_up(self, x: str, table: dict[Any, int], default: int) -> str:
        """Map strings or whole numbers to whole numbers."""
        keys = "keys_int64s" if isinstance(next(iter(table)), int) else "keys_strings"
        pairs = {keys: list(table), "values_int64s": list(table.values())}
        return self.op("LabelEncoder", x, domain="ai.onnx.ml", default_int64=default, **pairs)

    def one_by_one(self, kind: str, x: str) -> str:
        """Apply an operation to each float64 alone, which avoids its vectorised approximation."""
        ends = [helper.make_tensor_value_info(one, TensorProto.DOUBLE, []) for one in "xy"]
        body = helper.make_graph([helper.make_node(kind, ["x"], ["y"])], kind, ends[:1], ends[1:])
        each = self.op("Scan", self.op("Reshape", x, ints([-1])), body=body, num_scan_inputs=1)
        return self.op("Reshape", each, self.op("Shape", x))

    def inline(self, graph: onnx.GraphProto, *values: str) -> str:
        """Add another graph of one output, with these values as its inputs."""
        names = dict(zip((one.name for one in graph.input), values, strict=True))
        names |= {one.name: self.constant(numpy_helper.to_array(one)) for one in graph.initializer}
        prefix = f"network_{len(self._proto.node)}/"
        bare = helper.make_graph(graph.node, prefix, [], graph.output)
        bare = onnx.compose.add_prefix_graph(bare, prefix, name_map=names)
        self._proto.node.extend(bare.node)
        return bare.output[0].name

    def serialize(self) -> bytes:
        size = sum(one.ByteSize() for one in (*self._proto.initializer, *self._proto.node))
        if size > _MOST_BYTES:
            raise refusal(f"it takes {size / 2**30:.1f} GiB, and one ONNX file holds at most 2.")
        self._proto.input.sort(key=lambda one: one.name, reverse=True)
        domains = sorted({node.domain for node in self._proto.node})
        opsets = [helper.make_opsetid(domain, self.opsets[domain]) for domain in domains]
        model = helper.make_model(
            self._proto, opset_imports=opsets, ir_version=self.ir_version, producer_name="ruleout"
        )
        helper.set_model_props(model, {k: json.dumps(v) for k, v in self.metadata.items()})
        onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()


def trace(module: Any, examples: list[Array], axes: int = 1) -> onnx.GraphProto:
    """A torch module's graph, for inputs like these, whose first `axes` may be of any size."""
    import_extra("onnxscript", "onnx", "Exporting to ONNX")
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    module = module.to(memory_format=torch.contiguous_format).eval()
    inputs = tuple(map(torch.tensor, examples))
    sizes = tuple(dict.fromkeys(range(axes), torch.export.Dim.DYNAMIC) for _ in inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # The exporter prints its progress and whole graphs, which would spoil the command's output.
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            with warnings.catch_warnings(action="ignore"), sdpa_kernel(SDPBackend.MATH):
                program: Any = torch.onnx.export(
                    module, inputs, dynamo=True, dynamic_shapes=sizes, opset_version=OPSET
                )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__).strip().partition("\n")[0]
            raise refusal(f"torch can't make a graph of its network. {cause}") from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    return program.model_proto.graph
