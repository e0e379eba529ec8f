"""The gradient that networks descend is that of the labels' likelihood."""

import numpy as np
import pytest
import torch

import ruleout
from ruleout._labels.evidence import Evidence
from ruleout._learners.objectives import Likelihood
from ruleout._learners.protocol import Problem
from ruleout._training.objective import Objective

CPU = torch.device("cpu")


def test_the_loss_of_even_odds_is_the_log_of_the_candidates_share():
    y = ruleout.simulate(np.arange(40) % 4, size=2, random_state=0)
    objective = Likelihood(Problem(Evidence(y)), np.arange(40), CPU)
    losses, _ = objective.differentiate(torch.zeros(1, 4, 8), torch.arange(8))
    assert losses.item() == pytest.approx(np.log(2), abs=2e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_written_gradient_is_autograds(seed):
    rng = np.random.default_rng(seed)
    n, k, runs = 30, int(rng.integers(2, 9)), int(rng.integers(1, 4))
    y = ruleout.simulate(np.arange(n) % k, size="random", random_state=seed)
    offset = rng.normal(size=(k, n)).astype(np.float32) if seed % 2 else None
    seen = rng.choice([0, 1, 2.5], size=(runs, n))
    objective = Likelihood(Problem(Evidence(y), offset=offset), rng.integers(n, size=50), CPU, seen)
    objective.collapse_penalty = 0.3 * (seed // 4)
    z = torch.tensor(3 * rng.normal(size=(runs, k, 16)), dtype=torch.float32)
    examples = torch.tensor(rng.integers(50, size=16))
    written = objective.differentiate(z, examples)
    torch.testing.assert_close(written, Objective.differentiate(objective, z, examples))
