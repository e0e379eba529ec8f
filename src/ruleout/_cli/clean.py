"""`ruleout clean`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruleout._cli import options
from ruleout._cli.output import say
from ruleout.errors import InputError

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

    The label comes from the item's statements and from a model that never saw them. The doubt is
    the chance that one of those statements is wrong.

    Args:
        labellers: Also write each labeller's error rate, with its interval, to this file.
        proba: Add each class's probability, as `p_<class>`.
    """
    import pyarrow as pa

    import ruleout
    from ruleout._cli.tables import check_table_output, report_written, with_columns
    from ruleout._data.dataset import opened
    from ruleout._io.cells import from_values
    from ruleout._io.frames import frame_table
    from ruleout._io.write import write_table

    check_table_output(out, [data, *labels.files], json)
    if labellers is not None:
        if Path(labellers).resolve() == Path(out).resolve():
            raise InputError("--labellers and --out name the same file. Give each its own.")
        check_table_output(labellers, [data, *labels.files], json)
    items = opened(data, labels, columns, sheet, encoding, memory)
    how = {"model": model, "encoder": encoder, "time_limit": time_limit, "memory": memory}
    found = ruleout.clean(items, **how, random_state=seed, verbose=True)
    numbers = found.items[["confidence", "doubt"]]
    fields: dict[str, Any] = {"items": len(numbers), "doubted": int((numbers["doubt"] > 0.5).sum())}

    def cleaned() -> "Iterator[Table]":
        for table, rows in items._by_item():
            added = {"label": from_values(found.items["label"].iloc[rows].tolist())}
            for frame in (numbers, found.proba.iloc[:, : None if proba else 0].add_prefix("p_")):
                for name, values in frame.iloc[rows].astype(float).round(6).items():
                    added[name] = pa.array(values, from_pandas=True)
            table, fields["columns"] = with_columns(table, added)
            yield table

    tables = cleaned()
    write_table(out, next(tables), raw, tables)
    if labellers is not None:
        write_table(labellers, frame_table(found.labellers.round(6)), raw)
    if not json and "-" not in (out, labellers):
        say(repr(found))
    fields["labellers"] = found.labellers.to_dict("records")
    report_written(out, f"{len(numbers):,} items", fields, json)
