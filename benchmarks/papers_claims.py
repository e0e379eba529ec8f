"""The papers' claims as comparisons between cells, for the top of docs/paper-results.md."""

import itertools

import pandas as pd
from papers_run import DECOMPOSED, SET_LOSSES

from ruleout.papers import _tables
from ruleout.papers._experiments import CELL

UNBIASED = ["mae", "mse", "gce", "phuber", "cce"]
DISCRIMINATIVE = ["l-w", "l-uw"]
HOLDS, PARTLY = 0.75, 0.5


def each(better, worse):
    return list(itertools.product(better, worse))


def steps(*descending):
    return list(itertools.pairwise(descending))


# Each claim has the cells that it is about, the field that it varies, and pairs of that field's
# values: the first of a pair should score higher.
FENG, GAO = "table.str.startswith('feng')", "table.str.startswith('gao')"
CLAIMS = {
    "EXP and LOG beat the unbiased risks": (FENG, "loss", each(["exp", "log"], UNBIASED)),
    "Bounded losses beat the unbounded CCE": (FENG, "loss", each(UNBIASED[:-1], ["cce"])),
    "Whole sets beat decomposition": (
        f"{FENG} and labels != 'size=1'",
        "loss",
        each(SET_LOSSES, DECOMPOSED),
    ),
    "Accuracy rises with set size": (FENG, "labels", steps(*(f"size={8 - s}" for s in range(8)))),
    "L-W and L-UW beat PC, GA and NN": (GAO, "loss", each(DISCRIMINATIVE, ["pc", "ga", "nn"])),
    "L-W and L-UW beat Forward": (GAO, "loss", each(DISCRIMINATIVE, ["forward"])),
    "The weight helps: L-W beats L-UW": (GAO, "loss", steps("l-w", "l-uw")),
    "Accuracy falls with bias": (GAO, "labels", steps("uniform", "set3", "set2", "set1")),
}


def gaps(cells, field, pairs):
    """A row for each two cells that differ in the field alone: how far the first one leads."""
    varied = {"loss", "decompose"} if field == "loss" else {field}
    both = cells.merge(cells, on=[name for name in CELL if name not in varied])
    both = both.merge(pd.DataFrame(pairs, columns=[f"{field}_x", f"{field}_y"]))
    return pd.DataFrame(
        {name: both[f"{name}_x"] - both[f"{name}_y"] for name in ("mean", "published_mean")}
    )


def verdict(share):
    return "yes" if share >= HOLDS else "partly" if share >= PARTLY else "**no**"


def counted(outcomes):
    return f"{outcomes.sum()} of {len(outcomes)}"


def claims(cells):
    """The section, from the cells of all tables that ran in full."""
    rows = []
    for claim, (about, field, pairs) in CLAIMS.items():
        found = gaps(cells.query(about), field, pairs)
        ours, theirs = found["mean"] > 0, found["published_mean"].dropna() > 0
        lead = f"{found['mean'].median():+.1f}"
        rows.append([claim, verdict(ours.mean()), counted(ours), lead, counted(theirs)])
    set2 = cells.query("labels == 'set2'")
    near, gap = ~_tables.is_far(set2), (set2["mean"] - set2["published_mean"]).median()
    claim = "Table 4's set 2 can be matched"
    rows.append([claim, verdict(near.mean()), counted(near), f"{gap:+.1f}", ""])
    return [
        "## What holds",
        _tables.markdown(["claim", "holds", "our runs", "median lead", "as published"], rows),
        "A claim is counted over the pairs of our cells that differ in just what it is about, such "
        "as the loss, or one step of set size. A tie counts against it. It holds if it wins "
        f"{HOLDS:.0%} of them, and partly from {PARTLY:.0%}. The last column counts those of the "
        "same pairs whose figures are published. Many cells have one trial, so a lead under a "
        "point may be chance. The last row counts cells near the published figure.",
    ]
