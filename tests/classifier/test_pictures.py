"""What pictures get beyond the labels' likelihood: propagation, and `pocr`."""

import numpy as np
import pytest
import torch

import ruleout
from ruleout import RuleOutClassifier, papers
from ruleout._labels.evidence import Evidence
from ruleout._labels.label_model import LabelModel
from ruleout._learners import propagation
from ruleout._learners.propagation import Propagation, propagation_suits
from ruleout._learners.protocol import Deadline, Options, Problem
from ruleout.errors import InputError

TRUTH = np.arange(1200) % 4


def targets(features, y):
    problem = Problem(Evidence(y), Options(device="cpu"), [np.arange(200)])
    return Propagation(problem, features, None).targets(features.astype(np.float32))


@pytest.mark.parametrize("most_rows", [1200, 600])
def test_weak_labels_spread_to_rows_without_any(most_rows, monkeypatch):
    monkeypatch.setattr(propagation, "_ROWS_A_GRAPH", most_rows)
    features = 8 * np.eye(4, 6)[TRUTH] + np.random.default_rng(0).normal(size=(1200, 6))
    found = targets(features, ruleout.simulate(TRUTH[:600]))
    np.testing.assert_allclose(found.sum(axis=0), 1, rtol=1e-5)
    assert np.mean(found.argmax(axis=0)[600:] == TRUTH[600:]) > 0.97


def test_held_out_labels_stay_out_of_the_targets():
    y = ruleout.simulate(TRUTH)
    found = targets(np.random.default_rng(0).normal(size=(1200, 6)), y)
    on_ruled_out = found.T[np.asarray(y)]
    assert on_ruled_out[:200].mean() == pytest.approx(1 / 4, abs=0.02)
    assert on_ruled_out[200:].mean() < 0.01


def test_when_labels_spread():
    def suits(y, n=10_000, matrix=None, **rest):
        return propagation_suits(
            Problem(Evidence(y, LabelModel("given", matrix)), folds=[np.arange(9)], **rest), n
        )

    drawn = ruleout.simulate(TRUTH)
    assert suits(drawn)
    assert suits(ruleout.labels(is_=TRUTH))
    assert not suits(ruleout.labels(is_=np.arange(10_000) % 4))
    assert not suits(drawn, n=1200)
    assert not suits(drawn, matrix=ruleout.selection_matrix("uniform", 4))
    assert not suits(drawn, options=Options(loss="log"))
    assert not suits(drawn, deadline=Deadline(0))


def test_a_cnn_learns_from_unlabelled_pictures(draw_pictures, monkeypatch):
    monkeypatch.setattr(propagation, "_FEWEST_ROWS", 500)
    images, truth, _ = draw_pictures(900)
    y = ruleout.simulate(np.where(np.arange(900) < 60, truth, None))
    with_all, alone = (
        RuleOutClassifier("cnn", epochs=3).fit(images[:n], y[:n]).predict(images) == truth
        for n in (900, 60)
    )
    assert with_all.mean() > max(0.9, alone.mean() + 0.1)


def test_pocr_trains_a_cnn(pictures):
    images, truth, y = pictures
    fitted = RuleOutClassifier(loss="pocr", epochs=6).fit(images, y)
    assert fitted.summary_[-1] == "Model: CNN, trained with the loss pocr."
    assert np.mean(fitted.predict(images) == truth) > 0.9
    with pytest.raises(InputError, match="in memory"):
        fitted.partial_fit(images, y)


def test_pocr_is_refused_where_it_cannot_change_pictures(blobs):
    x, truth, y = blobs
    with pytest.raises(InputError, match="compares changed pictures"):
        RuleOutClassifier("mlp", "pocr").fit(x, y)
    with pytest.raises(InputError, match="compares changed pictures"):
        RuleOutClassifier(torch.nn.Linear(4, 3), "pocr").fit(x, y)
    with pytest.raises(InputError, match="needs images"):
        RuleOutClassifier(loss="pocr").fit(x, y)
    with pytest.raises(InputError, match="changes no picture"):
        papers.sweep(papers.Dataset("blobs", x, truth), ["pocr"], epochs=1, trials=1)
