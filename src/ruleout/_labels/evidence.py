"""`Evidence`: E[k, i] = log P(item i's statements | class k). It is all that learners see."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ruleout._arrays import Floats, Ints
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source

# Any item is allowed this chance of being a slip, so that a wrong one can't cost without bound.
SLIP = 1e-3
# In nats, what a statement that is never wrong holds against the classes that it rules out.
_CERTAIN = 30.0


@dataclass(frozen=True)
class Evidence:
    """Statements, and how they are taken to arise. It indexes by item.

    Attributes:
        matrix: The selection matrix; None for uniform selection. It applies to drawn labels alone.
            Any other statement is as likely under one of its candidates as under another.
    """

    y: Labels
    matrix: Floats | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, items: Ints) -> "Evidence":
        return replace(self, y=self.y[items])

    def logs(self) -> Floats:
        """E (K, n), up to a term for each item."""
        said = self.y._statements
        weights = np.where(said.keeps, _CERTAIN, -_CERTAIN) * said.count
        if self.matrix is None:
            return np.ascontiguousarray(said.summed(weights, len(self)).toarray().T)
        drawn = said.source == Source.DRAWN
        logs = said.summed(drawn * said.count, len(self)) @ np.log(self.matrix.clip(1e-6)).T
        logs += said.summed(weights * ~drawn, len(self))
        return np.ascontiguousarray(logs.T, dtype=np.float32)

    @cached_property
    def likelihoods(self) -> Floats:
        """exp(E), scaled so that each item's greatest is about 1, and with `SLIP` added."""
        logs = self.logs()
        likelihoods = np.exp((logs - logs.max(axis=0)).clip(-50))
        return likelihoods + SLIP * likelihoods.mean(axis=0)
