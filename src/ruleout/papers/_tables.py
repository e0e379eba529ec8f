"""Our figures beside the published ones, as Markdown, and the win/loss counts."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ruleout.papers._experiments import CELL, Experiment, published

_PLACE = ["dataset", "model", "labels"]
_FAR_POINTS = 2.0
OURS = "Test accuracy in percent, as mean ± standard deviation over trials."
LEGEND = (
    f"{OURS} The published figure is in brackets. Bold marks a mean more than 2 points, and more "
    "than two published standard deviations, away from it."
)


def beside_published(experiment: Experiment, ours: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell of the experiment. `mean` is NaN for a cell that `ours` lacks."""
    theirs = published().query("table == @experiment.table")
    theirs = theirs[[*CELL, "mean", "std"]].rename(columns={"mean": "published_mean"})
    theirs = theirs.rename(columns={"std": "published_std"})
    table = pd.DataFrame(experiment.cells).merge(ours, how="left", on=CELL)
    table.insert(0, "table", experiment.table)
    after_trials = table.columns.tolist().index("trials") + 1
    columns = [*table.columns[:after_trials], "published_mean", "published_std"]
    return table.merge(theirs, how="left", on=CELL)[[*columns, *table.columns[after_trials:]]]


def is_far(table: pd.DataFrame) -> "pd.Series[bool]":
    """Whether each mean is over 2 points, and two published deviations, from the published one."""
    gap = (table["mean"] - table["published_mean"]).abs().round(2)
    return gap > np.maximum(_FAR_POINTS, 2 * table["published_std"])


def wins(table: pd.DataFrame, proposed: Sequence[str]) -> pd.DataFrame:
    """How often each proposed loss beats each other one. As in the paper, a tie is a loss.

    The published counts are taken over the same cells as ours, so a part of a table compares
    with that part.
    """
    table = table.dropna(subset="mean").assign(method=methods)
    ours, theirs = (
        table.pivot(index=_PLACE, columns="method", values=values)
        for values in ("mean", "published_mean")
    )
    names = table["method"].unique()
    rows = []
    for loss in (name for name in names if name in proposed):
        for baseline in (name for name in names if name not in proposed):
            both = ours[[loss, baseline]].notna().all(axis=1)
            row: list[Any] = [loss, baseline]
            for means in (ours[both], theirs[both]):
                row += [
                    (means[loss] > means[baseline]).sum(),
                    (means[loss] <= means[baseline]).sum(),
                ]
            rows.append(row)
    columns = ["loss", "baseline", "wins", "losses", "published_wins", "published_losses"]
    return pd.DataFrame(rows, columns=columns)


def methods(table: pd.DataFrame) -> "pd.Series[str]":
    """Each row's loss, followed by its decomposition where it has one."""
    return (table["loss"] + " " + table["decompose"]).str.strip()


def markdown(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """A Markdown table."""
    lines = [[str(value) for value in line] for line in (header, *rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escaped(text: str) -> str:
    """A user's name for a loss or a data set, such that Markdown shows it as typed."""
    return "".join(
        f"\\{letter}" if letter in "\\`*_[]<>|&!#~" else letter for letter in " ".join(text.split())
    )


def comparison(table: pd.DataFrame, spread: bool = False) -> str:
    """The table as the papers lay it out. `spread` shows the least and the best trial.

    Where the table has a column `marked`, those cells get a dagger.
    """
    table = table.assign(method=methods(table).map(escaped), far=is_far(table))
    table["text"] = [_cell_text(row, spread) for row in table.itertuples()]
    table["place"] = _places(table)
    down, across = "place", "method"
    if table["method"].nunique() > 8:
        down, across = across, down
    grid = table.pivot(index=down, columns=across, values="text")
    grid = grid.loc[table[down].unique(), table[across].unique()].fillna("")
    return markdown(["", *grid.columns], grid.itertuples())


def _places(table: pd.DataFrame) -> list[str]:
    varying = [name for name in _PLACE if table[name].nunique() > 1] or _PLACE
    return [escaped(", ".join(values)) for values in table[varying].itertuples(index=False)]


def _cell_text(row: Any, spread: bool) -> str:
    text = "not run" if np.isnan(row.mean) else f"{row.mean:.2f}"
    if row.far:
        text = f"**{text}**"
    if getattr(row, "marked", False):
        text += "†"
    if row.trials > 1:
        text += f", {row.least:.0f}–{row.most:.0f}" if spread else f" ± {row.std:.2f}"
    return text if np.isnan(row.published_mean) else f"{text} ({row.published_mean:.2f})"


def wins_text(counts: pd.DataFrame) -> str:
    """Wins/losses of each proposed loss, with the published counts in brackets."""
    text = counts["wins"].astype(str) + "/" + counts["losses"].astype(str)
    theirs = counts["published_wins"].astype(str) + "/" + counts["published_losses"].astype(str)
    grid = counts.assign(text=text + " (" + theirs + ")").pivot(
        index="loss", columns="baseline", values="text"
    )
    grid = grid[counts["baseline"].unique()]
    return markdown(["", *grid.columns], grid.itertuples())
