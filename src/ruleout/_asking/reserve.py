"""A random tenth of the rows is kept for audits.

Chosen questions use up the hard rows, so an audit of whatever they leave would flatter the model.
"""

import numpy as np
import pandas as pd

from ruleout._arrays import Floats

RESERVED = 0.1


def lots(features: pd.DataFrame) -> Floats:
    """A random number from 0 to 1 for each row; a row is reserved if its own is below `RESERVED`.

    It comes from the row's content, so a row keeps it in any file and at any position. Rows that
    are alike get different numbers.
    """
    ordered = features[sorted(features.columns, key=str)]
    content = pd.util.hash_pandas_object(ordered, index=False, categorize=False)
    repeat = content.groupby(content.to_numpy()).cumcount().to_numpy(np.uint64)
    return (pd.util.hash_array(content.to_numpy() + repeat + np.uint64(1)) >> 11) / 2**53
