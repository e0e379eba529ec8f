"""Training curves as pictures."""

import base64
import io
from collections.abc import Mapping, Sequence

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
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "ruleout"}):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
