"""Curves by epoch: a panel for each data set, model and kind of label, and a line for each loss."""

import math
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ruleout._io.outputs import atomic_write
from ruleout.papers._experiments import CELL, Plot
from ruleout.papers._results import methods

_AXES = {
    "test_accuracy": "test accuracy (%)",
    "train_accuracy": "training accuracy (%)",
    "train_loss": "empirical risk",
}
_PANEL_INCHES = (3.6, 2.6)


def draw(curves: pd.DataFrame, table: pd.DataFrame, plot: Plot, path: Path) -> bool:
    """Draw the mean over trials, ± one deviation. False if no curve belongs to the plot."""
    if plot.model is not None:
        curves = curves[curves["model"] == plot.model]
    if plot.losses is not None:
        curves = curves[curves["loss"].isin(plot.losses)]
    if curves.empty:
        return False
    curves = curves.assign(method=methods).merge(table[[*CELL, "note"]], on=CELL)
    order = list(curves["method"].unique())
    panels = curves.groupby(["model", "labels", "dataset"])
    figure, axes = _panel_grid(len(panels), 4 if curves["dataset"].nunique() > 3 else 3)
    lines = {}
    for ((model, labels, dataset), part), panel in zip(panels, axes, strict=True):
        for method, curve in part.groupby("method", sort=False):
            by_epoch, number = curve.groupby("epoch")[plot.measure], order.index(str(method))
            mean, std, colour = by_epoch.mean(), by_epoch.std().fillna(0), f"C{number % 10}"
            panel.fill_between(mean.index, mean - std, mean + std, color=colour, alpha=0.2, lw=0)
            style = ("o" if len(mean) < 10 else "") + ("-" if number < 10 else "--")
            (lines[method],) = panel.plot(mean.index, mean, style, color=colour, lw=1.2, ms=3)
        trials = part["trial"].nunique()
        note = "".join(f"\n{note}" for note in part["note"].unique() if note)
        title = f"{dataset}, {model}, {labels}, {trials} trial{'s' if trials > 1 else ''}{note}"
        panel.set_title(title, fontsize=9, parse_math=False)
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    figure.supxlabel("epoch", fontsize=10)
    figure.supylabel(_AXES[plot.measure], fontsize=10)
    blanks, across = [" "] * len(lines), 2 * len(axes) + 1
    legend = figure.legend([*lines.values()], blanks, loc="outside upper center", ncols=across)
    for text, method in zip(legend.get_texts(), lines, strict=True):
        text.set(text=method, parse_math=False)
    with atomic_write(path) as temporary:
        figure.savefig(temporary)
    return True


def draw_bounds(table: pd.DataFrame, path: Path) -> None:
    """For each data set, the measured risk and the bounds by rows: a line for each set size."""
    figure, axes = _panel_grid(2 * table["dataset"].nunique(), 2)
    for number, (name, part) in enumerate(table.groupby("dataset", sort=False)):
        risks, bounds = axes[2 * number : 2 * number + 2]
        for size, line in part.groupby("size"):
            risks.plot(line["rows"], line["test_risk"], "o-", ms=3, label=f"size {size}")
            bounds.plot(line["rows"], line["feng2020_bound"], "o-", ms=3)
        single = part[part["size"] == 1]
        bounds.plot(single["rows"], single["gao2021_bound"], "k--", label="Gao and Zhang, size 1")
        bounds.axhline(2, color="grey", ls=":", label="largest possible risk")
        bounds.set_yscale("log")
        for panel, title in ((risks, f"{name}: test risk"), (bounds, "bounds; Feng et al. solid")):
            panel.set_xscale("log")
            panel.set_xticks(rows := part["rows"].unique(), [f"{count:,}" for count in rows])
            panel.set_xticks([], minor=True)
            panel.set_title(title, fontsize=9)
            panel.legend(fontsize=8)
    figure.supxlabel("training rows", fontsize=10)
    with atomic_write(path) as temporary:
        figure.savefig(temporary)


def _panel_grid(count: int, most_across: int) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels."""
    across = min(count, most_across)
    down = math.ceil(count / across)
    size = (across * _PANEL_INCHES[0] + 0.4, down * _PANEL_INCHES[1] + 0.8)
    figure = Figure(size, dpi=120, layout="constrained")
    axes = [figure.add_subplot(down, across, place + 1) for place in range(count)]
    for panel in axes:
        panel.grid(alpha=0.3)
        panel.tick_params(labelsize=8)
    return figure, axes
