"""From finished runs to a table: pick settings, average trials, and compare with the papers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ruleout._io.cells import escape_formulas
from ruleout._io.outputs import atomic_write
from ruleout._messages import listed, warn
from ruleout.papers._experiments import (
    CELL,
    PICKERS,
    PROTOCOLS,
    Cell,
    Experiment,
    Protocol,
    published,
)
from ruleout.papers._runs import Curves, Run

_PERCENT = ("test_accuracy", "train_accuracy", *PICKERS.values())
_TRIAL = [*CELL, "trial", "learning_rate", "weight_decay", "epoch", "validation", "accuracy"]
_PLACE = ["dataset", "model", "labels"]
_FAR_POINTS = 2.0
_LEGEND = "Test accuracy in percent, as mean ± standard deviation over trials."
_COMPARISON_LEGEND = (
    f"{_LEGEND} The published figure is in brackets. Bold marks a mean more than 2 points, and "
    "more than two published standard deviations, away from it."
)


class Finished(NamedTuple):
    """A run and what it measured after each epoch."""

    run: Run
    curves: Curves


@dataclass(frozen=True, repr=False)
class Results:
    """A sweep's results. Accuracies are in percent, as in the papers. Printing gives the table.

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
        (run, raw), epochs = pick(candidates, protocol.last, pick_by)
        diverged[cell] += not np.isfinite(raw["train_loss"]).all()
        scaled = {name: (100 if name in _PERCENT else 1) * curve for name, curve in raw.items()}
        scores = [scaled[name][epochs].mean() for name in (PICKERS[pick_by], "test_accuracy")]
        trials.append([*cell, trial, run.learning_rate, run.weight_decay, epochs.stop, *scores])
        keys = {**cell._asdict(), "trial": trial, "epoch": np.arange(1, run.epochs + 1)}
        curves.append(pd.DataFrame(keys | scaled))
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
    table = beside_published(experiment, table)
    wins = count_wins(table, experiment.proposed)
    legend = _COMPARISON_LEGEND if table["published_mean"].notna().any() else _LEGEND
    parts = [f"# {experiment.title}", protocol_text(protocol), *_note_lines(table), legend]
    parts.append(comparison(table))
    if len(wins):
        parts.append("Wins/losses by mean test accuracy; in brackets, the paper's on those cells:")
        parts.append(wins_text(wins))
    by_trial = by_trial.round({"validation": 3, "accuracy": 3})
    by_epoch = pd.concat(curves, ignore_index=True)
    return Results(table, by_trial, by_epoch, wins, "\n\n".join(parts) + "\n")


def protocol_text(protocol: Protocol) -> str:
    """How the cells were trained and picked, in words."""
    reported = "the best epoch"
    if protocol.last == 1:
        reported = "the last epoch"
    elif protocol.last is not None:
        reported = f"the mean of the last {min(protocol.last, protocol.epochs)} epochs"
    labels = "true" if protocol.pick_by == "truth" else "ruled-out"
    return (
        f"{protocol.trials} trial(s) of {protocol.epochs} epoch(s), at {grid_text(protocol)}. "
        f"Each trial reports {reported}. Any choice is made by {labels} validation labels."
    )


def grid_text(protocol: Protocol) -> str:
    """The settings that are searched, in words."""
    rates, decays = (
        " / ".join(f"{value:g}" for value in values)
        for values in (protocol.learning_rates, protocol.weight_decays)
    )
    return f"learning rate {rates} and weight decay {decays}"


def _note(protocol: Protocol, partial_rows: int | None, diverged: int) -> str:
    full = next(p.epochs for p in PROTOCOLS.values() if p.last == protocol.last)
    notes = []
    if protocol.epochs < full:
        notes.append(f"short: {protocol.epochs} of {full} epochs")
    if diverged:
        notes.append(f"diverged in {diverged} trial{'s' if diverged > 1 else ''}")
    if partial_rows:
        notes.append(f"partial data: {partial_rows:,} rows")
    return "; ".join(notes)


def _note_lines(table: pd.DataFrame) -> Iterator[str]:
    """Each note, and the values that set its cells apart from the others."""
    for note, cells in table[table["note"] != ""].groupby("note", sort=False):
        fields = [field for field in CELL if cells[field].nunique() < table[field].nunique()]
        where = ", ".join(" / ".join(filter(None, cells[field].unique())) for field in fields)
        yield f"**{note}** ({escape(where)})" if where else f"**{note}**"


def beside_published(experiment: Experiment, ours: pd.DataFrame) -> pd.DataFrame:
    """Our cells in the experiment's order, with the published mean and deviation of each."""
    theirs = published().query("table == @experiment.table").set_index(CELL)[["mean", "std"]]
    table = (
        pd.DataFrame(experiment.cells).merge(ours).join(theirs.add_prefix("published_"), on=CELL)
    )
    first = ["table", *CELL, "mean", "std", "trials", "published_mean", "published_std"]
    return table.assign(table=experiment.table)[
        [*first, *table.columns.difference(first, sort=False)]
    ]


def is_far(table: pd.DataFrame) -> "pd.Series[bool]":
    """Whether each mean is over 2 points, and two published deviations, from the published one."""
    gap = (table["mean"] - table["published_mean"]).abs().round(2)
    return gap > np.maximum(_FAR_POINTS, 2 * table["published_std"])


def count_wins(table: pd.DataFrame, proposed: Sequence[str]) -> pd.DataFrame:
    """How often each proposed loss beats each other one. As in the paper, a tie is a loss.

    The published counts are taken over the same cells as ours, so a part of a table compares
    with that part.
    """
    ours = table[table["loss"].isin(proposed)]
    pairs = ours.merge(table.drop(ours.index), on=_PLACE, suffixes=("", "_baseline"))
    counts = pairs[["loss"]].assign(baseline=pairs["loss_baseline"])
    for prefix in ("", "published_"):
        won = pairs[f"{prefix}mean"] > pairs[f"{prefix}mean_baseline"]
        counts[f"{prefix}wins"], counts[f"{prefix}losses"] = won, ~won
    return counts.groupby(["loss", "baseline"], sort=False, as_index=False).sum()


def methods(table: pd.DataFrame) -> "pd.Series[str]":
    """Each row's loss, followed by its decomposition where it has one."""
    return (table["loss"] + " " + table["decompose"]).str.strip()


def markdown(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """A Markdown table."""
    lines = [[str(value) for value in line] for line in (header, *rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escape(text: str) -> str:
    """A user's name for a loss or a data set, such that Markdown shows it as typed."""
    return "".join(
        f"\\{letter}" if letter in "\\`*_[]<>|&!#~" else letter for letter in " ".join(text.split())
    )


def comparison(table: pd.DataFrame, texts: Sequence[str] | None = None) -> str:
    """The table as the papers lay it out. `texts` stand in for `cell_texts`."""
    varying = [name for name in _PLACE if table[name].nunique() > 1] or _PLACE
    places = [escape(", ".join(values)) for values in table[varying].to_numpy()]
    table = table.assign(method=methods(table).map(escape), place=places)
    table["text"] = texts or cell_texts(table)
    down, across = ("method", "place") if table["method"].nunique() > 8 else ("place", "method")
    grid = table.pivot(index=down, columns=across, values="text")
    grid = grid.loc[table[down].unique(), table[across].unique()].fillna("")
    return markdown(["", *grid.columns], grid.itertuples())


def cell_texts(table: pd.DataFrame) -> list[str]:
    """Each cell's mean and deviation, and the published mean."""
    texts = []
    row: Any
    for row in table.assign(far=is_far(table)).itertuples():
        text = f"**{row.mean:.2f}**" if row.far else f"{row.mean:.2f}"
        if row.trials > 1:
            text += f" ± {row.std:.2f}"
        texts.append(text if np.isnan(row.published_mean) else f"{text} ({row.published_mean:.2f})")
    return texts


def wins_text(counts: pd.DataFrame) -> str:
    """Wins/losses of each proposed loss, with the published counts in brackets."""
    form = "{wins}/{losses} ({published_wins}/{published_losses})"
    counts = counts.assign(text=counts.apply(form.format_map, axis=1))
    grid = counts.pivot(index="loss", columns="baseline", values="text")
    grid = grid[counts["baseline"].unique()]
    return markdown(["", *grid.columns], grid.itertuples())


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
    with atomic_write(folder / "table.md") as temporary:
        temporary.write_text(repr(results), encoding="utf-8")
    if len(results.wins):
        write_csv(results.wins, folder / "wins.csv")
    else:
        (folder / "wins.csv").unlink(missing_ok=True)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table whole or not at all. A user's names for losses and data sets stay text."""
    for name in {"dataset", "loss"}.intersection(frame.columns):
        names = escape_formulas(pa.array(frame[name].tolist(), pa.string()))
        frame = frame.assign(**{name: names.to_pylist()})
    with atomic_write(path) as temporary:
        frame.to_csv(temporary, index=False)
