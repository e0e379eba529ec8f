"""How the files of version 0.1.0 in `saved/` were made, with commit eb97903 on PYTHONPATH.

All data is made up. The files stand for what users hold, so they are never made anew. This script
reaches into that commit's private modules, and runs on no other.
"""

import contextlib
import gzip
import json
import lzma
import os
import shutil
import struct
import tempfile
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import test_stored as stored
import test_surface as surface
import torch
import transformers
from conftest import SAVED, reviewing, run
from cyclopts import App

import ruleout
from ruleout import RuleOutClassifier
from ruleout._cli import COMMANDS

Q = np.array([[0, 0.8, 0.2], [0.3, 0, 0.7], [0.6, 0.4, 0]])
NAMES = np.array(["a", "b", "c"])
JSON_LINES = [
    "check labelled.csv --not not --id id",
    "fit labelled.csv --not not --id id --model linear --out new.ruleout",
    "predict items.ruleout items.csv --proba --min-confidence 0.5 --out new.csv",
    "evaluate items.ruleout truth.csv --truth truth --compare new.ruleout",
    "evaluate items.ruleout labelled.csv --not not --compare new.ruleout",
    "ask items.ruleout items.csv -n 5 --out asked.csv",
    "simulate truth.csv --truth truth --out simulated.csv",
    "export items.ruleout --onnx new.onnx",
    "reproduce gao2021-table1 --data data --dataset kmnist --model linear --loss ga --loss l-w "
    "--trials 2 --epochs 1 --learning-rate 0.1 --jobs 1 --out reproduced",
]
rng = np.random.default_rng(0)


@contextlib.contextmanager
def in_a_copy():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(shutil.copytree(SAVED, Path(folder, "saved"))),
    ):
        yield


def other_than(truth):
    return (truth + rng.integers(1, 3, len(truth))) % 3


def european():
    amount, month = rng.uniform(0, 5, 150), rng.integers(1, 13, 150)
    truth = np.where(month > 6, 2, amount > 2)
    rows = {
        "amount": [f"{value:.2f}".replace(".", ",") for value in amount],
        "day": [f"{rng.integers(1, 29):02}/{one:02}/2024" for one in month],
        "not": NAMES[other_than(truth)],
    }
    pd.DataFrame(rows).to_csv("european.csv", sep=";", index=False)
    run("fit european.csv --not not --model linear --out european.ruleout")
    Path("european.csv").unlink()
    lines = ["amount,day", '"1,250",01/02/2024', '"2,500",02/01/2024', '"4,125",03/11/2024']
    Path("ambiguous.csv").write_text("\n".join(lines) + "\n")
    return stored.predicted(run, "european.ruleout", "ambiguous.csv")


def encoder():
    words = ["card", "loan", "app", "my", "the", "why"]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 16}
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    torch.manual_seed(0)
    network = transformers.BertModel(config)
    network.embeddings.word_embeddings.weight.data *= 50
    network.save_pretrained("encoder")
    Path("encoder/vocab.txt").write_text("\n".join(vocabulary) + "\n")
    truth = np.arange(120) % 3
    said = np.where(rng.random(120) < 0.3, other_than(truth), truth)
    texts = [" ".join([*rng.choice(words[3:], 4), words[one]]) for one in said]
    model = RuleOutClassifier("kernel", encoder="encoder")
    # The file then holds the name as it holds a hub's, and not this machine's path.
    with patch.object(Path, "resolve", lambda path: path):
        model.fit(texts, NAMES[other_than(truth)]).save("encoder.ruleout")
    assert b'"embedded"' in Path("encoder.ruleout").read_bytes()
    new = [f"why my the my {word}" for word in words[:4]]
    return dict(zip(new, model.predict_proba(new), strict=True))


def resnet():
    truth = np.arange(96) % 3
    images = rng.integers(40, size=(96, 8, 8)).astype(np.uint8)
    for image, kind in zip(images, truth, strict=True):
        image[[np.s_[3, :], np.s_[:, 3], np.s_[2:5, 2:5]][kind]] = 255
    model = RuleOutClassifier("resnet32", selection="uniform", epochs=8, learning_rate=3e-4)
    model.fit(images, other_than(truth))
    # With three values a layer, the file packs to a fifteenth of its size.
    for weights in model._model.members[0].predictor.state.values():
        if weights.ndim == 4:
            step = 1.2 * weights.std()
            weights[...] = np.clip(np.round(weights / step), -1, 1) * step + 0.0
    model.save(path := Path("resnet.ruleout"))
    np.save("images.npy", images[:6])
    found = ruleout.load(path).predict_proba(images[:6])
    Path("resnet.ruleout.xz").write_bytes(lzma.compress(path.read_bytes(), preset=9))
    path.unlink()
    return found


def points():
    truth = np.arange(1300) % 3
    x = np.round(rng.normal(10 * np.eye(3)[truth], 5)).astype(np.int8)
    wrong = np.array([rng.choice(3, p=Q[one]) for one in truth])
    np.savez_compressed("points.npz", x=x, truth=truth.astype(np.int8), wrong=wrong.astype(np.int8))


def selection(name, how):
    x, _, wrong = stored.points()
    model = RuleOutClassifier("linear", selection=how).fit(x[:1000], wrong[:1000])
    model.save(f"{name}.ruleout")
    return {
        "matrix": model.selection_matrix_,
        "probabilities": model.predict_proba(x[:5]),
        "score": model.score(x[-300:], wrong[-300:]),
    }


def items():
    x = rng.uniform(0, 6, 150).round(2)
    truth = (x // 2).astype(int)
    rows = pd.DataFrame({"id": range(150), "x": x, "shade": rng.choice(["p", "q"], 150)})
    rows[:40].to_csv("items.csv", index=False)
    rows[:40].assign(truth=NAMES[truth[:40]]).to_csv("truth.csv", index=False)
    rows.assign(**{"not": NAMES[other_than(truth)]})[40:].to_csv("labelled.csv", index=False)
    run("fit labelled.csv --not not --id id --model linear --out items.ruleout")


def truthful(state):
    question = state["question"]
    x = next(field["text"] for field in question["fields"] if field["name"] == "x")
    right = NAMES[int(float(x) // 2)] in question["classes"]
    return {"turn": state["turn"], "answer": "yes" if right else "no"}


def answers():
    with reviewing(stored.ANSWERS) as send:
        _, state = send("GET /state")
        for turn in range(24):
            skipped = {"answer": "skip"} if turn == 5 else {}
            _, state = send("POST /answer", truthful(state) | skipped)
    return state["counts"]


def proposals():
    with reviewing("items.csv --classes a,b,c --mode propose --answers proposals.csv") as send:
        _, state = send("GET /state")
        for _ in range(24):
            _, state = send("POST /answer", truthful(state))


def sheets():
    run("ask items.ruleout labelled.csv --not not -n 20 --all-rows --out questions.csv")
    run("ask items.ruleout items.csv --audit -n 30 --out audit.csv")
    for name in ("questions.csv", "audit.csv"):
        sheet = pd.read_csv(name, dtype=str, keep_default_na=False)
        right = sheet["suggested"] == NAMES[(sheet["x"].astype(float) // 2).astype(int)]
        sheet["answer"] = np.where(sheet["suggested"] == "", "", np.where(right, "yes", "no"))
        sheet.to_csv(name, index=False)
    line = "evaluate items.ruleout audit.csv --suggested suggested --answer answer --json"
    found = json.loads(run(line))
    return [found["rows"], found["accuracy"], *found["interval"]]


def sweep():
    found = stored.sweep("sweep")
    for picture in Path("sweep").rglob("*.png"):
        picture.unlink()
    return found


def tiny_kmnist():
    Path("data/kmnist").mkdir(parents=True)
    y = np.arange(200, dtype=np.uint8) % 10
    x = 255 * np.eye(10, 16, dtype=np.uint8)[y].reshape(-1, 4, 4)
    for part in ("train", "t10k"):
        for name, array in (("images-idx3", x), ("labels-idx1", y)):
            header = struct.pack(f">2x2B{array.ndim}I", 8, array.ndim, *array.shape)
            packed = gzip.compress(header + array.tobytes(), mtime=0)
            Path(f"data/kmnist/{part}-{name}-ubyte.gz").write_bytes(packed)


def write(name, content):
    text = json.dumps(content, indent=1, default=lambda value: value.tolist())
    (SAVED / name).write_text(text + "\n")


SAVED.mkdir()
os.chdir(SAVED)
points()
items()
proposals()
tiny_kmnist()
expected = {
    "european": european(),
    "encoder": encoder(),
    "resnet": resnet(),
    "given": selection("given", Q),
    "learned": selection("learned", "learn"),
    "counts": answers(),
    "audit": sheets(),
    "sweep": sweep(),
}
Path("predicted.jsonl").unlink()
with in_a_copy():
    write("expected.json", expected | {n: stored.understood(run, n) for n in stored.LABELLED})
    # Only ruleout itself calls the constructors of these.
    results = ("ruleout.Labels", "ruleout.losses.Loss", "ruleout.papers.Results")
    found = {
        "names": surface.names(),
        "signatures": {n: one for n, one in surface.signatures().items() if n not in results},
        "flags": {command: surface.flags(run, command) for command in COMMANDS},
        "routes": surface.routes(reviewing),
        "json": {line: surface.json_keys(run, line) for line in JSON_LINES},
    }
    for command, listed in found["flags"].items():
        app = App(default_command=getattr(import_module(f"ruleout._cli.{command}"), command))
        accepted = {one.name for one in app.assemble_argument_collection() if not one.children}
        assert {name for name in accepted if name[0] == "-"} <= set(listed), command
    write("surface.json", found)
