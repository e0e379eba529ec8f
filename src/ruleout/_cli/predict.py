"""`ruleout predict`, and `ruleout export` for predicting elsewhere."""

from typing import TYPE_CHECKING, Any

from ruleout._cli import options
from ruleout._cli.output import check_outputs, report_written, say_result, tell
from ruleout._data.options import ColumnOptions
from ruleout._messages import listed, plural, warn
from ruleout.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ruleout._arrays import Bools, Floats
    from ruleout._fitted import Piece
    from ruleout._io.cells import Cells
    from ruleout._io.table import Table

_MOST_CELLS, _MOST_NAMES_TO_CHECK, _LONGEST_LIST_TO_CHECK = 2**23, 2000, 20
# ONNX's `float` would be taken for Python's, which is twice as wide.
_NUMPY_NAMES = {"float": "float32", "double": "float64"}


def predict(
    model: options.Model,
    data: options.Data,
    /,
    *,
    out: options.OutTable,
    proba: bool = False,
    min_confidence: float = 0.0,
    coverage: float | None = None,
    per_class: bool = False,
    costs: options.Costs = None,
    familiarity: bool = False,
    labels: options.Labels = options.NO_LABELS,
    id: str | None = None,
    raw: options.Raw = False,
    encoder: options.MovedEncoder = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Write every row of a file, in order and as typed, with its prediction and confidence.

    Name the file's labels as for `fit`, and no class that they rule out for a row is predicted.
    With --costs, the prediction is the class of least expected cost.

    Args:
        proba: Add each class's probability, as `p_<class>`.
        min_confidence: Leave the prediction empty where its confidence is below this, from 0 to 1.
        coverage: Add `candidates`, a shortlist that holds the true class this often, such as 0.95.
        per_class: Have --coverage hold for the rows of each class, however rare.
        familiarity: Add `familiarity`, the share of the training rows that look stranger.
        id: The labels of rows that share a value in this column unite. By default, as in `fit`.
    """
    import numpy as np
    import pyarrow as pa

    from ruleout._data.dataset import opened
    from ruleout._data.option_values import read_costs
    from ruleout._features.familiarity import UnfamiliarRows
    from ruleout._fitted import Fitted, check_confidence
    from ruleout._io.cells import from_values
    from ruleout._io.write import write_table
    from ruleout._metrics.costs import dearest_mistake
    from ruleout._model import read

    check_confidence(min_confidence, costs)
    if per_class and coverage is None:
        raise InputError("--per-class is for shortlists. Give their --coverage too, such as 0.95.")
    if labels.skip_unreadable:
        raise InputError(
            "predict writes every row, so it takes no --skip-unreadable. Take the rows whose "
            "picture can't be read out of the file."
        )
    check_outputs([model, data, encoder, costs, *labels.files], json, out=(out, "table"))
    fitted = Fitted().adopt(read(model))
    fitted.encoder = encoder or "auto"
    known = fitted.familiarity_model() if familiarity else None
    shortlist = None if coverage is None else fitted.make_shortlister(coverage, per_class)
    unfamiliar = UnfamiliarRows(fitted.stored_.familiarity)
    dataset = fitted.view_dataset(opened(data, labels, ColumnOptions(id=id), sheet, encoding, None))
    classes, matrix = fitted.classes_.tolist(), read_costs(costs, fitted.classes_)
    if matrix is not None:
        tell(dearest_mistake(matrix, classes)[1])
    fields: dict[str, Any] = {"rows": 0, "columns": [], "abstained": 0}
    names, listed_in_all = from_values([*classes, None]), list[int]()

    def results(piece: "Piece") -> "dict[str, Cells]":
        unfamiliar.count(piece.columns)
        unsure = piece.confidence < min_confidence
        fields["abstained"] += int(unsure.sum())
        predictions = names.take(np.where(unsure, len(classes), piece.predictions))
        added = {"prediction": predictions, "confidence": pa.array(piece.confidence)}
        if shortlist is not None:
            added["candidates"] = _candidates(piece.p, sets := piece.shortlists(shortlist), classes)
            listed_in_all.append(int(sets.sum()))
        if known is not None:
            added["familiarity"] = pa.array(known.of(piece.columns).round(8))
        for column, name in enumerate(classes if proba else ()):
            added[f"p_{name}"] = pa.array(piece.p[:, column].round(8))
        return added

    def predicted() -> "Iterator[Table]":
        empty: list[int] = []
        for table, X, y in dataset.row_batches(max(1, _MOST_CELLS // len(classes))):
            empty += table.empty_rows
            each = [*map(results, fitted.predict_pieces(X, y, matrix))]
            added = {name: pa.concat_arrays([one[name] for one in each]) for name in each[0]}
            whole, fields["columns"] = table.with_columns(added)
            fields["rows"] += len(table)
            yield whole
        unfamiliar.warn_if_many()
        if empty := sorted(set(empty)):
            place = f"{table.file}, {'rows' if empty[1:] else 'row'} {listed(empty)}"
            warn(
                f"{place}: every cell is empty, so the output has no such row. To get a prediction "
                "there, write NA in a cell."
            )

    tables = predicted()
    write_table(out, next(tables), raw, tables)
    sentence = plural(fields["rows"], "prediction")
    if min_confidence:
        sentence += f" ({fields['abstained']:,} of them left empty)"
    if coverage is not None:
        fields["mean_candidates"] = mean = sum(listed_in_all) / fields["rows"]
        sentence += f", with {mean:.1f} of {len(classes):,} classes as candidates on average,"
    report_written(out, sentence, fields, json)


def _candidates(p: "Floats", sets: "Bools", classes: list[Any]) -> "Cells":
    """Each row's shortlist as `--one-of` reads it, with the likeliest class first."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    from ruleout._data.label_cells import joined_cells
    from ruleout._io.cells import strings

    names, order = list(map(str, classes)), np.argsort(-p, axis=1, kind="stable")
    ranked, ends = order[np.take_along_axis(sets, order, axis=1)], np.cumsum(sets.sum(axis=1))
    lists = pa.LargeListArray.from_arrays(np.append(0, ends), strings(names).take(ranked))
    joined = pc.binary_join(lists, strings([";"])[0])
    # Reading every cell back is slow. The first ones, each class's first if that is short, and
    # the names alone show what misleads.
    firsts = (rows := sets.argmax(axis=0))[sets[rows].sum(axis=1) <= _LONGEST_LIST_TO_CHECK]
    some = np.union1d(np.flatnonzero(ends <= _MOST_NAMES_TO_CHECK), firsts)
    is_plain = joined_cells([[name] for name in names], names) == names
    if is_plain and joined_cells(lists.take(some).to_pylist()) == joined.take(some).to_pylist():
        return joined
    return strings(joined_cells(lists.to_pylist(), names))


def export(
    model: options.Model,
    /,
    *,
    onnx: str,
    with_encoder: bool = False,
    encoder: options.MovedEncoder = None,
    json: options.Json = False,
) -> None:
    """Write a model, with its preprocessing, as one ONNX file.

    Args:
        onnx: The file to write.
        with_encoder: Put a frozen text encoder in it too, and write its tokenizer beside it.
    """
    from ruleout._classifier import load

    check_outputs([model, encoder], json, onnx=(onnx, "onnx"))
    fitted = load(model, encoder=encoder)
    inputs = fitted.to_onnx(onnx, with_encoder)
    lines = [f"Wrote {onnx}, which gives `probabilities` and `prediction`. It takes:"]
    for name, one in inputs.items():
        shape = ", ".join(["rows", *(str(size or "tokens") for size in one["shape"][1:])])
        kind = _NUMPY_NAMES.get(one["type"], one["type"])
        lines.append(f"  {name}: {kind} ({shape}) {listed(one['columns'])}".rstrip())
    if "input_ids" in inputs:
        lines.append(
            f"Wrote {inputs['input_ids']['tokenizer']}, which makes the tokens of plain texts."
        )
    elif "text_embeddings" in inputs:
        lines.append("To serve it without torch, add --with-encoder.")
    say_result(json, {"out": onnx, "inputs": inputs, "classes": fitted.classes_}, *lines)
