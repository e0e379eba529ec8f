"""The parts of docs/paper-results.md that say why cells are far from the published figures."""

import numpy as np
import pandas as pd
from far_cells import CHECKS, read_checks
from table4_readings import READINGS

from ruleout.papers import _tables
from ruleout.papers._experiments import CELL, FENG_BEST

# Why a cell is far from the published one. The first query that it matches gives its cause.
CAUSES = {
    "dataset == 'yeast'": (
        "Mostly the drawn test rows, of which there are 149. With true labels, scikit-learn's "
        "logistic regression scores 55.6 on our five splits, and from 55.6 to 61.7 on ten such "
        "sets of five."
    ),
    "dataset == 'dermatology'": (
        "The gap is less than one of the 37 test rows. With true labels, logistic regression "
        "scores 97.3 on our splits too."
    ),
    "dataset == 'control'": (
        "Ours is higher, by two of the 60 test rows, and our trials vary by as much. The paper "
        "gives neither its splits nor its scaling."
    ),
    "table == 'gao2021-table4' and least - 2 <= published_mean <= most + 2": (
        "The drawn matrix: the published figure is within 2 points of the range of our trials."
    ),
    "table == 'gao2021-table4' and loss == 'ga' and mean < published_mean": (
        "The labels' shares. Ours are counted, as `ga` is defined, and under a biased matrix they "
        "are uneven. With equal shares, or with a matrix that rules out every class equally often, "
        "`ga` rises by 30 points on set 3, past the published figure: see the readings below. The "
        "paper gives neither its matrices nor its shares."
    ),
    "table == 'gao2021-table4'": (
        "The kind of matrix, which the paper doesn't publish. It moves these cells by more than "
        "our trials' range: see the readings below. A shared split comes near the published set 3. "
        "No reading comes near the published set 2, so that gap is traced only in part."
    ),
    "table == 'feng2020-table6' and loss in ('ga', 'nn', 'free', 'pc') and mean < published_mean": (
        "These losses overfit at our one grid point: at size 1 they peak 4 to 6 points above where "
        "they end. The paper's full grid closes half to three quarters of the gap there, as the "
        "reruns below show. The rest, 1.9 to 3.4 points, isn't traced: equal shares don't help, "
        "and we have one trial to the paper's five."
    ),
    "table == 'feng2020-table6' and loss == 'ga'": (
        "Ours is higher. The paper's `ga after` is within 0.05 of its `ga before` at every size, "
        "as if both were one run. Ours differ, since a batch after the shuffle holds more labels."
    ),
    "table == 'feng2020-table6' and loss == 'phuber'": (
        "Ours is higher, from one trial. The published row's deviations reach 4 points."
    ),
    "table == 'feng2020-table7' and loss == 'exp' and labels == 'size=4'": (
        "The run stalls near 80, and neither more weight decay nor a higher rate frees it. Of two "
        "other trials, one stays there too (79.6), and one breaks away after about 130 epochs and "
        "reaches 85.5. Why all five of the paper's got past that level isn't traced; each of them "
        "picked among 36 grid points."
    ),
    "dataset == '20news'": (
        "The features. Our tf-idf reads whole posts, and without their headers the cell falls to "
        "within a point of the published one. The paper doesn't say how it made its features."
    ),
    "table == 'gao2021-table1' and loss in ('ga', 'nn')": (
        "The labels' shares. Ours are counted, as these losses are defined. With equal shares, "
        "each of these cells comes within 0.4 points of the published one: see the reruns below."
    ),
    "trials > 0": "Not traced.",
}


def causes(done):
    """Of the cells that ran in full, the far ones by cause, and the checks that tested a cause."""
    if len(done) and done["table"].iloc[0] == "feng2020-main":
        done = done.loc[done.groupby(["dataset", "model"], sort=False)["mean"].idxmax()]
        best = [FENG_BEST[place] for place in zip(done["dataset"], done["model"], strict=True)]
        done = done.assign(published_mean=np.array(best), published_std=0.0)
    left, lines = done[_tables.is_far(done)], []
    for query, cause in CAUSES.items():
        if len(found := left.query(query)):
            names = [
                f"{' '.join(row[CELL]).strip()} ({row['mean'] - row['published_mean']:+.1f})"
                for _, row in found.iterrows()
            ]
            lines.append(f"- {cause} Cells: {'; '.join(names)}.")
            left = left.drop(found.index)
    if not lines:
        return []
    return ["Why cells are far from the published figure:", "\n".join(lines), *checks(done)]


def checks(done):
    """Cells beside their reruns with one thing changed."""
    place = ["dataset", "model", "labels", "loss"]
    cells = done[done["decompose"] != "after"]
    found = read_checks().merge(cells, on=place, suffixes=("_changed", ""))
    rows = [
        [
            " ".join(row[place]),
            CHECKS[row["check"]][0],
            *(f"{row[name]:.2f}" for name in ("mean", "mean_changed", "published_mean")),
        ]
        for _, row in found.iterrows()
    ]
    if not rows:
        return []
    return [
        "Reruns from `python benchmarks/far_cells.py`, each with one thing changed. Settings are "
        "still picked on validation rows, and no rerun replaces a cell.",
        _tables.markdown(["cell", "change", "as above", "with the change", "published"], rows),
    ]


def readings(table):
    """Table 4 under other readings of the paper, above the published figures."""
    ours = pd.read_csv(READINGS)
    theirs = table.query("dataset == 'fashion-mnist' and model == 'linear'")
    theirs = theirs.assign(mean=theirs["published_mean"], split="published")
    losses = list(ours["loss"].unique())
    wide = pd.concat([ours, theirs]).pivot(index=["labels", "split"], columns="loss", values="mean")
    rows = [
        [
            labels,
            split,
            *("" if pd.isna(x) else f"{x:.1f}" for x in wide.loc[labels, split][losses]),
        ]
        for labels in ours["labels"].unique()
        for split in [*ours["split"].unique(), "published"]
    ]
    return [
        "Other readings of the paper, from `python benchmarks/table4_readings.py` (Fashion, "
        "linear, 1 trial). Each class's wrong classes are split into groups on their *own*, as "
        "above; by one order that is *shared*, so that some classes are hardly ever ruled out; or "
        "by one *rotated* from class to class, so that all are ruled out equally often.",
        _tables.markdown(["labels", "split", *losses], rows),
    ]
