"""Run cells that are far from the papers again with one thing changed, to test a cause.

    python benchmarks/far_cells.py [CHECK ...] [--data DIR]

A check that `far_cells.csv` already holds is skipped. No result here replaces a cell.
"""

import argparse

import numpy as np
import pandas as pd
from filelock import FileLock
from papers_run import DIGITS, RESULTS

from ruleout import losses, papers
from ruleout.papers._loaders import _posts, _reduced, files_of
from ruleout.papers._results import write_csv

CHECKED = RESULTS / "far_cells.csv"


def equal_shares(*names):
    return {name: losses.get(name, shares=np.full(10, 0.1)) for name in names}


def news_without_headers(folder):
    (archive,) = files_of("20news", folder)
    posts, groups = _posts(archive)
    bodies = [text.decode("latin-1").partition("\n\n")[2] for text in posts]
    return papers.Dataset("20news", _reduced(bodies), groups)


TABLE1 = {"loss": equal_shares("ga", "nn")}
FENG = {"protocol": "feng2020", "trials": 1}
TABLE6 = {**FENG, "dataset": "kmnist", "labels": "size=1"}
TABLE7 = {**TABLE6, "model": "mlp", "labels": "size=4", "loss": "exp", "learning_rates": 1e-3}
OVERFIT = {**TABLE7, "labels": "size=1", "loss": ["mse", "gce", "ga", "nn", "pc"]}
NEWS = {**FENG, "labels": "size=random", "loss": "log", "trials": 3}
# What each check changes, in the page's words, and the arguments of its sweep.
CHECKS = {
    "table1-linear": ("equal shares", {**TABLE1, "dataset": DIGITS, "trials": 10}),
    "table1-mlp": ("equal shares", {**TABLE1, "dataset": "kmnist", "model": "mlp", "trials": 1}),
    "table6-grid": (
        "the full grid",
        {**TABLE6, "loss": ["ga", "nn", "free", "pc"], "full_grid": True},
    ),
    "table6-grid-equal": (
        "the full grid, equal shares",
        {**TABLE6, "loss": equal_shares("ga", "nn", "free"), "full_grid": True},
    ),
    "table7-decays": ("weight decay 0.0001 / 0.001", {**TABLE7, "weight_decays": (1e-4, 1e-3)}),
    "table7-rate": ("learning rate 0.01", {**TABLE7, "learning_rates": 1e-2}),
    "table7-seed": ("two other trials", {**TABLE7, "seed": 1, "trials": 2}),
    "table7-low-rate": ("learning rate 0.00001", {**OVERFIT, "learning_rates": 1e-5}),
    "table7-float32": ("no bfloat16", {**OVERFIT, "loss": "gce"}),
    "news-headers": ("posts without headers", {**NEWS, "dataset": news_without_headers}),
}


def read_checks():
    return pd.read_csv(CHECKED) if CHECKED.exists() else pd.DataFrame({"check": []})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(CHECKS)}; by default all")
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    arguments = parser.parse_args()
    for name in arguments.checks or CHECKS:
        if name in set(read_checks()["check"]):
            continue
        _, check = CHECKS[name]
        if callable(check["dataset"]):
            check = {**check, "dataset": check["dataset"](arguments.data)}
        found = papers.sweep(**check, data=arguments.data, out=RESULTS / "work" / name)
        rows = found.table[["dataset", "model", "labels", "loss", "mean", "std", "trials"]]
        with FileLock(RESULTS / "work" / "results.lock"):
            write_csv(pd.concat([read_checks(), rows.assign(check=name)]), CHECKED)
    print(read_checks())


if __name__ == "__main__":
    main()
