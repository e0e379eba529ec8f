"""Why cells are far from the published figures: in short for the manual, and with the reruns."""

import numpy as np
import pandas as pd
from far_cells import CHECKS, read_checks
from table4_readings import READINGS

from ruleout.papers import _tables
from ruleout.papers._experiments import CELL, FENG_BEST

# The first query that a far cell matches gives its cause.
CAUSES = {
    "dataset in ('yeast', 'dermatology', 'control')": (
        "Small tables",
        "They have 37 to 149 test rows, and the paper gives no splits. With true labels, logistic "
        "regression scores 55.6 on our splits of Yeast, and 97.3 on those of Dermatology.",
    ),
    "dataset == '20news'": (
        "20 Newsgroups",
        "Our tf-idf reads whole posts. Without their headers, linear `log` is within a point of "
        "the published best. The paper doesn't say how it made its features.",
    ),
    "labels == 'set2'": (
        "Table 4, set 2",
        "The published set may not be the matrix that the paper describes. Its `forward` on "
        "Fashion has the same mean and deviation for sets 1 and 2, with both models, and the "
        "authors' code has no generator for biased labels. No matrix that we tried comes near.",
    ),
    "table.str.startswith('gao') and loss in ('ga', 'nn') and mean < published_mean": (
        "`ga` and `nn` in Gao and Zhang's tables",
        "We count the labels' shares, as these losses are defined. With equal shares, Table 1's "
        "far cells come within 0.4 points of the published ones. In Table 4, equal shares put "
        "`ga` 10 to 50 points above the published figures, so its cause there isn't traced.",
    ),
    "table == 'gao2021-table4'": (
        "Table 4, sets 1 and 3",
        "The matrices aren't published, and the draw moves a cell by many points. In one trial "
        "on Fashion where all classes share one split of the wrong classes, set 3's `forward` and "
        "`l-w` come within 4 points of the published figures. No reading matches set 1.",
    ),
    "table == 'feng2020-table6' and loss in ('ga', 'nn', 'free', 'pc') and mean < published_mean": (
        "Decomposed losses in Table 6",
        "They overfit at our one grid point. At size 1, the paper's full grid closes half to three "
        "quarters of the gap. The rest, 1.9 to 3.4 points, isn't traced.",
    ),
    "table == 'feng2020-table6' and loss == 'ga'": (
        "`ga after` in Table 6",
        "Ours is higher. The paper's is within 0.05 of its `ga before` at every size, as if both "
        "were one run.",
    ),
    "table == 'feng2020-table7' and loss == 'exp' and mean < published_mean": (
        "`exp` in Table 7",
        "A run can stall. At size 4, two trials of three stay near 80, and one breaks away to 85.5 "
        "after 130 epochs. Neither more decay nor a higher rate frees them.",
    ),
    "table == 'feng2020-table7' and loss in ('mse', 'gce', 'ga', 'nn', 'pc') "
    "and mean < published_mean": (
        "Baselines in Table 7",
        "They overfit at our one learning rate: at size 1, `gce` peaks at 71 in epoch 8 and ends "
        "at 17, with or without bfloat16. At rate 0.00001 it gets 63, and `pc` too is within a "
        "point of the paper; `mse` is then 10 above it, `nn` 4 below and `ga` 10 below. So these "
        "cells are no fair measure of those losses.",
    ),
    "trials > 0": ("Others", "Not traced."),
}


def with_bests(done):
    """The cells that have a published figure. In the main tables, those are each row's best."""
    main = done[done["table"] == "feng2020-main"]
    main = main.loc[main.groupby(["dataset", "model"])["mean"].idxmax()]
    best = [FENG_BEST[place] for place in zip(main["dataset"], main["model"], strict=True)]
    main = main.assign(published_mean=np.array(best), published_std=0.0)
    return pd.concat([done.dropna(subset="published_mean"), main], ignore_index=True)


def far_by_cause(done):
    """Each cause's name, its text, and its cells."""
    left = with_bests(done).loc[_tables.is_far]
    for query, (name, cause) in CAUSES.items():
        if len(found := left.query(query)):
            yield name, cause, found
            left = left.drop(found.index)


def causes(done):
    """The manual's section, from the cells of all tables that ran in full."""
    rows = [[name, len(cells), cause] for name, cause, cells in far_by_cause(done)]
    return [
        "## Why some cells differ",
        _tables.markdown(["where", "far cells", "cause"], rows),
        "`benchmarks/results/papers/reruns.md` lists those cells, and the reruns behind a cause.",
    ]


def reruns(done):
    """The parts of reruns.md."""
    parts = [
        "# Cells far from the published figures",
        "`benchmarks/papers_page.py` makes this page.",
    ]
    rows = [
        [name, " ".join(row[CELL]).strip(), f"{row['mean'] - row['published_mean']:+.1f}"]
        for name, _, cells in far_by_cause(done)
        for _, row in cells.iterrows()
    ]
    cells = _tables.markdown(["cause", "cell", "ours less the published"], rows)
    return [*parts, *checks(done), *readings(done), "## The cells", cells]


def checks(done):
    """Cells beside their reruns with one thing changed."""
    place = ["dataset", "model", "labels", "loss"]
    cells = with_bests(done).query("decompose != 'after'")
    found = read_checks().merge(cells, on=place, suffixes=("_changed", ""))
    rows = [
        [
            " ".join(row[place]),
            CHECKS[row["check"]][0],
            *(f"{row[name]:.2f}" for name in ("mean", "mean_changed", "published_mean")),
        ]
        for _, row in found.iterrows()
    ]
    return [
        "## Reruns",
        "From `python benchmarks/far_cells.py`, each with one thing changed. Settings are still "
        "picked on validation rows, and no rerun replaces a cell.",
        _tables.markdown(["cell", "change", "the cell", "with the change", "published"], rows),
    ]


def readings(done):
    """Table 4 under other readings of the paper, above the published figures."""
    ours = pd.read_csv(READINGS)
    theirs = done.query(
        "dataset == 'fashion-mnist' and model == 'linear' and labels in @ours.labels"
    )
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
        "## Other readings of Table 4",
        "From `python benchmarks/table4_readings.py` (Fashion, linear, 1 trial). Each class's "
        "wrong classes are split into groups on their *own*, as in our cells; by one order that is "
        "*shared*, so that some classes are hardly ever ruled out; or by one *rotated* from class "
        "to class, so that all are ruled out equally often.",
        _tables.markdown(["labels", "split", *losses], rows),
    ]
