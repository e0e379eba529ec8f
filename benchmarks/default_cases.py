"""The work on which `default.py` measures the default: data, labels and targets."""

import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import ruleout
from ruleout._features.columns import Columns
from ruleout._features.embedded import TEXT_ENCODER, embedded_blocks
from ruleout.papers import load_dataset


def images(name, folder):
    data = load_dataset(name, folder)
    shape = (-1, 32, 32, 3) if name == "cifar10" else (-1, 28, 28)

    def as_bytes(x):
        x = x.reshape(shape)
        low, high = x.min(axis=(0, 1, 2)), x.max(axis=(0, 1, 2))
        return np.round(255 * (x - low) / (high - low)).astype(np.uint8)

    rows = slice(10_000 if name == "cifar10" else None)
    return as_bytes(data.x)[rows], data.y[rows], as_bytes(data.x_test), data.y_test


def split(x, truth, share):
    order = np.random.default_rng(0).permutation(len(x))
    test, train = np.split(order, [int(share * len(x))])
    return x.iloc[train], truth[train], x.iloc[test], truth[test]


def table(file, truth, drop, folder, **options):
    frame = pd.read_csv(folder / "tables" / file, **options).drop(columns=drop)
    return split(frame.drop(columns=truth), frame[truth].to_numpy(), 0.2)


def banking(folder):
    train, test = (pd.read_csv(folder / f"text/banking77_{part}.csv") for part in ("train", "test"))
    return train.text, train.category.to_numpy(), test.text, test.category.to_numpy()


def news(folder):
    """All posts, whole, with a tenth held out at random, as in Feng et al."""
    with tarfile.open(next((folder / "20news").glob("*.tar.gz"))) as archive:
        posts = sorted(
            (member.name, archive.extractfile(member).read().decode("latin-1"))
            for member in archive
            if member.isfile()
        )
    groups = np.array([Path(name).parent.name for name, _ in posts])
    return split(pd.Series([text for _, text in posts]), groups, 0.1)


DATA = {
    **{name: partial(images, name) for name in ("mnist", "fashion-mnist", "kmnist", "cifar10")},
    "dry_bean": partial(table, "dry_bean.csv", "Class", "Bean ID", sep=";", decimal=","),
    "hpc_data": partial(table, "hpc_data.csv", "class", "rownames"),
    "letter": partial(table, "letter.csv", "Letter", "prediction"),
    "banking77": banking,
    "20news": news,
}


def drawn(x, truth, seed, folder, size=1, selection="uniform", true_each=0):
    if selection == "human":
        file = folder / "cifar10/human_selection_matrix.csv"
        selection = pd.read_csv(file, index_col=0).to_numpy()
    y = ruleout.simulate(truth, size, selection, seed)
    if not true_each:
        return y
    rng = np.random.default_rng(seed)
    known = np.full(len(truth), None)
    for name in y.classes:
        known[rng.choice(np.flatnonzero(truth == name), true_each, replace=False)] = name
    return ruleout.labels(np.asarray(y) & pd.isna(known)[:, None], is_=known, classes=y.classes)


def answered(x, truth, seed, folder):
    """A yes or no to the class whose name is nearest to the text."""
    names, columns = np.unique(truth), Columns(np.empty((len(x), 0)), texts=[x.to_numpy(object)])
    (block,) = embedded_blocks(columns, [], TEXT_ENCODER)
    vectors, directions = (
        block(columns),
        block.of([name.replace("_", " ") for name in names], columns),
    )
    suggested = names[(vectors @ directions.T).argmax(axis=1)]
    return ruleout.labels(suggested=suggested, answer=suggested == truth, classes=names)


@dataclass(frozen=True)
class Case:
    """With `renamed`, the target is for the best naming of the groups, and needs the warning.

    `paper` is the model and the papers' loss that the default is set beside.
    """

    title: str
    data: str
    target: float
    labels: Callable = drawn
    renamed: bool = False
    paper: tuple[str, str] | None = None


def fashion(title, target, renamed=False, paper=None, **options):
    labels = partial(drawn, **options)
    return Case(f"Fashion, {title}", "fashion-mnist", target, labels, renamed, paper)


CASES = {
    "hpc_data": Case("`hpc_data`", "hpc_data", 73),
    "dry_bean": Case("`dry_bean`", "dry_bean", 92, paper=("mlp", "log")),
    "letter": Case("`letter`, 5 labels a row", "letter", 83, partial(drawn, size=5)),
    "banking77": Case(
        "Banking77, one yes or no a row", "banking77", 85, answered, paper=("mlp", "log")
    ),
    "20news": Case(
        "20 Newsgroups, random set sizes",
        "20news",
        90,
        partial(drawn, size="random"),
        paper=("linear", "log"),
    ),
    "mnist": Case("MNIST", "mnist", 99),
    "fashion": Case("Fashion-MNIST", "fashion-mnist", 88.5, paper=("cnn", "log")),
    "kmnist": Case("KMNIST", "kmnist", 92, paper=("cnn", "log")),
    "set3": fashion("set 3", 84, selection="set3"),
    "set2": fashion("set 2", 84, selection="set2", paper=("cnn", "l-w")),
    "set1": fashion("set 1, under the best naming", 75, renamed=True, selection="set1"),
    "set1-true": fashion("set 1, 5 true labels a class", 85, selection="set1", true_each=5),
    "human": fashion("human matrix", 70, selection="human"),
    "human-true": fashion(
        "human matrix, 5 true labels a class", 80, selection="human", true_each=5
    ),
    "cifar10": Case("CIFAR-10, 10,000 rows", "cifar10", 83),
}
