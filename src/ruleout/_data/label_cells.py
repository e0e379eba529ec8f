"""The syntax of a label cell: `cat; dog`, `["cat"]`, `!cat`, or a JSON object.

A mark separates only where the cells show that it does, so `Café, bar` stays whole.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from ruleout._data.class_names import MARKS, class_key
from ruleout._data.vendors import VENDORS
from ruleout._io.cells import text_of
from ruleout._io.formats import GAPS
from ruleout._io.records import parse_cell

# What an object holds: names, paths down a taxonomy, and scores by class.
Entry: TypeAlias = str | tuple[str, ...] | dict[str, float]

YES = ("yes", "y", "true", "t", "1", "1.0", "x", "✓", "✔")
NO = ("no", "n", "false", "f", "0", "0.0", "-", *GAPS)
CELL_MARKS = MARKS + "\n"
_QUOTED = r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\""""
_QUOTED_LIST = re.compile(rf"[\s,;]*+(?:(?:np\.str_\()?(?:{_QUOTED})\)?[\s,;]*+)++")
_NUMBER_LIST = re.compile(r"[\s,]*+(?:!?-?\d++(?:\.\d*+)?(?:[\s,]++|\Z))*+")
_RANGE = r"\s*-?(?:[\d.]+(?:e[-+]?\d+)?|[iI]nf)\s*,\s*-?(?:[\d.]+(?:e[-+]?\d+)?|[iI]nf)\s*"
_HALF_OPEN = re.compile(rf"\({_RANGE}\]|\[{_RANGE}\)")
_INTERVAL = re.compile(rf"[(\[]{_RANGE}[)\]]")
_CLOSES_FIRST = re.compile(r"[^(\[{]*?[)\]}]")
_MOST_MARKS_IN_A_NAME = 8
_BEFORE_BANG = re.compile(rf"[{CELL_MARKS}] *+(?=! *+[^\s{CELL_MARKS}])")  # Such a mark separates.
_STRUCTURED = re.compile(r"""\[\s*[\[{"]|\[\s*'[^']*'|\{\s*(["'][^"']*["']\s*:|\}$)""")
_WRAPPERS = {name for vendor in VENDORS for name in vendor.wrappers.split()}
_PICTURE = r"!\[([^\]\[]*)\]\(((?:[^()]|\([^()]*\))*+)\)"
_LONE_PICTURE = re.compile(rf"""(^|["';|,]\s*){_PICTURE}(?=\s*($|["';|,]))""")


def without_pictures(cell: str) -> str:
    """The cell without Markdown pictures. One that is a whole name leaves its text or address."""
    if "![" not in cell:
        return cell
    cell = _LONE_PICTURE.sub(lambda match: match[1] + (match[2] or match[3]), cell)
    return re.sub(_PICTURE, "", cell).strip()


def read_object(cell: str) -> list[Entry] | None:
    """What a JSON object, or a list of such, holds. None for any other cell.

    Raises:
        ValueError: If it neither wraps names nor gives scores, or a list is cut off.
    """
    if not _STRUCTURED.match(cell) or written_list(cell) is not None:
        return None
    return _entries(parse_cell(cell))


def _entries(value: Any) -> list[Entry]:
    if isinstance(value, list):
        lists = [one for one in value if isinstance(one, list)]
        if not all(isinstance(step, str) for path in lists for step in path):
            raise ValueError("it holds lists within a list, as spans do")
        if value and all(isinstance(one, dict) and {*one} == {"label", "score"} for one in value):
            return _entries({text_of(one["label"]): one["score"] for one in value})
        # A parent that is ticked beside its child adds nothing.
        paths = {tuple(map(_name, path)): None for path in lists if path}
        parents = {path[:end] for path in paths for end in range(len(path))}
        others = [entry for one in value if not isinstance(one, list) for entry in _entries(one)]
        return [*(path for path in paths if path not in parents), *others]
    if not isinstance(value, dict):
        return [_name(value)]
    if len(value) == 1 and value.keys() <= _WRAPPERS:
        return _entries(*value.values())
    scores = {_name(name): score for name, score in value.items() if score is not None}
    numbers = all(isinstance(score, int | float) for score in scores.values())
    if not numbers or ({*scores} & _WRAPPERS and max(scores.values()) > 1):
        field = next((key for key in value if key in _WRAPPERS), next(iter(value)))
        raise ValueError(f"name one of its fields, as in COLUMN.{field[:60]}")
    return [scores]


def _name(value: Any) -> str:
    """JSON can hold half an emoji, which becomes `?`."""
    return text_of(value).encode(errors="replace").decode().strip()


def without_bang(name: str) -> str:
    """The name that `!cat` rules out. Any other stays."""
    return name.removeprefix("!").strip() or name


def _key(name: str) -> str:
    return class_key(without_bang(name.strip()))


def is_one_name(cell: str) -> bool:
    """Whether a cell that should name one class can: it is no list, and rules nothing out."""
    return written_list(cell) is None and not _BEFORE_BANG.search(f";{cell.lstrip('[{')}")


def split_cells(
    counts: Mapping[str, int], whole: Collection[str] = (), complete: bool = False
) -> dict[str, list[str]]:
    """The names in each distinct cell.

    Args:
        counts: How often each cell occurs.
        whole: Names that are known to be classes.
        complete: Whether those are all the classes.
    """
    known = set(map(_key, whole))
    names: dict[str, list[str]] = {}
    loose: dict[str, list[str]] = {}
    # Beside `(10, 20]`, a cell such as `[0, 10]` is an interval too.
    intervals = any(map(_HALF_OPEN.fullmatch, (*counts, *whole)))
    in_lists = "[]" in counts or any(
        _wraps_words(cell) and any(mark in cell for mark in CELL_MARKS) for cell in counts
    )
    for cell in counts:
        if (known and _key(cell) in known) or (intervals and _INTERVAL.fullmatch(cell)):
            names[cell] = [cell]
        elif (written := written_list(cell)) is not None:
            names[cell] = written
        else:
            bracketed = _is_wrapped(cell) and (
                cell[0] == "{"
                or (in_lists and _wraps_words(cell))
                or (complete and _key(cell[1:-1]) in known)
            )
            text = re.sub(r"\r\n?", "\n", cell[1:-1] if bracketed else cell)
            loose[cell] = _filled(_BEFORE_BANG.split(text))
    if complete:
        most = max(sum(map(name.count, MARKS)) for name in known)
        names |= {c: [n for text in loose[c] for n in _by_known(text, known, most)] for c in loose}
        alone = known
    else:
        known |= {_key(name) for listed in names.values() for name in listed}
        for mark in CELL_MARKS:
            tally: Counter[str] = Counter()
            for cell, pieces in loose.items():
                tally.update(dict.fromkeys(pieces, counts[cell]))
            if parts := _by_evidence(tally, mark, known):
                loose = {
                    c: [n for text in loose[c] for n in parts.get(text, [text])] for c in loose
                }
        names |= loose
        alone = {_key(name) for listed in names.values() for name in listed}
    for cell in [cell for cell in names if "#" in cell]:
        names[cell] = [part for name in names[cell] for part in _split_hashes(name, alone, known)]
    return names


def _split_hashes(name: str, classes: Collection[str], whole: Collection[str]) -> list[str]:
    """Split doccano's `cat#dog`. Only classes' names are parts, so `C#` stays."""
    parts = [part.strip() for part in name.split("#")]
    return parts if _key(name) not in whole and all(_key(p) in classes for p in parts) else [name]


def written_list(cell: str, gaps: bool = False) -> list[str] | None:
    """The names in a list as JSON, Python, NumPy or SQL prints it; None if the cell is no such.

    With `gaps`, empty entries keep their places.
    """
    if cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return None
    inner, filled = cell[1:-1], list if gaps else _filled
    if gaps:
        inner = re.sub(r"\b(None|nan)\b", '""', inner)
    if cell[0] == "(" and inner and not re.search("[,'\"]", inner):
        return None
    try:
        values = json.loads(f"[{inner}]")
        if not any(isinstance(value, list | dict) for value in values):
            return filled(list(map(_name, values)))
    except (ValueError, RecursionError):
        pass
    if _NUMBER_LIST.fullmatch(inner):
        return inner.replace(",", " ").split()
    if _QUOTED_LIST.fullmatch(inner):
        return filled([re.sub(r"\\(.)", r"\1", a or b) for a, b in re.findall(_QUOTED, inner)])
    return None


def _is_wrapped(cell: str) -> bool:
    """Whether one pair of brackets holds the whole cell, unlike in `[a];[b]`."""
    return cell[:1] + cell[-1:] in ("[]", "{}") and not _CLOSES_FIRST.match(cell[1:-1])


def _wraps_words(cell: str) -> bool:
    return _is_wrapped(cell) and any(map(str.isalpha, cell))


def _filled(parts: list[str]) -> list[str]:
    return [part for part in map(str.strip, parts) if part]


def _by_known(text: str, known: Collection[str], most_marks: int) -> list[str]:
    """Split at every mark that isn't inside a known name. A name may also wrap over lines."""
    tokens = re.split(f"([{CELL_MARKS}])", text)
    reach = 2 * min(most_marks + text.count("\n"), _MOST_MARKS_IN_A_NAME) + 1
    names, start = [], 0
    while start < len(tokens):
        ends = range(min(len(tokens), start + reach), start + 1, -2)
        end = next((end for end in ends if _key("".join(tokens[start:end])) in known), start + 1)
        names.append("".join(tokens[start:end]))
        start = end + 1
    return _filled(names)


def _by_evidence(tally: Counter[str], mark: str, known: set[str]) -> dict[str, list[str]]:
    """Split texts at the mark, where their parts also occur apart."""
    marked = {text: text.split(mark) for text in tally if mark in text and _key(text) not in known}
    if not marked:
        return {}
    alone = known | {_key(text) for text in tally if text not in marked}
    keys = {text: list(map(_key, parts)) for text, parts in marked.items()}
    seen: Counter[str] = Counter()
    together: Counter[tuple[str, str]] = Counter()
    for text, parts in keys.items():
        for key in parts:
            seen[key] += tally[text]
        for pair in pairwise(parts):
            together[pair] += tally[text]
    # Among very many classes, most are named just once, and that shows nothing of their partners.
    once = sum(count == 1 for count in seen.values())
    vast = once > 20 and once > len(seen) / 10

    def inseparable(a: str, b: str) -> bool:
        always = together[a, b] == seen[a] == seen[b] and a not in alone and b not in alone
        return always and bool(a and b) and (not vast or seen[a] > 2)

    units: dict[str, list[str]] = {}
    for text, parts in marked.items():
        joined = [parts[0]]
        for part, pair in zip(parts[1:], pairwise(keys[text]), strict=True):
            if inseparable(*pair):
                joined[-1] += mark + part
            else:
                joined.append(part)
        units[text] = _filled(joined)
    contexts = {tuple(map(_key, parts)) for parts in units.values()}
    company = Counter(key for context in contexts for key in set(context))
    lists = [context for context in contexts if len(context) > 1]
    proven = sum(all(key in alone or company[key] > 1 for key in context) for context in lists)
    if vast or (proven and proven >= len(lists) / 2):
        return units
    return {t: parts for t, parts in units.items() if not parts[1:] or {*map(_key, parts)} <= alone}


def joined_cells(lists: Sequence[Sequence[str]], classes: Collection[str] = ()) -> list[str]:
    """A cell for each list of names: `cat;dog`, or JSON where that would be read another way.

    Where these are only some of a column's cells, `classes` are the names that it may hold.
    """
    cells = [";".join(names) for names in lists]
    meant = {cell: list(names) for cell, names in zip(cells, lists, strict=True) if cell}
    marked = any(mark in name for name in classes for mark in CELL_MARKS + "#[]{}")
    if not marked and split_cells(Counter(filter(None, cells))) == meant:
        return cells
    return [json.dumps(list(names), ensure_ascii=False) if names else "" for names in lists]
