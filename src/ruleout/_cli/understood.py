"""Say what was understood of a table."""

import textwrap
from typing import Any

from ruleout._data.training_set import TrainingSet
from ruleout._labels.statements import Source
from ruleout._messages import listed

_LABEL_KINDS = {
    "drawn": "with classes ruled out",
    "true": "with the true class",
    "shortlist": "with a shortlist",
    "answer": "with an answer to a suggestion",
    "audit": "with an audit's answer",
    "none": "with no label",
}
_MOST_NAMED = 30
_WIDTH = 100


def understood_fields(found: TrainingSet) -> dict[str, Any]:
    """As `--json` gives it."""
    return {
        "rows": len(found.table),
        "items": len(found.y),
        "classes": found.y.classes.tolist(),
        "labels": _label_counts(found),
        "set_aside": found.set_aside,
        "features": found.kinds,
        "left_out": found.left_out,
    }


def understood_lines(found: TrainingSet, most: int = _MOST_NAMED) -> list[str]:
    """As people read it, with at most so many names in each list."""
    rows = f"{len(found.table):,} from {found.table.file}"
    if (items := len(found.y) + found.set_aside) < len(found.table):
        rows += f", on {items:,} items"
    if found.groups is not None:
        rows += f", in {len(set(found.groups.tolist())):,} groups"
    labels = [f"{count:,} {_LABEL_KINDS[kind]}" for kind, count in _label_counts(found).items()]
    if found.set_aside:
        labels.append(f"{found.set_aside:,} set aside, as they contradict")
    sections = {
        "Rows": [rows],
        "Classes": [f"{len(found.y.classes):,}: {listed(found.y.classes, most)}"],
        "Labels": labels,
        "Features": [
            f"{kind} ({len(names):,}): {listed(names, most)}"
            for kind, names in _by_value(found.kinds).items()
        ],
        "Left out": [
            f"{listed(names, most)}: {why}" for why, names in _by_value(found.left_out).items()
        ],
    }
    return [
        textwrap.fill(
            line,
            _WIDTH,
            initial_indent=f"{title * (at == 0):<10}",
            subsequent_indent=" " * 12,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for title, lines in sections.items()
        for at, line in enumerate(lines)
    ]


def _label_counts(found: TrainingSet) -> dict[str, int]:
    counts = {kind: int((found.y._origin == Source[kind.upper()]).sum()) for kind in _LABEL_KINDS}
    return {kind: count for kind, count in counts.items() if count}


def _by_value(mapping: dict[str, str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, value in mapping.items():
        names.setdefault(value, []).append(name)
    return names
