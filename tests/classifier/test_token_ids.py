"""A module of the user's that takes whole numbers: as IDs, or as amounts."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import ruleout
from ruleout import RuleOutClassifier
from ruleout.errors import InputError

QUICK = {"epochs": 10, "learning_rate": 0.2}


def tokens(n=150):
    """Rows of four IDs below 12, whose remainders by 3 are the class."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=n)
    return 3 * rng.integers(4, size=(n, 4)) + truth[:, None], truth, ruleout.labels(is_=truth)


class Through(nn.Module):
    """A function of the rows and of some layers."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def hashed():
    """It would run on floats too, and lose the last digits of large IDs."""
    return Through(lambda x, bag: bag(x.long().flatten(1) % 12), nn.EmbeddingBag(12, 3))


@pytest.mark.parametrize(
    "form", [np.uint8, np.float64, np.ndarray.tolist, lambda x: pd.DataFrame(x, dtype="Int64")]
)
def test_ids_in_any_form_reach_an_embedding(form):
    x, truth, y = tokens()
    module = nn.Sequential(nn.Embedding(12, 4), nn.Flatten(), nn.LazyLinear(3))
    model = RuleOutClassifier(module, **QUICK).fit(form(x), y)
    assert model.predict(form(x)).tolist() == truth.tolist()


def test_rows_that_differ_only_in_large_ids_are_no_copies():
    x, _, y = tokens()
    model = RuleOutClassifier(hashed(), **QUICK).fit(x := x + 12 * 2**58, y)
    assert model.trained_on(x).all()
    assert not model.trained_on(x + 12).any()


@pytest.mark.parametrize("shape", [(-1, 4), (-1, 2, 2)])
def test_large_ids_are_never_rounded(tmp_path, shape):
    x, truth, y = tokens()
    x = x.reshape(shape) + 12 * 2**58
    RuleOutClassifier(hashed(), **QUICK).fit(x, y).save(tmp_path / "model")
    model = ruleout.load(tmp_path / "model", module=hashed())
    assert model.predict(x).tolist() == truth.tolist()
    moved = (truth + 1) % 3
    model.set_params(epochs=20).partial_fit(x, ruleout.labels(is_=moved))
    assert model.predict(x).tolist() == moved.tolist()


def test_ids_stream_from_a_mapped_array(tmp_path):
    x, truth, y = tokens(2500)
    np.save(tmp_path / "x.npy", x + 12 * 2**58)
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    model = RuleOutClassifier(hashed(), epochs=1, learning_rate=0.05, memory=1e-5).fit(x, y)
    assert "then made 1 pass over all the training rows" in model.summary_[-1]
    assert model.predict(x).tolist() == truth.tolist()


def test_a_module_without_an_embedding_that_needs_integers():
    x, truth, y = tokens()
    module = Through(lambda x, f: f(nn.functional.one_hot(x, 12).sum(1).float()), nn.Linear(12, 3))
    assert RuleOutClassifier(module, **QUICK).fit(x, y).predict(x).tolist() == truth.tolist()


@pytest.mark.parametrize(
    "module",
    [
        nn.Linear(4, 3),
        Through(lambda x, e, f: e(x[:, 0].long()) + f(x), nn.Embedding(12, 3), nn.Linear(4, 3)),
        # Only in training does dropout refuse integers.
        Through(
            lambda x, d, e: (d(x)[..., None] * e.weight).sum(1), nn.Dropout(), nn.Embedding(4, 3)
        ),
        Through(lambda x, e: (x[..., None] * e.weight).sum(1), nn.Embedding(4, 3)),
    ],
)
def test_counts_train_as_their_floats_do(module):
    x, _, y = tokens()
    one, other = (RuleOutClassifier(module, epochs=1).fit(rows, y) for rows in (x, x + 1e-12))
    np.testing.assert_allclose(one.predict_proba(x + 0.5), other.predict_proba(x + 0.5), atol=1e-5)
    assert np.abs(one.predict_proba(x + 0.5) - one.predict_proba(x)).max() > 1e-3


def test_a_module_that_changes_its_input_leaves_the_rows_alone():
    x, _, y = tokens()
    rows = x.astype(np.float32)
    module = Through(lambda x, f: f(x.div_(12)), nn.Linear(4, 3))
    RuleOutClassifier(module, epochs=1).fit(rows, y).predict(rows)
    np.testing.assert_array_equal(rows, x)


def test_what_is_no_id_is_refused():
    x, _, y = tokens()
    module = Through(lambda x, e: torch.sum(e(x), 1), nn.Embedding(12, 3))
    model = RuleOutClassifier(module, epochs=1).fit(x, y)
    for rows, cause in [(x + 12, "int64.*out of range"), (x + 0.5, "float32.*indices")]:
        with pytest.raises(InputError, match=cause):
            model.predict(rows)
        with pytest.raises(InputError, match=cause):
            RuleOutClassifier(module, epochs=1).fit(rows, y)
