"""A whole model as an ONNX graph."""

import io
import json
import logging
import math
import warnings
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from ruleout._export.features import Features
from ruleout._export.graph import OPSET, Graph, floats, ints
from ruleout._export.trees import tree_logits
from ruleout._features.columns import Block
from ruleout._learners.predictors import Kernel, Layers, NearestRow, Network, Predictor, Trees
from ruleout._messages import import_extra
from ruleout._model import Model


def as_onnx(model: Model) -> onnx.ModelProto:
    """The graph of a model that passed `check_exportable`."""
    graph = Graph()
    features = Features(graph, model)
    each = [
        graph.op("Mul", _logits(graph, features, one.view, one.predictor), floats(one.weight))
        for one in model.members
    ]
    logits = graph.op("Sum", *each)
    graph.output(
        "probabilities",
        graph.op("Softmax", logits, axis=1),
        [len(model.classes)],
        TensorProto.FLOAT,
    )
    best = graph.op("ArgMax", logits, axis=1, keepdims=0)
    if model.class_array.dtype.kind == "i":
        names, kind = ints(model.classes), TensorProto.INT64
    else:
        names, kind = np.array([*map(str, model.classes)], dtype=object), TensorProto.STRING
    graph.output("prediction", graph.op("Gather", names, best), [], kind)
    about: dict[str, Any] = {"classes": model.classes, "columns": features.table.columns}
    about |= {"encoders": features.encoders} if features.encoders else {}
    return graph.model({key: json.dumps(value) for key, value in about.items()})


def _logits(graph: Graph, features: Features, view: Block, predictor: Predictor) -> str:
    op = graph.op
    if isinstance(predictor, NearestRow):
        p = op("Softmax", _logits(graph, features, view, predictor.inner), axis=1)
        gaps = op("Abs", op("Sub", op("Unsqueeze", p, ints([1])), floats(predictor.matrix)))
        return op("Neg", op("ReduceSum", gaps, ints([2]), keepdims=0))
    if isinstance(predictor, Network):
        images = features.of(view, math.prod(predictor.shape))
        return graph.apply(_traced(predictor), op("Transpose", images, perm=[0, 3, 1, 2]))
    if isinstance(predictor, Trees):
        return tree_logits(graph, predictor, features.for_trees(view))
    if isinstance(predictor, Kernel):
        x = features.flat(view, predictor.centres.shape[1])
        return _layers(graph, predictor.linear, _similarities(graph, predictor, x))
    assert isinstance(predictor, Layers)
    return _layers(graph, predictor, features.flat(view, len(predictor.weights[0])))


def _layers(graph: Graph, layers: Layers, z: str) -> str:
    for at, (weights, bias) in enumerate(zip(layers.weights, layers.biases, strict=True)):
        z = graph.op("Gemm", graph.op("Relu", z) if at else z, floats(weights), floats(bias))
    return z


def _similarities(graph: Graph, kernel: Kernel, x: str) -> str:
    op, centres, gamma = graph.op, kernel.centres, kernel.gamma
    z = op("Gemm", x, floats(2 * gamma * centres.T), floats(-gamma * (centres**2).sum(axis=1)))
    z = op("Sub", z, op("Mul", op("ReduceSumSquare", x, ints([1])), floats(gamma)))
    return op("Exp", op("Clip", z, floats(-30), floats(0)))


def _traced(network: Network) -> Any:
    import_extra("onnxscript", "onnx", "Exporting to ONNX")
    import torch

    module = network.module.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # Some versions of onnxscript print what they rewrite, which would spoil the command's JSON.
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        program: Any = torch.onnx.export(
            module,
            (torch.zeros(2, *network.shape),),
            dynamo=True,
            dynamic_shapes=({0: torch.export.Dim("rows")},),
            opset_version=OPSET,
            verbose=False,
        )
    return program.model_proto
