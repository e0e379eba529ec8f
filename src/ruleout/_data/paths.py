"""Dotted paths, such as `annotations.result.value`, into the JSON that a cell holds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ruleout._arrays import Ints
from ruleout._data.bookkeeping import is_void
from ruleout._data.lists import written_list
from ruleout._data.spellings import class_key
from ruleout._io.cells import from_values, take, text_of, to_values
from ruleout._io.records import parsed_cell
from ruleout._io.table import Table
from ruleout._messages import did_you_mean, listed, shown, warn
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
    counts, walk = [], _Walk()
    for row in range(len(table)):
        try:
            found = walk.lines({root: cells[row] for root, cells in values.items()}, paths)
        except (ValueError, RecursionError) as error:
            place = table.at(row, next(iter(values)))
            raise InputError(f"{place}: the JSON can't be read ({error}).") from error
        lines += found
        counts.append(len(found))
    rows = np.repeat(np.arange(len(table)), counts)
    columns, keys = {}, walk.keys
    for name in names:
        if len(asked := walk.questions.get(name, {})) > 1:
            question, left = next(iter(asked.items()))
            path = ".".join([*paths[name][:-left], question, *paths[name][-left:]])
            raise InputError(
                f"{table.file}: {shown(name)} holds the answers to several questions, "
                f"{listed(asked)}. Name one, as in {shown(path, 200)}."
            )
        if len(wordings := walk.wordings.get(name, {})) > 1:
            warn(
                f"{table.file}: {shown(name)} holds the answers to questions that are worded "
                f"differently, {listed(wordings, 5)}, and they are read as one set of classes. If "
                "the questions differ, keep only the rows of one workflow."
            )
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


def side_by_side(table: Table, names: Sequence[str], by: str) -> tuple[Table, Ints]:
    """The same where `by` holds lists of labellers, and the other columns their answers."""
    lists = {name: _lists(table, name) for name in dict.fromkeys([by, *names])}
    counts = list(map(len, lists[by]))
    for name, cells in lists.items():
        if uneven := [at for at, cell in enumerate(cells) if len(cell) != counts[at]]:
            raise InputError(
                f"{table.at(uneven[0], name)}: this must be a list with an entry for each labeller "
                f"in {shown(by)}."
            )
    rows = np.repeat(np.arange(len(table)), counts)
    columns = {
        name: from_values([text_of(one) for cell in cells for one in cell])
        for name, cells in lists.items()
    }
    return replace(table.only([]).take(rows), columns=columns), rows


def _lists(table: Table, name: str) -> list[list[Any]]:
    def entries(row: int, cell: str) -> list[Any]:
        if not cell.startswith("["):
            return [cell] * bool(cell)
        try:
            return written_list(cell, gaps=True) or list(parsed_cell(cell))
        except ValueError as error:
            raise InputError(f"{table.at(row, name)}: the list can't be read ({error}).") from error

    return [entries(*pair) for pair in enumerate(table.text(name).to_pylist())]


def question_of(answer: dict[str, Any]) -> str | None:
    """The question that an object answers, as Label Studio and Zooniverse name it."""
    names = (answer.get(key) for key in ("from_name", "task"))
    return next((name for name in names if isinstance(name, str) and "value" in answer), None)


class _Walk:
    """Follows paths. A step is a field, or the name of a question, which picks its answers.

    Attributes:
        keys: The steps that were there to take.
        questions: For each path that names none, those it met, and how many steps then remained.
        wordings: For each path, how its question was put. Workflows reuse a name such as `T0`.
    """

    def __init__(self) -> None:
        self.keys: dict[str, None] = {}
        self.questions: dict[str, dict[str, int]] = {}
        self.wordings: dict[str, dict[str, None]] = {}
        self._spellings: dict[str, str] = {}

    def lines(self, value: Any, paths: dict[str, list[str]]) -> list[dict[str, Any]]:
        """The values at the ends of the paths."""
        here = {name: value for name, path in paths.items() if not path}
        if len(here) == len(paths):
            objects = isinstance(value, list) and all(isinstance(one, dict) for one in value)
            if objects and value and not all("score" in one for one in value):
                return [dict.fromkeys(here, one) for one in value]
            return [here]
        if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
            value = parsed_cell(value.lstrip())
        if isinstance(value, list):
            standing = [one for one in value if not (isinstance(one, dict) and is_void(one))]
            return [line for one in standing for line in self.lines(one, paths)] or [here]
        if not isinstance(value, dict):
            return [here]
        if (question := question_of(value)) is None:
            return self._fields(value, paths)
        question = self._spellings.setdefault(key := class_key(question), question)
        self.keys[question] = None
        picked = {name for name, path in paths.items() if path[1:] and class_key(path[0]) == key}
        lines = self._fields(value, {name: path[name in picked :] for name, path in paths.items()})
        wording = text_of(value.get("task_label")).strip()
        for name in paths.keys() - here.keys():
            if any(text_of(line.get(name)) for line in lines):
                if name not in picked:
                    self.questions.setdefault(name, {})[question] = len(paths[name])
                if wording:
                    self.wordings.setdefault(name, {})[wording] = None
        return lines

    def _fields(self, value: dict[str, Any], paths: dict[str, list[str]]) -> list[dict[str, Any]]:
        self.keys.update(dict.fromkeys(value))
        branches: dict[str, dict[str, list[str]]] = {}
        for name, path in paths.items():
            # A field's own name may hold dots.
            for end in range(1, len(path) + 1):
                if (key := ".".join(path[:end])) in value:
                    branches.setdefault(key, {})[name] = path[end:]
                    break
        parts = [self.lines(value[key], rest) for key, rest in branches.items()]
        if len(parts) > 1 and len(parts[0]) > 1 and len({len(part) for part in parts}) == 1:
            combined = zip(*parts, strict=True)  # Lists side by side go together.
        elif math.prod(map(len, parts)) > _MOST_LINES_A_ROW:
            raise ValueError(f"its lists make over {_MOST_LINES_A_ROW:,} statements")
        else:
            combined = product(*parts)  # type: ignore[assignment]
        here = {name: value for name, path in paths.items() if not path}
        return [here | {n: one for part in each for n, one in part.items()} for each in combined]
