import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import ruleout
from ruleout._metrics.accuracy import estimate_accuracy, measure
from ruleout._metrics.classes import estimate_classes
from ruleout._metrics.difference import estimate_difference
from ruleout._metrics.figures import Figures

Q = np.array([[0, 0.7, 0.2, 0.1], [0.1, 0, 0.7, 0.2], [0.2, 0.1, 0, 0.7], [0.7, 0.2, 0.1, 0]])


def guesses(truth, accuracy, seed):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(len(truth)) < accuracy, truth, (truth + 1) % 4)


def truths(n, seed=99):
    return np.random.default_rng(seed).choice(4, size=n, p=[0.5, 0.3, 0.15, 0.05])


def real_figures(truth, predictions):
    return {
        "share": np.bincount(truth) / len(truth),
        "recall": metrics.recall_score(truth, predictions, average=None),
        "precision": metrics.precision_score(truth, predictions, average=None),
        "confusion": metrics.confusion_matrix(truth, predictions, normalize="all").ravel(),
    }


def test_true_labels_give_scikit_learns_figures():
    truth = truths(500)
    predictions = guesses(truth, 0.7, 1)
    found = estimate_classes(ruleout.labels(is_=truth), predictions)
    for name, real in real_figures(truth, predictions).items():
        assert getattr(found, name)["value"].to_numpy() == pytest.approx(real)
    right, rows = ((truth == 0) & (predictions == 0)).sum(), (truth == 0).sum()
    exact = stats.binomtest(right, rows).proportion_ci()
    assert found.recall.loc[0, ["low", "high"]].tolist() == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("q", [(1 - np.eye(4)) / 3, Q])
def test_labels_in_their_exact_proportions_give_the_exact_figures(q):
    truth = truths(200)
    predictions = guesses(truth, 0.7, 1)
    ruled_out = np.concatenate(
        [np.repeat(range(4), (30 * q[y]).round().astype(int)) for y in truth]
    )
    found = estimate_classes(ruled_out, predictions.repeat(30), q)
    for name, real in real_figures(truth, predictions).items():
        table = getattr(found, name)
        assert table["value"].to_numpy() == pytest.approx(real, abs=1e-9)
        assert ((table["low"] <= real) & (real <= table["high"])).all()
    assert found.confusion["value"].unstack().loc[0, 1] == pytest.approx(
        np.mean((truth == 0) & (predictions == 1))
    )


def test_answers_to_the_predictions_give_their_precision_and_bound_the_rest():
    truth = truths(2000)
    predictions = guesses(truth, 0.7, 1)
    y = ruleout.labels(suggested=predictions, answer=predictions == truth)
    real = real_figures(truth, predictions)
    found = estimate_classes(y, predictions)
    for name in real:
        table = getattr(found, name)
        assert ((table["low"] <= real[name]) & (real[name] <= table["high"])).all()
    assert found.precision["value"].to_numpy() == pytest.approx(real["precision"])
    assert found.recall["value"].isna().all()
    assert found.share["value"].isna().all()


def test_a_class_never_predicted_has_no_precision():
    found = estimate_classes(ruleout.labels(is_=list("aab")), list("aaa"))
    assert np.isnan(found.precision.loc["b", "value"])
    assert found.precision.loc["b", ["low", "high"]].tolist() == [0, 1]
    assert found.recall["value"].tolist() == [1, 0]


def test_thousands_of_classes_leave_out_only_the_matrix():
    truth = np.arange(2000)
    found = estimate_classes(ruleout.labels(is_=truth), truth)
    assert found.confusion is None
    assert (found.recall["value"] == 1).all()


def test_pairing_sees_a_gap_that_two_intervals_hide():
    truth = truths(4000)
    first = guesses(truth, 0.7, 1)
    second = np.where(np.arange(4000) < 160, (truth + 2) % 4, first)
    y = ruleout.simulate(truth)
    one, other = estimate_accuracy(y, first), estimate_accuracy(y, second)
    found = estimate_difference(y, first, second)
    assert one.low < other.high
    assert found.value == pytest.approx(one.value - other.value)
    assert 0 < found.low < np.mean(first == truth) - np.mean(second == truth) < found.high
    assert str(found).startswith("The model is better than the second model")
    swapped = estimate_difference(y, second, first)
    assert (swapped.low, swapped.high) == pytest.approx((-found.high, -found.low))
    assert "can't tell" in str(estimate_difference(y, first, first))


def test_answers_only_bound_a_difference():
    truth = truths(3000)
    first, second = guesses(truth, 0.6, 1), guesses(truth, 0.8, 2)
    y = ruleout.labels(suggested=first, answer=first == truth)
    found = estimate_difference(y, first, second)
    assert (found.value, found.basis) == (None, "bounds")
    assert found.low < -0.2 < found.high


def test_the_rows_asked_for_do_narrow_the_interval_to_two_points():
    truth = truths(20_000)
    predictions, y = guesses(truth, 0.8, 1), ruleout.simulate(truth)
    n = 1500 + estimate_accuracy(y[:1500], predictions[:1500]).more_rows
    # The variance of one score is 0.2 * (3 - 0.2), and 1.96 of its errors should be 0.02.
    assert n == pytest.approx(0.56 * (1.96 / 0.02) ** 2, rel=0.15)
    found = estimate_accuracy(y[:n], predictions[:n])
    assert found.high - found.low == pytest.approx(0.04, rel=0.1)
    assert estimate_accuracy(y, predictions).more_rows == 0
    assert estimate_accuracy(y, predictions, "unknown").more_rows is None


def test_thresholds_by_hand():
    y = ruleout.labels(is_=["a", "b", "a", "b", None])
    found = Figures(measure(y, list("aabba"), "auto"), np.array([0.97, 0.55, 0.65, 0.75, 1]))
    assert [(one.confidence, one.coverage, one.estimate.value) for one in found.thresholds] == [
        (0, 1, 0.5),
        (0.6, 0.8, 2 / 3),
        (0.7, 0.6, 1),
        (0.8, 0.4, 1),
    ]
    assert found.predicted.tolist() == [0.6, 0.4]
