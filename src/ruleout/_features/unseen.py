"""Warn where many of a column's values are none that the model knows."""

from collections.abc import Iterable

import numpy as np

from ruleout._features.columns import Block, Columns
from ruleout._features.combined import leaves
from ruleout._features.schema import Schema
from ruleout._features.tabular import DENSE_LEVELS, Levels
from ruleout._messages import listed, shown, warn

_MANY = 0.2
# Among as many levels as a dense block takes, the rare ones were left out on purpose.
_MANY_AMONG_THOSE = 0.9


def warn_of_unseen(views: Iterable[Block], schema: Schema, columns: Columns) -> None:
    """`views` are a model's, and `columns` some of the rows that it is asked about."""
    blocks = [block for view in views for block in leaves(view) if isinstance(block, Levels)]
    if not blocks:
        return
    block = max(blocks, key=lambda one: sum(map(len, one.levels)))
    names = [name for name, kind in schema.kinds.items() if kind == "category"]
    for name, column, levels, codes in zip(
        names, columns.categories, block.levels, block.codes(columns), strict=True
    ):
        unseen, filled = codes < 0, np.count_nonzero(codes != len(levels))
        many = _MANY if len(levels) < DENSE_LEVELS else _MANY_AMONG_THOSE
        if levels and unseen.sum() > many * filled:
            warn(
                f"Column {shown(name)} has values that the model doesn't know, such as "
                f"{shown(column[unseen][0])}, in more than {many:.0%} of its filled cells. They "
                f"tell it nothing. It knows {listed(levels, 3)}: spell them so, or fit anew."
            )
