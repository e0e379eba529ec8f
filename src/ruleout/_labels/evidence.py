"""`Evidence`: E[k, i] = log P(item i's statements | class k). It is all that learners see."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ruleout._arrays import Floats, Ints
from ruleout._labels.information import information
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source

# Any item is allowed this chance of being a slip, so that a wrong one can't cost without bound.
_SLIP = 1e-3
# A candidate whose probability underflowed to 0 must still beat a class that is ruled out.
_LEAST = 1e-30
# Under a transition matrix, true labels fill at least this share of a network's examples.
_TRUE_SHARE = 0.02


@dataclass(frozen=True)
class Evidence:
    """Labels under a label model, worked out when needed. It indexes by item.

    Attributes:
        weights: How much each item counts; None for equally.
    """

    y: Labels
    label_model: LabelModel = field(default_factory=LabelModel)
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, items: Ints) -> "Evidence":
        weights = None if self.weights is None else self.weights[items]
        return replace(self, y=self.y[items], weights=weights)

    @property
    def n_classes(self) -> int:
        return len(self.y.classes)

    @cached_property
    def likelihoods(self) -> Floats:
        """exp(E), as (K, n), scaled so that each item's greatest is about 1."""
        logs = self.label_model.log_likelihoods(self.y)
        likelihoods = np.exp((logs - logs.max(axis=0)).clip(-50))
        return likelihoods + _SLIP * likelihoods.mean(axis=0)

    @cached_property
    def information(self) -> float:
        """What an item's label tells on average, where a true label tells 1."""
        step = len(self) * self.n_classes // 2**22 + 1
        sample = self if step == 1 else self[np.arange(0, len(self), step)]
        return max(float(information(sample.likelihoods).mean()), 1e-4)

    @property
    def is_symmetric(self) -> bool:
        """Whether labels are unbiased: averaged over a class's items, they favour that class."""
        return self.label_model.transition_matrix is None

    @property
    def can_check_rules(self) -> bool:
        """Whether some items have only rules' votes, and the others are worth ten true labels."""
        checked = self.y.is_checked & self.label_model.checks_cover_classes
        return bool(checked.any() and not checked.all() and self.y[checked].worth >= 10)

    def examples(self, rows: Ints) -> Ints:
        """The rows to draw batches from. Among biased labels, scarce true ones are repeated."""
        if self.is_symmetric:
            return rows
        true = rows[self.y.is_from(Source.TRUE)[rows]]
        copies = min(int(_TRUE_SHARE * len(rows) / max(len(true), 1)), 100)
        return np.concatenate([rows, np.tile(true, copies)])

    def distance_from(self, other: "Evidence") -> float:
        """The L1 distance to other evidence on these items, over that one's from no evidence."""
        new, old = (one.likelihoods / one.likelihoods.sum(axis=0) for one in (self, other))
        return float(np.abs(new - old).sum() / max(np.abs(old - 1 / len(old)).sum(), 1e-9))


def softmax(z: Floats) -> Floats:
    """Probabilities from logits (..., K, n). None is so small that arithmetic on it is slow."""
    p = z - z.max(axis=-2, keepdims=True)
    np.exp(np.maximum(p, -50, out=p), out=p)
    p /= p.sum(axis=-2, keepdims=True)
    return p


def among_candidates(
    probabilities: Floats, y: Labels, label_model: LabelModel | None = None
) -> Floats:
    """Probabilities (n, K) given the labels. Where those contradict, the model weighs them."""
    given = np.array(probabilities)
    for rows, mask in y.blocks():
        narrowed = mask.any(axis=1) & ~mask.all(axis=1)
        kept = np.where(mask[narrowed], 0, given[rows][narrowed] + _LEAST)
        given[rows][narrowed] = kept / kept.sum(axis=1, keepdims=True)
    if label_model and label_model.annotators and (split := np.flatnonzero(y.contradicted)).size:
        weighing = replace(label_model, transition_matrix=None, has_errors=True)
        logs = np.log(probabilities[split] + _LEAST) + weighing.log_likelihoods(y[split]).T
        given[split] = np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
    return given
