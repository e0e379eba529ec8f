"""Apply what the user knows of their labels' errors: `label_errors` and `trusted`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ruleout._labels.labels import Labels
from ruleout._labels.statements import SOURCE_NAMES, Source, Statements
from ruleout._messages import check_number, did_you_mean, listed, plural, shown, warn
from ruleout.errors import InputError


def trusted_names(trusted: Any) -> list[str]:
    """The parameter `trusted`, which is None, a name or several, as a sorted list."""
    if isinstance(trusted, Iterable) and not isinstance(trusted, str):
        return sorted({str(name) for name in trusted})
    return [] if trusted is None else [str(trusted)]


def with_trust(y: Labels, label_errors: Any = "auto", trusted: Any = None) -> Labels:
    """The labels with a stated error rate, and with some annotators or sources trusted."""
    if not (isinstance(label_errors, str) and label_errors == "auto"):
        wanted = "auto, or the share of wrong labels from 0 to below 1, such as 0.05"
        check_number("--label-errors", label_errors, wanted, lambda share: 0 <= share < 1)
        y = replace(y, label_errors=float(label_errors))
    statements, annotator = y.statements, y.statements.annotator
    if names := [name.casefold() for name in trusted_names(trusted)]:
        named = np.isin([name.casefold() for name in annotator.categories], names)[annotator.codes]
        sourced = np.isin(SOURCE_NAMES, names)[statements.source]
        sourced &= ~(statements.is_vote & statements.has_annotator)  # Voters go by their names.
        covered = (statements.trusted | named | sourced) & (statements.source != Source.SCORE)
        statements = replace(statements, trusted=covered)
    if statements.trusted.any():
        statements = replace(statements, is_vote=statements.is_vote & ~statements.trusted)
    if y.label_errors:
        _check_informative(statements[~statements.trusted & (statements.sizes > 0)], y.label_errors)
    return replace(y, statements=statements)


def _check_informative(statements: Statements, rate: float) -> None:
    """Refuse an error rate at which most statements are no better than guesses."""
    if len(statements) and rate >= (limit := float(np.median(statements.guess))) - 1e-9:
        raise InputError(
            f"With --label-errors {rate:g}, the labels say nothing: among "
            f"{statements.listed.shape[1]:,} classes, such labels picked blindly would be wrong "
            f"{limit:.1%} of the time. Give a lower share, or leave it at auto."
        )


def apply_trust(y: Labels, label_errors: Any, trusted: Any) -> Labels:
    """`with_trust` for labels to learn from, which refuses what doesn't fit them."""
    check_trusted(y, trusted)
    y = with_trust(y, label_errors, trusted)
    if (rows := np.flatnonzero(y.contradicted)).size:
        place = f"Row{'s' if rows.size > 1 else ''} {listed(rows)} (counted from 0)"
        check_contradictions(y, place)
    return y


def check_trusted(y: Labels, trusted: Any) -> None:
    """Refuse a trusted name that made no statement: it is likely misspelt."""
    if not (wanted := trusted_names(trusted)):
        return
    annotator = y.statements.annotator
    names = annotator.categories[np.unique(annotator.codes)].tolist()
    known = {name.casefold() for name in (*names, *SOURCE_NAMES)}
    if unknown := [name for name in wanted if name.casefold() not in known]:
        raise InputError(
            f"--trusted names {shown(unknown[0])}, who made no statement."
            f"{did_you_mean(unknown[0], names)} The labellers are {listed(names)}."
        )


def check_contradictions(y: Labels, place: str) -> None:
    """Refuse contradictions where no label is said to be wrong, and warn of trusted ones."""
    if y.label_errors == 0:
        raise InputError(
            f"{place}: the labels contradict: together they rule out every class "
            f"({listed(y.classes)}). Correct them, name a missing class with --classes, set these "
            "rows aside with --skip-contradictions, or have them weighed with --label-errors auto."
        )
    if firm := int(y.where(y.statements.trusted).contradicted.sum()):
        warn(f"Trusted labels contradict each other on {plural(firm, 'item')}. Trust fewer.")
