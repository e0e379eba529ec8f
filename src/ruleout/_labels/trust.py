"""`Trust`: what the user knows of their labels' errors."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ruleout._arrays import Bools, Floats
from ruleout._labels.statements import SOURCE_NAMES, Statements
from ruleout._messages import shown
from ruleout.errors import InputError


@dataclass(frozen=True)
class Trust:
    """The share of wrong statements, None where it is unknown, and who is never wrong."""

    rate: float | None = None
    names: frozenset[str] = frozenset()

    @classmethod
    def of(cls, label_errors: Any, trusted: Any) -> "Trust":
        """From the parameters of those names."""
        known = isinstance(label_errors, Real) and 0 <= float(label_errors) < 1
        if not (known or (isinstance(label_errors, str) and label_errors == "auto")):
            raise InputError(
                "--label-errors is auto, or the share of wrong labels from 0 to below 1, such as "
                f"0.05. It is {shown(label_errors)}."
            )
        several = isinstance(trusted, Iterable) and not isinstance(trusted, str)
        names = trusted if several else [trusted] * (trusted is not None)
        return cls(float(label_errors) if known else None, frozenset(map(str, names)))

    def __or__(self, other: "Trust") -> "Trust":
        return Trust(self.rate if other.rate is None else other.rate, self.names | other.names)

    def covers(self, said: Statements) -> Bools:
        """The statements that are trusted, by their labeller's name or by their source's."""
        names = {name.casefold() for name in self.names}
        by = np.array([bool(names) and one.casefold() in names for one in said.by.categories])
        return by[said.by.codes] | np.isin(SOURCE_NAMES, list(names))[said.source]

    def rates(self, said: Statements) -> Floats:
        """Each statement's chance of being wrong; NaN where that is to be learned."""
        return np.where(self.covers(said), 0.0, np.nan if self.rate is None else self.rate)
