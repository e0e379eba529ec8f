"""From finished runs to a table: pick each trial's setting and epoch, then average the trials."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ruleout._io.atomic import atomic_write
from ruleout._io.formulas import guarded
from ruleout._messages import listed, warn
from ruleout.papers import _tables
from ruleout.papers._experiments import CELL, PICKERS, PROTOCOLS, Cell, Experiment, Protocol
from ruleout.papers._runs import Curves, Run

PICKED_BY = {"truth": "true validation labels", "ruled-out": "ruled-out validation labels"}
_PERCENT = ("test_accuracy", "train_accuracy", *PICKERS.values())
_TRIAL = [*CELL, "trial", "learning_rate", "weight_decay", "epoch", "validation", "accuracy"]


class Finished(NamedTuple):
    """A run and what it measured after each epoch."""

    run: Run
    curves: Curves


@dataclass(frozen=True, repr=False)
class Results:
    """What a sweep found. Accuracies are in percent, as in the papers. Printing gives the table.

    Attributes:
        table: A row a cell, as in `results.csv`.
        trials: A row a cell and trial: the picked setting and epoch, and their scores.
        curves: A row a cell, trial and epoch, for the picked setting.
        wins: Gao and Zhang's win/loss counts; empty for other experiments.
    """

    table: pd.DataFrame
    trials: pd.DataFrame
    curves: pd.DataFrame
    wins: pd.DataFrame
    _text: str

    def __repr__(self) -> str:
        return self._text


def pick(candidates: Sequence[Finished], last: int | None, pick_by: str) -> tuple[Finished, slice]:
    """The run and the epochs that score best on validation rows. The first wins a tie."""
    choices = []
    for candidate in candidates:
        scores = np.nan_to_num(candidate.curves[PICKERS[pick_by]], nan=-np.inf)
        start = int(scores.argmax()) if last is None else max(0, len(scores) - last)
        epochs = slice(start, start + 1 if last is None else len(scores))
        choices.append((scores[epochs].mean(), candidate, epochs))
    return max(choices, key=lambda choice: choice[0])[1:]


def summarize(
    experiment: Experiment,
    finished: Mapping[tuple[Cell, int], Sequence[Finished]],
    partial: Mapping[str, int],
) -> Results:
    """Results from each cell and trial's runs. `partial` gives the rows of incomplete data sets."""
    protocol, pick_by = experiment.protocol, experiment.protocol.pick_by
    trials, curves = [], []
    diverged: Counter[Cell] = Counter()
    for (cell, trial), candidates in finished.items():
        (run, found), epochs = pick(candidates, protocol.last, pick_by)
        diverged[cell] += not np.isfinite(found["train_loss"]).all()
        found = {name: (100 if name in _PERCENT else 1) * curve for name, curve in found.items()}
        scores = [found[name][epochs].mean() for name in (PICKERS[pick_by], "test_accuracy")]
        trials.append([*cell, trial, run.learning_rate, run.weight_decay, epochs.stop, *scores])
        keys = {**cell._asdict(), "trial": trial, "epoch": np.arange(1, run.epochs + 1)}
        curves.append(pd.DataFrame(keys | found))
    by_trial = pd.DataFrame(trials, columns=_TRIAL)
    table = (
        by_trial.groupby(CELL, sort=False, as_index=False)["accuracy"]
        .agg(mean="mean", std="std", trials="size", least="min", most="max")
        .round(2)
        .assign(picked_by=pick_by, epochs=protocol.epochs, grid=grid_text(protocol))
    )
    cells = map(Cell._make, table[CELL].to_numpy())
    table["note"] = [_note(protocol, partial.get(c.dataset), diverged[c]) for c in cells]
    if names := dict.fromkeys(cell.loss for cell in +diverged):
        warn(
            f"Training with {listed(names)} diverged: the loss isn't finite. See the cells' notes."
        )
    table = _tables.beside_published(experiment, table)
    return assemble(
        experiment,
        table,
        by_trial.round({"validation": 3, "accuracy": 3}),
        pd.concat(curves, ignore_index=True),
    )


def assemble(
    experiment: Experiment, table: pd.DataFrame, trials: pd.DataFrame, curves: pd.DataFrame
) -> Results:
    """Add the counts and the text to an experiment's three frames."""
    wins = _tables.wins(table, experiment.proposed)
    legend = _tables.LEGEND if table["published_mean"].notna().any() else _tables.OURS
    parts = [f"# {experiment.title}", method_text(table, experiment.protocol), legend]
    parts.append(_tables.comparison(table))
    if len(wins):
        parts += [
            "Wins/losses by mean test accuracy; in brackets, the paper's on those cells:",
            _tables.wins_text(wins),
        ]
    return Results(table, trials, curves, wins, "\n\n".join(parts) + "\n")


def method_text(table: pd.DataFrame, protocol: Protocol) -> str:
    """How the cells were trained and picked, a line for each group that was treated alike."""
    what = "the best epoch"
    if protocol.last is not None:
        what = f"the mean of the last {min(protocol.last, protocol.epochs)} epochs"
    done = table.dropna(subset="mean")
    lines = []
    key: Any
    for key, part in done.groupby(["model", "trials", "epochs", "grid", "note"], sort=False):
        model, trials, epochs, grid, note = key
        names = _tables.escaped(", ".join(part["dataset"].unique()))
        alike = done[(done["model"] == model) & done["dataset"].isin(part["dataset"])]
        for field in ("labels", "loss", "decompose"):
            if part[field].nunique() < alike[field].nunique() and all(part[field]):
                names += f", {_tables.escaped(' / '.join(part[field].unique()))}"
        lines.append(
            f"- {model} on {names}: {trials:.0f} trial{'s' * int(trials > 1)} of {epochs:.0f} "
            f"epoch{'s' * int(epochs > 1)}; {grid}{note and f'. **{note}**'}."
        )
    pickers = " or ".join(PICKED_BY[name] for name in done["picked_by"].unique())
    return "\n".join([f"Each trial reports {what}. Any choice is made by {pickers}.\n", *lines])


def grid_text(protocol: Protocol) -> str:
    """The settings that are searched, in words."""
    rates, decays = (
        " / ".join(f"{value:g}" for value in values)
        for values in (protocol.learning_rates, protocol.weight_decays)
    )
    return f"learning rate {rates} and weight decay {decays}"


def _note(protocol: Protocol, partial_rows: int | None, diverged: int) -> str:
    full = next(p.epochs for p in PROTOCOLS.values() if p.last == protocol.last)
    notes = [f"short: {protocol.epochs} of {full} epochs"] * (protocol.epochs < full)
    notes += [f"diverged in {diverged} trial{'s' * (diverged > 1)}"] * (diverged > 0)
    return "; ".join(notes + ([f"partial data: {partial_rows:,} rows"] if partial_rows else []))


def save(results: Results, experiment: Experiment, folder: Path) -> None:
    """Write the tables and figures, and remove those that an earlier sweep left and this lacks."""
    from ruleout.papers._figures import draw

    write_tables(results, folder)
    for plot in experiment.plots:
        if not draw(results.curves, results.table, plot, folder / f"{plot.name}.png"):
            (folder / f"{plot.name}.png").unlink(missing_ok=True)


def write_tables(results: Results, folder: Path) -> None:
    """Write all but the figures."""
    write_csv(results.table, folder / "results.csv")
    write_csv(results.trials, folder / "trials.csv")
    write_csv(results.curves.round(4), folder / "curves.csv")
    write_text(repr(results), folder / "table.md")
    if len(results.wins):
        write_csv(results.wins, folder / "wins.csv")
    else:
        (folder / "wins.csv").unlink(missing_ok=True)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table whole or not at all. A user's names for losses and data sets stay text."""
    for name in {"dataset", "loss"}.intersection(frame.columns):
        names = guarded(pa.array(frame[name].tolist(), pa.string()))
        frame = frame.assign(**{name: names.to_pylist()})
    with atomic_write(path) as temporary:
        frame.to_csv(temporary, index=False)


def write_text(text: str, path: Path) -> None:
    """Write a text whole or not at all."""
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
