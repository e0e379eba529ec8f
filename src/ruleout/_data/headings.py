"""Find the columns that an option names, and the classes that headings stand for."""

import os
import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from ruleout._data.paths import root_of
from ruleout._data.spellings import class_key
from ruleout._io.cells import column_key, folded
from ruleout._io.table import Table
from ruleout.errors import InputError


def named_by(table: Table, text: str, flag: str) -> list[str]:
    """The columns that one value of an option names: one, `a,b,c`, or a pattern such as `not_*`."""
    if table.find(text) is None:
        for key in (folded, column_key):
            pattern = key(text).replace("[", "[[]")
            if found := [name for name in table.columns if fnmatchcase(key(name), pattern)]:
                return found
        if "," in text and any(table.find(part) for part in text.split(",")):
            return [table.column(part, flag) for part in text.split(",") if part.strip()]
    return [table.column(text, flag)]


def has_column(table: Table, text: str) -> bool:
    """Whether a value of an option names anything in the table, be it by a path."""
    try:
        return bool(root_of(table, text) or named_by(table, text, ""))
    except InputError:
        return False


def class_names(headings: list[str], known: Collection[str]) -> list[str]:
    """Headings without the words that they all start or end with: `not_cat` stands for `cat`."""
    start = os.path.commonprefix([name.lower() for name in headings])  # noqa: RUF071
    end = os.path.commonprefix([name.lower()[::-1] for name in headings])  # noqa: RUF071
    cuts = [[0, *(m.end() for m in re.finditer(r"[\W_]+", shared))] for shared in (start, end)]
    options = [[name[a : len(name) - b] for name in headings] for a in cuts[0] for b in cuts[1]]
    options = [names for names in options if all(names)]
    return next((o for o in options if all(class_key(n) in known for n in o)), options[-1])
