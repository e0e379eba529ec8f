"""`ruleout ask`."""

import itertools
from dataclasses import asdict, replace
from functools import partial
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ruleout._cli import options
from ruleout._cli.output import check_outputs, report_written, tell
from ruleout._data.options import ColumnOptions


def ask(
    model: options.Model,
    data: options.Data,
    /,
    *,
    out: options.OutTable,
    number: Annotated[int, Parameter(name=["--number", "-n"])] = 100,
    audit: bool = False,
    all_rows: bool = False,
    labels: options.Labels = options.NO_LABELS,
    id: str | None = None,
    seed: options.Seed = 0,
    encoder: options.MovedEncoder = None,
    raw: options.Raw = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Write the questions most worth answering: rows, each with a class to say yes or no to.

    Name the file's labels as for `fit`, and nothing that they settle is asked again.

    Args:
        number: How many questions.
        audit: Draw the rows at random, so that the answers measure the model.
        all_rows: Keep all other rows and their labels below the questions, so that one file
            carries everything from round to round.
        id: Rows that share a value in this column are one item. By default, as in `fit`.
    """
    import pyarrow as pa

    import ruleout
    from ruleout._active import sheet as sheets
    from ruleout._active.choice import rows_learned
    from ruleout._data.dataset import opened
    from ruleout._data.labels import used_columns
    from ruleout._data.option_values import has_column
    from ruleout._data.vendors import OUR_ID, our_columns
    from ruleout._io.write import write_table
    from ruleout._messages import check_count, plural, warn

    check_count("--seed", seed, 0)
    check_outputs([model, data, encoder, *labels.files], json, out=(out, "table"))
    sheets.spare_answers(out, labels.answer)
    fitted = ruleout.load(model, encoder=encoder)
    dataset = fitted.view_dataset(opened(data, labels, ColumnOptions(id=id), sheet, encoding))
    chosen = ruleout.choose_questions(fitted, dataset, n=number, random_state=seed, audit=audit)
    table, id = dataset.source.first, dataset.id_column
    count, kinds = len(chosen), fitted.feature_kinds_
    used = {*sheets.feature_columns(table, kinds), *used_columns(table, labels)}
    own = labels.only(partial(has_column, table)) if labels.labels else labels
    # Logs are about the whole table, so the questions then join it as one more.
    joins = bool(labels.labels) and own.answer is None and not audit
    table, (suggested, answer, marked) = sheets.with_question_columns(table, own)
    if count < number:
        warn(f"{table.file} has only {count:,} rows to ask about.")
    if all_rows and id is None:
        id = OUR_ID
        table = replace(table, columns={**table.columns, id: pa.array(table.numbers)})
    elif own.answer and not (all_rows or audit):
        warn(f"The earlier answers stay in {table.file} only. --all-rows carries them along.")
    carries = all_rows or joins
    carried = (dataset.require_labels(may_be_blank=True).sizes > 0).sum() if carries else 0
    if not audit and carried < rows_learned(fitted):
        warn(
            f"{model} learned from {rows_learned(fitted):,} labelled rows, and {out} carries "
            f"{carried:,}, so a model fitted on it may be worse. To add to those labels, ask about "
            "the file that has them, name them as for `fit`, and add --all-rows."
        )
    filled = {
        suggested: [str(name) for name in chosen["suggested"]],
        answer: [""] * count,
        marked: [str(audit).lower()] * count,
    }
    if final := our_columns(table.columns).get("final"):  # A new question doesn't inherit that.
        filled[final] = ["false"] * count
    questions = sheets.question_sheet(table, chosen["row"].to_numpy(), filled, answer, all_rows)
    questions = sheets.moved(questions, kinds, Path(out).parent)
    write_table(out, questions, raw, separator=sheets.separator_for(questions, kinds))
    fields = {"questions": count, "audit": audit, "columns": [suggested, answer, marked]}
    report_written(out, plural(count, "question"), fields, json)
    if out == "-":
        return

    words = ["evaluate", model, out] if audit else ["fit", data if joins else out]
    flags: dict[str, Any] = {"suggested": suggested, "answer": answer, "id": id}
    if not audit:
        joined = {"labels": (*labels.labels, out), "id": dataset.id_column}
        flags = asdict(labels) | (joined if joins else flags)
        flags["group"] = group = table.find(fitted.stored_.schema.group or "")
        flags["drop"] = [name for name in table.columns if name not in {*used, *filled, id, group}]
        if chosen["suggested"].nunique() < len(fitted.classes_):
            flags["classes"] = dumps([*map(str, fitted.classes_)], ensure_ascii=False)
        flags["out"] = _new_model_name(out)
    command = sheets.command_line(words, flags)
    tell(f"Write yes or no under {answer!r}, and then run:", f"  {command}")


def _new_model_name(questions: str) -> str:
    """A name for the next model that no file has."""
    stem = Path(questions).with_suffix("")
    names = (f"{stem}-{n}.ruleout" if n > 1 else f"{stem}.ruleout" for n in itertools.count(1))
    return next(name for name in names if not Path(name).exists())
