"""The mean cost, weak classes, and figures that are too wide to use."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ruleout

NAMES = np.array([*"abcd"])
COSTS = np.array([[0, 1, 1, 2], [1, 0, 3, 1], [2, 1, 0, 1], [6, 5, 4, 1]])
Q = np.array([[0, 0.7, 0.2, 0.1], [0.1, 0, 0.7, 0.2], [0.2, 0.1, 0, 0.7], [0.7, 0.2, 0.1, 0]])


def guess(truth, accuracy, rng):
    wrong = (truth + rng.integers(1, 4, len(truth))) % 4
    return np.where(rng.random(len(truth)) < accuracy, truth, wrong)


def cost(y, predictions, costs=COSTS, **more):
    return ruleout.estimate(y, predictions, costs=costs, **more).cost


def test_true_labels_give_the_mean():
    found = cost(ruleout.labels(is_=[*"abcdd"] * 100), [*"acadb"] * 100)
    assert (found.value, found.basis) == (pytest.approx((0 + 3 + 2 + 1 + 5) / 5), "truth")
    margin = 1.96 * np.std([0, 3, 2, 1, 5]) / np.sqrt(500)
    assert (found.low, found.high) == pytest.approx((2.2 - margin, 2.2 + margin), abs=0.01)
    assert str(found).startswith("The mean cost a row is 2.2 (95% interval 2.05 to 2.3")


def test_one_cost_for_all_mistakes_gives_clopper_pearson():
    found = cost(ruleout.labels(is_=[*"ab"] * 50), [*"ab"] * 43 + [*"ba"] * 7, {"a": 20, "b": 20})
    exact = stats.binomtest(14, 100).proportion_ci()
    assert (found.low, found.high) == pytest.approx((20 * exact.low, 20 * exact.high))


def test_a_not_label_counts_the_column_less_three_times_its_own_cost():
    # Predicting a: the column sums to 9. Not a, b, c and d count 9, 6, 3 and −9.
    found = cost(ruleout.labels([*"abcd"] * 100), ["a"] * 400, selection="uniform")
    assert found.value == pytest.approx((9 + 6 + 3 - 9) / 4)


@pytest.mark.parametrize("size", [1, 2, "random"])
def test_unit_costs_give_the_error_rate(size):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=900)
    y = ruleout.simulate(NAMES[truth], size)
    found = ruleout.estimate(y, NAMES[guess(truth, 0.8, rng)], costs=1 - np.eye(4))
    accuracy, errors = found.estimate, found.cost
    expected = 1 - accuracy.value, 1 - accuracy.high, 1 - accuracy.low
    assert (errors.value, errors.low, errors.high) == pytest.approx(expected)


def test_shortlists_give_the_least_and_the_most_cost():
    # Predicting a, on b or d: 1 to 6. Predicting b, on a or b: 0 to 1.
    y = ruleout.labels(one_of=[["b", "d"], ["a", "b"]] * 5000, classes=NAMES)
    found = cost(y, ["a", "b"] * 5000)
    assert (found.value, found.basis) == (None, "bounds")
    assert 0.48 < found.low < 0.5 < 3.5 < found.high < 3.56
    assert "is from 0.49 to 3.55;" in str(found)


def test_votes_say_nothing_of_the_cost():
    votes = pd.DataFrame({name: [*"abcd"] * 20 for name in ("ann", "bo", "cy")})
    found = cost(ruleout.labels(votes=votes), [*"abcd"] * 20)
    assert (found.value, found.low, found.high, found.basis) == (None, 0, 6, "agreement")


def drawn(truth, rng):
    return ruleout.simulate(NAMES[truth], random_state=rng.integers(999)), "auto"


def from_a_matrix(truth, rng):
    return ruleout.simulate(NAMES[truth], selection=Q, random_state=rng.integers(999)), Q


def a_fifth_wrong(truth, rng):
    given = pd.DataFrame({"kind": NAMES[guess(truth, 0.8, rng)]})
    return ruleout.read(given, is_="kind", label_errors=0.2), "auto"


def log(truth, rng, named=0.0, **more):
    suggested = rng.integers(4, size=len(truth))
    is_named = (suggested != truth) & (rng.random(len(truth)) < named)
    more["is_"] = np.where(is_named, NAMES[truth].astype(object), None)
    return ruleout.labels(suggested=NAMES[suggested], answer=suggested == truth, **more), "auto"


def corrected_log(truth, rng):
    return log(truth, rng, 0.3)


def explored_log(truth, rng):
    return log(truth, rng, propensity=np.full(len(truth), 0.25))


@pytest.mark.parametrize(
    "label", [drawn, from_a_matrix, a_fifth_wrong, corrected_log, explored_log]
)
def test_weak_labels_find_the_real_cost(label):
    rng = np.random.default_rng(1)
    truth = rng.choice(4, 30_000, p=[0.4, 0.3, 0.2, 0.1])
    predictions, (y, selection) = guess(truth, 0.7, rng), label(truth, rng)
    found, real = cost(y, NAMES[predictions], selection=selection), COSTS[truth, predictions].mean()
    assert found.low < real < found.high < found.low + 0.2
    assert found.value == pytest.approx(real, abs=0.06)


def test_a_cost_from_few_labels_is_printed_as_a_range():
    found = cost(ruleout.labels([*"abcd"] * 10), ["a"] * 40, selection="uniform")
    assert found.value == pytest.approx(2.25)
    assert "is from" in str(found)
    assert "2.25" not in str(found)


@pytest.mark.parametrize(
    ("rows", "hits", "weak"),
    [(100, 50, ["b"]), (4, 2, []), (2000, 1800, [])],
    ids=["far and clear", "not clear", "not far"],
)
def test_a_class_is_weak_if_clearly_far_below_the_accuracy(rows, hits, weak):
    y = ruleout.labels(is_=["a"] * 4000 + ["b"] * rows)
    found = ruleout.estimate(y, ["a"] * (4000 + rows - hits) + ["b"] * hits)
    assert found.weak_classes == weak
    assert ("far below the accuracy for 'b', 50.0% (95%" in repr(found)) == bool(weak)


def test_a_comparison_goes_by_the_cost():
    # Of 1,000 rows, the model alone takes 100 a for b, at 1, and the other 50 b for a, at 10.
    y, costs = ruleout.labels(is_=["a"] * 900 + ["b"] * 100), {"a": 1, "b": 10}
    first, second = ["a"] * 800 + ["b"] * 200, ["a"] * 950 + ["b"] * 50
    found = ruleout.estimate(y, first, compare=second, costs=costs)
    gap, margin = found.difference.cost, 1.96 * np.sqrt((0.1 * 1 + 0.05 * 100 - 0.4**2) / 1000)
    assert (gap.value, found.difference.value) == pytest.approx((-0.4, -0.05))
    assert (gap.low, gap.high) == pytest.approx((-0.4 - margin, -0.4 + margin), abs=0.02)
    text = repr(found)
    assert "is better than the second model: the difference in mean cost a row is -0.4 (" in text
    assert "The difference in accuracy is -5.0 points" in text
    assert "The dearest mistake, taking 'b' for 'a', costs 10. The recall of 'b' is 100.0%" in text
    assert "The precision of 'b' is 50.0%" in text
    assert "is worse" in repr(ruleout.estimate(y, second, compare=first, costs=costs))
    assert "can't tell" in repr(ruleout.estimate(y, first, compare=second, costs=[1, 2]))
    assert "is worse" in repr(plain := ruleout.estimate(y, first, compare=second))
    assert plain.difference.cost is None


@pytest.mark.parametrize("label", [drawn, a_fifth_wrong, corrected_log, explored_log])
def test_weak_labels_find_the_real_difference_in_cost(label):
    rng = np.random.default_rng(2)
    truth = rng.choice(4, 20_000, p=[0.4, 0.3, 0.2, 0.1])
    first, second, y = guess(truth, 0.8, rng), guess(truth, 0.5, rng), label(truth, rng)[0]
    gap = ruleout.estimate(y, NAMES[first], compare=NAMES[second], costs=COSTS).difference.cost
    assert gap.low < (COSTS[truth, first] - COSTS[truth, second]).mean() < gap.high < 0


def test_the_dearest_class_may_have_no_rows():
    y = ruleout.labels(is_=[*"ab"] * 9, classes=[*"abc"])
    assert "taking 'c' for 'a', costs 9." in repr(ruleout.estimate(y, [*"ab"] * 9, costs=[1, 1, 9]))
