"""Use LightGBM safely: load it beside torch on macOS, and check a stored model before it reads it.

That library trusts its text format, and crashes on a wrong one.
"""

import importlib
import re
import sys
from itertools import pairwise
from typing import Any

from ruleout._messages import warn
from ruleout.errors import MissingExtraError

_ON_MACOS = sys.platform == "darwin"
_END = "end of trees\n"
_COUNT, _WHOLE = r"\d{1,10}", r"-?\d{1,9}"
_FINITE = r"-?\d{1,20}(?:\.\d{1,25})?(?:e(?:-\d{1,3}|\+(?:[12]?\d\d|300)))?"
_REAL = rf"(?:{_FINITE}|-?inf|-?nan)"
_OF_SPLITS = {
    "split_feature": _COUNT,
    "split_gain": _REAL,
    "threshold": _REAL,
    "decision_type": r"(?:1[01]|\d)",
    "left_child": _WHOLE,
    "right_child": _WHOLE,
}
_OF_LEAVES = {"leaf_value": _FINITE, "leaf_weight": _REAL, "leaf_count": _WHOLE}
_OF_NODES = {"internal_value": _REAL, "internal_weight": _REAL, "internal_count": _WHOLE}


def load_lightgbm() -> Any:
    """The library. Everything that uses it gets it here."""
    if _ON_MACOS:
        # Of two OpenMP runtimes, the later one crashes in its threads. So it is to start none.
        importlib.import_module("torch")
    try:
        lightgbm = importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:
        fix = "brew install libomp" if _ON_MACOS else "pip install lightgbm; apt install libgomp1"
        raise MissingExtraError(
            f"Tree models need LightGBM and an OpenMP runtime, which can't be loaded "
            f"({' '.join(str(error).split())[:120]}). Run: {fix}"
        ) from error
    if _ON_MACOS:
        lightgbm.basic._LIB.LGBM_SetMaxThreads(1)
    return lightgbm


def can_grow_trees() -> bool:
    """Whether LightGBM loads. If not, the user is told."""
    try:
        load_lightgbm()
    except MissingExtraError as error:
        warn(f"The model is trained without trees. {error}")
        return False
    return True


def _lines(**items: str) -> str:
    return "".join(rf"{key}=(?P<{key}>(?:{one}(?: {one})*)?)\n" for key, one in items.items())


_HEADER = re.compile(
    r"tree\nversion=v4\nnum_class=(?P<classes>\d+)\nnum_tree_per_iteration=(?P=classes)\n"
    r"label_index=0\nmax_feature_idx=(?P<last>\d+)\n"
    + _lines(feature_names=r"Column_\d+", feature_infos=r"[][\w:.+-]+", tree_sizes=_COUNT)
    + r"\n",
    re.ASCII,
)
_TREE = re.compile(
    r"Tree=\d+\nnum_leaves=(?P<leaves>[1-9]\d*)\nnum_cat=(?P<sets>\d+)\n"
    + _lines(**_OF_SPLITS, **_OF_LEAVES, **_OF_NODES)
    + f"(?:{_lines(cat_boundaries=_COUNT, cat_threshold=_COUNT)})?"
    + rf"is_linear=0\nshrinkage={_FINITE}\n\n\n",
    re.ASCII,
)


def trees_alone(model: str) -> str:
    """The model without its notes on training, which predicting doesn't need."""
    return model.partition(_END)[0] + _END


def check_trees(model: str, n_classes: int) -> None:
    """Raise ValueError unless `trees_alone` gives whole trees for so many classes."""
    header = _HEADER.match(model)
    if header is None or int(header["classes"]) != n_classes:
        raise ValueError("the trees' header is malformed")
    columns, sizes = int(header["last"]) + 1, _numbers(header["tree_sizes"])
    end = header.end()
    named = {len(header[key].split()) for key in ("feature_names", "feature_infos")}
    for size in sizes:
        tree = _TREE.fullmatch(model, end, end := end + size)
        if tree is None or not _is_sound(tree, columns):
            raise ValueError("a tree is malformed")
    is_whole = sizes and not len(sizes) % n_classes and model.startswith(_END, end)
    if named != {columns} or not is_whole:
        raise ValueError("the trees aren't those of their header")


def _numbers(line: str | None) -> list[int]:
    return [*map(int, (line or "").split())]


def _is_sound(tree: re.Match[str], columns: int) -> bool:
    """Whether every row reaches a leaf, by columns and sets of categories that exist."""
    leaves, sets = int(tree["leaves"]), int(tree["sets"])
    lengths = dict.fromkeys(_OF_SPLITS | _OF_NODES, leaves - 1) | dict.fromkeys(_OF_LEAVES, leaves)
    if leaves == 1:  # LightGBM then reads no other line.
        return len(tree["leaf_value"].split()) == 1 and not sets
    if any(len(tree[key].split()) != length for key, length in lengths.items()):
        return False
    # Leaves are counted down from -1. Each node but the root has one parent, so no path loops.
    children = sorted(_numbers(tree["left_child"]) + _numbers(tree["right_child"]))
    bounds, words = _numbers(tree["cat_boundaries"]) or [0], _numbers(tree["cat_threshold"])
    splits = zip(_numbers(tree["decision_type"]), tree["threshold"].split(), strict=True)
    return (
        children == [*range(-leaves, 0), *range(1, leaves - 1)]
        and max(_numbers(tree["split_feature"])) < columns
        and (len(bounds), bounds[0], bounds[-1]) == (sets + 1, 0, len(words))
        and all(low < high for low, high in pairwise(bounds))
        and all(word < 2**32 for word in words)
        and all(index.isdigit() and int(index) < sets for kind, index in splits if kind % 2)
    )
