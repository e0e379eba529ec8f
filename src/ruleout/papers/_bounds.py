"""The papers' bounds on the estimation error, and the experiment that sets them beside a risk."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ruleout._messages import check_count, check_number, shown
from ruleout.errors import InputError
from ruleout.papers._dataset import Dataset, split
from ruleout.papers._experiments import Cell, Experiment, Settings
from ruleout.papers._loaders import load_dataset
from ruleout.papers._results import Finished, Results, markdown, pick, protocol_text, write_tables
from ruleout.papers._runs import Run, Store, label_process
from ruleout.papers._sweep import plan, train
from ruleout.papers._workers import workers

# The gradient of 2 − 2 p_y at the logits is at most 2 √2 p_y (1 − p_y) long.
_MAE_LIPSCHITZ = math.sqrt(2) / 2
_MAE_MAX = 2.0
# The experiment trains on the rows divided by each of these.
_FRACTIONS = (27, 9, 3, 1)
_BOUNDS = ["feng2020_bound", "gao2021_bound"]


def feng2020_bound(
    rows: int,
    n_classes: int,
    size: int | str = 1,
    *,
    complexity: float,
    lipschitz: float = _MAE_LIPSCHITZ,
    loss_bound: float = _MAE_MAX,
    delta: float = 0.05,
) -> float:
    """Theorem 4 of Feng et al.: how far the unbiased risk's minimiser can be above the least risk.

    Σ_s P(s) [4√2 ρ K(K−1)/s · K·C/√n_s + (4K − 4s − 2) M √(log(2(K−1)/δ) / (2 n_s))]

    Args:
        rows: Training rows, n. Those with sets of size s count as n_s = n P(s).
        n_classes: K.
        size: The size of every set, or "random" for P(s) = C(K, s) / (2^K − 2).
        complexity: C, such that one output's Rademacher complexity is at most C/√n. For a linear
            model it is the largest weight norm times the largest input norm.
        lipschitz: The base loss's Lipschitz constant ρ; by default that of `mae`.
        loss_bound: Its largest value M; by default that of `mae`.
        delta: The bound holds with probability 1 − δ.
    """
    _check(rows, n_classes, delta, complexity, lipschitz, loss_bound)
    k = int(n_classes)
    if size == "random":
        subsets = 2**k - 2
        shares = {s: math.comb(k, s) / subsets for s in range(1, k)}
    elif isinstance(size, Integral) and 1 <= int(size) < k:
        shares = {int(size): 1.0}
    else:
        raise InputError(
            f"The size must be 'random' or a whole number from 1 to {k - 1}, not {shown(size)}."
        )
    capacity = 4 * math.sqrt(2) * lipschitz * k * (k - 1) * k * complexity
    chance = loss_bound * math.sqrt(math.log(2 * (k - 1) / delta) / 2)
    return sum(
        math.sqrt(share / rows) * (capacity / s + (4 * k - 4 * s - 2) * chance)
        for s, share in shares.items()
    )


def gao2021_bound(
    rows: int,
    n_classes: int,
    *,
    complexity: float,
    lipschitz: float = _MAE_LIPSCHITZ,
    loss_bound: float = _MAE_MAX,
    delta: float = 0.05,
) -> float:
    """Theorem 1 of Gao and Zhang: the same for the complementary risk, with one label a row.

    4 K² ρ C/√n + M √(2 log(2/δ) / n). The arguments are those of `feng2020_bound`.
    """
    _check(rows, n_classes, delta, complexity, lipschitz, loss_bound)
    capacity = 4 * n_classes**2 * lipschitz * complexity
    return (capacity + loss_bound * math.sqrt(2 * math.log(2 / delta))) / math.sqrt(rows)


def _check(rows: object, n_classes: object, delta: object, *constants: object) -> None:
    check_count("rows", rows)
    check_count("n_classes", n_classes, 2)
    check_number("delta", delta, "between 0 and 1", lambda value: 0 < value < 1)
    for name, value in zip(("complexity", "lipschitz", "loss_bound"), constants, strict=True):
        check_number(name, value, "a finite number from 0", lambda value: value >= 0)


def run_bounds(experiment: Experiment, settings: Settings) -> Results:
    """Train on growing shares of the rows, for each set size that the classes allow."""
    store = Store(settings.out)
    curves: list[pd.DataFrame] = []
    with workers(settings) as pool:
        for name in dict.fromkeys(cell.dataset for cell in experiment.cells):
            data = load_dataset(name, settings.data)
            for wanted in _plans(experiment, data, settings.seed):
                finished = train(wanted, data, {}, store, pool, settings.verbose)
                curves += _picked(finished, data, experiment.protocol.pick_by)
    by_epoch = pd.concat(curves, ignore_index=True)
    trials = by_epoch[by_epoch["epoch"] == experiment.protocol.epochs].reset_index(drop=True)
    table = _table(trials)
    results = Results(table, trials, by_epoch, pd.DataFrame(), _text(experiment, table))
    if settings.out is not None:
        from ruleout.papers._figures import draw_bounds

        write_tables(results, Path(settings.out))
        draw_bounds(table, Path(settings.out, "bounds.png"))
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
    input_norms: dict[int, float] = {}
    for (cell, trial), candidates in finished.items():
        (run, curves), _ = pick(candidates, 1, pick_by)
        if (seed := run.split_seed(data)) not in input_norms:
            x = split(data, seed).train.x.reshape(-1, data.x[0].size)
            # The bias is a weight on an input that is always 1.
            input_norms[seed] = float(np.sqrt(np.einsum("ij,ij->i", x, x).max() + 1))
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
                "input_norm": input_norms[seed],
            }
        )


def _table(trials: pd.DataFrame) -> pd.DataFrame:
    """The mean risks and the bounds. The bounds take the largest norms of a data set's runs."""
    norms = trials.groupby("dataset")[["classes", "weight_norm", "input_norm"]].max()
    table = trials.groupby(["dataset", "rows", "size"], sort=False, as_index=False).agg(
        test_risk=("test_risk", "mean"),
        test_risk_std=("test_risk", "std"),
        test_accuracy=("test_accuracy", "mean"),
        trials=("trial", "size"),
    )
    table = table.join(norms, on="dataset")
    bounds = []
    row: Any
    for row in table.itertuples():
        c = row.weight_norm * row.input_norm
        feng = gao = np.nan
        if np.isfinite(c):  # A run that diverged belongs to no bounded class.
            feng = feng2020_bound(row.rows, row.classes, row.size, complexity=c)
            gao = gao2021_bound(row.rows, row.classes, complexity=c) if row.size == 1 else np.nan
        bounds.append((feng, gao))
    table[_BOUNDS] = bounds
    return table.round(4)


def _text(experiment: Experiment, table: pd.DataFrame) -> str:
    columns = ["dataset", "rows", "size", "test_risk", "test_accuracy", *_BOUNDS]
    rows = table[columns].round(2).astype(object).where(table.notna(), "").to_numpy()
    return (
        f"# {experiment.title}\n\n{protocol_text(experiment.protocol)} "
        "Fewer rows also mean fewer steps, so a small data set needs more epochs.\n\n"
        f"{markdown(columns, rows)}\n\n{bounds_text(table)}\n"
    )


def bounds_text(table: pd.DataFrame) -> str:
    """How loose the table's bounds are, and what they mean."""
    ratio = table[_BOUNDS].min().min() / _MAE_MAX
    verdict = "they guarantee nothing at these sizes" if ratio >= 1 else "not all of them are empty"
    return (
        f"The `mae` risk lies between 0 and {_MAE_MAX:g}. The smallest bound here is {ratio:,.0f} "
        f"times that range, so {verdict}. They predict the trend: an error that falls as 1/√rows, "
        "and with the set size. Both hold with probability 0.95, over linear models whose weight "
        "norms are at most the largest that any run reached. Gao and Zhang's bound is on the "
        "complementary risk, with one label."
    )
