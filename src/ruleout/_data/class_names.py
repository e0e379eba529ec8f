"""Decide which classes the names in label cells stand for, and warn of doubtful ones."""

import os
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache

from ruleout._io.cells import folded, tidy
from ruleout._io.formats import GAPS
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

MARKS = ";|,"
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


def may_be_gap(name: str) -> bool:
    """Whether a name is one that people also write for no label."""
    return name.lower() in GAPS or not name.strip("-‐–—−")


def classes_in_headings(headings: list[str], known: Collection[str]) -> list[str]:
    """Headings without the words that they all start or end with: `not_cat` stands for `cat`."""
    start = os.path.commonprefix([name.lower() for name in headings])  # noqa: RUF071
    end = os.path.commonprefix([name.lower()[::-1] for name in headings])  # noqa: RUF071
    cuts = [[0, *(m.end() for m in re.finditer(r"[\W_]+", shared))] for shared in (start, end)]
    options = [[name[a : len(name) - b] for name in headings] for a in cuts[0] for b in cuts[1]]
    options = [names for names in options if all(names)]
    return next((o for o in options if all(class_key(n) in known for n in o)), options[-1])


def name_taxonomy(
    paths: Collection[tuple[str, ...]], classes: Collection[str]
) -> tuple[dict[tuple[str, ...], str], dict[str, list[str]]]:
    """A name for each path down a taxonomy, and the classes under those that end at a parent.

    The name is the last step, or the whole path where that alone is ambiguous.
    """
    known, ends = {*map(class_key, classes)}, Counter(class_key(path[-1]) for path in paths)
    names = {}
    for path in paths:
        whole, end = "/".join(path), class_key(path[-1])
        clear = end in known and class_key(whole) not in known if known else ends[end] == 1
        names[path] = (path[-1] if clear else whole).strip()
    below = defaultdict(list)
    parents = {path[:end] for path in paths for end in range(len(path))}
    for path in sorted({*paths} - parents):
        for depth in range(1, len(path)):
            below[path[:depth]].append(names[path])
    groups = {
        name: [*below[path], *(one for one in classes if one.startswith(f"{name}/"))]
        for path, name in names.items()
        if class_key(name) not in known
    }
    return names, {name: members for name, members in groups.items() if members}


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


def new_names(
    rules: Iterable[str], names: Iterable[str], classes: Collection[str]
) -> dict[str, str]:
    """The new name of each that a rule `OLD=NEW` renames. Another class keeps its own spelling."""
    renamed: dict[str, str] = {}
    for rule in rules:
        sides = read_rule(rule)
        by_key = {class_key(old): new for old, new in sides.items()}
        for name in names:
            is_another = name in classes and name not in sides and sides.keys() & {*classes}
            new = None if is_another else by_key.get(class_key(name))
            if new and renamed.setdefault(name, new) != new:
                raise InputError(f"--rename gives {shown(name)} two names. Keep one.")
    return renamed


def read_rule(rule: str) -> dict[str, str]:
    """Each way to read `OLD=NEW`, since a name such as `<=50K` may hold the sign too."""
    sides = (map(plain_name, (rule[: m.start()], rule[m.end() :])) for m in re.finditer("=", rule))
    if not (readings := {old: new for old, new in sides if old and new}):
        raise InputError(f"--rename takes OLD=NEW, such as cards=billing, not {shown(rule)}.")
    return readings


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


def warn_of_doubtful_classes(file: str, counts: Counter[str], place: Callable[[str], str]) -> None:
    """Warn of classes that may be typos, gaps or lists. `place` tells where one first stands."""
    for rare, common in list(_near_misses(counts).items())[:10]:
        warn(
            f"{place(rare)}: {shown(rare)} may be a typo for {shown(common)} ({counts[rare]:,} "
            f"against {counts[common]:,} mentions). It counts as a class of its own until you "
            "correct it."
        )
    # Beside a plus, a dash is a minus.
    if gaps := [name for name in counts if may_be_gap(name) and (name != "-" or "+" not in counts)]:
        warn(
            f"{file}: {listed(gaps)} is read as a class. If it means that a row has no "
            "label, clear those cells, or list the real classes with --classes."
        )
    if "-1" in counts and "-2" not in counts and counts.keys() - {"-1", "0", "1"}:
        warn(f"{file}: -1 is read as a class. If it says nothing, pass --abstain -1.")
    keys = {class_key(name) for name in counts}
    lists = [
        name
        for name in counts
        if ";" in name
        or (any(m in name for m in MARKS) and keys & {*re.split(f"[{MARKS}]", class_key(name))})
    ]
    if lists:
        warn(
            f"{file}: {listed(lists, 3)} is read as one class, since its parts don't all "
            "occur apart. If it lists several, name the classes with --classes."
        )
    if compounds := sorted(name for name in counts.keys() - lists if _is_compound(name, keys)):
        warn(
            f"{place(compounds[0])}: {listed(compounds, 3)} is read as a class of its own, though "
            "it is made of other classes' names. If it lists several, put ; between them. If it is "
            "one class, list the classes with --classes."
        )


def _near_misses(counts: Mapping[str, int]) -> dict[str, str]:
    """For each rare name that is one typo away from a common one, that common name."""
    # Names one slip apart become equal when each loses at most one letter.
    commonest: dict[str, str] = {}
    names = sorted((name for name in counts if 2 <= len(name) <= 80), key=counts.__getitem__)
    for name in names:
        if counts[name] >= 5 and len(name) >= 3:
            commonest |= dict.fromkeys(_shortened(name), name)
    misses = {}
    for name in names if commonest else ():
        for other in filter(None, map(commonest.get, _shortened(name))):
            numbered = re.sub(r"\d", "", name) == re.sub(r"\d", "", other)
            if counts[name] <= counts[other] / 5 and not numbered:
                misses[name] = other
    return misses


def _shortened(name: str) -> list[str]:
    key = class_key(name)
    return [key[:cut] + key[cut + 1 :] for cut in range(len(key) + 1)]


def _is_compound(name: str, keys: Collection[str]) -> bool:
    """Whether a name, such as `dog/fox`, is two or more of the classes with these keys."""
    tokens = _JOINT.split(class_key(name))
    starts = {0}
    for start in range(0, len(tokens), 2):
        if start in starts:
            ends = range(start + 1, len(tokens) + (start > 0), 2)
            starts.update(end + 1 for end in ends if "".join(tokens[start:end]) in keys)
    return len(tokens) + 1 in starts
