"""Trees in a model file are checked before LightGBM reads them."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ruleout
from ruleout import RuleOutClassifier
from ruleout._io.model_file import write_model
from ruleout._learners.predictors import Trees
from ruleout._learners.tree_library import check_trees
from ruleout.errors import ModelFileError


@pytest.fixture(scope="module")
def fitted(table):
    """Its trees split on categories, numbers and gaps."""
    frame, truth, _ = table
    frame = frame[["d", "a"]].assign(kind=np.where(truth == "bee", "x", frame["colour"]))
    frame["d"] = frame["d"].mask(truth == "cat")
    return RuleOutClassifier("trees").fit(frame, ruleout.labels(is_=truth)), frame


def text_of(fitted):
    return fitted[0].stored_.members[0].predictor.models[0]


def resized(text):
    """With `tree_sizes` made true again, so that they don't give a change away."""
    trees = re.findall(r"(?s)Tree=.*?\n\n\n", text)
    return re.sub(r"tree_sizes=.*", "tree_sizes=" + " ".join(str(len(one)) for one in trees), text)


def loaded(fitted, text, path):
    (member,) = (model := fitted[0].stored_).members
    member = replace(member, predictor=Trees([text], member.predictor.bias))
    write_model(path, replace(model, members=[member]))
    return ruleout.load(path)


def test_sound_trees_load_and_their_notes_are_never_read(fitted, tmp_path):
    text = text_of(fitted)
    assert resized(text) == text
    found = loaded(fitted, text.replace("pandas_categorical:null", "["), tmp_path / "m")
    np.testing.assert_array_equal(*(one.predict_proba(fitted[1]) for one in (found, fitted[0])))


def test_trees_of_one_leaf_load(tmp_path):
    model = RuleOutClassifier("trees").fit([[0.0], [0.0], [1.0], [1.0]], ["a", "b", "a", "b"])
    assert "num_leaves=1\n" in text_of([model])
    model.save(tmp_path / "m")
    np.testing.assert_allclose(ruleout.load(tmp_path / "m").predict_proba([[0.0]]), 0.5, atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"split_feature=\d+", "split_feature=900000000"),
        (r"left_child=-?\d+", "left_child=0"),
        (r"right_child=-?\d+", "right_child=-900000"),
        (r"num_leaves=\d+", "num_leaves=4000"),
        (r"leaf_value=\S+", "leaf_value=nan"),
        (r"cat_boundaries=0 \d+", "cat_boundaries=0 90000000"),
        (r"(?s)(num_cat=[1-9].*?\nthreshold=[^\n]*?)\b0(?=[ \n])", r"\g<1>900000"),
        (r"num_class=3", "num_class=4"),
        (r"max_feature_idx=\d+", "max_feature_idx=0"),
        (r"is_linear=0", "is_linear=1"),
        (r"(?s)Tree=2\n.*?\n\n\n", ""),
        (r"(?s)shrinkage.*", ""),
    ],
)
def test_altered_trees_are_refused_on_loading(fitted, tmp_path, old, new):
    text, changes = re.subn(old, new, text_of(fitted), count=1)
    assert changes
    with pytest.raises(ModelFileError, match="cut short or altered"):
        loaded(fitted, resized(text), tmp_path / "m")


def test_trees_for_other_columns_are_refused(fitted, tmp_path):
    text = re.sub(r"(feature_infos=.*)", r"\1 none", text_of(fitted))
    text = text.replace("idx=2", "idx=3").replace("Column_2\n", "Column_2 Column_3\n")
    with pytest.raises(ModelFileError, match="other columns"):
        loaded(fitted, text, tmp_path / "m").predict(fitted[1])


@given(st.data())
def test_any_changed_number_is_refused_or_harmless(fitted, data):
    text = text_of(fitted)
    start, end = data.draw(st.sampled_from([m.span() for m in re.finditer(r"-?\d+", text[:1800])]))
    new = data.draw(st.integers(-3, 12) | st.integers() | st.sampled_from(["", "1 1", "inf", "٣"]))
    text = resized(f"{text[:start]}{new}{text[end:]}")
    try:
        check_trees(text, 3)
    except ValueError:
        return
    assert np.isfinite(Trees([text], np.zeros(3))(np.array([[0, 1, 2], [9, np.nan, -1]]), "")).all()
