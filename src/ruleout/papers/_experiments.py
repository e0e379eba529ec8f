"""The papers' experiments as data, and what a caller may change about them."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ruleout._messages import check_choice, check_count, check_number
from ruleout.errors import InputError


class Cell(NamedTuple):
    """One figure of a table. `decompose` is empty where the table doesn't tell the ways apart."""

    dataset: str
    model: str
    labels: str
    loss: str
    decompose: str = ""


CELL = list(Cell._fields)
# The validation labels that can pick epochs and settings, and the curve of each one's score.
PICKERS = {"truth": "validation_accuracy", "ruled-out": "validation_estimate"}


@dataclass(frozen=True)
class Protocol:
    """How a paper trains. It reports the mean of its `last` epochs, or without them the best."""

    learning_rates: tuple[float, ...]
    weight_decays: tuple[float, ...]
    epochs: int
    trials: int
    last: int | None
    batch_size: int = 256
    pick_by: str = "truth"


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


def published() -> pd.DataFrame:
    """The papers' tables, a row a cell: test accuracy in percent."""
    with resources.files("ruleout.papers").joinpath("published.csv").open("rb") as file:
        return pd.read_csv(file, keep_default_na=False)


def _table(name: str, title: str, protocol: Protocol, *plots: Plot) -> Experiment:
    """A paper's table, with the cells that the paper published."""
    rows = published().query("table == @name")[CELL].to_numpy()
    proposed = ("l-uw", "l-w") if name.startswith("gao") else ()
    return Experiment(name, title, tuple(map(Cell._make, rows)), protocol, plots, proposed)


FULL_GRID = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
GAO = Protocol((5e-5,), (1e-4,), epochs=300, trials=10, last=None)
FENG = Protocol(
    (1e-5, 1e-4, 1e-3, 1e-2), (1e-5,), epochs=250, trials=5, last=10, pick_by="ruled-out"
)
PROTOCOLS = {"gao2021": GAO, "feng2020": FENG}

_UNBIASED = ("mae", "mse", "gce", "phuber", "cce")
_TABLE1 = _table(
    "gao2021-table1",
    "Gao and Zhang 2021, Table 1: one uniform label",
    GAO,
    Plot("gao2021-figure1", "test_accuracy"),
    Plot("gao2021-figure2", "train_loss"),
)
_TABLE4 = _table(
    "gao2021-table4",
    "Gao and Zhang 2021, Table 4: one biased label",
    replace(GAO, trials=5),
    Plot("gao2021-figure3", "test_accuracy", "linear"),
    Plot("gao2021-figure4", "test_accuracy", "mlp"),
    Plot("gao2021-biased-risk-linear", "train_loss", "linear"),
    Plot("gao2021-biased-risk-mlp", "train_loss", "mlp"),
)
_TABLE6 = _table("feng2020-table6", "Feng et al. 2020, Table 6: sets of a fixed size, linear", FENG)
_TABLE7 = _table("feng2020-table7", "Feng et al. 2020, Table 7: sets of a fixed size, MLP", FENG)
_MAIN = _table(
    "feng2020-main",
    "Feng et al. 2020, main tables: sets of random size",
    FENG,
    Plot("feng2020-figure1", "test_accuracy", losses=_UNBIASED),
    Plot("feng2020-figure2", "train_accuracy", losses=_UNBIASED),
)
_LINEAR_DATA = [c.dataset for c in _MAIN.cells if c.model == "linear" and c.loss == "mae"]
BOUNDS = Experiment(
    "bounds",
    "The risk of linear `mae` by rows and set size, beside both papers' error bounds",
    cells(_LINEAR_DATA, ["linear"], ["size=1", "size=2", "size=4", "size=8"], [("mae", "")]),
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
        {"dataset": ["mnist", "fashion-mnist", "kmnist", "20news", "cifar10"], "loss": _UNBIASED}
    ),
    "bounds": BOUNDS,
}


@dataclass(frozen=True)
class Settings:
    """The keywords that `reproduce` and `sweep` share. `reproduce` describes them."""

    data: str | os.PathLike[str] | None = None
    out: str | os.PathLike[str] | None = None
    trials: int | None = None
    epochs: int | None = None
    learning_rates: Sequence[float] | float | None = None
    weight_decays: Sequence[float] | float | None = None
    full_grid: bool = False
    pick_by: str | None = None
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None
    device: str = "auto"
    verbose: bool = False

    def __post_init__(self) -> None:
        if self.pick_by is not None:
            check_choice("way to pick", self.pick_by, PICKERS)
        for name, least in (("trials", 1), ("epochs", 1), ("jobs", 1), ("seed", 0)):
            if getattr(self, name) is not None or not least:
                check_count(name, getattr(self, name), least)
        if self.full_grid and (self.learning_rates, self.weight_decays) != (None, None):
            raise InputError(
                "The full grid names its own learning rates and weight decays. Ask for it or "
                "give your own, not both."
            )
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("Under a scheduler the cluster's workers do the work. Drop jobs.")

    @classmethod
    def from_keywords(cls, given: dict[str, Any]) -> "Settings":
        """Settings from keywords, with a hint for a misspelt one."""
        for name in given:
            check_choice("setting", name, [field.name for field in fields(cls)])
        return cls(**given)

    def apply(self, protocol: Protocol) -> Protocol:
        """The protocol with the caller's changes."""
        if self.full_grid:
            protocol = replace(protocol, learning_rates=FULL_GRID, weight_decays=FULL_GRID)
        rates = _grid(self.learning_rates, "learning rate", zero=False)
        decays = _grid(self.weight_decays, "weight decay", zero=True)
        return replace(
            protocol,
            trials=int(self.trials or protocol.trials),
            epochs=int(self.epochs or protocol.epochs),
            learning_rates=rates or protocol.learning_rates,
            weight_decays=decays or protocol.weight_decays,
            pick_by=self.pick_by or protocol.pick_by,
        )


def _grid(given: Sequence[float] | float | None, what: str, zero: bool) -> tuple[float, ...]:
    values = [] if given is None else np.atleast_1d(given).tolist()
    for value in values:
        wanted = f"a number {'from' if zero else 'above'} 0"
        check_number(f"A {what}", value, wanted, lambda value: value > 0 or (zero and value == 0))
    return tuple(sorted(set(map(float, values))))
