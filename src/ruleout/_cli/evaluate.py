"""`ruleout evaluate`."""

import math
from typing import TYPE_CHECKING, Any

from ruleout._cli import options
from ruleout._cli.output import say, say_json
from ruleout._data.options import ColumnOptions, TruthOptions
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._evaluation import Evaluation
    from ruleout._metrics.accuracy import Estimate


def evaluate(
    model: options.Model,
    data: options.Data,
    /,
    *,
    truth: str | None = None,
    labels: options.Labels = options.NO_LABELS,
    selection: str = "auto",
    id: str | None = None,
    compare: str | None = None,
    report: options.Report = None,
    encoder: options.MovedEncoder = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Measure a model's accuracy from true classes, or estimate it from ruled-out ones.

    Args:
        truth: The column of true classes. Without it, name the labels as for `fit`.
        selection: How the --not labels were picked: auto (as when the model was fitted), uniform,
            learn, unknown, or a file that holds the selection matrix.
        id: Rows that share a value in this column are one item. By default, as in `fit`.
        compare: A second model file, to compare with the first on the same rows.
    """
    if (truth is None) == (not labels.names):
        raise InputError(
            "Name either the column of true classes, with --truth, or the labels, with --not, "
            "--is, --one-of, or --suggested and --answer."
        )

    import ruleout
    from ruleout._data.dataset import opened
    from ruleout._data.option_values import read_selection
    from ruleout._io.outputs import check_output

    if report is not None:
        inputs = [model, data, compare, selection, encoder, *labels.files]
        check_output(report, inputs, "--report", kind="report")
    fitted = ruleout.load(model, encoder=encoder)
    if truth is not None:
        labels = TruthOptions(is_=(truth,), labels=labels.labels, abstain=labels.abstain)
    evaluation = ruleout.evaluate(
        fitted,
        opened(data, labels, ColumnOptions(id=id), sheet, encoding),
        selection=read_selection(selection, options.SELECTIONS, fitted.classes_),
        compare=compare and ruleout.load(compare),
    )
    if compare:
        evaluation._which = f"The first model is {model}, and the second {compare}."
    if report is not None:
        evaluation.to_html(report)
    if json:
        say_json(_evaluation_fields(evaluation))
        return
    say(repr(evaluation), *filter(None, [evaluation._which]))
    if report is not None:
        say("", f"Wrote the report to {report}.")


def estimate_fields(estimate: "Estimate") -> dict[str, Any]:
    """An estimate as `--json` gives it."""
    return {
        "rows": estimate.rows,
        "accuracy": estimate.value,
        "interval": [estimate.low, estimate.high],
        "basis": estimate.basis,
        "notes": list(estimate.notes),
        "label_errors": estimate.label_errors,
        "agreement": estimate.agreement,
    }


def _evaluation_fields(evaluation: "Evaluation") -> dict[str, Any]:
    """The accuracy, by threshold and by class too, and any comparison."""
    tables = {name: getattr(evaluation.classes, name) for name in ("share", "recall", "precision")}
    figures = {name: table.to_numpy().tolist() for name, table in tables.items()}
    fields = estimate_fields(evaluation.estimate) | {
        "more_rows": evaluation.estimate.more_rows,
        "thresholds": [
            {"min_confidence": one.confidence, "coverage": one.coverage}
            | {key: value for key, value in estimate_fields(one.estimate).items() if key != "notes"}
            for one in evaluation._found.thresholds
        ],
        "classes": [
            {"class": name} | {key: _figure(*rows[row]) for key, rows in figures.items()}
            for row, name in enumerate(evaluation.classes.share.index.tolist())
        ],
    }
    if evaluation.difference is not None:
        gap = estimate_fields(evaluation.difference)
        fields["comparison"] = {"difference": gap.pop("accuracy"), **gap}
    return fields


def _figure(value: float, low: float, high: float) -> dict[str, Any]:
    return {"value": None if math.isnan(value) else value, "interval": [low, high]}
