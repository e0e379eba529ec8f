"""Every way to write the same statements gives the same labels."""

import json

import numpy as np
import pandas as pd
import pytest

import ruleout
from ruleout.errors import InputError, RuleOutWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*too few labels")
ITEMS = pd.DataFrame({"key": ["k1", "k2", "k3"], "size": [1.5, 2.5, 3.5]})
LOG = pd.DataFrame(
    {"key": ["k1", "k1", "k2", "k2"], "who": ["p", "q", "p", "q"], "says": ["a", "a", "b", "!c"]}
)
SAID = {(0, "p", "bc"), (0, "q", "bc"), (1, "p", "ac"), (1, "q", "c")}


def said(data):
    """Each statement's item, labeller, and the classes that it rules out."""
    lines = data.y.statements
    out = lines.listed.toarray() ^ lines.is_candidate_set[:, None]
    names = ["".join(map(str, data.y.classes[row])) for row in out]
    return set(zip(lines.item.tolist(), lines.annotator, names, strict=True))


def test_a_log_in_its_own_files():
    for logs in (LOG, [LOG[:1], LOG[1:].assign(key=LOG.key.str.upper())]):
        data = ruleout.read(ITEMS, labels=logs, id="key", is_="says", by="who")
        assert said(data) == SAID
        assert list(data.X) == ["size"]
        assert data.y.source[2] == "none"


def test_logs_of_different_kinds_and_a_column_of_the_data():
    answers = pd.DataFrame({"key": ["k3"], "asked": ["a"], "verdict": ["Bounced"]})
    data = ruleout.read(
        ITEMS.assign(wrong=["b", None, None]),
        labels=[LOG, answers],
        **{"id": "key", "is_": "says", "by": "who", "not_": "wrong"},
        **{"suggested": "asked", "answer": "verdict", "no": "bounced"},
    )
    assert said(data) == SAID | {(0, "wrong", "b"), (2, "verdict", "a")}


def test_a_column_for_each_labeller_or_one_of_lists():
    wide = ITEMS.assign(p=["a", "b", "-1"], q=["a", "! c", "ABSTAIN"])
    assert said(ruleout.read(wide, votes="p,q", id="key")) == SAID
    lists = ITEMS.assign(v=['["a", "a"]', "['b', '!c']", "[null, -1]"])
    found = said(ruleout.read(lists, votes="v", id="key"))
    assert found == {(item, f"v_{'pq'.index(by)}", out) for item, by, out in SAID}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "write", ["{:.18e}".format, "{:.2E}".format, lambda n: f"{n}".replace("-", "−")]
)
def test_a_matrix_of_votes_as_numpy_or_a_spreadsheet_writes_it(write):
    frame = ITEMS.assign(
        **{"Rule 1": [*map(write, [0, 12, -1])], "Rule 2": [*map(write, [-1, 12, 2])]}
    )
    y = ruleout.read(frame, votes="rule_*", id="key").y
    assert y.classes.tolist() == [0, 2, 12]
    assert y.mask.astype(int).tolist() == [[0, 1, 1], [1, 1, 0], [1, 0, 1]]


def test_counts_are_read_as_other_numbers_are():
    frame = ITEMS.assign(n_a=["２", "", "0,0"], n_b=["-", "1.0", "3e0"])
    y = ruleout.read(frame, counts="n_*", id="key").y
    assert y.mask.astype(int).tolist() == [[0, 1], [1, 0], [1, 0]]


def test_statements_nested_in_records(tmp_path):
    def task(key, size):
        lines = LOG[LOG.key == key].itertuples()
        notes = [{"by": one.who, "result": [{"value": {"choices": [one.says]}}]} for one in lines]
        return {"data": {"size": size}, "notes": notes}

    tasks = [task(*row) for row in ITEMS.to_numpy().tolist()]
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    in_cells = ITEMS[["size"]].assign(notes=[json.dumps(one["notes"]) for one in tasks])
    for source in (tmp_path / "tasks.json", in_cells):
        for flag in ("is_", "votes"):
            options = {flag: "notes.result.value.choices", "by": "notes.by"}
            assert said(ruleout.read(source, **options)) == SAID
    with pytest.raises(InputError, match="Did you mean 'choices'"):
        ruleout.read(in_cells, is_="notes.result.value.choice")


def test_counts():
    data = ruleout.read(ITEMS.assign(n_a=[3, 0, None], n_b=["1", "2", ""]), counts="n_*")
    lines = data.y.statements
    assert data.y.classes.tolist() == ["a", "b"]
    assert (lines.item.tolist(), lines.count.tolist()) == ([0, 0, 1], [3, 1, 2])
    assert data.y.mask.tolist() == [[False, True], [True, False], [False, False]]


@pytest.mark.parametrize(
    ("cell", "flag", "out"),
    [
        ("!a", "is_", "a"),
        ("!a; !b", "one_of", "ab"),
        ('["!a", "!c"]', "is_", "ac"),
        ("!a", "not_", "a"),
        ("!a#!b", "one_of", "ab"),
        ("a; b", "rejected", "ab"),
        ('{"choices": ["a", "b"]}', "one_of", "c"),
        ('{"a": 0.2, "b": 0.7, "c": 0.1}', "is_", "ac"),
        ("{'a': 0.0}", "is_", "a"),
        ('{"a": true, "b": false, "c": true}', "one_of", "b"),
    ],
)
def test_what_a_cell_rules_out(cell, flag, out):
    frame = pd.DataFrame({"size": np.arange(4.5), "label": ["a", "b", "c", "a", cell]})
    y = ruleout.read(frame, **{flag: "label"}).y
    assert y.classes.tolist() == ["a", "b", "c"]
    assert "".join(y.classes[y[4]]) == out


def test_a_listed_class_may_start_with_a_bang():
    y = ruleout.read(ITEMS.assign(label=["!a", "a", "!b"]), is_="label", classes=["a", "!a", "b"]).y
    assert y.mask.astype(int).tolist() == [[1, 0, 1], [0, 1, 1], [0, 0, 1]]


def test_a_group_stands_for_its_classes(tmp_path):
    (tmp_path / "classes.csv").write_text("class;group\na;ab\nb;ab\nc;cd\nd;cd\n")
    frame = ITEMS.assign(label=["a", "CD", "!ab"])
    y = ruleout.read(frame, is_="label", classes=tmp_path / "classes.csv").y
    assert y.mask.astype(int).tolist() == [[0, 1, 1, 1], [1, 1, 0, 0], [1, 1, 0, 0]]
    assert y.source[1] == "shortlist"
    frame = ITEMS.assign(label=["a;ab", "c;d", "b"])
    y = ruleout.read(frame, not_="label", classes=tmp_path / "classes.csv").y
    assert y.statements.sizes.tolist() == [2, 2, 1]


def test_a_trusted_column_wins():
    frame = ITEMS.assign(Gold=["a", "b", None], p=["b", "b", "a"], q=["b", "b", "a"])
    y = ruleout.read(frame, is_="Gold", votes=["p", "q"], trusted="gold").y
    assert y.classes[y.mask.argmin(axis=1)].tolist() == ["a", "b", "a"]


def test_ids_that_the_data_lacks_are_counted():
    log = pd.concat([LOG, LOG.assign(key=["k8", "k8", "k9", "k9"])])
    with pytest.warns(RuleOutWarning, match="rows 4, 5, 6, 7: .* lacks the IDs 'k8', 'k9'"):
        assert said(ruleout.read(ITEMS, labels=log, id="key", is_="says", by="who")) == SAID


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": LOG, "is_": "says"}, "needs --id"),
        ({"labels": LOG, "id": "key", "is_": "sais"}, "Did you mean 'says'"),
        ({"labels": LOG, "id": "key", "is_": "says", "by": "whom"}, "Did you mean 'who'"),
        ({"labels": LOG.assign(key=7), "id": "key", "is_": "says"}, "No 'key' of"),
        ({"labels": LOG, "id": "key", "is_": "says", "by": "who", "trusted": "z"}, "made no"),
        ({"labels": LOG.assign(says='{"x": "y"}'), "id": "key", "is_": "says"}, "is no label"),
        (
            {"labels": LOG.assign(says=["[0, 1]", "[1]"] * 2), "id": "key", "votes": "says"},
            "shorter",
        ),
        ({"counts": ["size", "key"]}, "no number of votes"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        ruleout.read(ITEMS, **options)
