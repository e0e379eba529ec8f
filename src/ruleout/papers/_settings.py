"""What a caller may change about a sweep, checked once."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ruleout._messages import check_choice, check_count, check_number
from ruleout.errors import InputError
from ruleout.papers._experiments import FULL_GRID, Protocol

# What picks epochs and settings, and the curve that holds its validation score.
PICKERS = {"truth": "validation_accuracy", "ruled-out": "validation_estimate"}


@dataclass(frozen=True)
class Settings:
    """The keywords that `reproduce` and `sweep` share. `reproduce` describes them."""

    data: str | os.PathLike[str] | None = None
    out: str | os.PathLike[str] | None = None
    trials: int | None = None
    epochs: int | None = None
    learning_rates: Sequence[float] | float | None = None
    weight_decays: Sequence[float] | float | None = None
    full_grid: bool = False
    pick_by: str = "truth"
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None
    device: str = "auto"
    verbose: bool = False

    def __post_init__(self) -> None:
        check_choice("way to pick", self.pick_by, PICKERS)
        for name, least in (("trials", 1), ("epochs", 1), ("jobs", 1), ("seed", 0)):
            if getattr(self, name) is not None or not least:
                check_count(name, getattr(self, name), least)
        if self.full_grid and (self.learning_rates, self.weight_decays) != (None, None):
            raise InputError(
                "The full grid names its own learning rates and weight decays. Ask for it or "
                "give your own, not both."
            )
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("Under a scheduler the cluster's workers do the work. Drop jobs.")

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Settings":
        """Settings from keywords, with a hint for a misspelt one."""
        for name in given:
            check_choice("setting", name, [field.name for field in fields(cls)])
        return cls(**given)

    def applied(self, protocol: Protocol) -> Protocol:
        """The protocol with the caller's changes."""
        if self.full_grid:
            protocol = replace(protocol, learning_rates=FULL_GRID, weight_decays=FULL_GRID)
        rates = _grid(self.learning_rates, "learning rate", zero=False)
        decays = _grid(self.weight_decays, "weight decay", zero=True)
        return replace(
            protocol,
            trials=int(self.trials or protocol.trials),
            epochs=int(self.epochs or protocol.epochs),
            learning_rates=rates or protocol.learning_rates,
            weight_decays=decays or protocol.weight_decays,
        )


def _grid(given: Sequence[float] | float | None, what: str, zero: bool) -> tuple[float, ...]:
    values = [] if given is None else np.atleast_1d(given).tolist()
    for value in values:
        wanted = f"a number {'from' if zero else 'above'} 0"
        check_number(f"A {what}", value, wanted, lambda value: value > 0 or (zero and value == 0))
    return tuple(sorted(set(map(float, values))))
