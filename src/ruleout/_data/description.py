"""Say what was understood of a table."""

import html
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from ruleout._arrays import Array
from ruleout._labels.labels import Labels
from ruleout._messages import listed

if TYPE_CHECKING:
    from ruleout._data.dataset import Dataset

_LABEL_KINDS = {
    "drawn": "with classes ruled out",
    "true": "with the true class",
    "shortlist": "with a shortlist",
    "answer": "with an answer to a suggestion",
    "audit": "with an audit's answer",
    "vote": "with votes alone",
    "none": "with no label",
}
_WIDTH = 100


def fields(data: "Dataset") -> dict[str, Any]:
    """What was read, as `--json` gives it."""
    y = data.y
    counts = {"none": len(data)}
    if y is not None:
        sources = np.where(y.labelled, y.source, "none")
        counts = {kind: int((sources == kind).sum()) for kind in _LABEL_KINDS}
    return {
        "rows": len(data.scan.table),
        "items": len(data),
        "classes": [] if y is None else y.classes.tolist(),
        "labels": {kind: count for kind, count in counts.items() if count},
        "set_aside": len(data.items) - len(data),
        "disagreements": 0 if y is None else int(y.contradicted.sum()),
        "labellers": {} if y is None else _labellers(y),
        "features": data.schema.columns,
        "left_out": data.features.left_out,
    } | ({} if data.times is None else {"dates": _span(data.times)})


def sections(data: "Dataset", most: int = 30) -> dict[str, list[str]]:
    """The same for people: lines under titles, with at most so many names in each list."""
    facts = fields(data)
    rows, classes = f"{facts['rows']:,} from {data.scan.table.file}", facts["classes"]
    if (items := facts["items"] + facts["set_aside"]) < facts["rows"]:
        rows += f", on {items:,} items"
    if (groups := data.groups if data.scan.is_whole else data.named_groups) is not None:
        rows += f", in {len(set(groups.tolist())):,} groups"
    if "dates" in facts:
        rows += f", dated {' to '.join(facts['dates'])}"
    counts = dict(facts["labels"])
    if data.y is not None and "true" in counts:  # `--json` counts a vote for a class as true.
        voted = int(((data.y.source == "true") & ~data.y.without_votes.labelled).sum())
        counts |= {"true": counts["true"] - voted, "vote": counts.get("vote", 0) + voted}
    labels = [f"{count:,} {_LABEL_KINDS[kind]}" for kind, count in counts.items() if count]
    if facts["set_aside"]:
        labels.append(f"{facts['set_aside']:,} set aside")
    if facts["disagreements"]:
        labels.append(f"{facts['disagreements']:,} on which the labels disagree, and are weighed")
    if by := facts["labellers"]:
        labels.append(f"{sum(by.values()):,} statements by {len(by):,}: {listed(by, min(most, 8))}")
    left_out = _by_value(facts["left_out"])
    return {
        "Rows": [rows],
        "Classes": [f"{len(classes):,}: {listed(classes, most)}"] if classes else [],
        "Labels": labels,
        "Features": feature_lines(facts["features"], most) or ["none"],
        "Left out": [f"{listed(names, most)}: {why}" for why, names in left_out.items()],
    }


def feature_lines(kinds: dict[str, str], most: int = 30) -> list[str]:
    """A line for each kind of column."""
    by_kind = _by_value(kinds).items()
    return [f"{kind} ({len(names):,}): {listed(names, most)}" for kind, names in by_kind]


def as_text(sections: dict[str, list[str]]) -> str:
    """Lay the sections out for a terminal."""
    return "\n".join(
        textwrap.fill(
            line,
            _WIDTH,
            initial_indent=f"{'' if number else title:<10}",
            subsequent_indent=" " * 12,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for title, lines in sections.items()
        for number, line in enumerate(lines)
    )


def as_html(sections: dict[str, list[str]]) -> str:
    """Lay them out for a notebook. MathJax is kept out, as names may hold dollar signs."""
    left = 'style="text-align:left;vertical-align:top"'
    rows = (
        f"<tr><th {left}>{title}</th><td {left}>{'<br>'.join(map(html.escape, lines))}</td></tr>"
        for title, lines in sections.items()
        if lines
    )
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


def _span(times: Array) -> list[str]:
    return [str(end(times).astype("datetime64[D]")) for end in (np.nanmin, np.nanmax)]


def _labellers(y: Labels) -> dict[str, int]:
    """How many statements each named labeller made."""
    statements = y.statements
    votes = statements.has_annotator & (statements.count >= 1)  # Of scores, only the best class.
    counts = np.bincount(statements.annotator.codes, votes).astype(int).tolist()
    return {name: n for name, n in zip(statements.annotator.categories, counts, strict=False) if n}


def _by_value(mapping: dict[str, str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, value in mapping.items():
        names.setdefault(value, []).append(name)
    return names
