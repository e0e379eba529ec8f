"""Measure the default on pictures with one "not" label a row, beside the last release.

    python benchmarks/pictures.py --data DIR [CASE ...] [--page]

Exits 1 on a missed target.
"""

import sys
from functools import partial

import numpy as np
from default_cases import DATA
from release import both
from runs import Runs

import ruleout


def pictures(name, labelled, folder, seed):
    x, truth, x_test, truth_test = DATA[name](folder)
    y = np.asarray(ruleout.simulate(truth, random_state=seed))
    return both(x, y & (np.arange(len(y)) < labelled)[:, None], x_test, truth_test, seed)


def targets(mean):
    test, seconds = mean["test"].unstack(), mean["seconds"].unstack()
    today, gain = test["today"], test["today"] - test["released"]
    return {
        "KMNIST 96": today["kmnist"] >= 96,
        "in three times the time": seconds["today"]["kmnist"] <= 3 * seconds["released"]["kmnist"],
        "10 points more with 6,000 labels": gain["kmnist-6000"] >= 10,
        "MNIST 99.2": today["mnist"] >= 99.2,
        "Fashion-MNIST 90.5": today["fashion"] >= 90.5,
    }


CASES = {
    "fashion": (partial(pictures, "fashion-mnist", 60_000), 1),
    "kmnist": (partial(pictures, "kmnist", 60_000), 1),
    "kmnist-6000": (partial(pictures, "kmnist", 6000), 1),
    "mnist": (partial(pictures, "mnist", 60_000), 1),
}
COLUMNS = {"test": "Test accuracy %", "seconds": "CPU seconds"}

if __name__ == "__main__":
    sys.exit(Runs("pictures", "default.md", CASES, COLUMNS, targets).main(__doc__))
