"""`clean`: each item's best label, from its statements and from a model that never saw them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ruleout._arrays import Floats
from ruleout._classifier import RuleOutClassifier
from ruleout._data.dataset import Dataset
from ruleout._fit.choice import choose
from ruleout._fit.job import Job, Sample
from ruleout._labels.evidence import Evidence
from ruleout._labels.reliability import learn_labellers
from ruleout._learners.predictors import ensemble_logits
from ruleout.errors import InputError

_MODELS = ("auto", "linear", "kernel", "mlp", "trees")
_MOST_ROWS, _MOST_SAMPLE_CELLS, _MOST_CELLS = 50_000, 2**21, 2**27


@dataclass(frozen=True, eq=False, repr=False)
class Cleaned:
    """What `ruleout.clean` found.

    Attributes:
        items: For each item, in order: its likeliest class as `label`, that one's `confidence`,
            and the `doubt`, which is the chance that one of its statements is wrong, or NaN where
            it has none. The index holds a `Dataset`'s IDs, or a DataFrame's own index.
        proba: Each class's probability, in a column of its name.
        labellers: As `RuleOutClassifier.labellers_`.
    """

    items: pd.DataFrame
    proba: pd.DataFrame
    labellers: pd.DataFrame

    def __repr__(self) -> str:
        doubt, worst = self.items["doubt"], self.labellers.head(5)
        table = worst.to_string(index=False, float_format="{:.1%}".format, max_colwidth=40)
        return (
            f"Of {doubt.count():,} items with statements, {(doubt > 0.5).sum():,} likely have a "
            f"wrong one.\nThe least reliable of {len(self.labellers):,}:\n{table}"
        )


def clean(X: Any, y: Any = None, groups: Any = None, **parameters: Any) -> Cleaned:
    """Find each item's best label, the doubt in its statements, and each labeller's error rate.

    Args:
        X: A `Dataset` with labels, or rows in any form that `fit` takes.
        y: Their labels, in any form that `fit` takes.
        groups: As for `fit`.
        **parameters: Those of `RuleOutClassifier`, such as `model`, `trusted` or `random_state`.

    Returns:
        The `Cleaned` labels.

    Example:
        >>> import ruleout
        >>> from sklearn.datasets import load_iris
        >>> X, labels = load_iris(return_X_y=True)
        >>> labels[7] = 2  # A slip.
        >>> found = ruleout.clean(X, ruleout.labels(is_=labels), model="linear")
        >>> int(found.items["doubt"].argmax()), int(found.items["label"][7])
        (7, 0)
    """
    classifier = RuleOutClassifier(**parameters)
    job = classifier._job(X, y, groups, classifier.get_params(deep=False))
    if job.options.model not in _MODELS or job.options.names_a_loss:
        raise InputError(
            f"clean trains in five folds, by likelihood, so it takes only: {', '.join(_MODELS)}."
        )
    if np.prod(job.y.shape) > _MOST_CELLS:
        raise InputError(f"clean takes at most {_MOST_CELLS:,} items × classes. Clean it in parts.")
    if not job.labelled.size:
        raise InputError("There is no label to clean: no row rules out a class.")
    evidence, logits = _cross_fitted(job)
    classes, doubt = job.y.classes, np.full(len(job.y), np.nan)
    for rows, mask in job.y._blocks():
        own = evidence[np.arange(len(job.y))[rows]]
        logits[rows] = special.softmax(logits[rows] + own.logs().T, axis=1)
        doubt[rows] = np.where(
            mask.any(axis=1), (logits[rows] * mask).sum(axis=1).clip(0, 1), np.nan
        )
    doubt[job.y._contradicted] = 1
    index = X.ids if isinstance(X, Dataset) else X.index if isinstance(X, pd.DataFrame) else None
    items = {"label": classes[logits.argmax(axis=1)], "confidence": logits.max(axis=1)}
    assert evidence.labellers is not None
    return Cleaned(
        pd.DataFrame(items | {"doubt": doubt}, index),
        pd.DataFrame(logits, index, classes),
        evidence.labellers.table(),
    )


def _cross_fitted(job: Job) -> tuple[Evidence, Floats]:
    """Logits (n, K) of models that didn't see the row. Of many rows, a sample trains them."""
    k, nothing = len(job.y.classes), job.labelled[:0]
    most = min(_MOST_ROWS, _MOST_SAMPLE_CELLS // k, job.capacity)
    rows = job.labelled[job.places(job.labelled, 6) < most / len(job.labelled)]
    sampled = 0 < len(rows) < len(job.labelled)
    rows = rows if sampled else job.labelled[:most] if job.in_memory is None else job.in_memory
    choice = choose(Sample(job, rows, nothing), job.selection, job.deadline, cross_fit=True)
    logits = np.zeros((len(job.y), k), dtype=np.float32)
    seen, z = choice.out_of_fold
    if seen.size:
        logits[seen] = z
    others = np.setdiff1d(np.arange(len(job.y)), choice.rows)
    for some in np.array_split(others, len(others) // min(job.capacity, 20_000) + 1):
        if some.size:
            logits[some] = ensemble_logits(choice.members, job.rows.take(some))
    labellers = choice.labellers
    assert labellers is not None
    evidence = Evidence(job.y, choice.selection.matrix)
    if sampled:
        some = job.labelled[:: len(job.labelled) * k // 2**22 + 1]
        labellers = learn_labellers(evidence, job.y, some, np.ascontiguousarray(logits[some].T))
    # However few labels are wrong, finding them is the job here.
    return replace(evidence, labellers=replace(labellers, needed=True)), logits
