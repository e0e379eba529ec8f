"""Training away from the host. Most of these tests skip without a GPU."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ruleout
from ruleout import RuleOutClassifier, losses, papers
from ruleout._devices import pick_device, seeded
from ruleout._labels.evidence import Evidence
from ruleout._labels.label_model import LabelModel
from ruleout._learners.augmentation import Augment
from ruleout._learners.objectives import objective_for
from ruleout._learners.protocol import Options, Problem
from ruleout._training.networks import build
from ruleout._training.objective import LossObjective
from ruleout._training.stack import DenseStack, ModuleStack
from ruleout._training.trainer import Piece, Schedule, Trainer

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


class Crossings(TorchDispatchMode):
    """Counts the operations that take tensors on one device and give them on another."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = [t for t in tree_leaves((args, kwargs, result)) if torch.is_tensor(t) and t.ndim]
        reads = function is torch.ops.aten._local_scalar_dense.default and not args[0].is_cpu
        self.count += reads or len({tensor.device.type for tensor in tensors}) > 1
        return result


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("loss", ["auto", "cnn", *losses.names()])
def test_no_step_waits_on_the_host(device, loss):
    """A tensor on "meta" has no values, so reading one fails. Copies must not grow with steps."""
    device, y = torch.device(device), ruleout.simulate(np.arange(32) % 3, size="random")
    options = Options(loss="auto" if loss == "cnn" else loss)
    problem = Problem(
        Evidence(y, LabelModel("given", ruleout.selection_matrix("uniform", 3))), options
    )
    counts = []
    for batch_size in (32, 16):
        x = torch.zeros((32, 1, 4, 4) if loss == "cnn" else (32, 5), device=device)
        stack = DenseStack(5, 3, [0], 8, device, dropout=0.2, noise=0.1)
        if loss == "cnn":
            module = torch.nn.Sequential(Augment(1, True), build("cnn", [1, 4, 4], 3))
            stack = ModuleStack(module, 3, device, mixed=True)
        objective, rows = objective_for(problem, 1, device)
        trainer = Trainer(stack, objective, Schedule(1, batch_size))
        if device.type == "meta":  # Torch's fused Adam has no such device.
            trainer._adam.step = lambda gradients, scale: None
        with Crossings() as crossings:
            trainer._one_epoch(Piece(objective, x, rows[:32]), lambda amount: None)
        counts.append(crossings.count)
    assert counts[0] == counts[1] > 0


def test_a_gpu_whose_driver_is_too_old_is_left_alone(monkeypatch):
    def fail(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "get_rng_state", fail)
    before = torch.get_rng_state()
    with seeded(3):
        assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(3))
    assert torch.equal(torch.get_rng_state(), before)
    assert pick_device().type != "cuda"


def test_predicting_on_a_device_leaves_the_network_on_the_host(pictures, monkeypatch):
    """The device "meta" stands in for a GPU."""
    x, _, y = (part[:30] for part in pictures)
    model = RuleOutClassifier("cnn", "log", epochs=1, encoder="none", device="cpu").fit(x, y)
    expected, used = model.predict_proba(x), set()

    def logits(stack, rows):
        used.update(weights.device.type for weights in stack.module.parameters())
        return torch.zeros(1, 3, len(rows))

    with monkeypatch.context() as patch:
        patch.setattr("ruleout._devices.pick_device", lambda name: torch.device("meta"))
        patch.setattr(ModuleStack, "logits", logits)
        model.predict_proba(x)
    assert used == {"meta"}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(x), expected)


@gpu
@pytest.mark.parametrize("model", ["mlp", "cnn", "resnet32", "densenet22"])
@pytest.mark.parametrize("memory", [2, 1e-6])
def test_a_model_from_the_gpu_predicts_where_there_is_none(tmp_path, pictures, model, memory):
    x, truth, y = pictures
    fitted = RuleOutClassifier(model, epochs=10, device="cuda", memory=memory).fit(x, y)
    assert np.mean(fitted.predict(x) == truth) > 0.9
    fitted.save(tmp_path / "model")
    np.save(tmp_path / "x.npy", x)
    code = "import ruleout, numpy as n;"
    code += "n.save('p', ruleout.load('model').predict_proba(n.load('x.npy')))"
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=hidden, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "p.npy"), fitted.predict_proba(x), atol=0.02)


@gpu
@pytest.mark.parametrize("loss", ["log", "ga", "scarce"])
def test_the_gpu_gives_what_the_cpu_gives(clouds, loss):
    x, _, y = clouds
    each = [RuleOutClassifier("linear", loss, epochs=2, device=name) for name in ("cpu", "cuda")]
    np.testing.assert_allclose(*(model.fit(x, y).predict_proba(x) for model in each), atol=0.01)


@gpu
def test_a_sweep_gives_the_cpus_curves(clouds):
    x, truth, _ = clouds
    x = (x - 100) / 10
    data = papers.Dataset("clouds", x[::9], truth[::9], x[1::9], truth[1::9])
    settings = {
        "model": "mlp",
        "epochs": 2,
        "trials": 1,
        "learning_rates": 0.01,
        "weight_decays": 0,
    }
    each = [papers.sweep(data, "ga", device=on, **settings).curves for on in ("cpu", "cuda")]
    np.testing.assert_allclose(*(curves["test_accuracy"] for curves in each), atol=2)


@gpu
def test_an_encoder_gives_the_cpus_vectors(tmp_path):
    library = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    library.BertModel(library.BertConfig(vocab_size=7, **sizes)).save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncard\nloan")
    load = pytest.importorskip("ruleout._features.encoders").load_encoder
    each = [load(str(tmp_path), name)(["card", "loan loan"]) for name in ("cpu", "cuda")]
    np.testing.assert_allclose(*each, atol=0.02)


@gpu
@pytest.mark.parametrize("hidden", [None, 8])
def test_replayed_steps_give_what_plain_steps_give(hidden):
    """Every loss in one stack, at two rates. The last batch of 8 rows has a graph of its own."""
    device, y = torch.device("cuda"), ruleout.simulate(np.arange(200) % 4, size="random")
    x = torch.randn(200, 5, generator=torch.Generator().manual_seed(0)).to(device)
    each = [loss for loss in map(losses.get, losses.names()) for _ in range(2)]
    found = []
    for fixed in (False, True):
        stack = DenseStack(5, 4, range(len(each)), hidden, device)
        schedule = Schedule(6, 64, [0.01, 0.001] * len(losses.names()), 1e-4)
        trainer = Trainer(stack, LossObjective(each, [y] * len(each), device), schedule)
        found.append([np.array(list(trainer.epochs(x, fixed=fixed))), stack.logits(x).cpu()])
    for plain, replayed in zip(*found, strict=True):
        np.testing.assert_allclose(plain, replayed, atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
def test_compiled_steps_give_what_plain_steps_give(device, monkeypatch):
    """The products are large enough for oneDNN. A step that failed to compile would be exact."""
    if device == "cpu" and not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    monkeypatch.setattr("ruleout._training.trainer._STEPS_TO_COMPILE_FOR", 1)
    device, y = torch.device(device), ruleout.simulate(np.arange(200) % 4, size="random")
    x = torch.randn(200, 64, generator=torch.Generator().manual_seed(0)).to(device)
    found = []
    for fixed in (False, True):
        stack = DenseStack(64, 4, [0, 1], 128, device)
        objective = LossObjective([losses.get("log")] * 2, [y, y], device)
        trainer = Trainer(stack, objective, Schedule(3, 64, [0.01, 0.001], [0.0, 0.1]))
        list(trainer.epochs(x, fixed=fixed))
        found.append(stack.logits(x).cpu())
    assert 0 < (found[0] - found[1]).abs().max() < 1e-3


def test_a_function_of_the_users_is_never_replayed():
    y = ruleout.simulate(np.arange(9) % 3)
    own = losses.get("l-w", base=torch.nn.CrossEntropyLoss(reduction="none"))
    kinds = [losses.get("log"), losses.get("l-w", base="mae"), own, lambda z, mask: z.mean()]
    assert [LossObjective([loss], [y]).fixed for loss in kinds] == [True, True, False, False]
