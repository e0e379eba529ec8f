"""`evaluate` and `Evaluation`: how good a model is on some rows, as figures and as a report."""

import html
import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Bools, Floats, Ints
from ruleout._data.dataset import Dataset
from ruleout._features.rows import Rows, spread_rows
from ruleout._fitted import Fitted, Some
from ruleout._io.outputs import atomic_write, check_output
from ruleout._io.table import Table, counted, frame_table
from ruleout._labels.build import as_labels
from ruleout._labels.evidence import Evidence
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._labels.selection import checked_matrix
from ruleout._labels.statements import Source
from ruleout._labels.trust import with_trust
from ruleout._learners.predictors import Member
from ruleout._messages import check_length, recording, shown, warn
from ruleout._metrics import difference
from ruleout._metrics.accuracy import Estimate, measure
from ruleout._metrics.classes import ClassEstimates
from ruleout._metrics.figures import Figures, figures
from ruleout._metrics.predictions import learn_errors
from ruleout._metrics.sampling import MOST_ROWS, has_covariate_shift
from ruleout._report.doubts import Doubts, doubts, thumbnails
from ruleout._report.explanations import FEWEST_ROWS, Importances, Keywords
from ruleout._report.words import figure_lines
from ruleout.errors import InputError

_NO_ROWS: Some = np.empty(0, dtype=np.int64), np.empty((0, 1))
_NO_NEW_ROWS = (
    f"Ranking the columns takes {FEWEST_ROWS} labelled rows that the model wasn't trained on. The "
    "others here are copies of its training rows, or have no label."
)
_NO_HOLDOUT = (
    f"Ranking the columns takes {FEWEST_ROWS} labelled rows that the model wasn't trained on. Set "
    "more aside with --holdout, or run ruleout evaluate on new rows."
)


def evaluate(
    model: Any, X: Any, y: Any = None, *, selection: Any = "auto", compare: Any = None
) -> "Evaluation":
    """Measure a model on rows that it was neither trained nor chosen on.

    Args:
        model: A fitted `RuleOutClassifier`.
        X: A `Dataset` with labels, or rows in any form that `fit` takes.
        y: Their labels, in any form that `fit` takes. For true classes, `ruleout.labels(is_=…)`.
        selection: How the ruled-out classes were picked: "auto" (as when the model was fitted),
            "uniform", "unknown", or a K×K matrix.
        compare: A second model, to compare with the first on the same rows.

    Returns:
        The `Evaluation`.

    Example:
        >>> import ruleout
        >>> model = ruleout.RuleOutClassifier().fit([[0], [9]], ["large", "small"])
        >>> truth = ruleout.labels(is_=["small", "small", "large", "small"])
        >>> print(ruleout.evaluate(model, [[1], [2], [7], [8]], truth).estimate)
        Accuracy is 75.0% (95% interval 19.4% to 99.4%), checked on 4 rows; that is too wide to use.
    """
    _check_model(model)
    file, warnings = "X", list[str]()
    if isinstance(X, Dataset) and y is None:
        X = model._view(X, open_ended=True)
        y, file, warnings = X.require_labels(), X.source.first.file, X.warnings
    elif y is None:
        raise InputError("Give the labels too: evaluate(model, X, y), or a Dataset that has them.")
    with recording(warnings):
        p, rows = model.predict_proba(X), model._later_rows(X)
        known = {*model.classes_.tolist()} >= {*getattr(y, "classes", np.empty(0)).tolist()}
        y = as_labels(y, model.classes_) if known else y
        check_length(len(p), len(y), "y")
        predictions = model.classes_[p.argmax(axis=1)]
        selection, label_model = _assume(model, selection, y)
        label_model = learn_new_errors(model, y, p, label_model)
        some = spread_rows(len(y), 2 * MOST_ROWS)
        shifted = not y.labelled.all() and has_covariate_shift(
            rows.take(some).numbers, p[some], y.labelled[some]
        )
        measurement = measure(y, predictions, selection, label_model, shifted)
        trained = model._trained_on(X)
        _warn_if_trained(file, "the model", trained[measurement.used])
        if (y.is_from(Source.TRUE)).any() and measurement.estimate.high < 0.5 / p.shape[1]:
            warn(
                "That is far worse than guessing. If the column says what rows are not, use --not."
            )
        gap = None
        if compare is not None:
            _check_model(compare)
            try:
                others, seen = compare.predict(X), compare._trained_on(X)
            except InputError as error:
                raise InputError(f"The model to --compare: {error}") from error
            _warn_if_trained(file, "the second model", seen[measurement.used])
            gap = difference.compare(y, predictions, others, selection, label_model)
    found = figures(measurement, p.max(axis=1))
    new = np.flatnonzero(~trained)
    return Evaluation(
        model,
        found,
        _doubts(model, X, rows, y, (np.arange(len(p)), p)),
        _importances(
            model, model._model.members, rows, new, y, label_model.transition_matrix, _NO_NEW_ROWS
        ),
        _keywords(model, rows, (new, p[new])),
        f"Judged on {file}",
        warnings,
        gap,
    )


def learn_new_errors(model: Fitted, y: Labels, p: Floats, selected: LabelModel) -> LabelModel:
    """The label model of new labels. True ones are trusted, unless there is cause not to."""
    statements = y.statements
    in_doubt = y.contradicted.any() or (statements.has_annotator | statements.is_vote).any()
    if y.classes[: p.shape[1]].tolist() != model.classes_.tolist():
        return LabelModel()
    if len(y.classes) > p.shape[1]:  # Only true labels add classes, and they follow no matrix.
        selected = LabelModel()
    believed = (
        y if in_doubt or model._model.label_model.has_errors else with_trust(y, trusted="true")
    )
    return learn_errors(believed, p, selected)


def evaluate_fit(model: Fitted, X: Any, y: Any) -> "Evaluation":
    """Figures from the rows that a fit set aside, and doubts from out-of-fold predictions."""
    title, warnings = "Fitted on X", []
    if isinstance(X, Dataset):
        y = X.require_labels(may_be_blank=True) if y is None else y
        title, warnings = f"Fitted on {X.source.first.file}", X.warnings
    y, found = with_trust(as_labels(y, model.classes_), trusted=model.trusted), None
    if model._measurement is not None and model._held_out is not None:
        found = figures(model._measurement, model._held_out[1].max(axis=1))
    rows, held = model._later_rows(X), (model._held_out or _NO_ROWS)[0]
    unseen = model._unseen or _NO_ROWS
    return Evaluation(
        model,
        found,
        _doubts(model, X, rows, y, unseen),
        _importances(model, model._judged, rows, held, y, model.selection_matrix_, _NO_HOLDOUT),
        _keywords(model, rows, unseen),
        title,
        [*warnings, *model._warnings],
    )


@dataclass(eq=False, repr=False)
class Evaluation:
    """What `ruleout.evaluate` found. It prints as the command does; a notebook shows the report.

    Attributes:
        warnings: What to beware of in the rows and their labels.
        difference: With `compare`, the first model's accuracy minus the second's.
    """

    _model: Fitted
    _figures: Figures | None
    _doubts: Doubts
    _importances: Importances
    _keywords: Keywords
    _title: str
    warnings: list[str] = field(default_factory=list)
    difference: Estimate | None = None
    _plan: Any = None
    _which: str = ""

    @property
    def estimate(self) -> Estimate:
        """The accuracy."""
        return self._found.estimate

    @property
    def classes(self) -> ClassEstimates:
        """Each class's share, recall and precision, and the confusion matrix."""
        return self._found.classes

    @property
    def thresholds(self) -> pd.DataFrame:
        """By `min_confidence`: the `coverage`, and the kept rows' `accuracy`, `low` and `high`."""
        rows = [
            (one.confidence, one.coverage, one.estimate.value, one.estimate.low, one.estimate.high)
            for one in self._found.thresholds
        ]
        names = ["min_confidence", "coverage", "accuracy", "low", "high"]
        return pd.DataFrame(rows, columns=names, dtype=float)

    @property
    def importances(self) -> pd.DataFrame:
        """By column, how much the labels' loss rises when it is shuffled: `value`, `low`, `high`.

        It is in nats a row, on rows that the model wasn't trained on. Where it can't be worked
        out, the table is empty and a warning says why.
        """
        if obstacle := self._importances.obstacle:
            warn(obstacle)
        return self._importances.table

    @property
    def keywords(self) -> pd.DataFrame:
        """For each `column` of text and each `class`, the words that speak for it, surest first.

        A `word` is in so many `rows`, and the model names the class for this `share` of them.
        """
        return self._keywords.table

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report, as one file that needs no network and runs no script."""
        check_output(path, kind="report")
        with atomic_write(path) as temporary:
            temporary.write_text(self._page(), encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        compared = ["", str(self.difference)] * (self.difference is not None)
        return "\n".join([*figure_lines(self._found), *compared])

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles from the notebook's.
        style = "width:100%;height:600px;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self._page())}"></iframe>'

    @property
    def _found(self) -> Figures:
        assert self._figures is not None
        return self._figures

    def _page(self) -> str:
        from ruleout._report.page import report_page

        cautions = list(dict.fromkeys(self.warnings))
        compared = f"{self.difference} {self._which}".strip() if self.difference else ""
        parts = self._figures, self._model, self._doubts, self._importances, self._keywords
        return report_page(*parts, self._title, cautions, compared, self._plan)


def _check_model(model: Any) -> None:
    if not hasattr(model, "_model"):
        raise InputError(
            f"{shown(model)} isn't a fitted RuleOutClassifier. Fit it, or read its file with "
            "ruleout.load. For another model's predictions, use ruleout.estimate_accuracy."
        )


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


def _importances(
    model: Fitted, members: list[Member], rows: Rows, held: Ints, y: Labels, q: Any, lack: str
) -> Importances:
    evidence, classes = Evidence(y), model._model.classes
    if y.classes.tolist() == classes:
        evidence = Evidence(y, replace(model._model.label_model, transition_matrix=q))
    return Importances(members, classes, rows, held[y.labelled[held]], evidence, lack)


def _keywords(model: Fitted, rows: Rows, unseen: Some) -> Keywords:
    order = np.argsort(unseen[0])
    return Keywords(model.classes_, rows, unseen[0][order], unseen[1].argmax(axis=1)[order])


def _doubts(model: Fitted, X: Any, rows: Rows, y: Any, unseen: Some) -> Doubts:
    """Of a file that is too large to hold, only a sample's cells are at hand."""
    places: Ints = np.arange(len(y))
    if isinstance(X, Dataset):
        cells, places = X.features.cells, X.sample.positions
    elif isinstance(X, pd.DataFrame):
        cells = frame_table(X)
    else:
        cells = Table("X", "frame", {}, counted(len(y), 0))
    both, lines, at = np.intersect1d(places, unseen[0], return_indices=True)

    def pictures(some: Ints) -> list[list[str]]:
        return thumbnails(model._model.members, rows, both[some])

    return doubts(cells.take(lines), y[both], unseen[1][at], model.feature_kinds_, pictures)
