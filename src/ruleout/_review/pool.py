"""The items under review, and how the page shows one."""

import io
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ruleout._active.choice import AUDIT_SHARE, row_lots
from ruleout._active.sheet import feature_columns
from ruleout._arrays import Ints
from ruleout._data.columns import are_readable, picture_paths
from ruleout._data.dataset import Dataset
from ruleout._data.items import one_row_each
from ruleout._data.labels import used_columns
from ruleout._data.nested import flattened
from ruleout._data.option_values import root_of
from ruleout._features.images import open_image
from ruleout._io.cells import Cells, as_text, is_tensor
from ruleout._messages import listed
from ruleout.errors import InputError

MOST_FIELDS = 200
MOST_CHARACTERS = 20_000
MOST_PIXELS_A_SIDE = 1024


class _Field(NamedTuple):
    column: str
    feature: str
    kind: str
    cells: Cells


class Pool:
    """A data set's items, one a row: `table` as typed, and `X` as a classifier takes them.

    Attributes:
        y: The labels that the user already has, from the table's `label_columns`.
        settled: The rows whose labels leave one class.
        keys: The columns that tell which row an answer is about.
        order: The rows in a random order that every review of them shares.
        reserved: How many rows, from the start of `order`, are kept for audits.
        unreadable: The rows found so far to have a picture that can't be read.
    """

    def __init__(self, data: Dataset) -> None:
        self.y = data.require_labels(may_be_blank=True)
        self.X, self.kinds = data.X, data.schema.kinds
        self.table = one_row_each(data.source.first, data.items)[0]
        if len(self.y) < len(self.table):
            self.table = self.table.take(data.items.of_row[data.first_rows])
        self.id = data.id_column and (root_of(self.table, data.id_column) or data.id_column)
        self.groups = data.named_groups
        self.label_columns = used_columns(data.source.first, data.label_options)
        self.names = [str(name) for name in self.y.classes]
        self.labelled, self.settled = self.y.labelled, self.y.sizes == len(self.names) - 1
        self.keys = [*feature_columns(self.table, self.kinds), *filter(None, [self.id])]
        lots = row_lots(self.X, self.kinds)
        self.order, self.reserved = np.argsort(lots, kind="stable"), int((lots < AUDIT_SHARE).sum())
        self.unreadable: set[int] = set()
        self._paths, self._tried = picture_paths(self.X, self.kinds), set[int]()

    def narrow(self, row: int, classes: frozenset[int]) -> frozenset[int]:
        """Those of the classes that the row's labels don't rule out."""
        sets, is_candidate_set = self.y.union.listed, self.y.union.is_candidate_set
        named = frozenset(sets.indices[sets.indptr[row] : sets.indptr[row + 1]].tolist())
        return classes & named if is_candidate_set[row] else classes - named

    def is_readable(self, row: int) -> bool:
        """Whether the row's pictures can be read. Each is tried once, when it is first needed."""
        if self._paths and row not in self._tried:
            if not are_readable(self._paths, row):
                self.unreadable = self.unreadable | {row}  # Another thread may be reading the set.
            self._tried.add(row)
        return row not in self.unreadable

    def readable(self, rows: Ints) -> Ints:
        """Those of the rows whose pictures can be read."""
        return rows[[self.is_readable(row) for row in rows.tolist()]] if self._paths else rows

    def may_have_unreadable(self) -> bool:
        """Whether any picture is unreadable, or hasn't been tried."""
        return bool(self._paths) and len(self._tried - self.unreadable) < len(self.X)

    def describe_unreadable(self) -> str:
        """The unreadable rows, and the paths of the first ones' pictures."""
        rows = sorted(self.unreadable)
        pictures = [field.cells for field in self._fields if field.kind == "image"]
        paths = [cell_text(cells, row) for row in rows[:3] for cells in pictures]
        return f"{self.table.rows(rows, 3)} ({listed(paths)})"

    def show(self, row: int) -> dict[str, Any]:
        """The row's features as typed, for the page."""
        fields = []
        for index, (name, _, kind, cells) in enumerate(self._fields[:MOST_FIELDS]):
            text = name if is_tensor(cells) else cell_text(cells, row)
            if len(text) > MOST_CHARACTERS:
                text = text[:MOST_CHARACTERS] + "…"
            fields.append({"name": name, "kind": kind, "text": text})
            if kind == "image" and text.strip():
                fields[-1]["image"] = f"image/{row}/{index}"
        return {"fields": fields, "more_fields": len(self._fields) - len(fields)}

    def picture(self, row: int, index: int) -> bytes | None:
        """The picture in a row's field, or None. It is encoded anew, so no other file can leak."""
        if row >= len(self.X) or index >= len(self._fields) or self._fields[index].kind != "image":
            return None
        if isinstance(self.X, np.ndarray):
            pixels = np.atleast_3d(self.X[row]).astype(np.float64)
            levels = (255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)
            image = Image.fromarray(levels[..., :3] if levels.shape[2] > 2 else levels[..., 0])
        else:
            try:
                path = self.X[self._fields[index].feature].iloc[row]
                image = open_image(path, MOST_PIXELS_A_SIDE)
            except InputError:
                return None
        image.thumbnail((MOST_PIXELS_A_SIDE, MOST_PIXELS_A_SIDE))
        image.save(jpeg := io.BytesIO(), "JPEG", quality=92, subsampling=0)
        return jpeg.getvalue()

    @cached_property
    def _fields(self) -> list[_Field]:
        """Pictures first, then texts, then the rest."""
        names = [self.table.find(name) for name in self.kinds]
        table = self.table if all(names) else flattened(self.table, names)
        fields = []
        for position, (feature, kind) in enumerate(self.kinds.items()):
            # A model that was fitted without names takes the columns by position.
            column = table.find(feature) or list(table.columns)[position]
            fields.append(_Field(column, feature, kind, table.columns[column]))
        return sorted(fields, key=lambda field: {"image": 0, "text": 1}.get(field.kind, 2))


def cell_text(cells: Cells, row: int) -> str:
    """One cell as a CSV file would hold it."""
    return as_text(cells[row : row + 1])[0].as_py()
