"""`Evidence`: E[k, i] = log P(item i's statements | class k). It is all that learners see."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from ruleout._arrays import Floats, Ints
from ruleout._labels.labellers import Labellers
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source

# Any item is allowed this chance of being a slip, so that a wrong one can't cost without bound.
SLIP = 1e-3
# In nats, what a statement that is never wrong holds against the classes that it rules out.
CERTAIN = 30.0


@dataclass(frozen=True)
class Evidence:
    """Statements, and how they are taken to arise. It indexes by item.

    Attributes:
        matrix: The selection matrix; None for uniform selection. It applies to drawn labels alone.
            Any other statement is as likely under one of its candidates as under another.
        labellers: How often statements are wrong, where the user doesn't say; None for never.
        weights: How much each item counts; None for equally.
    """

    y: Labels
    matrix: Floats | None = None
    labellers: Labellers | None = None
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, items: Ints) -> "Evidence":
        weights = None if self.weights is None else self.weights[items]
        return replace(self, y=self.y[items], weights=weights)

    def logs(self) -> Floats:
        """E (K, n), up to a term for each item."""
        said, labellers = self.y.statements, self.labellers
        known = self.y.known_rates()
        weights = np.full(len(said), CERTAIN)
        if labellers is not None and labellers.needed:
            weights = np.where(np.isnan(known), labellers.weights_of(said), weights)
        if self.y.label_errors:
            logit = scipy.special.logit
            weights = np.where(known > 0, logit(said.guess) - logit(known), weights)
        drawn = (said.source == Source.COMPLEMENTARY) & (self.matrix is not None)
        weights *= np.where(said.is_candidate_set, said.count, -said.count) * ~drawn
        logs = said.sum_by_item(weights, len(self)).toarray()
        if self.matrix is not None:
            logs += (
                said.sum_by_item(drawn * said.count, len(self)) @ np.log(self.matrix.clip(1e-6)).T
            )
        if labellers is not None and labellers.needed and labellers.lift:
            logs += labellers.lift * said.suggested(len(self))
        if labellers is not None and labellers.confusions is not None:
            places = labellers.places(said)
            among = (said.source == Source.TRUE) & (places >= 0) & np.isnan(known)
            cast = said.votes(places, among, len(labellers.names), len(self))
            logs += cast @ labellers.confusions.reshape(cast.shape[1], -1)
        return np.ascontiguousarray(logs.T, dtype=np.float32)

    @cached_property
    def likelihoods(self) -> Floats:
        """exp(E), scaled so that each item's greatest is about 1, and with `SLIP` added."""
        logs = self.logs()
        likelihoods = np.exp((logs - logs.max(axis=0)).clip(-50))
        return likelihoods + SLIP * likelihoods.mean(axis=0)


# A candidate whose probability underflowed to 0 must still beat a class that is ruled out.
_LEAST = 1e-30


def among_candidates(
    probabilities: Floats, y: Labels, labellers: Labellers | None = None
) -> Floats:
    """Move each row's probability onto the classes left. `labellers` weigh its contradictions."""
    given = np.array(probabilities)
    for rows, mask in y.blocks():
        at = mask.any(axis=1) & ~mask.all(axis=1)
        kept = np.where(mask[at], 0, given[rows][at] + _LEAST)
        given[rows][at] = kept / kept.sum(axis=1, keepdims=True)
    if labellers is not None and (split := np.flatnonzero(y.contradicted)).size:
        logs = Evidence(y[split], None, replace(labellers, needed=True)).logs().T
        given[split] = scipy.special.softmax(np.log(probabilities[split] + _LEAST) + logs, axis=1)
    return given
