"""Graphs that hold a text encoder, served with `tokenizers` and ONNX Runtime alone."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features.columns import leaves
from ruleout._features.embedded import reads_text
from ruleout.errors import InputError

runtime, onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
pytest.importorskip("sentence_transformers", reason="the encoders extra isn't installed")
tokenizers, transformers = map(pytest.importorskip, ["tokenizers", "transformers"])
ROOT = Path(__file__).parents[2]
MAKE = runpy.run_path(f"{ROOT}/tests/classifier/test_encoders.py")
WORDS = ["i", "lost", "my", "card", "why", "is", "the", "loan", "rate", "so", "high", "query", ":"]
ROWS = [" ".join(one) for one in np.random.default_rng(0).choice(WORDS[:-2], (60, 5))]
Y = ruleout.labels(is_=["card" if "card" in row else "loan" for row in ROWS])
ODD = ["", " ", "N/A", "card", " My LOAN?\n", "é 😀 card", "loan " * 300 + "card " * 300]
ODD.append("i" + " " * 5000 + "card")


@pytest.fixture(autouse=True)
def _exact(monkeypatch, tmp_path):
    monkeypatch.setattr("ruleout._features.encoders.half_precision", lambda device: False)
    monkeypatch.chdir(tmp_path)


def check(model, frame):
    """Serve the frame from `model.onnx`: whole, a row at a time, and with no rows."""
    session = runtime.InferenceSession("model.onnx")
    tokenizer = tokenizers.Tokenizer.from_file("model.tokenizer.json")
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])

    def inputs(rows):
        for name, own in columns.items():
            if name in ("numbers", "texts", "categories"):
                yield name, rows[own].to_numpy(float if name == "numbers" else object)
            else:
                field = "ids" if name.startswith("input_ids") else "attention_mask"
                encoded = tokenizer.encode_batch(rows[own[0]].tolist())
                yield name, np.array([getattr(one, field) for one in encoded], np.int64)

    expected = model.predict_proba(frame)
    assert np.ptp(expected, axis=0).max() > 0.1
    for rows in (slice(None), *(slice(at, at + 1) for at in range(len(ODD)))):
        found = session.run(None, dict(inputs(frame[rows])))[0]
        np.testing.assert_allclose(found, expected[rows], atol=2e-4)
    assert session.run(None, {k: v[:0] for k, v in inputs(frame)})[0].shape == (0, 2)


def pooled(*models):
    members = [replace(one, weight=0.4) for model in models for one in model.stored_.members]
    return models[0].adopt(replace(models[0].stored_, members=members))


def test_the_manual_serves_a_model_without_torch(command):
    folder = MAKE["text_encoder"](Path("encoder").absolute(), WORDS)
    model = RuleOutClassifier("kernel", encoder=folder).fit(ROWS, Y)
    model.save("tickets.ruleout")
    told = command("export tickets.ruleout --onnx tickets.onnx").out
    assert "text_embeddings: float32 (rows, 32)" in told
    assert "--with-encoder" in told
    assert not list(Path().glob("*.json"))
    texts = ["I lost my card", "why is the loan rate so high"]
    expected = model.predict_proba(texts)
    assert np.ptp(expected, axis=0).max() > 0.1

    earlier = tokenizers.Tokenizer(tokenizers.models.WordLevel({"an earlier one": 0}))
    earlier.enable_truncation(5)
    earlier.save("tickets.tokenizer.json", pretty=False)
    shutil.move(folder, "moved")
    MAKE["encoders"].load_encoder.cache_clear()
    told = command("export tickets.ruleout --onnx tickets.onnx --with-encoder --encoder moved").out
    assert "input_ids: int64 (rows, tokens)" in told
    assert "Wrote tickets.tokenizer.json" in told
    assert b"an earlier one" not in Path("tickets.tokenizer.json").read_bytes()
    assert sys.prefix.encode() not in Path("tickets.onnx").read_bytes()
    shutil.rmtree("moved")
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "shipping.md").read_text())
    code = "import sys; sys.modules['torch'] = None\n"
    code += next(block for block in blocks if "tokenizer.json" in block)
    code += "print(probabilities.tolist())"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    np.testing.assert_allclose(json.loads(out), expected, atol=2e-4)


def test_tuned_frozen_and_terms_on_two_texts_and_other_columns_with_a_prompt_and_layers():
    folder = MAKE["text_encoder"](Path("encoder").absolute(), WORDS)
    settings = {"prompts": {"query": "query: "}, "truncate_dim": 4}
    dense, words = torch.randn(5, 32), {"max_seq_length": 12}
    MAKE["write_settings"](folder, {"pooling_mode_mean_tokens": True}, dense, words, **settings)
    frame = pd.DataFrame(
        {"a": ROWS, "size": np.arange(60.0), "b": ROWS[::-1], "soil": [*"xy"] * 30}
    )
    tuned = RuleOutClassifier("finetune", encoder=folder, epochs=2, learning_rate=0.01).fit(
        frame, Y
    )
    model = pooled(
        tuned,
        RuleOutClassifier("kernel", encoder=folder).fit(frame, Y),
        RuleOutClassifier("linear", encoder="none").fit(frame, Y),
    )
    columns = model.read_rows(frame).take(np.arange(60))
    block = next(filter(reads_text, leaves(model.stored_.members[0].view)))
    assert np.abs(block(columns) - replace(block, tuned=None)(columns)).max() > 0.01
    inputs = model.to_onnx("model.onnx")
    assert inputs["input_ids"]["tokenizer"] == "model.tokenizer.json"
    assert [inputs[name]["columns"] for name in ("input_ids", "input_ids_2")] == [["a"], ["b"]]
    frame.loc[: len(ODD) - 1, "a"], frame.loc[: len(ODD) - 1, "b"] = ODD, ODD[::-1]
    check(model, frame)
    shapes = [tuple(one.dims) for one in onnx.load("model.onnx").graph.initializer]
    assert shapes.count((5 + len(WORDS), 32)) == 1


def test_an_encoder_that_gives_an_empty_text_no_token():
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(ROWS, 300, special_tokens=["<|endoftext|>"], show_progress=False)
    (folder := Path("encoder").absolute()).mkdir()
    tokenizer.save_model(str(folder))
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=300, n_embd=16, n_layer=1, n_head=2)
    transformers.GPT2Model(config).save_pretrained(folder)
    model = RuleOutClassifier("kernel", encoder=folder).fit(pd.DataFrame({"a": ROWS}), Y)
    model.to_onnx("model.onnx", with_encoder=True)
    check(model, pd.DataFrame({"a": ODD + ROWS}))


def test_no_file_of_the_users_is_overwritten():
    model = RuleOutClassifier(
        "kernel", encoder=MAKE["text_encoder"](Path("encoder").absolute(), WORDS)
    )
    model.fit(ROWS, Y).to_onnx("model.onnx")
    graph = Path("model.onnx").read_bytes()
    (notes := Path("model.tokenizer.json")).write_text('{"my": "notes"}')
    with pytest.raises(InputError, match=r"would overwrite model\.tokenizer\.json"):
        model.to_onnx("model.onnx", with_encoder=True)
    assert (notes.read_text(), Path("model.onnx").read_bytes()) == ('{"my": "notes"}', graph)
