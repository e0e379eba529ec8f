"""`ruleout plan`."""

from ruleout._cli import options
from ruleout._cli.output import say, say_json


def plan(
    data: options.Data,
    /,
    *,
    target: str | None = None,
    labels: options.Labels = options.NO_LABELS,
    columns: options.Columns = options.NO_COLUMNS,
    model: options.FoldedModel = "auto",
    encoder: options.Encoder = "auto",
    time_limit: options.TimeLimit = None,
    memory: options.Memory = options.MEMORY,
    report: options.Report = None,
    seed: options.Seed = 0,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Show accuracy by number of labels, and what more labels of each kind would buy.

    Args:
        target: An accuracy to reach, such as 0.9 or 90%.
    """
    import ruleout
    from ruleout._cli.tables import check_report
    from ruleout._data.dataset import opened
    from ruleout._data.options import as_share

    check_report(report, [data, *labels.labels])
    wanted = None if target is None else as_share(target)
    if isinstance(wanted, float) and 1 < wanted <= 100:
        wanted /= 100
    found = ruleout.plan(
        opened(data, labels, columns, sheet, encoding, memory),
        target=wanted,
        **{"model": model, "encoder": encoder, "time_limit": time_limit, "memory": memory},
        random_state=seed,
        verbose=True,
    )
    if report is not None:
        found.to_html(report)
    if not json:
        say(repr(found), *["", f"Wrote the report to {report}."] * (report is not None))
        return
    tables = {"curve": found.curve, "forecasts": found.forecasts}
    plain = {name: one.astype(object).where(one.notna(), None) for name, one in tables.items()}
    say_json({name: one.to_dict("records") for name, one in plain.items()} | {"now": found.now})
