"""Everything that `fit` takes from a table, and that `check` shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Ints
from ruleout._data.answers import warn_of_unused_answers
from ruleout._data.cautions import warn_of_weak_labels
from ruleout._data.features import feature_frame, image_array, reading_notes
from ruleout._data.images import holds_images
from ruleout._data.items import items_by, one_row_each
from ruleout._data.label_cells import named_by
from ruleout._data.labels import TableLabels, read_labels
from ruleout._data.leakage import gives_label_away, has_id_name, identifier, is_bookkeeping
from ruleout._data.nested import flattened
from ruleout._data.options import ColumnOptions, LabelOptions
from ruleout._features.kinds import column_kinds
from ruleout._io.table import Table
from ruleout._labels.labels import Labels
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A table's items, as a classifier takes them.

    Attributes:
        table: The file's cells.
        rows: Each item's first row in the table.
        kinds: Each feature's kind.
        left_out: Why each column that holds no labels is no feature.
        set_aside: How many items were dropped because their labels contradict.
        notes: What the model must remember of the file, as its `_notes`.
        sample: Of a file that is too large to hold, some items with all their cells.
    """

    table: Table
    rows: Ints
    X: pd.DataFrame | Array
    y: Labels
    groups: Ints | None
    kinds: dict[str, str]
    left_out: dict[str, str]
    set_aside: int
    notes: dict[str, Any]
    sample: "TrainingSet | None" = None


def training_set(
    table: Table,
    labels: LabelOptions,
    columns: ColumnOptions,
    may_be_blank: bool = False,
    read: TableLabels | None = None,
) -> TrainingSet:
    """Read the labels and the features, and warn of whatever looks wrong in them.

    The labels of a sample have been `read` already, with those of the whole file.
    """
    is_sample = read is not None
    id_column = None if columns.id is None else table.column(columns.id, "--id")
    items = items_by(table, id_column)
    read = read or read_labels(table, labels, items.of_row, may_be_blank=may_be_blank)
    group = None if columns.group is None else table.column(columns.group, "--group")
    candidates, left_out = _candidates(table, read.columns, labels, columns)
    for name, role in ((group, "--group"), (id_column, "--id")):
        if name is not None:
            left_out[name] = f"named by {role}"
    kinds = _given_kinds(candidates, columns)
    insisted = {*kinds, *_named(candidates, "--keep", columns.keep)}
    if taken := [name for name in insisted if name in read.columns]:
        raise InputError(f"{shown(taken[0])} holds labels, so it can't be a feature too.")
    names = [
        name
        for name in candidates.columns
        if name in insisted or (name not in left_out and name not in read.columns)
    ]
    warn_of_unused_answers(candidates, labels, [name for name in names if name not in insisted])
    kept = np.flatnonzero(~read.contradicted)
    cells, disagreeing = one_row_each(candidates.only(names), items)
    cells, y = (cells.take(kept), read.y[kept]) if read.contradicted.any() else (cells, read.y)
    X, kinds, notes = _features(cells, kinds, insisted, left_out)
    for name in [name for name in disagreeing if name in kinds][:3]:
        warn(
            f"{table.at(disagreeing[name], name)}: an earlier row with this id has another value, "
            "and that one is used. If these rows are different items, use --group and not --id."
        )
    if isinstance(X, pd.DataFrame):
        _warn_of_leaks(table.file, X, y, insisted)
    if not is_sample:
        warn_of_weak_labels(table.file, y, read.mentions)
    groups = _repeats(X, kinds)
    if group is not None:
        groups = items_by(one_row_each(table.only([group]), items)[0], group).of_row[kept]
    left_out = {name: why for name, why in left_out.items() if name not in kinds}
    notes |= {"id": id_column, "group": group}
    set_aside = len(read.y) - len(kept)
    return TrainingSet(
        table, items.first_rows[kept], X, y, groups, kinds, left_out, set_aside, notes
    )


def _named(table: Table, flag: str, given: tuple[str, ...]) -> list[str]:
    return [name for text in given for name in named_by(table, text, flag)]


def _candidates(
    table: Table, used: list[str], labels: LabelOptions, columns: ColumnOptions
) -> tuple[Table, dict[str, str]]:
    """The table with nested cells spread over columns, and the columns that are set aside."""

    def bookkeeping(table: Table) -> list[str]:
        suggested = labels.suggested
        return [n for n in table.columns if suggested and is_bookkeeping(table, n, suggested)]

    named = {table.find(name) for name in (*columns.drop, *columns.text, *columns.category)}
    opened = {name.partition(".")[0] for name in columns.keep}
    table = flattened(table, {*used, *named, *(set(bookkeeping(table)) - opened)})
    left_out = {name: "the review's bookkeeping" for name in bookkeeping(table) if name not in used}
    return table, left_out | dict.fromkeys(_named(table, "--drop", columns.drop), "named by --drop")


def _given_kinds(table: Table, columns: ColumnOptions) -> dict[str, str]:
    options = {"text": columns.text, "category": columns.category, "image": columns.image}
    return {
        name: kind for kind, given in options.items() for name in _named(table, f"--{kind}", given)
    }


def _features(
    table: Table, given: dict[str, str], insisted: set[str], left_out: dict[str, str]
) -> tuple[pd.DataFrame | Array, dict[str, str], dict[str, Any]]:
    """The features, their kinds, and notes for the model. `left_out` grows."""
    if (array := image_array(table)) is not None:
        left_out |= dict.fromkeys(table.columns, f"the images in {shown(array)} are used alone")
        return table.columns[array], {array: "image"}, reading_notes({}, array)
    given = {name: "image" for name in table.columns if holds_images(table, name)} | given
    frame, forms = feature_frame(table, {name: given.get(name) for name in table.columns}, {})
    for at, name in enumerate(list(frame.columns)):
        values = frame[name].to_numpy()
        if pd.isna(values).all():
            left_out[name] = "empty"
        elif name in insisted or name in given:
            continue
        elif what := identifier(name, values, at == 0 and table.named):
            if len(frame.columns) == 1:
                # With nothing else to learn from, single words such as names are meant as text.
                given |= {name: "text"} if values.dtype == object else {}
                continue
            left_out[name] = what
            warn(
                f"{table.file}: column {shown(name)} looks like {what}, and is left out: it says "
                "nothing of new rows, and can give the class away in a sorted file. --keep or "
                "--text makes it a feature."
            )
        elif name.lower() == "id" or (has_id_name(name) and len(pd.unique(values)) > 20):
            warn(
                f"{table.file}: column {shown(name)} looks like IDs, and is a feature. If rows "
                "that share one belong together, pass it as --id or --group; or --drop it."
            )
    names = [
        name
        for name in frame
        if name not in left_out or (name in insisted and left_out[name] != "empty")
    ]
    if not names:
        why = f" Left out: {listed(left_out)}." if left_out else ""
        raise InputError(f"{table.file} has no column to learn from, besides the labels.{why}")
    frame = frame[names]
    kinds = column_kinds(frame, {name: given[name] for name in names if name in given})
    return frame, kinds, reading_notes({n: forms[n] for n in names if n in forms}, None)


def _repeats(X: pd.DataFrame | Array, kinds: dict[str, str]) -> Ints | None:
    """Groups of equal rows, where a text or an image makes it plain that they are one item."""
    if not isinstance(X, pd.DataFrame) or not {"text", "image"} & {*kinds.values()}:
        return None
    groups, found = pd.factorize(pd.util.hash_pandas_object(X, index=False))
    return groups if len(found) < len(X) else None


def _warn_of_leaks(file: str, frame: pd.DataFrame, y: Labels, insisted: set[str]) -> None:
    for name in frame.columns:
        if name not in insisted and (how := gives_label_away(frame[name].to_numpy(), y)):
            warn(
                f"{file}: column {shown(name)} gives the label away: {how}. If new rows won't have "
                "it, leave it out with --drop; --keep silences this."
            )
