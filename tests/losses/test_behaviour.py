"""What holds for every loss."""

import numpy as np
import pytest
import torch

import ruleout
from ruleout import losses
from ruleout.errors import InputError

every_loss = pytest.mark.parametrize("name", losses.names())


def batch(k=4, n=9, size="random"):
    z = torch.randn(n, k, dtype=torch.float64, generator=torch.Generator().manual_seed(k))
    y = ruleout.simulate(np.arange(n) % k, size, classes=range(k))
    return z.requires_grad_(), torch.tensor(np.asarray(y))


@pytest.mark.parametrize("name", [name for name in losses.names() if name != "proden"])
def test_gradients_match_finite_differences(name):
    """No gradient passes through the weights of `proden`, so it has a test of its own."""
    z, mask = batch()
    assert torch.autograd.gradcheck(lambda z: losses.get(name)(z, mask), [z])


@every_loss
@pytest.mark.parametrize("k", [2, 5])
@pytest.mark.parametrize("labels", ["all", "one class", "some rows", "none"])
def test_finite_at_extreme_logits(name, k, labels):
    z, mask = batch(k, 32)
    z = (1e4 * z.detach().sign()).float().requires_grad_()
    mask[:, 1:] &= labels != "one class"
    mask[::2] &= labels != "some rows"
    mask &= labels != "none"
    value = losses.get(name)(z, mask)
    (gradient,) = torch.autograd.grad(value, z)
    assert value.isfinite()
    assert gradient.isfinite().all()
    assert (gradient[~mask.any(1)] == 0).all()
    assert labels != "none" or value == 0


@pytest.mark.parametrize("name", ["forward", "likelihood"])
def test_finite_where_the_matrix_has_zeros(name):
    z = torch.tensor([[1e4, -1e4, -1e4]] * 3, requires_grad=True)
    value = losses.get(name, Q=np.roll(np.eye(3), 1, axis=1))(z, np.eye(3, dtype=bool))
    assert value.item() == pytest.approx(4e4 / 3)
    assert torch.autograd.grad(value, z)[0].isfinite().all()


@every_loss
def test_rows_that_rule_out_nothing_do_not_count(name):
    z, mask = batch()
    padded = torch.cat([z, torch.ones(3, 4)]), torch.cat([mask, torch.zeros(3, 4, dtype=bool)])
    torch.testing.assert_close(losses.get(name)(*padded), losses.get(name)(z, mask))


@pytest.mark.parametrize("name", [name for name in losses.names() if losses.get(name).decompose])
def test_a_set_decomposes_into_a_row_for_each_label(name):
    z, mask = batch()
    rows, columns = mask.nonzero(as_tuple=True)
    expanded = losses.get(name)(z[rows], torch.eye(4, dtype=bool)[columns])
    torch.testing.assert_close(losses.get(name)(z, mask), expanded)


@every_loss
def test_it_learns_in_a_plain_loop(name):
    truth = torch.arange(600) % 3
    x = 2 * torch.eye(3)[truth] + 0.3 * torch.randn(600, 3, generator=torch.manual_seed(0))
    mask, loss = torch.tensor(np.asarray(ruleout.simulate(truth.numpy()))), losses.get(name)
    weights = torch.zeros(3, 3, requires_grad=True)
    optimiser = torch.optim.Adam([weights], lr=0.05)
    for _ in range(30):
        optimiser.zero_grad()
        loss(x @ weights, mask).backward()
        optimiser.step()
    assert (loss.scores(x @ weights).argmax(1) == truth).float().mean() > 0.95


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: losses.get("lw"), "Did you mean 'l-w'"),
        (lambda: losses.get("l-w", lamda=1), "Unknown l-w option 'lamda'"),
        (lambda: losses.get("gce", q=2), "at most 1"),
        (lambda: losses.get("pc", decompose="during"), "Unknown decomposition"),
        (lambda: losses.get("log")(torch.zeros(2, 3), torch.tensor([0, 1])), "boolean n×K mask"),
        (lambda: losses.get("log")(torch.zeros(1, 2), [[True, True]]), "Row 0 .* every class"),
        (lambda: losses.get("ga", Q=[[0, 0.5, 0.5], [0, 0.5, 0.5], [1, 0, 0]]), "inverse"),
        (lambda: losses.get("nn", Q=np.eye(2))(*batch()), "Q is for 2 classes"),
        (lambda: losses.get("forward", Q=np.eye(2))(*batch()), "for 2 classes, not 4"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_loss_takes_on_only_the_options_that_it_lacks():
    matrix, other = (ruleout.selection_matrix("set1", random_state=seed) for seed in (0, 1))
    z, mask = torch.arange(10.0)[None] / 3, np.eye(10, dtype=bool)[[3]]
    plain = losses.get("forward", decompose="before")
    given = plain.with_defaults(Q=matrix, lam=2)
    expected = -np.log(z.softmax(1).numpy() @ matrix[:, 3])
    assert given(z, mask) == given.with_defaults(Q=other)(z, mask) == pytest.approx(expected[0])
    assert plain.with_defaults(Q=None)(z, mask) == plain(z, mask) != given(z, mask)
    assert given.decompose == "before"


def test_a_fit_gives_its_selection_matrix_to_the_free_risk():
    """Read as uniform, labels that always rule out the next class can't tell two classes apart."""
    truth = np.arange(600) % 3
    x = np.eye(3)[truth] + 0.1 * np.random.default_rng(0).normal(size=(600, 3))
    q = np.roll(np.eye(3), 1, axis=1)
    model = ruleout.RuleOutClassifier("linear", loss="free", selection=q)
    model.fit(x, ruleout.simulate(truth, selection=q))
    assert model.predict_proba(x)[np.arange(600), truth].mean() > 0.9
