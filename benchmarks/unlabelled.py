"""Measure the default where few rows have a label, beside what it does without the others.

    python benchmarks/unlabelled.py --data DIR [CASE ...] [--page]

Needs the `encoders` extra. Exits 1 on a missed target.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from intervals import cached
from runs import Runs
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

import ruleout


def few_labels(name, folder, seed):
    x, truth = load_digits(return_X_y=True) if name == "digits" else cached(name, folder)
    x, truth = np.asarray(x, dtype=float), pd.factorize(truth)[0]
    order = np.random.default_rng(seed).permutation(len(x))
    test, train = order[: len(x) // 5], order[len(x) // 5 :][:5000]
    places = np.arange(len(train))
    drawn = ruleout.simulate(np.where(places < 500, truth[train], None), random_state=seed)
    true = ruleout.labels(is_=np.where(places < 100, truth[train], None))

    def accuracy(model, x, y, rows=places):
        return {
            "test": 100
            * np.mean(model.fit(x[train[rows]], y[rows]).predict(x[test]) == truth[test])
        }

    ours = partial(accuracy, ruleout.RuleOutClassifier(random_state=seed), x)
    peer = partial(accuracy, x=scale(x), y=np.where(places < 100, truth[train], -1))
    return {
        '500 "not" labels': partial(ours, drawn),
        '500 "not" labels, their rows alone': partial(ours, drawn, places[:500]),
        "100 true labels": partial(ours, true),
        "100 true labels, `LabelSpreading`": partial(peer, LabelSpreading("knn", max_iter=200)),
        "100 true labels, `SelfTrainingClassifier`": partial(
            peer, SelfTrainingClassifier(LogisticRegression(max_iter=500))
        ),
    }


def targets(mean):
    test = mean["test"].unstack()
    gains = test['500 "not" labels'] - test['500 "not" labels, their rows alone']
    return {
        "5 points more on average": gains.mean() >= 5,
        "no set more than 1 point worse": gains.min() >= -1,
        "ahead of scikit-learn": test["100 true labels"].mean()
        > test.filter(like="`").mean().max(),
    }


CASES = {
    name: (partial(few_labels, name), 3) for name in ("dry_bean", "texture", "digits", "banking77")
}
COLUMNS = {"test": "Test accuracy %", "seconds": "CPU seconds"}

if __name__ == "__main__":
    sys.exit(Runs("unlabelled", "default.md", CASES, COLUMNS, targets).main(__doc__))
