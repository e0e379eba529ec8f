"""Gao and Zhang's Table 4 on Fashion, linear, under other readings of what the paper leaves open.

    python benchmarks/table4_readings.py [--data DIR]

The paper splits each class's nine wrong classes into three groups, and doesn't give the split.
Nor does it say whether `ga` takes the labels' shares as counted or as equal. A split that
`table4_readings.csv` already holds is skipped.
"""

import argparse
from unittest.mock import patch

import numpy as np
import pandas as pd
from far_cells import equal_shares
from papers_run import RESULTS

from ruleout import papers
from ruleout._labels.selection import GAO_SHARES, selection_matrix
from ruleout.papers._results import write_csv

READINGS = RESULTS / "table4_readings.csv"
LOSSES = {
    **{name: name for name in ("forward", "l-w", "ga")},
    "ga, equal shares": equal_shares("ga")["ga"],
}


def shared(name, n_classes, seed):
    """One order of the classes serves every row, so some are hardly ever ruled out."""
    order = np.random.default_rng(seed).permutation(n_classes)
    matrix = np.zeros((n_classes, n_classes))
    for true in range(n_classes):
        matrix[true, order[order != true]] = np.repeat(GAO_SHARES[name], 3) / 3
    return matrix


def rotated(name, n_classes, seed):
    """Each row is the one above, moved by a class, so all are ruled out equally often."""
    first = selection_matrix(name, n_classes, seed)[0]
    return np.array([np.roll(first, true) for true in range(n_classes)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    data = parser.parse_args().data
    table = pd.read_csv(READINGS) if READINGS.exists() else None
    for name, split in {"own": selection_matrix, "shared": shared, "rotated": rotated}.items():
        if table is not None and name in set(table["split"]):
            continue
        with patch("ruleout._labels.simulation.selection_matrix", split):
            found = papers.sweep(
                "fashion-mnist", LOSSES, labels=list(GAO_SHARES), trials=1, data=data
            )
        table = pd.concat([table, found.table[["labels", "loss", "mean"]].assign(split=name)])
        write_csv(table, READINGS)
    print(table.pivot(index=["split", "labels"], columns="loss", values="mean"))


if __name__ == "__main__":
    main()
