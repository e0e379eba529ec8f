import hashlib
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import ruleout
from ruleout import RuleOutClassifier
from ruleout._io import model_file
from ruleout.errors import InputError, ModelFileError


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    frame, _, y = table
    path = tmp_path_factory.mktemp("model") / "model.ruleout"
    fitted = RuleOutClassifier("linear", encoder="none", holdout=0.2).fit(frame, y)
    fitted.save(path)
    return fitted, path


def test_everything_comes_back(saved, table):
    fitted, path = saved
    loaded = ruleout.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(table[0]), fitted.predict_proba(table[0]))
    assert loaded.get_params() == fitted.get_params()
    for name in ("feature_kinds_", "summary_", "history_", "estimate_", "selection_"):
        assert getattr(loaded, name) == getattr(fitted, name)


@pytest.mark.parametrize("classes", [["01", "1", "NA"], [3, -1, 2**70], [1, "1", "Café, bar"]])
def test_classes_keep_their_type(blobs, tmp_path, classes):
    x, _, y = blobs
    fitted = RuleOutClassifier("linear").fit(x, ruleout.labels(np.asarray(y), classes=classes))
    fitted.save(tmp_path / "m")
    assert ruleout.load(tmp_path / "m").predict(x[:3]).tolist() == classes


def test_a_module_of_ones_own_is_needed_to_predict(blobs, tmp_path):
    x, _, y = blobs
    fitted = RuleOutClassifier(nn.Linear(4, 3), epochs=2).fit(x, y)
    fitted.save(path := tmp_path / "m")
    loaded = ruleout.load(path, module=nn.Linear(4, 3))
    np.testing.assert_array_equal(loaded.predict_proba(x), fitted.predict_proba(x))
    with pytest.raises(InputError, match="module=YourModule"):
        ruleout.load(path).predict(x)
    with pytest.raises(InputError, match="doesn't fit the stored weights"):
        ruleout.load(path, module=nn.Linear(5, 3))


def test_the_file_is_plain_safetensors_with_a_checksum(saved):
    with safetensors.safe_open(saved[1], "numpy") as file:
        stamp = json.loads(file.metadata()["ruleout"])
        document = json.loads(file.get_tensor("document").tobytes())
    blanked = saved[1].read_bytes().replace(stamp["sha256"].encode(), b"0" * 64)
    assert stamp == {"format_version": 3, "sha256": hashlib.sha256(blanked).hexdigest()}
    assert document["records"][-1]["fields"]["classes"] == ["ant", "bee", "cat"]


def test_a_newer_file_is_refused_by_name(saved, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 4)
        saved[0].save(tmp_path / "new.ruleout")
    with pytest.raises(ModelFileError, match=r"new\.ruleout has format version 4.*Upgrade"):
        ruleout.load(tmp_path / "new.ruleout")


@given(st.data())
def test_any_cut_or_change_is_refused(saved, data):
    content = bytearray(saved[1].read_bytes())
    at = data.draw(st.integers(0, 200) | st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[at:]
    else:
        content[at] ^= data.draw(st.integers(1, 255))
    (path := saved[1].with_name("broken.ruleout")).write_bytes(content)
    with pytest.raises(ModelFileError, match=r"broken\.ruleout"):
        ruleout.load(path)


JUNK = st.recursive(
    st.none() | st.integers(-2, 40) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["array", "record", "map"]), inner, max_size=1)
    ),
    max_leaves=3,
)


@given(st.data())
def test_a_sound_checksum_over_unsound_contents_raises_only_our_error(saved, table, data):
    document, arrays = model_file.encode(saved[0].stored_)
    fields = data.draw(st.sampled_from(document["records"]))["fields"]
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(JUNK)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model_file, "encode", lambda root: (document, arrays))
        saved[0].save(path := saved[1].with_name("odd.ruleout"))
    try:
        loaded = ruleout.load(path)
    except ModelFileError as error:
        assert "odd.ruleout" in str(error)  # noqa: PT017
    else:
        assert isinstance(loaded, RuleOutClassifier)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_never_run(tmp_path):
    (tmp_path / "m").write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    with pytest.raises(ModelFileError, match="isn't a ruleout model"):
        ruleout.load(tmp_path / "m")
    assert not (tmp_path / "ran").exists()


def test_linear_and_tree_models_predict_without_torch(blobs, tmp_path):
    x, _, y = blobs
    for name in ("linear", "trees"):
        RuleOutClassifier(name).fit(x, y).save(tmp_path / name)
    script = (
        "import ruleout, sys\n"
        "for name in 'linear', 'trees': print(*ruleout.load(name).predict([[0, 4, 0, 0]]))\n"
        "print('torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["bee", "bee", "False"]
