"""`read` and `Dataset`: the one way from a file or a DataFrame to features, labels and groups."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._data.columns import Features, are_readable, choose_features, picture_paths
from ruleout._data.description import as_html, as_text, sections
from ruleout._data.features import expected_columns, parse, unshared
from ruleout._data.items import (
    Items,
    group_rows,
    key_name,
    key_table,
    one_row_each,
    read_ids,
    read_times,
)
from ruleout._data.labels import (
    TableLabels,
    TooFewClassesError,
    read_labels,
    read_predictions,
    used_columns,
    warn_of_weak_labels,
)
from ruleout._data.logs import Log, find_logs
from ruleout._data.option_values import columns_read, has_column
from ruleout._data.options import ColumnOptions, LabelOptions, Names, from_keywords
from ruleout._data.source import Scan, TableSource, on_disk, scan
from ruleout._data.suggestions import suggestion
from ruleout._data.vendors import OUR_ID, columns_that_void
from ruleout._features.copies import with_copies
from ruleout._features.rows import Rows
from ruleout._features.schema import Schema
from ruleout._io.formats import ColumnFormat, parse_columns
from ruleout._io.read import concat_tables
from ruleout._io.source import matching_files
from ruleout._io.table import Table
from ruleout._labels.labels import Labels
from ruleout._messages import listed, recording, shown, warn
from ruleout.errors import InputError

_T = TypeVar("_T")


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
    ranked: Names = (),
    counts: Names = (),
    abstain: Any = (),
    otherwise: Any = None,
    rejected: Names = (),
    yes: Names = (),
    no: Names = (),
    trusted: Names = (),
    label_errors: float | str = "auto",
    propensity: str | None = None,
    rename: Names | Mapping[Any, Any] = (),
    time: str | None = None,
    weight: str | None = None,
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
            A pattern such as `"month_*.csv"` reads those files as one table.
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
        votes: A column for each person, rule or model, or one column of equally long lists.
        ranked: A column for each voter, whose lists have the likeliest class first.
        counts: A column for each class, with its number of votes.
        abstain: The cell that says nothing, in place of −1.
        otherwise: The class that rows lean to when no rule fires on them.
        rejected: The column of suggestions that were turned down.
        yes: The log's own words for a yes.
        no: Its words for a no.
        trusted: A person, rule or label column that is always right.
        label_errors: The share of wrong labels, or "auto" to estimate it.
        propensity: The column of chances with which the suggested classes were suggested.
        rename: New names for classes, as `"OLD=NEW"` or a mapping. Two may get one name.
        time: The column of dates on which the rows arose. It is no feature.
        weight: The column of how much each row counts in training. It is no feature.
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
    options, columns = from_keywords(locals())
    sheet = None if sheet is None else str(sheet)
    dataset = opened(data, options, columns, sheet, encoding, memory)
    # A bad file or label is refused now. A model may yet bring the classes that are missing.
    with suppress(TooFewClassesError):
        _ = dataset.y if options.names or columns.id else dataset.source.first
        _ = dataset.times, dataset.weights
    return dataset


def opened(
    data: Any,
    labels: LabelOptions,
    columns: ColumnOptions,
    sheet: str | None,
    encoding: str | None,
    memory: float | None = float("inf"),
) -> "Dataset":
    """`read`, with nothing read until it is needed."""
    expect = columns.names if labels.labels else [*labels.names, *columns.names]
    return Dataset(TableSource(data, expect, sheet, encoding, memory), labels, columns)


class Sample(NamedTuple):
    """Whole rows of the items that aren't set aside. A small file is its own sample.

    Attributes:
        items: Which of its rows are one item.
        positions: Each of those items' position in `y`.
    """

    table: Table
    items: Items
    positions: Ints


def _step(method: Callable[["Dataset"], _T]) -> "cached_property[_T]":
    """A step of reading. It is taken once, when it is first needed, and its warnings are kept."""

    @wraps(method)
    def recorded(data: "Dataset") -> _T:
        with recording(data._warnings):
            return method(data)

    return cached_property(recorded)


@dataclass(eq=False, repr=False)
class Dataset:
    """A table's items, as a classifier takes them. `ruleout.read` makes one.

    `print` shows what `ruleout check` does. An item is a row, or all the rows that share an id.
    The features are worked out when they are first used. A fitted model reads the cells afresh,
    in the number and date formats and over the classes that it was fitted with.
    """

    source: TableSource
    label_options: LabelOptions = field(default_factory=LabelOptions)
    column_options: ColumnOptions = field(default_factory=ColumnOptions)
    # What a model lays down, in place of what the cells suggest.
    given_kinds: Mapping[Any, str] | None = None
    _model_schema: Schema | None = None
    model_classes: Array | None = None
    _open_ended: bool = False
    _warnings: list[str] = field(default_factory=list, init=False)

    @cached_property
    def X(self) -> Any:
        """The features: a DataFrame, or an array of images. Those of a large file stay on disk."""
        if not self.has_features:
            left_out = self.features.left_out
            why = f" Left out: {listed(left_out)}." if left_out else ""
            file = self.scan.table.file
            raise InputError(f"{file} has no column to learn from, besides the labels.{why}")
        return self.features.X if self.scan.is_whole else self._parse_items(self.schema)

    @cached_property
    def y(self) -> Labels | None:
        """The labels. None where neither labels nor classes are named."""
        return None if self._statements is None else self._statements.y[~self._set_aside]

    @cached_property
    def groups(self) -> Ints | None:
        """A number for each item's group: by `group`, and by labelled items that are copies."""
        if not self.has_features:
            return self.named_groups
        among = np.arange(len(self)) if self.y is None else np.flatnonzero(self.y.labelled)
        return with_copies(Rows.of(self.X, self.schema), self.named_groups, among)

    @property
    def ids(self) -> Array | None:
        """Each item's cell in the column `id`; None without one."""
        if (name := self.id_column) is None:
            return None
        cells = key_table(self.scan.table, name).columns[name]
        return np.array(cells.take(self.first_rows).to_pylist(), dtype=object)

    @cached_property
    def times(self) -> Array | None:
        """Each item's earliest moment in the column `time`, or NaT; None without that column."""
        if self.column_options.time is None:
            return None
        log, name = self._find_column(self.column_options.time, "--time")
        with recording(self._warnings):
            earliest = pd.Series(read_times(log.table, name)).groupby(log.items).min()
        return earliest.reindex(np.flatnonzero(~self._set_aside)).to_numpy()

    @cached_property
    def weights(self) -> Floats | None:
        """Each item's first number in the column `weight`; None without that column."""
        if self.column_options.weight is None:
            return None
        log, name = self._find_column(self.column_options.weight, "--weight")
        with recording(self._warnings):
            numbers = parse_columns(log.table, {name: ColumnFormat("number")})[name][0]
        first = pd.Series(numbers).groupby(log.items).first()
        items = np.flatnonzero(~self._set_aside)
        weights = first.reindex(items).to_numpy()
        lacking = items[np.isnan(weights) & (self.y is not None and self.y.labelled)]
        why = "is no weight. Give each labelled row a number of 0 or more, and not all 0."
        wrong = numbers < 0 if (numbers > 0).any() else numbers <= 0
        log.table.refuse_cells(name, wrong | np.isin(log.items, lacking), why)
        return np.nan_to_num(weights)

    def column(self, name: str, flag: str = "column()") -> Array:
        """Each item's cell in a column of classes, such as predictions; None where it is blank.

        Names are spelled and renamed as in `y`, and one that `y` lacks stays. An item with several
        rows takes its first filled cell. `flag` is what errors call the option.
        """
        log, name = self._find_column(name, flag)
        with recording(self._warnings):
            cells = read_predictions(log, name, flag, None if self.y is None else self.y.classes)
        first = pd.Series(cells, log.items, object).dropna().groupby(level=0).first().to_dict()
        return np.array([*map(first.get, np.flatnonzero(~self._set_aside))], dtype=object)

    @property
    def warnings(self) -> list[str]:
        """What looks wrong in the file, its labels and its features."""
        _ = self.y, self.times, self.weights, self.features  # The last steps give warnings too.
        return list(dict.fromkeys([*self.source.warnings, *self._warnings]))

    def __len__(self) -> int:
        return len(self.first_rows)

    def __repr__(self) -> str:
        return as_text(sections(self))

    def _repr_html_(self) -> str:
        return as_html(sections(self) | {"Warnings": self.warnings})

    # The rest is for ruleout's own use. First come the steps of reading, in order: the rows, their
    # items, the items' labels, and their features.

    @_step
    def scan(self) -> Scan:
        first = self.source.first
        kept = used_columns(first, self.label_options)
        kept += columns_read(first, filter(None, [self.id_column, self._group_column]))
        return scan(self.source, [*kept, *columns_that_void(first)])

    @cached_property
    def id_column(self) -> str | None:
        """The column `id`. For a model, by default, the one that it was fitted with."""
        if self.column_options.id is not None:
            return key_name(self.source.first, self.column_options.id, "--id")
        names = [] if self._model_schema is None else [self._model_schema.id, OUR_ID]
        return next(filter(None, map(self.source.first.find, filter(None, names))), None)

    @cached_property
    def _group_column(self) -> str | None:
        group = self.column_options.group
        return None if group is None else key_name(self.source.first, group, "--group")

    @_step
    def items(self) -> Items:
        if self.id_column is None:
            return Items(rows := np.arange(len(self.scan.table)), rows)
        return group_rows(read_ids(self.scan.table, self.id_column))

    @_step
    def _logs(self) -> list[Log]:
        data = Log(self.scan.table, self.label_options, self.items.of_row)
        logs = find_logs(data, self.source, self.id_column, self.column_options.drop)
        return [log.in_order_of(self.column_options.time) for log in logs]

    @property
    def _has_labels(self) -> bool:
        """Whether columns of labels are named, or a log is a review's, which needs no names."""
        options = self.label_options
        return bool(options.names or (options.labels and any(o.options.names for o in self._logs)))

    @_step
    def _statements(self) -> TableLabels | None:
        """The labels of all items, even of those that are set aside."""
        options, classes = self.label_options, self.model_classes
        if not self._has_labels and options.classes is None and classes is None:
            return None
        return read_labels(self._logs, options, len(self.items), classes, self._open_ended)

    @_step
    def _set_aside(self) -> Bools:
        """The items that `--skip-contradictions` and `--skip-unreadable` leave out."""
        items, options = np.zeros(len(self.items), dtype=bool), self.label_options
        if options.skip_contradictions and self._statements:
            items |= self._statements.set_aside
        if options.skip_unreadable and self._statements:
            items |= self._find_unreadable()
        return items

    @cached_property
    def first_rows(self) -> Ints:
        """The first row in the table of each item that isn't set aside."""
        return self.items.first_rows[~self._set_aside]

    @cached_property
    def named_groups(self) -> Ints | None:
        if (group := self._group_column) is None:
            return None
        cells = one_row_each(key_table(self.scan.table, group), self.items)[0]
        return group_rows(cells.text(group)).of_row[~self._set_aside]

    @cached_property
    def sample(self) -> Sample:
        table, of_row = self.scan.sample, self.items.of_row[self.scan.places]
        if (aside := self._set_aside[of_row]).any():
            table, of_row = table.take(np.flatnonzero(~aside)), of_row[~aside]
        positions = np.searchsorted(self.first_rows, self.items.first_rows[pd.unique(of_row)])
        return Sample(table, Items.of(of_row), positions)

    @_step
    def features(self) -> Features:
        """Those of the sample."""
        table, items, positions = self.sample
        if (schema := self._model_schema) is not None:
            cells = one_row_each(table, items)[0]
            return Features(cells, self._parse(cells, schema), schema, {})
        y, options = self.y, (self.label_options, self.column_options, self.given_kinds or {})
        own = None if y is None else y[positions]
        chosen = choose_features(table, items, self.first_rows[positions], own, *options)
        if y is not None and chosen.schema.kinds:
            warn_of_weak_labels(table.file, y)
        schema = replace(chosen.schema, id=self.id_column, group=self._group_column)
        return chosen._replace(schema=schema)

    @property
    def schema(self) -> Schema:
        return self._model_schema or self.features.schema

    @property
    def has_features(self) -> bool:
        return bool(self.schema.kinds)

    @property
    def skipped(self) -> Bools:
        """The items of which a question was skipped."""
        labels = self._statements
        return labels.skipped[~self._set_aside] if labels else np.zeros(len(self), dtype=bool)

    def require_labels(self, may_be_blank: bool = False) -> Labels:
        """`y`, or the error that says why there is no label."""
        # Without a name, a large file is refused before it is read.
        if not (self._has_labels or may_be_blank) or self.y is None:
            table = self._logs[0].table if self.label_options.labels else self.source.first
            raise InputError(
                "Name the column that holds the labels, with --not, --is, --one-of, --votes, "
                f"--counts, or --suggested and --answer. {table.file} has "
                f"{listed(table.columns, 30)}.{suggestion(table)}"
            )
        if not (may_be_blank or self.y.sizes.any()):
            file = self._logs[0].table.file
            raise InputError(f"{file} has no usable label: no row rules out only some classes.")
        return self.y

    def check_ids(self) -> None:
        """Warn where rows share an ID and nothing else. Refuse that among a pattern's files."""
        if self.label_options.by or len(self.items) == len(self.scan.table):
            return
        (table, items, _), options = self.sample, self.column_options
        spare = {*used_columns(table, self.label_options), self.id_column}
        spare |= {*map(table.find, filter(None, [options.time, *options.drop]))}
        variations = one_row_each(table.only(n for n in table.columns if n not in spare), items)[1]
        telling = {name: one for name, one in variations.items() if one.chance * one.repeats > 2}
        if telling and all(len(v.differing) > v.chance * v.repeats / 2 for v in telling.values()):
            message = (
                f"{table.file}: rows that share an ID in {shown(self.id_column)} differ in "
                f"{listed(telling)}, so they seem to be different items. Give each item its own ID."
            )
            if not isinstance(self.source.data, pd.DataFrame) and matching_files(self.source.data):
                raise InputError(f"{message} If IDs start again in each file, leave out --id.")
            warn(message)

    def as_read_by(
        self, schema: Schema | None, classes: Array, open_ended: bool = False
    ) -> "Dataset":
        """The same cells as a model reads them. With `open_ended`, labels may add classes."""
        if classes is self.model_classes and self._open_ended >= open_ended:
            return self
        source = self.source.expecting([] if schema is None else expected_columns(schema))
        fixed = None, schema and unshared(schema), classes, open_ended
        return Dataset(source, self.label_options, self.column_options, *fixed)

    def features_for(self, schema: Schema) -> Any:
        """`X` as a model with this schema takes it. The items stay these."""
        if self._model_schema is not None and self._model_schema.kinds == schema.kinds:
            return self.X
        source = self.source.expecting(expected_columns(schema))
        reader = self if source is self.source else replace(self, source=source)
        return reader._parse_items(unshared(schema))

    def row_batches(self, most: int) -> Iterator[tuple[Table, Any, Labels | None]]:
        """The table's rows, at most so many at a time: cells, features, and their items' labels."""
        y = None
        if self._has_labels and (labels := self._statements):
            y = labels.y.where(~self._set_aside[labels.y.statements.item])
        for start, chunk in self.source.with_starts():
            X = self._parse(chunk, self.schema)
            for rows in np.array_split(np.arange(len(chunk)), -(-len(chunk) // most)):
                own = None if y is None else y[self.items.of_row[start + rows]]
                whole = len(rows) == len(chunk)
                yield chunk if whole else chunk.take(rows), X[rows[0] : rows[-1] + 1], own

    def item_batches(self) -> Iterator[tuple[Table, slice]]:
        """Each item's first row as it was typed, a chunk at a time, and which items those are."""
        for start, chunk in self.source.with_starts():
            items = slice(*np.searchsorted(self.first_rows, [start, start + len(chunk)]))
            if (rows := self.first_rows[items] - start).size:
                yield chunk if len(rows) == len(chunk) else chunk.take(rows), items

    def _find_column(self, name: str, flag: str) -> tuple[Log, str]:
        """The lines that have a column, in the data or else in a log, and its heading there."""
        if not has_column(self.source.first, name):
            for log in self._logs:
                if heading := log.table.find(name):
                    return log, heading
        heading = key_name(self.source.first, name, flag)
        table = concat_tables([key_table(chunk, heading) for chunk in self.source])
        return Log(table, self.label_options, self.items.of_row), heading

    def _parse_items(self, schema: Schema) -> Any:
        """All items' features, in memory or on disk."""
        if self.scan.is_whole:
            return self._parse(one_row_each(self.sample.table, self.sample.items)[0], schema)
        with recording(self._warnings):
            pieces = (self._parse(chunk, schema) for chunk, _ in self.item_batches())
            return on_disk(self.source, self.first_rows, pieces)

    def _parse(self, cells: Table, schema: Schema) -> pd.DataFrame | Array:
        # A model whose columns have no names takes all that the options leave.
        options = self.column_options
        named = [*options.drop, options.group, options.time, options.weight]
        named += [self.id_column, schema.id, OUR_ID]
        spare = {*used_columns(cells, self.label_options), *map(cells.find, filter(None, named))}
        spare -= {*map(cells.find, schema.kinds)}
        return parse(cells.only(name for name in cells.columns if name not in spare), schema)

    def _find_unreadable(self) -> Bools:
        """The items with a picture that can't be read. All rows tell which columns hold those."""
        every = replace(self, label_options=replace(self.label_options, skip_unreadable=False))
        with warnings.catch_warnings(action="ignore"):  # Nor are its warnings recorded.
            schema = Context().run(lambda: every.schema)
            readable = []
            for chunk in self.source:
                pictures = picture_paths(self._parse(chunk, schema), schema.kinds)
                readable += [are_readable(pictures, row) for row in range(len(chunk))]
        table, of_row = self.scan.table, self.items.of_row
        items = np.bincount(of_row, readable) == 0
        if items.all():
            raise InputError(f"No picture of {table.file} can be read. Correct their paths.")
        why = "a picture can't be read, so these rows are set aside."
        table.warn_of_rows(items[of_row], why, 30)
        return items
