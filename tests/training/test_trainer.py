import numpy as np
import pytest
import torch
from torch import nn

import ruleout
from ruleout import losses
from ruleout._devices import pick_device
from ruleout._learners.augmentation import move
from ruleout._training.networks import build
from ruleout._training.objective import LossObjective, decomposed
from ruleout._training.stack import DenseStack, ModuleStack
from ruleout._training.trainer import Schedule, Trainer
from ruleout.errors import InputError

X = torch.randn(120, 6, generator=torch.Generator().manual_seed(0))
TRUTH = X[:, :4].argmax(1).numpy()
Y = [ruleout.simulate(TRUTH, size, random_state=size) for size in (1, 2)]


def trained(stack, names, labels, **schedule):
    objective = LossObjective([losses.get(name) for name in names], labels)
    list(
        Trainer(stack, objective, Schedule(**{"epochs": 4, "batch_size": 32} | schedule)).epochs(X)
    )
    return stack.logits(X)


def as_module(stack):
    layers = []
    for weights, bias in stack.layers(0):
        layers += [layer := nn.Linear(*weights.shape), nn.ReLU()]
        layer.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
    return nn.Sequential(*layers[:-1])


@pytest.mark.parametrize("hidden", [None, 7])
@pytest.mark.parametrize("kind", ["dense", "module"])
def test_it_does_what_a_plain_adam_loop_does(hidden, kind):
    stack = DenseStack(6, 4, [5], hidden)
    module = as_module(stack)
    if kind == "module":
        stack = ModuleStack(as_module(stack), 4, torch.device("cpu"))
    optimiser = torch.optim.Adam(module.parameters(), lr=0.01, weight_decay=0.1)
    for _ in range(4):
        optimiser.zero_grad()
        losses.get("l-w")(module(X), Y[1]).backward()
        optimiser.step()
    logits = trained(stack, ["l-w"], [Y[1]], batch_size=120, learning_rate=0.01, weight_decay=0.1)
    torch.testing.assert_close(logits[0].T, module(X), atol=1e-5, rtol=0)


@pytest.mark.parametrize("hidden", [None, 7])
def test_a_run_in_a_stack_gives_what_it_gives_alone(hidden):
    runs = [("ga", Y[0], 1, 0.01), ("log", Y[1], 2, 0.01), ("pc", Y[1], 3, 0.001)]
    names, labels, seeds, rates = zip(*runs, strict=True)
    together = trained(DenseStack(6, 4, seeds, hidden), names, labels, learning_rate=rates)
    for logits, (name, y, seed, rate) in zip(together, runs, strict=True):
        alone = trained(DenseStack(6, 4, [seed], hidden), [name], [y], learning_rate=rate)
        torch.testing.assert_close(logits, alone[0], atol=1e-5, rtol=0)


def test_the_seed_decides_and_the_callers_generator_is_left_alone():
    before = torch.get_rng_state()
    first, again, other = (
        trained(DenseStack(6, 4, [0], 7, dropout=0.2), ["log"], Y[:1], seed=seed)
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_decomposing_before_gives_a_row_for_each_label():
    rows, y = decomposed(ruleout.labels([[0, 2], None, [1]]))
    assert rows.tolist() == [0, 0, 2]
    assert np.asarray(y).nonzero()[1].tolist() == [0, 2, 1]


@pytest.mark.parametrize(("name", "layers"), [("resnet32", 32), ("densenet22", 22)])
def test_the_papers_networks_have_their_depth(name, layers):
    module = build(name, [3, 32, 32], 10)
    assert sum(isinstance(one, nn.Conv2d | nn.Linear) for one in module.modules()) == layers
    assert module(torch.zeros(2, 3, 32, 32)).shape == (2, 10)


def test_resnet32_has_the_published_size():
    assert sum(p.numel() for p in build("resnet32", [3, 32, 32], 10).parameters()) == 464_154


def test_each_image_moves_on_its_own():
    x = torch.arange(6.0).view(1, 1, 2, 3).repeat(3, 1, 1, 1)
    images = move(x, torch.tensor([1, 0, 0]), torch.tensor([0, -1, 0]), torch.tensor([0, 0, 1]) > 0)
    assert images.flatten(1).tolist() == [
        [0, 1, 2, 0, 1, 2],
        [1, 2, 2, 4, 5, 5],
        [2, 1, 0, 5, 4, 3],
    ]


def test_an_absent_device_is_named():
    with pytest.raises(InputError, match="no device 'cuda:99'"):
        pick_device("cuda:99")
