"""How many rows of classes that the model never saw does `familiarity` flag?

    python benchmarks/familiarity.py --data FOLDER

Each trial keeps two random classes from a linear model, and a quarter of the other rows. The
threshold flags a tenth of that quarter. Banking77's trials each take 12 of the intents at even
places in the alphabet; the score was designed on the others, and on other tables and pictures.
The digits prompted one choice, which those bore out: numbers with one range keep their scale.
"""

import sys
from functools import cache, partial

import numpy as np
from default_cases import DATA
from runs import Runs
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

import ruleout
from ruleout._features.embedded import TEXT_ENCODER

TRIALS, INTENTS = 12, 12


@cache
def rows(name, folder):
    if name == "digits":
        return load_digits(return_X_y=True)
    x, truth = DATA[name](folder)[:2]
    if name == "banking77":
        kept = np.isin(truth, np.unique(truth)[::2])
        return x.to_numpy(object)[kept], truth[kept]
    return x[:3000], truth[:3000]


def flagged(name, encoder, folder, seed):
    (x, truth), rng = rows(name, folder), np.random.default_rng(seed)
    classes = rng.permutation(np.unique(truth))[:INTENTS]
    strangers = x[np.isin(truth, classes[:2])]
    known = rng.permutation(np.flatnonzero(np.isin(truth, classes[2:])))
    test, train = np.split(known, [len(known) // 4])
    model = ruleout.RuleOutClassifier("linear", encoder=encoder, random_state=seed)
    model.fit(x[train], ruleout.simulate(truth[train], 3, "uniform", seed))
    view = None if encoder == "none" else model._model.familiarity.parts[0].block

    def vectors(some):
        return (
            some.reshape(len(some), -1)
            if view is None
            else view(model._later_rows(some).take(np.arange(len(some))))
        )

    scores = {
        "familiarity": model.familiarity,
        "confidence": lambda some: model.predict_proba(some).max(axis=1),
    }
    if name != "banking77" or view is not None:
        centres = KMeans(128, random_state=seed).fit(vectors(x[train]))
        scores["kmeans"] = lambda some: -centres.transform(vectors(some)).min(axis=1)
    found = {
        key: 100 * np.mean(score(strangers) < np.quantile(score(x[test]), 0.1))
        for key, score in scores.items()
    }
    return found | {"known": 100 * np.mean(model.familiarity(x[test]) < 0.1)}


def methods(name, encoders, folder, seed):
    return {title: partial(flagged, name, one, folder, seed) for title, one in encoders.items()}


def targets(mean):
    keys = [("digits", "numbers"), ("banking77", "MiniLM"), ("banking77", "no encoder")]
    return {f"{key}: 90% flagged": mean.loc[key, "familiarity"] >= 90 for key in keys}


CASES = {
    "digits": (partial(methods, "digits", {"numbers": "none"}), TRIALS),
    "banking77": (
        partial(methods, "banking77", {"MiniLM": TEXT_ENCODER, "no encoder": "none"}),
        TRIALS,
    ),
    "kmnist": (partial(methods, "kmnist", {"pixels": "none"}), 6),
}
COLUMNS = {
    "familiarity": "Strangers flagged, %",
    "kmeans": "By 128 k-means centres, %",
    "confidence": "By confidence, %",
    "known": "Known rows below 0.1, %",
}

if __name__ == "__main__":
    sys.exit(Runs("familiarity", "predictions.md", CASES, COLUMNS, targets).main(__doc__))
