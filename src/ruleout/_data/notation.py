"""What a label cell means, where it is more than a name or a list: `!cat`, or a JSON object."""

import json
import re
from collections.abc import Collection
from typing import Any

from ruleout._data.lists import CELL_MARKS, written_list
from ruleout._data.spellings import class_key
from ruleout._io.cells import text_of
from ruleout._io.records import parsed_cell

_BANG = re.compile(rf"""(^|[{CELL_MARKS}\[({{])(\s*['"]?)!\s*(?=[^\s{CELL_MARKS}])""")
_STRUCTURED = re.compile(r"""\[\s*[\[{"]|\[\s*'[^']*'|\{\s*(["'][^"']*["']\s*:|\}$)""")
_WRAPPERS = ("choices", "label", "labels", "value", "cats", "accept")


def without_objects(cell: str, best: bool) -> str:
    """A JSON object as the list that it stands for; any other cell as it is.

    An object either wraps the names, as `{"choices": […]}` does, or gives classes scores. Those
    that score a half or more are named, or with `best` the highest. With `best` and no such
    class, those that score 0 are ruled out.

    Raises:
        ValueError: If the object is neither, or a list is cut off or holds lists.
    """
    if not _STRUCTURED.match(cell) or written_list(cell) is not None:
        return cell
    names = json.dumps(_names(parsed_cell(cell), best), ensure_ascii=False)
    return names.encode(errors="replace").decode()


def _names(value: Any, best: bool) -> list[str]:
    if isinstance(value, list):
        if any(isinstance(one, list) for one in value):
            raise ValueError("it holds lists within a list, as spans do")
        if value and all(isinstance(one, dict) and {*one} == {"label", "score"} for one in value):
            return _names({text_of(one["label"]): one["score"] for one in value}, best)
        return [name for one in value for name in _names(one, best)]
    if not isinstance(value, dict):
        return [text_of(value)]
    if len(value) == 1:
        ((key, inner),) = value.items()
        if key in _WRAPPERS:
            return _names(inner, best)
        if key == "taxonomy" and isinstance(inner, list):  # Each is a way down to a class.
            return _names(
                [way[-1] if isinstance(way, list) and way else way for way in inner], best
            )
    scores = {name: score for name, score in value.items() if score is not None}
    numbers = all(isinstance(score, int | float) for score in scores.values())
    if not numbers or ({*scores} & {*_WRAPPERS} and max(scores.values()) > 1):
        field = next((key for key in value if key in _WRAPPERS), next(iter(value)))
        raise ValueError(f"name one of its fields, as in COLUMN.{field[:60]}")
    if not best:
        return [name for name, score in scores.items() if score >= 0.5]
    top = max(scores.values(), default=0)
    if top > 0:
        return [name for name, score in scores.items() if score == top]
    return [f"!{name}" for name in scores]


def without_negations(cell: str, classes: Collection[str]) -> str:
    """The cell without the `!` before any name, unless a class is so named. `classes` are keys."""
    if "!" not in cell:
        return cell
    if any(class_key(part) in classes for part in [cell, *re.findall(rf"![^{CELL_MARKS}]+", cell)]):
        return cell
    return _BANG.sub(r"\1\2", cell)


def negates(cell: str, name: str) -> bool:
    """Whether a `!` stands before this name in the cell."""
    return re.search(rf"""!\s*{re.escape(name)}\s*($|[{CELL_MARKS}'"\])}}])""", cell) is not None
