"""From finished runs to a table: pick settings, average trials, and compare with the papers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Floats
from ruleout._io.outputs import atomic_write
from ruleout._io.table import frame_table
from ruleout._io.write import write_table
from ruleout._messages import listed, warn
from ruleout.papers._experiments import CELL, PICKERS, PROTOCOLS, Cell, Experiment, published
from ruleout.papers._runs import MEASURES, Curves, Run

_PERCENT = ("test_accuracy", "train_accuracy", *PICKERS.values())
_TRIAL = [*CELL, "trial", "learning_rate", "weight_decay", "epoch", "validation", "accuracy"]
_PLACE = ["dataset", "model", "labels"]
_FAR_POINTS = 2.0
_LEGEND = "Test accuracy in percent, as mean ± standard deviation over trials."
_COMPARISON_LEGEND = (
    f"{_LEGEND} The published figure is in brackets. Bold marks a mean more than 2 points, and "
    "more than two published standard deviations, away from it."
)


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


def picked_curves(
    experiment: Experiment, cell: Cell, runs: Sequence[Run], finished: Mapping[Run, Curves]
) -> pd.DataFrame:
    """A row an epoch of the run that a trial picks. The trial's scores stand in every row."""
    picker = PICKERS[experiment.pick_by]
    index, epochs = pick([finished[run][picker] for run in runs], experiment.last)
    run = runs[index]
    curves = {name: (100 if name in _PERCENT else 1) * c for name, c in finished[run].items()}
    columns = {
        **{name: getattr(run, name) for name in ("trial", "rows", "learning_rate", "weight_decay")},
        "epoch": np.arange(1, run.epochs + 1),
        "picked_epoch": epochs.stop,
        "validation": curves[picker][epochs].mean(),
        "accuracy": curves["test_accuracy"][epochs].mean(),
        "diverged": not np.isfinite(curves["train_loss"]).all(),
    }
    return pd.DataFrame(cell._asdict() | columns | curves)


def pick(curves: Sequence[Floats], last: int | None) -> tuple[int, slice]:
    """Which validation curve is best, and at which epochs. The first wins a tie."""
    scores = np.nan_to_num(np.array(curves), nan=-np.inf)
    if last is not None:
        epochs = slice(max(0, scores.shape[1] - last), scores.shape[1])
        return int(scores[:, epochs].mean(axis=1).argmax()), epochs
    index, epoch = divmod(int(scores.argmax()), scores.shape[1])
    return index, slice(epoch, epoch + 1)


def summarize(experiment: Experiment, curves: pd.DataFrame) -> Results:
    """The tables, from each cell and trial's `picked_curves`."""
    trials = curves.query("epoch == picked_epoch").reset_index(drop=True)
    cells = trials.groupby(CELL, sort=False, as_index=False)
    table = cells["accuracy"].agg(mean="mean", std="std", trials="size", least="min", most="max")
    table = table.round(2).assign(
        picked_by=experiment.pick_by,
        epochs=experiment.epochs,
        grid=grid_text(experiment),
        note=[_note(experiment, cell_trials) for _, cell_trials in cells],
    )
    if names := trials.query("diverged")["loss"].unique().tolist():
        warn(f"Training with {listed(names)} diverged: the loss isn't finite. See the notes.")
    table = beside_published(experiment, table)
    legend = _COMPARISON_LEGEND if table["published_mean"].notna().any() else _LEGEND
    parts = [heading(experiment), *_note_lines(table), legend, comparison(table)]
    if len(wins := count_wins(table)):
        parts.append("Wins/losses by mean test accuracy; in brackets, the paper's on those cells:")
        parts.append(wins_text(wins))
    trials = trials[_TRIAL].round({"validation": 3, "accuracy": 3})
    curves = curves[[*CELL, "trial", "epoch", *MEASURES, *experiment.extras]]
    return Results(table, trials, curves, wins, "\n\n".join(parts) + "\n")


def heading(experiment: Experiment) -> str:
    """The title, and how the cells were trained and picked."""
    last, epochs = experiment.last, experiment.epochs
    reported = "the best epoch" if last is None else "the last epoch"
    if last is not None and last > 1:
        reported = f"the mean of the last {min(last, epochs)} epochs"
    labels = "true" if experiment.pick_by == "truth" else "ruled-out"
    return (
        f"# {experiment.title}\n\n"
        f"{experiment.trials} trial(s) of {epochs} epoch(s), at {grid_text(experiment)}. "
        f"Each trial reports {reported}. Any choice is made by {labels} validation labels."
        + (" Products with the inputs are in bfloat16." if experiment.bfloat16 else "")
    )


def grid_text(experiment: Experiment) -> str:
    """The settings that are searched, in words."""
    rates = " / ".join(f"{rate:g}" for rate in experiment.learning_rates)
    decays = " / ".join(f"{decay:g}" for decay in experiment.weight_decays)
    return f"learning rate {rates} and weight decay {decays}"


def _note(experiment: Experiment, trials: pd.DataFrame) -> str:
    """How a cell's trials fall short of the paper's."""
    full = next(paper.epochs for paper in PROTOCOLS.values() if paper.last == experiment.last)
    notes = []
    if experiment.epochs < full:
        notes.append(f"short: {experiment.epochs} of {full} epochs")
    if diverged := trials["diverged"].sum():
        notes.append(f"diverged in {diverged} trial{'s' if diverged > 1 else ''}")
    if rows := trials["partial_rows"].max():
        notes.append(f"partial data: {rows:,} rows")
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
    table = pd.DataFrame(experiment.cells).assign(table=experiment.table).merge(ours)
    table = table.join(theirs.add_prefix("published_"), on=CELL)
    first = ["table", *CELL, "mean", "std", "trials", "published_mean", "published_std"]
    return table[[*first, *table.columns.difference(first, sort=False)]]


def is_far(table: pd.DataFrame) -> "pd.Series[bool]":
    """Whether each mean is over 2 points, and two published deviations, from the published one."""
    gap = (table["mean"] - table["published_mean"]).abs().round(2)
    return gap > np.maximum(_FAR_POINTS, 2 * table["published_std"])


def count_wins(table: pd.DataFrame) -> pd.DataFrame:
    """In Gao and Zhang's tables, how often their losses beat each other one. A tie is a loss.

    The published counts are taken over the same cells as ours.
    """
    ours = table[table["table"].str.startswith("gao") & table["loss"].isin(["l-uw", "l-w"])]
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
    return re.sub(r"[\\`*_\[\]<>|&!#~]", r"\\\g<0>", " ".join(text.split()))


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
    """Write the tables and figures, and remove an earlier sweep's that this one lacks."""
    from ruleout.papers._figures import draw, draw_bounds

    tables = {"results": results.table, "trials": results.trials, "wins": results.wins}
    for name, frame in (tables | {"curves": results.curves.round(4)}).items():
        if len(frame):
            write_table(folder / f"{name}.csv", frame_table(frame))
        else:
            (folder / f"{name}.csv").unlink(missing_ok=True)
    with atomic_write(folder / "table.md") as temporary:
        temporary.write_text(repr(results), encoding="utf-8")
    if experiment.fractions:
        draw_bounds(results.table, folder / "bounds.png")
    for plot in experiment.plots:
        if not draw(results.curves, results.table, plot, folder / f"{plot.name}.png"):
            (folder / f"{plot.name}.png").unlink(missing_ok=True)
