"""`ruleout evaluate` and `ruleout estimate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import ruleout
from ruleout._cli import options
from ruleout._cli.output import check_outputs, show_result
from ruleout._data.options import ColumnOptions, LabelOptions, TruthOptions
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._metrics.accuracy import Estimate
    from ruleout._metrics.figures import Figures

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
    from ruleout._data.dataset import opened
    from ruleout._data.option_values import read_selection

    labels = _labels_or_truth(labels, truth)
    inputs = [model, data, compare, costs, selection, encoder, *labels.files]
    check_outputs(inputs, json, report=(report, "report"))
    fitted = ruleout.load(model, encoder=encoder)
    is_file = compare is not None and (Path(compare).is_file() or compare.endswith(".ruleout"))
    evaluation = ruleout.evaluate(
        fitted,
        opened(data, labels, ColumnOptions(id=id, time=time), sheet, encoding),
        selection=read_selection(selection, options.SELECTIONS, fitted.classes_),
        compare=ruleout.load(compare) if compare and is_file else compare,
        costs=costs,
    )
    if compare and is_file and (gap := evaluation.figures.difference):
        evaluation.figures = replace(evaluation.figures, difference=replace(gap, rival=compare))
    show_result(evaluation, _evaluation_fields(evaluation.figures), report, json)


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
    from ruleout._data.dataset import opened
    from ruleout._data.option_values import read_selection

    labels = _labels_or_truth(labels, truth)
    check_outputs([data, costs, selection, *labels.files], json, report=(report, "report"))
    dataset = opened(data, labels, ColumnOptions(id=id, time=time), sheet, encoding)
    classes = dataset.require_labels().classes
    kind = read_selection(selection, ("auto", "uniform", "unknown"), classes)
    result = ruleout.estimate(dataset, predictions, selection=kind, compare=compare, costs=costs)
    show_result(result, _evaluation_fields(result.figures), report, json)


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


def estimate_fields(estimate: "Estimate", key: str = "accuracy") -> dict[str, Any]:
    """An estimate as `--json` gives it."""
    names = "rows", "basis", "notes", "label_errors", "agreement"
    fields = _figure(estimate, key, always=True) | {name: getattr(estimate, name) for name in names}
    return fields | ({"verdict": str(estimate)} if key == "difference" else {})


def _evaluation_fields(figures: "Figures") -> dict[str, Any]:
    """The accuracy, by threshold, period and class too, and any cost and comparison."""

    def briefly(estimate: "Estimate") -> dict[str, Any]:
        fields = estimate_fields(estimate) | {"accuracy": estimate.figure}
        return {key: value for key, value in fields.items() if key != "notes"}

    fields = estimate_fields(figures.estimate) | {
        "more_rows": figures.estimate.more_rows,
        "thresholds": [
            {"min_confidence": one.confidence, "coverage": one.coverage} | briefly(one.estimate)
            for one in figures.thresholds
        ],
        "periods": [{"period": name} | briefly(one) for name, one in figures.periods.items()],
    }
    if figures.difference and figures.other:
        gap = estimate_fields(figures.difference, "difference")
        if cost := figures.difference.cost:
            gap["cost_difference"] = _figure(cost) | {"basis": cost.basis}
        fields["comparison"] = gap | _class_fields(figures.other)
    return fields | _class_fields(figures) | ({"dearest": figures.dearest} if figures.cost else {})


def _class_fields(figures: "Figures") -> dict[str, Any]:
    classes = [{"class": name} for name in figures.classes.share.index.tolist()]
    for key in ("share", "recall", "precision"):
        for one, estimate in zip(classes, figures.of_classes(key).values(), strict=True):
            one[key] = _figure(estimate, always=key == "share")
    cost = {"cost": _figure(figures.cost) | {"basis": figures.cost.basis}} if figures.cost else {}
    return {"classes": classes, "weak_classes": list(figures.weak_classes), **cost}


def _figure(one: "Estimate", key: str = "value", always: bool = False) -> dict[str, Any]:
    """A value that is too wide to use is null, unless scripts may count on it to be there."""
    value = one.value if always else one.figure
    return {key: value, "interval": [one.low, one.high], "too_wide": one.is_too_wide}
