"""The slow work behind the page, and the process that does it: fitting, predicting and ranking."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import ruleout
from ruleout._active.choice import QueryStrategy
from ruleout._arrays import Array, Bools, Ints
from ruleout._labels.labels import Labels
from ruleout.errors import InputError, TrainingError

PLAN_LENGTH = 300
_FEW_ANSWERS, _MANY_ROWS = range(30, 300), 1000

Plan = list[tuple[int, int]]  # Questions in order, as (row, class).
Work = Callable[..., Any]  # An `ActiveLearner`, or a `Worker` that runs one.
_work: Work


@dataclass(frozen=True)
class ActiveLearner:
    """All rows' features. Each method fits on some `rows` and their labels `y`."""

    X: pd.DataFrame | Array
    kinds: dict[str, str]
    encoder: str = "auto"
    seed: int = 0

    def __call__(self, method: str, *arguments: Any) -> Any:
        return getattr(self, method)(*arguments)

    def plan(self, rows: Ints, y: Labels, allowed: Bools) -> Plan:
        """The best questions on the allowed rows."""
        X = self.X.take(rows, axis=0)
        try:
            model = self._fit(X, y)
        except InputError:
            if y.sizes.any():
                raise
            return []  # Without labels, a model needs an encoder and the classes' names.
        rng = np.random.default_rng([self.seed, int(y.sizes.sum())])
        best, columns = QueryStrategy(model.predict_proba(X), y).best(PLAN_LENGTH, rng, allowed)
        return list(zip(rows[best].tolist(), columns.tolist(), strict=True))

    def predict(self, rows: Ints, y: Labels, asked: Ints) -> Plan:
        """The predicted class of each `asked` row."""
        model = self._fit(self.X.take(rows, axis=0), y)
        columns = model.predict_proba(self.X.take(asked, axis=0)).argmax(axis=1)
        return list(zip(asked.tolist(), columns.tolist(), strict=True))

    def doubts(
        self, rows: Ints, y: Labels, groups: Ints | None, allowed: Bools, most: int
    ) -> tuple[dict[int, float], Plan]:
        """The `most` doubted of the allowed rows with their doubt, and the questions on them.

        A row is asked about its label, if that is one class, and then about its likeliest rival.
        """
        cleaned = ruleout.clean(self.X.take(rows, axis=0), y, groups, **self._parameters)
        doubt, p = cleaned.items["doubt"].to_numpy(), cleaned.proba.to_numpy()
        items = np.flatnonzero(allowed)
        # Of labels that are as surely wrong, those come first whose rival is surest.
        worst = items[np.lexsort([-p[items].max(axis=1), -doubt[items]])][:most]
        plan = []
        for block, masks in y[worst].blocks():
            for item, mask in zip(worst[block].tolist(), masks, strict=True):
                ranked = np.argsort(-p[item], kind="stable")
                candidates, rivals = ranked[~mask[ranked]], ranked[mask[ranked]]
                asked = [*candidates, *rivals[:1]] if len(candidates) == 1 else rivals[:1]
                for column in ranked[:2] if y.contradicted[item] else asked:
                    plan.append((int(rows[item]), int(column)))
        return dict(zip(rows[worst].tolist(), doubt[worst].tolist(), strict=True)), plan

    @property
    def _parameters(self) -> dict[str, Any]:
        kinds = self.kinds if isinstance(self.X, pd.DataFrame) else None
        return {"kinds": kinds, "encoder": self.encoder, "random_state": self.seed}

    def _fit(self, X: pd.DataFrame | Array, y: Labels) -> Any:
        # While few of many rows have an answer, the slower default gains by the unlabelled ones.
        few = np.count_nonzero(y.sizes) in _FEW_ANSWERS and len(y) >= _MANY_ROWS
        model = "auto" if few else "linear"
        return ruleout.RuleOutClassifier(model, selection="uniform", **self._parameters).fit(X, y)


class Worker:
    """Runs calls of `work` in a child process, which dies with this one."""

    def __init__(self, work: Work) -> None:
        self._work, self._closed = work, False
        self._start()

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._executor.submit(_call, *arguments).result()
        except BrokenExecutor as error:
            if not self._closed:
                self._start()
            raise TrainingError("The training process ended. Memory may be short.") from error

    def close(self) -> None:
        """End the child, even in the middle of a call."""
        self._closed = True
        self._lifeline.close()
        self._executor.shutdown()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        other_end, self._lifeline = context.Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(1, context, _start_child, (self._work, other_end))


def _start_child(work: Work, lifeline: Any) -> None:
    def exit_with_parent() -> None:
        try:
            lifeline.recv()
        finally:
            os._exit(0)

    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Early fits have few labels by design, and would warn of that after every answer.
    warnings.simplefilter("ignore")
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _call(*arguments: Any) -> Any:
    return _work(*arguments)
