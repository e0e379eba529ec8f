"""LightGBM's trees as one TreeEnsemble operator, in double precision as LightGBM has them."""

from collections import defaultdict
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from ruleout._export.graph import Graph, floats, ints
from ruleout._learners.predictors import Trees

_AT_MOST, _MEMBER = 0, 6
_TENSORS = {
    "nodes_modes": "u1",
    "nodes_splits": "f8",
    "leaf_weights": "f8",
    "membership_values": "f8",
}


def tree_logits(graph: Graph, trees: Trees, x: str) -> str:
    """The logits of features in double precision."""
    bias, share = trees.bias.astype(np.float64), 1 / len(trees.boosters)
    lists: dict[str, list[Any]] = defaultdict(list)
    for booster in trees.boosters:
        for at, tree in enumerate(booster.dump_model()["tree_info"]):
            root, target = tree["tree_structure"], at % len(bias)
            if "leaf_value" in root:
                bias[target] += share * root["leaf_value"]
            else:
                lists["tree_roots"].append(_add(lists, root, target, share))
    if not lists:  # No tree splits, so each row gets the bias.
        rows = graph.op("Concat", graph.op("Shape", x, end=1), ints([1]), axis=0)
        return graph.op("Expand", floats(bias), rows)
    attributes = {
        name: numpy_helper.from_array(np.array(values, _TENSORS[name]))
        if name in _TENSORS
        else values
        for name, values in lists.items()
    }
    sums = graph.op("TreeEnsemble", x, domain="ai.onnx.ml", n_targets=len(bias), **attributes)
    return graph.op("Add", graph.op("Cast", sums, to=TensorProto.FLOAT), floats(bias))


def _add(lists: dict[str, list[Any]], node: dict[str, Any], target: int, share: float) -> int:
    """Add a node after all below it, and give its place among the leaves or the splits."""
    if "leaf_value" in node:
        lists["leaf_targetids"].append(target)
        lists["leaf_weights"].append(share * node["leaf_value"])
        return len(lists["leaf_weights"]) - 1
    sides = {"true": node["left_child"], "false": node["right_child"]}
    places = {side: _add(lists, child, target, share) for side, child in sides.items()}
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
