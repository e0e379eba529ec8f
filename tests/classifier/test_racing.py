"""Slow families stop early where they trail, and only there."""

import numpy as np
import pytest

import ruleout
from ruleout._labels.evidence import Evidence
from ruleout._learners.mlp import mlp
from ruleout._learners.protocol import Problem
from ruleout._learners.trees import trees


def steps(learner, *rivals):
    x = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    y = ruleout.labels(is_=x.argmax(axis=1))
    found = learner(Problem(Evidence(y), folds=[np.arange(50)], rivals=rivals), x)
    return found.history["step"][-1]


@pytest.mark.parametrize("learner", [mlp, trees])
def test_a_family_that_trails_is_cut_short(learner):
    assert steps(learner, 0.0, 0.0) < steps(learner) == steps(learner, 5.0, 5.0)


def test_the_mlp_trains_in_full_where_the_linear_model_is_far_behind():
    assert steps(mlp, 1.0, 0.0) == steps(mlp)
