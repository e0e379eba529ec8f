import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ruleout import papers
from ruleout.errors import InputError
from ruleout.papers._bounds import _MAE_LIPSCHITZ

UNIT = {"complexity": 1, "lipschitz": 1, "loss_bound": 1}


def test_fengs_bound_by_hand():
    # K = 3, s = 1, n = 100: 4√2·3·2 · 3/10 = 10.18234, and (12 − 4 − 2) √(ln 80 / 200) = 0.88812.
    assert papers.feng2020_bound(100, 3, 1, **UNIT) == pytest.approx(11.07046, abs=1e-4)


def test_gaos_bound_by_hand():
    # 4·9/10 + √(2 ln 40 / 100)
    assert papers.gao2021_bound(100, 3, **UNIT) == pytest.approx(3.6 + 0.27162, abs=1e-4)


def test_random_sizes_share_the_rows():
    # Of three classes, half the sets have one and half have two.
    halves = [papers.feng2020_bound(50, 3, size, **UNIT) for size in (1, 2)]
    assert papers.feng2020_bound(100, 3, "random", **UNIT) == pytest.approx(sum(halves) / 2)


@given(st.integers(1, 10**7), st.integers(3, 2000), st.floats(0, 100))
def test_bounds_fall_with_rows_and_set_size(rows, k, c):
    one = papers.feng2020_bound(rows, k, 1, complexity=c)
    assert papers.feng2020_bound(4 * rows, k, 1, complexity=c) == pytest.approx(one / 2)
    assert papers.feng2020_bound(rows, k, 2, complexity=c) < one
    gao = papers.gao2021_bound(rows, k, complexity=c)
    assert papers.gao2021_bound(4 * rows, k, complexity=c) == pytest.approx(gao / 2)


def test_random_sizes_of_many_classes_stay_finite():
    assert math.isfinite(papers.feng2020_bound(1000, 1500, "random", complexity=1))


def test_the_default_lipschitz_constant_is_that_of_mae():
    z = (4 * torch.randn(20_000, 3, generator=torch.Generator().manual_seed(0))).requires_grad_()
    (gradient,) = torch.autograd.grad((2 - 2 * z.softmax(1)[:, 0]).sum(), z)
    assert 0.99 * _MAE_LIPSCHITZ < gradient.norm(dim=1).max() <= _MAE_LIPSCHITZ + 1e-6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": 0}, "rows"),
        ({"n_classes": 1}, "n_classes"),
        ({"size": 10}, "from 1 to 9"),
        ({"delta": 1}, "delta"),
        ({"complexity": math.nan}, "complexity"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        papers.feng2020_bound(**{"rows": 100, "n_classes": 10, "complexity": 1} | change)


def test_the_experiment_shows_the_trend_and_how_loose_the_bounds_are(small_folder, tmp_path):
    results = papers.reproduce(
        "bounds", data=small_folder, out=tmp_path, trials=2, epochs=12, learning_rates=0.1
    )
    table = results.table.set_index(["rows", "size"])
    assert list(table.index.levels[0]) == [20, 60, 180, 540]
    assert table.test_risk[540, 8] < table.test_risk[540, 1] < table.test_risk[20, 1] <= 2
    row = table.loc[540, 1]
    complexity = row.weight_norm * row.input_norm
    assert row.feng2020_bound == pytest.approx(
        papers.feng2020_bound(540, 10, complexity=complexity), rel=1e-3
    )
    assert 2 < row.input_norm**2 < 2 + 15 * (40 / 255) ** 2
    assert table.gao2021_bound.notna().sum() == 4
    assert "guarantee nothing" in (tmp_path / "table.md").read_text(encoding="utf-8")
    assert (tmp_path / "bounds.png").read_bytes().startswith(b"\x89PNG")
