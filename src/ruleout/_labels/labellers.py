"""`Labellers`: how far each person, rule or source is to be believed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ruleout._arrays import Floats, Ints
from ruleout._labels.statements import Statements

_TABLE = ("statements", "error_rate", "low", "high")


@dataclass(frozen=True)
class Labellers:
    """Each array has an entry for each name.

    A labeller whose statements are wrong at the rate ε, where guesses would be at the rate c, has
    the weight logit(c) − logit(ε). That many nats count against each class that they rule out.

    Attributes:
        rates: (4, names): the count of statements, the share that is wrong, and its 95% interval.
        needed: Whether the labels show errors. If not, training takes them all for right.
        lift: The nats that speak for a class because it was suggested, whatever the answer.
        confusions: [labeller, class named, true class], the nats that a labeller's own habits add
            to their vote for a class; None where they weren't learned.
    """

    names: list[str]
    weights: Floats
    rates: Floats
    needed: bool = True
    lift: float = 0.0
    confusions: Floats | None = None

    def places(self, said: Statements) -> Ints:
        """Where each statement's labeller stands among the names; −1 for a stranger."""
        return pd.Index(self.names, dtype=object).get_indexer(said.annotator.categories)[
            said.annotator.codes
        ]

    def weights_of(self, said: Statements) -> Floats:
        """Each statement's weight. A stranger counts as the median labeller does."""
        return np.append(self.weights, np.median(self.weights))[self.places(said)]

    @property
    def error_rate(self) -> float:
        """The share of all statements that is wrong."""
        return float(np.average(self.rates[1], weights=self.rates[0]))

    def table(self) -> pd.DataFrame:
        """A line for each labeller, the least reliable first."""
        table = pd.DataFrame({"labeller": self.names, **dict(zip(_TABLE, self.rates, strict=True))})
        table["statements"] = table["statements"].round().astype(np.int64)
        return table.sort_values("error_rate", ascending=False, kind="stable", ignore_index=True)
