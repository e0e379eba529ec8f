"""Make docs/paper-results.md from the results that the other scripts here left.

python benchmarks/papers_page.py
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from papers_causes import causes, reruns
from papers_claims import claims
from papers_run import RESULTS, SWEEPS, hours, read_trials, remaining

from ruleout.papers import _figures, _tables
from ruleout.papers._experiments import BOUNDS, CELL, TABLES
from ruleout.papers._results import grid_text, method_text, write_text
from ruleout.papers._trend import trend_text

PAGE = Path(__file__).parents[1] / "docs" / "paper-results.md"
PICTURES = PAGE.parent / "pictures"

INTRODUCTION = """# Results beside the papers

Both papers' tables, from [`ruleout reproduce`](reproduce.md)'s experiments on a CPU with seed 0.
All ruled-out labels are simulated from the data sets' true labels."""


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


def coverage(tables, trials):
    rows = []
    for name, table in tables.items():
        done = whole(table)
        near = (~_tables.is_far(done)).sum() if done["published_mean"].notna().any() else ""
        counts = [len(done), near, table["marked"].sum(), table["mean"].isna().sum()]
        rows.append([f"`{name}`", len(table), *counts])
    header = ["table", "cells", "run for all epochs", "of those, not bold", "short", "not run"]
    rounded = len(trials[trials["device"] == "cpu-bfloat16"].drop_duplicates(CELL))
    return [
        "## What has run",
        _tables.markdown(header, rows),
        left_to_run(),
        f"{_tables.LEGEND} A cell without a deviation or a range has one trial. † marks a short "
        "run or partial data. Such a cell shows that the method trains, and is no test of the "
        f"published figure. In {rounded} cells the products with the first layer were in "
        "bfloat16, to save time; `benchmarks/results/papers/trials.csv` tells which.",
    ]


def left_to_run():
    """The cells that are left, and their cost at the speed that was measured."""
    total = networks = 0
    for experiment in (remaining(sweep, RESULTS) for sweep in SWEEPS.values()):
        if (cost := hours(experiment)) is None:
            networks += len(experiment.cells)
        else:
            total += cost
    return (
        "`python benchmarks/papers_run.py` runs every cell that is left, with one trial, and goes "
        "on where it stopped. `--list` shows each sweep and its cost. At "
        f"[the speed below](#speed), the linear and MLP cells need about {total:.0f} hours of one "
        f"core. The {networks} cells on CIFAR-10 come last. They need [a GPU](scale.md#gpus), and "
        "haven't been timed on one. `python benchmarks/papers_page.py` then makes this page anew."
    )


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
    return parts + pictures(experiment, table)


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
        "The rest of the command's time is start-up, Adam, gathering each batch's rows, and the "
        "losses. Their gradients come from autograd, so that each loss is written once and your "
        "own trains the same way.",
    ]


def main():
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args()
    trials = read_trials(RESULTS)
    tables = {name: table_of(experiment, trials) for name, experiment in TABLES.items()}
    done = whole(pd.concat(tables.values(), ignore_index=True))
    write_text("\n\n".join(reruns(done)) + "\n", RESULTS / "reruns.md")
    parts = [INTRODUCTION, *claims(done), *causes(done), *coverage(tables, trials)]
    for name, table in tables.items():
        parts += section(TABLES[name], table)
    write_text("\n\n".join([*parts, *bounds(), *speed()]) + "\n", PAGE)


if __name__ == "__main__":
    main()
