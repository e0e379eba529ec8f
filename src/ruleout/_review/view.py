"""A row as the page shows it."""

import io
from typing import Any

import numpy as np
from PIL import Image

from ruleout._data.nested import flattened
from ruleout._features.images import open_image
from ruleout._messages import listed
from ruleout._review.pool import Pool, cell_text
from ruleout.errors import InputError

MOST_FIELDS = 200
MOST_CHARACTERS = 20_000
MOST_PIXELS_A_SIDE = 1024


class RowView:
    """The features of each row, as typed: pictures first, then texts, then the rest."""

    def __init__(self, pool: Pool) -> None:
        self.table, self._pool = pool.table, pool
        names = [pool.table.find(name) for name in pool.kinds]
        cells = pool.table if all(names) else flattened(pool.table, names)
        # A model that was fitted without names takes the columns by position.
        columns = [
            cells.find(name) or list(cells.columns)[at] for at, name in enumerate(pool.kinds)
        ]
        self._fields = sorted(
            zip(columns, pool.kinds.values(), pool.kinds, strict=True),
            key=lambda field: {"image": 0, "text": 1}.get(field[1], 2),
        )
        self._cells = cells.columns

    def row(self, row: int) -> dict[str, Any]:
        """The row's cells."""
        fields = []
        for at, (name, kind, _) in enumerate(self._fields[:MOST_FIELDS]):
            cells = self._cells[name]
            text = name if isinstance(cells, np.ndarray) else cell_text(cells, row)
            if len(text) > MOST_CHARACTERS:
                text = text[:MOST_CHARACTERS] + "…"
            field = {"name": name, "kind": kind, "text": text}
            if kind == "image" and text.strip():
                field["image"] = f"image/{row}/{at}"
            fields.append(field)
        more = len(self._fields) - len(fields)
        return {"fields": fields, "more_fields": more}

    def pictures(self, rows: list[int]) -> str:
        """Some rows, and the paths of the first ones' pictures."""
        names = [name for name, kind, _ in self._fields if kind == "image"]
        paths = [cell_text(self._cells[name], row) for row in rows[:3] for name in names]
        return f"{self.table.rows(rows, 3)} ({listed(paths)})"

    def picture(self, row: int, at: int) -> bytes | None:
        """The picture in a row's field, as a new JPEG; None where there is none.

        A file is decoded and never sent as it is, so a cell that names any other kind of file
        gives nothing of it away.
        """
        if row >= len(self.table) or at >= len(self._fields) or self._fields[at][1] != "image":
            return None
        X, out = self._pool.X, io.BytesIO()
        if isinstance(X, np.ndarray):
            pixels = np.atleast_3d(X[row]).astype(np.float64)
            levels = (255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)
            image = Image.fromarray(levels[..., :3] if levels.shape[2] > 2 else levels[..., 0])
        else:
            try:
                image = open_image(X[self._fields[at][2]].iloc[row], MOST_PIXELS_A_SIDE)
            except InputError:
                return None
        image.thumbnail((MOST_PIXELS_A_SIDE, MOST_PIXELS_A_SIDE))
        image.save(out, "JPEG", quality=92, subsampling=0)
        return out.getvalue()
