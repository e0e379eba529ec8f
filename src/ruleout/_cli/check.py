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
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Show what `fit` would understand of a file, and give its warnings, without training."""
    from ruleout._data import description
    from ruleout._data.dataset import opened

    found = opened(data, labels, columns, sheet, encoding, options.MEMORY)
    found._labelled()
    if json:
        say_json(description.fields(found))
    else:
        say(repr(found))
