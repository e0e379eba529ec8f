"""Estimates as `--json` gives them."""

import math
from typing import Any

from ruleout._evaluation import Evaluation
from ruleout._metrics.accuracy import Estimate


def estimate_fields(estimate: Estimate) -> dict[str, Any]:
    """One estimate."""
    return {
        "rows": estimate.rows,
        "accuracy": estimate.value,
        "interval": [estimate.low, estimate.high],
        "basis": estimate.basis,
        "notes": list(estimate.notes),
        "label_errors": estimate.label_errors,
        "agreement": estimate.agreement,
    }


def evaluation_fields(found: Evaluation) -> dict[str, Any]:
    """The accuracy, by threshold and by class too, and any comparison."""
    tables = {name: getattr(found.classes, name) for name in ("share", "recall", "precision")}
    figures = {name: table.to_numpy().tolist() for name, table in tables.items()}
    fields = estimate_fields(found.estimate) | {
        "more_rows": found.estimate.more_rows,
        "thresholds": [
            {"min_confidence": one.confidence, "coverage": one.coverage}
            | {key: value for key, value in estimate_fields(one.estimate).items() if key != "notes"}
            for one in found._found.thresholds
        ],
        "classes": [
            {"class": name} | {key: _figure(*rows[at]) for key, rows in figures.items()}
            for at, name in enumerate(found.classes.share.index.tolist())
        ],
    }
    if found.difference is not None:
        gap = estimate_fields(found.difference)
        fields["comparison"] = {"difference": gap.pop("accuracy"), **gap}
    return fields


def _figure(value: float, low: float, high: float) -> dict[str, Any]:
    return {"value": None if math.isnan(value) else value, "interval": [low, high]}
