"""Labellers' error rates, against rates that were planted and evidence worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ruleout
from ruleout._labels.estimation import fit_label_model
from ruleout._labels.label_model import LabelModel
from ruleout._labels.trust import with_trust
from ruleout.errors import InputError, RuleOutWarning


def votes_of(truth, rates, k, rng):
    wrong = rng.random((len(truth), len(rates))) < rates
    return (truth[:, None] + wrong * rng.integers(1, k, wrong.shape)) % k


def learned(y):
    return fit_label_model(LabelModel.of(y), y)


def rates_of(y):
    return learned(y).table().set_index("labeller")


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
    logs = LabelModel().log_likelihoods(y)[:, 0]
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
    found = learned(y)
    table, weights = (
        found.table().set_index("labeller"),
        dict(zip(found.annotators, found.weights, strict=True)),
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
    np.testing.assert_allclose(learned(y).weights, -np.log([0.6, 0.1, 0.25]))
    assert set(y.source) == {"vote", "none"}


def test_a_habit_of_mixing_two_classes_up_is_learned():
    rng = np.random.default_rng(2)
    truth = rng.integers(4, size=600)
    votes = np.c_[votes_of(truth, [0.2] * 2, 4, rng), np.array([1, 0, 2, 3])[truth]]
    y = ruleout.labels(votes=votes)
    alone = ruleout.labels(is_=[0], by=["2"], classes=range(4))
    assert learned(y).log_likelihoods(alone).argmax() == 1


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


def crowd(n=600, k=4, seed=0, rates=(0.2, 0.3, 0.3, 0.4)):
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=n)
    return truth, votes_of(truth, np.array(rates), k, rng), rng


@pytest.mark.parametrize("k", [3, 10])
def test_a_rate_at_which_labels_say_nothing_is_refused(k):
    y, x = ruleout.simulate(np.arange(60) % k), np.zeros((60, 1))
    for rate in (1 / k, 0.5):
        with pytest.raises(InputError, match="the labels say nothing"):
            ruleout.RuleOutClassifier("linear", label_errors=rate).fit(x, y)
        with pytest.raises(InputError, match="the labels say nothing"):
            ruleout.estimate_accuracy(y, np.arange(60) % k, label_errors=rate)
    assert with_trust(y, 0.9 / k).label_errors == 0.9 / k


@pytest.mark.parametrize("features", [False, True])
def test_a_trusted_label_stands_against_any_number_of_votes(features):
    truth, votes, _ = crowd(100, rates=[0.01] * 40)
    gold = np.where(np.arange(100) < 3, (truth + 1) % 4, None)
    y = ruleout.labels(is_=gold, votes=votes)
    how = {"model": "linear"} if features else {}
    items = ruleout.clean(np.eye(4)[truth] if features else None, y, trusted="true", **how).items
    assert items["label"].tolist() == [*gold[:3], *truth[3:]]
    assert (items["doubt"][:3].tolist(), items["confidence"][:3].tolist()) == ([0] * 3, [1] * 3)


def test_a_name_changes_nothing():
    truth, votes, _ = crowd()
    p = 0.8 * np.eye(4)[truth] + 0.05
    plain, ruled = (
        ruleout.labels(votes=pd.DataFrame(votes, columns=names))
        for names in (list("abcd"), ["rule_1", "LF2", "weak", "regex"])
    )
    np.testing.assert_array_equal(
        ruleout.clean(None, plain).proba, ruleout.clean(None, ruled).proba
    )
    assert ruleout.estimate_accuracy(plain, p) == ruleout.estimate_accuracy(ruled, p)
    lone = [ruleout.labels(is_=truth, by=[name, "b"] * 300) for name in ("a", "rule_1")]
    assert ruleout.estimate_accuracy(lone[0], p) == ruleout.estimate_accuracy(lone[1], p)


@pytest.mark.parametrize("slips", [0, 0.02])
def test_voters_who_press_one_button_get_no_say(slips):
    truth, votes, rng = crowd(rates=(0.3, 0.3, 0.3))
    buttons = np.where(rng.random((600, 3)) < slips, rng.integers(4, size=(600, 3)), 2)
    honest = ruleout.clean(None, ruleout.labels(votes=votes)).items["label"]
    found = ruleout.clean(None, ruleout.labels(votes=np.c_[votes, buttons]))
    assert np.mean(found.items["label"] == truth) > np.mean(honest == truth) - 0.02
    assert set(found.labellers["labeller"][:3]) == {"3", "4", "5"}


def test_doubt_is_the_chance_that_the_favoured_class_is_wrong():
    truth, votes, _ = crowd(3000)
    items = ruleout.clean(None, ruleout.labels(votes=votes)).items
    np.testing.assert_allclose(items["doubt"], 1 - items["confidence"], atol=1e-6)
    wrong = (items["label"] != truth).groupby(items["doubt"] > items["doubt"].median()).mean()
    assert 4 * wrong[False] < wrong[True]


@given(st.integers(0, 10**6))
def test_repeated_lines_count_once_and_the_later_answer_stands(seed):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(rng.integers(3, size=(40, 3)), columns=["item", "by", "is_"])
    latest = log.drop_duplicates(["item", "by"], keep="last")
    with pytest.warns(RuleOutWarning, match=f"Repeats: {len(log) - len(latest)}"):
        repeated = ruleout.labels(**log, classes=range(3), n_items=3)
    once = ruleout.labels(**latest, classes=range(3), n_items=3)
    np.testing.assert_allclose(ruleout.clean(None, repeated).proba, ruleout.clean(None, once).proba)


def test_a_later_answer_to_the_same_suggestion_stands():
    lines = {"suggested": list("aab"), "answer": ["no", "yes", "no"], "item": [0] * 3}
    with pytest.warns(RuleOutWarning, match="Repeats: 1"):
        y = ruleout.labels(**lines, by=["p"] * 3, classes=list("abc"))
    assert (y.mask.tolist(), y.contradicted.any()) == ([[False, True, True]], False)


def test_each_separate_draw_counts():
    q = np.array([[0, 0.8, 0.2], [0.5, 0, 0.5], [0.3, 0.6, 0.1]])
    y = ruleout.labels([[1, 1, 2], [1, 2]], classes=range(3))
    expected = np.log(q.clip(1e-6)) @ [[0, 0], [2, 1], [1, 1]]
    np.testing.assert_allclose(LabelModel("given", q).log_likelihoods(y), expected, rtol=1e-5)


def test_runners_up_count_in_scores_and_ranked_lists():
    scores = {"p": [[0.5, 0.0, 0.45]], "q": [[0.0, 0.5, 0.45]]}
    assert ruleout.clean(None, ruleout.labels(scores=scores)).items["label"][0] == 2
    cells = pd.DataFrame({name: [dict(enumerate(row[0]))] for name, row in scores.items()})
    assert ruleout.clean(None, ruleout.labels(votes=cells)).items["label"][0] == 2
    ranked = {"p": [["a", "d"]], "q": [["b", "d"]], "r": [["c", "d"]]}
    assert ruleout.clean(None, ruleout.labels(ranked=ranked)).items["label"][0] == "d"
    with pytest.raises(InputError, match="no number of votes or probability"):
        ruleout.labels(scores={"p": [[-1.5, 0.2]]})


def test_another_vote_may_abstain_and_a_class_may_stand_for_silence():
    y = ruleout.labels(votes=[[0, -1], [1, 0], [0, 0]], abstain=0)
    assert (y.classes.tolist(), y.sizes.tolist()) == ([-1, 1], [1, 1, 0])
    y = ruleout.labels(votes=[["spam"]] * 6 + [[None]] * 14, otherwise="ham")
    assert ruleout.clean(None, y).items["label"].tolist() == ["spam"] * 6 + ["ham"] * 14


@pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning", "error::RuntimeWarning")
@given(st.integers(0, 10**6))
def test_any_mix_of_statements_gets_probabilities_and_rates(seed):
    rng = np.random.default_rng(seed)
    n, k = rng.integers(1, 30), rng.integers(2, 5)

    def column():
        return np.where(rng.random(n) < rng.random(), rng.integers(k, size=n), None)

    kinds = [
        {"not_": column()},
        {"votes": np.stack([column(), column(), np.where(column(), 0, None)], axis=1)},
        {"suggested": rng.integers(k, size=n), "answer": rng.random(n) < 0.5},
        {"one_of": rng.random((n, k)) < 0.5},
        {"scores": {"model": rng.random((n, k))}},
        {"counts": rng.integers(3, size=(n, k))},
        {"by": rng.integers(3, size=n), "item": rng.integers(n, size=n), "n_items": int(n)},
    ]
    given = {name: cells for kind in kinds if rng.random() < 0.3 for name, cells in kind.items()}
    y = ruleout.labels(is_=np.append(0, column()[1:]), classes=range(k), **given)
    cleaned = ruleout.clean(None, y, trusted="true" if seed % 3 == 0 else None)
    np.testing.assert_allclose(cleaned.proba.sum(axis=1), 1, atol=1e-5)
    assert cleaned.items["doubt"].dropna().between(0, 1).all()
    rates = cleaned.labellers
    assert ((rates["low"] <= rates["error_rate"]) & (rates["error_rate"] <= rates["high"])).all()
    logits = rng.normal(size=(k, len(y))).astype(np.float32)
    model = fit_label_model(LabelModel.of(y), y, np.arange(len(y)), logits)
    assert np.isfinite(model.log_likelihoods(y)).all()
