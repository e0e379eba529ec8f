"""Figures where labels are wrong, come from rules, or weren't drawn at random."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import ruleout
from ruleout._labels.information import expected_information
from ruleout._metrics.sampling import has_covariate_shift
from ruleout._planning import Curve
from ruleout.errors import InputError, RuleOutWarning

K = 6


def world(n=4000, seed=0):
    """Calibrated probabilities, and classes drawn from them."""
    rng = np.random.default_rng(seed)
    p = special.softmax(6 * rng.normal(size=(n, K)), axis=1)
    truth = (rng.random((n, 1)) > p.cumsum(axis=1)).sum(axis=1).clip(max=K - 1)
    return p, truth, np.mean(p.argmax(axis=1) == truth), rng


def not_labels(truth, wrong, rng):
    others = (truth + rng.integers(1, K, len(truth))) % K
    return ruleout.labels(np.where(rng.random(len(truth)) < wrong, truth, others))


@pytest.mark.parametrize("wrong", [0, 0.02, 0.05])
def test_wrong_labels_are_estimated_and_corrected_for(wrong):
    p, truth, accuracy, rng = world(12_000)
    y = not_labels(truth, wrong, rng)
    found, plain = (ruleout.estimate_accuracy(y, one) for one in (p, p.argmax(axis=1)))
    assert found.label_errors == pytest.approx(wrong, abs=0.01)
    assert found.value == pytest.approx(
        accuracy, abs=0.05
    )  # Uncorrected, it misses by 0.1 or more.
    assert found.low == pytest.approx(plain.low)
    assert found.high > accuracy
    assert (plain.high < accuracy, plain.label_errors) == (wrong > 0, None)
    assert ("wrong labels" in str(found)) == (wrong > 0)
    precision = ruleout.estimate_classes(y, p).precision
    real = pd.Series(p.argmax(axis=1) == truth).groupby(p.argmax(axis=1)).mean()
    assert ((precision.low <= real) & (real <= precision.high)).all()
    assert precision.value.mean() == pytest.approx(real.mean(), abs=0.05)
    worse = np.where(np.arange(len(p)) % 3, p.argmax(axis=1), 0)
    gap = ruleout.estimate_difference(y, p, worse)
    assert gap.value == pytest.approx(accuracy - np.mean(worse == truth), abs=0.05)


@given(st.floats(0.001, 0.1), st.integers(0, 10**6))
def test_a_known_share_gives_the_formulas_figure(share, seed):
    p, truth, _, rng = world(300, seed)
    y, predictions = not_labels(truth, share, rng), p.argmax(axis=1)
    hits, chance = y.mask[np.arange(300), predictions].mean(), (1 - share) / (K - 1)
    found = ruleout.estimate_accuracy(y, predictions, label_errors=share)
    assert found.value == pytest.approx(np.clip((chance - hits) / (chance - share), 0, 1))


def test_with_no_label_errors_probabilities_change_nothing():
    p, truth, _, rng = world()
    y = not_labels(truth, 0.02, rng)
    found, plain = (ruleout.estimate_accuracy(y, x, label_errors=0) for x in (p, p.argmax(axis=1)))
    assert (found.value, found.low, found.high) == (plain.value, plain.low, plain.high)
    with pytest.raises(InputError, match="sum to 1"):
        ruleout.estimate_accuracy(y, p[:, :-1])


def test_votes_of_rules_give_agreement_and_trusted_labels_give_accuracy():
    p, truth, _, _ = world()
    predictions = p.argmax(axis=1)
    votes = np.where((p > 0.9) & (np.arange(len(p)) % 2 == 0)[:, None], np.arange(K), -1)
    found = ruleout.estimate_accuracy(ruleout.labels(votes=votes), p)
    assert (found.basis, found.value, found.low, found.high) == ("agreement", None, 0, 1)
    assert found.agreement == 1
    assert ruleout.estimate_classes(ruleout.labels(votes=votes), p).recall.value.isna().all()
    checked = np.where(np.arange(len(p)) < 500, truth, None)
    found = ruleout.estimate_accuracy(ruleout.labels(votes=votes, is_=checked), predictions)
    assert (found.basis, found.value) == ("truth", np.mean((predictions == truth)[:500]))


@pytest.mark.parametrize("rate", [0.01, 0.4])
def test_votes_alone_give_agreement_however_good_they_seem(rate):
    p, truth, _, rng = world(1000)
    votes = (truth[:, None] + (rng.random((1000, 3)) < rate) * rng.integers(1, K, (1000, 3))) % K
    found = ruleout.estimate_accuracy(ruleout.labels(votes=votes), p)
    assert found.basis == "agreement"
    assert found.agreement == pytest.approx(np.mean(votes == p.argmax(axis=1)[:, None]))


def test_the_rank_test_sees_that_look_alikes_are_never_ruled_out():
    p, truth, accuracy, rng = world(1000)
    lots = rng.random(p.shape) * (p < np.sort(p)[:, [-2]]) * (np.arange(K) != truth[:, None])
    found = ruleout.estimate_accuracy(ruleout.labels(lots.argmax(axis=1)), p, "auto")
    assert (found.basis, "look" in found.notes[0]) == ("bounds", True)
    assert found.low <= accuracy <= found.high


def test_labelled_rows_that_differ_are_noticed_and_a_random_sample_is_not():
    alarms = 0
    for seed in range(40):
        p, _, _, rng = world(600, seed)
        x = rng.normal(size=(600, 5))
        alarms += has_covariate_shift(x, p, rng.random(600) < 0.3)
    assert alarms <= 1
    assert has_covariate_shift(x, p, p.max(axis=1) > 0.8)
    assert has_covariate_shift(x, p, x[:, 2] + rng.normal(size=600) > 0)


def test_a_fit_says_which_rows_its_figure_is_about():
    x = np.random.default_rng(0).normal(size=(600, 2))
    y = ruleout.labels(is_=np.where(np.abs(x[:, 0]) > 0.5, np.where(x[:, 0] > 0, "a", "b"), None))
    with pytest.warns(RuleOutWarning, match="labelled rows differ"):
        model = ruleout.RuleOutClassifier("linear", holdout=0.3).fit(x, y)
    assert str(model.estimate_).startswith("On rows like the labelled ones")
    assert "labelled rows differ" in ruleout.evaluate(model, x + 0.01, y).estimate.notes[0]


def test_what_a_label_tells():
    assert expected_information(np.full((5, 1), 0.2)) == pytest.approx(
        {"not": 0.05, "answer": 0.2, "true": 0.8}
    )


def test_a_curve_goes_on_as_it_began():
    counts = np.array([100.0, 200, 400, 800, 1600])
    accuracies = 0.1 + 0.8 / (1 + 150 / counts)
    curve = Curve(counts[:-1], accuracies[:-1], 0.1, 0.02, 2.5)
    assert curve.at(1600)[0] == pytest.approx(accuracies[-1], abs=0.025)
    assert curve.count_for(accuracies[2], 1e5) == pytest.approx(400, rel=0.2)
    assert curve.count_for(0.999, 1e5) is None


def test_two_good_voters_disagreements_are_not_the_models_mistakes():
    _, truth, _, rng = world(600)
    votes = (truth[:, None] + (rng.random((600, 2)) < 0.08) * rng.integers(1, K, (600, 2))) % K
    found = ruleout.estimate_accuracy(ruleout.labels(votes=votes), 0.94 * np.eye(K)[truth] + 0.01)
    assert found.high == pytest.approx(1, abs=0.005)
    assert found.value is None or found.value > 0.98


def test_a_share_that_the_labels_refute_is_named():
    p, truth, accuracy, rng = world(500)
    found = ruleout.estimate_accuracy(not_labels(truth, 0, rng), p, label_errors=0.1)
    assert "--label-errors" in found.notes[0]
    assert found.low <= accuracy <= found.high


def test_votes_of_rules_get_no_plan():
    x = np.random.default_rng(0).normal(size=(400, 2))
    with pytest.raises(InputError, match="come from rules"):
        ruleout.plan(x, ruleout.labels(votes=np.where(x > 1, [0, 1], -1)[:, ::-1]), model="linear")
