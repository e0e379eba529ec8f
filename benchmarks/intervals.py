"""Measure how often the 95% intervals hold the truth, and how wide they are.

    python benchmarks/intervals.py simulated            # predictions of a set accuracy
    python benchmarks/intervals.py --data DIR [--page]  # the figure that `fit` prints

Each writes a CSV under benchmarks/results, and exits 1 if a target is missed.
"""

import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from default_cases import DATA
from peers import features
from runs import Runs

import ruleout
from ruleout._metrics.accuracy import SHUNNED
from ruleout._metrics.sampling import UNLIKE

RESULTS = Path(__file__).parent / "results"
LEAST_COVERAGE = 0.93
WIDEST = {("one label", 5000, 10, 0.85): 0.08}
Q = ruleout.selection_matrix("set2")


def only(values, where):
    return np.where(where, values.astype(object), None)


def one_label(truth, predictions, k, seed):
    return ruleout.simulate(truth, random_state=seed, classes=range(k)), "auto"


def random_sizes(truth, predictions, k, seed):
    return ruleout.simulate(truth, "random", random_state=seed, classes=range(k)), "auto"


def known_matrix(truth, predictions, k, seed):
    return ruleout.simulate(truth, selection=Q, random_state=seed, classes=range(k)), Q


def fewer_on_hard_rows(truth, predictions, k, seed):
    few, many = (ruleout.simulate(truth, s, random_state=seed, classes=range(k)) for s in (1, 5))
    return np.where((predictions == truth)[:, None], many, few), "auto"


def a_tenth_true(truth, predictions, k, seed):
    drawn, _ = one_label(truth, predictions, k, seed)
    return ruleout.labels(
        np.asarray(drawn), is_=only(truth, np.arange(len(truth)) % 10 == 0)
    ), "auto"


def answers_on_hard_rows(truth, predictions, k, seed):
    drawn, _ = one_label(truth, predictions, k, seed)
    asked = (predictions != truth) & (np.arange(len(truth)) % 5 == 0)
    answers = {"suggested": only(predictions, asked), "answer": only(truth < 0, asked)}
    return ruleout.labels(np.asarray(drawn), **answers), "auto"


CASES = [
    *[(one_label, n, 10, a) for n in (60, 500, 5000) for a in (0.5, 0.85, 0.995)],
    (one_label, 60, 2, 0.85),
    (one_label, 5000, 100, 0.85),
    *[(random_sizes, n, 10, a) for n in (60, 5000) for a in (0.85, 0.995)],
    *[(known_matrix, n, 10, a) for n in (60, 5000) for a in (0.85, 0.995)],
    *[(a_tenth_true, n, 10, a) for n in (60, 5000) for a in (0.85, 0.995)],
    (fewer_on_hard_rows, 5000, 10, 0.85),
    (answers_on_hard_rows, 5000, 10, 0.85),
]


def guess(truth, k, accuracy, rng):
    wrong = (truth + rng.integers(1, k, len(truth))) % k
    return np.where(rng.random(len(truth)) < accuracy, truth, wrong)


def trial(process, n, k, accuracy, seed):
    """Yield each figure's name, intervals and true value. The classes are equally likely."""
    rng = np.random.default_rng([seed, n, k])
    truth = rng.integers(k, size=n)
    predictions = guess(truth, k, accuracy, rng)
    y, selection = process(truth, predictions, k, seed)
    found = ruleout.estimate_accuracy(y, predictions, selection)
    yield "accuracy", found.low, found.high, accuracy
    if k != 10 or seed % 5:
        return
    other = np.where(rng.random(n) < 0.1, guess(truth, k, 0.5, rng), predictions)
    found = ruleout.estimate_difference(y, predictions, other, selection)
    yield "difference", found.low, found.high, 0.1 * (accuracy - 0.5)
    if process is answers_on_hard_rows:
        return
    cells = np.where(np.eye(k, dtype=bool), accuracy, (1 - accuracy) / (k - 1)).ravel() / k
    by_class = ruleout.estimate_classes(y, predictions, selection)
    real = {"share": 1 / k, "recall": accuracy, "precision": accuracy, "confusion": cells}
    for name, value in real.items():
        table = getattr(by_class, name)
        yield name, table["low"].to_numpy(), table["high"].to_numpy(), value


def simulated(trials):
    rows = [
        {
            "labels": process.__name__.replace("_", " "),
            "rows": n,
            "classes": k,
            "accuracy": accuracy,
            "figure": name,
            "coverage": np.mean((low <= real) & (real <= high)),
            "width": np.mean(high - low),
        }
        for process, n, k, accuracy in CASES
        for seed in range(trials)
        for name, low, high, real in trial(process, n, k, accuracy, seed)
    ]
    return summary(rows, ["labels", "rows", "classes", "accuracy", "figure"])


def labelled(name, folder):
    """The rows of a data set, and their classes."""
    if name == "texture":
        data = ruleout.papers.load_dataset(name, folder)
        return data.x, data.y
    x, truth, x_test, truth_test = DATA[name](folder)
    x, truth = pd.concat([x, x_test]), np.append(truth, truth_test)
    if name != "banking77":
        return x, truth
    kept = np.isin(truth, pd.Series(truth).value_counts().index[:12])
    return features(x[kept].to_frame()), truth[kept]


def fits(name, n, folder, seed):
    """A linear model on n rows, with one simulated label each. The other rows give the truth."""
    x, truth = cached(name, folder)
    rng = np.random.default_rng(seed)
    train, test = np.split(rng.permutation(len(truth)), [n])
    rows = x.iloc if isinstance(x, pd.DataFrame) else x
    drawn = ruleout.simulate(truth[train], random_state=seed)
    right = drawn.classes[np.asarray(drawn).argmax(axis=1)]

    def real(model):
        return np.mean(model.predict(rows[test]) == truth[test])

    def fit(wrong=0.0, blank=0.0):
        named = np.where(rng.random(n) < wrong, truth[train], right).astype(object)
        y = ruleout.labels(np.where(rng.random(n) < blank, None, named), classes=drawn.classes)
        model = ruleout.RuleOutClassifier("linear", random_state=seed, holdout=0.2)
        found, accuracy = model.fit(rows[train], y).estimate_, real(model)
        held, p = model._held_out
        plain = ruleout.estimate_accuracy(y[held], model.classes_[p.argmax(axis=1)])
        doubted = found.label_errors or {UNLIKE, SHUNNED} & {*found.notes}
        return {
            "holds": 100 * (found.low <= accuracy <= found.high),
            "plain_holds": 100 * (plain.low <= accuracy <= plain.high),
            "width": 100 * (found.high - found.low),
            "plain_width": 100 * (plain.high - plain.low),
            "miss": np.nan if found.value is None else 100 * abs(found.value - accuracy),
            "doubted": 100 * bool(doubted),
        }

    def forecast():
        quarter, half = slice(n // 4), slice(n // 2)
        found = ruleout.plan(
            rows[train[quarter]], drawn[quarter], model="linear", random_state=seed
        )
        told = found.forecasts.iloc[0]
        accuracy = real(ruleout.RuleOutClassifier("linear").fit(rows[train[half]], drawn[half]))
        holds = told.low <= accuracy <= told.high
        return {"holds": 100 * holds, "miss": 100 * abs(told.accuracy - accuracy)}

    methods = {f"{wrong:.0%} wrong": partial(fit, wrong) for wrong in (0, 0.01, 0.03, 0.05, 0.1)}
    others = {"half unlabelled": partial(fit, blank=0.5), "`plan`": forecast}
    return methods | (others if seed < 20 else {})


def targets(mean):
    wrong, clean = mean.query("method.str.endswith('wrong')"), mean.xs("0% wrong", level=1)
    alarms = mean.query("method in ['0% wrong', 'half unlabelled']").doubted
    return {
        **{f"coverage: {key}": holds >= 90 for key, holds in wrong.holds.items()},
        **{f"width: {key}": one <= 1.5 for key, one in (clean.width / clean.plain_width).items()},
        "3% wrong": mean.miss["dry_bean", "3% wrong"] <= 5,
        "false alarms": alarms.mean() < 5,
        "plan": mean.xs("`plan`", level=1).miss.mean() <= 4,
    }


cached = cache(labelled)
SIZES = {"dry_bean": 5000, "hpc_data": 3000, "texture": 4000, "banking77": 1800}
FITS = {name: (partial(fits, name, n), 50) for name, n in SIZES.items()}
COLUMNS = {
    "holds": "Interval holds %",
    "plain_holds": "Uncorrected holds %",
    "width": "Width",
    "plain_width": "Uncorrected width",
    "miss": "Mean miss",
    "doubted": "Doubt raised %",
}


def summary(rows, keys):
    groups = pd.DataFrame(rows).groupby(keys, sort=False)
    return groups.mean().assign(trials=groups.size()).round(4).reset_index()


def main():
    if sys.argv[1:] != ["simulated"]:
        return Runs("intervals_fit", "estimates.md", FITS, COLUMNS, targets).main(__doc__)
    table = simulated(1000)
    table.to_csv(RESULTS / "intervals.csv", index=False)
    print(table.to_string(index=False))
    widths = table[table["figure"] == "accuracy"].set_index(list(table.columns[:4]))["width"]
    too_wide = any(widths[case] > most for case, most in WIDEST.items())
    return int(too_wide or (table["coverage"] < LEAST_COVERAGE).any())


if __name__ == "__main__":
    sys.exit(main())
