"""Choose the rows to ask about: those that teach a model most, or an audit's."""

import heapq
import zlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._data.dataset import Dataset
from ruleout._fitted import Fitted
from ruleout._labels.build import as_labels, labels
from ruleout._labels.evidence import among_candidates
from ruleout._labels.labels import Labels
from ruleout._messages import check_count, check_lengths, warn
from ruleout.errors import InputError

# Chosen questions use up the hard rows, so an audit of whatever they leave would flatter the model.
# This share of the rows is therefore kept for audits.
AUDIT_SHARE = 0.1
NOISE = 0.25
FEW_ROWS = 3  # A class counts as half known with so many rows.
EXPLORING = 0.3
BALANCING_STEPS = 5
_MOST_DIVERSE_ROWS = 2000


def choose_questions(
    model: Any,
    X: Any,
    y: Any = None,
    n: int = 100,
    random_state: int | None = 0,
    *,
    audit: bool = False,
) -> pd.DataFrame:
    """Choose up to `n` questions "is this row of this class?", best first and one a row.

    Args:
        model: A fitted classifier, with `classes_` and `predict_proba`.
        X: The rows to choose from. Of a `Dataset`, a tenth is kept for audits until the rest
            runs out, and nothing is asked that its labels settle or that was skipped.
        y: What is already ruled out for them, in any form that `fit` takes.
        n: How many questions.
        random_state: The seed; None gives other questions each time.
        audit: Ask about the predictions for random rows that the model wasn't trained on, so that
            the answers measure it.

    Returns:
        The columns `row` (a position in `X`, or in a `Dataset`'s table), `suggested` and
        `probability`, the model's chance of a yes.

    Example:
        >>> import ruleout
        >>> X = [[0], [1], [2], [5], [8], [9], [10]]
        >>> y = ruleout.labels(is_=["small"] * 3 + [None] + ["large"] * 3)
        >>> model = ruleout.RuleOutClassifier().fit(X, y)
        >>> ruleout.choose_questions(model, X, y, n=1)["row"].tolist()
        [3]
    """
    check_count("The number of questions", n)
    if isinstance(X, Dataset) and y is None:
        X = model.view_dataset(X)
        y = X.require_labels(may_be_blank=True)
    p, rng = model.predict_proba(X), np.random.default_rng(random_state)
    if audit:
        rows = _choose_to_audit(model, X, n, rng)
        columns = p[rows].argmax(axis=1)
    else:
        y = labels(np.zeros(p.shape, dtype=bool), classes=model.classes_) if y is None else y
        check_lengths(X=len(p), y=len(y := as_labels(y, model.classes_)))
        strategy = QueryStrategy(p, y, rows_learned(model))
        p = strategy.probabilities
        rows, columns = _choose_to_teach(X, strategy, n, rng)
    return pd.DataFrame(
        {
            "row": X.first_rows[rows] if isinstance(X, Dataset) else rows,
            "suggested": model.classes_[columns],
            "probability": p[rows, columns],
        }
    )


def rows_learned(model: Any) -> int:
    """About how many rows a model was trained on; 0 where it doesn't say."""
    return len(model.stored_.hashes) if isinstance(model, Fitted) else 0


def _choose_to_teach(X: Any, strategy: "QueryStrategy", n: int, rng: np.random.Generator) -> Ints:
    """The best questions' rows and classes. Rows that are reserved for audits come last."""
    if not isinstance(X, Dataset):
        return strategy.best(n, rng, strategy.unsettled)
    if not (strategy.unsettled & ~X.skipped).any():
        raise InputError("There is nothing to ask: every row's class is known or was skipped.")
    reserved = _reserved(X)
    first = strategy.best(n, rng, ~X.skipped & ~reserved)
    return np.hstack([first, strategy.best(n - len(first[0]), rng, ~X.skipped & reserved)])


def _choose_to_audit(model: Fitted, X: Any, n: int, rng: np.random.Generator) -> Ints:
    """Random rows that the model wasn't trained on, the reserved ones first."""
    file, seen = X.source.first.file if isinstance(X, Dataset) else "X", model.trained_on(X)
    rows = rng.permutation(len(seen))
    if seen.all():
        warn(f"The model was trained on every row of {file}, so this audit may flatter it.")
    elif seen.any():
        rows = rows[~seen[rows]]
        reserved = _reserved(X)[rows] if isinstance(X, Dataset) else np.zeros(len(rows), bool)
        rows = rows[np.argsort(~reserved, kind="stable")]
        if min(n, len(rows)) > reserved.sum():
            warn(
                f"The audit leaves out the {seen.sum():,} rows of {file} that the model was "
                "trained on. If those were the hard ones, it may flatter the model."
            )
    return rows[:n]


def _reserved(data: Dataset) -> Bools:
    pieces = [data.X] if data.scan.is_whole else data.X
    return np.concatenate([row_lots(piece, data.schema.kinds) for piece in pieces]) < AUDIT_SHARE


def row_lots(X: pd.DataFrame | Array, kinds: Mapping[str, str]) -> Floats:
    """A random number from 0 to 1 for each row, which comes from a hash of its content.

    So a row keeps it in any file and at any position. Equal rows get different numbers.
    """
    if isinstance(X, pd.DataFrame):
        frame = X[sorted(X.columns, key=str)]
        # The folder in a path depends on where the table lies.
        paths = [name for name in frame if kinds.get(name) == "image"]
        frame = frame.assign(**{n: frame[n].str.replace(r".*[/\\]", "", regex=True) for n in paths})
    else:
        frame = pd.DataFrame([zlib.crc32(row.tobytes()) for row in X])
    content = pd.util.hash_pandas_object(frame, index=False, categorize=False)
    repeat = content.groupby(content.to_numpy()).cumcount().to_numpy(np.uint64)
    return (pd.util.hash_array(content.to_numpy() + repeat) >> 11) / 2**53


class QueryStrategy:
    """Uncertainty sampling: ranks questions by the entropy of their answers.

    A class that has had only noes gets no probability, would never be asked about again, and so
    would never be found. Classes with few known rows are therefore lifted to an even share first,
    and a question is worth less the more rows of its class are known or being asked about. While
    a class is hardly known, some questions also go to rows that are far from all labelled ones.
    """

    def __init__(self, probabilities: Floats, y: Labels, learned: int = 0) -> None:
        self.probabilities = among_candidates(probabilities, y)
        self._raw, self._labelled = probabilities, np.flatnonzero(y.sizes)
        wrong = len(y.classes) - 1
        self.unsettled = y.sizes < wrong
        # Ruling out one class is worth 1/(K−1) of a true label, as is a training row not in `y`.
        elsewhere = max(learned - len(self._labelled), 0)
        self._known = (y.sizes + elsewhere / len(y)) / wrong @ self.probabilities

    def best(self, n: int, rng: np.random.Generator, allowed: Bools) -> Ints:
        """The rows and the classes (2, n) of up to `n` questions, one a row, on `allowed` rows."""
        rows = np.flatnonzero(self.unsettled & allowed)
        pairs = list(islice(self._ranked(rows, n, rng), n))
        best, columns = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        return np.stack([rows[best], columns])

    def _lifts(self) -> Floats:
        """A factor for each class that moves its share toward 1/K, the less the better known."""
        p, lifts = self.probabilities, np.ones(len(self._known))
        for _ in range(BALANCING_STEPS):
            shares = lifts * (1 / (p @ lifts) @ p) / len(p)
            lifts /= (len(lifts) * shares.clip(1e-9)) ** (FEW_ROWS / (FEW_ROWS + self._known))
        return lifts

    def _ranked(self, rows: Ints, n: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        lifts = self._lifts()
        totals = (self.probabilities @ lifts)[rows]
        # Noise keeps a batch from crowding on rows that are alike.
        noise = np.exp(NOISE * rng.gumbel(size=len(rows)))
        counts, taken = self._known.tolist(), set()

        def questions(column: int) -> Iterator[tuple[float, int, int]]:
            p, lift = self.probabilities[:, column], lifts[column]
            for row, worth in _queue(p[rows] * lift / totals, noise, n):
                yield -worth / (1 + counts[column]) ** 0.5, row, column  # By the count so far.

        diverse = _diverse_rows(self._raw, rows, self._labelled, rng)
        share = EXPLORING * FEW_ROWS / (FEW_ROWS + self._known.min())
        for _, row, column in heapq.merge(*map(questions, range(len(lifts)))):
            while rng.random() < share and (far := next(diverse, None)) is not None:
                if (place := int(np.searchsorted(rows, far))) not in taken:
                    taken.add(place)
                    yield place, int(np.argmax(self.probabilities[far] * lifts))
            if row not in taken:
                taken.add(row)
                counts[column] += 1
                yield row, column


def _queue(probabilities: Floats, noise: Floats, n: int) -> Iterator[tuple[int, float]]:
    """One class's `n` best rows and their worth. A chance of 0 is never asked about."""
    p = probabilities.astype(np.float64).clip(0, 1 - 1e-9)
    worth = (special.entr(p) + special.entr(1 - p)) * noise
    best = np.argsort(-worth, kind="stable")[: min(n, np.count_nonzero(worth))].copy()
    return zip(map(int, best), map(float, worth[best]), strict=True)


def _diverse_rows(p: Floats, rows: Ints, labelled: Ints, rng: np.random.Generator) -> Iterator[int]:
    """Rows far from the labelled ones and from each other, by k-means++ seeding on logits."""

    def logits(some: Ints) -> Floats:
        z = np.log(p[some].astype(np.float64) + 1e-300)
        return z - z.mean(axis=1, keepdims=True)

    rows, labelled = (rng.permutation(some)[:_MOST_DIVERSE_ROWS] for some in (rows, labelled))
    points, anchors = logits(rows), logits(labelled if len(labelled) else rows[:1])
    squares = (points**2).sum(axis=1)
    distances = squares + ((anchors**2).sum(axis=1) - 2 * points @ anchors.T).min(axis=1)
    while (weights := np.where(distances > 1e-6, distances, 0)).any():
        drawn = rng.choice(len(rows), p=weights / weights.sum())
        yield int(rows[drawn])
        distances = np.minimum(distances, squares + squares[drawn] - 2 * points @ points[drawn])
