"""`ruleout evaluate` and `ruleout estimate`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from ruleout._cli import options
from ruleout._cli.output import check_report, show_result
from ruleout._data.options import ColumnOptions, LabelOptions, TruthOptions
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._evaluation import Evaluation
    from ruleout._metrics.accuracy import Estimate
    from ruleout._metrics.classes import ClassEstimates

Truth = Annotated[str | None, Parameter(help="The column of true classes, in place of the labels.")]
Time = Annotated[str | None, Parameter(help="The column of times, for the accuracy by period.")]


def evaluate(
    model: options.Model,
    data: options.Data,
    /,
    *,
    truth: Truth = None,
    labels: options.Labels = options.NO_LABELS,
    selection: str = "auto",
    id: str | None = None,
    time: Time = None,
    compare: str | None = None,
    costs: options.Costs = None,
    report: options.Report = None,
    encoder: options.MovedEncoder = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Measure a model's accuracy from true classes, or estimate it from ruled-out ones.

    With --costs, the predictions are those of least expected cost, as in `predict`.

    Args:
        selection: How the --not labels were picked: auto (as when the model was fitted), uniform,
            learn, unknown, or a file that holds the selection matrix.
        id: Rows that share a value in this column are one item. By default, as in `fit`.
        compare: A second model file, or a column of predictions, to compare with on the same rows.
            By default, a log's suggestions.
    """
    import ruleout
    from ruleout._data.dataset import opened
    from ruleout._data.option_values import read_selection

    labels = _labels_or_truth(labels, truth)
    check_report(report, [model, data, compare, costs, selection, encoder, *labels.files])
    fitted = ruleout.load(model, encoder=encoder)
    is_file = compare is not None and (Path(compare).is_file() or compare.endswith(".ruleout"))
    evaluation = ruleout.evaluate(
        fitted,
        opened(data, labels, ColumnOptions(id=id, time=time), sheet, encoding),
        selection=read_selection(selection, options.SELECTIONS, fitted.classes_),
        compare=ruleout.load(compare) if compare and is_file else compare,
        costs=costs,
    )
    if is_file:
        evaluation.model_names = f"The first model is {model}, and the second {compare}."
    show_result(evaluation, _evaluation_fields(evaluation) if json else None, report)


def estimate(
    data: options.Data,
    /,
    *,
    predictions: str,
    truth: Truth = None,
    labels: options.Labels = options.NO_LABELS,
    selection: str = "auto",
    id: str | None = None,
    time: Time = None,
    compare: str | None = None,
    costs: options.Costs = None,
    report: options.Report = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Measure predictions that came from anywhere, such as a language model or a vendor.

    Args:
        predictions: The column of predicted classes. Rows without one are left out.
        selection: How the --not labels were picked: auto, uniform, unknown, or a file that holds
            the selection matrix.
        id: Rows that share a value in this column are one item.
        compare: A second column of predictions. By default, a log's suggestions.
    """
    import ruleout
    from ruleout._data.dataset import opened
    from ruleout._data.option_values import read_selection

    labels = _labels_or_truth(labels, truth)
    check_report(report, [data, costs, selection, *labels.files])
    dataset = opened(data, labels, ColumnOptions(id=id, time=time), sheet, encoding)
    classes = dataset.require_labels().classes
    kind = read_selection(selection, ("auto", "uniform", "unknown"), classes)
    evaluation = ruleout.estimate(
        dataset, predictions, selection=kind, compare=compare, costs=costs
    )
    show_result(evaluation, _evaluation_fields(evaluation) if json else None, report)


def _labels_or_truth(labels: LabelOptions, truth: str | None) -> LabelOptions:
    if (truth is None) == (not labels.names):
        raise InputError(
            "Name either the column of true classes, with --truth, or the labels, with --not, "
            "--is, --one-of, or --suggested and --answer."
        )
    if truth is None:
        return labels
    kept = {name: getattr(labels, name) for name in ("labels", "abstain", "rename")}
    return TruthOptions(is_=(truth,), **kept)


def estimate_fields(estimate: "Estimate") -> dict[str, Any]:
    """An estimate as `--json` gives it. A plain count of checked rows always has its figure."""
    return {
        "rows": estimate.rows,
        "accuracy": estimate.value if estimate.basis == "truth" else estimate.figure,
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
        "weak_classes": evaluation.weak_classes,
    }
    if evaluation.difference and evaluation.compared_classes:
        classes = _class_fields(evaluation.compared_classes)
        fields["comparison"] = difference_fields(evaluation.difference) | {"classes": classes}
    for side, cost in zip([fields, fields.get("comparison", {})], figures.mean_costs, strict=False):
        side["cost"] = {
            "value": cost.figure,
            "interval": [cost.low, cost.high],
            "basis": cost.basis,
        }
    return fields


def _class_fields(classes: "ClassEstimates") -> list[dict[str, Any]]:
    keys = "share", "recall", "precision"
    tables = {key: getattr(classes, key).to_numpy().tolist() for key in keys}
    return [
        {"class": name} | {key: _figure(*rows[row]) for key, rows in tables.items()}
        for row, name in enumerate(classes.share.index.tolist())
    ]


def _figure(value: float, low: float, high: float) -> dict[str, Any]:
    from ruleout._metrics.accuracy import WIDEST_USEFUL

    has_figure = high - low <= WIDEST_USEFUL and not math.isnan(value)
    return {"value": value if has_figure else None, "interval": [low, high]}
