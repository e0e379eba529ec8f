"""Check the options that users give a loss."""

from functools import partial
from typing import Any

import numpy as np
import torch

from ruleout._labels.selection import checked_matrix
from ruleout._messages import check_choice, check_number, shown
from ruleout.errors import InputError
from ruleout.losses._bases import BASES, own_base

_RANGES = {
    "lam": ("0 or more", lambda value: value >= 0),
    "q": ("above 0 and at most 1", lambda value: 0 < value <= 1),
    "tau": ("1 or more", lambda value: value >= 1),
}


def checked_option(name: str, value: Any) -> Any:
    """An option in the form that the loss functions take."""
    if name == "base":
        if callable(value):
            return partial(own_base, value)
        check_choice("base loss", value, BASES)
        return BASES[value]
    if name in _RANGES:
        check_number(f"The option {name}", value, *_RANGES[name])
        return float(value)
    try:
        array = np.array(value.detach().cpu().numpy() if torch.is_tensor(value) else value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The option {name} must hold numbers, not {shown(value)}.") from error
    if name == "Q":
        return torch.from_numpy(checked_matrix(array, np.arange(len(np.atleast_1d(array)))))
    if array.ndim != 1 or not (array >= 0).all() or not abs(array.sum() - 1) <= 0.02:
        raise InputError(f"The option {name} takes one share a class, and they must sum to 1.")
    return torch.from_numpy(array)
