"""Lay out an evaluation as a page."""

import math
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
from scipy import special

from ruleout import __version__
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._metrics.accuracy import WIDEST_USEFUL
from ruleout._metrics.figures import Figures
from ruleout._metrics.intervals import TAIL
from ruleout._report import words
from ruleout._report.curves import curve_picture, plan_picture
from ruleout._report.doubts import Doubts
from ruleout._report.importances import Importances
from ruleout._report.keywords import Keywords

MOST_IN_MATRIX = 26
MOST_CLASSES = 100
MOST_LISTED = 20
MOST_CURVES = 6


def report_page(
    found: Figures | None,
    model: Any,
    doubts: Doubts,
    importances: Importances,
    keywords: Keywords,
    title: str,
    cautions: Sequence[str] = (),
    comparison: str | None = None,
    plan: Any = None,
) -> str:
    """The report on a fitted classifier.

    Args:
        found: The figures; None where no rows were there to judge by.
        model: Gives the summary, the selection matrix and the training curves.
        doubts: The labels to check.
        importances: Of the columns, with the labels that the report is on.
        keywords: Of the classes.
        title: Which model on which rows.
        cautions: Warnings to show under the verdict.
        comparison: A sentence on how the model compares with another.
        plan: What more labels would buy a linear model.
    """
    curves = [(name, curve) for name, curve in model.history_.items() if len(curve["step"]) > 1]
    return _template("report.html").render(
        title=title,
        version=__version__,
        found=found,
        words=words,
        widest=WIDEST_USEFUL,
        comparison=comparison,
        cautions=cautions,
        summary=model.summary_,
        classes=found and _classes(found),
        confusion=found and _confusion(found),
        importances=importances,
        keywords=_keywords(keywords),
        unseen=len(keywords.unseen),
        most_listed=MOST_LISTED,
        selection=_selection(model, importances.evidence.y),
        curves=[(name, curve_picture(curve)) for name, curve in curves[:MOST_CURVES]],
        doubts=doubts,
        plan=plan,
        plan_picture=plan and plan_picture(plan.curve, plan.forecasts),
        plan_note="This is for a linear model. For the default, run ruleout plan.",
        labellers=[] if model.labellers_ is None else list(model.labellers_.itertuples()),
    )


def plan_page(plan: Any) -> str:
    """A page that holds a `Plan` alone."""
    picture = plan_picture(plan.curve, plan.forecasts)
    shown = {"plan": plan, "plan_picture": picture, "plan_note": None}
    return _template("frame.html").render(title="Plan", version=__version__, **shown)


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ruleout._report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "count": "{:,}".format, "nats": "{:z.3f}".format}
    return environment.get_template(name)


def _percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None or math.isnan(share) else f"{100 * share:.{digits}f}"


def _classes(found: Figures) -> list[dict[str, Any]]:
    """The classes, most predicted first."""
    tables = found.classes
    return [
        {
            "name": tables.share.index[at],
            "predicted": found.predicted[at],
            **{key: getattr(tables, key).iloc[at] for key in ("share", "recall", "precision")},
        }
        for at in np.argsort(-found.predicted, kind="stable")[:MOST_CLASSES]
    ]


def _confusion(found: Figures) -> dict[str, Any]:
    """The whole matrix where it can be read, and else the mistakes that are surely made."""
    table, names = found.classes.confusion, found.classes.share.index.tolist()
    if table is None:
        return {"names": names, "rows": None, "mistakes": None}
    k = len(names)
    low = table["low"]
    if found.measurement.indicators.unbiased.any():
        # Among K² noisy cells a few would seem filled by chance, so here all must hold at once.
        wider = special.ndtri(TAIL / k**2) / special.ndtri(TAIL)
        low = (table["value"] - wider * (table["value"] - low)).fillna(low)
    sure = (table["low"] > 0) & ((low > 0) | np.eye(k, dtype=bool).ravel())
    if k > MOST_IN_MATRIX:
        wrong = table[~np.eye(k, dtype=bool).ravel() & sure]
        return {
            "names": names,
            "rows": None,
            "mistakes": list(wrong.nlargest(MOST_LISTED, "low").itertuples()),
        }
    size = table["value"].fillna(table["low"]).where(sure, 0)
    cells = table.assign(shade=np.sqrt(size / max(size.max(), 1e-9))).to_dict("records")
    return {"names": names, "rows": [cells[at * k : (at + 1) * k] for at in range(k)]}


def _keywords(keywords: Keywords) -> list[tuple[str, list[Any]]]:
    """For each column of text, each class's words."""
    table, found = keywords.table, []
    for column in keywords.columns:
        by_class = table[table["column"] == column].groupby("class", sort=False)
        classes = [(name, list(words.itertuples())) for name, words in by_class]
        found.append((column, classes[:MOST_CLASSES]))
    return found


def _selection(model: Any, y: Labels) -> dict[str, Any] | None:
    """The model's Q: whole where it can be read, and else its greatest entries.

    None where no class was ruled out, in these labels or in those that the model was trained on.
    """
    names, q, labellers = model.classes_.tolist(), model.selection_matrix_, model._model.labellers
    from_true = labellers is not None and labellers.names == ["true"]
    if from_true or (q is None and not (y.statements.source == Source.COMPLEMENTARY).any()):
        return None
    shown: dict[str, Any] = {"kind": model.selection_, "names": names, "rows": None, "top": None}
    if q is None or model.selection_ not in ("given", "learned"):
        return shown
    q = np.asarray(q)
    if len(q) <= MOST_IN_MATRIX:
        return shown | {"rows": [[{"value": p, "shade": p / q.max()} for p in row] for row in q]}
    greatest = zip(*np.unravel_index(np.argsort(-q, axis=None)[:MOST_LISTED], q.shape), strict=True)
    return shown | {"top": [(names[y], names[j], q[y, j]) for y, j in greatest]}
