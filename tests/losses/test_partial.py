"""`proden` and `pocr`, against values worked out by hand."""

from math import log

import pytest
import torch

import ruleout
from ruleout import losses
from ruleout._training.objective import LossObjective
from ruleout.losses._formulas import consistency

P = torch.tensor([[0.2, 0.6, 0.2], [0.5, 0.25, 0.25]])
MASK = torch.tensor([[False, False, True], [True, False, False]])


def test_proden_weighs_a_row_by_its_last_prediction():
    objective = LossObjective([losses.get("proden")], [ruleout.labels(MASK.numpy())])
    first, second = torch.tensor([0]), torch.tensor([1])
    z = P.log().T[None]
    assert objective(z[..., :1], first).item() == pytest.approx(-(log(0.2) + log(0.6)) / 2)
    later = -0.25 * log(0.5) - 0.75 * log(0.25)
    assert objective(z[..., 1:], first).item() == pytest.approx(later)
    assert objective(z[..., :1], second).item() == pytest.approx(-(log(0.6) + log(0.2)) / 2)


def test_proden_without_a_trainer_has_the_gradient_of_the_likelihood():
    z = P.log().requires_grad_()
    (gradient,) = torch.autograd.grad(losses.get("proden")(z, MASK), z)
    on_candidates = torch.tensor([[0.25, 0.75, 0], [0, 0.5, 0.5]])
    torch.testing.assert_close(gradient, (P - on_candidates) / 2)


def test_the_terms_of_pocr():
    assert losses.get("pocr")(P.log(), MASK).item() == pytest.approx(-(log(0.8) + log(0.5)) / 2)
    weak, strong = P[:1].log().T, P[1:].log().T[None]
    gap = 0.25 * log(0.25 / 0.5) + 0.75 * log(0.75 / 0.25)
    assert consistency(weak, strong, MASK[:1].T.float()).item() == pytest.approx(gap)
