"""What a user's own module is given."""

from dataclasses import dataclass

import numpy as np

from ruleout._arrays import Floats
from ruleout._features.columns import Columns
from ruleout._io.model_records import stored
from ruleout.errors import InputError


@stored("raw")
@dataclass(frozen=True)
class Raw:
    """An array's values as they are, as floats. Images get their channels first."""

    def __call__(self, columns: Columns) -> Floats:
        if columns.images:
            images = columns.images[0].transpose(0, 3, 1, 2)
            return images.astype(np.float32) / (255 if images.dtype == np.uint8 else 1)
        values = columns.numbers if columns.wide is None else columns.wide.toarray()
        if (gaps := np.argwhere(np.isnan(values))).size:
            raise InputError(
                f"Row {gaps[0, 0]} of X holds NaN in column {gaps[0, 1]}, and a module of your own "
                "gets the numbers as they are. Fill the gaps first."
            )
        return values.astype(np.float32)
