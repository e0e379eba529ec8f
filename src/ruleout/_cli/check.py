"""`ruleout check`."""

from ruleout._cli import options
from ruleout._cli.output import say, say_json


def check(
    data: options.Data,
    /,
    *,
    labels: options.Labels = options.NO_LABELS,
    columns: options.Columns = options.NO_COLUMNS,
    sheet: options.Sheet = None,
    json: options.Json = False,
) -> None:
    """Show what `fit` would understand of a file, and give its warnings, without training."""
    from ruleout._cli.tables import DataFile, read_training_set
    from ruleout._cli.understood import understood_fields, understood_lines

    most = options.MEMORY * 2**30 / options.GROWTH
    file = DataFile(data, labels.names + columns.names, sheet, most)
    found = read_training_set(file, labels, columns)
    if json:
        say_json(understood_fields(found))
    else:
        say(*understood_lines(found))
