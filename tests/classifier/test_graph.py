"""Learning from rows without a label."""

import numpy as np
import pytest
from sklearn.datasets import make_moons

import ruleout
from ruleout import RuleOutClassifier
from ruleout._labels.evidence import Evidence
from ruleout._learners.graph import diffuse, fit_gaussians, lazy_walk, train_graph
from ruleout._learners.predictors import Layers
from ruleout._learners.protocol import Problem


def test_a_dozen_labels_spread_over_two_moons(tmp_path):
    x, truth = make_moons(900, noise=0.05, random_state=0)
    y = ruleout.labels(is_=np.where(np.arange(900) < 12, truth, None))
    model = RuleOutClassifier("graph").fit(x, y)
    assert np.mean(model.predict(x) == truth) > 0.97
    assert np.mean(RuleOutClassifier("linear").fit(x, y).predict(x) == truth) < 0.9
    model.save(tmp_path / "model")
    np.testing.assert_allclose(
        ruleout.load(tmp_path / "model").predict_proba(x), model.predict_proba(x)
    )
    (member,) = model.stored_.members
    rows = model.read_rows(x).take(np.arange(900)).through(member.view)
    assert np.abs(rows[:, None] - member.predictor.centres).sum(axis=2).min() > 0


@pytest.mark.parametrize("seed", range(3))
def test_diffusion_is_a_power_of_the_walk(seed):
    rng = np.random.default_rng(seed)
    walk, values = lazy_walk(rng.normal(size=(200, 2))), rng.random((200, 3), dtype=np.float32)
    steps = (1, 8, 30, 500)
    for count, diffused in zip(steps, diffuse(walk, values, steps), strict=True):
        expected = np.linalg.matrix_power(walk.toarray().astype(float), count) @ values
        np.testing.assert_allclose(diffused, expected, atol=1e-4)


def test_a_folds_own_labels_have_no_say_in_its_gaussians():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=400)
    x = (rng.normal(size=(400, 2)) * [1, 8] + 6 * truth[:, None] * [1, 0]).astype(np.float32)
    start = Layers([np.array([[0, 1], [0, 0.1]], "f4")], [np.array([3, 0], "f4")])
    models = [
        fit_gaussians(
            Problem(Evidence(ruleout.labels(is_=y)), folds=[np.arange(10)]), x[:30], x, start
        )
        for y in (truth[:30], np.r_[1 - truth[:10], truth[10:30]])
    ]
    np.testing.assert_array_equal(*(model.weights[0] for model in models))
    assert np.mean(models[0](x, "cpu").argmax(axis=1) == truth) > 0.99


@pytest.mark.parametrize("rows", [[[0.0], [1.0]], [[1.0]] * 12, [[0.0], [1.0]] * 6])
def test_tiny_and_flat_data_still_fit(rows):
    x = np.array(rows, dtype=np.float32)
    trained = train_graph(Problem(Evidence(ruleout.labels(np.arange(len(x)) % 2))), x)
    assert np.isfinite(trained.predictor(x, "cpu")).all()
