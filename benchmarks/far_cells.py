"""Run cells that are far from the papers again with one thing changed, to test a cause.

    python benchmarks/far_cells.py [CHECK ...] [--data DIR]

A check that `far_cells.csv` already holds is skipped. No result here replaces a cell.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock
from papers_run import DIGITS, RESULTS

from ruleout import losses, papers
from ruleout.papers._loaders import _members, _reduced, files_of
from ruleout.papers._results import write_csv

CHECKED = RESULTS / "far_cells.csv"


def equal_shares(*names):
    return {name: losses.get(name, shares=np.full(10, 0.1)) for name in names}


def news_without_headers(folder):
    (archive,) = files_of("20news", folder)
    posts = sorted(_members(archive, r"20news-bydate-(train|test)/[^/]+/\d+$"))
    bodies = [text.decode("latin-1").partition("\n\n")[2] for _, text in posts]
    return papers.Dataset("20news", _reduced(bodies), [Path(name).parent.name for name, _ in posts])


FENG = {"protocol": "feng2020", "trials": 1}
TABLE6 = {**FENG, "dataset": "kmnist", "labels": "size=1"}
TABLE7 = {**TABLE6, "model": "mlp", "labels": "size=4", "loss": "exp", "learning_rates": 1e-3}
CHECKS = {
    "table1-linear": {"dataset": DIGITS, "loss": equal_shares("ga", "nn"), "trials": 10},
    "table1-mlp": {
        "dataset": "kmnist",
        "loss": equal_shares("ga", "nn"),
        "model": "mlp",
        "trials": 1,
    },
    "table6-grid": {**TABLE6, "loss": ["ga", "nn", "free", "pc"], "full_grid": True},
    "table6-grid-equal": {**TABLE6, "loss": equal_shares("ga", "nn", "free"), "full_grid": True},
    "table7-decays": {**TABLE7, "weight_decays": (1e-4, 1e-3)},
    "table7-rate": {**TABLE7, "learning_rates": 1e-2},
    "table7-seed": {**TABLE7, "seed": 1, "trials": 2},
    "news-headers": {
        **FENG,
        "dataset": news_without_headers,
        "labels": "size=random",
        "loss": "log",
        "trials": 3,
    },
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
        check = CHECKS[name]
        if callable(check["dataset"]):
            check = {**check, "dataset": check["dataset"](arguments.data)}
        found = papers.sweep(**check, data=arguments.data, out=RESULTS / "work" / name)
        rows = found.table[["dataset", "model", "labels", "loss", "mean", "std", "trials"]]
        with FileLock(RESULTS / "work" / "results.lock"):
            write_csv(pd.concat([read_checks(), rows.assign(check=name)]), CHECKED)
    print(read_checks())


if __name__ == "__main__":
    main()
