"""Check the classifier's parameters, and put them in the form that a model file holds."""

import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ruleout._arrays import Floats
from ruleout._features.embedded import full_name
from ruleout._fit.selection import SELECTIONS
from ruleout._labels.trust import trusted_names
from ruleout._learners.protocol import Options
from ruleout._learners.registry import MODELS, check_options
from ruleout._messages import check_choice, check_count, check_number, shown
from ruleout.errors import InputError

_COUNTS = {"epochs": 1, "batch_size": 2, "random_state": 0}
_NUMBERS = {
    "learning_rate": ("above 0", lambda value: value > 0),
    "weight_decay": ("0 or more", lambda value: value >= 0),
    "time_limit": ("a number of seconds above 0", lambda value: value > 0),
    "memory": ("a number of gigabytes above 0", lambda value: value > 0),
    "holdout": ("a share from 0 to below 1", lambda value: 0 <= value < 1),
}
_OF_ONE_MACHINE = ("device", "memory", "checkpoints", "verbose")


def checked_options(given: dict[str, Any]) -> Options:
    """The learners' options, from the classifier's parameters."""
    if isinstance(given["random_state"], np.random.RandomState):
        given = given | {"random_state": int(given["random_state"].randint(2**31))}
    for name, least in _COUNTS.items():
        if given[name] is not None:
            check_count(name, given[name], least)
    for name, wanted in _NUMBERS.items():
        if given[name] is not None or name in ("holdout", "memory"):
            check_number(name, given[name], *wanted)
    if not (hasattr(given["model"], "state_dict") or hasattr(given["model"], "get_params")):
        check_choice("model", given["model"], MODELS)
    if given["loss"] not in ("auto", "likelihood") and not callable(given["loss"]):
        from ruleout import losses

        check_choice("loss", given["loss"], ["auto", *losses.names()])
    if isinstance(given["selection"], str) or given["selection"] is None:
        check_choice("selection", given["selection"], SELECTIONS)
    check_choice("decomposition", given["decompose"], ["after", "before"])
    if not isinstance(given["encoder"], str | os.PathLike):
        raise InputError(
            f'encoder must be a name, a folder, "auto" or "none", not {shown(given["encoder"])}.'
        )
    if not isinstance(given["kinds"], Mapping | None):
        raise InputError(f"kinds must map columns to their kinds, but is {shown(given['kinds'])}.")
    if (folder := given["checkpoints"]) is not None and (
        not isinstance(folder, str | os.PathLike) or Path(folder).is_file()
    ):
        raise InputError(f"checkpoints must name a folder, but {shown(folder)} isn't one.")
    if given["device"] not in ("auto", "cpu"):
        from ruleout._devices import pick_device

        pick_device(given["device"])
    seed = given["random_state"]
    same = given.keys() & Options.__dataclass_fields__.keys() - {"encoder"}
    options = Options(
        seed=int(np.random.default_rng().integers(2**31) if seed is None else seed),
        encoder=os.fspath(given["encoder"]),
        **{name: given[name] for name in same},
    )
    check_options(options)
    return options


def checked_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """A weight for each row, scaled so that those above 0 have a mean of 1."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}") from error
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError("sample_weight must hold finite weights of 0 or more, and not all zero.")
    return (weights / weights[weights > 0].mean()).astype(np.float32)


def stored_parameters(given: dict[str, Any]) -> dict[str, Any]:
    """The parameters that are plain values and don't belong to one machine."""
    plain = dict(given, loss=getattr(given["loss"], "name", given["loss"]))
    plain["trusted"] = trusted_names(given["trusted"]) or None
    if given["kinds"]:
        plain["kinds"] = {str(name): kind for name, kind in given["kinds"].items()}
    if given["encoder"] not in ("auto", "none"):
        plain["encoder"] = full_name(given["encoder"])
    return {
        name: value
        for name, value in plain.items()
        if (isinstance(value, str | Real | dict | None) or name == "trusted")
        and name not in _OF_ONE_MACHINE
    }
