"""The papers' claims as comparisons between cells, for the top of docs/paper-results.md."""

import itertools

import pandas as pd
from papers_run import DECOMPOSED, SET_LOSSES

from ruleout.papers import _tables
from ruleout.papers._experiments import CELL

UNBIASED = ["mae", "mse", "gce", "phuber", "cce"]
DISCRIMINATIVE = ["l-w", "l-uw"]
MODELS = ["linear", "mlp"]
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
    ).set_index(both["model"])


def verdict(share):
    return "yes" if share >= HOLDS else "partly" if share >= PARTLY else "**no**"


def counted(outcomes):
    return f"{outcomes.sum()} of {len(outcomes)}"


def judged(outcomes):
    """A verdict and its count, for each model."""
    by_model = (outcomes[outcomes.index == model] for model in MODELS)
    return [f"{verdict(won.mean())}, {counted(won)}" if len(won) else "not run" for won in by_model]


def claims(cells):
    """The section, from the cells of all tables that ran in full."""
    rows = []
    for claim, (about, field, pairs) in CLAIMS.items():
        found = gaps(cells.query(about), field, pairs)
        lead, theirs = f"{found['mean'].median():+.1f}", found["published_mean"].dropna() > 0
        rows.append([claim, *judged(found["mean"] > 0), lead, counted(theirs)])
    set2 = cells.query("labels == 'set2'").set_index("model")
    near, gap = ~_tables.is_far(set2), (set2["mean"] - set2["published_mean"]).median()
    claim = "Table 4's set 2 can be matched"
    rows.append([claim, *judged(near), f"{gap:+.1f}", ""])
    return [
        "## What holds",
        _tables.markdown(
            ["claim", "holds, linear", "holds, MLP", "median lead", "in the paper"], rows
        ),
        "A claim is counted over the pairs of our cells that differ in just what it is about, such "
        "as the loss, or one step of set size. Sets of one label have nothing to decompose, and "
        f"don't count there. A claim holds if it wins {HOLDS:.0%} of its pairs, and partly from "
        f"{PARTLY:.0%}; a tie counts against it. The last column counts the same pairs by their "
        "published figures, where there are any. The last row counts cells near those figures.",
        "Most cells have one trial, so a lead under a point may be chance. Feng et al. search 36 "
        "settings a cell, and we one to four, which hurts the losses that overfit. The MLP's "
        "verdicts in the first three rows rest on such cells: see *Baselines in Table 7* below.",
    ]
