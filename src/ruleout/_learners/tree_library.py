"""Load LightGBM, which on macOS needs an OpenMP runtime and must share the process with torch's."""

import importlib
import sys
from typing import Any

from ruleout._messages import warn
from ruleout.errors import MissingExtraError

_ON_MACOS = sys.platform == "darwin"


def load_lightgbm() -> Any:
    """The library. Everything that uses it gets it here."""
    if _ON_MACOS:
        # Of two OpenMP runtimes, the later one crashes in its threads. So it is to start none.
        importlib.import_module("torch")
    try:
        lightgbm = importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:
        fix = "brew install libomp" if _ON_MACOS else "pip install lightgbm; apt install libgomp1"
        raise MissingExtraError(
            f"Tree models need LightGBM and an OpenMP runtime, which can't be loaded "
            f"({' '.join(str(error).split())[:120]}). Run: {fix}"
        ) from error
    if _ON_MACOS:
        lightgbm.basic._LIB.LGBM_SetMaxThreads(1)
    return lightgbm


def can_grow_trees() -> bool:
    """Whether LightGBM loads. If not, the user is told."""
    try:
        load_lightgbm()
    except MissingExtraError as error:
        warn(f"The model is trained without trees. {error}")
        return False
    return True
