"""`ruleout evaluate`."""

from typing import Any

from ruleout._cli import options
from ruleout._cli.fit import SELECTIONS
from ruleout._cli.output import say, say_json
from ruleout._messages import warn
from ruleout.errors import InputError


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

    from ruleout._classifier import load
    from ruleout._cli import figures
    from ruleout._cli.tables import check_report, read_data
    from ruleout._data.features import expected_columns, features_for
    from ruleout._data.judged_set import judged_set
    from ruleout._data.option_files import read_selection
    from ruleout._metrics import difference
    from ruleout._metrics.accuracy import assumed_by, measure
    from ruleout._metrics.evaluation import evaluation

    check_report(report, [model, data, compare])
    fitted = load(model, encoder=encoder)
    other = None if compare is None else load(compare)
    chosen = read_selection(selection, SELECTIONS, fitted.classes_)
    names = [*labels.names, *filter(None, [truth, id]), *expected_columns(fitted)]
    found = judged_set(fitted, read_data(data, sheet, names), labels, truth, id)
    assumed = ("unknown" if truth else chosen), True
    if selection in ("auto", "learn") and truth is None:
        way = fitted.selection_ if selection == "auto" else "learned"
        assumed = assumed_by(way, fitted.selection_matrix_)
        if way == "given" and labels.not_:
            warn(
                "The labels are taken to follow the selection matrix that `fit` was given. If "
                "these were picked in another way, say how with --selection."
            )
    chances = fitted.predict_proba(found.X)
    predictions = fitted.classes_[chances.argmax(axis=1)]
    measurement = measure(found.y, predictions, *assumed)
    _warn_if_trained(found.table.file, "the model", fitted._trained_on(found.X)[measurement.used])
    if (truth or labels.is_) and measurement.estimate.high < 0.5 / len(fitted.classes_):
        warn("That is far worse than guessing. If the column says what rows are not, use --not.")
    result = evaluation(measurement, chances.max(axis=1))
    fields, lines, comparison = figures.evaluation_fields(result), [], None
    if other is not None:
        try:
            X = features_for(other, found.cells)
        except InputError as error:
            raise InputError(f"--compare {compare}: {error}") from error
        _warn_if_trained(found.table.file, str(compare), other._trained_on(X)[measurement.used])
        gap = difference.compare(found.y, predictions, other.predict(X), *assumed)
        fields["comparison"] = figures.difference_fields(gap)
        comparison = f"The first model is {model}, and the second {compare}. {gap}"
        lines += ["", comparison]
    if report is not None:
        title, rows = f"{model}, judged on {found.table.file}", (found.cells, found.y, chances)
        figures.report_on(report, title, fitted, result, rows, comparison)
        lines += ["", f"Wrote the report to {report}."]
    if json:
        say_json(fields)
    else:
        say(*figures.evaluation_lines(result), *lines)


def _warn_if_trained(file: str, model: str, seen: Any) -> None:
    if seen.any():
        warn(
            f"{file}: {model} was trained on {seen.sum():,} of these {len(seen):,} rows, or on "
            "rows just like them, so the figure may flatter it."
        )
