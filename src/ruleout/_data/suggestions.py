"""Where the options name no labels, or the wrong columns, suggest those that would."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ruleout._data.label_cells import NO, YES
from ruleout._data.nested import question_of
from ruleout._data.option_values import columns_read, named_by, root_of
from ruleout._data.options import LabelOptions
from ruleout._data.vendors import VENDORS, bookkeeping, vendors_of
from ruleout._io.cells import is_tensor, text_of
from ruleout._io.records import parse_cell
from ruleout._io.table import Table
from ruleout.errors import InputError

_ROWS, _COLUMNS = 300, 200
_LABEL = re.compile(
    r"(?i)(?<![a-z])(labels?|class(es)?|choices?|taxonomy|accept|cats|category|target|intent|topic"
    r"|sentiment|annotations?|responses?|answer(?=\.)|output(?=:)|not|wrong)(?![a-z])"
)
_NO_LABEL = re.compile(
    r"(?i)predict|suggestion|options|drafts|history|golden|hint:|_gold|(^|[._])(id|status|type|task|name|task_label|count)$"
    r"|_(at|time|action|annotations)$"
)
_RULES_OUT = re.compile(r"(?i)(?<![a-z])(not|wrong)(?![a-z])")
_BY = re.compile("|".join(vendor.by for vendor in VENDORS if vendor.by))
_ANSWERS = ("answer", "verdict", "decision")
_IDS = [vendor.id for vendor in VENDORS if vendor.id]


def check_named(table: Table, options: LabelOptions) -> None:
    """Refuse a column that the table lacks. If it has no label column, suggest some."""
    try:
        for flag, values in options.by_flag.items():
            named_by(table, [root_of(table, text) or text for text in values], flag)
    except InputError as error:
        hint = "" if columns_read(table, options.names) else suggestion(table)
        raise InputError(f"{error}{hint}") from None


def suggestion(table: Table) -> str:
    """A sentence with the likeliest options, with a leading space; empty if nothing fits."""
    if table.format == "pictures":
        return " Try: --is folder" if len(table.text("folder").unique()) > 1 else ""
    table = table.only(list(table.columns)[:_COLUMNS]).take(np.arange(min(len(table), _ROWS)))
    leaves, is_own = _values(table), bookkeeping(table, None)
    for pattern, names in tick_columns(table).items():
        if _LABEL.search(pattern):  # Together, the columns are one of lists.
            ticks = np.transpose([table.holds(name, YES) for name in names])
            leaves = {path: values for path, values in leaves.items() if path not in names}
            leaves[pattern] = [np.flatnonzero(row).tolist() for row in ticks]
    paths = [path for path, values in leaves.items() if _may_be_labels(path, values)]
    named = [*filter(_LABEL.search, paths)]
    others = [path for path in paths if not is_own(path) and not _are_sentences(leaves[path])]
    mixed = any(vendor.mixed for vendor in vendors_of(table))
    paths = [*dict.fromkeys(named + others)][:3] if mixed else named or others
    paths = [path for path in paths if path.lower() not in _ANSWERS] or paths
    paths = [path for path in paths if _flag(path, leaves[path]) == "--votes"] or paths
    options = list(dict.fromkeys(shlex.join(_options(path, leaves)) for path in paths))
    if len(options) == 2 and all(option.startswith("--suggested") for option in options):
        # Every line of a log has a suggestion. A column that few fill in holds the corrections.
        suggested, corrected = sorted(paths, key=lambda path: -len(leaves[path]))
        if len(leaves[corrected]) < len(leaves[suggested]) / 2:
            options = [shlex.join([*_options(suggested, leaves), "--is", corrected])]
    if not 0 < len(options) <= 3 or max(map(len, options)) > 300:
        return ""
    return f" Try: {', or '.join(options)}"


def _values(table: Table) -> dict[str, list[Any]]:
    """What stands at the end of each path."""
    leaves: dict[str, list[Any]] = defaultdict(list)
    for name, cells in table.columns.items():
        for cell in () if is_tensor(cells) else table.text(name).to_pylist():
            with suppress(ValueError):
                cell = parse_cell(cell) if cell[:1] in ("[", "{") else cell
            # In a flat export, single choices stand bare, and several under this key.
            cell = cell["choices"] if isinstance(cell, dict) and [*cell] == ["choices"] else cell
            for path, value in _leaves(name, cell):
                leaves[path].append(value)
    # A path names its question only where there are several.
    asked = {question for path in leaves for question in re.findall("\0.*?\0", path)}
    step = r".\1" if len(asked) > 1 else ""
    return {re.sub("\0(.*?)\0", step, path): values for path, values in leaves.items()}


def tick_columns(table: Table) -> dict[str, list[str]]:
    """Sets of columns of ticks, by the pattern that names them: `not_*`, or `Answer.*.on`."""
    sets: dict[str, list[str]] = defaultdict(list)
    for name, cells in table.columns.items():
        if not is_tensor(cells) and table.holds(name, YES + NO).all():
            sets[re.sub(r"(?<=.[\W_])[^.]+", "*", name, count=1)].append(name)
    return {pattern: names for pattern, names in sets.items() if len(names) > 1}


def _are_sentences(values: list[Any]) -> bool:
    return bool(np.mean([len(text_of(value).split()) for value in values]) >= 5)


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and any(isinstance(one, dict) for one in value):
        for one in value:
            yield from _leaves(path, one)
    elif isinstance(value, dict) and not _is_label(value):
        path += f"\0{question}\0" if (question := question_of(value)) else ""
        for key, inner in value.items():
            yield from _leaves(f"{path}.{key}", inner)
    elif value not in (None, "", [], {}):
        yield path, value


def _is_label(value: dict[str, Any]) -> bool:
    scores = all(isinstance(one, int | float) and 0 <= one <= 1 for one in value.values())
    return scores or [*value] == ["taxonomy"]


def _may_be_labels(path: str, values: list[Any]) -> bool:
    """Whether a few short names recur."""
    if _NO_LABEL.search(path) or _BY.fullmatch(path) or "completed_by." in path:
        return False
    cells = [
        value.get("taxonomy", [*value]) if isinstance(value, dict) else value for value in values
    ]
    names = [text_of(n) for cell in cells for n in (cell if isinstance(cell, list) else [cell])]
    distinct = set(names)
    plain = all(len(name) <= 80 and not re.fullmatch(r"-?\d+\.\d+", name) for name in distinct)
    few = 2 <= len(distinct) <= np.clip(len(names) / 2, 3, 100)
    return plain and few and distinct != {"true", "false"}


def _flag(path: str, values: list[Any]) -> str:
    lists = [value for value in values if isinstance(value, list)]
    if _RULES_OUT.search(path):
        return "--not"
    if "-1" in values[:50] and "-2" not in values and not {*map(text_of, values)} <= {"-1", "1"}:
        return "--votes"
    if any(-1 in value for value in lists):
        return "--votes"
    names = {value for value in values if isinstance(value, str)}
    lists += [parts for name in names if {*(parts := re.split(" ?[#;|,] ?", name))} <= names]
    return "--one-of" if any(len(value) > 1 for value in lists) else "--is"


def _options(path: str, leaves: dict[str, list[Any]]) -> list[str]:
    flag, root = _flag(path, leaves[path]), path.partition(".")[0]
    beside = [name for name in leaves if name.startswith(f"{root}.")]
    by = next(filter(_BY.fullmatch, [*beside, *(name for name in leaves if "." not in name)]), None)
    if flag == "--votes":
        return [flag, re.sub(r"\d+$", "*", path)]
    if by and isinstance(leaves[by][0], list):  # The list is of labellers' answers.
        flag = "--is"
    words = [flag, path]
    answers = [name for name in leaves if name.lower() in _ANSWERS]
    answers = [name for name in answers if len({*map(text_of, leaves[name])}) <= 3]
    if answers and answers[0] != path and isinstance(leaves[path][0], str):
        words = ["--suggested", path, "--answer", answers[0]]
    ids = [n for n in _IDS if n in leaves and len({*map(text_of, leaves[n])}) < len(leaves[n])]
    return [*words, *(["--by", by] if by else []), *(["--id", ids[0]] if ids else [])]
