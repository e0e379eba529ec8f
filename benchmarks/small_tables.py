"""Measure the default on 1,000 rows of a table, beside the last release.

    python benchmarks/small_tables.py --data DIR [CASE ...] [--page]

Exits 1 on a missed target.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from default_cases import DATA
from release import both
from runs import Runs
from sklearn.datasets import load_digits

import ruleout
from ruleout.papers import load_dataset

# The classes that a row rules out.
SIZES = {"dry_bean": 1, "hpc_data": 1, "letter": 12, "digits": 3, "texture": 2, "yeast": 2}


def rows(name, folder):
    if name in DATA:
        return DATA[name](folder)[:2]
    if name == "digits":
        return load_digits(return_X_y=True, as_frame=True)
    data = load_dataset(name, folder)
    return pd.DataFrame(data.x), data.y


def small(name, folder, seed):
    x, truth = rows(name, folder)
    truth, order = pd.factorize(truth)[0], np.random.default_rng([2, seed]).permutation(len(x))
    train, test = order[:1000], order[1000:5000]
    y = ruleout.simulate(truth, SIZES[name], random_state=seed)[train]
    return both(x.iloc[train], y, x.iloc[test], truth[test], seed)


def targets(mean):
    total = mean.groupby("method").mean()
    today, released = total.loc["today"], total.loc["released"]
    return {
        "half the time": today["seconds"] <= released["seconds"] / 2,
        "at most 0.3 points lost": today["test"] >= released["test"] - 0.3,
    }


CASES = {name: (partial(small, name), 3) for name in SIZES}
COLUMNS = {"test": "Test accuracy %", "seconds": "CPU seconds"}

if __name__ == "__main__":
    sys.exit(Runs("small_tables", "default.md", CASES, COLUMNS, targets).main(__doc__))
