"""Tell the user where their labels don't bear out what they say of them."""

import numpy as np

from ruleout._labels.labels import Labels
from ruleout._labels.statements import SOURCE_NAMES
from ruleout._labels.trust import Trust
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError


def tell_of_contradictions(y: Labels, place: str) -> None:
    """Refuse contradictions where no label is said to be wrong, and else warn in one line."""
    if y._trust.rate == 0:
        raise InputError(
            f"{place}: the labels contradict: together they rule out every class "
            f"({listed(y.classes)}). Correct them, name a missing class with --classes, set these "
            "rows aside with --skip-contradictions, or have them weighed with --label-errors auto."
        )
    if firm := int(y._where(y._trust.covers(y._statements))._contradicted.sum()):
        warn(f"Trusted labels contradict each other on {firm:,} items. Trust fewer labellers.")
    count = int(y._contradicted.sum())
    warn(
        f"{place}: the labels of {count:,} item{'s' * (count > 1)} contradict each other, and "
        "are weighed by how reliable their sources are."
    )


def check_trusted(y: Labels, trust: Trust) -> None:
    """Refuse a trusted name that made no statement: it is likely misspelt."""
    if not trust.names:
        return
    said = y._statements
    names = said.by.categories[np.unique(said.by.codes)].tolist()
    known = {name.casefold() for name in (*names, *SOURCE_NAMES)}
    for name in sorted(name for name in trust.names if name.casefold() not in known):
        raise InputError(
            f"--trusted names {shown(name)}, who made no statement.{did_you_mean(name, names)} "
            f"The labellers are {listed(names)}."
        )
