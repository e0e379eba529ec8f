"""Files of questions or answers, and the commands that read them back."""

import shlex
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ruleout._arrays import Ints
from ruleout._data.label_columns import marking_columns
from ruleout._data.options import LabelOptions
from ruleout._io.cells import flags, is_text, strings
from ruleout._io.formats import parse_columns
from ruleout._io.read import read_table
from ruleout._io.table import Table
from ruleout.errors import InputError


def moved(table: Table, kinds: Mapping[str, str], folder: Path) -> Table:
    """The table as it must be written in `folder` for its paths to name the same images."""
    names = (table.find(str(name)) for name, kind in kinds.items() if kind == "image")
    return table.with_paths_from(folder, [n for n in names if n and is_text(table.columns[n])])


def separator_for(table: Table, kinds: Mapping[str, str]) -> str:
    """A comma, unless only the table's `;` tells how to read cells such as 3,999 or 01/02/2024."""
    if table.separator != ";":
        return ","
    typed = (table.find(str(name)) for name, kind in kinds.items() if kind in ("number", "date"))
    names = dict.fromkeys(filter(None, typed))
    with warnings.catch_warnings(action="ignore"):
        one, other = (parse_columns(replace(table, separator=mark), names) for mark in ",;")
    return "," if all(one[name][1] == other[name][1] for name in names) else ";"


def feature_columns(table: Table, kinds: Mapping[str, str]) -> list[str]:
    """The columns that are features, or whose nested cells are spread into features."""
    whole = {table.find(str(name)) for name in kinds}
    parts = [str(name) for name in kinds if table.find(str(name)) is None]
    return [
        name
        for name in table.columns
        if name in whole or any(part.startswith((f"{name}.", f"{name}_")) for part in parts)
    ] or list(table.columns)


def spare_answers(out: str, answer: str | None) -> None:
    """Refuse to write over a file of questions that someone has begun to answer."""
    names, answers = [answer or "", "ruleout_answer", "answer"], []
    if out != "-" and Path(out).is_file():
        with warnings.catch_warnings(action="ignore"), suppress(InputError):
            table = read_table(out)
            answers = [table.text(name).to_pylist() for name in map(table.find, names) if name]
    if answers and any(answers[0]):
        raise InputError(f"{out} holds answers, which would be lost. Give --out a new file.")


def with_question_columns(table: Table, labels: LabelOptions) -> tuple[Table, list[str]]:
    """The table with `suggested`, `answer` and `audit`, or their stand-ins, and those names."""
    blank = strings([""] * len(table))
    if labels.suggested is None or labels.answer is None:
        return table.with_columns(dict.fromkeys(("suggested", "answer", "audit"), blank))
    names = [table.column(labels.suggested, "--suggested"), table.column(labels.answer, "--answer")]
    if (audit := marking_columns(table)[0]) is None:
        table, (audit,) = table.with_columns({"audit": blank})
    return table, [*names, audit]


def question_sheet(
    table: Table, rows: Ints, filled: Mapping[str, list[str]], answer: str, all_rows: bool
) -> Table:
    """The `rows`, with the `filled` cells; and with `all_rows`, the table's other rows below.

    A row that already holds an answer is then there twice, so that the answer isn't lost.
    """
    rest = np.zeros(0, dtype=np.int64)
    if all_rows:
        unanswered = flags(pc.equal(table.text(answer), ""))
        rest = np.setdiff1d(np.arange(len(table)), rows[unanswered[rows]])
    sheet = table.take(np.concatenate([rows, rest]))
    ours = {
        name: strings([*cells, *table.text(name).take(rest).to_pylist()])
        for name, cells in filled.items()
    }
    return replace(sheet, columns={**sheet.columns, **ours})


def command_line(words: list[str], options: Mapping[str, Any]) -> str:
    """A `ruleout` command to paste into a shell. The options are named as in Python."""
    for name, given in options.items():
        flag = f"--{name.rstrip('_').replace('_', '-')}"
        if given is True:
            words = [*words, flag]
        elif given and not (given == "auto" and name in ("encoder", "label_errors")):
            for value in [given] if isinstance(given, str) else given:
                words = words + ([f"{flag}={value}"] if value.startswith("-") else [flag, value])
    return shlex.join(["ruleout", *words])
