"""`ruleout simulate`."""

from pathlib import Path

from ruleout._cli import options
from ruleout._cli.output import check_outputs, report_written


def simulate(
    data: options.Data,
    /,
    *,
    truth: str,
    out: options.OutTable,
    size: str = "1",
    selection: str = "uniform",
    classes: str | None = None,
    keep_truth: bool = False,
    seed: options.Seed = 0,
    raw: options.Raw = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Swap a column of true classes for one named `not`, of classes that each row is not.

    Args:
        truth: The column of true classes.
        size: How many classes to rule out in each row, or random.
        selection: How to pick them: uniform, propose, propose-no, set1, set2, set3, or a file that
            holds a selection matrix.
        classes: All classes, as a,b,c or a file of names, where the truth doesn't hold them all.
        keep_truth: Keep the true classes too. `fit` then needs --drop for them.
    """
    import numpy as np

    from ruleout._active.sheet import moved
    from ruleout._data.dataset import opened
    from ruleout._data.label_cells import joined_cells
    from ruleout._data.option_values import named_by, read_selection
    from ruleout._data.options import TruthOptions
    from ruleout._io.cells import strings
    from ruleout._io.write import write_table
    from ruleout._labels import simulation
    from ruleout._messages import listed, warn

    check_outputs([data, selection, classes, truth], json, out=(out, "table"))
    labels = TruthOptions(is_=(truth,), classes=classes)
    dataset = opened(data, labels, options.NO_COLUMNS, sheet, encoding)
    table, known = dataset.source.first, dataset.require_labels()
    names, truth_columns = [*map(str, known.classes)], named_by(table, [truth], "--truth")
    codes = np.where(known.has_true_label, known.union.listed @ np.arange(len(names)), -1)
    y = simulation.simulate(
        np.array([*names, None], dtype=object)[codes],
        int(size) if size.isdecimal() else size,
        read_selection(selection, simulation.PROCESSES, np.array(names)),
        seed,
        classes=names,
    )
    ruled_out = [[names[column] for column in row] for row in y.union.listed.tolil().rows]
    used = {name for row in ruled_out for name in row}
    if unused := [name for name in names if name not in used]:
        warn(f"No row rules out {listed(unused)}, so `fit` will need --classes.")
    if not keep_truth:
        table = table.only(name for name in table.columns if name not in truth_columns)
    table, (column,) = table.with_columns({"not": strings(joined_cells(ruled_out))})
    if table.format == "pictures":
        table = moved(table, {"image": "image"}, Path(out).parent)
    write_table(out, table, raw)
    sentence = f"{len(table):,} rows with simulated labels in the column {column!r}"
    report_written(out, sentence, {"rows": len(table), "classes": names, "column": column}, json)
