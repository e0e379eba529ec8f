"""`ruleout predict`."""

from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruleout._cli import options
from ruleout._data.options import LabelOptions
from ruleout._messages import listed, warn
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._arrays import Floats
    from ruleout._cli.tables import DataFile
    from ruleout._fitted import Fitted
    from ruleout._io.table import Table

_MOST_CELLS = 2**23


def predict(
    model: options.Model,
    data: options.Data,
    /,
    *,
    out: options.OutTable,
    proba: bool = False,
    min_confidence: float = 0.0,
    labels: options.Labels = options.NO_LABELS,
    id: str | None = None,
    raw: options.Raw = False,
    encoder: options.MovedEncoder = None,
    sheet: options.Sheet = None,
    json: options.Json = False,
) -> None:
    """Write every row of a file, in order and as typed, with its prediction and confidence.

    Name the file's labels as for `fit`, and no class that they rule out for a row is predicted.

    Args:
        proba: Add each class's probability, as `p_<class>`.
        min_confidence: Leave the prediction empty where its confidence is below this, from 0 to 1.
        id: The labels of rows that share a value in this column unite. By default, as in `fit`.
    """
    if not 0 <= min_confidence <= 1:
        raise InputError("--min-confidence is a probability, so give a number from 0 to 1.")

    import numpy as np
    import pyarrow as pa

    from ruleout._cli.tables import DataFile, check_table_output, report_written, with_columns
    from ruleout._data.features import expected_columns
    from ruleout._fitted import load_fitted
    from ruleout._io.cells import from_values, take
    from ruleout._io.write import write_table

    parts = Path(data).rglob("*.parquet") if Path(data).is_dir() else ()
    check_table_output(out, [model, data, *parts, labels.classes, *labels.names], json)
    fitted = load_fitted(model, encoder)
    file = DataFile(data, [*labels.names, *expected_columns(fitted)], sheet)
    classes = fitted.classes_.tolist()
    fields: dict[str, Any] = {"rows": 0, "columns": [], "abstained": 0}

    def with_predictions(table: "Table", chances: "Floats") -> "Table":
        confidence = chances.max(axis=1).round(8)
        unsure = confidence < min_confidence
        columns = np.where(unsure, len(classes), chances.argmax(axis=1))
        added = {
            "prediction": take(from_values([*classes, None]), columns),
            "confidence": pa.array(confidence),
        }
        for at, name in enumerate(classes if proba else ()):
            added[f"p_{name}"] = pa.array(chances[:, at].round(8))
        table, fields["columns"] = with_columns(table, added)
        fields["rows"] += len(table)
        fields["abstained"] += int(unsure.sum())
        return table

    tables = starmap(with_predictions, _chances(fitted, file, labels, id))
    write_table(out, next(tables), raw, tables)
    sentence = f"{fields['rows']:,} prediction{'s' * (fields['rows'] > 1)}"
    if min_confidence:
        sentence += f" ({fields['abstained']:,} of them left empty)"
    report_written(out, sentence, fields, json)


def _chances(
    fitted: "Fitted", file: "DataFile", labels: LabelOptions, id: str | None
) -> Iterator[tuple["Table", "Floats"]]:
    """The file's rows and their probabilities, some at a time."""
    import numpy as np

    from ruleout._data.features import features_for

    if labels.names:
        from ruleout._active.candidates import among_candidates
        from ruleout._data.chunks import label_table
        from ruleout._data.items import id_column, id_names, items_by
        from ruleout._data.labels import read_labels

        named = label_table(file, labels, id_names(fitted, id))
        items = items_by(named, id_column(named, fitted, id)).of_row
        known = read_labels(named, labels, items, fitted.classes_, may_be_blank=True).y
    done, step = 0, max(1, _MOST_CELLS // len(fitted.classes_))
    empty: list[int] = []
    for chunk in file:
        empty += chunk.empty_rows
        X = features_for(fitted, chunk)
        for start in range(0, len(chunk), step):
            rows = np.arange(start, min(start + step, len(chunk)))
            chances = fitted.predict_proba(X[start : start + step])
            if labels.names:
                chances = among_candidates(chances, known[items[done + rows]])
            yield chunk if len(rows) == len(chunk) else chunk.take(rows), chances
        done += len(chunk)
    if empty:
        warn(
            f"{chunk.file}, row{'s' * (len(empty) > 1)} {listed(empty)}: every cell is empty, so "
            "the output has no such row. To get a prediction there, write NA in a cell."
        )
