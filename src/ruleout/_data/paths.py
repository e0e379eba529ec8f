"""Dotted paths, such as `annotations.result.value`, into the JSON that a cell holds."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ruleout._arrays import Ints
from ruleout._io.cells import from_values, take, text_of, to_values
from ruleout._io.table import Table
from ruleout._messages import did_you_mean, listed, shown
from ruleout.errors import InputError

_MOST_LINES_A_ROW = 100_000


def root_of(table: Table, path: str) -> str | None:
    """The column that a path leads into; None if it names a column itself, or leads nowhere."""
    if "." not in path or table.find(path) is not None:
        return None
    starts = [path[:at] for at, mark in enumerate(path) if mark == "."]
    return next(filter(None, map(table.find, reversed(starts))), None)


def exploded(table: Table, names: Sequence[str]) -> tuple[Table, Ints]:
    """The named columns and paths, a line for each element of the lists on them, and its row."""
    roots = {name: root for name in names if (root := root_of(table, name))}
    paths = {name: [root, *name[len(root) + 1 :].split(".")] for name, root in roots.items()}
    values = {root: to_values(table.columns[root]) for root in roots.values()}
    lines: list[dict[str, Any]] = []
    counts, keys = [], dict[str, None]()
    for row in range(len(table)):
        try:
            found = _lines({root: cells[row] for root, cells in values.items()}, paths, keys)
        except (ValueError, RecursionError) as error:
            place = table.at(row, next(iter(values)))
            raise InputError(f"{place}: the JSON can't be read ({error}).") from error
        lines += found
        counts.append(len(found))
    rows = np.repeat(np.arange(len(table)), counts)
    columns = {}
    for name in names:
        if name not in roots:
            columns[name] = take(table.columns[table.column(name, "a label option")], rows)
        elif any(name in line for line in lines):
            columns[name] = from_values([text_of(line.get(name)) for line in lines])
        else:
            lost = next((key for key in paths[name][1:] if key not in keys), paths[name][-1])
            raise InputError(
                f"{table.file}: no row has anything at {shown(name)}.{did_you_mean(lost, keys)} "
                f"The fields on that path are {listed(keys, 20)}."
            )
    return replace(table.only([]).take(rows), columns=columns), rows


def _lines(value: Any, paths: dict[str, list[str]], keys: dict[str, None]) -> list[dict[str, Any]]:
    """The values at the ends of the paths. `keys` gathers the fields that were met."""
    here = {name: value for name, path in paths.items() if not path}
    if len(here) == len(paths):
        if isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
            return [dict.fromkeys(here, one) for one in value]
        return [here]
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        value = json.loads(value)
    if isinstance(value, list):
        return [line for one in value for line in _lines(one, paths, keys)] or [here]
    if not isinstance(value, dict):
        return [here]
    keys.update(dict.fromkeys(value))
    branches: dict[str, dict[str, list[str]]] = {}
    for name, path in paths.items():
        # A field's own name may hold dots.
        for end in range(1, len(path) + 1):
            if (key := ".".join(path[:end])) in value:
                branches.setdefault(key, {})[name] = path[end:]
                break
    parts = [_lines(value[key], rest, keys) for key, rest in branches.items()]
    if len(parts) > 1 and len(parts[0]) > 1 and len({len(part) for part in parts}) == 1:
        combined = zip(*parts, strict=True)  # Lists side by side go together, element by element.
    elif math.prod(map(len, parts)) > _MOST_LINES_A_ROW:
        raise ValueError(f"its lists make over {_MOST_LINES_A_ROW:,} statements")
    else:
        combined = product(*parts)  # type: ignore[assignment]
    return [here | {name: one for part in each for name, one in part.items()} for each in combined]
