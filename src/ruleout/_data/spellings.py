"""Decide which of the names in label cells are one class."""

import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from ruleout._io.cells import folded, tidy
from ruleout._messages import listed, shown, warn

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:\.0+)?")
_POWER = re.compile(r"-?[0-9](?:\.[0-9]+)?[eE]\+0[0-9]")  # As NumPy and spreadsheets write it.
_JOINT = re.compile(r"( (?:and|or) | ?[-/\\+&_:;|,#] ?| )")


def plain_name(name: str) -> str:
    """A name with even spacing, in one Unicode form; `3.0` and `3e+00` are `3`, but `01` isn't."""
    name = tidy(name)
    if _POWER.fullmatch(name) and float(name).is_integer():
        return str(int(float(name)))
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


@lru_cache(maxsize=2**17)
def class_key(name: str) -> str:
    """What the spellings of one class share."""
    return re.sub(r" ?([,;|]) ?|(?<=[^\W\d])\.$", r"\1", plain_name(folded(name)))


def as_classes(names: Iterable[str]) -> list[str] | list[int]:
    """Plain names as classes: whole numbers, if they all are."""
    names = list(names)
    return [int(name) for name in names] if all(map(_WHOLE.fullmatch, names)) else names


def in_order(names: Iterable[str]) -> list[str]:
    """Names sorted as `ruleout.labels` sorts the classes that they become."""
    return [str(name) for name in sorted(as_classes(set(names)))]


def match_spellings(file: str, names: Iterable[str], classes: Collection[str]) -> dict[str, str]:
    """The class that each name spells, for the names that spell exactly one."""
    exact = {plain_name(name): name for name in classes}
    by_key = defaultdict(list)
    for name in classes:
        by_key[class_key(name)].append(name)
    matched = {}
    for name in names:
        if plain_name(name) in exact:
            matched[name] = exact[plain_name(name)]
        elif len(alike := by_key[class_key(name)]) == 1:
            matched[name] = alike[0]
    _note_merges(file, matched)
    return matched


def merge_spellings(file: str, counts: Mapping[str, int]) -> dict[str, str]:
    """The class for each name: its commonest spelling, unless counts show classes of their own."""
    groups: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for name, count in counts.items():
        groups[class_key(name)][plain_name(name)] += count
    usual = [sum(group.values()) for group in groups.values() if len(_rivals(group)) < 2]
    # Two spellings of one class share its count; two classes each have a whole one.
    whole_count = 0.7 * statistics.median(usual) if usual else float("inf")
    merged: dict[str, str] = {}
    for key, group in groups.items():
        first = min(group, key=lambda name: (-group[name], name))
        floor = 0 if not usual and len(key) <= 2 else whole_count
        real = [name for name in _rivals(group) if group[name] >= floor]
        if len(real) > 1:
            warn(
                f"{file}: {listed(real)} differ only in case, but each is so common that they are "
                "kept as separate classes. To merge them, list the classes with --classes."
            )
        merged |= {name: name if name in real else first for name in group}
    matched = {name: merged[plain_name(name)] for name in counts}
    _note_merges(file, matched)
    return matched


def _rivals(group: Mapping[str, int]) -> list[str]:
    """The spellings that are about as common as the commonest."""
    return [name for name, count in group.items() if count >= max(10, max(group.values()) / 3)]


def _note_merges(file: str, matched: Mapping[str, str]) -> None:
    changed = [
        f"{shown(name)} as {shown(known)}"
        for name, known in matched.items()
        if name != known and not _WHOLE.fullmatch(plain_name(name))
    ]
    if changed:
        more = f" and {len(changed) - 8:,} more" if len(changed) > 8 else ""
        warn(
            f"{file}: spellings of one class are merged, reading {', '.join(changed[:8])}{more}. "
            "To keep two apart, list both with --classes."
        )


def near_misses(counts: Mapping[str, int]) -> dict[str, str]:
    """Rare names that one slip of the keys would make of a common one, and that one."""
    # Names one slip apart become equal when each loses at most one letter.
    commonest: dict[str, str] = {}
    names = sorted((name for name in counts if 2 <= len(name) <= 80), key=counts.__getitem__)
    for name in names:
        if counts[name] >= 5 and len(name) >= 3:
            commonest |= dict.fromkeys(_shortened(name), name)
    found = {}
    for name in names if commonest else ():
        for other in filter(None, map(commonest.get, _shortened(name))):
            numbered = re.sub(r"\d", "", name) == re.sub(r"\d", "", other)
            if counts[name] <= counts[other] / 5 and not numbered:
                found[name] = other
    return found


def _shortened(name: str) -> list[str]:
    key = class_key(name)
    return [key[:at] + key[at + 1 :] for at in range(len(key) + 1)]


def is_compound(name: str, keys: Collection[str]) -> bool:
    """Whether a name, such as `dog/fox`, is two or more of the classes with these keys."""
    tokens = _JOINT.split(class_key(name))
    starts = {0}
    for start in range(0, len(tokens), 2):
        if start in starts:
            ends = range(start + 1, len(tokens) + (start > 0), 2)
            starts.update(end + 1 for end in ends if "".join(tokens[start:end]) in keys)
    return len(tokens) + 1 in starts
