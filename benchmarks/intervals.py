"""Measure how often the 95% intervals hold the truth, and how wide they are.

    python benchmarks/intervals.py simulated      # predictions of a set accuracy
    python benchmarks/intervals.py fit --data DIR # the figure that `fit` prints, on real tables

Each writes a CSV under benchmarks/results, and exits 1 if a target is missed.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ruleout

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


def tables(data):
    hpc = pd.read_csv(data / "tables/hpc_data.csv").drop(columns="rownames")
    bean = pd.read_csv(data / "tables/dry_bean.csv", sep=";", decimal=",").drop(columns="Bean ID")
    return {"hpc_data": (hpc, hpc.pop("class")), "dry_bean": (bean, bean.pop("Class"))}


def fitted(trials, data, model):
    """Whether the printed interval holds the saved model's accuracy on rows that fit never saw."""
    rows = []
    for name, (frame, truth) in tables(data).items():
        for n in (300, 2000):
            for seed in range(trials):
                train, test = np.split(np.random.default_rng(seed).permutation(len(frame)), [n])
                y = ruleout.simulate(truth, random_state=seed)[train]
                learner = ruleout.RuleOutClassifier(model, random_state=seed, holdout=0.2)
                with warnings.catch_warnings(action="ignore"):
                    found = learner.fit(frame.iloc[train], y).estimate_
                real = np.mean(learner.predict(frame.iloc[test]) == truth.iloc[test])
                rows.append(
                    {
                        "data": name,
                        "model": model,
                        "rows": n,
                        "coverage": found.low <= real <= found.high,
                        "width": found.high - found.low,
                        "printed": found.value,
                        "real": real,
                    }
                )
    return summary(rows, ["data", "model", "rows"])


def summary(rows, keys):
    groups = pd.DataFrame(rows).groupby(keys, sort=False)
    return groups.mean().assign(trials=groups.size()).round(4).reset_index()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["simulated", "fit"])
    parser.add_argument("--trials", type=int, help="by default 1000 simulated, 100 fits")
    parser.add_argument("--data", type=Path, help="the folder that holds tables/")
    parser.add_argument("--model", default="linear")
    options = parser.parse_args()
    if options.part == "simulated":
        table, name = simulated(options.trials or 1000), "intervals.csv"
        widths = table[table["figure"] == "accuracy"].set_index(list(table.columns[:4]))["width"]
        too_wide = any(widths[case] > most for case, most in WIDEST.items())
    elif options.data is None:
        parser.error("fit needs --data")
    else:
        table = fitted(options.trials or 100, options.data, options.model)
        name, too_wide = f"intervals_fit_{options.model}.csv", False
    table.to_csv(RESULTS / name, index=False)
    print(table.to_string(index=False))
    if too_wide or (table["coverage"] < LEAST_COVERAGE).any():
        sys.exit("A target is missed.")


if __name__ == "__main__":
    main()
