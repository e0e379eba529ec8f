"""Stacks, resuming, and the user's own losses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from ruleout import losses, papers
from ruleout._training import trainer
from ruleout._training.stack import DenseStack
from ruleout._training.trainer import Trainer
from ruleout.errors import InputError
from ruleout.papers import _stack, _sweep, _workers
from ruleout.papers._experiments import Cell, Experiment

QUICK = {"trials": 2, "epochs": 4, "learning_rates": 0.05}


@pytest.fixture
def trained(monkeypatch):
    """The runs that are trained from here on."""
    runs = []

    def recorded(data, stack, *rest):
        runs.extend(stack)
        return _stack.train_stack(data, stack, *rest)

    monkeypatch.setattr(_workers, "train_stack", recorded)
    return runs


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("ruleout.papers._figures.draw", lambda *arguments: False)


def planned(data, model, labels, methods, **protocol):
    cells = tuple(Cell(data.name, model, kind, *method) for kind in labels for method in methods)
    trials = _sweep.plan(Experiment(**protocol, epochs=3, last=None, cells=cells), data)
    return [run for _, runs in trials for run in runs]


@pytest.mark.parametrize("model", ["linear", "mlp"])
@pytest.mark.parametrize("way", ["before", "after"])
def test_a_run_in_a_stack_gives_what_it_gives_alone(blobs, model, way):
    labels = ["size=2"] if way == "before" else ["uniform", "size=random"]
    methods = [(loss, way) for loss in ("forward", "pc", "free")]
    runs = planned(
        blobs, model, labels, methods, learning_rates=(1e-3, 1e-2), weight_decays=(0.01,), trials=2
    )
    together = _stack.train_stack(blobs, runs, {}, "cpu")
    assert len({curves["train_loss"][-1] for curves in together.values()}) == len(runs)
    for run, curves in list(together.items())[::5]:
        alone = _stack.train_stack(blobs, [run], {}, "cpu")[run]
        assert curves["train_loss"] == pytest.approx(alone["train_loss"], abs=1e-4)
        assert curves["test_accuracy"] == pytest.approx(alone["test_accuracy"], abs=0.0051)


def test_a_run_follows_a_plain_torch_loop(blobs):
    settings = {"learning_rates": (0.05,), "weight_decays": (0.01,)}
    (run,) = planned(blobs, "linear", ["uniform"], [("forward", "")], trials=1, **settings)
    run = replace(run, batch_size=1000)
    curves = _stack.train_stack(blobs, [run], {}, "cpu")[run]

    parts = blobs.split(run.split_seed(blobs))
    truth = {name: y for name, (_, y) in parts.items()}
    mask = run.draw_labels(np.append(truth["train"], truth["validation"]), 4).mask
    label, held_out = np.split(mask.argmax(1), [len(truth["train"])])
    weights, bias = DenseStack(6, 4, [run.seed_of("weights")]).layers(0)[0]
    weights, bias = (torch.tensor(part, requires_grad=True) for part in (weights, bias))
    adam = torch.optim.Adam([weights, bias], lr=0.05, weight_decay=0.01)

    def logits(part):
        return torch.from_numpy(parts[part][0]) @ weights + bias

    for epoch in range(3):
        p = logits("train").softmax(1)[np.arange(len(label)), label]
        loss = -((1 - p) / 3).log().mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
        test, validation = (logits(x).argmax(1).numpy() for x in ("test", "validation"))
        assert {name: curve[epoch] for name, curve in curves.items()} == pytest.approx(
            {
                "train_loss": loss.item(),
                "test_accuracy": np.mean(test == truth["test"]),
                "validation_accuracy": np.mean(validation == truth["validation"]),
                "validation_estimate": 1 - 3 * np.mean(validation == held_out),
            },
            abs=1e-5,
        )


def test_a_product_in_bfloat16_rounds_its_factors_and_its_result():
    """bfloat16 keeps 8 bits, so 1 + 2⁻⁹ becomes 1, and 257 becomes 256."""
    stack = DenseStack(257, 2, [0])
    stack.parameters[0].fill_(1 + 2**-9)
    stack.parameters[1].fill_(2**-9)
    x = torch.ones(3, 257)
    assert stack.forward(x).unique().item() == 257 * (1 + 2**-9) + 2**-9
    assert stack.forward(x.bfloat16()).unique().item() == 256 + 2**-9
    gradients = stack.backward(torch.full((1, 2, 3), 1 + 2**-9))
    assert [part.unique().item() for part in gradients] == [3, 3 * (1 + 2**-9)]
    assert {part.dtype for part in gradients} == {torch.float32}


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_a_sweep_in_bfloat16_differs_by_rounding_and_says_so(blobs, model):
    options = QUICK | {"model": model, "learning_rates": 1e-3}
    exact, rounded = (papers.sweep(blobs, "log", bfloat16=on, **options) for on in (False, True))
    assert 0 < (rounded.curves.train_loss / exact.curves.train_loss - 1).abs().max() < 0.005
    assert ["bfloat16" in str(results) for results in (exact, rounded)] == [False, True]


def without_a_compiler(graph, **options):
    def call(*arguments):
        raise RuntimeError("No working C++ compiler found")

    return call


@pytest.mark.parametrize("compiler", [lambda graph, **options: graph, without_a_compiler])
@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_every_loss_gives_the_same_traced_as_eager(blobs, monkeypatch, compiler, model):
    """A value that tracing took for a constant would show from the second batch on."""
    methods = [(name, "") for name in losses.names() if name != "pocr"]
    settings = {"learning_rates": (0.001, 0.01), "weight_decays": (0.1,), "trials": 1}
    runs = planned(blobs, model, ["uniform", "size=random"], methods, **settings)
    eager, graphs = _stack.train_stack(blobs, runs, {}, "cpu"), []
    monkeypatch.setattr(trainer, "_STEPS_TO_COMPILE_FOR", 1)
    monkeypatch.setattr(
        torch, "compile", lambda graph, **_: graphs.append(graph) or compiler(graph)
    )
    for run, curves in _stack.train_stack(blobs, runs, {}, "cpu").items():
        assert curves["train_loss"] == pytest.approx(eager[run]["train_loss"], abs=1e-6)
    assert len(graphs) == 1


def test_a_traced_loss_that_keeps_state_learns(blobs, monkeypatch):
    monkeypatch.setattr(trainer, "_STEPS_TO_COMPILE_FOR", 1)
    monkeypatch.setattr(torch, "compile", lambda graph, **_: graph)
    assert papers.sweep(blobs, "proden", **QUICK).table["mean"].item() > 90


def test_a_loss_of_the_users_is_never_compiled(blobs, monkeypatch):
    monkeypatch.setattr(trainer, "_STEPS_TO_COMPILE_FOR", 1)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: pytest.fail("It was compiled."))
    results = papers.sweep(blobs, lambda logits, mask: (logits.softmax(1) * mask).mean(), **QUICK)
    assert results.table["mean"].item() > 90


def test_test_rows_choose_nothing(blobs):
    wrong = papers.Dataset("blobs", blobs.x, blobs.y, blobs.x_test, (blobs.y_test + 1) % 4)
    options = {"trials": 2, "epochs": 8, "learning_rates": [1e-3, 0.2]}
    right, misled = (papers.sweep(data, "log", **options).trials for data in (blobs, wrong))
    pd.testing.assert_frame_equal(right.drop(columns="accuracy"), misled.drop(columns="accuracy"))
    assert right.accuracy.min() > 90 > 10 > misled.accuracy.max()


def test_a_repeated_sweep_trains_only_what_is_new(blobs, tmp_path, trained):
    first = papers.sweep(blobs, "log", out=tmp_path, **QUICK)
    trained.clear()
    pd.testing.assert_frame_equal(
        papers.sweep(blobs, "log", out=tmp_path, **QUICK).curves, first.curves
    )
    papers.sweep(blobs, "log", out=tmp_path, pick_by="ruled-out", **QUICK)
    assert not trained
    papers.sweep(blobs, ["log", "exp"], out=tmp_path, **QUICK | {"trials": 3})
    assert sorted((run.loss, run.trial) for run in trained) == [
        *(("exp", trial) for trial in range(3)),
        ("log", 2),
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"epochs": 5},
        {"seed": 1},
        {"learning_rates": 0.04},
        {"weight_decays": 0},
        {"model": "mlp"},
        {"bfloat16": True},
    ],
)
def test_other_settings_never_reuse_a_run(blobs, tmp_path, trained, change):
    papers.sweep(blobs, "log", out=tmp_path, **QUICK)
    papers.sweep(blobs, "log", out=tmp_path, **QUICK | change)
    assert len(trained) == 4


def test_changed_data_or_a_changed_loss_never_reuses_a_run(blobs, tmp_path, trained):
    scale = 1

    def mine(logits, ruled_out):
        return (scale * logits.softmax(1)[ruled_out]).exp().mean()

    papers.sweep(blobs, mine, out=tmp_path, **QUICK)
    scale = 2
    papers.sweep(blobs, mine, out=tmp_path, **QUICK)
    x = blobs.x.copy()
    x[5, 5] += 1
    changed = papers.Dataset("blobs", x, blobs.y, blobs.x_test, blobs.y_test)
    papers.sweep(changed, mine, out=tmp_path, **QUICK)
    assert len(trained) == 6


def test_a_damaged_run_is_trained_again(blobs, tmp_path, trained):
    first = papers.sweep(blobs, "log", out=tmp_path, **QUICK)
    path = next((tmp_path / "runs").iterdir())
    path.write_bytes(path.read_bytes()[:-20])
    again = papers.sweep(blobs, "log", out=tmp_path, **QUICK)
    pd.testing.assert_frame_equal(again.table, first.table)
    assert len(trained) == 3


@pytest.mark.parametrize(("damaged", "epochs_left"), [(False, 2), (True, 4)])
def test_a_stopped_stack_goes_on_from_its_epoch(blobs, tmp_path, monkeypatch, damaged, epochs_left):
    whole = papers.sweep(blobs, ["ga", "log"], **QUICK)
    one_epoch, epochs = Trainer._one_epoch, []

    def stopping(*arguments):
        epochs.append(None)
        if len(epochs) == 3:
            raise KeyboardInterrupt
        return one_epoch(*arguments)

    monkeypatch.setattr(Trainer, "_one_epoch", stopping)
    monkeypatch.setattr("ruleout._training.context.SECONDS_BETWEEN", 0)
    with pytest.raises(KeyboardInterrupt):
        papers.sweep(blobs, ["ga", "log"], out=tmp_path, **QUICK)
    (checkpoint,) = (tmp_path / "runs").glob("*/*")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    resumed = papers.sweep(blobs, ["ga", "log"], out=tmp_path, **QUICK)
    pd.testing.assert_frame_equal(resumed.curves, whole.curves, check_exact=True)
    assert len(epochs) - 3 == epochs_left
    assert not checkpoint.exists()


def test_an_own_loss_goes_through_the_same_protocol(blobs):
    def mine(logits, ruled_out):
        return logits.softmax(1)[ruled_out].exp().mean()

    curves = papers.sweep(blobs, [mine, "scl-exp"], **QUICK).curves.set_index("loss").train_loss
    assert curves["mine"].tolist() == pytest.approx(curves["scl-exp"].tolist(), abs=1e-5)


def test_a_diverged_cell_is_marked(blobs):
    def broken(logits, ruled_out):
        return (logits * ruled_out).log().mean()

    with pytest.warns(UserWarning, match="'broken' diverged"):
        results = papers.sweep(blobs, [broken, "log"], trials=2, epochs=2)
    assert ["diverged in 2 trials" in note for note in results.table["note"]] == [True, False]
    assert "diverged in 2 trials** (broken)" in repr(results)


def test_a_diverged_setting_is_not_picked(blobs):
    trials = papers.sweep(blobs, "cce", trials=1, epochs=8, learning_rates=[0.2, 1e38]).trials
    assert trials.learning_rate.tolist() == [0.2]


def test_names_stay_text(blobs, tmp_path):
    papers.sweep(blobs, {"=1+1|<b>": "log"}, out=tmp_path, **QUICK)
    for name in ("results.csv", "trials.csv", "curves.csv"):
        assert set(pd.read_csv(tmp_path / name).loss) == {"'=1+1|<b>"}
    assert r"=1+1\|\<b\>" in (tmp_path / "table.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": "lw"}, "Did you mean 'l-w'"),
        ({"loss": lambda logits, mask: logits}, "scalar"),
        ({"loss": ["log", "log"]}, "twice"),
        ({"dataset": np.ones((30, 2))}, "Dataset"),
        ({"labels": "size=4"}, "from 1 to 3"),
        ({"labels": "set1"}, "10 classes"),
        ({"model": "resnet32"}, "needs images"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"trials": 0}, "trials"),
        ({"learning_rates": -1}, "above 0"),
        ({"learning_rates": 0.1, "full_grid": True}, "not both"),
        ({"pick_by": "test"}, "truth, ruled-out"),
    ],
)
def test_bad_requests_are_refused_before_training(blobs, trained, change, message):
    with pytest.raises(InputError, match=message):
        papers.sweep(**{"dataset": blobs, "loss": "log"} | change)
    assert not trained
