"""Labels that aren't uniform."""

import warnings

import numpy as np
import pytest
import torch

import ruleout
from ruleout import RuleOutClassifier
from ruleout._fit.transition import match_clusters_to_classes
from ruleout._labels.evidence import Evidence
from ruleout._labels.label_model import LabelModel
from ruleout._labels.uniformity import is_predictable
from ruleout._learners.objectives import objective_for
from ruleout._learners.protocol import Options, Problem
from ruleout.errors import InputError, RuleOutWarning

K, N = 4, 1000
TRUTH = np.arange(N) % K
X = 4 * np.eye(K)[TRUTH] + np.random.default_rng(0).normal(size=(N, K))


def rotations(row):
    return np.array([np.roll(row, by) for by in range(K)])


CLEAR = rotations([0, 0.65, 0.2, 0.15])
# Each class is never ruled out for two others, so the labels can't tell those three apart.
AMBIGUOUS = rotations([0, 1.0, 0, 0])


def fit(y, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuleOutWarning)
        model = RuleOutClassifier("linear", **options).fit(X, y)
    return model, np.mean(model.predict(X) == TRUTH), " ".join(str(w.message) for w in caught)


def test_a_given_matrix_undoes_the_bias():
    y = ruleout.simulate(TRUTH, selection=AMBIGUOUS)
    model, accuracy, said = fit(y, selection=AMBIGUOUS)
    assert (model.selection_, said) == ("given", "")
    assert accuracy > 0.97 > 0.6 > fit(y, selection="uniform")[1]


@pytest.mark.parametrize("wrong", [0, 0.03])
def test_auto_notices_the_bias_and_learns_the_matrix(wrong):
    q = (1 - wrong) * CLEAR + wrong * np.eye(K)
    model, accuracy, said = fit(ruleout.simulate(TRUTH, selection=q), holdout=0.2)
    assert "aren't uniform" in said
    assert "in doubt" not in said
    assert accuracy > 0.95
    np.testing.assert_allclose(model.selection_matrix_, q, atol=0.1)
    assert model.estimate_.basis == "bounds"


def test_names_in_doubt_get_a_warning_and_a_few_true_labels_settle_them():
    y = ruleout.simulate(TRUTH, selection=AMBIGUOUS)
    assert "A few true labels" in fit(y)[2]
    known = [true if row < 5 * K else None for row, true in enumerate(TRUTH)]
    _, accuracy, said = fit(ruleout.labels(np.asarray(y), is_=known))
    assert accuracy > 0.95
    assert "in doubt" not in said


def test_true_classes_given_as_ruled_out_get_a_hint():
    assert "(--is)" in fit(TRUTH)[2]
    assert "(--is)" not in fit(ruleout.simulate(TRUTH, selection=CLEAR))[2]


def test_among_tied_namings_the_one_that_a_plain_model_suggests_wins():
    p = np.eye(K)[TRUTH].T
    y, q = ruleout.simulate(TRUTH, selection=AMBIGUOUS), AMBIGUOUS
    for order in ([0, 1, 2, 3], [1, 2, 3, 0], [2, 3, 0, 1]):
        found, doubtful = match_clusters_to_classes(q, p, p[order], y.mask, np.zeros(K))
        assert (found.tolist(), doubtful) == (order, True)


@pytest.mark.parametrize("size", [1, 2, "random"])
def test_uniform_labels_raise_no_alarm_even_with_skewed_classes(size):
    rows = (TRUTH == 0) | (np.arange(N) < 200)
    for seed in range(30):
        assert not is_predictable(ruleout.simulate(TRUTH[rows], size, random_state=seed), X[rows])


def test_copied_rows_raise_no_alarm():
    rows = np.arange(400) % 80
    wide = np.random.default_rng(0).normal(size=(80, 200))
    model = RuleOutClassifier("linear").fit(wide[rows], ruleout.simulate(TRUTH[:80])[rows])
    assert model.selection_ == "uniform"


def test_answers_and_shortlists_are_never_taken_for_draws():
    suggested = np.where(np.arange(N) % 3, TRUTH, (TRUTH + 1) % K)
    y = ruleout.labels(suggested=suggested, answer=suggested == TRUTH)
    model, accuracy, said = fit(y, holdout=0.2)
    assert (model.estimate_.basis, said) == ("bounds", "")
    assert accuracy > 0.97
    with pytest.raises(InputError, match="not answers or shortlists"):
        fit(y, selection="learn")


def test_a_matrix_applies_to_drawn_labels_alone():
    y = ruleout.labels([1, None], suggested=[None, 1], answer=[None, "no"], classes=range(K))
    expected = [[1, 0, 0.15 / 0.65, 0.2 / 0.65], [1, 0, 1, 1]]
    np.testing.assert_allclose(
        Evidence(y, LabelModel("given", CLEAR)).likelihoods.T, expected, atol=1e-3
    )


def test_with_a_named_loss_auto_only_warns():
    model, _, said = fit(ruleout.simulate(TRUTH, selection=CLEAR), loss="log", epochs=2)
    assert model.selection_ == "unknown"
    assert "can only be bounded" in said


def test_a_loss_object_takes_the_matrix_as_its_name_does():
    y = ruleout.simulate(TRUTH, selection=AMBIGUOUS)
    named, built = (
        fit(y, selection=AMBIGUOUS, loss=loss, epochs=5)
        for loss in ("forward", ruleout.losses.get("forward"))
    )
    assert built[1] > 0.95
    np.testing.assert_array_equal(built[0].predict_proba(X), named[0].predict_proba(X))


def test_forward_applies_its_matrix_to_drawn_labels_alone():
    y = ruleout.labels([1, None], suggested=[None, 1], answer=[None, "no"], classes=range(K))
    problem = Problem(Evidence(y, LabelModel("given", CLEAR)), Options(loss="forward"))
    objective, _ = objective_for(problem, 1, torch.device("cpu"))
    p = np.array([0.4, 0.3, 0.2, 0.1])
    z = torch.tensor(np.log([p, p]).T[None], dtype=torch.float32)
    expected = -np.log([p @ CLEAR[:, 1], (1 - p[1]) / (K - 1)])
    for rows in ([0], [1], [0, 1]):
        found = objective(z[..., rows], torch.tensor(rows))
        assert float(found) == pytest.approx(expected[rows].mean(), abs=1e-5)


def test_more_biased_draws_give_a_better_matrix():
    q, rng = rotations([0, 0.5, 0.3, 0.2]), np.random.default_rng(0)
    draws = (rng.random((N, 4, 1)) > q.cumsum(axis=1)[TRUTH, None]).sum(axis=2)
    models = [fit(ruleout.labels(draws[:, :size].tolist()))[0] for size in (1, 4)]
    few, many = (np.abs(model.selection_matrix_ - q).mean() for model in models)
    assert many < few < 0.05
    assert np.mean(models[1].predict(X) == TRUTH) > 0.98


def test_confidence_is_near_accuracy_under_a_counted_matrix(monkeypatch):
    """The classes overlap, so about seven predictions in ten can be right."""
    no_better = np.full((K, K), 1 / K), False, False
    monkeypatch.setattr("ruleout._fit.transition.search_matrix", lambda *_: no_better)
    rng = np.random.default_rng(0)
    truth = rng.integers(K, size=6000)
    x = 1.5 * np.eye(K)[truth] + rng.normal(size=(6000, K))
    matrix = np.array([np.roll([0, 0.45, 0.3, 0.25], shift) for shift in range(K)])
    y = ruleout.simulate(truth[:3000], 1, matrix, 0)
    p = RuleOutClassifier("linear", selection="learn").fit(x[:3000], y).predict_proba(x[3000:])
    accuracy = np.mean(p.argmax(axis=1) == truth[3000:])
    assert p.max(axis=1).mean() == pytest.approx(accuracy, abs=0.07)
