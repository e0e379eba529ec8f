"""Decide which classes the names in label cells stand for, and warn of doubtful ones."""

import os
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache

from ruleout._io.cells import folded, tidy
from ruleout._io.formats import GAPS
from ruleout._messages import did_you_mean, listed, shown, warn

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


def match_spellings(names: Iterable[str], classes: Collection[str]) -> dict[str, str]:
    """The class that each name spells, for the names that spell exactly one."""
    counts = Counter(map(class_key, classes))
    loose = {class_key(name): name for name in classes if counts[class_key(name)] == 1}
    exact = {plain_name(name): name for name in classes}
    matched = {name: exact.get(plain_name(name)) or loose.get(class_key(name)) for name in names}
    return {name: known for name, known in matched.items() if known}


def settle_spellings(file: str, counts: Mapping[str, int], known: list[str]) -> dict[str, str]:
    """The class for each name: the known one that it spells, or else its commonest spelling.

    Spellings stay apart where their counts show them to be classes of their own.
    """
    spelled = match_spellings(counts, known)
    others = [name for name in counts if name not in spelled]
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for name in others:
        groups[class_key(name)][plain_name(name)] += counts[name]
    usual = [group.total() for group in groups.values() if len(_rivals(group)) < 2]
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
    spelled |= {name: merged[plain_name(name)] for name in others}
    changed = [n for n in counts if n != spelled[n] and not _WHOLE.fullmatch(plain_name(n))]
    if changed := [f"{shown(name)} as {shown(spelled[name])}" for name in changed if counts[name]]:
        more = f" and {len(changed) - 8:,} more" if len(changed) > 8 else ""
        warn(
            f"{file}: spellings of one class are merged, reading {', '.join(changed[:8])}{more}. "
            "To keep two apart, list both with --classes."
        )
    return spelled


def _rivals(group: Mapping[str, int]) -> list[str]:
    """The spellings that are about as common as the commonest."""
    return [name for name, count in group.items() if count >= max(10, max(group.values()) / 3)]


def new_names(
    file: str, renames: Mapping[str, str], names: set[str], classes: list[str], fixed: bool
) -> dict[str, str]:
    """The new name of each that spells an old one. `fixed` classes are a model's, and stay."""
    if not renames:
        return {}
    as_listed = match_spellings(renames, classes)
    new = {as_listed.get(old, old): name for old, name in renames.items()}
    spelled = match_spellings(names, {*new, *classes})
    for old in new:
        if fixed and old in classes and old not in new.values():
            warn(f"The model still predicts {shown(old)}. Fit it with the same --rename.")
        elif not fixed and old not in spelled.values():
            warn(f"{file} has no class {shown(old)} to --rename.{did_you_mean(old, names)}")
    return {name: new[old] for name, old in spelled.items() if old in new}


def warn_of_doubtful_classes(
    file: str, counts: Counter[str], place: Callable[[list[str]], str]
) -> None:
    """Warn of classes that may be typos, gaps or lists. `place` tells where one first stands."""
    for rare, common in list(_near_misses(counts).items())[:10]:
        warn(f"{place([rare])}: {shown(rare)} may be a typo for {shown(common)}, but stays as is.")
    # Beside a plus, a dash is a minus.
    if gaps := [name for name in counts if may_be_gap(name) and (name != "-" or "+" not in counts)]:
        warn(f"{file}: {listed(gaps)} is read as a class. If it means no label, give --classes.")
    if "-1" in counts and "-2" not in counts and counts.keys() - {"-1", "0", "1"}:
        warn(f"{file}: -1 is read as a class. If it says nothing, pass --abstain -1.")
    keys = {class_key(name) for name in counts}
    if lists := sorted(name for name in counts if _may_be_list(name, keys)):
        warn(
            f"{place(lists[:1])}: {listed(lists, 3)} is read as a class of its own, though it "
            "looks like a list. If it is one, put ; between its parts, or give --classes."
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


def _may_be_list(name: str, keys: set[str]) -> bool:
    """Whether a name has a class beside a list's mark, or is made of classes, as `dog/fox` is."""
    parts, tokens = re.split(f"[{MARKS}]", class_key(name)), _JOINT.split(class_key(name))
    if ";" in name or (parts[1:] and keys & {*parts}):
        return True
    starts = {0}
    for start in range(0, len(tokens), 2):
        if start in starts:
            ends = range(start + 1, len(tokens) + (start > 0), 2)
            starts.update(end + 1 for end in ends if "".join(tokens[start:end]) in keys)
    return len(tokens) + 1 in starts
