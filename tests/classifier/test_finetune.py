"""Tuning a text encoder, with a tiny untrained one."""

import pickle
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features.columns import Columns, leaves
from ruleout._features.embedded import Weights, reads_text
from ruleout._fit.fit import fit
from ruleout._learners import finetune
from ruleout.errors import InputError, ModelFileError

pytest.importorskip("sentence_transformers", reason="the encoders extra isn't installed")
transformers = pytest.importorskip("transformers")
encoders = pytest.importorskip("ruleout._features.encoders")
WORDS = ["red", "blue", "big", "small", "a", "the", "box", "ball", "cup", "hat"]
QUICK = {"learning_rate": 0.01, "epochs": 1, "random_state": 0}


def pairs(n, seed=0):
    """Texts whose class is whether two words match, which no sum over the words can tell."""
    rng = np.random.default_rng(seed)
    colour, size = rng.integers(2, size=(2, n))
    fill = [" ".join(rng.choice(WORDS[4:], rng.integers(3, 6))) for _ in range(n)]
    rows = [f"{WORDS[c]} {f} {WORDS[2 + s]}" for c, f, s in zip(colour, fill, size, strict=True)]
    return pd.DataFrame({"text": rows}), colour ^ size


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS]))
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.BertConfig(vocab_size=16, num_hidden_layers=1, **sizes)
    torch.manual_seed(0)
    model = transformers.BertModel(config)
    model.embeddings.word_embeddings.weight.data *= 50
    model.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def fitted(folder):
    x, truth = pairs(600)
    options = QUICK | {"epochs": 8, "holdout": 0.1}
    return RuleOutClassifier("finetune", encoder=folder, **options).fit(x, 1 - truth)


@pytest.fixture
def cycles(monkeypatch):
    """The problem, the rows' positions and the result of each cycle of training."""
    calls, tune = [], finetune._tune

    def spy(problem, *arguments):
        _, _, positions, rows, _ = arguments
        calls.append((problem, positions[rows], tune(problem, *arguments)))
        return calls[-1][-1]

    monkeypatch.setattr(finetune, "_tune", spy)
    return calls


def tuned_blocks(model):
    blocks = (block for member in model.stored_.members for block in leaves(member.view))
    return [block for block in blocks if reads_text(block) and block.tuned]


def test_it_learns_what_the_frozen_encoder_cant(folder, fitted):
    (x, truth), (new, wanted) = pairs(600), pairs(300, 1)
    frozen = RuleOutClassifier("linear", encoder=folder).fit(x, 1 - truth)
    assert np.mean(frozen.predict(new) == wanted) < 0.8
    assert np.mean(fitted.predict(new) == wanted) > 0.95
    assert fitted.estimate_.low > 0.85
    assert fitted.predict_sets(new, 0.9).any(axis=None)
    assert "but for the tuned encoder" in fitted.summary_[-1]


def test_the_shared_encoder_and_its_words_stay_as_they_were(folder, fitted):
    (block,), given = tuned_blocks(fitted), transformers.BertModel.from_pretrained(folder)
    shared = encoders.load_encoder(folder, "auto", ())._model
    assert not shared.training
    for ours, theirs in zip(shared.parameters(), given.parameters(), strict=True):
        assert torch.equal(ours, theirs)
    assert not any("_embeddings" in name for name in block.tuned.arrays)


def test_it_survives_its_file_and_pickle(fitted, tmp_path, monkeypatch):
    x = pairs(20, 2)[0]
    expected = fitted.predict_proba(x)
    fitted.save(tmp_path / "model")
    monkeypatch.setenv("RULEOUT_CACHE", str(tmp_path / "empty"))
    for again in (ruleout.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(again.predict_proba(x), expected, atol=1e-5)


def test_weights_of_another_shape_are_refused(fitted):
    (block,), columns = tuned_blocks(fitted), Columns(np.empty((1, 0)), texts=[np.array(["a"])])
    with pytest.raises(ModelFileError, match="don't fit its encoder"):
        replace(block, tuned=Weights({"other": np.zeros(3, np.float32)}))(columns)


def test_partial_fit_moves_the_head_alone(fitted):
    model, (x, truth) = pickle.loads(pickle.dumps(fitted)), pairs(50, 3)
    before, weights = model.predict_proba(x), tuned_blocks(model)[0].tuned
    assert not np.allclose(model.partial_fit(x, truth).predict_proba(x), before)
    assert tuned_blocks(model)[0].tuned is weights


def test_a_seed_gives_one_model(folder):
    (x, truth), model = pairs(100), RuleOutClassifier("finetune", encoder=folder, **QUICK)
    models = [model, clone(model), clone(model).set_params(random_state=1)]
    first, same, other = (one.fit(x, truth).predict_proba(x) for one in models)
    np.testing.assert_array_equal(first, same)
    assert not np.array_equal(first, other)


def test_a_table_with_long_and_empty_texts(folder, cycles, monkeypatch):
    """Training reads the rows as predicting does, though the long ones go in parts."""
    x, truth = pairs(120)
    x["more"] = [" ".join(WORDS[4:] * (row % 7)) + " hat" * (row % 50) for row in range(120)]
    x["size"], x["colour"] = truth + np.arange(120) / 200, ["red", "blue", None] * 40
    kinds = {"text": "text", "more": "text"}
    model = RuleOutClassifier("finetune", encoder=folder, kinds=kinds, **QUICK).fit(x, truth)
    ((problem, _, trained),), (first, second) = cycles, tuned_blocks(model)
    assert first.tuned is second.tuned
    held = problem.views.columns[problem.validation]
    z = trained.predictor(trained.view(held), "cpu").T
    np.testing.assert_allclose(z, trained.logits, atol=0.02 * np.abs(z).max())

    network = finetune._Network(trained.view, trained.predictor, held).eval()
    gradients = []
    for tokens in (100, 10**6):
        monkeypatch.setattr(finetune, "_TOKENS_AT_ONCE", tokens)
        total = network(torch.arange(len(held)))[:, 0].sum()
        gradients += torch.autograd.grad(total, next(iter(network.encoder.tunable.values())))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def rules_and_true_labels(n, n_true):
    """Two rules that go by colour, silent on the last 50 rows, and true labels that go by size."""
    x = pairs(n)[0]
    truth = x["text"].str.endswith("small").to_numpy(int)
    colour = x["text"].str.startswith("blue").to_numpy(int)[: n - 50]
    said, by = [*colour, *truth[:n_true]], [*map("rule {}".format, colour), *[None] * n_true]
    return x, ruleout.labels(is_=said, by=by, item=[*range(n - 50), *range(n_true)], n_items=n)


def test_rules_alone_choose_nothing(folder, cycles):
    model = RuleOutClassifier("finetune", encoder=folder).fit(*rules_and_true_labels(120, 0))
    assert len(cycles) == 1
    assert model.summary_[-1].startswith("Model: tuned encoder, trained")


def test_true_labels_judge_and_overrule_the_rules(folder, cycles):
    model = RuleOutClassifier("finetune", encoder=folder, **QUICK | {"epochs": 4, "batch_size": 16})
    model.fit(*rules_and_true_labels(300, 100))
    (problem, true, _), (_, guessed, _) = cycles
    held = set(problem.validation[problem.validation_labels[1] > 0])
    assert held < set(range(100))
    assert set(true) == set(range(100)) - held
    assert set(guessed) & set(range(250, 300))
    assert not set(guessed) & held
    new = pairs(100, 1)[0]
    assert np.mean(model.predict(new) == new["text"].str.endswith("small")) > 0.9


@pytest.mark.parametrize("helps", [True, False])
def test_self_training_stays_only_if_held_out_labels_gain(folder, monkeypatch, helps):
    x, truth = pairs(200)
    y = ruleout.labels(is_=np.where(np.arange(200) < 80, truth, None))
    tune, made = finetune._tune, []

    def rigged(problem, *arguments):
        made.append(tune(problem, *arguments))
        is_right = helps == (len(made) == 2)
        return replace(made[-1], logits=problem.validation_labels[0] * (9 if is_right else 0))

    monkeypatch.setattr(finetune, "_tune", rigged)
    result = fit(RuleOutClassifier("finetune", encoder=folder, **QUICK).make_job(x, y, None))
    assert len(made) == 2
    assert result.ensemble.base_models[0].view is made[helps].view


def test_rounds_of_em_dont_tune_again(folder, cycles, monkeypatch):
    monkeypatch.setattr("ruleout._fit.fit._WORTH_A_ROUND", -1)
    model = RuleOutClassifier("finetune", encoder=folder, **QUICK).fit(*pairs(100))
    assert len(cycles) == 1
    assert tuned_blocks(model)


def test_a_handful_of_rows_leaves_nothing_to_judge_self_training(folder, cycles):
    y = ruleout.labels(is_=[0, 1, 0, 1, *[None] * 36])
    model = RuleOutClassifier("finetune", encoder=folder, **QUICK).fit(pairs(40)[0], y)
    assert len(cycles) == 1
    assert tuned_blocks(model)


def test_a_time_limit_cuts_it_short(folder):
    model = RuleOutClassifier("finetune", encoder=folder, epochs=10**6, time_limit=1)
    started = time.monotonic()
    assert tuned_blocks(model.fit(*pairs(100)))
    assert time.monotonic() - started < 60


@pytest.mark.parametrize(
    ("limit", "gpu", "tried"), [(None, False, False), (600, False, True), (None, True, True)]
)
def test_the_default_tries_it_or_mentions_it(folder, cycles, monkeypatch, limit, gpu, tried):
    monkeypatch.setattr("ruleout._learners.registry._FEWEST_ROWS_TO_TUNE", 40)
    monkeypatch.setattr(encoders.load_encoder(folder, "auto", ()), "on_gpu", gpu)
    summary = RuleOutClassifier(encoder=folder, time_limit=limit).fit(*pairs(50)).summary_
    assert len(cycles) == tried
    assert ("tuned encoder" in summary[-1]) == tried
    assert any("--model finetune" in line for line in summary) != tried


def test_what_it_cant_do_is_refused(folder, blobs):
    x, truth = pairs(40)
    with pytest.raises(InputError, match="no column holds text"):
        RuleOutClassifier("finetune").fit(blobs[0], blobs[2])
    with pytest.raises(InputError, match="--encoder must name one"):
        RuleOutClassifier("finetune", encoder="none").fit(x, truth)
    with pytest.raises(InputError, match="trains by likelihood only"):
        RuleOutClassifier("finetune", "log", encoder=folder).fit(x, truth)
    with pytest.raises(InputError, match="trains in folds"):
        ruleout.plan(x, truth, model="finetune", encoder=folder)
