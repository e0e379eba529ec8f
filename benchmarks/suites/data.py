"""The data sets. `run.py` names their folder in the variable RULEOUT_BENCHMARK_DATA."""

import hashlib
import os
import tarfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import platformdirs
from sklearn.datasets import load_digits

import ruleout

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
IMAGE_ENCODER = "facebook/dinov2-small"
CIFAR_CLASSES = np.array(
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
)
TABLES = {
    "dry_bean": ("Class", "Bean ID", {"sep": ";", "decimal": ","}),
    "hpc_data": ("class", "rownames", {}),
    "letter": ("Letter", "prediction", {}),
}


class Split(NamedTuple):
    x: Any
    truth: np.ndarray
    x_test: Any
    truth_test: np.ndarray

    def head(self, n, n_test=None):
        return Split(self.x[:n], self.truth[:n], self.x_test[:n_test], self.truth_test[:n_test])


def folder():
    return Path(os.environ["RULEOUT_BENCHMARK_DATA"])


def cache_folder():
    root = os.environ.get("RULEOUT_CACHE") or platformdirs.user_cache_path("ruleout")
    path = Path(root, "benchmarks")
    path.mkdir(parents=True, exist_ok=True)
    return path


def split(x, truth, n_test, seed=0):
    """Shuffle the rows, and set `n_test` of them aside."""
    test, train = np.split(np.random.default_rng(seed).permutation(len(x)), [n_test])
    rows = getattr(x, "iloc", x)
    return Split(rows[train], truth[train], rows[test], truth[test])


@cache
def table_rows(name):
    """All of a table's rows, and their classes."""
    if name == "digits":
        x, truth = load_digits(return_X_y=True, as_frame=True)
        return x, truth.to_numpy()
    if name not in TABLES:
        data = ruleout.papers.load_dataset(name, folder())
        return data.x, data.y
    target, stray, options = TABLES[name]
    x = pd.read_csv(folder() / "tables" / f"{name}.csv", **options).drop(columns=stray)
    return x.drop(columns=target), x[target].to_numpy()


def table(name):
    x, truth = table_rows(name)
    return split(x, truth, len(x) // 5)


@cache
def pictures(name):
    """Pictures as bytes. CIFAR-10 has its first 10,000 training rows, and its classes' names."""
    data = ruleout.papers.load_dataset(name, folder())
    shape = (-1, 32, 32, 3) if name == "cifar10" else (-1, 28, 28)

    def as_bytes(x):
        x = x.reshape(shape)
        low, high = x.min(axis=(0, 1, 2)), x.max(axis=(0, 1, 2))
        return np.round(255 * (x - low) / (high - low)).astype(np.uint8)

    x, x_test = as_bytes(data.x), as_bytes(data.x_test)
    if name == "cifar10":
        return Split(x, CIFAR_CLASSES[data.y], x_test, CIFAR_CLASSES[data.y_test]).head(10_000)
    return Split(x, data.y, x_test, data.y_test)


def banking77(intents=None):
    """Banking77's queries, of all intents or of those named."""
    parts = []
    for part in ("train", "test"):
        queries = pd.read_csv(folder() / "text" / f"banking77_{part}.csv")
        if intents is not None:
            queries = queries[queries["category"].isin(intents)]
        parts += [queries[["text"]], queries["category"].to_numpy()]
    return Split(*parts)


@cache
def numeric_rows(name):
    """A table's rows and classes, or the vectors of Banking77's 12 commonest intents."""
    if name != "banking77" and name not in TABLES:
        return table_rows(name)
    x, truth, x_test, truth_test = banking77() if name == "banking77" else table(name)
    x, truth = pd.concat([x, x_test]), np.append(truth, truth_test)
    if name != "banking77":
        return x, truth
    kept = np.isin(truth, pd.Series(truth).value_counts().index[:12])
    return vectors(x["text"][kept].tolist()), truth[kept]


def newsgroups():
    """All posts, whole, with a tenth held out at random, as in Feng et al."""
    with tarfile.open(next((folder() / "20news").glob("*.tar.gz"))) as archive:
        posts = sorted(
            (member.name, archive.extractfile(member).read().decode("latin-1"))
            for member in archive
            if member.isfile()
        )
    groups = np.array([Path(name).parent.name for name, _ in posts])
    return split(pd.DataFrame({"text": [text for _, text in posts]}), groups, len(posts) // 10)


def fill_embedding_cache(*frames):
    """Have ruleout embed the column `text` now, so that no timed fit includes it."""
    texts = pd.concat([frame[["text"]] for frame in frames])
    model = ruleout.RuleOutClassifier("linear", encoder=TEXT_ENCODER, selection="uniform")
    model.fit(texts[:30], np.arange(30) % 3).predict(texts)


def vectors_file(items):
    content = items.tobytes() if isinstance(items, np.ndarray) else "\0".join(items).encode()
    return cache_folder() / f"{hashlib.sha256(content).hexdigest()[:32]}.npy"


def vectors(items):
    """The default encoders' vectors of a list of texts or an array of pictures, kept on disk.

    They are made without ruleout, so every version is measured on the same ones.
    """
    if not (file := vectors_file(items)).exists():
        embed = embed_pictures if isinstance(items, np.ndarray) else embed_texts
        np.save(file, np.vstack([embed(items[i : i + 32]) for i in range(0, len(items), 32)]))
    return np.load(file)


@cache
def pretrained(kind, name):
    import transformers

    return getattr(transformers, kind).from_pretrained(name)


def embed_texts(texts):
    import torch

    tokenizer = pretrained("AutoTokenizer", TEXT_ENCODER)
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
    with torch.inference_mode():
        states = pretrained("AutoModel", TEXT_ENCODER)(**tokens).last_hidden_state
    sums = (states * tokens["attention_mask"][..., None]).sum(dim=1)
    return torch.nn.functional.normalize(sums).numpy()


def embed_pictures(pictures):
    import torch
    from PIL import Image

    size, how = (112, 112), Image.Resampling.BICUBIC
    pixels = np.stack([Image.fromarray(picture).resize(size, how) for picture in pictures]) / 255
    pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]  # As in its training.
    with torch.inference_mode():
        states = pretrained("AutoModel", IMAGE_ENCODER)(torch.tensor(pixels).float().movedim(3, 1))
    return torch.nn.functional.normalize(states.pooler_output).numpy()
