"""`ruleout evaluate` and `ruleout estimate`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruleout._cli import options
from ruleout._cli.output import say, say_json
from ruleout._data.options import ColumnOptions, LabelOptions, TruthOptions
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._evaluation import Evaluation
    from ruleout._metrics.accuracy import Estimate
    from ruleout._metrics.classes import ClassEstimates


def evaluate(
    model: options.Model,
    data: options.Data,
    /,
    *,
    truth: str | None = None,
    labels: options.Labels = options.NO_LABELS,
    selection: str = "auto",
    id: str | None = None,
    time: str | None = None,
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
        time: The column of when each row arose. The accuracy is then given by period too.
        compare: A second model file, or a column of predictions, to compare with on the same rows.
            By default, a log's suggestions.
    """
    labels = _labels_or_truth(labels, truth)

    import ruleout
    from ruleout._data.dataset import opened
    from ruleout._data.option_values import read_selection

    _check_report(report, [model, data, compare, selection, encoder, *labels.files])
    fitted = ruleout.load(model, encoder=encoder)
    is_file = compare is not None and (Path(compare).is_file() or compare.endswith(".ruleout"))
    evaluation = ruleout.evaluate(
        fitted,
        opened(data, labels, ColumnOptions(id=id, time=time), sheet, encoding),
        selection=read_selection(selection, options.SELECTIONS, fitted.classes_),
        compare=ruleout.load(compare) if compare and is_file else compare,
    )
    if is_file:
        evaluation.model_names = f"The first model is {model}, and the second {compare}."
    _show(evaluation, report, json)


def estimate(
    data: options.Data,
    /,
    *,
    predictions: str,
    truth: str | None = None,
    labels: options.Labels = options.NO_LABELS,
    selection: str = "auto",
    id: str | None = None,
    time: str | None = None,
    compare: str | None = None,
    report: options.Report = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Measure predictions that came from anywhere, such as a language model or a vendor.

    Args:
        predictions: The column of predicted classes. Rows without one are left out.
        truth: The column of true classes. Without it, name the labels as for `fit`.
        selection: How the --not labels were picked: auto, uniform, unknown, or a file that holds
            the selection matrix.
        id: Rows that share a value in this column are one item.
        time: The column of when each row arose. The accuracy is then given by period too.
        compare: A second column of predictions. By default, a log's suggestions.
    """
    labels = _labels_or_truth(labels, truth)

    import ruleout
    from ruleout._data.dataset import opened
    from ruleout._data.option_values import read_selection

    _check_report(report, [data, selection, *labels.files])
    dataset = opened(data, labels, ColumnOptions(id=id, time=time), sheet, encoding)
    kind = read_selection(
        selection, ("auto", "uniform", "unknown"), dataset.require_labels().classes
    )
    _show(ruleout.estimate(dataset, predictions, selection=kind, compare=compare), report, json)


def _labels_or_truth(labels: LabelOptions, truth: str | None) -> LabelOptions:
    if (truth is None) == (not labels.names):
        raise InputError(
            "Name either the column of true classes, with --truth, or the labels, with --not, "
            "--is, --one-of, or --suggested and --answer."
        )
    if truth is None:
        return labels
    return TruthOptions(
        is_=(truth,), labels=labels.labels, abstain=labels.abstain, rename=labels.rename
    )


def _check_report(report: str | None, inputs: list[str | None]) -> None:
    from ruleout._io.outputs import check_output

    if report is not None:
        check_output(report, inputs, "--report", kind="report")


def _show(evaluation: "Evaluation", report: str | None, json: bool) -> None:
    if report is not None:
        evaluation.to_html(report)
    if json:
        say_json(_evaluation_fields(evaluation))
        return
    say(repr(evaluation))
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


def difference_fields(difference: "Estimate") -> dict[str, Any]:
    """A comparison as `--json` gives it."""
    fields = estimate_fields(difference)
    return {"difference": fields.pop("accuracy"), **fields, "verdict": str(difference)}


def _evaluation_fields(evaluation: "Evaluation") -> dict[str, Any]:
    """The accuracy, by threshold, period and class too, and any comparison."""

    def briefly(estimate: "Estimate") -> dict[str, Any]:
        return {key: value for key, value in estimate_fields(estimate).items() if key != "notes"}

    figures = evaluation.figures
    fields = estimate_fields(figures.estimate) | {
        "more_rows": figures.estimate.more_rows,
        "thresholds": [
            {"min_confidence": one.confidence, "coverage": one.coverage} | briefly(one.estimate)
            for one in figures.thresholds
        ],
        "periods": [{"period": name} | briefly(one) for name, one in figures.periods.items()],
        "classes": _class_fields(figures.classes),
    }
    if evaluation.difference and evaluation.compared_classes:
        classes = _class_fields(evaluation.compared_classes)
        fields["comparison"] = difference_fields(evaluation.difference) | {"classes": classes}
    return fields


def _class_fields(classes: "ClassEstimates") -> list[dict[str, Any]]:
    keys = "share", "recall", "precision"
    tables = {key: getattr(classes, key).to_numpy().tolist() for key in keys}
    return [
        {"class": name} | {key: _figure(*rows[row]) for key, rows in tables.items()}
        for row, name in enumerate(classes.share.index.tolist())
    ]


def _figure(value: float, low: float, high: float) -> dict[str, Any]:
    return {"value": None if math.isnan(value) else value, "interval": [low, high]}
