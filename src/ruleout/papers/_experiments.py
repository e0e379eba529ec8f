"""The papers' experiments, as data."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import resources
from typing import NamedTuple

import pandas as pd

from ruleout._messages import check_choice
from ruleout.errors import InputError


class Cell(NamedTuple):
    """One figure of a table. `decompose` is empty where the table doesn't tell the ways apart."""

    dataset: str
    model: str
    labels: str
    loss: str
    decompose: str = ""


CELL = list(Cell._fields)


@dataclass(frozen=True)
class Protocol:
    """How a paper trains. It reports the mean of its `last` epochs, or without them the best."""

    learning_rates: tuple[float, ...]
    weight_decays: tuple[float, ...]
    epochs: int
    trials: int
    last: int | None
    batch_size: int = 256


@dataclass(frozen=True)
class Plot:
    """A figure of one measure by epoch: a line a loss, over the cells of `model` or of all."""

    name: str
    measure: str
    model: str | None = None
    losses: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Experiment:
    """Cells, how to train them, and what to draw. `proposed` losses get win/loss counts."""

    table: str
    title: str
    cells: tuple[Cell, ...]
    protocol: Protocol
    plots: tuple[Plot, ...] = ()
    proposed: tuple[str, ...] = ()

    def narrowed(self, filters: Mapping[str, Iterable[str] | None]) -> "Experiment":
        """Only the cells whose fields are among the values given. None keeps every value."""
        cells = self.cells
        for field, given in filters.items():
            if values := [given] if isinstance(given, str) else list(given or ()):
                choices = dict.fromkeys(getattr(cell, field) for cell in self.cells)
                for value in values:
                    check_choice(f"{field} for {self.table}:", value, [c for c in choices if c])
                cells = tuple(cell for cell in cells if getattr(cell, field) in values)
        if not cells:
            named = " and ".join(field for field, given in filters.items() if given)
            raise InputError(f"No cell of {self.table} matches all the filters: {named}. Drop one.")
        return replace(self, cells=cells)


def cells(
    datasets: Sequence[str],
    models: Sequence[str],
    labels: Sequence[str],
    methods: Sequence[tuple[str, str]],
) -> tuple[Cell, ...]:
    """Every combination. A method is a loss and its decomposition."""
    combinations = itertools.product(datasets, models, labels, methods)
    return tuple(Cell(data, model, kind, *method) for data, model, kind, method in combinations)


def _whole(*losses: str) -> list[tuple[str, str]]:
    return [(loss, "") for loss in losses]


FULL_GRID = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
GAO = Protocol((5e-5,), (1e-4,), epochs=300, trials=10, last=None)
FENG = Protocol((1e-5, 1e-4, 1e-3, 1e-2), (1e-5,), epochs=250, trials=5, last=10)
PROTOCOLS = {"gao2021": GAO, "feng2020": FENG}

# All that is at hand of Feng et al.'s main tables: the best of the 17 methods.
FENG_BEST = {
    ("mnist", "linear"): 92.67,
    ("fashion-mnist", "linear"): 84.56,
    ("kmnist", "linear"): 68.89,
    ("20news", "linear"): 84.06,
    ("yeast", "linear"): 60.11,
    ("texture", "linear"): 98.88,
    ("dermatology", "linear"): 99.46,
    ("control", "linear"): 90.73,
    ("mnist", "mlp"): 97.86,
    ("fashion-mnist", "mlp"): 88.36,
    ("kmnist", "mlp"): 88.25,
    ("20news", "mlp"): 79.46,
    ("cifar10", "resnet32"): 75.38,
    ("cifar10", "densenet22"): 75.80,
}

_DIGITS = ("mnist", "fashion-mnist", "kmnist")
_SIZES = [f"size={size}" for size in range(1, 9)]
_UNBIASED = ("mae", "mse", "gce", "phuber", "cce")
_FENG_METHODS = _whole("exp", "log", *_UNBIASED) + [
    (loss, way) for way in ("before", "after") for loss in ("ga", "nn", "free", "pc", "forward")
]

_TABLE1 = Experiment(
    "gao2021-table1",
    "Gao and Zhang 2021, Table 1: one uniform label",
    cells(
        _DIGITS, ["linear", "mlp"], ["uniform"], _whole("pc", "forward", "ga", "nn", "l-uw", "l-w")
    ),
    GAO,
    (Plot("gao2021-figure1", "test_accuracy"), Plot("gao2021-figure2", "train_loss")),
    proposed=("l-uw", "l-w"),
)
_TABLE4 = Experiment(
    "gao2021-table4",
    "Gao and Zhang 2021, Table 4: one biased label",
    cells(
        _DIGITS,
        ["linear", "mlp"],
        ["set1", "set2", "set3"],
        _whole("pc", "forward", "ga", "l-uw", "l-w"),
    ),
    replace(GAO, trials=5),
    (
        Plot("gao2021-figure3", "test_accuracy", "linear"),
        Plot("gao2021-figure4", "test_accuracy", "mlp"),
        Plot("gao2021-biased-risk-linear", "train_loss", "linear"),
        Plot("gao2021-biased-risk-mlp", "train_loss", "mlp"),
    ),
    proposed=("l-uw", "l-w"),
)
_TABLE6 = Experiment(
    "feng2020-table6",
    "Feng et al. 2020, Table 6: sets of a fixed size, linear model",
    cells(["kmnist"], ["linear"], _SIZES, _FENG_METHODS),
    FENG,
)
_TABLE7 = Experiment(
    "feng2020-table7",
    "Feng et al. 2020, Table 7: sets of a fixed size, MLP",
    cells(["kmnist"], ["mlp"], _SIZES, _FENG_METHODS),
    FENG,
)
_MAIN = Experiment(
    "feng2020-main",
    "Feng et al. 2020, main tables: sets of random size",
    tuple(Cell(*place, "size=random", *method) for place in FENG_BEST for method in _FENG_METHODS),
    FENG,
    (
        Plot("feng2020-figure1", "test_accuracy", losses=_UNBIASED),
        Plot("feng2020-figure2", "train_accuracy", losses=_UNBIASED),
    ),
)
BOUNDS = Experiment(
    "bounds",
    "The risk of linear `mae` by rows and set size, beside both papers' error bounds",
    cells(
        [dataset for dataset, model in FENG_BEST if model == "linear"],
        ["linear"],
        ["size=1", "size=2", "size=4", "size=8"],
        _whole("mae"),
    ),
    Protocol((1e-3,), (1e-5,), epochs=50, trials=3, last=1),
)

TABLES = {table.table: table for table in (_TABLE1, _TABLE4, _TABLE6, _TABLE7, _MAIN)}

# A count or a figure is another view of a table's runs, and comes with that table's output.
EXPERIMENTS = {
    **TABLES,
    "gao2021-table2": _TABLE1,
    "gao2021-table3": _TABLE4,
    "gao2021-figure1": _TABLE1,
    "gao2021-figure2": _TABLE1,
    "gao2021-figure3": _TABLE4.narrowed({"model": ["linear"]}),
    "gao2021-figure4": _TABLE4.narrowed({"model": ["mlp"]}),
    "gao2021-biased-risk": _TABLE4,
    "feng2020-figure2": _MAIN.narrowed(
        {"dataset": [*_DIGITS, "20news", "cifar10"], "loss": _UNBIASED}
    ),
    "bounds": BOUNDS,
}


def published() -> pd.DataFrame:
    """The papers' tables, a row a cell: test accuracy in percent."""
    with resources.files("ruleout.papers").joinpath("published.csv").open("rb") as file:
        return pd.read_csv(file, keep_default_na=False)
