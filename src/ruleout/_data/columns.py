"""Choose a table's features, and warn of those that look wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from ruleout._arrays import Array
from ruleout._data.answers import warn_of_unused_answers
from ruleout._data.bookkeeping import bookkeeping, mixes_questions, status_columns
from ruleout._data.features import image_array
from ruleout._data.headings import has_column, named_by
from ruleout._data.items import Items, key_name, one_row_each
from ruleout._data.labels import used_columns
from ruleout._data.leakage import (
    gives_label_away,
    has_id_name,
    holds_labels,
    identifier,
    is_serial,
)
from ruleout._data.nested import flattened
from ruleout._data.options import ColumnOptions, LabelOptions
from ruleout._features.kinds import cell_kinds
from ruleout._features.schema import Schema, as_rows
from ruleout._io.table import Table
from ruleout._labels.labels import Labels
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError


@dataclass(frozen=True, eq=False)
class Features:
    """Items as they were typed and as a classifier takes them, and why other columns aren't."""

    cells: Table
    X: pd.DataFrame | Array
    schema: Schema
    left_out: dict[str, str]


def choose_features(
    table: Table,
    items: Items,
    y: Labels | None,
    labels: LabelOptions,
    columns: ColumnOptions,
    kinds: Mapping[Any, str],
    left_out: dict[str, str],
) -> Features:
    """The features of the items, whose labels are `y`. `kinds` adds to those in `columns`."""
    used = used_columns(table, labels)
    candidates, unwanted = _candidates(table, used, labels, columns)
    left_out = unwanted | left_out
    for flag, name in (("--group", columns.group), ("--id", columns.id)):
        if name is not None:
            left_out[candidates.find(name) or key_name(table, name, flag)] = f"named by {flag}"
    given = _given_kinds(candidates, columns)
    given |= {candidates.column(str(name), "kinds"): kind for name, kind in kinds.items()}
    insisted = {*given, *_named(candidates, "--keep", columns.keep)}
    if taken := [name for name in insisted if name in used]:
        raise InputError(f"{shown(taken[0])} holds labels, so it can't be a feature too.")
    left_out = {name: why for name, why in left_out.items() if name not in insisted}
    names = [name for name in candidates.columns if name not in left_out and name not in used]
    unnamed = [*names, *status_columns(table)]
    warn_of_unused_answers(candidates, labels, [name for name in unnamed if name not in insisted])
    cells, disagreeing = one_row_each(candidates.only(names), items)
    X, schema = _features(cells, given, insisted, left_out, y)
    for name in [name for name in disagreeing if name in schema.columns][:3]:
        warn(
            f"{table.at(disagreeing[name], name)}: an earlier row with this id has another value, "
            "and that one is used. If these rows are different items, use --group and not --id."
        )
    if isinstance(X, pd.DataFrame) and y is not None:
        _warn_of_leaks(table.file, X, y, insisted)
        doubtful = [
            n for n, kind in schema.kinds.items() if kind == "category" and n not in insisted
        ]
        if doubtful and mixes_questions(table):
            warn(
                f"{table.file}: this export doesn't tell answers from data, and {listed(doubtful)} "
                "is taken for data. If labellers filled it in, new rows won't have it: --drop it. "
                "--keep silences this."
            )
    return Features(cells, X, schema, left_out)


def _named(table: Table, flag: str, given: tuple[str, ...]) -> list[str]:
    return [name for text in given for name in named_by(table, text, flag)]


def _candidates(
    table: Table, used: list[str], labels: LabelOptions, columns: ColumnOptions
) -> tuple[Table, dict[str, str]]:
    """The table with nested cells spread over columns, and the columns that are set aside."""
    # Answers in a file of their own make no log of the data.
    is_own = bookkeeping(table, labels.only(partial(has_column, table)).suggested)
    named = {table.find(name) for name in (*columns.drop, *columns.text, *columns.category)}
    opened = {name.partition(".")[0] for name in columns.keep}
    table = flattened(table, {*used, *named, *({*filter(is_own, table.columns)} - opened)})
    why = "where the picture lies" if table.format == "pictures" else "the log's bookkeeping"
    left_out = {name: why for name in table.columns if is_own(name) and name not in used}
    return table, left_out | dict.fromkeys(_named(table, "--drop", columns.drop), "named by --drop")


def _given_kinds(table: Table, columns: ColumnOptions) -> dict[str, str]:
    options = {"text": columns.text, "category": columns.category, "image": columns.image}
    return ({"image": "image"} if table.format == "pictures" else {}) | {
        name: kind for kind, given in options.items() for name in _named(table, f"--{kind}", given)
    }


def _features(
    table: Table,
    given: dict[str, str],
    insisted: set[str],
    left_out: dict[str, str],
    y: Labels | None,
) -> tuple[pd.DataFrame | Array, Schema]:
    """`left_out` grows."""
    if (array := image_array(table)) is not None:
        others = [name for name in table.columns if name != array]
        left_out |= dict.fromkeys(others, f"the images in {shown(array)} are used alone")
        X = as_rows(table.columns[array])
        return X, replace(Schema.of(X), formats={}, array=array)
    frame, kinds, formats = cell_kinds(table, given)
    for at, (name, kind) in enumerate(kinds.items()):
        values = frame[name].to_numpy()
        if pd.isna(values).all():
            left_out[name] = "empty"
        elif name in insisted or kind == "image":
            continue
        elif what := identifier(name, values, kind, at == 0 and table.named):
            if len(kinds) == 1:
                # With nothing else to learn from, single words such as names are meant as text.
                kinds[name] = "text" if values.dtype == object else kind
                continue
            left_out[name] = what
            warn(
                f"{table.file}: column {shown(name)} looks like {what}, and is left out: it says "
                "nothing of new rows, and can give the class away in a sorted file. --keep or "
                "--text makes it a feature."
            )
        elif len(kinds) > 1 and y is not None and is_serial(name, values, y):
            left_out[name] = "serial numbers that follow the class"
            warn(
                f"{table.file}: column {shown(name)} looks like serial numbers or times that were "
                "handed out class by class, and is left out: it would flatter the model, and fail "
                "on new rows. --keep makes it a feature."
            )
        elif name.lower() == "id" or (has_id_name(name) and len(pd.unique(values)) > 20):
            warn(
                f"{table.file}: column {shown(name)} looks like IDs, and is a feature. If rows "
                "that share one belong together, pass it as --id or --group; or --drop it."
            )
    if not (kinds := {name: kind for name, kind in kinds.items() if name not in left_out}):
        why = f" Left out: {listed(left_out)}." if left_out else ""
        raise InputError(f"{table.file} has no column to learn from, besides the labels.{why}")
    formats = {name: format for name, format in formats.items() if name in kinds}
    return frame[list(kinds)], Schema("table", kinds, True, [len(kinds)], formats)


def _warn_of_leaks(file: str, frame: pd.DataFrame, y: Labels, insisted: set[str]) -> None:
    for name in frame.columns:
        if name in insisted:
            continue
        if how := gives_label_away(values := frame[name].to_numpy(), y):
            warn(
                f"{file}: column {shown(name)} gives the label away: {how}. If new rows won't have "
                "it, leave it out with --drop; --keep silences this."
            )
        elif holds_labels(name, values, y):
            warn(
                f"{file}: column {shown(name)} holds the classes' names, and is a feature. If they "
                "are labels, name it with --is, --not, --rejected or --votes; --keep silences this."
            )
