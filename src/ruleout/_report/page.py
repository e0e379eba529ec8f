"""Lay out an evaluation or a plan as a page, with its plots."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from ruleout import __version__
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._messages import plural
from ruleout._metrics.accuracy import WIDEST_USEFUL
from ruleout._metrics.figures import Figures
from ruleout._metrics.intervals import TAIL
from ruleout._report import words
from ruleout._report.explanations import Explanation

MOST_IN_MATRIX = 26
MOST_CLASSES = 100
MOST_LISTED = 20
MOST_CURVES = 6
_GREY, _BLUE, _BROWN, _GREEN = "#8a94a3", "#1d5fb4", "#b4711d", "#1d8a4b"


def report_page(figures: Figures | None, why: Explanation | None, **context: Any) -> str:
    """The report. `figures` is None without rows to judge by, and `why` for mere predictions."""
    histories = why.model.history_.items() if why else ()
    return render(
        "report.html",
        figures=figures,
        why=why,
        confusion=figures and _confusion(figures),
        selection=why and _selection(why.model, why.evidence.y),
        curves=[(name, one) for name, one in histories if len(one["step"]) > 1][:MOST_CURVES],
        **context,
    )


def render(template: str, **context: Any) -> str:
    """The page that one of the templates makes."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ruleout._report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "count": "{:,}".format, "nats": "{:z.3f}".format}
    environment.filters |= {"curve_picture": _curve_picture, "plan_picture": _plan_picture}
    environment.globals |= {"version": __version__, "words": words, "widest": WIDEST_USEFUL}
    environment.globals |= {"most_listed": MOST_LISTED, "most_classes": MOST_CLASSES}
    return environment.get_template(template).render(context, plural=plural)


def _percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None or math.isnan(share) else f"{100 * share:.{digits}f}"


def _confusion(figures: Figures) -> dict[str, Any]:
    """The whole matrix where it can be read, and else the mistakes that are surely made."""
    table, names = figures.classes.confusion, figures.classes.share.index.tolist()
    if table is None:
        return {"names": names, "rows": None, "mistakes": None}
    k = len(names)
    low = table["low"]
    if figures.measurement.design.indicators.unbiased.any():
        # Among K² noisy cells a few would seem filled by chance, so here all must hold at once.
        wider = special.ndtri(TAIL / k**2) / special.ndtri(TAIL)
        low = (table["value"] - wider * (table["value"] - low)).fillna(low)
    sure = (table["low"] > 0) & ((low > 0) | np.eye(k, dtype=bool).ravel())
    if k > MOST_IN_MATRIX:
        wrong = table[~np.eye(k, dtype=bool).ravel() & sure]
        mistakes = list(wrong.nlargest(MOST_LISTED, "low").itertuples())
        return {"names": names, "rows": None, "mistakes": mistakes}
    size = table["value"].fillna(table["low"]).where(sure, 0)
    cells = table.assign(shade=np.sqrt(size / max(size.max(), 1e-9))).to_dict("records")
    return {"names": names, "rows": [cells[i * k : (i + 1) * k] for i in range(k)]}


def _selection(model: Any, y: Labels) -> dict[str, Any] | None:
    """The model's Q: whole where it can be read, and else its greatest entries.

    None where no class was ruled out, in these labels or in those that the model was trained on.
    """
    names, q = model.classes_.tolist(), model.selection_matrix_
    if q is None and not (y.statements.source == Source.COMPLEMENTARY).any():
        return None
    shown: dict[str, Any] = {"kind": model.selection_, "names": names, "rows": None, "top": None}
    if q is None:
        return shown
    if len(q) <= MOST_IN_MATRIX:
        return shown | {"rows": [[{"value": p, "shade": p / q.max()} for p in row] for row in q]}
    greatest = zip(*np.unravel_index(np.argsort(-q, axis=None)[:MOST_LISTED], q.shape), strict=True)
    return shown | {"top": [(names[y], names[j], q[y, j]) for y, j in greatest]}


def _curve_picture(curve: Mapping[str, Sequence[float]]) -> str:
    """One entry of a model's `history_`."""
    axes = Figure(figsize=(4.4, 2.7), layout="constrained").subplots()
    for key, label, colour in (("train", "training", _GREY), ("validation", "validation", _BLUE)):
        if len(curve.get(key, ())):
            marker = "o" if len(curve[key]) < 15 else None
            axes.plot(curve["step"], curve[key], color=colour, label=label, marker=marker, ms=3)
    axes.set(xlabel="step", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _svg_url(axes)


def _plan_picture(plan: Any) -> str:
    """Measured accuracy by number of labels, and dashed, the forecast for each kind."""
    axes, curve = Figure(figsize=(4.8, 3.2), layout="constrained").subplots(), plan.curve
    measured = curve["accuracy"].notna().all()
    x, y = curve["labels"], 100 * curve["accuracy" if measured else "confidence"]
    axes.fill_between(x, 100 * curve["low"], 100 * curve["high"], color=_BLUE, alpha=0.12)
    axes.plot(x, y, "o-", color=_BLUE, ms=3, label="measured" if measured else "confidence")
    for one, colour in zip(plan.forecasts.itertuples(), (_GREY, _BROWN, _GREEN), strict=True):
        line = [x.iloc[-1], 2 * one.added], [y.iloc[-1], 100 * one.accuracy]
        axes.plot(*line, "--", color=colour, label=f"more {words.LABEL_KINDS[one.kind]}")
    axes.set(xlabel="labelled rows", ylabel="accuracy %")
    return _svg_url(axes)


def _svg_url(axes: Any) -> str:
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    svg, metadata = io.BytesIO(), {"Date": None, "Creator": None}
    with rc_context({"svg.hashsalt": "ruleout"}):
        axes.figure.savefig(svg, format="svg", transparent=True, metadata=metadata)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
