"""`ruleout evaluate`."""

from ruleout._cli import options
from ruleout._cli.fit import SELECTIONS
from ruleout._cli.output import estimate_fields, estimate_lines, say, say_json
from ruleout.errors import InputError


def evaluate(
    model: options.Model,
    data: options.Data,
    /,
    *,
    truth: str | None = None,
    labels: options.LabelOptions = options.NO_LABELS,
    selection: str = "auto",
    id: str | None = None,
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
    """
    if (truth is None) == (not labels.names):
        raise InputError(
            "Name either the column of true classes, with --truth, or the labels, with --not, "
            "--is, --one-of, or --suggested and --answer."
        )

    from ruleout._classifier import load
    from ruleout._cli.tables import read_data
    from ruleout._estimates.accuracy import judge, judge_for
    from ruleout._inputs.features import expected_columns
    from ruleout._inputs.judged_set import judged_set
    from ruleout._inputs.option_files import read_selection
    from ruleout._messages import warn

    fitted = load(model, encoder=encoder)
    chosen = read_selection(selection, SELECTIONS, fitted.classes_)
    names = [*labels.names, *filter(None, [truth, id]), *expected_columns(fitted)]
    found = judged_set(fitted, read_data(data, sheet, names), labels, truth, id)
    if seen := int(fitted._trained_on(found.X).sum()):
        warn(
            f"{found.table.file}: the model was trained on {seen:,} of these {len(found.y):,} "
            "rows, or on rows just like them, so the figure may flatter it."
        )
    predictions = fitted.predict(found.X)
    if selection in ("auto", "learn") and truth is None:
        way = fitted.selection_ if selection == "auto" else "learned"
        judgement = judge_for(found.y, predictions, way, fitted.selection_matrix_)
    else:
        judgement = judge(found.y, predictions, "unknown" if truth else chosen)
    if json:
        say_json(estimate_fields(judgement.estimate))
    else:
        say(*estimate_lines(judgement.estimate))
