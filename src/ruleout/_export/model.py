"""A whole model as an ONNX graph."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ruleout._export.features import Features
from ruleout._export.graph import Graph, floats, ints, trace
from ruleout._features.columns import Block, Columns
from ruleout._features.tabular import Raw
from ruleout._labels.classes import class_array
from ruleout._learners.predictors import Kernel, Layers, NearestRow, Network, Predictor, Trees
from ruleout._model import Model

_AT_MOST, _MEMBER = 0, 6  # TreeEnsemble's kinds of split.
_TYPES = dict.fromkeys(["nodes_splits", "leaf_weights", "membership_values"], "f8")
_TYPES["nodes_modes"] = "u1"
_ANY_SPLIT = {"split_feature": 0, "decision_type": "<=", "threshold": 0.0, "missing_type": "None"}


def build_graph(model: Model, settings: Columns | None) -> Graph:
    """With the `settings` to load a text encoder by, the graph holds that too."""
    graph = Graph()
    graph.metadata["classes"] = model.classes
    features = Features(graph, model, settings)
    each = [
        graph.op("Mul", _logits(graph, features, one.view, one.predictor), floats(one.weight))
        for one in model.members
    ]
    logits = graph.op("Sum", *each)
    probabilities = graph.op("Softmax", logits, axis=1)
    graph.output("probabilities", probabilities, [len(model.classes)], TensorProto.FLOAT)
    best = graph.op("ArgMax", logits, axis=1, keepdims=0)
    if class_array(model.classes).dtype.kind == "i":
        names, kind = ints(model.classes), TensorProto.INT64
    else:
        names, kind = np.array([*map(str, model.classes)], dtype=object), TensorProto.STRING
    graph.output("prediction", graph.op("Gather", names, best), [], kind)
    return graph


def _logits(graph: Graph, features: Features, view: Block, predictor: Predictor) -> str:
    op = graph.op
    if isinstance(predictor, NearestRow):
        p = op("Softmax", _logits(graph, features, view, predictor.inner), axis=1)
        gaps = op("Abs", op("Sub", op("Unsqueeze", p, ints([1])), floats(predictor.matrix)))
        return op("Neg", op("ReduceSum", gaps, ints([2]), keepdims=0))
    if isinstance(predictor, Network):
        return _network(graph, features, view, predictor)
    if isinstance(predictor, Trees):
        return _trees(graph, predictor, features.for_trees(view))
    if isinstance(predictor, Kernel):
        x = features.flat(view, predictor.centres.shape[1])
        return _layers(graph, predictor.linear, _similarities(graph, predictor, x))
    assert isinstance(predictor, Layers)
    return _layers(graph, predictor, features.flat(view, len(predictor.weights[0])))


def _network(graph: Graph, features: Features, view: Block, network: Network) -> str:
    example = np.zeros((2, *network.shape), np.int64 if network.integers else np.float32)
    kind = helper.np_dtype_to_tensor_dtype(example.dtype)
    if isinstance(view, Raw):
        x = graph.input("inputs", network.shape, kind, None)
    else:
        x = features.of(view, math.prod(network.shape))
        x = graph.op("Transpose", x, perm=[0, 3, 1, 2]) if example.ndim == 4 else x
    return graph.inline(trace(network.module, [example]), graph.cast(x, kind))


def _layers(graph: Graph, layers: Layers, z: str) -> str:
    for depth, (weights, bias) in enumerate(zip(layers.weights, layers.biases, strict=True)):
        z = graph.op("Gemm", graph.op("Relu", z) if depth else z, floats(weights), floats(bias))
    return z


def _similarities(graph: Graph, kernel: Kernel, x: str) -> str:
    op, centres, gamma = graph.op, kernel.centres, kernel.gamma
    z = op("Gemm", x, floats(2 * gamma * centres.T), floats(-gamma * (centres**2).sum(axis=1)))
    z = op("Sub", z, op("Mul", op("ReduceSumSquare", x, ints([1])), floats(gamma)))
    return op("Exp", op("Clip", z, floats(-30), floats(0)))


def _trees(graph: Graph, trees: Trees, x: str) -> str:
    """One TreeEnsemble operator, in float64 as LightGBM computes."""
    bias, share = trees.bias, 1 / len(trees.boosters)
    lists: dict[str, list[Any]] = defaultdict(list)
    for booster in trees.boosters:
        for index, tree in enumerate(booster.dump_model()["tree_info"]):
            if "leaf_value" in (root := tree["tree_structure"]):  # A root must be a split.
                root = _ANY_SPLIT | {"left_child": root, "right_child": root}
            lists["tree_roots"].append(_add_node(lists, root, index % len(bias), share))
    # Before 1.24, ONNX Runtime can hang or go wrong on splits by categories, even of 20 levels.
    # Version 12 of the file format makes it refuse the graph instead.
    graph.ir_version = max(graph.ir_version, 12 if "membership_values" in lists else 10)
    graph.opsets["ai.onnx.ml"] = 5
    attributes = {
        name: numpy_helper.from_array(np.array(values, _TYPES[name])) if name in _TYPES else values
        for name, values in lists.items()
    }
    sums = graph.op("TreeEnsemble", x, domain="ai.onnx.ml", n_targets=len(bias), **attributes)
    return graph.op("Add", graph.cast(sums), floats(bias))


def _add_node(lists: dict[str, list[Any]], node: dict[str, Any], target: int, share: float) -> int:
    """Add a node after all below it, and give its place among the leaves or the splits."""
    if "leaf_value" in node:
        lists["leaf_targetids"].append(target)
        lists["leaf_weights"].append(share * node["leaf_value"])
        return len(lists["leaf_weights"]) - 1
    sides = {"true": node["left_child"], "false": node["right_child"]}
    places = {side: _add_node(lists, child, target, share) for side, child in sides.items()}
    for side, child in sides.items():
        lists[f"nodes_{side}nodeids"].append(places[side])
        lists[f"nodes_{side}leafs"].append(int("leaf_value" in child))
    if node["decision_type"] == "==":
        lists["membership_values"] += [*map(float, node["threshold"].split("||")), np.nan]
        mode, threshold, gap_goes_left = _MEMBER, 0.0, False
    else:
        mode, threshold = _AT_MOST, node["threshold"]
        # In a column that had no gaps in training, a gap counts as 0.
        gap_goes_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
    lists["nodes_featureids"].append(node["split_feature"])
    lists["nodes_modes"].append(mode)
    lists["nodes_splits"].append(threshold)
    lists["nodes_missing_value_tracks_true"].append(int(gap_goes_left))
    return len(lists["nodes_modes"]) - 1
