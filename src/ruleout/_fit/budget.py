"""How many rows fit in the memory that a fit may use."""

import math

import numpy as np

from ruleout._features.columns import Columns
from ruleout._features.images import Pixels
from ruleout._features.rows import Rows, spread_rows

FEWEST_ROWS = 1000
# Past this many labelled rows, comparing families on all of them takes long and changes little.
MOST_ROWS_TO_COMPARE = 250_000


def rows_that_fit(rows: Rows, n_classes: int, gigabytes: float) -> int:
    """How many rows the learners can work on at once."""
    if len(rows) <= FEWEST_ROWS:
        return FEWEST_ROWS
    # With many classes the learners work in batches, so their cost stops growing.
    each = _bytes_a_row(rows.take(spread_rows(len(rows), 200))) + 40 * min(n_classes, 100)
    return max(FEWEST_ROWS, int(gigabytes * 2**30 / each))


def _bytes_a_row(columns: Columns) -> float:
    """Roughly, with the copies that the views and the learners make."""
    total = 32.0 * columns.numbers.shape[1]
    total += sum(12 * min(len(column.categories), 128) + 32 for column in columns.categories)
    for column in columns.texts:
        terms = np.mean([3 * min(len(text), 300) + min(len(text), 50_000) / 3 for text in column])
        total += 2400 + 32 * float(terms)
    for at, column in enumerate(columns.images):
        total += 8 * math.prod(Pixels.fit(columns, at).shape) + column[:1].nbytes
    if columns.wide is not None:
        total += 2400 + 32 * columns.wide.nnz / len(columns)
    return total
