"""The papers' experiments as data, and what a caller may change about them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ruleout._messages import check_choice, check_count, check_number
from ruleout._training.objective import OwnLoss
from ruleout.errors import InputError
from ruleout.papers._dataset import Dataset

# The validation labels that can pick epochs and settings, and the curve of each one's score.
PICKERS = {"truth": "validation_accuracy", "ruled-out": "validation_estimate"}
FULL_GRID = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
_GRID = ("learning_rates", "weight_decays")
_COUNTS = {"trials": 1, "epochs": 1, "jobs": 1, "seed": 0}
_RUNNING = ("data", "out", "scheduler", "device", "bfloat16", "verbose")


class Cell(NamedTuple):
    """One figure of a table. `decompose` is empty where the table doesn't tell the ways apart."""

    dataset: str
    model: str
    labels: str
    loss: str
    decompose: str = ""


CELL = list(Cell._fields)


class Plot(NamedTuple):
    """A figure of one measure by epoch: a line a loss, over the cells of `model` or of all."""

    name: str
    measure: str
    model: str | None = None
    losses: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Experiment:
    """Which cells to train, how and where, and what to draw. `reproduce` describes the settings.

    Attributes:
        last: A trial reports the mean of so many last epochs; with None, its best epoch.
        extras: What to measure after each epoch, beyond what every run does.
        fractions: Train on the rows divided by each of these, and report the error bounds.
    """

    learning_rates: tuple[float, ...]
    weight_decays: tuple[float, ...]
    epochs: int
    trials: int
    last: int | None
    pick_by: str = "truth"
    table: str = "sweep"
    title: str = ""
    cells: tuple[Cell, ...] = ()
    plots: tuple[Plot, ...] = ()
    extras: tuple[str, ...] = ()
    fractions: tuple[int, ...] = ()
    own_data: Mapping[str, Dataset] = field(default_factory=dict)
    own_losses: Mapping[str, OwnLoss] = field(default_factory=dict)
    data: str | os.PathLike[str] | None = None
    out: str | os.PathLike[str] | None = None
    seed: int = 0
    jobs: int = 1
    scheduler: str | None = None
    device: str = "auto"
    bfloat16: bool = False
    verbose: bool = False

    @property
    def runs_folder(self) -> Path | None:
        """Where finished runs and checkpoints are kept, if they are."""
        return None if self.out is None else Path(self.out, "runs")

    def with_settings(self, /, full_grid: bool = False, **settings: Any) -> "Experiment":
        """A copy with a caller's settings, which are checked. None changes nothing."""
        for name in settings:
            check_choice("setting", name, [*_GRID, *_COUNTS, "pick_by", *_RUNNING, "full_grid"])
        given = {name: value for name, value in settings.items() if value is not None}
        check_choice("way to pick", given.get("pick_by", self.pick_by), PICKERS)
        if "jobs" in given and "scheduler" in given:
            raise InputError("Under a scheduler the cluster's workers do the work. Drop jobs.")
        if full_grid and given.keys() & _GRID:
            raise InputError("Give the full grid or your own rates and decays, not both.")
        for name in given.keys() & _COUNTS:
            check_count(name, given[name], _COUNTS[name])
            given[name] = int(given[name])
        for name in _GRID:
            values = FULL_GRID if full_grid else given.get(name, ())
            given[name] = _checked_grid(name, values) or getattr(self, name)
        return replace(self, **given)

    def narrowed(self, **filters: Iterable[str] | None) -> "Experiment":
        """Only the cells whose fields are among the values given. None keeps every value."""
        cells = self.cells
        for name, given in filters.items():
            if values := [given] if isinstance(given, str) else list(given or ()):
                choices = dict.fromkeys(filter(None, (getattr(cell, name) for cell in self.cells)))
                for value in values:
                    check_choice(f"{name} for {self.table}:", value, choices)
                cells = tuple(cell for cell in cells if getattr(cell, name) in values)
        if not cells:
            named = " and ".join(name for name, given in filters.items() if given)
            raise InputError(f"No cell of {self.table} matches all the filters: {named}. Drop one.")
        return replace(self, cells=cells)


def _checked_grid(name: str, given: Any) -> tuple[float, ...]:
    values = np.atleast_1d(given).tolist()
    for value in values:
        if name == "learning_rates":
            check_number("A learning rate", value, "a number above 0", lambda rate: rate > 0)
        else:
            check_number("A weight decay", value, "a number from 0", lambda decay: decay >= 0)
    return tuple(sorted(set(map(float, values))))


def published() -> pd.DataFrame:
    """The papers' tables, a row a cell: test accuracy in percent."""
    return pd.read_csv(Path(__file__).with_name("published.csv"), keep_default_na=False)


def _table(name: str, title: str, protocol: Experiment, *plots: Plot) -> Experiment:
    """A paper's table, with the cells that the paper published."""
    cells = tuple(map(Cell._make, published().query("table == @name")[CELL].to_numpy()))
    return replace(protocol, table=name, title=title, cells=cells, plots=plots)


GAO = Experiment((5e-5,), (1e-4,), epochs=300, trials=10, last=None)
FENG = Experiment(FULL_GRID[1:5], (1e-5,), epochs=250, trials=5, last=10, pick_by="ruled-out")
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
    replace(FENG, extras=("train_accuracy",)),
    Plot("feng2020-figure1", "test_accuracy", losses=_UNBIASED),
    Plot("feng2020-figure2", "train_accuracy", losses=_UNBIASED),
)
_BOUNDS = replace(
    Experiment((1e-3,), (1e-5,), epochs=50, trials=3, last=1, table="bounds"),
    title="The risk of linear `mae` by rows and set size, beside both papers' error bounds",
    cells=tuple(
        cell._replace(labels=f"size={size}")
        for cell in _MAIN.narrowed(model="linear", loss="mae").cells
        for size in (1, 2, 4, 8)
    ),
    extras=("test_mae", "weight_norm"),
    fractions=(27, 9, 3, 1),
)
TABLES = {table.table: table for table in (_TABLE1, _TABLE4, _TABLE6, _TABLE7, _MAIN)}

# A count or a figure is another view of a table's runs, and comes with that table's output.
EXPERIMENTS = {
    **TABLES,
    "gao2021-table2": _TABLE1,
    "gao2021-table3": _TABLE4,
    "gao2021-figure1": _TABLE1,
    "gao2021-figure2": _TABLE1,
    "gao2021-figure3": _TABLE4.narrowed(model="linear"),
    "gao2021-figure4": _TABLE4.narrowed(model="mlp"),
    "gao2021-biased-risk": _TABLE4,
    "feng2020-figure2": _MAIN.narrowed(
        dataset=["mnist", "fashion-mnist", "kmnist", "20news", "cifar10"], loss=_UNBIASED
    ),
    "bounds": _BOUNDS,
}
