"""Find the rows whose pictures can't be read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools
from ruleout._features.images import open_image
from ruleout.errors import InputError


def picture_paths(X: Any, kinds: Mapping[str, str]) -> list[Array]:
    """The columns of paths to pictures. An array of pixels has none."""
    if not isinstance(X, pd.DataFrame):
        return []
    return [X[name].to_numpy() for name, kind in kinds.items() if kind == "image"]


def is_readable(path: str) -> bool:
    """Whether the whole picture can be decoded."""
    try:
        open_image(path, 1)
    except InputError:
        return False
    return True


def unreadable(X: Any, kinds: Mapping[str, str]) -> Bools:
    """The rows with a picture that can't be read."""
    found = np.zeros(len(X), dtype=bool)
    for paths in picture_paths(X, kinds):
        found |= [not is_readable(path) for path in paths]
    return found
