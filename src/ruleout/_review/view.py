"""A row as the page shows it."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageOps

from ruleout._io.cells import as_text
from ruleout._io.table import Table

MOST_FIELDS = 200
MOST_CHARACTERS = 20_000
MOST_PIXELS_A_SIDE = 1024


@dataclass(frozen=True)
class RowView:
    """A table, and the kind of each column to show."""

    table: Table
    kinds: Mapping[str, str]

    def row(self, row: int) -> dict[str, Any]:
        """The row's place in its file, and its cells: pictures first, then texts, then the rest."""
        names = list(self.kinds)
        ranked = sorted(names, key=lambda name: {"image": 0, "text": 1}.get(self.kinds[name], 2))
        fields = []
        for name in ranked[:MOST_FIELDS]:
            text = self._cell(name, row)
            if len(text) > MOST_CHARACTERS:
                text = text[:MOST_CHARACTERS] + "…"
            field = {"name": name, "kind": self.kinds[name], "text": text}
            if self.kinds[name] == "image" and text.strip():
                field["image"] = f"image/{row}/{names.index(name)}"
            fields.append(field)
        return {
            "place": self.table.rows([row]),
            "fields": fields,
            "more_fields": len(names) - len(fields),
        }

    def picture(self, row: int, column: int) -> bytes | None:
        """The picture that a cell names, as a new JPEG; None where there is none.

        The file is decoded and never sent as it is, so a cell that names any other file gives
        nothing of it away.
        """
        names = list(self.kinds)
        if row >= len(self.table) or column >= len(names) or self.kinds[names[column]] != "image":
            return None
        try:
            path = self.table.folder / self._cell(names[column], row).strip()
            if not path.is_file():
                return None
            with Image.open(path) as opened:
                opened.thumbnail((MOST_PIXELS_A_SIDE, MOST_PIXELS_A_SIDE))
                image = ImageOps.exif_transpose(opened).convert("RGBA")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return None
        page, out = Image.new("RGB", image.size, "white"), io.BytesIO()
        page.paste(image, mask=image)
        page.save(out, "JPEG", quality=92, subsampling=0)
        return out.getvalue()

    def _cell(self, name: str, row: int) -> str:
        return as_text(self.table.columns[name][row : row + 1])[0].as_py()
