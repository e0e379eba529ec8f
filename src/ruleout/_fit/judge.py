"""Choose among the members of a large fit, and weigh them."""

from dataclasses import replace

import numpy as np

from ruleout._arrays import Floats
from ruleout._features.columns import Columns
from ruleout._labels.labels import Labels
from ruleout._learners.likelihood import evidence
from ruleout._learners.pooling import calibrated, pooled
from ruleout._learners.predictors import Member, ensemble_logits


class Judge:
    """Compares members by the likelihood of labels that none of them was trained on."""

    def __init__(
        self, columns: Columns | None, y: Labels, matrix: Floats | None, prior: Member | None
    ) -> None:
        self.matrix, self.prior = matrix, prior
        self._parts = columns
        self._likelihoods = evidence(y, matrix)

    def loss(self, member: Member) -> float:
        """Lower is better. Without rows, as when one group holds them all, every member ties."""
        if self._parts is None:
            return 0.0
        z = self._logits(member)
        return calibrated(z, self._likelihoods)[1] if np.isfinite(z).all() else np.inf

    def weighed(self, members: list[Member]) -> list[Member]:
        """The members that have a say, with new weights."""
        if self._parts is None:
            return members
        weights = pooled([self._logits(member) for member in members], self._likelihoods)
        pairs = zip(members, weights.tolist(), strict=True)
        return [replace(member, weight=weight) for member, weight in pairs if weight]

    def _logits(self, member: Member) -> Floats:
        assert self._parts is not None
        both = [replace(member, weight=1.0), *filter(None, [self.prior])]
        return np.ascontiguousarray(ensemble_logits(both, self._parts).T, dtype=np.float32)
