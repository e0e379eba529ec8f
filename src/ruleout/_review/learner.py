"""The slow work behind the page: fitting, predicting and ranking."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import ruleout
from ruleout._active.strategy import QueryStrategy
from ruleout._arrays import Array, Bools, Ints
from ruleout._labels.labels import Labels
from ruleout._review.pool import Pool
from ruleout.errors import InputError

PLANNED = 300
_FEW_ANSWERS, _MANY_ROWS = range(30, 300), 1000


def model_for(y: Labels) -> str:
    """While few of many rows have an answer, the default and its graph are worth their seconds."""
    few = np.count_nonzero(y.sizes) in _FEW_ANSWERS and len(y) >= _MANY_ROWS
    return "auto" if few else "linear"


@dataclass(frozen=True)
class ActiveLearner:
    """The rows' features, and how to make a model of them."""

    X: pd.DataFrame | Array
    kinds: dict[str, str]
    encoder: str = "auto"
    seed: int = 0

    def plan(self, rows: Ints, y: Labels, allowed: Bools) -> list[tuple[int, int]]:
        """Fit on these rows, and give the best questions on the allowed ones as (row, class)."""
        X = self.X.take(rows, axis=0)
        try:
            model = self._fit(X, y)
        except InputError:
            if y.sizes.any():
                raise
            return []  # Only the classes' names with an encoder make a model of no labels.
        rng = np.random.default_rng([self.seed, int(y.sizes.sum())])
        at, columns = QueryStrategy(model.predict_proba(X), y).best(PLANNED, rng, allowed)
        return list(zip(rows[at].tolist(), columns.tolist(), strict=True))

    def fitted_predictions(self, rows: Ints, y: Labels, asked: Ints) -> list[tuple[int, int]]:
        """Fit on `rows`, and give the prediction for each of `asked` as (row, class)."""
        model = self._fit(self.X.take(rows, axis=0), y)
        columns = model.predict_proba(self.X.take(asked, axis=0)).argmax(axis=1)
        return list(zip(asked.tolist(), columns.tolist(), strict=True))

    def _fit(self, X: pd.DataFrame | Array, y: Labels) -> Any:
        model = ruleout.RuleOutClassifier(
            model_for(y), selection="uniform", random_state=self.seed, encoder=self.encoder
        )
        return model.set_params(kinds=self.kinds if isinstance(X, pd.DataFrame) else None).fit(X, y)

    def __call__(self, method: str, *arguments: Any) -> Any:
        return getattr(self, method)(*arguments)


def saved_predictions(model: Any, pool: Pool, asked: Ints) -> list[tuple[int, int]]:
    """A saved model's (row, predicted class) for each of `asked` that it wasn't trained on."""
    unseen = asked[~model._trained_on(pool.X.take(asked, axis=0))]
    if not len(unseen):
        raise InputError(
            "The model was trained on all these rows, so an audit of them would flatter it. "
            "Audit it on new rows."
        )
    columns = model.predict_proba(pool.X.take(unseen, axis=0)).argmax(axis=1)
    return list(zip(unseen.tolist(), columns.tolist(), strict=True))
