"""Measure the default classifier against its targets, and put the table in docs/default.md.

    python benchmarks/default.py --data DIR [CASE ...] [--no-true] [--page]

Needs the `encoders` extra. Fits that `results/default.csv` already holds are skipped, so delete
their rows to measure again. A fit of under a minute gets three seeds. Exits 1 on a missed target.
"""

import argparse
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from default_cases import CASES, DATA
from scipy.optimize import linear_sum_assignment

import ruleout

RESULTS = Path(__file__).parent / "results" / "default.csv"
PAGE = Path(__file__).parents[1] / "docs" / "default.md"


def calibration_error(confidence, right):
    """The mean gap between confidence and accuracy, over ten equally full bins."""
    bins = np.array_split(np.argsort(confidence), 10)
    return np.mean([abs(confidence[rows].mean() - right[rows].mean()) for rows in bins])


def measure(x, y, x_test, truth_test, seed, *method):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        wall, cpu = time.perf_counter(), time.process_time()
        model = ruleout.RuleOutClassifier(*method, random_state=seed).fit(x, y)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    proba = model.predict_proba(x_test)
    predictions = model.classes_[proba.argmax(axis=1)]
    counts = pd.crosstab(predictions, truth_test).to_numpy()
    return {
        "accuracy": round(100 * np.mean(predictions == truth_test), 2),
        "renamed": round(100 * counts[linear_sum_assignment(-counts)].sum() / len(proba), 2),
        "calibration": round(100 * calibration_error(proba.max(1), predictions == truth_test), 2),
        "doubt": any("in doubt" in str(warning.message) for warning in caught),
        "seconds": round(wall, 1),
        "cpu_seconds": round(cpu, 1),
        "threads": torch.get_num_threads(),
        "selection": model.selection_,
        "chosen": model.summary_[-1],
    }


def results():
    return pd.read_csv(RESULTS) if RESULTS.exists() else pd.DataFrame(columns=["case", "seed"])


def run(name, data, labels, seed, folder, *method):
    """One fit's row, from the results if it is there."""
    if not len(known := results().query("case == @name and seed == @seed")):
        x, truth, x_test, truth_test = DATA[data](folder)
        found = measure(x, labels(x, truth, seed, folder), x_test, truth_test, seed, *method)
        known = pd.DataFrame([{"case": name, "seed": seed, **found}])
        known.to_csv(RESULTS, mode="a", header=not RESULTS.exists(), index=False)
        print(name, seed, found, flush=True)
    return known.iloc[0]


def true_labels(x, truth, seed, folder):
    return ruleout.labels(is_=truth)


def table():
    """The results as Markdown, and the cases that miss their target."""
    lines = [
        "| Work | Accuracy % | Seeds | Papers' method % | True labels % | Calibration "
        "| CPU seconds |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    found, missed = results(), []
    for name, case in CASES.items():
        rows, true = found[found.case == name], found[found.case == f"{case.data}, true labels"]
        paper = found[found.case == f"{name}, paper"].accuracy
        values = rows.renamed if case.renamed else rows.accuracy
        if not (values.mean() >= case.target and (rows.doubt.all() or not case.renamed)):
            missed.append(f"{name}: {values.mean():.2f} misses the target of {case.target:g}")
        cells = [
            case.title,
            f"{values.mean():.1f}" + (f" ± {values.std():.1f}" if len(rows) > 1 else ""),
            str(len(rows)),
            f"{paper.mean():.1f} (`{case.paper[1]}`, `{case.paper[0]}`)" if len(paper) else "",
            f"{true.accuracy.mean():.1f}" if len(true) else "not run",
            "" if case.renamed else f"{rows.calibration.mean():.1f}",
            f"{rows.cpu_seconds.mean():.0f}",
        ]
        lines += [f"| {' | '.join(cells)} |"] * bool(len(rows))
    return "\n".join(lines), missed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--data", type=Path, help="the folder of the data sets")
    parser.add_argument("--no-true", action="store_true", help="skip the fits on true labels")
    parser.add_argument("--page", action="store_true", help="only write the table")
    arguments = parser.parse_args()
    for name in [] if arguments.page else arguments.cases or CASES:
        case = CASES[name]
        first = run(name, case.data, case.labels, 0, arguments.data)
        if min(first.seconds, first.cpu_seconds) < 60:
            for seed in (1, 2):
                run(name, case.data, case.labels, seed, arguments.data)
        if case.paper:
            run(f"{name}, paper", case.data, case.labels, 0, arguments.data, *case.paper)
        if not arguments.no_true:
            run(f"{case.data}, true labels", case.data, true_labels, 0, arguments.data)
    text, missed = table()
    print(text, *missed, sep="\n")
    if arguments.page:
        PAGE.write_text(re.sub(r"(?m)^\| Work \|.*\n(\|.*\n)*", text + "\n", PAGE.read_text()))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
