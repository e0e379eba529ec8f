"""`ruleout clean` and `ruleout plan`, which learn about the labels and keep no model."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import ruleout
from ruleout._cli import options
from ruleout._cli.output import check_outputs, report_written, say, show_result

if TYPE_CHECKING:
    from ruleout._io.table import Table


def clean(
    data: options.Data,
    /,
    *,
    out: options.OutTable,
    labellers: str | None = None,
    proba: bool = False,
    labels: options.Labels = options.NO_LABELS,
    columns: options.Columns = options.NO_COLUMNS,
    model: options.FoldedModel = "auto",
    encoder: options.Encoder = "auto",
    time_limit: options.TimeLimit = None,
    memory: options.Memory = options.MEMORY,
    seed: options.Seed = 0,
    raw: options.Raw = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Write each item, as typed, with its best label, its confidence, and the doubt in its labels.

    The label comes from the item's statements and, if there are features, from a model that never
    saw them. The doubt is the chance that the class which the statements alone favour is wrong.

    Args:
        labellers: Also write each labeller's error rate, with its interval, to this file.
        proba: Add each class's probability, as `p_<class>`.
    """
    import pyarrow as pa

    from ruleout._data import description
    from ruleout._data.dataset import opened
    from ruleout._io.cells import from_values
    from ruleout._io.table import frame_table
    from ruleout._io.write import write_table

    inputs = [data, encoder, *labels.files]
    check_outputs(inputs, json, out=(out, "table"), labellers=(labellers, "table"))
    dataset = opened(data, labels, columns, sheet, encoding, memory)
    disagreements = int(dataset.require_labels().contradicted.sum())
    if speaks := not json and "-" not in (out, labellers):
        say(description.as_text(description.sections(dataset, most=10)), "")
    how = {"model": model, "encoder": encoder, "time_limit": time_limit, "memory": memory}
    cleaned = ruleout.clean(dataset, **how, random_state=seed, verbose=True)
    numbers = cleaned.items[["confidence", "doubt"]]
    fields: dict[str, Any] = {"items": len(numbers), "doubted": int((numbers["doubt"] > 0.5).sum())}

    def with_labels() -> "Iterator[Table]":
        for table, rows in dataset.item_batches():
            added = {"label": from_values(cleaned.items["label"].iloc[rows].tolist())}
            for frame in (numbers, cleaned.proba.iloc[:, : None if proba else 0].add_prefix("p_")):
                for name, values in frame.iloc[rows].astype(float).round(6).items():
                    added[name] = pa.array(values, from_pandas=True)
            table, fields["columns"] = table.with_columns(added)
            yield table

    tables = with_labels()
    write_table(out, next(tables), raw, tables)
    if labellers is not None:
        write_table(labellers, frame_table(cleaned.labellers.round(6)), raw)
    if speaks:
        say(repr(cleaned))
    fields |= {"disagreements": disagreements, "labellers": cleaned.labellers.to_dict("records")}
    report_written(out, f"{len(numbers):,} items", fields, json)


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
    from ruleout._data.dataset import opened
    from ruleout._data.options import as_share

    check_outputs([data, encoder, *labels.files], json, report=(report, "report"))
    wanted = None if target is None else as_share(target)
    if isinstance(wanted, float) and 1 < wanted <= 100:
        wanted /= 100
    forecast = ruleout.plan(
        opened(data, labels, columns, sheet, encoding, memory),
        target=wanted,
        **{"model": model, "encoder": encoder, "time_limit": time_limit, "memory": memory},
        random_state=seed,
        verbose=True,
    )
    tables = {"curve": forecast.curve, "forecasts": forecast.forecasts}
    plain = {name: one.astype(object).where(one.notna(), None) for name, one in tables.items()}
    fields = {name: one.to_dict("records") for name, one in plain.items()} | {"now": forecast.now}
    show_result(forecast, fields, report, json)
