"""`Fitted`: a model that predicts. It needs no scikit-learn, which is slow to import."""

import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._features.rows import Rows
from ruleout._features.schema import Schema
from ruleout._learners.predictors import ensemble_logits
from ruleout._model import Model, read


class Fitted:
    """What `RuleOutClassifier` is once it has a model."""

    encoder = "auto"
    device = "auto"
    verbose = False

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        columns = np.concatenate([z.argmax(axis=1) for z in self._logits(X)])
        return self.classes_[columns]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability (n, K). A DataFrame's columns are found by name."""
        return np.vstack([_softmax(z) for z in self._logits(X)])

    def _adopt(self, model: Model, held_out: tuple[Ints, Floats] | None = None) -> Self:
        self._model, self._held_out, self._notes = model, held_out, model.notes
        self.classes_ = model.class_array
        self.feature_kinds_ = model.schema.kinds
        self.n_features_in_ = int(np.prod(model.schema.shape))
        vars(self).pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(list(model.schema.kinds), dtype=object)
        self.summary_, self.history_, self.estimate_ = model.summary, model.history, model.estimate
        self.selection_, self.selection_matrix_ = model.selection, model.matrix
        return self

    def _rows(self, X: Any, schema: Schema | None, kinds: Any = None) -> Rows:
        encoder = None if self.encoder in ("auto", "none") else os.fspath(self.encoder)
        return Rows.of(X, schema, kinds, device=self.device, verbose=self.verbose, encoder=encoder)

    def _logits(self, X: Any) -> Iterator[Floats]:
        for columns in self._rows(X, self._model.schema).in_pieces(len(self.classes_)):
            yield ensemble_logits(self._model.members, columns)

    def _trained_on(self, X: Any) -> Bools:
        """Whether each row equals one that the model was trained or chosen on."""
        hashes = [columns.hashes() for columns in self._rows(X, self._model.schema).in_pieces()]
        return np.isin(np.concatenate(hashes), self._model.hashes)


def load_fitted(path: str | os.PathLike[str], encoder: str | None = None) -> Fitted:
    """The model in a file, only to predict with."""
    fitted = Fitted()._adopt(read(path))
    fitted.encoder = encoder or fitted.encoder
    return fitted


def _softmax(z: Floats) -> Floats:
    p = np.exp(z - z.max(axis=1, keepdims=True))
    return p / p.sum(axis=1, keepdims=True)
