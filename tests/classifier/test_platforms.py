"""Stand-ins for macOS and its GPU, and scikit-learn with metadata routing."""

import os
import subprocess
import sys

import numpy as np
import pytest
import sklearn
import torch
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from torch.overrides import TorchFunctionMode

from ruleout import RuleOutClassifier
from ruleout._learners import tree_library
from ruleout.errors import MissingExtraError, RuleOutWarning


def test_the_default_fits_without_libomp(blobs, tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: libomp.dylib')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(tree_library, "_ON_MACOS", True)
    x, truth, y = (part[:60] for part in blobs)
    with pytest.warns(RuleOutWarning, match="without trees.*libomp.dylib.*brew install libomp"):
        fitted = RuleOutClassifier(selection="uniform", epochs=2).fit(x, y)
    assert np.mean(fitted.predict(x) == truth) > 0.8
    with pytest.raises(MissingExtraError, match="brew install libomp"):
        RuleOutClassifier("trees").fit(x, y)


THREADS = """
import os, sys, numpy as np
sys.modules.update(dict.fromkeys(["sklearn", "pandas", "pyarrow"]))  # Slow, and not needed.
from ruleout._learners import tree_library
tree_library._ON_MACOS = True
lightgbm, before = tree_library.load_lightgbm(), len(os.listdir("/proc/self/task"))
model = lightgbm.train({"verbosity": -1}, lightgbm.Dataset(np.eye(200), np.arange(200)), 2)
lightgbm.Booster(model_str=model.model_to_string()).predict(np.eye(200))
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_on_macos_lightgbm_comes_after_torch_and_starts_no_thread(tmp_path):
    (tmp_path / "torch.py").write_text("import sys; print('lightgbm' in sys.modules)")
    two = os.environ | {"OMP_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", THREADS], cwd=tmp_path, env=two)
    assert output.split() == [b"False", b"0"]


class NoDoubles(TorchFunctionMode):
    """As on MPS, a tensor is of double precision only once it has been moved to the CPU."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        found = function(*arguments, **(options := options or {}))
        if function is torch.Tensor.cpu:
            found = found.clone()
            found.at_home = True
        elif isinstance(found, torch.Tensor) and found.dtype == torch.float64:
            given = [one for one in arguments if isinstance(one, torch.Tensor)]
            moved = options.get("device") or any(isinstance(a, torch.device) for a in arguments)
            if moved or not all(
                one.dtype == found.dtype or hasattr(one, "at_home") for one in given
            ):
                raise TypeError(f"{function.__name__} makes doubles, which MPS lacks")
        return found


@pytest.mark.parametrize(
    "options",
    [
        {"model": "linear", "selection": "learn"},
        {"model": "mlp", "loss": "forward", "selection": (1 - np.eye(3)) / 2, "epochs": 1},
        {"model": "cnn", "selection": "uniform", "epochs": 1},
    ],
    ids=["learned", "given", "cnn"],
)
@pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")
def test_no_double_reaches_the_device(pictures, options):
    images, _, y = (part[:60] for part in pictures)
    with NoDoubles():
        p = RuleOutClassifier(**options).fit(images / 255, y).predict_proba(images / 255)
    np.testing.assert_allclose(p.sum(axis=1), 1)


def test_metadata_is_routed_to_fit_and_score(blobs):
    x, y = blobs[0][:, :1], blobs[2]  # One column leaves errors, so that weights tell.
    weights, groups = np.arange(300) % 2, np.arange(300) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        model = RuleOutClassifier("linear", selection="uniform")
        assert make_pipeline(model).fit(x, y).score(x, y) == model.score(x, y)
        model.set_fit_request(groups=True, sample_weight=False)
        model.set_score_request(sample_weight=True)
        how = {"return_estimator": True, "return_indices": True, "error_score": "raise"}
        given = {"groups": groups, "sample_weight": weights}
        found = cross_validate(model, x, y, cv=GroupKFold(2), params=given, **how)
    rows, fitted = found["indices"]["test"][0], found["estimator"][0]
    test = x[rows], y[rows]
    assert found["test_score"][0] == fitted.score(*test, weights[rows]) != fitted.score(*test)
