"""`ruleout evaluate`."""

from ruleout._cli import options
from ruleout._cli.fit import SELECTIONS
from ruleout._cli.output import say, say_json
from ruleout._data.options import ColumnOptions, TruthOptions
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
    from ruleout._cli.figures import evaluation_fields
    from ruleout._cli.tables import check_report
    from ruleout._data.dataset import opened
    from ruleout._data.option_files import read_selection

    check_report(report, [model, data, compare])
    fitted = ruleout.load(model, encoder=encoder)
    labels = labels if truth is None else TruthOptions(is_=(truth,), labels=labels.labels)
    found = ruleout.evaluate(
        fitted,
        opened(data, labels, ColumnOptions(id=id), sheet, encoding),
        selection=read_selection(selection, SELECTIONS, fitted.classes_),
        compare=compare and ruleout.load(compare),
    )
    if compare:
        found._which = f"The first model is {model}, and the second {compare}."
    if report is not None:
        found.to_html(report)
    if json:
        say_json(evaluation_fields(found))
        return
    say(repr(found), *filter(None, [found._which]))
    if report is not None:
        say("", f"Wrote the report to {report}.")
