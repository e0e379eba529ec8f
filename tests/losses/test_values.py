"""Each loss against its formula, worked with plain numbers."""

from itertools import combinations
from math import exp, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ruleout import losses

# With p = (1/2, 1/3, 1/6), σ(z_a − z_b) is p_a / (p_a + p_b), and σ(z_a) is p_a / (1 + p_a).
P = [1 / 2, 1 / 3, 1 / 6]
Z = torch.tensor([P], dtype=torch.float64).log()
Q = [[0, 0.8, 0.2], [0.5, 0, 0.5], [0.1, 0.9, 0]]
L_UW = log(exp(1 / 2) + exp(2 / 3) + exp(5 / 6)) - 2 / 3


def mask(*sets, k=3):
    return torch.tensor([[j in row for j in range(k)] for row in sets])


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("cce", {}, log(2) + log(6) - log(3)),
        ("mae", {}, 1 + 5 / 3 - 4 / 3),
        ("mse", {}, 1 - 2 * (1 / 2 + 1 / 6 - 1 / 3) + 14 / 36),
        ("gce", {}, (1 - 2**-0.7 - 6**-0.7 + 3**-0.7) / 0.7),
        ("gce", {"q": 1}, 2 / 3),
        ("phuber", {}, log(4)),
        ("phuber", {"tau": 4}, log(2) + (-4 / 6 + log(4) + 1) - log(3)),
        ("exp", {}, 4 * exp(-2 / 3)),
        ("log", {}, 4 * log(3 / 2)),
        ("l-uw", {}, L_UW),
        ("l-w", {}, (1 + 1 / 3) * L_UW),
        ("l-w", {"lam": 3}, 2 * L_UW),
        ("l-uw", {"base": "mae"}, 2 - 2 * exp(-L_UW)),
        ("forward", {}, log(3)),
        ("forward", {"Q": Q}, -log(0.8 / 2 + 0.9 / 6)),
        ("pc", {}, 2 * (2 / 5 + 2 / 3) - 3 + 2),
        ("ova", {}, (2 / 3 + 6 / 7) / 2 + 1 / 4),
        ("free", {}, log(2) + log(6) - log(3)),
        ("nn", {}, log(2) + log(6)),
        ("clpl", {}, (1 + log(12) / 2) ** 2),
        ("ga", {}, log(3)),
        ("scl-nl", {}, log(3 / 2)),
        ("scl-exp", {}, exp(1 / 3)),
        ("op", {}, log(11 / 3)),
        ("scarce", {}, log(3) + 2 / 3 * log(4 / 3) + log(4) / 3 + log(7)),
        ("cpe", {}, log(3)),
        ("likelihood", {}, log(3 / 2)),
        ("likelihood", {"Q": Q}, -log(0.55)),
    ],
)
def test_one_row_that_is_not_the_middle_class(name, options, expected):
    assert losses.get(name, **options)(Z, mask({1})).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cce", log(2)),
        ("exp", 2 * exp(-1 / 2)),
        ("clpl", (1 + log(2)) ** 2),
        ("log", 2 * log(2)),
        ("likelihood", log(2)),
        ("scl-nl", (log(3 / 2) + log(6 / 5)) / 2),
    ],
)
def test_a_set_of_two(name, expected):
    assert losses.get(name)(Z, mask({1, 2})).item() == pytest.approx(expected)


def test_several_draws_from_a_matrix_multiply():
    q = [[0, 0.5, 0.3, 0.2], [0.2, 0.1, 0.3, 0.4], [0.6, 0.2, 0, 0.2], [0.3, 0.3, 0.4, 0]]
    value = losses.get("likelihood", Q=q)(torch.zeros(1, 4), mask({1, 2}, k=4))
    assert value.item() == pytest.approx(-log((0.15 + 0.03 + 0 + 0.12) / 4))


def test_clpl_pushes_the_candidates_mean_up_and_each_ruled_out_class_down():
    z = torch.tensor([[2.0, -1.0, 0.5, -3.0], [4.0, 1.0, 2.0, 0.0]])
    first, second = 0.5**2 + 1.5**2 + 0, 0 + 2**2
    assert losses.get("clpl")(z, mask({2, 3}, {1}, k=4)).item() == (first + second) / 2


@pytest.mark.parametrize("true", range(3))
def test_under_a_matrix_the_free_risk_is_unbiased(true):
    """Ten rows whose labels have exactly the shares of the true class's row of Q."""
    labels = np.repeat(range(3), np.rint(10 * np.array(Q[true])).astype(int))
    value = losses.get("free", Q=Q)(Z.expand(10, 3), np.eye(3, dtype=bool)[labels])
    assert value.item() == pytest.approx(-log(P[true]))


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_batch_risks_follow_their_definition(seed, biased):
    rng = np.random.default_rng(seed)
    labels, shares = rng.integers(3 + seed % 2, size=12), rng.dirichlet([20] * 4)
    z = torch.tensor(rng.normal(size=(12, 4)) * seed / 3)
    cost, counts = -z.log_softmax(1).numpy(), np.bincount(labels, minlength=4)
    m = np.array([cost[labels == k].sum(axis=0) / max(counts[k], 1) for k in range(4)])
    r = shares @ m - 3 * shares * m.diagonal()
    q = None
    if biased:
        q = rng.dirichlet([1] * 4, size=4)
        r = shares @ (np.linalg.inv(q) * m)
    expected = {
        "free": r.sum(),
        "nn": r.clip(0).sum(),
        "ga": r.sum() if r.min() >= 0 else -np.minimum(counts * r, 0).sum(),
    }
    for name, value in expected.items():
        result = losses.get(name, shares=shares, Q=q)(z, np.eye(4, dtype=bool)[labels])
        assert result.item() == pytest.approx(value)


TRUE_LOSSES = {
    "cce": lambda p, y: -log(p[y]),
    "mae": lambda p, y: np.abs(p - np.eye(5)[y]).sum(),
    "mse": lambda p, y: ((p - np.eye(5)[y]) ** 2).sum(),
    "gce": lambda p, y: (1 - p[y] ** 0.7) / 0.7,
    "phuber": lambda p, y: -log(p[y]) if p[y] >= 0.1 else -10 * p[y] + log(10) + 1,
}


@pytest.mark.parametrize("name", TRUE_LOSSES)
@given(st.lists(st.floats(-5, 5), min_size=5, max_size=5), st.integers(0, 4), st.integers(1, 4))
def test_the_mean_over_every_set_is_the_true_loss(name, logits, true, size):
    z = torch.tensor([logits], dtype=torch.float64)
    sets = list(combinations(set(range(5)) - {true}, size))
    value = losses.get(name)(z.expand(len(sets), 5), mask(*sets, k=5))
    assert value.item() == pytest.approx(TRUE_LOSSES[name](z.softmax(1)[0].numpy(), true), abs=1e-9)


def test_a_base_loss_of_ones_own():
    hinge = torch.nn.MultiMarginLoss(reduction="none")
    each = [hinge(Z, torch.tensor([k])).item() for k in range(3)]
    value = losses.get("unbiased", base=hinge)(Z, mask({1}))
    assert value.item() == pytest.approx(each[0] + each[2] - each[1])


@pytest.mark.parametrize("q", [None, Q])
def test_cpe_predicts_the_nearest_row(q):
    rows = torch.tensor(q or (1 - np.eye(3)) / 2, dtype=torch.float64)
    expected = -(rows - torch.tensor(P, dtype=torch.float64)).abs().sum(1)
    torch.testing.assert_close(losses.get("cpe", Q=q).scores(Z)[0], expected)
