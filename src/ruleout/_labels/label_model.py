"""`LabelModel`: P(statement | class, annotator), for every kind of statement.

An annotator either knows an item's class or guesses. If their statements are wrong at the rate ε,
where guesses would be at the rate g, each holds logit(g) − logit(ε) nats against the classes that
it rules out. Uniform selection, a stated error rate and a trusted annotator are this model with ε
fixed. Votes add a confusion matrix for each voter, and biased complementary labels a transition
matrix. `estimation.py` fits the parameters.

A new kind of label is a `Source` in `statements.py`, and a term in `log_likelihoods` if its
likelihood is more than "one of these classes".
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source, Statements
from ruleout._messages import shown

# In nats, what a statement that is never wrong holds against the classes that it rules out.
_CERTAIN = 30.0
_IMPOSSIBLE = -1e30
# Voters err on the same items, so their errors have about this correlation.
_CORRELATION = 0.25


@dataclass(frozen=True)
class LabelModel:
    """By default, complementary labels are uniform and no statement is wrong.

    Attributes:
        selection: How complementary labels were drawn: "uniform", "unknown", or from a
            `transition_matrix` Q[class, label] that was "given" or "learned".
        annotators: Their names. The next four have an entry for each.
        n_statements: How many each made, on all of `n_items`.
        weights: The nats that each statement holds against the classes that it rules out.
        error_rates: (3, annotators), the share that is wrong and its 95% interval.
        confusions: [annotator, vote, class], the nats that a voter's own habits add to that.
        suggestion_weight: The nats that speak for a class because it was suggested.
        has_errors: Whether the labels show errors. If not, they are all taken for right.
        class_shares: The prior, for items without features.
        guessing: (sources, 2), the chance that an item's label from that `Source` is a mere
            guess, and its upper bound. Votes are left out, as they can't judge a model.
        temperature: The least that the evidence of a learned matrix is divided by.
        avoids_lookalikes: Whether complementary labels spare the classes that an item resembles.
        checks_cover_classes: Whether the labels beside the rules lack no class, and so may judge.
    """

    selection: str = "uniform"
    transition_matrix: Floats | None = None
    annotators: list[str] = field(default_factory=list)
    n_statements: Floats = field(default_factory=lambda: np.empty(0))
    n_items: int = 0
    weights: Floats = field(default_factory=lambda: np.empty(0))
    error_rates: Floats | None = None
    confusions: Floats | None = None
    suggestion_weight: float = 0.0
    has_errors: bool = False
    class_shares: Floats | None = None
    guessing: Floats | None = None
    temperature: float = 1.0
    avoids_lookalikes: bool = False
    checks_cover_classes: bool = True

    @classmethod
    def of(
        cls, y: Labels, selection: str = "uniform", matrix: Floats | None = None
    ) -> "LabelModel":
        """A model that knows the labels' annotators, and nothing yet of their errors."""
        statements = y.statements
        counts = statements.count * (statements.source != Source.SCORE)
        counts = np.bincount(statements.annotator.codes, counts).astype(np.float64)
        present = np.flatnonzero(counts)
        names = statements.annotator.categories[present].tolist()
        model = cls(selection, matrix, names, counts[present], len(y), np.zeros(len(names)))
        return replace(model, checks_cover_classes=not y.unchecked_classes.size)

    def log_likelihoods(self, y: Labels) -> Floats:
        """The evidence (K, n): log P(item's statements | class), up to a term for each item."""
        statements, n = y.statements, len(y)
        drawn = self._follows_matrix(statements)
        counts = np.where(statements.is_candidate_set, statements.count, -statements.count)
        counts = counts * ~(drawn | statements.is_overruled)
        logs = statements.sum_by_item(self._statement_weights(y) * counts, n).toarray()
        if self.transition_matrix is not None:
            draws, n_draws = statements.draws(n)
            from_draws = draws @ np.log(self.transition_matrix.clip(1e-6)).T
            # A matrix that the user gives is exact. A learned one misses each item's quirks, which
            # all its draws share, so together they count as one.
            if self.selection == "learned":
                from_draws /= n_draws.clip(self.temperature)[:, None]
            logs += from_draws
        if self.has_errors and self.suggestion_weight:
            logs += self.suggestion_weight * statements.suggested(n)
        if self.has_errors and self.confusions is not None:
            votes = self.vote_counts(y, self.is_fallible(y))
            logs += votes @ self.confusions.reshape(votes.shape[1], -1)
        if statements.trusted.any():
            logs[np.asarray(y.where(statements.trusted))] = _IMPOSSIBLE
        return np.ascontiguousarray(logs.T, dtype=np.float32)

    def posterior(self, y: Labels, logits: Floats | None = None, temperature: float = 1) -> Floats:
        """Each class's probability (K, n), given the statements and logits that didn't see them.

        Several votes on an item tell less than as many independent ones would, so the confidence
        is lowered for them. That changes no item's likeliest class.
        """
        if logits is None:
            logits = np.log(np.ones(1) if self.class_shares is None else self.class_shares)[:, None]
        votes = count_votes(y.without_overruled)
        redundancy = temperature * (1 + _CORRELATION * (votes - 1).clip(0))
        return scipy.special.softmax((logits + self.log_likelihoods(y)) / redundancy, axis=0)

    def is_fallible(self, y: Labels) -> Bools:
        """The statements whose error rate is to be learned. A transition matrix has its own."""
        statements = y.statements
        telling = (statements.sizes > 0) & (statements.sizes < len(y.classes))
        known = statements.trusted | (y.label_errors is not None)
        return telling & ~known & ~self._follows_matrix(statements)

    def positions(self, statements: Statements) -> Ints:
        """Where each statement's annotator stands in `annotators`; −1 for a stranger."""
        names = statements.annotator
        return pd.Index(self.annotators, dtype=object).get_indexer(names.categories)[names.codes]

    def vote_counts(self, y: Labels, among: Bools) -> scipy.sparse.csr_array:
        """(items, annotators × K): how often each gave an item each class as the true one."""
        statements, k = y.statements, len(y.classes)
        positions = self.positions(statements)
        among = among & (statements.source == Source.TRUE) & (positions >= 0)
        votes = statements.listed.indices[statements.listed.indptr[:-1][among]]
        cells = statements.count[among], (statements.item[among], positions[among] * k + votes)
        return scipy.sparse.csr_array(cells, shape=(len(y), len(self.annotators) * k))

    @property
    def assumed_selection(self) -> Any:
        """The selection to measure a model under. Uniformity is tested again on the new labels."""
        return {"uniform": "auto", "given": self.transition_matrix}.get(
            self.selection, self.selection
        )

    @property
    def error_rate(self) -> float | None:
        """The share of all statements that is wrong; None where that wasn't looked into."""
        if self.error_rates is None:
            return None
        return float(np.average(self.error_rates[0], weights=self.n_statements))

    def table(self) -> pd.DataFrame | None:
        """A line for each annotator, the least reliable first."""
        if self.error_rates is None:
            return None
        table = pd.DataFrame(self.error_rates.T, columns=["error_rate", "low", "high"])
        table.insert(0, "labeller", self.annotators)
        table.insert(1, "statements", self.n_statements.round().astype(np.int64))
        return table.sort_values("error_rate", ascending=False, kind="stable", ignore_index=True)

    def describe_errors(self) -> list[str]:
        """A sentence for the summary, if the labels show errors."""
        if not self.has_errors or (table := self.table()) is None:
            return []
        text = f"About {self.error_rate:.1%} of the statements seem wrong, and weigh less for it."
        worst = table.loc[table["low"].idxmax()]
        if len(table) > 1 and worst.low > self.error_rate:
            text += (
                f" Of {len(table):,} labellers, {shown(worst.labeller)} stands out with "
                f"{worst.error_rate:.0%} ({worst.low:.0%} to {worst.high:.0%})."
            )
        return [text]

    def _follows_matrix(self, statements: Statements) -> Bools:
        return (statements.source == Source.COMPLEMENTARY) & (self.transition_matrix is not None)

    def _statement_weights(self, y: Labels) -> Floats:
        statements, logit = y.statements, scipy.special.logit
        if y.label_errors:
            return (logit(statements.guess) - logit(y.label_errors)).clip(0)
        if y.label_errors == 0 or not self.has_errors:
            return np.full(len(statements), _CERTAIN)
        # A stranger counts as the median annotator does.
        return np.append(self.weights, np.median(self.weights))[self.positions(statements)]


def count_votes(y: Labels) -> Floats:
    """How many votes each item has."""
    statements = y.statements
    is_vote = statements.is_vote & (statements.source != Source.SCORE)
    return np.bincount(statements.item, statements.count * is_vote, len(y)).astype(np.float32)
