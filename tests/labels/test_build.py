import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import train_test_split

import ruleout
from ruleout.errors import InputError, RuleOutWarning


def ruled_out(y):
    return ["".join(y.classes[row]) for row in np.asarray(y)]


@pytest.fixture
def mixed():
    return ruleout.labels(
        not_=["a", ["a", "b"], None, None, None, None, None, "b"],
        is_=[None, None, "c", None, None, None, None, None],
        one_of=[None, None, None, ["a", "d"], None, None, None, ["a", "b", "c"]],
        suggested=[None, None, None, None, "b", "b", "b", None],
        answer=[None, None, None, None, "no", True, "skip", None],
    )


def test_every_kind_of_statement_mixes(mixed):
    assert ruled_out(mixed) == ["a", "ab", "abd", "bc", "b", "acd", "", "bd"]
    assert " ".join(mixed.source) == "drawn drawn true shortlist answer answer none shortlist"
    assert mixed.sizes.tolist() == [1, 2, 3, 2, 1, 3, 0, 2]


def test_the_source_survives_indexing_and_splitters(mixed):
    assert mixed[[4, 0]].source.tolist() == ["answer", "drawn"]
    assert mixed[mixed.sizes == 3].source.tolist() == ["true", "answer"]
    rows, _, part, _ = train_test_split(np.arange(8), mixed, random_state=0)
    assert part.source.tolist() == mixed.source[rows].tolist()
    assert (np.asarray(part) == np.asarray(mixed)[rows]).all()


MASK = np.array([[True, False, False], [False, True, True], [False, False, False]])


@pytest.mark.parametrize(
    "form",
    [
        MASK,
        MASK.astype(int),
        MASK.tolist(),
        MASK.astype(int).tolist(),
        sparse.csr_matrix(MASK),
        pd.DataFrame(MASK),
        [0, {1, 2}, None],
        [0, [1, 2, ""], " "],
        pd.Series([0.0, (1, 2), np.nan]),
    ],
)
def test_forms_of_y_agree(form):
    y = ruleout.labels(form)
    assert y.classes.tolist() == [0, 1, 2]
    assert (np.asarray(y) == MASK).all()


def test_a_frame_names_the_classes_in_its_order():
    assert ruled_out(ruleout.labels(pd.DataFrame(MASK, columns=["z", "x", "y"]))) == ["z", "xy", ""]


def test_a_class_may_never_be_named():
    assert ruled_out(ruleout.labels(is_=["a"], classes=["c", "b", "a"])) == ["cb"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"is_": ["a", "b"], "item": [0, -1]}, "item must hold rows of X"),
        ({"is_": ["a", "b"], "item": [0, 5], "n_items": 3}, "reach row 5"),
        ({"is_": ["a", "b"], "by": ["x"]}, "by has 1"),
        ({"votes": ["a", "b"]}, "a column for each person"),
        ({"counts": [[1, -2]]}, "no number of votes"),
        ({"not_": ["cat", "dgo"], "classes": ["cat", "dog"]}, "Row 1 .*'dgo'.*Did you mean 'dog'"),
        ({"not_": ["a", "b"], "is_": ["b"]}, "not_ has 2, is_ has 1"),
        ({"not_": [None, ""]}, "no usable label"),
        ({"not_": ["a", "a"]}, "only one class"),
        ({"not_": [0.5, 1]}, "Row 0 .* continuous"),
        ({"is_": [["a", "b"]]}, "Row 0 of is_ names several"),
        ({"suggested": ["a", "b"], "answer": ["no", "maybe"]}, "Row 1 of answer is 'maybe'"),
        ({"suggested": ["a", None], "answer": ["no", "no"]}, "Row 1 has an answer but no"),
        ({"suggested": ["a"]}, "go together"),
        ({"not_": MASK, "classes": ["a", "b"]}, "3 columns, but there are 2 classes"),
    ],
)
def test_bad_labels_name_the_row_and_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        ruleout.labels(**arguments)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["cat", "Cat "], "only in case"), ([1, "1"], "or type"), (["a", "b", "a; b"], "as a list")],
)
def test_lookalike_classes_are_kept_with_a_warning(names, message):
    with pytest.warns(RuleOutWarning, match=message):
        assert len(ruleout.labels(names).classes) == len(names)


def test_predictions_of_another_type_are_refused():
    with pytest.raises(InputError, match="are 'a', 'b', but the labels name 0, 1, 2"):
        ruleout.estimate_accuracy(ruleout.labels([0, 1, 2]), ["a", "b", "a"])


def test_shortlists_among_many_classes_take_little_memory():
    lists = np.random.default_rng(0).integers(10_000, size=(20_000, 3)).tolist()
    tracemalloc.start()
    y = ruleout.labels(one_of=lists, classes=range(10_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # The dense mask would take 200 MB.
    assert set(np.flatnonzero(~y[7])) == set(lists[7])
    assert sparse.issparse(y[:5].mask)


some = st.frozensets(st.integers(0, 4), max_size=4)


@given(st.lists(st.tuples(some, some), min_size=1, max_size=8))
def test_statements_unite_as_sets_do(rows):
    every = set(range(5))
    expected = [not_ | (every - one_of if one_of else set()) for not_, one_of in rows]
    arguments = {"not_": [r[0] for r in rows], "one_of": [r[1] for r in rows], "classes": range(5)}
    # Where all are ruled out, those stay that only one of the two statements rules out, if any do.
    for at, (not_, one_of) in enumerate(rows):
        if expected[at] == every:
            expected[at] = not_ - one_of
    mask = np.asarray(ruleout.labels(**arguments))
    assert [set(np.flatnonzero(row)) for row in mask] == expected


def test_any_frame_names_its_classes():
    class Frame:
        """As much of a Polars DataFrame as is used."""

        columns = ("pine", "oak")

        def __array__(self, dtype=None, copy=None):
            return np.array([[True, False], [False, True]])

    for frame in (Frame(), pa.table({"pine": [True, False], "oak": [False, True]})):
        y = ruleout.labels(frame, classes=["oak", "pine"])
        assert y.mask.tolist() == [[False, True], [True, False]]
