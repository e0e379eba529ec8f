"""The papers' bounds on the estimation error."""

import math
from numbers import Integral

from ruleout._messages import check_count, check_number, shown
from ruleout.errors import InputError

# The gradient of 2 − 2 p_y at the logits is at most 2 √2 p_y (1 − p_y) long.
_MAE_LIPSCHITZ = math.sqrt(2) / 2
MAE_MOST = 2.0


def feng2020_bound(
    rows: int,
    n_classes: int,
    size: int | str = 1,
    *,
    complexity: float,
    lipschitz: float = _MAE_LIPSCHITZ,
    loss_bound: float = MAE_MOST,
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
    _check(
        rows, n_classes, delta, complexity=complexity, lipschitz=lipschitz, loss_bound=loss_bound
    )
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
    loss_bound: float = MAE_MOST,
    delta: float = 0.05,
) -> float:
    """Theorem 1 of Gao and Zhang: the same for the complementary risk, with one label a row.

    4 K² ρ C/√n + M √(2 log(2/δ) / n). The arguments are those of `feng2020_bound`.
    """
    _check(
        rows, n_classes, delta, complexity=complexity, lipschitz=lipschitz, loss_bound=loss_bound
    )
    capacity = 4 * n_classes**2 * lipschitz * complexity
    return (capacity + loss_bound * math.sqrt(2 * math.log(2 / delta))) / math.sqrt(rows)


def _check(rows: object, n_classes: object, delta: object, **constants: object) -> None:
    check_count("rows", rows)
    check_count("n_classes", n_classes, 2)
    check_number("delta", delta, "between 0 and 1", lambda value: 0 < value < 1)
    for name, value in constants.items():
        check_number(name, value, "a finite number from 0", lambda value: value >= 0)
