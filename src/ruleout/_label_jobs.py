"""`clean` and `plan`, which cross-fit to learn about the labels, and keep no model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ruleout._classifier import RuleOutClassifier
from ruleout._data.dataset import Dataset
from ruleout._fit.cross_fit import cross_fitted, most_share
from ruleout._labels.evidence import Evidence
from ruleout._labels.reliability import learn_labellers
from ruleout._messages import check_number, warn
from ruleout._planning import Plan, planned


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
        >>> int(found.items["doubt"].argmax()), int(found.items.loc[7, "label"])
        (7, 0)
    """
    classifier = RuleOutClassifier(**parameters)
    job = classifier._job(X, y, groups, classifier.get_params(deep=False))
    if isinstance(X, Dataset) and (lost := len(X._items) - len(X)):
        warn(
            f"--skip-contradictions leaves out the {lost:,} items that show most errors, so the "
            "error rates are too low. Clean without it."
        )
    share = most_share(job)
    choice, logits = cross_fitted(job, share, np.arange(len(job.y)))
    evidence, labellers = Evidence(job.y, choice.selection.matrix), choice.labellers
    if labellers is None or share < 1:
        some = job.labelled[:: len(job.labelled) * len(job.y.classes) // 2**22 + 1]
        labellers = learn_labellers(evidence, job.y, some, np.ascontiguousarray(logits[some].T))
    # However few labels are wrong, finding them is the job here.
    evidence = replace(evidence, labellers=replace(labellers, needed=True))
    classes, doubt = job.y.classes, np.full(len(job.y), np.nan)
    for rows, mask in job.y.blocks():
        own = evidence[np.arange(len(job.y))[rows]]
        logits[rows] = special.softmax(logits[rows] + own.logs().T, axis=1)
        doubt[rows] = np.where(
            mask.any(axis=1), (logits[rows] * mask).sum(axis=1).clip(0, 1), np.nan
        )
    doubt[job.y.contradicted] = 1
    index = X.ids if isinstance(X, Dataset) else X.index if isinstance(X, pd.DataFrame) else None
    items = {"label": classes[logits.argmax(axis=1)], "confidence": logits.max(axis=1)}
    return Cleaned(
        pd.DataFrame(items | {"doubt": doubt}, index),
        pd.DataFrame(logits, index, classes),
        labellers.table(),
    )


def plan(
    X: Any, y: Any = None, groups: Any = None, *, target: float | None = None, **parameters: Any
) -> Plan:
    """Measure accuracy by number of labels, and forecast what more of each kind would buy.

    Args:
        X: A `Dataset` with labels, or rows in any form that `fit` takes.
        y: Their labels, in any form that `fit` takes.
        groups: As for `fit`.
        target: An accuracy to reach, from 0 to 1.
        **parameters: Those of `RuleOutClassifier`, such as `model`.

    Returns:
        The `Plan`. It takes about twice as long as a fit.

    Example:
        >>> import ruleout
        >>> from sklearn.datasets import load_digits
        >>> X, truth = load_digits(return_X_y=True)
        >>> found = ruleout.plan(X, ruleout.simulate(truth), model="linear")
        >>> found.forecasts.sort_values("accuracy")["kind"].tolist()
        ['not', 'answer', 'true']
    """
    if target is not None:
        check_number(
            "--target", target, "an accuracy from 0 to 1, such as 0.9", lambda x: 0 < x <= 1
        )
    classifier = RuleOutClassifier(**parameters)
    return planned(classifier._job(X, y, groups, classifier.get_params(deep=False)), target)
