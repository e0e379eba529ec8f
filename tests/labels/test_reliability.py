"""Labellers' error rates, against rates that were planted and evidence worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import ruleout
from ruleout._labels.evidence import Evidence
from ruleout._labels.reliability import _Likelihood, learn_labellers
from ruleout._labels.trust import with_trust


def votes_of(truth, rates, k, rng):
    wrong = rng.random((len(truth), len(rates))) < rates
    return (truth[:, None] + wrong * rng.integers(1, k, wrong.shape)) % k


def rates_of(y):
    return learn_labellers(Evidence(y), y).table().set_index("labeller")


@pytest.mark.parametrize(
    ("arguments", "against"),
    [
        ({"is_": ["a"]}, [0, *[np.log(0.1 / 0.9 / 3)] * 3]),
        ({"not_": ["a"]}, [np.log(0.1 / 0.9 * 3), 0, 0, 0]),
        ({"one_of": [["a", "b"]]}, [0, 0, *[np.log(0.1 / 0.9)] * 2]),
        ({"suggested": ["a"], "answer": ["yes"]}, [0, *[np.log(0.1 / 0.9)] * 3]),
        ({"rejected": ["a"]}, [np.log(0.1 / 0.9), 0, 0, 0]),
        ({"counts": [[2, 1, 0, 0]]}, np.log(1 / 27) * np.array([0, 1, 2, 2])),
    ],
)
def test_the_evidence_of_a_known_rate(arguments, against):
    y = with_trust(ruleout.labels(**arguments, classes=list("abcd")), 0.1)
    logs = Evidence(y).logs()[:, 0]
    np.testing.assert_allclose(logs - logs.max(), against, atol=1e-5)


def test_agreement_alone_finds_the_rates_and_the_intervals_hold_them():
    rng, rates, held = np.random.default_rng(0), np.array([0.02, 0.1, 0.2, 0.45, 1.0]), []
    for _ in range(10):
        truth = rng.integers(4, size=500)
        votes = votes_of(truth, rates, 4, rng)
        found = rates_of(ruleout.labels(votes=votes)).sort_index()
        np.testing.assert_allclose(
            found["error_rate"], (votes != truth[:, None]).mean(0), atol=0.04
        )
        held += list((found["low"] <= rates) & (rates <= found["high"]))[:4]
    assert np.mean(held) >= 0.85


def test_odd_labellers_get_sensible_figures():
    rng = np.random.default_rng(1)
    truth = rng.integers(3, size=300)
    votes = pd.DataFrame(votes_of(truth, [0.1] * 3, 3, rng), columns=list("abc"))
    votes = votes.assign(once=[truth[0]] + [-1] * 299, stuck=1, silent=-1)
    votes.iloc[5] = -1
    y = ruleout.labels(votes=votes)
    found = learn_labellers(Evidence(y), y)
    table, weights = (
        found.table().set_index("labeller"),
        dict(zip(found.names, found.weights, strict=True)),
    )
    assert y.source[5] == "none"
    assert "silent" not in table.index
    assert table.high["once"] - table.low["once"] > 3 * (table.high["a"] - table.low["a"])
    assert weights["stuck"] < 0.01
    assert table.error_rate["stuck"] == pytest.approx(np.mean(truth != 1), abs=0.03)


def test_a_rule_counts_as_much_as_its_firing_is_rare():
    votes = np.full((100, 3), -1)
    votes[:60, 0], votes[50:60, 1], votes[55:80, 2] = 0, 1, 2
    y = ruleout.labels(votes=votes)
    np.testing.assert_allclose(learn_labellers(Evidence(y), y).weights, -np.log([0.6, 0.1, 0.25]))
    assert set(y.source) == {"vote", "none"}


def test_a_habit_of_mixing_two_classes_up_is_learned():
    rng = np.random.default_rng(2)
    truth = rng.integers(4, size=600)
    votes = np.c_[votes_of(truth, [0.2] * 2, 4, rng), np.array([1, 0, 2, 3])[truth]]
    y = ruleout.labels(votes=votes)
    alone = ruleout.labels(is_=[0], by=["2"], classes=range(4))
    assert Evidence(alone, None, learn_labellers(Evidence(y), y)).logs().argmax() == 1


@given(st.integers(0, 10**6))
def test_the_gradient_is_that_of_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    y = ruleout.labels(
        rng.integers(4, size=30),
        suggested=rng.integers(4, size=30),
        answer=rng.random(30) < 0.5,
        by=rng.integers(3, size=30),
        item=rng.integers(12, size=30),
        n_items=12,
        classes=range(4),
    )
    z = rng.normal(size=(4, 6)).astype(np.float32)
    model = _Likelihood(Evidence(y), y, np.ones(12, bool), np.arange(6), z)
    x = rng.normal(size=len(model.names) + 2) / 2
    ahead, behind = (optimize.approx_fprime(x, lambda x: model._at(x)[0], h) for h in (0.01, -0.01))
    np.testing.assert_allclose(model._at(x)[1], (ahead + behind) / 2, atol=0.01)


def test_votes_in_python_may_rule_out_list_and_abstain():
    y = ruleout.labels(votes=[[0, "!1"], [[0, 2], None], [-1, "!2"], [-1, -1]])
    assert y.classes.tolist() == [0, 1, 2]
    assert y.mask.astype(int).tolist() == [[0, 1, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert y.source.tolist() == ["true", "shortlist", "vote", "none"]


def test_one_who_is_always_wrong_between_two_classes():
    rng = np.random.default_rng(3)
    votes = votes_of(rng.integers(2, size=400), [0.1, 0.2, 1], 2, rng)
    found = rates_of(ruleout.labels(votes=votes))["error_rate"].sort_index()
    np.testing.assert_allclose(found, [0.1, 0.2, 1], atol=0.05)


def test_python_reads_negations_and_abstentions_as_files_do():
    y = ruleout.labels(is_=["cat", "dog", "!cat"], votes=[["Abstain"], ["NA"], [-1]])
    assert (y.classes.tolist(), y.mask[2].tolist()) == (["cat", "dog"], [True, False])
    assert ruleout.labels(is_=["!a", "b"]).classes.tolist() == ["!a", "b"]
