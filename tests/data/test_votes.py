"""Votes: repeats, abstentions, scores, ranks, answer keys and a review's final answers."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ruleout
from ruleout.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")
RNG = np.random.default_rng(0)
NAMES = np.array(["ant", "bee", "cow"])
TRUTH = np.arange(30) % 3
ITEMS = pd.DataFrame({"key": [f"k{n}" for n in range(30)], "size": RNG.random(30)})
LOG = pd.DataFrame({"key": ITEMS["key"].repeat(3), "who": [*"pqr"] * 30}).reset_index(drop=True)
LOG["says"] = NAMES[np.where(RNG.random(90) < 0.8, TRUTH.repeat(3), RNG.integers(3, size=90))]
TALLY = pd.crosstab(LOG["key"], LOG["says"]).loc[ITEMS["key"]].to_numpy()


def tally(data):
    """Each item's votes for each class."""
    lines = data.y.statements
    return lines.sum_by_item(lines.count, len(data)).toarray()


def read_logs(logs, **options):
    return ruleout.read(ITEMS, labels=logs, id="key", is_="says", **options)


@given(st.integers(0, 80), st.integers(2, 10), st.booleans(), st.booleans())
def test_exports_that_overlap_count_each_vote_once(start, size, named, swapped):
    log = LOG if named else LOG.drop(columns="who")
    logs = [log[: start + size], log[start:]]
    data = read_logs(logs[:: -1 if swapped else 1], by="who" if named else None)
    assert "counts once" in " ".join(data.warnings)
    np.testing.assert_array_equal(tally(data), TALLY)


def test_a_line_with_a_name_or_a_stamp_counts_once():
    stamped = LOG.drop(columns="who").assign(time=np.arange(90))
    for log, by in ((LOG, "who"), (stamped, None)):
        data = read_logs(pd.concat([log, log[::4], log[::4]]), by=by)
        np.testing.assert_array_equal(tally(data), TALLY)
    assert tally(read_logs(pd.concat([stamped[::3]] * 2))).sum() == 30


@pytest.mark.parametrize("flag", ["is_", "votes"])
def test_anonymous_votes_each_count(flag):
    anonymous = LOG.drop(columns="who")
    for data in (
        ruleout.read(anonymous.merge(ITEMS), id="key", **{flag: "says"}),
        ruleout.read(ITEMS, labels=[anonymous[n::3] for n in range(3)], id="key", **{flag: "says"}),
    ):
        np.testing.assert_array_equal(tally(data), TALLY)
        assert set(data.y.statements.annotator) == {"says"}


def test_separate_draws_each_count():
    frame = ITEMS[:2].assign(not_1=["a", "b"], not_2=["a", "c"], not_3=["a", "b"])
    assert tally(ruleout.read(frame, not_="not_*")).tolist() == [[3, 0, 0], [0, 2, 1]]


def test_a_labellers_last_answer_stands():
    log = pd.DataFrame({"key": "k0", "who": "p", "says": ["ant", "bee", "ant"]})
    assert tally(read_logs(log, by="who"))[0].tolist() == [1, 0]
    assert tally(read_logs(log[:2], by="who"))[0].tolist() == [0, 1]


def test_a_log_alone_has_labels_and_no_features():
    data = ruleout.read(LOG, id="key", is_="says", by="who")
    disagreeing = np.count_nonzero(TALLY.max(axis=1) < 3)
    assert f"{disagreeing} on which the labels disagree" in repr(data)
    assert (len(data), data.warnings, data.groups) == (30, [], None)
    with pytest.raises(InputError, match="no column to learn from"):
        ruleout.RuleOutClassifier().fit(data)


def test_abstain_takes_the_place_of_minus_one():
    frame = ITEMS[:3].assign(p=[-1, 0, 1], q=[1, 0.0, 1])
    usual = ruleout.read(frame, votes="p,q")
    assert tally(usual).tolist() == [[0, 1], [2, 0], [0, 2]]
    assert "pass --abstain 0" in " ".join(usual.warnings)
    assert "--abstain" not in " ".join(ruleout.read(frame, votes="p,q", abstain=-1).warnings)
    signed = ruleout.read(frame, votes="p,q", abstain=0)
    assert signed.y.classes.tolist() == [-1, 1]
    assert tally(signed).tolist() == [[1, 1], [0, 0], [0, 2]]
    unsure = ruleout.read(
        ITEMS[:4].assign(p=["a", "Unsure", "b", "?"]), is_="p", abstain=["unsure", "?"]
    )
    assert tally(unsure).tolist() == [[1, 0], [0, 0], [0, 1], [0, 0]]


def test_otherwise_is_the_class_where_no_rule_fires():
    frame = ITEMS.assign(rule=np.where(TRUTH == 0, "spam", ""))
    y = ruleout.read(frame, votes="rule", otherwise="ham").y
    assert y.classes[y.mask.argmin(axis=1)].tolist() == ["spam", "ham", "ham"] * 10
    assert ruleout.read(frame.assign(q="ham"), votes="rule,q", otherwise="HAM").y.shape == (30, 2)
    with pytest.raises(InputError, match="--otherwise is 'hm'"):
        ruleout.read(frame, votes="rule", otherwise="hm", classes=["ham", "spam"])


def test_scores_and_ranks_are_parts_of_a_vote():
    scores = RNG.dirichlet(np.ones(3), 30)
    objects = [dict(zip(NAMES.tolist(), row, strict=True)) for row in scores.tolist()]
    for cells in (objects, [*map(json.dumps, objects)], [*map(repr, objects)]):
        data = ruleout.read(ITEMS.assign(model=cells), votes="model")
        np.testing.assert_allclose(tally(data), scores, rtol=1e-5)
    lists = NAMES[np.argsort(-scores)[:, :2]].tolist()
    data = ruleout.read(ITEMS.assign(model=[*map(";".join, lists)]), ranked="model")
    np.testing.assert_array_equal(np.argsort(-tally(data)), np.argsort(-scores))
    with pytest.raises(InputError, match=r"row 0, column 'model'.*logits"):
        ruleout.read(ITEMS.assign(model='{"ant": -0.1, "bee": -2.3}'), votes="model")


def test_a_column_of_scores_may_also_hold_plain_votes():
    cells = ['{"a": 4, "b": 1, "c": 0}', "b", "-1"]
    data = ruleout.read(ITEMS[:3].assign(model=cells), votes="model")
    np.testing.assert_allclose(tally(data), [[0.8, 0.2, 0], [0, 1, 0], [0, 0, 0]], rtol=1e-6)


def test_an_answer_key_beside_votes_is_left_out():
    items = ITEMS.assign(checked=np.where(np.arange(30) < 9, NAMES[TRUTH], None))
    options = {"labels": LOG, "id": "key", "is_": "says", "by": "who"}
    data = ruleout.read(items, **options)
    assert list(data.X) == ["size"]
    assert "'checked' looks like an answer key" in " ".join(data.warnings)
    assert list(ruleout.read(items, **options, keep="checked").X) == ["size", "checked"]
    numbered = ITEMS.assign(rooms=RNG.integers(3, size=30), gold=TRUTH, p=TRUTH, q=TRUTH)
    assert list(ruleout.read(numbered, votes="p,q", id="key").X) == ["size", "rooms"]


def test_a_reviews_final_answers_are_trusted():
    items = ITEMS.assign(kind=NAMES[TRUTH])
    answers = ITEMS[:3].assign(
        suggested="cow", answer="yes", audit=False, final=[True, False, None]
    )
    data = ruleout.read(items, labels=answers, id="key", is_="kind", skip_contradictions=True)
    lines = data.y.statements
    assert data.ids[:2].tolist() == ["k0", "k2"]
    assert (lines.item[lines.trusted].tolist(), data.y.mask[0].argmin()) == ([0], 2)
    alone = ruleout.read(answers, suggested="suggested", answer="answer", id="key", classes=NAMES)
    assert (list(alone.X), alone.y.statements.trusted.tolist()) == (["size"], [True, False, False])


def test_a_column_named_like_a_kind_of_label():
    frame = ITEMS.assign(answer=NAMES[TRUTH])
    assert {*ruleout.read(frame, is_="answer").y.statements.annotator} == {
        "answer in the DataFrame"
    }
    assert ruleout.read(frame, is_="answer", trusted="answer").y.statements.trusted.all()


def test_a_tables_own_column_final_trusts_nothing():
    answers = ITEMS[:2].assign(final=True, suggested=["ant", "bee"], answer="yes", audit=False)
    data = ruleout.read(answers, suggested="suggested", answer="answer", id="key")
    assert (list(data.X), data.y.statements.trusted.any()) == (["size", "final"], False)


def test_a_trusted_column_keeps_every_line_of_a_log():
    data = read_logs(LOG, by="who", trusted="says")
    np.testing.assert_array_equal(tally(data), TALLY)
    assert "repeats" not in " ".join(data.warnings)


def test_a_trusted_heading_means_the_log_that_names_no_labeller():
    gold = pd.DataFrame({"key": ["k0", "k1"], "says": ["cow", "ant"]})
    lines = read_logs([LOG, gold], by="who", trusted="says").y.statements
    assert (lines.item[lines.trusted].tolist(), len(lines)) == ([0, 1], 92)


def test_a_vote_in_a_log_may_abstain():
    log = LOG.assign(says=LOG["says"].mask(LOG["who"] == "p", "Abstain"))
    data = read_logs(log, by="who")
    assert (data.y.classes.tolist(), len(data.y.statements)) == ([*NAMES], 60)
    mistyped = read_logs(log.replace("Abstain", "unsure"), by="who", abstain="unsur")
    assert "No label is 'unsur', which --abstain names. Did you mean 'unsure'?" in mistyped.warnings


def test_the_later_answer_goes_by_time_where_that_is_named():
    log = pd.DataFrame({"key": "k0", "who": "p", "says": ["ant", "bee"]})
    log["day"] = ["2024-03-02", "2024-01-01"]
    for time, expected in (("day", [1, 0]), (None, [0, 1])):
        assert tally(read_logs(log, by="who", time=time))[0].tolist() == expected


def test_a_ranked_list_may_be_written_with_greater_than_signs():
    signs, plain = (
        ruleout.read(ITEMS[:2].assign(m=[a, b]), ranked="m")
        for a, b in (("bee > ant>cow", "cow > ant"), ("bee;ant;cow", "cow;ant"))
    )
    np.testing.assert_array_equal(tally(signs), tally(plain))


def test_one_column_of_votes_or_counts_gives_only_agreement():
    table = ITEMS.assign(model=NAMES[TRUTH], ant=TRUTH == 0, bee=TRUTH == 1, cow=TRUTH == 2)
    table[[*NAMES]] = table[[*NAMES]].astype(int)
    for option in ({"votes": "model"}, {"counts": [*NAMES]}):
        y = ruleout.read(table, **option).y
        assert ruleout.estimate_accuracy(y, NAMES[TRUTH]).basis == "agreement"


def test_a_logs_corrections_are_suggested_as_true_labels():
    log = ITEMS.assign(team=NAMES[TRUTH], verdict=["yes", "yes", "no"] * 10)
    log["right_team"] = np.where(log["verdict"] == "no", NAMES[np.arange(30) % 2], "")
    with pytest.raises(InputError, match="Try: --suggested team --answer verdict --is right_team"):
        ruleout.read(log, not_="wrong")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_list_of_voters_may_spell_the_whole_header(tmp_path, separator):
    lines = ["a,b,c", "cat,cat,dog", "dog,dog,dog", "cat,dog,cat", "dog,dog,cat"]
    (path := tmp_path / "votes.csv").write_text("\n".join(lines).replace(",", separator))
    cleaned = ruleout.clean(ruleout.read(path, votes="a,b,c"))
    assert cleaned.items["label"].tolist() == ["cat", "dog", "cat", "dog"]
