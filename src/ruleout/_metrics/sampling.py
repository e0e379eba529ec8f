"""How the labelled rows were picked: tests of it, and the designs that follow from it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.label_model import count_votes
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._labels.uniformity import FALSE_ALARMS
from ruleout._metrics.design import Design, Stratum
from ruleout._metrics.indicators import Indicators
from ruleout._metrics.intervals import Z

MOST_ROWS = 2000
COVARIATE_SHIFT = (
    "The labelled rows differ from the unlabelled ones, so the figure is about rows like the "
    "labelled ones alone. For all rows, answer a random audit."
)
_RANDOM_ROWS = "The bounds hold for other rows only if these are a random sample, rightly labelled."
_OTHER_AUDIT = (
    "The audit asked about other predictions than these, so it only bounds them. Give each model's "
    "audit a file of its own."
)
_VOTES = "The votes narrow the interval. The checked rows must be a random sample."
_PICKED_GOLD = "The rows with a true label differ from the others, so they can't stand for them."
_PROPENSITIES = "This assumes that any class could be suggested, with the chances that were logged."
_UNUSABLE = (
    "The propensities don't help: every class needs some chance on every row, and too few "
    "suggestions here were drawn that way."
)
_FEWEST_ROWS, _MOST_COLUMNS = 20, 100
# Two kinds of row differ if their means lie so many standard deviations apart, or more.
_LEAST_GAP = 0.17
# Naming only the easy noes is common, and flatters the model, so its test is the keenest.
_FALSE_ALARMS_OF_EASY = 0.005
_ADVISED_MARGIN = 0.05


class BanditFeedback:
    """What the answers to suggestions say of each row.

    Attributes:
        answers: The labels, with only those answers.
        suggested: The class that was suggested first, or −1.
        accepted: Whether that got a yes.
        propensity: Its chance, or NaN.
        noes: The rows whose answers leave the class open.
        named: Those of them that have a true label too.
    """

    def __init__(self, y: Labels) -> None:
        self.answers = y.where(y.statements.source == Source.ANSWER)
        rows, lines = np.unique(self.answers.statements.item, return_index=True)
        first, n = self.answers.statements[lines], len(y)
        self.suggested, self.accepted = np.full(n, -1), np.zeros(n, dtype=bool)
        self.propensity = np.full(n, np.nan)
        self.suggested[rows] = first.listed.indices[first.listed.indptr[:-1]]
        self.accepted[rows], self.propensity[rows] = first.is_candidate_set, first.propensity
        self.answered = self.suggested >= 0
        self.noes = self.answered & (self.answers.sizes < len(y.classes) - 1)
        self.named = self.noes & y.without_votes.has_true_label
        # Answers on a few rows are likely chosen questions, and noes alone are no sample either.
        is_most = len(rows) > y.labelled.sum() / 2 and first.is_chosen.mean() < 0.5
        self.is_complete = bool(is_most and self.accepted.any())


def designs(
    y: Labels, indicators: Indicators, predictions: Sequence[Ints], shifted: bool, selective: bool
) -> list[Design]:
    """The sound ways to use `y`, whose `indicators` leave its votes out.

    It is `shifted` if the labelled rows differ from the others, and `selective` as `is_selective`.
    """
    judges, log = indicators.y, BanditFeedback(y)
    is_open = [~judges.excludes(one) & (judges.sizes < len(y.classes) - 1) for one in predictions]
    audit = np.bincount(y.statements.item, y.statements.source == Source.AUDIT, len(y)) > 0
    asked = audit & (judges.sizes > 0)
    # An audit checks the predictions that it asked about, and only bounds any others.
    rows = ~judges.is_from(Source.NONE) & ~(audit & np.any(is_open, axis=0)[asked].any())
    measured = rows & (asked | (judges.has_true_label & ~log.answered) | indicators.unbiased)
    base = Design(indicators, rows, measured, advice=_RANDOM_ROWS)
    options = [base]
    overruled = asked.any() and (shifted or log.answered.mean() < 0.9)
    if (log.is_complete or (log.named.any() and log.named[log.noes].all())) and not overruled:
        base = replace(base, measured=measured | (rows & log.answered))
        options = [_with_corrections(base, log, predictions, selective)]
        if all((columns != log.suggested)[log.noes].any() for columns in predictions):
            options += _with_propensities(replace(base, advice=options[0].advice), log, predictions)
    if (voted := y.labelled & judges.is_from(Source.NONE)).any() and selective:
        options = [replace(one, rows=rows | voted, advice=_PICKED_GOLD) for one in options]
    elif voted.any() and count_votes(y)[measured & ~log.answered].all():
        # Were a checked row without votes, it would stand for unlabelled rows, of unknown number.
        options.append(_with_votes(options[0], y, voted, measured, predictions))
    if judges.has_true_label.any() and indicators.unbiased.any():  # Drawn labels may be mere noise.
        kept = options[0].measured & ~indicators.unbiased
        options.append(replace(options[0], indicators=indicators.as_bounds(), measured=kept))
    if asked.any():
        options.insert(0, Design(indicators, audit, asked, advice=_OTHER_AUDIT, is_audit=True))
    return options


def _with_corrections(
    base: Design, log: BanditFeedback, predictions: Sequence[Ints], selective: bool
) -> Design:
    """The noes that name the right class stand for those that don't."""
    n_noes, n_named, k = int(log.noes.sum()), int(log.named.sum()), len(log.answers.classes)
    share = max(n_noes, 1) / log.answered.sum()
    to_name = max(math.ceil((Z * share / 2 / _ADVISED_MARGIN) ** 2), _FEWEST_ROWS)
    other_way = _UNUSABLE
    if np.isnan(log.propensity).all():
        other_way = (
            f"Or draw about {round(to_name * k / share, -1):,.0f} suggestions at random, and log "
            "their chances (--propensity)."
        )
    advice = (
        f"For a figure, have the right class named on {min(to_name, n_noes):,} of the {n_noes:,} "
        f"noes, picked at random (--is). {other_way}"
    )
    if selective and n_named:
        advice = f"The noes that name a class differ from the other noes. {advice}"
    if selective or n_named in (0, n_noes):
        return replace(base, advice=advice)
    refused = [log.answers.excludes(one) | (one == log.suggested) for one in predictions]
    note = (
        f"{n_named:,} of the {n_noes:,} noes name the right class. The figure assumes that they "
        "are like the other noes."
    )
    strata = _strata(log.noes & ~log.named, log.named, refused)
    return replace(base, strata=strata, note=note, advice=advice)


def _with_propensities(
    base: Design, log: BanditFeedback, predictions: Sequence[Ints]
) -> Iterator[Design]:
    """A suggestion with the chance π stands for 1/π − 1 rows on which it wasn't made."""
    if not (random := base.rows & (log.propensity < 1)).any():
        return
    odds = np.where(random, 1 / log.propensity - 1, 0)
    # On average, 1/π is the number of classes that could have been suggested.
    mean, error = odds[random].mean(), odds[random].std() / np.sqrt(random.sum())
    if 1 + mean + 3 * error < 0.8 * len(np.unique(log.suggested[random])):
        return
    rare = odds >= mean / 2

    def weighted(sample: Bools) -> Design:
        stratum = Stratum(random & ~sample, (odds * sample * ~rare, odds * sample * rare))
        return replace(base, strata=(stratum,), note=_PROPENSITIES)

    yield (by_yeses := weighted(log.accepted))
    if len(predictions) == 1 and log.answers.statements.count.all():  # Else classes were merged.
        yield replace(weighted(log.suggested == predictions[0]), for_classes=by_yeses)


def _with_votes(
    base: Design, y: Labels, voted: Bools, checked: Bools, predictions: Sequence[Ints]
) -> Design:
    """Checked rows stand for those on which the votes say the same of the predictions."""
    votes = count_votes(y)
    backed = [count_agreeing_votes(y, columns) > votes / 2 for columns in predictions]
    strata = base.strata + _strata(voted, checked & (votes > 0), backed)
    rows, measured = base.rows | voted, base.measured | voted
    return replace(base, rows=rows, measured=measured, strata=strata, note=base.note or _VOTES)


def _strata(open_rows: Bools, sample: Bools, flags: list[Bools]) -> tuple[Stratum, ...]:
    """One for each combination of the flags that an open row has."""
    codes = np.packbits(flags, axis=0)[0]
    members = [codes == code for code in np.unique(codes[open_rows])]
    return tuple(Stratum(open_rows & rows, (1.0 * (sample & rows),)) for rows in members)


def count_agreeing_votes(y: Labels, columns: Ints) -> Floats:
    """For each row, the votes that allow its prediction."""
    y = y.where(y.statements.is_vote & (y.statements.source != Source.SCORE))
    items, counts = y.statements.item, y.statements.count
    agrees = ~y.by_statement().excludes(columns[items])
    return np.bincount(items, counts * agrees, len(y)).astype(np.float32)


def is_selective(
    y: Labels, columns: Ints, p: Floats | None = None, whole: Labels | None = None
) -> bool:
    """Whether true labels went to a certain kind of noes, or of rows with votes.

    `columns` are predictions that didn't see the labels, and `p` their probabilities if known.
    Where `y` leaves out unlabelled rows, `whole` has the labels of all.
    """
    log, votes, checked = BanditFeedback(y), count_votes(y), y.without_votes.labelled

    def differ(rows: Bools, flags: Bools, cue: Floats, tail: float) -> bool:
        some = np.flatnonzero(rows)[:: rows.sum() // (2 * MOST_ROWS) + 1]
        shares = _one_hot(columns[some]) if p is None else p[some]
        is_shifted = has_covariate_shift(_one_hot(log.suggested[some]), shares, flags[some])
        return is_shifted or _apart(cue[rows], flags[rows], tail)

    if log.named.any():
        ease = ~log.answers.excludes(columns) * (1.0 if p is None else p.max(axis=1))
        if differ(log.noes, log.named, ease, _FALSE_ALARMS_OF_EASY):
            return True
    if checked[votes > 0].all():
        return False
    whole = y if whole is None else whole
    support = count_agreeing_votes(y, columns) / np.maximum(votes, 1)
    by_number = _apart(count_votes(whole), whole.without_votes.labelled)
    return by_number or differ(votes > 0, checked, support, FALSE_ALARMS)


def has_covariate_shift(numbers: Floats, p: Floats, labelled: Bools) -> bool:
    """Whether rows with labels can be told from those without. `p` saw the labels of neither."""
    n, n_labelled = len(labelled), int(labelled.sum())
    if min(n_labelled, n - n_labelled) < _FEWEST_ROWS:
        return False
    likeliest = np.argsort(-p.mean(axis=0))[:_MOST_COLUMNS]
    x = np.c_[numbers[:, :_MOST_COLUMNS], p[:, likeliest], p.max(axis=1)]
    x = pd.DataFrame(x).rank(pct=True, na_option="top").to_numpy() - 0.5
    confidence, x = x[:, -1], np.c_[x, np.abs(x)]
    x -= x.mean(axis=0)
    # A ridge regression on one half of the rows scores the other half.
    half, target = np.random.default_rng(0).permutation(n) % 2 == 0, labelled - labelled.mean()
    gram = x[half].T @ x[half] + 3 * np.eye(x.shape[1])
    scores = x[~half] @ np.linalg.solve(gram, x[half].T @ target[half])
    ranks = pd.Series(scores.round(12)).rank().to_numpy()
    return _apart(confidence, labelled) or _apart(ranks, labelled[~half])


def _one_hot(columns: Ints) -> Floats:
    """Of the commonest classes."""
    commonest = np.argsort(-np.bincount(columns + 1))[:_MOST_COLUMNS] - 1
    return 1.0 * (columns[:, None] == commonest)


def _apart(scores: Floats, flags: Bools, tail: float = FALSE_ALARMS) -> bool:
    """Whether the flagged rows' mean differs from the others'. On ranks, this is Mann–Whitney."""
    a, b = int(flags.sum()), int((~flags).sum())
    if not (a and b and scores.std() > 1e-9):
        return False
    gap = abs(scores[flags].mean() - scores[~flags].mean()) / scores.std()
    return bool(gap > _LEAST_GAP and scipy.special.ndtr(-gap * np.sqrt(a * b / (a + b))) < tail)
