import datetime
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleout._io.cells import (
    as_text,
    from_tensor,
    from_values,
    is_nested,
    is_tensor,
    text_of,
    to_tensor,
)
from ruleout._io.table import frame_table

MOMENT = pd.Timestamp("2024-01-31 12:00:00.000000001", tz="Asia/Tokyo")
COLUMNS = [
    ([1.5, None, 2], "float32"),
    ([1.5, None, 2], "float16"),
    ([1.5, None, 2], "Sparse[float]"),
    ([2**62 + 1, None, 2], "Int64"),
    ([2**70, None, 2], object),
    ([True, None, False], "boolean"),
    ([" a", None, "01"], "string"),
    ([" a", None, "01"], "string[pyarrow]"),
    ([3, None, 1], "category"),
    (["a", None, 1], "category"),
    (["a", None, 1.5], object),
    ([[1, 2], None, ["a"]], object),
    ([Decimal("0.1"), None, Decimal("2.5")], object),
    ([MOMENT, None, MOMENT], None),
    ([datetime.timedelta(1), None, datetime.timedelta(2)], None),
    ([uuid.UUID(int=7), None, datetime.date(2024, 1, 31)], object),
]


@pytest.mark.parametrize(("values", "dtype"), COLUMNS)
def test_no_value_changes(values, dtype):
    table = frame_table(pd.DataFrame({"a": pd.Series(values, [7, 7, 2], dtype)}))
    assert table.columns["a"].to_pylist() == values
    assert table.at(2, "a") == "the DataFrame, row 2, column 'a'"


def test_arrays_in_cells_and_numbered_columns():
    table = frame_table(pd.DataFrame({0: list(np.eye(2)), 1: [np.ones(1), np.ones(2)]}))
    assert not table.named
    assert to_tensor(table.columns["column_1"]).tolist() == [[1, 0], [0, 1]]
    assert table.columns["column_2"].to_pylist() == [[1], [1, 1]]


PLAIN = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
JSON = st.recursive(
    PLAIN, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4
)


@given(st.lists(JSON | st.dates() | st.datetimes() | st.times(), min_size=2, max_size=5))
def test_any_values_come_back_from_their_column(values):
    cells = pickle.loads(pickle.dumps(from_values(values)))
    turned = pa.concat_arrays([cells[1:], cells.take([0])])
    expected = [*values[1:], values[0]]
    assert [(type(v), v) for v in turned.to_pylist()] == [(type(v), v) for v in expected]
    assert is_nested(cells) == any(isinstance(value, list | dict) for value in values)
    if not pa.types.is_floating(cells.type):
        assert as_text(cells[1:]).to_pylist() == list(map(text_of, values[1:]))


@pytest.mark.parametrize("dtype", ["u1", ">i4", "f2", "f4", "?", "U3", "M8[D]"])
@pytest.mark.parametrize("shape", [(4, 6), (4, 3, 2), (4, 1, 2, 3)])
def test_tensors_keep_their_shape(dtype, shape):
    array = np.arange(24).reshape(shape).astype(dtype)
    cells = from_tensor(np.asfortranarray(array))
    assert is_tensor(cells)
    assert not is_nested(cells)
    np.testing.assert_array_equal(to_tensor(cells[1:]), array[1:])
    np.testing.assert_array_equal(to_tensor(cells.take([3, 0])), array[[3, 0]])
