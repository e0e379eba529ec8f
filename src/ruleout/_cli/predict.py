"""`ruleout predict`."""

from ruleout._cli import options
from ruleout.errors import InputError


def predict(
    model: options.Model,
    data: options.Data,
    /,
    *,
    out: options.OutTable,
    proba: bool = False,
    min_confidence: float = 0.0,
    labels: options.LabelOptions = options.NO_LABELS,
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
    """
    if not 0 <= min_confidence <= 1:
        raise InputError("--min-confidence is a probability, so give a number from 0 to 1.")

    import numpy as np
    import pyarrow as pa

    from ruleout._asking.candidates import among_candidates
    from ruleout._classifier import load
    from ruleout._cli.tables import check_table_output, read_data, report_written, with_columns
    from ruleout._inputs.features import expected_columns, features_for
    from ruleout._inputs.items import items_by
    from ruleout._inputs.labels import read_labels
    from ruleout._io.cells import from_values, take
    from ruleout._io.write import write_table

    check_table_output(out, [model, data, labels.classes, *labels.names], json)
    fitted = load(model, encoder=encoder)
    table = read_data(data, sheet, [*labels.names, *expected_columns(fitted)])
    chances = fitted.predict_proba(features_for(fitted, table)).astype(float)
    if labels.names:
        items = items_by(table, table.find(fitted._notes.get("id") or "")).of_row
        known = read_labels(table, labels, items, fitted.classes_, may_be_blank=True)
        chances = among_candidates(chances, known.y[items])
    classes, confidence = fitted.classes_.tolist(), chances.max(axis=1).round(8)
    unsure = confidence < min_confidence
    columns = np.where(unsure, len(classes), chances.argmax(axis=1))
    added = {
        "prediction": take(from_values([*classes, None]), columns),
        "confidence": pa.array(confidence),
    }
    if proba:
        added |= {f"p_{name}": pa.array(chances[:, at].round(8)) for at, name in enumerate(classes)}
    table, names = with_columns(table, added)
    write_table(out, table, raw)
    sentence = f"{len(table):,} prediction{'s' * (len(table) > 1)}"
    if min_confidence:
        sentence += f" ({unsure.sum():,} of them left empty)"
    fields = {"rows": len(table), "columns": names, "abstained": int(unsure.sum())}
    report_written(out, sentence, fields, json)
