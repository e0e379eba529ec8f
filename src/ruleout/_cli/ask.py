"""`ruleout ask`."""

import itertools
import shlex
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ruleout._cli import options
from ruleout._cli.output import tell
from ruleout._data.options import ColumnOptions, LabelOptions
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._io.table import Table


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
    if number < 1 or seed < 0:
        raise InputError("-n must be 1 or more, and --seed 0 or more.")

    import numpy as np
    import pyarrow as pa

    import ruleout
    from ruleout._active.choice import rows_learned
    from ruleout._active.sheet import feature_columns, moved, question_sheet, separator_for
    from ruleout._cli.tables import check_table_output, report_written
    from ruleout._data.bookkeeping import OUR_ID
    from ruleout._data.dataset import opened
    from ruleout._data.headings import has_column
    from ruleout._data.labels import used_columns
    from ruleout._io.write import write_table
    from ruleout._messages import warn

    check_table_output(out, [model, data, *labels.files], json)
    _spare_answers(out, labels.answer)
    fitted = ruleout.load(model, encoder=encoder)
    found = fitted._view(opened(data, labels, ColumnOptions(id=id), sheet, encoding))
    chosen = ruleout.choose_questions(fitted, found, n=number, random_state=seed, audit=audit)
    table, id, count = found._source.first, found._id, len(chosen)
    features, label_columns = (
        feature_columns(table, fitted.feature_kinds_),
        used_columns(table, labels),
    )
    own = labels.only(partial(has_column, table)) if labels.labels else labels
    # Logs are about the whole table, so the questions then join it as one more.
    joins = bool(labels.labels) and own.answer is None and not audit
    table, (suggested, answer, marked) = _with_question_columns(table, own)
    if count < number:
        warn(f"{table.file} has only {count:,} rows to ask about.")
    if all_rows and id is None:
        id = OUR_ID
        table = replace(table, columns={**table.columns, id: pa.array(table.numbers)})
    elif own.answer and not (all_rows or audit):
        warn(f"The earlier answers stay in {table.file} only. --all-rows carries them along.")
    carried = np.count_nonzero(found._labelled(may_be_blank=True).sizes) if all_rows or joins else 0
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
    questions = question_sheet(table, chosen["row"].to_numpy(), filled, answer, all_rows)
    kinds = fitted.feature_kinds_
    questions = moved(questions, kinds, Path(out).parent)
    write_table(out, questions, raw, separator=separator_for(questions, kinds))

    pair, key = (
        ((labels.suggested, labels.answer), found._id) if joins else ((suggested, answer), id)
    )
    named = zip(("--suggested", "--answer", "--id"), (*pair, key), strict=True)
    flags = [word for flag, name in named if name for word in (flag, name)]
    command = ["evaluate", model, out, *flags]
    if not audit:
        logs = (*labels.labels, *[out] * joins)
        others = {"--labels": logs, "--by": [labels.by], "--trusted": labels.trusted}
        for flag, names in (
            labels.by_flag | others | {"--yes": labels.yes, "--no": labels.no}
        ).items():
            flags += [word for name in names if name for word in (flag, name)]
        group = table.find(fitted._model.schema.group or "")
        used = {*features, *label_columns, *filled, id, group}
        flags += ["--group", group] if group else []
        flags += [word for name in table.columns if name not in used for word in ("--drop", name)]
        if chosen["suggested"].nunique() < len(fitted.classes_):
            flags += ["--classes", _classes_option([str(name) for name in fitted.classes_])]
        command = ["fit", data if joins else out, *flags, "--out", _new_model(out)]
    fields = {"questions": count, "audit": audit, "columns": list(filled)}
    report_written(out, f"{count:,} question{'s' * (count != 1)}", fields, json)
    if out != "-":
        tell(f"Write yes or no under {answer!r}, and then run:", f"  ruleout {shlex.join(command)}")


def _spare_answers(out: str, answer: str | None) -> None:
    """Refuse to write over a file of questions that someone has begun to answer."""
    from ruleout._io.read import read_table

    if out == "-" or not Path(out).is_file():
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            table = read_table(out)
    except InputError:
        return
    name = next(filter(None, map(table.find, [answer or "", "ruleout_answer", "answer"])), None)
    if name is not None and any(table.text(name).to_pylist()):
        raise InputError(f"{out} holds answers, which would be lost. Give --out a new file.")


def _new_model(questions: str) -> str:
    """A name for the next model that no file has."""
    stem = Path(questions).with_suffix("")
    names = (f"{stem}{f'-{number}' * (number > 1)}.ruleout" for number in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def _classes_option(names: list[str]) -> str:
    """The value of `--classes` that lists these names."""
    import json

    plain = all(name.replace("_", "").replace(" ", "").isalnum() for name in names)
    return ",".join(names) if plain else json.dumps(names, ensure_ascii=False)


def _with_question_columns(table: "Table", labels: LabelOptions) -> tuple["Table", list[str]]:
    """The table with `suggested`, `answer` and `audit`, or their stand-ins, and those names."""
    from ruleout._cli.tables import with_columns
    from ruleout._data.answers import audit_column
    from ruleout._io.cells import strings

    blank = strings([""] * len(table))
    if labels.suggested is None or labels.answer is None:
        return with_columns(table, dict.fromkeys(("suggested", "answer", "audit"), blank))
    names = [table.column(labels.suggested, "--suggested"), table.column(labels.answer, "--answer")]
    if (audit := audit_column(table)) is None:
        table, (audit,) = with_columns(table, {"audit": blank})
    return table, [*names, audit]
