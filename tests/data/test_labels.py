import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleout._data.label_cells import joined_cells
from ruleout.errors import InputError

ODD = ["NA", "None", "01", "1", "Café, bar", "a|b", "x y", "日本語"]


def test_odd_names_stay_what_they_are(understand):
    found = understand({"not": ODD}, not_=["not"])
    assert found.ruled_out == [{name} for name in ODD]


def test_3_and_3_point_0_are_one_class(understand):
    found = understand({"not": ["3", "3.0", "10", "2.00"]}, not_=["not"])
    assert found.classes == [2, 3, 10]


@pytest.mark.parametrize(
    "write",
    [";".join, ",".join, " | ".join, ", ".join, json.dumps, repr, lambda row: str(np.array(row))],
)
def test_ways_to_list_classes(understand, write):
    rows = [["cat", "dog"], ["dog"], [], ["fox", "cat"], ["owl", "fox", "dog"], ["owl"]]
    assert understand({"not": map(write, rows)}, not_=["not"]).ruled_out == list(map(set, rows))


def test_a_mark_inside_a_name_and_between_names(understand):
    found = understand(
        {"not": ["Café, bar", "Café, bar, Shop", "Shop", "Inn, Shop", "Inn"]}, not_=["not"]
    )
    assert found.classes == ["Café, bar", "Inn", "Shop"]


def test_a_mark_before_a_negation_separates(understand):
    assert understand({"y": ["!a; !b", "c"]}, one_of="y").ruled_out[0] == {"a", "b"}


def test_classes_settle_a_doubt(understand):
    cells = {"not": ["a,b", "a", "b"]}
    assert understand(cells, not_=["not"], classes="a,b,c").ruled_out[0] == {"a", "b"}
    assert understand(cells, not_=["not"], classes="a;b;a,b").ruled_out[0] == {"a,b"}


@settings(max_examples=100)
@given(st.lists(st.lists(st.sampled_from([*ODD, "a", "b", "[a]"]), max_size=3, unique=True)))
def test_cells_that_we_write_read_back(understand, rows):
    rows = [["p"], ["q"], *rows]
    assert understand({"not": joined_cells(rows)}, not_=["not"]).ruled_out == list(map(set, rows))


def test_spellings_merge_with_a_note(understand):
    cells = ["Café noir"] * 3 + ["cafe\u0301  NOIR ", "tea"]
    found = understand({"not": cells}, not_=["not"])
    assert found.classes == ["Café noir", "tea"]
    assert "spellings of one class are merged" in found.said


def test_spellings_stay_apart_when_listed_or_both_common(understand):
    assert understand({"not": [*"aAab"]}, not_=["not"], classes="a,A,b").ruled_out[1] == {"A"}
    assert understand({"not": [*"aAbc"] * 20}, not_=["not"]).classes == [*"Aabc"]


def test_a_typo_gets_a_warning(understand):
    found = understand({"not": ["billing", "login"] * 10 + ["biling"]}, not_=["not"])
    assert "row 22, column 'not': 'biling' may be a typo for 'billing'" in found.said


def test_every_kind_of_statement_in_one_file(understand):
    cells = {
        "no": ["a", "", "", "", "", "", "a"],
        "no 2": ["b", "", "", "", "", "", ""],
        "is": ["", "c", "", "", "", "", ""],
        "among": ["", "", "a;d", "", "", "", "a;b"],
        "label": ["", "", "", "b", "b", "d", ""],
        "ok": ["", "", "", "yes", "no", "skip", ""],
    }
    found = understand(
        cells, not_=["no", "NO 2"], is_=["is"], one_of=["among"], suggested="label", answer="ok"
    )
    assert found.ruled_out == [set(row) for row in ("ab", "abd", "bc", "acd", "b", "", "acd")]
    assert " ".join(found.y.source) == "drawn true shortlist answer answer none shortlist"
    assert list(found.kinds) == ["size"]


@pytest.mark.parametrize("pair", ["yes no", "Y N", "TRUE False", "1 0", "1.0 0.0", "accept reject"])
def test_answers(understand, pair):
    cells = {"label": [*"abcab"], "answer": [*pair.split(), "ignore", "skip", ""]}
    found = understand(cells, suggested="label", answer="answer")
    assert found.ruled_out == [{"b", "c"}, {"b"}, set(), set(), set()]


def test_an_audit_column_marks_the_source_and_is_no_feature(understand):
    cells = {"suggested": [*"abc"], "answer": ["y", "n", "y"], "audit": [True, True, False]}
    found = understand(cells, suggested="suggested", answer="answer")
    assert found.y.source.tolist() == ["audit", "audit", "answer"]
    assert list(found.kinds) == ["size"]


@pytest.mark.parametrize(
    "given", [["not_*"], ["not_cat,not_dog,not_fox"], ["not_cat", "not_dog", "not_fox"]]
)
def test_one_column_a_class(understand, given):
    cells = {"not_cat": [1, 0, 0], "not_dog": ["x", "", ""], "not_fox": [False, True, False]}
    assert understand(cells, not_=given).ruled_out == [{"cat", "dog"}, {"fox"}, set()]


def test_statements_on_one_item_unite(understand):
    records = [
        {"key": 7, "team": "x", "w": None, "not": "a"},
        {"key": 8, "team": "y", "w": 2, "not": "c"},
        {"key": 7, "team": "x", "w": 5, "not": "b"},
        {"team": "x", "w": 3, "not": "a"},
        {"team": "y", "w": 4, "not": "b"},
    ]
    found = understand(records, not_=["not"], id="key", group="team")
    assert found.ruled_out == [{"a", "b"}, {"c"}, {"a"}, {"b"}]
    assert found.X.to_dict("list") == {"w": [5, 2, 3, 4]}
    assert found.groups.tolist() == [0, 1, 0, 1]


def test_contradictions_are_listed_by_row_and_can_be_set_aside(understand):
    cells = {"key": [1, 2, 1, 3, 4], "not": ["a", "a", "b", "a;b", "b"]}
    with pytest.raises(InputError, match=r"rows 2, 4, 5: the labels contradict.*--skip-contra"):
        understand(cells, not_=["not"], id="key", label_errors=0)
    found = understand(cells, not_=["not"], id="key", skip_contradictions=True)
    assert (found.rows.tolist(), found.set_aside) == ([1, 4], 2)
    assert found.X["size"].tolist() == [0.25, 1]


@pytest.mark.parametrize(
    ("cells", "options", "said"),
    [
        (
            ["a", "b"],
            {"not_": ["labl"]},
            "no column 'labl', which --not names. Did you mean 'label'",
        ),
        (["a", "b"], {}, "Name the column that holds the labels"),
        (["a", "b"], {"suggested": "label"}, "go together"),
        (["a", "b"], {"suggested": "label", "answer": "label"}, "row 2.*'a' is no answer"),
        (["", ""], {"not_": ["label"]}, "no usable label"),
        (["a", "a"], {"not_": ["label"]}, "only one class"),
        (["cat", "dgo"], {"not_": ["label"], "classes": "cat,dog"}, "row 3.*Did you mean 'dog'"),
        (["a", '["a", "b"]'], {"is_": ["label"]}, "row 3.*--one-of"),
        (["a", "b"], {"not_": ["label"], "classes": "names.txt"}, "no file 'names.txt'"),
        (["a", "b"], {"not_": ["label"], "text": ["label"]}, "can't be a feature too"),
        (["a", "b"], {"not_": ["label"], "drop": ["size"]}, "no column to learn from"),
    ],
)
def test_refusals(understand, cells, options, said):
    with pytest.raises(InputError, match=said):
        understand({"label": cells}, **options)


def test_weak_labels_get_warnings(understand):
    cells = {"label": [*"abc"] * 30, "answer": ["no"] * 90}
    said = understand(cells, suggested="label", answer="answer", classes="a,b,c,d,e").said
    assert "never mention 'd', 'e'" in said
    assert "too few labels for 5 classes" in said
    assert "rejections only" in said
    cells["answer"] = ["no", "yes"] * 45
    assert understand(cells, suggested="label", answer="answer").said == ""


def test_shortlists_among_10_000_classes_take_little_memory(understand):
    picks = (np.arange(10_000)[:, None] + [0, 17, 4001]) % 10_000
    cells = {"among": [";".join(f"c{at}" for at in row) for row in picks]}
    understand({"among": ["a", "b"]}, one_of=["among"])
    tracemalloc.start()
    found = understand(cells, one_of=["among"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.y.shape == (10_000, 10_000)
    assert set(found.classes) - found.ruled_out[1] == {"c1", "c18", "c4002"}
    assert peak < 10_000 * 10_000 / 2  # The mask alone would take a byte a cell.


@pytest.mark.parametrize("classes", [None, "cat,dog,red fox"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_line_break_separates_classes(understand, ending, classes):
    cells = [f"dog{ending}cat", "cat", "dog", "red fox"]
    records = [{"size": at / 4, "not": cell} for at, cell in enumerate(cells)]
    found = understand(records, not_=["not"], classes=classes)
    assert found.ruled_out[0] == {"cat", "dog"}
    assert "merged" not in found.said


@pytest.mark.parametrize("classes", [None, "cat,red fox"])
def test_a_name_may_wrap(understand, classes):
    found = understand({"not": ["red\nfox", "red fox", "cat"]}, not_=["not"], classes=classes)
    assert found.classes == ["cat", "red fox"]


@pytest.mark.parametrize("cell", ["dog/cat", "dog cat", "cat + red fox", "red fox or dog / cat"])
def test_a_name_made_of_other_names_gets_a_warning(understand, cell):
    names = ["cat", "dog", "red fox", "hot dog", "dog-", "1", "5", "1.5"]
    said = understand({"not": [*names, cell]}, not_=["not"]).said
    assert f"row 10, column 'not': {cell!r} is read as a class of its own" in said


@pytest.mark.parametrize("dash", ["-", "--", "–"])
def test_a_dash_may_mean_no_label(understand, dash):
    cells = {"not": [dash, "cat", "dog"]}
    assert f"{dash!r} is read as a class" in understand(cells, not_=["not"]).said
    assert understand(cells, not_=["not"], classes="cat,dog").ruled_out[0] == set()
    assert "read as a class" not in understand({"not": ["+", "-"]}, not_=["not"]).said


@pytest.mark.parametrize("flag", ["not_", "is_"])
@pytest.mark.parametrize(
    "names",
    [
        ["[0-10]", "[10-20]", "(20, 30]", "[30, 40)"],
        ["[0,10]", "(10,20]", "(20,Inf]"],
        ["[0.5 - 1]", "(1-2)", "(3)", "[other]"],
    ],
)
def test_brackets_in_names_stay(understand, flag, names):
    assert understand({"y": names}, **{flag: ["y"]}).classes == sorted(names)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["[0-9];[10-19]", "[0-9]", "[10-19]", "[20-29]"], {"[0-9]", "[10-19]"}),
        (["[cat]", "[cat, dog]", "[dog]", "[fox]"], {"cat"}),
        (["{cat}", "{dog}"], {"cat"}),
        (["[-1  2]", "[3]"], {-1, 2}),
    ],
)
def test_brackets_and_lists(understand, cells, first):
    assert understand({"not": cells}, not_=["not"]).ruled_out[0] == first


def test_a_review_log_that_is_read_without_its_answers_gets_a_hint(understand):
    cells = {"label": [*"abc"], "member": ["yes", "no", "yes"]}
    assert "--suggested" not in understand(cells, not_=["label"]).said
    cells["status"] = ["accept", "reject", "ignore"]
    assert "--suggested 'label' --answer 'status'" in understand(cells, not_=["label"]).said
    assert "--suggested" not in understand(cells, not_=["label"], keep=["status"]).said


def test_sentences_that_repeat_look_like_free_text(understand):
    cells = [f"the parcel number {at} came late" for at in range(50)]
    assert "looks like free text" in understand({"not": cells * 3}, not_=["not"]).said
    assert "free text" not in understand({"not": cells * 10}, not_=["not"]).said


def test_one_of_several_columns_of_ticks_gets_a_hint(understand):
    with pytest.raises(InputError, match="one column a class"):
        understand({"not_cat": ["✓", ""], "not_dog": ["", "✓"]}, not_=["not_cat"])
    cells = {"not_cat": [1, 0], "not_dog": [0, 1]}
    assert "name them all: --not 'not_*'" in understand(cells, not_=["not_cat"]).said
    assert "name them all" not in understand(cells, not_=["not_*"]).said
