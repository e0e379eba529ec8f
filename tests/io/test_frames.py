import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from ruleout._io.cells import to_values
from ruleout._io.frames import frame_table

MOMENT = pd.Timestamp("2024-01-31 12:00:00.000000001", tz="Asia/Tokyo")
MONTH = pd.Period("2024-01")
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
    ([MONTH, None, MONTH], None),
]


@pytest.mark.parametrize(("values", "dtype"), COLUMNS)
def test_no_value_changes(values, dtype):
    table = frame_table(pd.DataFrame({"a": pd.Series(values, [7, 7, 2], dtype)}))
    assert to_values(table.columns["a"]) == values
    assert table.at(2, "a") == "the DataFrame, row 2, column 'a'"


def test_arrays_in_cells_and_numbered_columns():
    table = frame_table(pd.DataFrame({0: list(np.eye(2)), 1: [np.ones(1), np.ones(2)]}))
    assert not table.named
    assert table.columns["column_1"].tolist() == [[1, 0], [0, 1]]
    assert table.columns["column_2"] == [[1], [1, 1]]
