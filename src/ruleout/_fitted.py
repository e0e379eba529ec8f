"""`Fitted`: a model that predicts. It needs no scikit-learn, which is slow to import."""

import os
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._data.dataset import Dataset
from ruleout._data.features import parse_frame
from ruleout._features.copies import likenesses
from ruleout._features.rows import Rows
from ruleout._features.schema import Schema
from ruleout._features.unseen import warn_of_unseen
from ruleout._labels.build import as_labels
from ruleout._labels.candidates import among_candidates
from ruleout._learners.predictors import ensemble_logits
from ruleout._messages import check_length
from ruleout._model import Model, read
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._fit.pipeline import Fit

# Some rows' positions, and their probabilities.
Some: TypeAlias = tuple[Ints, Floats]


class Fitted:
    """What `RuleOutClassifier` is once it has a model."""

    encoder = "auto"
    device = "auto"
    verbose = False
    _warnings: Sequence[str] = ()

    def predict(self, X: Any, labels: Any = None, min_confidence: float = 0.0) -> Array:
        """Name the likeliest class of each row.

        Args:
            X: Rows in any form that `fit` takes. A `Dataset`'s own labels aren't looked at.
            labels: What is known of these rows, in any form that `fit` takes. No class that they
                rule out is predicted.
            min_confidence: The least probability, from 0 to 1, at which a class is named.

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
        check_confidence(min_confidence)
        found = [self._named(p, min_confidence) for p in self._probabilities(X, labels)]
        return np.concatenate(found)

    def predict_proba(self, X: Any, labels: Any = None) -> Floats:
        """Give each class's probability. The arguments are those of `predict`.

        Returns:
            An array (n, K), whose columns are in the order of `classes_`.
        """
        return np.vstack(list(self._probabilities(X, labels)))

    def _adopt(self, model: Model, fit: "Fit | None" = None) -> Self:
        self._model, self._measurement = model, fit.measurement if fit else None
        self._held_out, self._unseen = (fit.held_out, fit.unseen) if fit else (None, None)
        self.labellers_ = model.labellers and model.labellers.table()
        self.classes_ = model.class_array
        self.feature_kinds_ = model.schema.kinds
        self.n_features_in_ = int(np.prod(model.schema.shape))
        vars(self).pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(list(model.schema.kinds), dtype=object)
        self.summary_, self.history_, self.estimate_ = model.summary, model.history, model.estimate
        self.selection_, self.selection_matrix_ = model.selection, model.matrix
        return self

    def _named(self, p: Floats, min_confidence: float) -> Array:
        names = self.classes_[p.argmax(axis=1)]
        if not min_confidence:
            return names
        return np.where(
            p.max(axis=1).round(8) < min_confidence, np.array(None), names.astype(object)
        )

    def _view(self, data: Dataset, open_ended: bool = False) -> Dataset:
        """The data as this model reads it: in its formats, over its classes, by its id."""
        return data._under(self._model.schema, self.classes_, open_ended)

    def _rows(self, X: Any, schema: Schema | None, kinds: Any = None) -> Rows:
        encoder = None if self.encoder in ("auto", "none") else os.fspath(self.encoder)
        return Rows.of(X, schema, kinds, device=self.device, verbose=self.verbose, encoder=encoder)

    def _later_rows(self, X: Any) -> Rows:
        schema = self._model.schema
        if isinstance(X, Dataset):
            X = X._features_for(schema)
        elif isinstance(X, pd.DataFrame) and schema.formats is not None and schema.named:
            X = parse_frame(X, schema)
        return self._rows(X, schema)

    def _probabilities(self, X: Any, labels: Any) -> Iterator[Floats]:
        rows, done = self._later_rows(X), 0
        if labels is not None:
            labels = as_labels(labels, self.classes_)
            check_length(len(rows), len(labels), "labels")
        for columns in rows.in_pieces(len(self.classes_)):
            warn_of_unseen([one.view for one in self._model.members], rows.schema, columns)
            z = ensemble_logits(self._model.members, columns)
            p = np.exp(z - z.max(axis=1, keepdims=True))
            p /= p.sum(axis=1, keepdims=True)
            if labels is not None:
                p = among_candidates(p, labels[done : done + len(p)], self._model.labellers)
            yield p
            done += len(p)

    def _trained_on(self, X: Any) -> Bools:
        """Whether each row is a copy of one that the model was trained or chosen on."""
        model = self._model
        known = np.append(
            model.hashes, model.hashes[:0] if model.likenesses is None else model.likenesses
        )
        pieces = self._later_rows(X).in_pieces()
        each = [np.stack([columns.hashes(), likenesses(columns)]) for columns in pieces]
        return np.asarray(np.isin(np.hstack(each), known).any(axis=0))


def load_fitted(path: str | os.PathLike[str], encoder: str | None = None) -> Fitted:
    """The model in a file, only to predict with."""
    fitted = Fitted()._adopt(read(path))
    fitted.encoder = encoder or fitted.encoder
    return fitted


def check_confidence(least: Any) -> None:
    """Refuse a `min_confidence` that is no probability."""
    if not (isinstance(least, Real) and 0 <= float(least) <= 1):
        raise InputError("--min-confidence is a probability, so give a number from 0 to 1.")
