"""`evaluate`, `estimate` and `Evaluation`: how good predictions are, as figures and a report."""

import html
import os
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools, Floats
from ruleout._data.dataset import Dataset
from ruleout._data.option_values import read_costs
from ruleout._features.rows import spread_rows
from ruleout._fitted import Fitted
from ruleout._io.outputs import write_report
from ruleout._labels.build import as_labels
from ruleout._labels.classes import class_array
from ruleout._labels.evidence import Evidence
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._labels.selection import checked_matrix
from ruleout._labels.statements import Source
from ruleout._labels.trust import with_trust
from ruleout._messages import check_lengths, recording, shown, warn
from ruleout._metrics.accuracy import Estimate
from ruleout._metrics.classes import ClassEstimates
from ruleout._metrics.costs import decide
from ruleout._metrics.difference import Difference
from ruleout._metrics.figures import Figures
from ruleout._metrics.predictions import learn_errors
from ruleout._metrics.sampling import MOST_ROWS, has_covariate_shift
from ruleout._report.doubts import doubts
from ruleout._report.explanations import Explanation
from ruleout._report.words import figure_lines
from ruleout.errors import InputError

_NO_ROWS = np.empty(0, dtype=np.int64), np.empty((0, 1))


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    selection: Any = "auto",
    compare: Any = None,
    costs: Any = None,
) -> "Evaluation":
    """Measure a model on rows that it was neither trained nor chosen on.

    Args:
        model: A fitted `RuleOutClassifier`.
        X: A `Dataset` with labels, or rows in any form that `fit` takes.
        y: Their labels, in any form that `fit` takes. For true classes, `ruleout.labels(is_=…)`.
        selection: How the ruled-out classes were picked: "auto" (as when the model was fitted),
            "uniform", "unknown", or a K×K matrix.
        compare: What to compare it with on the same rows: a second model, the name of a
            `Dataset`'s column of predictions, or a class a row. By default, a log's suggestions.
        costs: As for `predict`. All figures are then about the predictions of least expected cost.

    Returns:
        The `Evaluation`.

    Example:
        >>> import ruleout
        >>> model = ruleout.RuleOutClassifier().fit([[0], [9]], ["large", "small"])
        >>> truth = ruleout.labels(is_=["small", "small", "large", "small"])
        >>> print(ruleout.evaluate(model, [[1], [2], [7], [8]], truth).estimate)
        Accuracy is from 19.4% to 99.4%, checked on 4 rows; that is too wide to use.
    """
    _check_model(model)
    file, warnings = "X", list[str]()
    if isinstance(X, Dataset) and y is None:
        X = model.view_dataset(X, open_ended=True)
        y, file, warnings = X.require_labels(), X.source.first.file, X.warnings
    with recording(warnings):
        if isinstance(X, Dataset):
            X.check_ids()
        p, rows = model.predict_proba(X), model.read_rows(X)
        own, named = model.classes_.tolist(), getattr(y, "classes", model.classes_).tolist()
        if not named or {*own} & {*named}:  # Else `measure` matches them as text, or refuses.
            y = as_labels(y, class_array([*dict.fromkeys(own + named)]))
        check_lengths(X=len(p), y=len(y))
        selection, label_model = _assume(model, selection, y)
        label_model = learn_new_errors(model, y, p, label_model)
        some = spread_rows(len(y), 2 * MOST_ROWS)
        shifted = not y.labelled.all() and has_covariate_shift(
            rows.take(some).numbers, p[some], y.labelled[some]
        )
        trained = model.trained_on(X)
        _warn_if_trained(file, "the model", trained[y.labelled])
        second = _check_model(compare) if hasattr(compare, "predict") else None
        others = second.classes_ if second else _rival(X, compare, len(y))
        table = _cost_table(costs, model.classes_, y.classes, others)
        if second:
            try:
                others, seen = pd.Series(second.predict(X, costs=table)), second.trained_on(X)
            except InputError as error:
                raise InputError(f"The model to --compare: {error}") from error
            _warn_if_trained(file, "the second model", seen[y.labelled])
        columns = decide(p, read_costs(table, model.classes_))
        how = {"selection": selection, "label_model": label_model, "p": p, "shifted": shifted}
        figures = Figures.of(y, model.classes_[columns], others, table, **how)
        times = X.times if isinstance(X, Dataset) else None
        figures = replace(figures, confidence=p[np.arange(len(p)), columns], times=times)
        if y.is_from(Source.TRUE).any() and figures.estimate.high < 0.5 / p.shape[1]:
            warn("That is far worse than chance. If the column says what rows are not, use --not.")
    new, doubted = np.flatnonzero(~trained), doubts(model, X, rows, y, np.arange(len(p)), p)
    own_errors = replace(model.stored_.label_model, transition_matrix=label_model.transition_matrix)
    evidence = Evidence(y, own_errors) if y.classes.tolist() == own else Evidence(y)
    judged = copy(model)  # It may be fitted anew before it is explained.
    why = Explanation(judged, rows, evidence, doubted, model.stored_.members, new, (new, p[new]))
    return Evaluation(f"Judged on {file}", figures, why, warnings)


def estimate(
    data: Any, predictions: Any, *, selection: Any = "auto", compare: Any = None, costs: Any = None
) -> "Evaluation":
    """`evaluate` for predictions that came from anywhere, such as a vendor's service.

    Args:
        data: A `Dataset` with labels, or the labels alone in any form that `fit` takes.
        predictions: The name of the `Dataset`'s column that holds them, or a class a row. Rows
            without one are left out.
        selection: How the ruled-out classes were picked: "auto", "uniform", "unknown", or a K×K
            matrix.
        compare: Other predictions, in the same form. By default, a log's suggestions.
        costs: As for `predict`, to give the mean cost.

    Returns:
        The `Evaluation`.

    Example:
        >>> import ruleout
        >>> log = ruleout.labels(suggested=["a", "b", "a", "b"], answer=["yes", "yes", "yes", "no"])
        >>> ruleout.estimate(log, ["a", "b", "a", "b"]).estimate.value
        0.75
    """
    file, times, warnings = "the labels", None, list[str]()
    with recording(warnings):
        if isinstance(data, Dataset):
            y, file, times = data.require_labels(), data.source.first.file, data.times
            data.check_ids()
        else:
            y = as_labels(data)
        predictions = _predictions(data, predictions, len(y), "--predictions")
        rows, others = pd.notna(predictions), _rival(data, compare, len(y))
        table = _cost_table(costs, y.classes, predictions, others)
        others = None if others is None else others[rows]
        figures = Figures.of(y[rows], predictions[rows], others, table, selection=selection)
        figures = replace(figures, times=None if times is None else times[rows])
    return Evaluation(f"Judged on {file}", figures, None, warnings)


def _cost_table(costs: Any, *classes: Any) -> pd.DataFrame | None:
    """The costs among all classes that a model, a label or a prediction names."""
    if costs is None:
        return None
    names = pd.concat(pd.Series(some, dtype=object) for some in classes).dropna().map(str).unique()
    return pd.DataFrame(read_costs(costs, names), names, names)


def _rival(data: Any, compare: Any, n_rows: int) -> pd.Series | None:
    """The predictions to compare with, named if they are a column."""
    name = f"the column {shown(compare)}" if isinstance(compare, str) else None
    cells = None if compare is None else _predictions(data, compare, n_rows, "--compare")
    return None if cells is None else pd.Series(cells, dtype=object, name=name)


def _predictions(data: Any, given: Any, n_rows: int, flag: str) -> Array:
    is_column = isinstance(given, str) and isinstance(data, Dataset)
    cells = data.column(given, flag) if is_column else np.asarray(given, dtype=object)
    if cells.shape != (n_rows,):
        raise InputError(
            f"{flag.lstrip('-')} must hold a class for each of the {n_rows:,} rows, or name a "
            f"column of a Dataset from ruleout.read. It is {shown(given)}."
        )
    if (blank := int(pd.isna(cells).sum())) == n_rows:
        raise InputError(f"{flag} is blank in every row. Name the column of predicted classes.")
    if blank:
        warn(f"{flag} is blank in {blank:,} of {n_rows:,} rows, so it isn't judged on those.")
    return cells


def learn_new_errors(model: Fitted, y: Labels, p: Floats, selected: LabelModel) -> LabelModel:
    """The label model of new labels. True ones are trusted, unless there is cause not to."""
    statements = y.statements
    in_doubt = y.contradicted.any() or (statements.has_annotator | statements.is_vote).any()
    if y.classes.tolist() != model.classes_.tolist():
        return LabelModel()  # The rows of a class that it lacks would pass for wrong labels.
    if not (in_doubt or model.stored_.label_model.has_errors):
        y = with_trust(y, trusted="true")
    return learn_errors(y, p, selected)


def fit_page(model: Fitted, X: Any, y: Any, plan: Any) -> str:
    """Figures from the rows that a fit set aside, and doubts from out-of-fold predictions."""
    from ruleout._report.page import report_page

    title, warnings = "Fitted on X", []
    if isinstance(X, Dataset):
        y = X.require_labels(may_be_blank=True) if y is None else y
        title, warnings = f"Fitted on {X.source.first.file}", X.warnings
    y = with_trust(as_labels(y, model.classes_), trusted=model.trusted)
    rows, held, unseen = model.read_rows(X), model.held_out_ or _NO_ROWS, model.unseen_ or _NO_ROWS
    evidence, doubted = Evidence(y, model.stored_.label_model), doubts(model, X, rows, y, *unseen)
    why = Explanation(model, rows, evidence, doubted, model.judged_members_, held[0], unseen)
    warnings = [*warnings, *model.fit_warnings_]
    return report_page(model.figures_, why, title=title, cautions=warnings, plan=plan)


@dataclass(eq=False, repr=False)
class Evaluation:
    """What `evaluate` or `estimate` found. It prints as the command does, or shows the report.

    Attributes:
        warnings: What to beware of in the rows and their labels.
    """

    _title: str
    figures: Figures  # For ruleout's own use, and not in the manual.
    _why: Explanation | None
    warnings: list[str]

    @property
    def estimate(self) -> Estimate:
        """The accuracy."""
        return self.figures.estimate

    @property
    def difference(self) -> Difference | None:
        """That accuracy minus any of `compare` or a log's suggestions; its `cost` likewise."""
        return self.figures.difference

    @property
    def cost(self) -> Estimate | None:
        """The mean cost a row, with `costs`; else None."""
        return self.figures.cost

    @property
    def weak_classes(self) -> list[Any]:
        """The classes whose recall is clearly far below the accuracy, the lowest first."""
        return list(self.figures.weak_classes)

    @property
    def classes(self) -> ClassEstimates:
        """Each class's share, recall and precision, and the confusion matrix."""
        return self.figures.classes

    @property
    def compared_classes(self) -> ClassEstimates | None:
        """The same for what the model is compared with."""
        return self.figures.other.classes if self.figures.other else None

    @property
    def thresholds(self) -> pd.DataFrame:
        """By `min_confidence`: the `coverage`, and the kept rows' `accuracy`, `low` and `high`."""
        rows = [
            (one.confidence, one.coverage, one.estimate.value, one.estimate.low, one.estimate.high)
            for one in self.figures.thresholds
        ]
        names = ["min_confidence", "coverage", "accuracy", "low", "high"]
        return pd.DataFrame(rows, columns=names, dtype=float)

    @property
    def periods(self) -> pd.DataFrame:
        """By `period`, where a `Dataset` has times: its `rows`, `accuracy`, `low` and `high`."""
        periods = self.figures.periods.items()
        rows = [(name, one.rows, one.value, one.low, one.high) for name, one in periods]
        names = ["period", "rows", "accuracy", "low", "high"]
        return pd.DataFrame(rows, columns=names).astype({"accuracy": float})

    @property
    def importances(self) -> pd.DataFrame:
        """By column, how much the labels' loss rises when it is shuffled: `value`, `low`, `high`.

        It is in nats a row, on rows that the model wasn't trained on. Where it can't be worked
        out, the table is empty and a warning says why.
        """
        if obstacle := self._explained.obstacle:
            warn(obstacle)
        return self._explained.importances

    @property
    def keywords(self) -> pd.DataFrame:
        """For each `column` of text and each `class`, the words that speak for it, surest first.

        A `word` is in so many `rows`, and the model names the class for this `share` of them.
        """
        return self._explained.keywords

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report, as one file that needs no network and runs no script."""
        write_report(path, self._page())

    def __repr__(self) -> str:
        return "\n".join(figure_lines(self.figures))

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles from the notebook's.
        style = "width:100%;height:600px;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self._page())}"></iframe>'

    @property
    def _explained(self) -> Explanation:
        if self._why is None:
            raise InputError("Predictions alone can't be explained. Use evaluate, with a model.")
        return self._why

    def _page(self) -> str:
        from ruleout._report.page import report_page

        return report_page(self.figures, self._why, title=self._title, cautions=self.warnings)


def _check_model(model: Any) -> Any:
    if not hasattr(model, "stored_"):
        raise InputError(
            f"{shown(model)} isn't a fitted RuleOutClassifier. Fit it, or read its file with "
            "ruleout.load. For another model's predictions, use ruleout.estimate."
        )
    return model


def _assume(model: Fitted, selection: Any, y: Labels) -> tuple[Any, LabelModel]:
    """The selection to judge under, and a label model that has it."""
    if not y.is_from(Source.COMPLEMENTARY).any():
        return "unknown", LabelModel()
    if not isinstance(selection, str):
        return selection, LabelModel("given", checked_matrix(selection, y.classes))
    if selection not in ("auto", "learn"):
        return selection, LabelModel()
    name = model.selection_ if selection == "auto" else "learned"
    if name == "given":
        warn(
            "The labels are taken to follow the selection matrix that `fit` was given. If "
            "these were picked in another way, say how with --selection."
        )
    label_model = LabelModel(name, model.selection_matrix_)
    return label_model.assumed_selection, label_model


def _warn_if_trained(file: str, model: str, seen: Bools) -> None:
    if seen.any():
        warn(
            f"{file}: {model} was trained on {seen.sum():,} of these {len(seen):,} rows, or on "
            "rows just like them, so the figure may flatter it."
        )
