"""How often do the shortlists hold the true class, and how long are they beside MAPIE's?

    pip install mapie
    python benchmarks/shortlists.py --data FOLDER

Each trial fits anew on random rows with simulated labels, and is judged on the other rows. MAPIE's
LAC gets the same probabilities and the same held-out rows. It may give a row no class at all, and
ruleout always gives the likeliest, so LAC's size is also given with those rows counted as one.
"""

import sys
from functools import cache, partial

import numpy as np
from default_cases import DATA
from mapie.classification import SplitConformalClassifier
from runs import Runs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits

import ruleout

LEVELS, TRIALS = (90, 95), 50


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose rows are its probabilities."""

    def fit(self, p, y=None):
        self.classes_ = np.arange(p.shape[1])
        return self

    def predict_proba(self, p):
        return np.asarray(p)

    def predict(self, p):
        return np.argmax(p, axis=1)


@cache
def rows(name, folder):
    x, truth = (
        load_digits(return_X_y=True, as_frame=True) if name == "digits" else DATA[name](folder)[:2]
    )
    return x, np.unique(truth, return_inverse=True)[1]


def true(truth, seed):
    return ruleout.labels(is_=truth, classes=range(truth.max() + 1))


def ruled_out(truth, seed):
    return ruleout.simulate(truth, 2, "uniform", seed)


def mixed(truth, seed):
    known, mask = np.arange(len(truth)) % 5 == 0, np.asarray(ruled_out(truth, seed))
    is_ = np.where(known, truth, None)
    return ruleout.labels(mask & ~known[:, None], is_=is_, classes=range(truth.max() + 1))


def trial(name, n, family, labels, holdout, folder, seed):
    x, truth = rows(name, folder)
    train, test = np.split(np.random.default_rng(seed).permutation(len(x)), [n])
    model = ruleout.RuleOutClassifier(family, holdout=holdout, random_state=seed)
    model.fit(x.iloc[train], labels(truth[train], seed))
    found = {}
    for level in LEVELS:
        sets = model.predict_sets(x.iloc[test], level / 100)
        found[f"coverage{level}"] = 100 * sets[np.arange(len(test)), truth[test]].mean()
        found[f"size{level}"] = sets.sum(axis=1).mean()
        if labels is true and holdout:
            held, p = model._held_out
            peer = SplitConformalClassifier(Given().fit(p), level / 100, "lac", prefit=True)
            peer.conformalize(p.astype(float), truth[train][held])
            sizes = peer.predict_set(model.predict_proba(x.iloc[test]))[1].sum(axis=1)
            found |= {f"lac{level}": sizes.mean(), f"filled{level}": sizes.clip(1).mean()}
    return found


def methods(name, n, family, kinds, folder, seed):
    return {
        f"{title}, {how}": partial(trial, name, n, family, labels, holdout, folder, seed)
        for title, labels in kinds.items()
        for how, holdout in {"held out": 0.2, "out of fold": 0}.items()
    }


def targets(mean):
    met = {}
    for key, row in mean.iterrows():
        for level in LEVELS:
            met[f"{key}: coverage of {level}%"] = row[f"coverage{level}"] >= level
            for peer in ("lac", "filled"):
                larger = row[f"size{level}"] > row[f"{peer}{level}"] + 1e-3
                met[f"{key}: no larger than {peer} at {level}%"] = not larger
    return met


KINDS = {"true": true, "2 ruled out": ruled_out, "a fifth true": mixed}
CASES = {
    "dry_bean": (partial(methods, "dry_bean", 2000, "linear", KINDS), TRIALS),
    "hpc_data": (partial(methods, "hpc_data", 2000, "linear", KINDS), TRIALS),
    "digits": (partial(methods, "digits", 1000, "linear", KINDS), TRIALS),
    "hpc_data-auto": (partial(methods, "hpc_data", 300, "auto", {"true": true}), TRIALS),
}
COLUMNS = {
    "coverage90": "Coverage at 90%",
    "coverage95": "At 95%",
    "size95": "Classes at 95%",
    "lac95": "MAPIE's",
}

if __name__ == "__main__":
    sys.exit(Runs("shortlists", "predictions.md", CASES, COLUMNS, targets).main(__doc__))
