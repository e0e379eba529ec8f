"""`clean`: each item's best label, from its statements and a classifier that didn't see them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Floats
from ruleout._data.dataset import Dataset
from ruleout._labels.estimation import fit_label_model
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._labels.selection import checked_matrix
from ruleout._labels.statements import Source
from ruleout._labels.trust import apply_trust
from ruleout._messages import warn
from ruleout.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Cleaned:
    """What `ruleout.clean` found.

    Attributes:
        items: For each item, in order: its likeliest class as `label`, that one's `confidence`,
            and the `doubt`, which is the chance that the class which its statements favour is
            wrong, or NaN where it has none. The index holds a `Dataset`'s IDs, or a
            DataFrame's own index.
        proba: Each class's probability, in a column of its name.
        labellers: As `RuleOutClassifier.labellers_`.
    """

    items: pd.DataFrame
    proba: pd.DataFrame
    labellers: pd.DataFrame

    def __repr__(self) -> str:
        doubt, worst = self.items["doubt"], self.labellers.head(5)
        table = worst.to_string(index=False, float_format="{:.1%}".format, max_colwidth=40)
        wrong = f"about {doubt.sum():,.0f} were given a wrong label."
        if (self.labellers["high"] - self.labellers["low"] > 0.99).all():
            wrong = "any number may be wrong, as nothing checks them. Add some true labels."
        return (
            f"Of {doubt.count():,} items with statements, {wrong}\n"
            f"The least reliable of {len(self.labellers):,}:\n{table}"
        )


def clean(X: Any, y: Any = None, groups: Any = None, **parameters: Any) -> Cleaned:
    """Find each item's best label, the doubt in its statements, and each labeller's error rate.

    Args:
        X: A `Dataset` with labels, or rows in any form that `fit` takes. With None, or a `Dataset`
            without features, the statements alone decide.
        y: Their labels, in any form that `fit` takes.
        groups: As for `fit`.
        **parameters: Those of `RuleOutClassifier`, such as `model`, `trusted` or `random_state`.
            Without features, only `trusted`, `label_errors` and a `selection` matrix apply.

    Returns:
        The `Cleaned` labels.

    Example:
        >>> import ruleout
        >>> from sklearn.datasets import load_iris
        >>> X, labels = load_iris(return_X_y=True)
        >>> labels[7] = 2  # A slip.
        >>> cleaned = ruleout.clean(X, ruleout.labels(is_=labels), model="linear")
        >>> int(cleaned.items["doubt"].argmax()), int(cleaned.items.loc[7, "label"])
        (7, 0)
    """
    data = X if isinstance(X, Dataset) else None
    if X is None or (data is not None and not data.has_features):
        labels = data.require_labels() if data is not None and y is None else y
        labels, label_model, logits = _from_statements(labels, parameters)
    else:
        labels, label_model, logits = _with_classifier(X, y, groups, parameters)
    if data is not None and (lost := len(data.items) - len(data)):
        warn(
            f"--skip-contradictions leaves out the {lost:,} items that show most errors, so the "
            "error rates are too low. Clean without it."
        )
    # However few labels are wrong, finding them is the job here.
    label_model = replace(label_model, has_errors=True)
    proba, doubt = np.empty(labels.shape, dtype=np.float32), np.empty(len(labels))
    temperature = 1 if logits is None else _temperature_for_rules(label_model, labels, logits)
    for rows, _ in labels.blocks():
        z = None if logits is None else logits[rows].T
        p = label_model.posterior(labels[rows], z, temperature)
        proba[rows], doubt[rows] = p.T, _doubt(label_model, labels[rows], p)
    index = X.ids if data is not None else X.index if isinstance(X, pd.DataFrame) else None
    best = {"label": labels.classes[proba.argmax(axis=1)], "confidence": proba.max(axis=1)}
    return Cleaned(
        pd.DataFrame(best | {"doubt": doubt}, index),
        pd.DataFrame(proba, index, labels.classes),
        label_model.table(),
    )


def _from_statements(y: Any, parameters: dict[str, Any]) -> tuple[Labels, LabelModel, None]:
    if not isinstance(y, Labels):
        raise InputError(
            "Without features, say what the labels mean: clean(None, ruleout.labels(votes=...))."
        )
    y = apply_trust(y, parameters.get("label_errors", "auto"), parameters.get("trusted"))
    if not y.labelled.any():
        raise InputError("There is no usable label: no row rules out a class. Label some rows.")
    model = LabelModel.of(y)
    if not isinstance(selection := parameters.get("selection", "auto"), str):
        model = LabelModel.of(y, "given", checked_matrix(selection, y.classes))
    return y, fit_label_model(model, y), None


def _with_classifier(
    X: Any, y: Any, groups: Any, parameters: dict[str, Any]
) -> tuple[Labels, LabelModel, Floats]:
    """The labels, their model, and each item's out-of-fold logits (n, K)."""
    from ruleout._classifier import RuleOutClassifier
    from ruleout._fit.cross_fit import cross_fit_share, cross_predict

    job = RuleOutClassifier(**parameters).make_job(X, y, groups)
    share = cross_fit_share(job)
    result, logits = cross_predict(job, share, np.arange(len(job.y)))
    label_model = result.label_model
    if share < 1:  # The fit saw a sample, but every item tells of its annotators.
        label_model = fit_label_model(label_model, job.y, job.labelled, logits[job.labelled].T)
    return job.y, label_model, logits


def _temperature_for_rules(label_model: LabelModel, y: Labels, logits: Floats) -> float:
    """A classifier that learned from rules only repeats them, so it must add no confidence."""
    statements = y.statements
    by_rule = statements.source == Source.RULE
    rows = np.setdiff1d(statements.item[by_rule], statements.item[statements.trusted])
    if 2 * by_rule.sum() <= (statements.source != Source.SCORE).sum() or not rows.size:
        return 1
    rows = rows[:: len(rows) * len(y.classes) // 2**18 + 1]
    y, z = y[rows], logits[rows].T
    alone = label_model.posterior(y).max(axis=0).mean()
    for temperature in np.geomspace(1, 30, 36).tolist():
        if label_model.posterior(y, z, temperature).max(axis=0).mean() <= alone:
            break
    return temperature


def _doubt(label_model: LabelModel, y: Labels, posterior: Floats) -> Floats:
    """The probability of the classes that each item's statements alone don't favour."""
    disfavoured = np.asarray(y).T
    if (split := np.flatnonzero(y.contradicted & ~y.has_trusted_label)).size:
        favourites = label_model.posterior(y[split]).argmax(axis=0)
        disfavoured[:, split] = np.arange(len(posterior))[:, None] != favourites
    return np.where(y.labelled, (posterior * disfavoured).sum(axis=0).clip(0, 1), np.nan)
