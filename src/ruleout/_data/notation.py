"""What a label cell means, where it is more than a name or a list: `!cat`, or a JSON object."""

import ast
import json
import re
from collections.abc import Collection
from typing import Any

from ruleout._data.lists import CELL_MARKS
from ruleout._data.spellings import class_key
from ruleout._io.cells import text_of

_BANG = re.compile(rf"""(^|[{CELL_MARKS}\[({{])(\s*['"]?)!\s*(?=[^\s{CELL_MARKS}])""")
_OBJECT = re.compile(r"""\[?\s*\{\s*(["'][^"']*["']\s*:|\}$)""")


def without_objects(cell: str, best: bool) -> str:
    """A JSON object as the list that it stands for; any other cell as it is.

    An object either wraps the names, as `{"choices": […]}` does, or gives classes scores. Those
    that score a half or more are named, or with `best` the highest. With `best` and no such
    class, those that score 0 are ruled out.

    Raises:
        ValueError: If the object is neither.
    """
    if not _OBJECT.match(cell):
        return cell
    try:
        value = json.loads(cell)
    except ValueError:
        try:
            value = ast.literal_eval(cell)  # As pandas writes a dict to CSV.
        except (SyntaxError, RecursionError, MemoryError, TypeError) as error:
            raise ValueError("it isn't valid JSON") from error
    return json.dumps(_names(value, best), ensure_ascii=False)


def _names(value: Any, best: bool) -> list[str]:
    if isinstance(value, list):
        return [name for one in value for name in _names(one, best)]
    if not isinstance(value, dict):
        return [text_of(value)]
    if len(value) == 1 and next(iter(value)) in ("choices", "label", "labels", "value"):
        return _names(*value.values(), best)  # type: ignore[call-arg]
    if not all(isinstance(score, int | float | None) for score in value.values()):
        raise ValueError(f"name one of its fields, as in COLUMN.{next(iter(value))}")
    scores = {str(name): score for name, score in value.items() if score is not None}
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
