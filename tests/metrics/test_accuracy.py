import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ruleout
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source, Statements
from ruleout._metrics.accuracy import estimate_accuracy, measure
from ruleout.errors import InputError


def world(n, k, accuracy, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=n)
    wrong = (truth + rng.integers(1, k, size=n)) % k
    return truth, np.where(rng.random(n) < accuracy, truth, wrong)


def exact(count, n):
    return tuple(stats.binomtest(count, n).proportion_ci())


def only(values, where):
    return [value if keep else None for value, keep in zip(values.tolist(), where, strict=True)]


def audited(y, where):
    origin = np.where(where, Source.AUDIT, y.union.source).astype(np.int8)
    lines = Statements.one_per_row(y.union.listed, y.union.is_candidate_set, origin)
    return Labels(lines, len(y), y.classes)


@pytest.mark.parametrize("hits", [0, 1, 7])
def test_one_size_gives_the_exact_binomial_interval(hits):
    ruled_out = np.arange(200) % 4
    predictions = np.where(
        np.arange(200) < hits, ruled_out, (ruled_out + 1 + np.arange(200) // 4 % 3) % 4
    )
    found = estimate_accuracy(ruled_out, predictions)
    low, high = exact(hits, 200)
    assert (found.value, found.low, found.high) == pytest.approx(
        (1 - 3 * hits / 200, 1 - 3 * high, 1 - 3 * low)
    )
    assert (found.basis, found.rows) == ("estimate", 200)
    assert "uniform" in str(found)


def test_mixed_sizes_true_labels_and_blanks_by_hand():
    y = ruleout.labels(
        not_=[["a"], ["a", "b"], ["c"], None, None, ["d"], ["b"], ["c"]] * 2,
        is_=[None, None, None, "d", None, None, None, None] * 2,
    )
    found = estimate_accuracy(y, list("bbadaaaa") * 2)
    assert found.value == pytest.approx((1 + (1 - 3 / 2) + 1 + 1 + 1 + 1 + 1) / 7)
    assert found.rows == 14
    assert any("2 of 16" in note for note in found.notes)


def test_true_labels_give_the_plain_accuracy():
    found = estimate_accuracy(ruleout.labels(is_=list("aabbc")), list("aabzb"))
    assert (found.value, found.basis) == (0.6, "truth")
    assert (found.low, found.high) == pytest.approx(exact(3, 5))


@pytest.mark.parametrize("selection", ["uniform", "unknown"])
def test_two_classes_are_true_labels_in_disguise(selection):
    found = estimate_accuracy([0, 0, 1, 1, 1], [1, 1, 0, 0, 1], selection)
    assert (found.value, found.low, found.high) == pytest.approx((0.8, *exact(4, 5)))


def test_a_known_matrix_by_hand():
    q = np.array([[0, 0.8, 0.2], [0.5, 0, 0.5], [0.3, 0.7, 0]])
    ruled_out, predictions = [1, 2, 0, 0, 1, 2, 1], [0, 0, 1, 2, 2, 1, 1]
    expected = np.mean(
        [np.linalg.solve(q, np.eye(3)[k])[j] for j, k in zip(ruled_out, predictions, strict=True)]
    )
    assert 0 < expected < 1
    assert estimate_accuracy(ruled_out, predictions, q).value == pytest.approx(expected)


def test_biased_labels_are_measured_by_their_matrix_and_never_by_a_learned_one():
    truth, predictions = world(40_000, 10, 0.7)
    y, q = ruleout.simulate(truth, selection="set1"), ruleout.selection_matrix("set1")
    found = measure(y, predictions, q).estimate
    assert found.low < 0.7 < found.high < found.low + 0.2
    for selection in ("learned", "unknown", "uniform"):
        model = LabelModel(selection, q)
        found = measure(y, predictions, model.assumed_selection, model).estimate
        assert (found.value, found.basis) == (None, "bounds")
        assert found.low < 0.7 < found.high
    assert "contradict" in str(estimate_accuracy(y, predictions))


def test_a_matrix_that_cannot_be_used_gives_bounds():
    truth, predictions = world(3000, 10, 0.8)
    several = ruleout.simulate(truth, size=3, selection="set1")
    assert estimate_accuracy(several, predictions, ruleout.selection_matrix("set1")).value is None
    # Labels that ignore the class rule out a tenth of the right predictions.
    flat = np.full((10, 10), 0.1)
    found = estimate_accuracy(ruleout.simulate(truth, selection=flat), truth, flat)
    assert (found.basis, found.high) == ("bounds", 1)


def test_a_badly_conditioned_matrix_says_so():
    q = np.full((10, 10), 0.101) - 0.01 * np.eye(10)
    truth, predictions = world(2000, 10, 0.8)
    assert "too wide" in str(
        estimate_accuracy(ruleout.simulate(truth, selection=q), predictions, q)
    )


def test_answers_and_shortlists_give_bounds():
    y = ruleout.labels(
        suggested=["a", "a", "b", None, None],
        answer=["yes", "no", "no", None, None],
        one_of=[None, None, None, ["a", "b"], ["b", "c"]],
    )
    found = estimate_accuracy(y, list("aaaaa"))
    assert (found.value, found.basis) == (None, "bounds")
    assert (found.low, found.high) == pytest.approx((exact(1, 5)[0], exact(3, 5)[1]))


def test_questions_on_the_hard_rows_do_not_flatter_the_model():
    truth, predictions = world(20_000, 5, 0.7)
    asked = (predictions != truth) & (np.arange(20_000) % 2 == 0)
    drawn = np.asarray(ruleout.simulate(truth))
    y = ruleout.labels(drawn, suggested=only(predictions, asked), answer=only(truth < 0, asked))
    found = estimate_accuracy(y, predictions)
    assert found.value is None
    assert found.low < 0.7 < found.high


def test_a_few_answers_do_not_cost_the_figure():
    truth, predictions = world(5000, 10, 0.85)
    asked = np.arange(5000) < 20
    drawn = np.asarray(ruleout.simulate(truth))
    y = ruleout.labels(drawn, suggested=only(truth, asked), answer=only(truth >= 0, asked))
    found = estimate_accuracy(y, predictions)
    assert found.basis == "estimate"
    assert found.high - found.low < 0.08


def test_an_audit_checks_its_own_model_and_bounds_another():
    truth, predictions = world(400, 6, 0.8)
    y = ruleout.labels(suggested=predictions, answer=predictions == truth)
    y = audited(y, np.arange(400) < 100)
    right = int((predictions == truth)[:100].sum())
    found = estimate_accuracy(y, predictions)
    assert (found.value, found.basis, found.rows) == (right / 100, "truth", 100)
    assert (found.low, found.high) == pytest.approx(exact(right, 100))
    other = estimate_accuracy(y, truth)
    assert (other.value, other.high, other.rows) == (None, 1, 100)


def test_labels_that_cannot_come_from_the_matrix_give_bounds():
    truth, predictions = world(3000, 4, 0.9)
    q = np.array([np.roll([0, 0.6, 0.3, 0.1], by) for by in range(4)])
    found = estimate_accuracy(ruleout.simulate(truth), predictions, q)
    assert found.value is None
    assert found.low < 0.9 < found.high
    drawn = (ruleout.simulate(truth, 1, q, seed) for seed in range(30))
    assert {estimate_accuracy(y, truth, q).basis for y in drawn} == {"estimate"}


def test_a_class_that_no_label_names_counts_as_a_class():
    found = estimate_accuracy(["b", "c", "b", "c", "b", "c"], ["a", "a", "a", "a", "a", "c"])
    assert found.value == pytest.approx(1 - 2 / 6)
    assert estimate_accuracy(["b", "b"], ["a", "a"]).value == 1


def test_a_class_that_was_never_on_offer_earns_nothing():
    truth, _ = world(3000, 5, 1)
    predictions = np.where(np.arange(3000) % 2, truth, 99)
    for y in (ruleout.simulate(truth), np.asarray(ruleout.simulate(truth)).argmax(axis=1)):
        found = estimate_accuracy(y, predictions)
        assert found.value is None
        assert found.low < 0.5 < found.high


def test_numbers_written_as_text_are_the_same_classes():
    truth, predictions = world(500, 4, 0.6)
    y = ruleout.simulate(truth)
    assert estimate_accuracy(y, pd.Series(predictions).astype(str)) == estimate_accuracy(
        y, predictions
    )


def test_thousands_of_classes():
    truth, predictions = world(30_000, 3000, 0.6)
    found = estimate_accuracy(ruleout.simulate(truth, size=40), predictions)
    assert found.low < 0.6 < found.high < found.low + 0.2
    known = np.arange(30_000) >= 5
    y = ruleout.labels(not_=only((truth + 1) % 3000, ~known), is_=only(truth, known))
    found = estimate_accuracy(y, predictions)
    assert found.low < 0.6 < found.high < found.low + 0.02


def test_rejected_predictions_passed_as_drawn_labels_are_caught():
    truth, predictions = world(2000, 10, 0.6)
    suggested = np.where(np.arange(2000) % 2, predictions, (truth + 1) % 10)
    found = estimate_accuracy(only(suggested, suggested != truth), predictions)
    assert found.high > 0.5
    assert "contradict" in str(found)


@pytest.mark.parametrize(
    ("y", "predictions", "message"),
    [
        ([0, 1, 2], [0, 1], "y has 3, predictions has 2"),
        ([0, 1, 2], [0, None, 1], "Row 1 of the predictions"),
        ([0, 1, 2], 2 * np.eye(3), "one class a row"),
        ([None, None], [0, 1], "no usable label"),
        (np.zeros((2, 3), dtype=bool), [0, 1], "No row has a label"),
        (np.eye(3, dtype=bool), ["a", "b", "c"], "Name the columns"),
    ],
)
def test_bad_input(y, predictions, message):
    with pytest.raises(InputError, match=message):
        estimate_accuracy(y, predictions)


@given(
    st.integers(1, 60),
    st.integers(2, 7),
    st.integers(0, 999),
    st.sampled_from(["auto", "uniform", "unknown", "q"]),
)
def test_any_mix_gives_an_ordered_plain_result(n, k, seed, selection):
    rng = np.random.default_rng(seed)
    truth, predictions = world(n, k, rng.random(), seed)
    kind = rng.choice(rng.choice(5, size=3), size=n)
    kind[0] = 0
    drawn = np.asarray(ruleout.simulate(truth, "random", classes=range(k))) & (kind == 0)[:, None]
    y = ruleout.labels(
        drawn,
        is_=only(truth, kind == 1),
        suggested=only(predictions, kind >= 3),
        answer=only(predictions == truth, kind >= 3),
    )
    q = rng.dirichlet(np.ones(k), size=k)
    found = estimate_accuracy(
        audited(y, kind == 4), predictions, q if selection == "q" else selection
    )
    assert 0 <= found.low < found.high <= 1
    assert (found.value is None) == (found.basis == "bounds")
    assert found.value is None or found.low <= found.value <= found.high
    json.dumps(dataclasses.asdict(found), allow_nan=False)
