"""`Fitted`: a model that predicts. It needs no scikit-learn, which is slow to import."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._data.dataset import Dataset
from ruleout._data.features import parse_frame
from ruleout._data.option_values import read_costs
from ruleout._features.columns import Columns
from ruleout._features.copies import likenesses
from ruleout._features.familiarity import Familiarity, UnfamiliarRows
from ruleout._features.rows import Rows
from ruleout._features.schema import Schema
from ruleout._features.tabular import warn_of_unseen
from ruleout._labels.build import as_labels
from ruleout._labels.classes import class_array
from ruleout._labels.evidence import among_candidates
from ruleout._labels.labels import Labels
from ruleout._learners.predictors import Member, ensemble_logits
from ruleout._messages import check_lengths, check_number, warn
from ruleout._metrics.costs import decide
from ruleout._model import Model
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._fit.fit import Fit

_STALE = "it was saved by an earlier release, or has changed by partial_fit"


@dataclass(frozen=True)
class Piece:
    """Some rows, their labels, and their probabilities without those (`plain`) and with them."""

    columns: Columns
    y: Labels | None
    plain: Floats
    p: Floats
    costs: Floats | None

    @cached_property
    def predictions(self) -> Ints:
        return decide(self.p, self.costs, True if self.costs is None else self._allowed)

    @property
    def confidence(self) -> Floats:
        return self.p[np.arange(len(self.p)), self.predictions].round(8)

    @property
    def _allowed(self) -> Any:
        return self.y is None or ~np.asarray(self.y) | self.y.contradicted[:, None]

    def shortlists(self, shortlist: Callable[[Floats], Bools]) -> Bools:
        """Labels only strike classes out, so a true class stays in. So does the prediction."""
        sets = shortlist(self.plain) & self._allowed
        sets[np.arange(len(sets)), self.predictions] = True
        return sets


class Fitted:
    """What `RuleOutClassifier` is once it has a model."""

    stored_: Model
    encoder = "auto"
    device = "auto"
    verbose = False
    trusted: Any = None
    fit_warnings_: Sequence[str] = ()

    def predict(
        self, X: Any, labels: Any = None, min_confidence: float = 0.0, costs: Any = None
    ) -> Array:
        """Name the likeliest class of each row, or with `costs`, the one of least expected cost.

        Args:
            X: Rows in any form that `fit` takes. A `Dataset`'s own labels aren't looked at.
            labels: What is known of these rows, in any form that `fit` takes. No class that they
                rule out is predicted.
            min_confidence: The least probability, from 0 to 1, at which a class is named.
            costs: A matrix with a row for each true class and a column for each prediction, or
                the cost of missing each class: a path, a DataFrame, a mapping, or an array in the
                order of `classes_`.

        Returns:
            A class for each row. With `min_confidence`, it is None where the model is unsure.

        Example:
            >>> import ruleout
            >>> X, wrong = [[0.0], [1.0], [8.0], [9.0]], ["large", "large", "small", "small"]
            >>> model = ruleout.RuleOutClassifier().fit(X, wrong)
            >>> model.predict([[0.5], [4.5], [8.5]], min_confidence=0.6).tolist()
            ['small', None, 'large']
            >>> model.predict([[0.5]], labels=["small"]).tolist()
            ['large']
        """
        check_confidence(min_confidence, costs)
        each = [(one.predictions, one.confidence) for one in self._watched(X, labels, costs)]
        columns, confidence = map(np.concatenate, zip(*each, strict=True))
        names, unsure = self.classes_[columns], confidence < min_confidence
        return np.where(unsure, np.array(None), names.astype(object)) if min_confidence else names

    def predict_proba(self, X: Any, labels: Any = None) -> Floats:
        """Give each class's probability. The arguments are those of `predict`.

        Returns:
            An array (n, K), whose columns are in the order of `classes_`.
        """
        return np.vstack([piece.p for piece in self.predict_pieces(X, labels)])

    def predict_sets(
        self,
        X: Any,
        coverage: float = 0.95,
        labels: Any = None,
        *,
        per_class: bool = False,
        costs: Any = None,
    ) -> Bools:
        """Shortlist the classes that each row may be. The prediction is always among them.

        Args:
            X: As for `predict`.
            coverage: How often a shortlist must hold the true class, on average over rows like
                those of `fit`. Where the labels can't back that, a warning says why, and the
                shortlists hold every class.
            labels: What is known of these rows. No class that they rule out is listed.
            per_class: Have the coverage hold for the rows of each class. A class with too few rows
                to calibrate is always listed, and a warning names it.
            costs: As for `predict`, whose prediction is then listed too.

        Returns:
            A boolean array (n, K), whose columns are in the order of `classes_`.

        Example:
            >>> import ruleout
            >>> X = [[size] for size in range(100)]
            >>> y = ruleout.labels(is_=["small"] * 50 + ["large"] * 50)
            >>> model = ruleout.RuleOutClassifier("linear").fit(X, y)
            >>> model.classes_[model.predict_sets([[3]], coverage=0.9)[0]].tolist()
            ['small']
        """
        shortlist = self.make_shortlister(coverage, per_class)
        return np.vstack([piece.shortlists(shortlist) for piece in self._watched(X, labels, costs)])

    def familiarity(self, X: Any) -> Floats:
        """Tell how much each row looks like the training rows, whatever its class.

        Args:
            X: As for `predict`.

        Returns:
            For each row, the share of held-out training rows that look stranger, from 0 to 1.
            About a tenth of the rows of known classes fall below 0.1.
        """
        known = self.familiarity_model()
        return np.concatenate([known.of(columns) for columns in self.read_rows(X).in_pieces()])

    def make_shortlister(self, coverage: float, per_class: bool) -> Callable[[Floats], Bools]:
        check_number("coverage", coverage, "above 0 and below 1, such as 0.95", lambda c: 0 < c < 1)
        calibration, kind = self.stored_.calibration, " per class" if per_class else ""
        if calibration is None or (per_class and calibration.by_class is None):
            raise InputError(f"This model can't give shortlists{kind}: {_STALE}. Fit it anew.")
        return calibration.per_class(coverage, self.classes_) if kind else calibration.at(coverage)

    def familiarity_model(self) -> Familiarity:
        if (model := self.stored_).familiarity is not None:
            return model.familiarity
        if model.calibration is None:
            raise InputError(f"This model can't tell what is familiar: {_STALE}. Fit it anew.")
        raise InputError(
            "This model can't tell what is familiar: too few of its training rows differ, dates "
            "aside, to sum them up without keeping any. Fit it on 25 different rows or more."
        )

    def adopt(self, model: Model, fit: "Fit | None" = None) -> Self:
        self.stored_, self.figures_ = model, fit.figures if fit else None
        self.comparison_ = self.figures_.difference if self.figures_ else None
        self.held_out_, self.unseen_ = (fit.held_out, fit.unseen) if fit else (None, None)
        self.judged_members_: list[Member] = []
        if fit and fit.held_out:  # The members as they were before those rows reached them.
            self.judged_members_ = fit.ensemble.members if fit.ensemble else fit.members
        self.labellers_ = model.label_model.table()
        self.classes_ = class_array(model.classes)
        self.feature_kinds_ = model.schema.kinds
        self.n_features_in_ = int(np.prod(model.schema.shape))
        vars(self).pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(list(model.schema.kinds), dtype=object)
        self.summary_, self.history_, self.estimate_ = model.summary, model.history, model.estimate
        self.selection_ = model.label_model.selection
        self.selection_matrix_ = model.label_model.transition_matrix
        return self

    def view_dataset(self, data: Dataset, open_ended: bool = False) -> Dataset:
        """The data as this model reads it: in its formats, over its classes, by its id."""
        return data.as_read_by(self.stored_.schema, self.classes_, open_ended)

    def _rows(self, X: Any, schema: Schema | None, kinds: Any = None) -> Rows:
        settings = {"device": self.device, "verbose": self.verbose, "encoder": self._moved_encoder}
        return Rows.of(X, schema, kinds, **settings)

    @property
    def _moved_encoder(self) -> str | None:
        return None if self.encoder in ("auto", "none") else os.fspath(self.encoder)

    def read_rows(self, X: Any) -> Rows:
        schema = self.stored_.schema
        if isinstance(X, Dataset):
            X = X.features_for(schema)
        elif isinstance(X, pd.DataFrame) and schema.named:
            X = parse_frame(X, schema)
        return self._rows(X, schema)

    def _watched(self, X: Any, labels: Any, costs: Any) -> Iterator[Piece]:
        """The pieces, and then a warning if many of their rows are unfamiliar."""
        unfamiliar = UnfamiliarRows(self.stored_.familiarity)
        for piece in self.predict_pieces(X, labels, read_costs(costs, self.classes_)):
            unfamiliar.count(piece.columns)
            yield piece
        unfamiliar.warn_if_many()

    def predict_pieces(self, X: Any, labels: Any, costs: Floats | None = None) -> Iterator[Piece]:
        rows, done = self.read_rows(X), 0
        if labels is not None:
            labels = as_labels(labels, self.classes_)
            check_lengths(X=len(rows), labels=len(labels))
        for columns in rows.in_pieces(len(self.classes_)):
            warn_of_unseen([one.view for one in self.stored_.members], rows.schema, columns)
            z = ensemble_logits(self.stored_.members, columns)
            p = np.exp(z - z.max(axis=1, keepdims=True))
            p /= p.sum(axis=1, keepdims=True)
            y = None if labels is None else labels[done : done + len(p)]
            given = p if y is None else among_candidates(p, y, self.stored_.label_model)
            yield Piece(columns, y, p, given, costs)
            done += len(p)

    def trained_on(self, X: Any) -> Bools:
        """Whether each row is a copy of one that the model was trained or chosen on."""
        hashes, alike = self.stored_.hashes, self.stored_.likenesses
        known = hashes if alike is None else np.append(hashes, alike)
        pieces = self.read_rows(X).in_pieces()
        each = [np.stack([columns.hashes(), likenesses(columns)]) for columns in pieces]
        return np.asarray(np.isin(np.hstack(each), known).any(axis=0))


def check_confidence(least: Any, costs: Any) -> None:
    """Refuse a `min_confidence` that is no probability."""
    check_number("--min-confidence", least, "a probability from 0 to 1", lambda p: 0 <= p <= 1)
    if least and costs is not None:
        warn("--min-confidence drops the rows that the costs changed, as their confidence is low.")
