"""An evaluation, as the commands print it and as a report."""

import math
from pathlib import Path
from typing import Any

from ruleout._arrays import Floats
from ruleout._cli.output import estimate_fields, estimate_lines, warnings_so_far
from ruleout._data.training_set import TrainingSet
from ruleout._io.table import Table
from ruleout._labels.labels import Labels
from ruleout._metrics.accuracy import Estimate, measure_for
from ruleout._metrics.evaluation import Evaluation, evaluation
from ruleout._report.words import next_step


def evaluation_lines(found: Evaluation) -> list[str]:
    """The accuracy, what would sharpen it, and the accuracy on the confident rows."""
    lines = [*estimate_lines(found.estimate), *filter(None, [next_step(found.estimate)])]
    if found.thresholds[1:]:
        lines += ["", "--min-confidence  rows kept  accuracy  95% interval"]
        for one in found.thresholds:
            estimate = one.estimate
            value = "bounds" if estimate.value is None else f"{estimate.value:.1%}"
            span = f"{estimate.low:.1%} to {estimate.high:.1%}"
            lines.append(f"{one.confidence:>16g}  {one.coverage:>9.1%}  {value:>8}  {span}")
    return lines


def evaluation_fields(found: Evaluation) -> dict[str, Any]:
    """The same for `--json`, with the figures by class."""
    tables = {name: getattr(found.classes, name) for name in ("share", "recall", "precision")}
    figures = {name: table.to_numpy().tolist() for name, table in tables.items()}
    return estimate_fields(found.estimate) | {
        "more_rows": found.estimate.more_rows,
        "thresholds": [
            {"min_confidence": one.confidence, "coverage": one.coverage}
            | {key: value for key, value in estimate_fields(one.estimate).items() if key != "notes"}
            for one in found.thresholds
        ],
        "classes": [
            {"class": name} | {key: _figure(*rows[at]) for key, rows in figures.items()}
            for at, name in enumerate(found.classes.share.index.tolist())
        ],
    }


def difference_fields(found: Estimate) -> dict[str, Any]:
    """A comparison of two models, for `--json`."""
    fields = estimate_fields(found)
    return {"difference": fields.pop("accuracy"), **fields}


def _figure(value: float, low: float, high: float) -> dict[str, Any]:
    return {"value": None if math.isnan(value) else value, "interval": [low, high]}


def report_on(
    path: str,
    title: str,
    model: Any,
    found: Evaluation | None,
    rows: tuple[Table, Labels, Floats],
    comparison: str | None = None,
) -> None:
    """Write the report, with this command's warnings. `rows` are cells, labels, probabilities."""
    from ruleout._report.doubts import doubts
    from ruleout._report.page import write_report

    doubted = doubts(*rows, model.feature_kinds_)
    write_report(Path(path), found, model, doubted, title, warnings_so_far(), comparison)


def report_on_fit(path: str, out: str, model: Any, read: TrainingSet) -> None:
    """The report on a new model: figures from the held-out rows, and doubts from all rows."""
    found = None
    if model._held_out is not None:
        held, chances = model._held_out
        predictions = model.classes_[chances.argmax(axis=1)]
        measurement = measure_for(
            read.y[held], predictions, model.selection_, model.selection_matrix_
        )
        found = evaluation(measurement, chances.max(axis=1))
    some = read.sample or read
    every = model.predict_proba(some.X)
    if found is not None and some is read:  # A refit has learned these rows' labels, wrong or not.
        every[held] = chances
    rows = some.table.take(some.rows), some.y, every
    report_on(path, f"{out}, fitted on {read.table.file}", model, found, rows)
