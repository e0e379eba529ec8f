"""Make docs/paper-results.md from the results that the other scripts here left.

python benchmarks/papers_page.py
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from papers_run import RESULTS, read_trials
from table4_readings import READINGS

from ruleout.papers import _figures, _tables
from ruleout.papers._experiments import BOUNDS, CELL, FENG_BEST, TABLES
from ruleout.papers._results import grid_text, method_text, write_text
from ruleout.papers._trend import trend_text

PAGE = Path(__file__).parents[1] / "docs" / "paper-results.md"
PICTURES = PAGE.parent / "pictures"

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
    "table == 'gao2021-table4' and loss == 'ga'": (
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
        "These losses overfit at our one grid point. At size 1 they peak 4 to 6 points above where "
        "they end, and picking among the rates 1e-5 and 1e-4 and the decays 1e-5, 0.01 and 0.1 "
        "closes over half of the gap: `ga` 49.4, `nn` 53.2, `free` 53.9, `pc` 51.8. The rest isn't "
        "traced; the paper searched 36 points, and has five trials."
    ),
    "table == 'feng2020-table6' and loss == 'ga'": (
        "Ours is higher. The paper's `ga after` is within 0.05 of its `ga before` at every size, "
        "as if both were one run. Ours differ, since a batch after the shuffle holds more labels."
    ),
    "table == 'feng2020-table6' and loss == 'phuber'": (
        "Ours is higher, from one trial. The published row's deviations reach 4 points."
    ),
    "dataset == '20news'": (
        "Ours is higher. Probably the features, though this isn't confirmed: the paper gives no "
        "settings for its tf-idf, and ours reads whole posts, with their headers."
    ),
    "table == 'gao2021-table1' and model == 'linear' and loss == 'ga'": (
        "Not traced. `ga` is lower than published on all three data sets, and varies by 2 points "
        "between trials here. The paper doesn't give its form of the ascent step."
    ),
    "trials > 0": "Not traced.",
}

INTRODUCTION = f"""# Results beside the papers

[`ruleout reproduce`](reproduce.md) runs these experiments. `python benchmarks/papers_run.py` ran
the cells here, on a CPU with seed 0, and `python benchmarks/papers_page.py` makes this page from
`benchmarks/results/papers`. All ruled-out labels are simulated from the data sets' true labels.

{_tables.LEGEND} † marks a short run or partial data. Such a cell shows that the method trains,
and is no test of the published figure."""


def table_of(experiment, trials):
    """A row a cell, from the trials of its longest runs."""
    trials = trials[trials["epochs"] == trials.groupby(CELL)["epochs"].transform("max")]
    ours = trials.groupby(CELL, as_index=False).agg(
        mean=("accuracy", "mean"),
        std=("accuracy", "std"),
        trials=("accuracy", "size"),
        least=("accuracy", "min"),
        most=("accuracy", "max"),
        by_ruled_out=("accuracy_by_ruled_out", "mean"),
        **{name: (name, "first") for name in ("epochs", "grid", "note")},
    )
    table = _tables.beside_published(experiment, ours.round(2).assign(picked_by="truth"))
    return table.assign(marked=table["note"].fillna("") != "")


def whole(table):
    """The cells that ran for the paper's epochs, on all of the data."""
    return table[table["mean"].notna() & ~table["marked"]]


def coverage(tables):
    rows = []
    for name, table in tables.items():
        done = whole(table)
        near = (~_tables.is_far(done)).sum() if done["published_mean"].notna().any() else ""
        counts = [len(done), near, table["marked"].sum(), table["mean"].isna().sum()]
        rows.append([f"`{name}`", len(table), *counts])
    header = ["table", "cells", "run in full", "of those, not bold", "short", "not run"]
    return _tables.markdown(header, rows)


def section(experiment, table):
    parts = [f"## {experiment.title}"]
    if table["mean"].isna().all():
        return [*parts, "Not run."]
    parts.append(method_text(table, experiment.protocol))
    biased = experiment.table == "gao2021-table4"
    if biased:
        parts.append(
            "Each trial draws its own selection matrix. With several trials, a cell gives the "
            "mean, and then the range from the worst trial to the best."
        )
    methods = _tables.methods(table)
    ran = methods.isin(methods[table["mean"].notna()])
    # Of the main tables, a row that wasn't run shows in the list of best figures.
    begun = table.groupby(["dataset", "model"])["mean"].transform("count") > 0
    shown = table[ran & (begun | table["published_mean"].notna())]
    parts.append(_tables.comparison(shown, spread=biased))
    if not ran.all():
        parts.append(f"Not run: {', '.join(f'`{name}`' for name in methods[~ran].unique())}.")
    if experiment.table == "feng2020-main":
        parts += ["Of the main paper, only each row's best figure is at hand:"]
        parts.append(_tables.best_text(table))
    if len(wins := _tables.wins(whole(table), experiment.proposed)):
        parts.append("Wins/losses over the cells run in full; in brackets, the paper's on those:")
        parts.append(_tables.wins_text(wins))
    if experiment.table == "gao2021-table1" and len(done := whole(table)):
        change = done["by_ruled_out"] - done["mean"]
        parts.append(
            f"Picking the epoch by ruled-out labels instead changes these {len(done)} cells by "
            f"{change.mean():+.2f} points on average, from {change.min():+.2f} to "
            f"{change.max():+.2f}."
        )
    parts += far_cells(table) + (readings(table) if biased else [])
    return parts + pictures(experiment, table)


def far_cells(table):
    done = whole(table)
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
    return ["Why cells are far from the published figure:", "\n".join(lines)] if lines else []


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


def pictures(experiment, table):
    curves = pd.read_parquet(RESULTS / "curves.parquet").merge(whole(table)[[*CELL, "epochs"]])
    return [
        f"![{plot.name}: {plot.measure.replace('_', ' ')} by epoch](pictures/{plot.name}.png)"
        for plot in experiment.plots
        if _figures.draw(curves, table, plot, PICTURES / f"{plot.name}.png")
    ]


def bounds():
    if not (RESULTS / "bounds.csv").exists():
        return ["## Error bounds", "Not run."]
    table, protocol = pd.read_csv(RESULTS / "bounds.csv"), BOUNDS.protocol
    _figures.draw_trend(table, PICTURES / "bounds.png")
    return [
        "## Error bounds",
        f"`ruleout reproduce bounds`: linear `mae`, means of {protocol.trials} trials after "
        f"{protocol.epochs} epochs at {grid_text(protocol)}. Fewer rows also mean fewer steps.",
        trend_text(table),
        "![Test risk and the bounds, by rows](pictures/bounds.png)",
    ]


def speed():
    if not (RESULTS / "speed.json").exists():
        return ["## Speed", "Not measured."]
    record = json.loads((RESULTS / "speed.json").read_text())
    rows = [
        [
            name,
            case["epochs"],
            *(f"{case[f'{what}_seconds']:,.0f}" for what in ("command", "plain", "products")),
            f"{case['speedup']:.2f}×",
            f"{case['target']:g}×, {'met' if case['met'] else 'missed'}",
            f"{case['limit']:.1f}×",
            case["peak_gb"],
        ]
        for name, case in record["cases"].items()
    ]
    header = ["", "epochs", "command (s)", "plain loop (s)", "products (s)", "speed-up", "target"]
    return [
        "## Speed",
        f"`python benchmarks/sweep_speed.py`: Fashion-MNIST at batch 256, in {record['clock']} on "
        f"{record['threads']} thread(s) of an {record['processor']}, torch {record['torch']}. The "
        "command is timed whole, with its start-up and figures. The plain loop (DataLoader, Adam) "
        "is timed over four epochs and multiplied, without its start-up. The limit is the "
        "speed-up if nothing but the first layer's matrix products took time.",
        _tables.markdown([*header, "limit", "peak (GB)"], rows),
    ]


def main():
    trials = read_trials(RESULTS)
    tables = {name: table_of(experiment, trials) for name, experiment in TABLES.items()}
    parts = [INTRODUCTION, coverage(tables)]
    for name, table in tables.items():
        parts += section(TABLES[name], table)
    write_text("\n\n".join([*parts, *bounds(), *speed()]) + "\n", PAGE)


if __name__ == "__main__":
    main()
