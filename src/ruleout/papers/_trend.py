"""The experiment `bounds`: the measured risk of linear `mae` beside both papers' bounds."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ruleout.errors import InputError
from ruleout.papers._bounds import MAE_MOST, feng2020_bound, gao2021_bound
from ruleout.papers._dataset import Dataset, split
from ruleout.papers._experiments import Cell, Experiment, Settings
from ruleout.papers._loaders import load_dataset
from ruleout.papers._results import (
    PICKED_BY,
    Finished,
    Results,
    grid_text,
    pick,
    write_tables,
)
from ruleout.papers._runs import Run, label_process
from ruleout.papers._sweep import open_store, plan, stored, train_missing
from ruleout.papers._tables import markdown
from ruleout.papers._workers import workers

_FRACTIONS = (27, 9, 3, 1)
_PLACE = ["dataset", "rows", "size"]


def run_trend(experiment: Experiment, settings: Settings) -> Results:
    """Train on growing shares of the rows, for each set size that the classes allow."""
    store = open_store(settings)
    curves: list[pd.DataFrame] = []
    with workers(settings) as pool:
        for name in dict.fromkeys(cell.dataset for cell in experiment.cells):
            data = load_dataset(name, settings.data)
            for wanted in _plans(experiment, data, settings.seed):
                runs = list(itertools.chain(*wanted.values()))
                train_missing(runs, data, {}, store, pool, settings.verbose)
                curves += _picked(stored(wanted, store), data, experiment.protocol.pick_by)
    by_epoch = pd.concat(curves, ignore_index=True)
    trials = by_epoch[by_epoch["epoch"] == experiment.protocol.epochs].reset_index(drop=True)
    table = _table(trials)
    results = Results(table, trials, by_epoch, pd.DataFrame(), _text(experiment, table))
    if settings.out is not None:
        from ruleout.papers._figures import draw_trend

        write_tables(results, Path(settings.out))
        draw_trend(table, Path(settings.out, "bounds.png"))
    return results


def _size(cell: Cell) -> int:
    return int(label_process(cell.labels)[0])


def _plans(
    experiment: Experiment, data: Dataset, seed: int
) -> Iterator[dict[tuple[Cell, int], list[Run]]]:
    k = len(data.classes)
    cells = tuple(c for c in experiment.cells if c.dataset == data.name and _size(c) < k)
    if not cells:
        raise InputError(f"{data.name} has {k} classes, so its sets must be smaller than {k}.")
    whole = plan(replace(experiment, cells=cells), data, seed, {})
    available = len(split(data, 0).train.y)
    for rows in sorted({max(1, available // fraction) for fraction in _FRACTIONS}):
        yield {
            key: [replace(run, rows=rows, extras=("test_mae", "weight_norm")) for run in runs]
            for key, runs in whole.items()
        }


def _picked(
    finished: Mapping[tuple[Cell, int], Sequence[Finished]], data: Dataset, pick_by: str
) -> Iterator[pd.DataFrame]:
    """Each trial's curves, with what the bounds need to know of the data."""
    longest: dict[int, float] = {}
    for (cell, trial), candidates in finished.items():
        (run, curves), _ = pick(candidates, 1, pick_by)
        if (seed := run.split_seed(data)) not in longest:
            x = split(data, seed).train.x
            x = x.reshape(len(x), -1)
            # The bias is a weight on an input that is always 1.
            longest[seed] = float(np.sqrt(np.einsum("ij,ij->i", x, x).max() + 1))
        yield pd.DataFrame(
            {
                "dataset": data.name,
                "rows": run.rows,
                "size": _size(cell),
                "trial": trial,
                "epoch": np.arange(1, run.epochs + 1),
                "test_risk": curves["test_mae"],
                "test_accuracy": 100 * curves["test_accuracy"],
                "classes": len(data.classes),
                "weight_norm": curves["weight_norm"],
                "input_norm": longest[seed],
            }
        )


def _table(trials: pd.DataFrame) -> pd.DataFrame:
    """One class of models, the smallest that holds every run, serves all of a data set's rows."""
    norms = trials.groupby("dataset")[["classes", "weight_norm", "input_norm"]].max()
    table = (
        trials.groupby(_PLACE, sort=False, as_index=False)
        .agg(
            test_risk=("test_risk", "mean"),
            test_risk_std=("test_risk", "std"),
            test_accuracy=("test_accuracy", "mean"),
            trials=("trial", "size"),
        )
        .join(norms, on="dataset")
    )
    bounds = []
    row: Any
    for row in table.itertuples():
        c = row.weight_norm * row.input_norm
        feng = gao = np.nan
        if np.isfinite(c):  # A run that diverged belongs to no bounded class.
            feng = feng2020_bound(row.rows, row.classes, row.size, complexity=c)
            gao = gao2021_bound(row.rows, row.classes, complexity=c) if row.size == 1 else np.nan
        bounds.append((feng, gao))
    table[["feng2020_bound", "gao2021_bound"]] = bounds
    return table.round(4)


def _text(experiment: Experiment, table: pd.DataFrame) -> str:
    protocol = experiment.protocol
    return (
        f"# {experiment.title}\n\n"
        f"Means of {protocol.trials} trial(s), after {protocol.epochs} epoch(s) at "
        f"{grid_text(protocol)}. Any choice is made by {PICKED_BY[protocol.pick_by]}. "
        "Fewer rows also mean fewer steps, so a small data set needs more epochs.\n\n"
        f"{trend_text(table)}\n"
    )


def trend_text(table: pd.DataFrame) -> str:
    """The table, and how loose its bounds are."""
    cells: Any = table.itertuples()
    rows = [
        [
            row.dataset,
            f"{row.rows:,}",
            row.size,
            f"{row.test_risk:.3f}",
            f"{row.test_accuracy:.2f}",
            *("" if np.isnan(b) else f"{b:,.0f}" for b in (row.feng2020_bound, row.gao2021_bound)),
        ]
        for row in cells
    ]
    header = ["data set", "rows", "set size", "test risk", "test accuracy (%)"]
    least = table[["feng2020_bound", "gao2021_bound"]].min().min()
    verdict = (
        "so they guarantee nothing at these sizes"
        if least >= MAE_MOST
        else "so not all of them are empty"
    )
    return (
        f"{markdown([*header, 'Feng bound', 'Gao bound'], rows)}\n\n"
        f"The `mae` risk lies between 0 and {MAE_MOST:g}, so no model can be further than that "
        f"from the best one. The smallest bound here is {least / MAE_MOST:,.0f} times that whole "
        f"range, {verdict}. What they predict is the trend: an error that falls as 1/√rows, and "
        "with the set size. Both hold with probability 0.95, over linear models whose weight norms "
        "are at most the largest that any run reached. Gao and Zhang's bound is on the "
        "complementary risk, and covers one label only."
    )
