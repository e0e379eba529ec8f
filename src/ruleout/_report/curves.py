"""Curves as pictures."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_LINES = {"train": ("training", "#8a94a3"), "validation": ("validation", "#1d5fb4")}


def curve_picture(curve: Mapping[str, Sequence[float]]) -> str:
    """One entry of a model's `history_`, as the address of an inline SVG."""
    figure = Figure(figsize=(4.4, 2.7), layout="constrained")
    axes = figure.subplots()
    for key, (label, colour) in _LINES.items():
        if len(curve.get(key, ())):
            marker = "o" if len(curve[key]) < 15 else None
            axes.plot(curve["step"], curve[key], color=colour, label=label, marker=marker, ms=3)
    axes.set(xlabel="step", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _address(figure)


def plan_picture(curve: Any, forecasts: Any) -> str:
    """Measured accuracy by number of labels, and dashed, the forecast for each kind."""
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes, colour = figure.subplots(), _LINES["validation"][1]
    measured = curve["accuracy"].notna().all()
    points = curve["labels"], 100 * curve["accuracy" if measured else "confidence"]
    axes.fill_between(points[0], 100 * curve["low"], 100 * curve["high"], color=colour, alpha=0.12)
    axes.plot(*points, "o-", color=colour, ms=3, label="measured" if measured else "confidence")
    for one, shade in zip(forecasts.itertuples(), ("#8a94a3", "#b4711d", "#1d8a4b"), strict=True):
        line = [points[0].iloc[-1], 2 * one.added], [points[1].iloc[-1], 100 * one.accuracy]
        axes.plot(*line, "--", color=shade, label=f"extrapolated: {one.kind}")
    axes.set(xlabel="labelled rows", ylabel="accuracy %")
    return _address(figure)


def _address(figure: Figure) -> str:
    (axes,) = figure.axes
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "ruleout"}):
        figure.savefig(
            svg, format="svg", transparent=True, metadata={"Date": None, "Creator": None}
        )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
