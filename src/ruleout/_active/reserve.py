"""A random tenth of the rows is kept for audits.

Chosen questions use up the hard rows, so an audit of whatever they leave would flatter the model.
"""

import zlib
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Floats

RESERVED = 0.1


def lots(X: pd.DataFrame | Array, kinds: Mapping[str, str]) -> Floats:
    """A random number from 0 to 1 for each row; a row is reserved if its own is below `RESERVED`.

    It comes from the row's content, so a row keeps it in any file and at any position. Rows that
    are alike get different numbers.
    """
    if isinstance(X, pd.DataFrame):
        frame = X[sorted(X.columns, key=str)]
        # The folder in a path depends on where the table lies.
        paths = [name for name in frame if kinds.get(name) == "image"]
        frame = frame.assign(**{n: frame[n].str.replace(r".*[/\\]", "", regex=True) for n in paths})
    else:
        frame = pd.DataFrame([zlib.crc32(row.tobytes()) for row in X])
    content = pd.util.hash_pandas_object(frame, index=False, categorize=False)
    repeat = content.groupby(content.to_numpy()).cumcount().to_numpy(np.uint64)
    return (pd.util.hash_array(content.to_numpy() + repeat) >> 11) / 2**53
