"""`read` and `Dataset`: the one way from a file or a DataFrame to features, labels and groups."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools, Ints
from ruleout._data.bookkeeping import OUR_ID, telling_columns
from ruleout._data.cautions import warn_of_weak_labels
from ruleout._data.chunks import Scan, counters, on_disk, scan
from ruleout._data.columns import Features, choose_features
from ruleout._data.description import as_html, as_text, sections
from ruleout._data.features import expected_columns, parse, unshared
from ruleout._data.items import Items, items_by, key_name, key_table, one_row_each
from ruleout._data.labels import TableLabels, TooFewClassesError, read_labels, used_columns
from ruleout._data.logs import Log, logs_of
from ruleout._data.options import ColumnOptions, LabelOptions, Names, from_keywords
from ruleout._data.paths import root_of
from ruleout._data.reviews import review_columns
from ruleout._data.source import TableSource
from ruleout._data.unreadable import unreadable
from ruleout._features.copies import with_copies
from ruleout._features.rows import OnDisk, Rows
from ruleout._features.schema import Schema
from ruleout._io.cells import take, to_values
from ruleout._io.table import Table
from ruleout._labels.labels import Labels
from ruleout._messages import recording, warn
from ruleout.errors import InputError


def read(
    data: str | os.PathLike[str] | pd.DataFrame,
    *,
    not_: Names = (),
    is_: Names = (),
    one_of: Names = (),
    suggested: str | None = None,
    answer: str | None = None,
    classes: Iterable[Any] | os.PathLike[str] | None = None,
    skip_contradictions: bool = False,
    skip_unreadable: bool = False,
    labels: Any = (),
    by: str | None = None,
    votes: Names = (),
    counts: Names = (),
    rejected: Names = (),
    yes: Names = (),
    no: Names = (),
    trusted: Names = (),
    label_errors: float | str = "auto",
    id: str | None = None,
    group: str | None = None,
    drop: Names = (),
    keep: Names = (),
    text: Names = (),
    category: Names = (),
    image: Names = (),
    sheet: str | int | None = None,
    encoding: str | None = None,
    memory: float = 2.0,
) -> "Dataset":
    """Read a table as the commands do. Every column that no keyword names is a feature.

    Each keyword is the option of that name. Those that may repeat there take a list here, or a
    pattern such as `"note_*"`. Rows to predict need no labels.

    Args:
        data: A DataFrame; the path of a CSV, xlsx, xls, ods, ARFF, Parquet, JSON, JSON Lines, npy
            or npz file; or that of a folder of pictures, whose columns are `image` and `folder`.
        not_: The column of classes that the row is not.
        is_: The column of true classes.
        one_of: The column of candidates, one of which is true.
        suggested: The column of classes that were suggested.
        answer: The column of yeses and noes to those suggestions.
        classes: All classes, as a list or a file of names, where the labels don't name them all.
        skip_contradictions: Set aside rows whose labels rule out every class.
        skip_unreadable: Train and measure without the rows whose picture can't be read.
        labels: A path or DataFrame that holds the label columns, a line a statement, or a list of
            such. `id` joins it to `data`.
        by: The column of who or what made the line's statement.
        votes: A column for each person or rule, or one column of equally long lists.
        counts: A column for each class, with its number of votes.
        rejected: The column of suggestions that were turned down.
        yes: The log's own words for a yes.
        no: Its words for a no.
        trusted: A person, rule or label column that is always right.
        label_errors: The share of wrong labels, or "auto" to estimate it.
        id: Rows that share a value in this column are one item, with the labels of them all.
        group: Rows that share a value in this column stay on one side of every split.
        drop: A column that is no feature.
        keep: A column that is a feature, though it looks like an ID or bookkeeping.
        text: A column of free text.
        category: A column of categories, though it looks like numbers or text.
        image: A column of paths to images, from the table's folder.
        sheet: The workbook's sheet or the JSON file's table, by name or by number from 1.
        encoding: The file's encoding, such as "cp1251", where the guess is wrong.
        memory: About how many gigabytes to use. A larger file is read in chunks.

    Returns:
        The `Dataset`, which `fit`, `predict`, `evaluate` and `choose_questions` take.

    Example:
        >>> import pandas as pd, ruleout
        >>> frame = pd.DataFrame({"size": ["1,5", "2,25"] * 9, "wrong": ["oak", "fern"] * 9})
        >>> data = ruleout.read(frame, not_="wrong")
        >>> print(data)
        Rows      18 from the DataFrame
        Classes   2: 'fern', 'oak'
        Labels    18 with classes ruled out
        Features  number (1): 'size'
        >>> data.X["size"].head(2).tolist()
        [1.5, 2.25]
    """
    request, columns = from_keywords(locals())
    found = opened(data, request, columns, None if sheet is None else str(sheet), encoding, memory)
    # A bad file or label is refused now. A model may yet bring the classes that are missing.
    with suppress(TooFewClassesError):
        _ = found.y if request.names or columns.id else found._source.first
    return found


def opened(
    data: Any,
    labels: LabelOptions,
    columns: ColumnOptions,
    sheet: str | None,
    encoding: str | None,
    memory: float | None = float("inf"),
) -> "Dataset":
    """`read`, with nothing read until it is needed."""
    source = TableSource(
        data, [*labels.names * (not labels.labels), *columns.names], sheet, encoding, memory
    )
    return Dataset(source, labels, columns)


@dataclass(eq=False, repr=False)
class Dataset:
    """A table's items, as a classifier takes them. `ruleout.read` makes one.

    `print` shows what `ruleout check` does. An item is a row, or all the rows that share an id.
    The features are worked out when they are first used. A fitted model reads the cells afresh,
    in the number and date formats and over the classes that it was fitted with.
    """

    _source: TableSource
    _labels: LabelOptions = field(default_factory=LabelOptions)
    _columns: ColumnOptions = field(default_factory=ColumnOptions)
    # What a model lays down, in place of what the cells suggest.
    _kinds: Mapping[Any, str] | None = None
    _model_schema: Schema | None = None
    _model_classes: Array | None = None
    _open_ended: bool = False
    _warnings: list[str] = field(default_factory=list, init=False)

    @property
    def X(self) -> Any:
        """The features: a DataFrame, or an array of images. Those of a large file stay on disk."""
        return self._features.X if self._scan.is_whole else self._on_disk

    @cached_property
    def y(self) -> Labels | None:
        """The labels. None where neither labels nor classes are named."""
        found = self._statements
        return None if found is None else found.y[~found.set_aside]

    @cached_property
    def groups(self) -> Ints | None:
        """A number for each item's group: by `group`, and by labelled items that are copies."""
        among = np.arange(len(self)) if self.y is None else np.flatnonzero(self.y.labelled)
        return with_copies(Rows.of(self.X, self._schema), self._named_groups, among)

    @property
    def ids(self) -> Array | None:
        """Each item's cell in the column `id`; None without one."""
        if self._id is None:
            return None
        cells = take(key_table(self._scan.table, self._id).columns[self._id], self._rows)
        return np.array(to_values(cells), dtype=object)

    @property
    def warnings(self) -> list[str]:
        """What looks wrong in the file, its labels and its features."""
        _ = self._features  # Choosing them gives the last of the warnings.
        return list(dict.fromkeys([*self._source.warnings, *self._warnings]))

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return as_text(sections(self))

    def _repr_html_(self) -> str:
        return as_html(sections(self) | {"Warnings": self.warnings})

    def _under(self, schema: Schema | None, classes: Array, open_ended: bool = False) -> "Dataset":
        """The same cells as a model reads them. With `open_ended`, labels may add classes."""
        if classes is self._model_classes and self._open_ended >= open_ended:
            return self
        source = self._source.expecting([] if schema is None else expected_columns(schema))
        fixed = None, schema and unshared(schema), classes, open_ended
        return Dataset(source, self._labels, self._columns, *fixed)

    def _features_for(self, schema: Schema) -> Any:
        """`X` as a model with this schema takes it. The items stay these."""
        if self._model_schema is not None and self._model_schema.kinds == schema.kinds:
            return self.X
        source = self._source.expecting(expected_columns(schema))
        other = Dataset(source, self._labels, self._columns, None, unshared(schema))
        skips = self._labels.skip_contradictions or self._labels.skip_unreadable
        statements = self._statements if skips else None
        vars(other).update(_id=self._id and other._id, _statements=statements)
        return other.X

    def _labelled(self, may_be_blank: bool = False) -> Labels:
        """`y`, or the error that says why there is no label."""
        if not (self._has_labels or may_be_blank):  # Refused before a large file is read.
            first = [*(TableSource(log) for log in self._labels.labels), self._source][0].first
            read_labels([Log(first, self._labels, np.empty(0, int))], self._labels, 0)
        if self.y is None or not (may_be_blank or self.y.sizes.any()):
            read_labels(self._logs, self._labels, len(self._items), self._model_classes)
        assert self.y is not None
        return self.y

    def _by_row(self, most: int) -> Iterator[tuple[Table, Any, Labels | None]]:
        """The table's rows, at most so many at a time: cells, features, and their items' labels."""
        found, done = self._statements if self._has_labels else None, 0
        said = None if found is None else found.y.where(~found.set_aside[found.y.statements.item])
        for chunk in self._source:
            X = self._parsed(chunk)
            for rows in np.array_split(np.arange(len(chunk)), -(-len(chunk) // most)):
                y = None if said is None else said[self._items.of_row[done + rows]]
                whole = len(rows) == len(chunk)
                yield chunk if whole else chunk.take(rows), X[rows[0] : rows[-1] + 1], y
            done += len(chunk)

    def _by_item(self) -> Iterator[tuple[Table, slice]]:
        """Each item's first row as it was typed, a chunk at a time, and which items those are."""
        done = 0
        for chunk in self._source:
            start, end = np.searchsorted(self._rows, [done, done + len(chunk)])
            if end > start:
                yield chunk.take(self._rows[start:end] - done), slice(start, end)
            done += len(chunk)

    @property
    def _schema(self) -> Schema:
        return self._model_schema or self._features.schema

    # The steps of reading follow, in order. Each is taken once.

    @cached_property
    def _has_labels(self) -> bool:
        """Whether columns of labels are named, or a log is a review's, which needs no names."""
        return bool(self._labels.names) or any(
            review_columns(TableSource(log).first, self._source.first, self._columns.id)
            for log in self._labels.labels
        )

    @cached_property
    def _scan(self) -> Scan:
        def wanted(chunk: Table) -> list[str]:
            named = filter(None, [self._id_in(chunk), self._group_in(chunk)])
            keys = [root_of(chunk, name) or name for name in named]
            return [*used_columns(chunk, self._labels), *keys, *telling_columns(chunk)]

        with recording(self._warnings):
            return scan(self._source, wanted)

    @cached_property
    def _id(self) -> str | None:
        return self._id_in(self._scan.table)

    @cached_property
    def _items(self) -> Items:
        return items_by(self._scan.table, self._id)

    @cached_property
    def _logs(self) -> list[Log]:
        table, dropped = self._scan.table, self._columns.drop
        return logs_of(self._source, table, self._items, self._id, self._labels, dropped)

    @cached_property
    def _statements(self) -> TableLabels | None:
        """The labels of all items, even of those that are set aside."""
        labels, classes = self._labels, self._model_classes
        if not self._has_labels and labels.classes is None and classes is None:
            return None
        with recording(self._warnings):
            found = read_labels(
                self._logs, labels, len(self._items), classes, True, self._open_ended
            )
        if labels.skip_unreadable:
            return replace(found, set_aside=found.set_aside | self._unreadable())
        return found

    def _unreadable(self) -> Bools:
        """The items with a picture that can't be read. All rows tell which columns hold those."""
        every = replace(self, _labels=replace(self._labels, skip_unreadable=False))
        with warnings.catch_warnings(action="ignore"):
            found = [unreadable(every._parsed(part), every._schema.kinds) for part in self._source]
        table, of_row = self._scan.table, self._items.of_row
        items = np.bincount(of_row, ~np.concatenate(found)) == 0
        if items.all():
            raise InputError(f"No picture of {table.file} can be read. Correct their paths.")
        if items.any():
            place = f"{table.file}, {table.rows(np.flatnonzero(items[of_row]), 30)}"
            with recording(self._warnings):
                warn(f"{place}: a picture can't be read, so these rows are set aside.")
        return items

    @cached_property
    def _rows(self) -> Ints:
        """The first row in the table of each item that isn't set aside."""
        found, rows = self._statements, self._items.first_rows
        return rows if found is None else rows[~found.set_aside]

    @cached_property
    def _named_groups(self) -> Ints | None:
        if (group := self._group_in(self._scan.table)) is None:
            return None
        cells = one_row_each(key_table(self._scan.table, group), self._items)[0]
        return items_by(cells, group).of_row[self._items.of_row[self._rows]]

    @cached_property
    def _sample(self) -> tuple[Table, Items, Ints]:
        """Whole rows, their items, and where those stand in `y`. A small file is its own sample."""
        table, found = self._scan.sample, self._items.of_row[self._scan.places]
        if self._statements is not None and self._statements.set_aside.any():
            kept = np.flatnonzero(~self._statements.set_aside[found])
            table, found = table.take(kept), found[kept]
        codes, numbers = pd.factorize(found)
        places = np.searchsorted(self._rows, self._items.first_rows[numbers])
        return table, Items(codes, np.unique(codes, return_index=True)[1]), places

    @cached_property
    def _features(self) -> Features:
        """Of the sample."""
        (table, items, places), y = self._sample, self.y
        with recording(self._warnings):
            if (schema := self._model_schema) is not None:
                cells = one_row_each(table, items)[0]
                return Features(cells, self._parsed(cells), schema, {})
            named = [*used_columns(table, self._labels), *self._columns.names]
            numbered = {} if self._scan.is_whole else counters(self._scan, named)
            known = None if y is None else y[places]
            options = self._labels, self._columns, self._kinds or {}
            found = choose_features(table, items, known, *options, numbered)
            if y is not None and self._statements is not None:
                warn_of_weak_labels(table.file, y, self._statements.mentions)
        keys = {"id": self._id, "group": self._group_in(table)}
        return replace(found, schema=replace(found.schema, **keys))  # type: ignore[arg-type]

    @cached_property
    def _on_disk(self) -> OnDisk:
        rows = np.zeros(len(self._scan.table), dtype=bool)
        rows[self._rows] = True
        with recording(self._warnings):
            return on_disk(self._source, rows, self._parsed)

    def _parsed(self, cells: Table) -> pd.DataFrame | Array:
        schema = self._schema
        # A model whose columns have no names takes all that the options leave.
        spare = {*used_columns(cells, self._labels), self._id_in(cells)}
        spare |= {*map(cells.find, [*self._columns.drop, self._columns.group or ""])}
        spare -= {*map(cells.find, schema.kinds)}
        return parse(cells.only(name for name in cells.columns if name not in spare), schema)

    def _id_in(self, table: Table) -> str | None:
        """The column `id`. For a model, by default, the one that it was fitted with."""
        if self._columns.id is not None:
            return key_name(table, self._columns.id, "--id")
        names = [] if self._model_schema is None else [self._model_schema.id, OUR_ID]
        return next(filter(None, map(table.find, filter(None, names))), None)

    def _group_in(self, table: Table) -> str | None:
        group = self._columns.group
        return None if group is None else key_name(table, group, "--group")
