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


def wins(table: pd.DataFrame, proposed: Sequence[str]) -> pd.DataFrame:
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


def escaped(text: str) -> str:
    """A user's name for a loss or a data set, such that Markdown shows it as typed."""
    return "".join(
        f"\\{letter}" if letter in "\\`*_[]<>|&!#~" else letter for letter in " ".join(text.split())
    )


def comparison(table: pd.DataFrame, texts: Sequence[str] | None = None) -> str:
    """The table as the papers lay it out. `texts` stand in for `cell_texts`."""
    table = table.assign(method=methods(table).map(escaped), place=_places(table))
    table["text"] = texts or cell_texts(table)
    down, across = ("method", "place") if table["method"].nunique() > 8 else ("place", "method")
    grid = table.pivot(index=down, columns=across, values="text")
    grid = grid.loc[table[down].unique(), table[across].unique()].fillna("")
    return markdown(["", *grid.columns], grid.itertuples())


def _places(table: pd.DataFrame) -> list[str]:
    varying = [name for name in _PLACE if table[name].nunique() > 1] or _PLACE
    return [escaped(", ".join(values)) for values in table[varying].itertuples(index=False)]


def cell_texts(table: pd.DataFrame) -> list[str]:
    """Each cell as `LEGEND` describes it."""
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
    text = counts["wins"].astype(str) + "/" + counts["losses"].astype(str)
    theirs = counts["published_wins"].astype(str) + "/" + counts["published_losses"].astype(str)
    grid = counts.assign(text=text + " (" + theirs + ")").pivot(
        index="loss", columns="baseline", values="text"
    )
    grid = grid[counts["baseline"].unique()]
    return markdown(["", *grid.columns], grid.itertuples())
