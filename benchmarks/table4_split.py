"""Gao and Zhang's Table 4 under another reading of its matrices: all classes share one split.

    python benchmarks/table4_split.py [--data DIR]

ruleout splits each class's nine wrong classes into three groups by itself. Here one random order
of the classes serves every row, so some classes are hardly ever ruled out.
"""

import argparse
from unittest.mock import patch

import numpy as np
from papers_run import RESULTS

from ruleout import papers
from ruleout._labels.selection import GAO_SHARES


def shared_split(name, n_classes, seed):
    order = np.random.default_rng(seed).permutation(n_classes)
    matrix = np.zeros((n_classes, n_classes))
    for true in range(n_classes):
        matrix[true, order[order != true]] = np.repeat(GAO_SHARES[name], 3) / 3
    return matrix


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="a folder with the data sets; by default they download")
    cells = {"dataset": "fashion-mnist", "model": "linear", "loss": ["forward", "ga", "l-w"]}
    with patch("ruleout._labels.simulation.selection_matrix", shared_split):
        found = papers.reproduce("gao2021-table4", **cells, trials=2, data=parser.parse_args().data)
    found.table.to_csv(RESULTS / "table4_split.csv", index=False)
    print(found)


if __name__ == "__main__":
    main()
