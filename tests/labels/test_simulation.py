from collections import Counter
from itertools import combinations
from math import comb

import numpy as np
import pytest
from scipy import stats

import ruleout
from ruleout.errors import InputError

K, N = 4, 20_000
TRUTH = np.arange(N) % K


def assert_sets_follow(y, size_chances):
    """Each set of wrong classes is as frequent as its size's chance, shared out evenly, says."""
    seen = Counter(
        (true, tuple(np.flatnonzero(row))) for true, row in zip(TRUTH, np.asarray(y), strict=True)
    )
    expected = {
        (true, subset): N / K * chance / comb(K - 1, size)
        for true in range(K)
        for size, chance in size_chances.items()
        for subset in combinations(sorted(set(range(K)) - {true}), size)
    }
    assert set(seen) == set(expected)
    assert stats.chisquare([seen[key] for key in expected], list(expected.values())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("size", "selection", "size_chances"),
    [
        (1, "uniform", {1: 1}),
        (2, "uniform", {2: 1}),
        ("random", "uniform", {1: 4 / 14, 2: 6 / 14, 3: 4 / 14}),
        (1, "propose", {1: 3 / 4, 3: 1 / 4}),
        ("random", "propose", {1: 6 / 14, 2: 6 / 14, 3: 2 / 14}),
        ("random", "propose-no", {0: 1 / 2, 1: 3 / 14, 2: 3 / 14, 3: 1 / 14}),
    ],
)
def test_each_process_has_its_distribution(size, selection, size_chances):
    assert_sets_follow(ruleout.simulate(TRUTH, size, selection), size_chances)


def test_a_matrix_is_followed_even_where_labels_are_wrong():
    q = np.array([[0.1, 0.6, 0.2, 0.1], [0.5, 0, 0.5, 0], [0, 0, 0, 1], [0.25] * 4])
    mask = np.asarray(ruleout.simulate(TRUTH, selection=q))
    found = np.array([mask[true == TRUTH].mean(axis=0) for true in range(K)])
    np.testing.assert_allclose(found, q, atol=0.025)
    assert (found[q == 0] == 0).all()


@pytest.mark.parametrize(
    ("name", "shares"),
    [("set1", [0.01, 0.24, 0.75]), ("set2", [0.10, 0.24, 0.66]), ("set3", [0.25, 0.30, 0.45])],
)
def test_gaos_sets(name, shares):
    q = ruleout.selection_matrix(name, random_state=3)
    assert (q.diagonal() == 0).all()
    np.testing.assert_allclose(np.sort(q)[:, 1:], np.tile(np.repeat(shares, 3) / 3, (10, 1)))
    truth = np.arange(50_000) % 10
    mask = np.asarray(ruleout.simulate(truth, selection=name, random_state=3))
    np.testing.assert_allclose([mask[truth == k].mean(axis=0) for k in range(10)], q, atol=0.025)


def test_the_seed_decides():
    first, again, other = (np.asarray(ruleout.simulate(TRUTH, random_state=s)) for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_labels_are_independent_of_a_truth_drawn_with_the_same_seed():
    truth = np.random.default_rng(0).integers(K, size=N)
    mask = np.asarray(ruleout.simulate(truth, random_state=0))
    found = [mask[truth == true].mean(axis=0) for true in range(K)]
    np.testing.assert_allclose(found, (1 - np.eye(K)) / 3, atol=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 4}, "from 1 to 3"),
        ({"selection": "set1"}, "defined for 10 classes"),
        ({"selection": "unifrom"}, "Did you mean 'uniform'"),
        ({"selection": np.ones((4, 4))}, "sum to 1"),
        ({"selection": np.eye(3)}, r"need \(4, 4\)"),
    ],
)
def test_bad_options(arguments, message):
    with pytest.raises(InputError, match=message):
        ruleout.simulate(TRUTH, **arguments)
