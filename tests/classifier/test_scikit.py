import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

import ruleout
from ruleout import RuleOutClassifier
from ruleout.errors import InputError

TRUTH = np.arange(600) % 4
X = np.random.default_rng(0).normal(size=(600, 4)) + 4 * np.eye(4)[TRUTH]
Y = ruleout.simulate(TRUTH)


@pytest.mark.parametrize(
    "own",
    [
        LogisticRegression(),
        RidgeClassifier(),
        RandomForestClassifier(15, min_samples_leaf=10, random_state=0),
    ],
)
def test_it_learns_from_not_labels_and_is_left_unfitted(own, tmp_path):
    model = RuleOutClassifier(own, holdout=0.2).fit(X, Y)
    assert np.mean(model.predict(X) == TRUTH) > 0.95
    assert not hasattr(own, "classes_")
    with pytest.raises(InputError, match="can't be saved"):
        model.save(tmp_path / "model")
    with pytest.raises(InputError):
        model.to_onnx(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (KNeighborsClassifier(), "takes no sample_weight"),
        (MultinomialNB(), "MultinomialNB failed: Negative values .* centred features"),
        (LinearRegression(), "a classifier"),
        (LogisticRegression, "an instance"),
    ],
)
def test_refusals(own, message):
    with pytest.raises(InputError, match=message):
        RuleOutClassifier(own).fit(X, Y)
