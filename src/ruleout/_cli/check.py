"""`ruleout check`."""

from ruleout._cli import options
from ruleout._cli.output import say, say_json


def check(
    data: options.Data,
    /,
    *,
    labels: options.LabelOptions = options.NO_LABELS,
    columns: options.ColumnOptions = options.NO_COLUMNS,
    sheet: options.Sheet = None,
    json: options.Json = False,
) -> None:
    """Show what `fit` would understand of a file, and give its warnings, without training."""
    from ruleout._cli.tables import read_data
    from ruleout._cli.understood import understood_fields, understood_lines
    from ruleout._inputs.training_set import training_set

    found = training_set(read_data(data, sheet, labels.names + columns.names), labels, columns)
    if json:
        say_json(understood_fields(found))
    else:
        say(*understood_lines(found))
