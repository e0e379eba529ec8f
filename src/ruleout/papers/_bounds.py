"""The papers' bounds on the estimation error, and the experiment that sets them beside a risk."""

import math
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ruleout._messages import check_count, check_number, shown
from ruleout.errors import InputError
from ruleout.papers._experiments import Experiment
from ruleout.papers._results import Results, heading, markdown

# The gradient of 2 − 2 p_y at the logits is at most 2 √2 p_y (1 − p_y) long.
_MAE_LIPSCHITZ = math.sqrt(2) / 2
_MAE_MAX = 2.0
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
        raise InputError(f"The size must be 'random' or from 1 to {k - 1}, not {shown(size)}.")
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


def summarize_bounds(experiment: Experiment, curves: pd.DataFrame) -> Results:
    """The mean risks beside the bounds, which take the largest norms of a data set's runs."""
    place, norms = ["dataset", "rows", "size"], ["classes", "weight_norm", "input_norm"]
    curves["size"] = curves["labels"].str.removeprefix("size=").astype(int)
    curves["test_risk"] = curves["test_mae"]
    curves = curves[[*place, "trial", "epoch", "test_risk", "test_accuracy", *norms]]
    trials = curves[curves["epoch"] == experiment.epochs].reset_index(drop=True)
    table = trials.groupby(place, sort=False, as_index=False).agg(
        test_risk=("test_risk", "mean"),
        test_risk_std=("test_risk", "std"),
        test_accuracy=("test_accuracy", "mean"),
        trials=("trial", "size"),
    )
    table = table.join(trials.groupby("dataset")[norms].max(), on="dataset")
    table[_BOUNDS] = [_both_bounds(row) for row in table.itertuples()]
    table = table.round(4)
    columns = [*place, "test_risk", "test_accuracy", *_BOUNDS]
    rows = table[columns].round(2).astype(object).where(table.notna(), "").to_numpy()
    text = (
        f"{heading(experiment)} Fewer rows also mean fewer steps, so a small data set needs more "
        f"epochs.\n\n{markdown(columns, rows)}\n\n{bounds_text(table)}\n"
    )
    return Results(table, trials, curves, pd.DataFrame(), text)


def _both_bounds(row: Any) -> tuple[float, float]:
    if not np.isfinite(c := row.weight_norm * row.input_norm):
        return np.nan, np.nan  # A run that diverged belongs to no bounded class.
    gao = gao2021_bound(row.rows, row.classes, complexity=c) if row.size == 1 else np.nan
    return feng2020_bound(row.rows, row.classes, row.size, complexity=c), gao


def bounds_text(table: pd.DataFrame) -> str:
    """How loose the table's bounds are, and what they mean."""
    ratio = table[_BOUNDS].min().min() / _MAE_MAX
    verdict = "they guarantee nothing at these sizes" if ratio >= 1 else "not all of them are empty"
    return (
        f"The `mae` risk lies between 0 and {_MAE_MAX:g}. The smallest bound here is {ratio:,.0f} "
        f"times that range, so {verdict}. They fall as 1/√rows, and with the set size. Both hold "
        "with probability 0.95, over linear models whose weight norms are at most the largest that "
        "any run reached. Gao and Zhang's bound is on the complementary risk, with one label."
    )
