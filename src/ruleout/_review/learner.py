"""The slow work behind the page: fitting, predicting and ranking."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import ruleout
from ruleout._active.strategy import QueryStrategy
from ruleout._arrays import Array, Bools, Ints
from ruleout._labels.labels import Labels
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

    def doubts(
        self, rows: Ints, y: Labels, groups: Ints | None, most: int
    ) -> tuple[dict[int, float], list[tuple[int, int]]]:
        """The `most` doubted rows with their doubt, and the questions on them as (row, class).

        A row is asked about its label, if that is one class, and then about its likeliest rival.
        """
        found = ruleout.clean(self.X.take(rows, axis=0), y, groups, **self._parameters)
        doubt, p = found.items["doubt"].to_numpy(), found.proba.to_numpy()
        labelled = np.flatnonzero(y.labelled)
        # Of labels that are as surely wrong, those come first whose rival is surest.
        worst = labelled[np.lexsort([-p[labelled].max(axis=1), -doubt[labelled]])][:most]
        questions = []
        for block, masks in y[worst].blocks():
            for at, mask in zip(worst[block].tolist(), masks, strict=True):
                ranked = np.argsort(-p[at], kind="stable")
                label = ranked[~mask[ranked]][: int((~mask).sum() == 1)]
                asked = ranked[:2] if y.contradicted[at] else [*label, ranked[mask[ranked]][0]]
                questions += [(int(rows[at]), int(column)) for column in asked]
        return dict(zip(rows[worst].tolist(), doubt[worst].tolist(), strict=True)), questions

    @property
    def _parameters(self) -> dict[str, Any]:
        kinds = self.kinds if isinstance(self.X, pd.DataFrame) else None
        return {"kinds": kinds, "encoder": self.encoder, "random_state": self.seed}

    def _fit(self, X: pd.DataFrame | Array, y: Labels) -> Any:
        model = ruleout.RuleOutClassifier(model_for(y), selection="uniform", **self._parameters)
        return model.fit(X, y)

    def __call__(self, method: str, *arguments: Any) -> Any:
        return getattr(self, method)(*arguments)
