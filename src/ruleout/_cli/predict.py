"""`ruleout predict`."""

from ruleout._cli import options


def predict(
    model: options.Model,
    data: options.Data,
    /,
    *,
    out: options.OutTable,
    proba: bool = False,
    raw: options.Raw = False,
    encoder: options.MovedEncoder = None,
    sheet: options.Sheet = None,
    json: options.Json = False,
) -> None:
    """Write every row of a file, in order and as typed, with its prediction and confidence.

    Args:
        proba: Add each class's probability, as `p_<class>`.
    """
    import pyarrow as pa

    from ruleout._classifier import load
    from ruleout._cli.tables import check_table_output, read_data, report_written, with_columns
    from ruleout._inputs.features import expected_columns, features_for
    from ruleout._io.cells import from_values, take
    from ruleout._io.write import write_table

    check_table_output(out, [model, data], json)
    fitted = load(model, encoder=encoder)
    table = read_data(data, sheet, expected_columns(fitted))
    chances = fitted.predict_proba(features_for(fitted, table)).astype(float)
    classes = fitted.classes_.tolist()
    added = {
        "prediction": take(from_values(classes), chances.argmax(axis=1)),
        "confidence": pa.array(chances.max(axis=1).round(8)),
    }
    if proba:
        added |= {f"p_{name}": pa.array(chances[:, at].round(8)) for at, name in enumerate(classes)}
    table, names = with_columns(table, added)
    write_table(out, table, raw)
    sentence = f"{len(table):,} prediction{'s' * (len(table) > 1)}"
    report_written(out, sentence, {"rows": len(table), "columns": names}, json)
