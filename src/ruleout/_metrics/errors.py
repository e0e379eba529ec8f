"""How far the labels that judge a model are themselves wrong.

A wrong label is taken for a guess: with the chance λ, a row's label is drawn with no regard to its
class. Guesses rule out even the surest predictions, which gives them away.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import scipy

from ruleout._arrays import Bools, Floats
from ruleout._labels.evidence import Evidence
from ruleout._labels.labellers import Labellers
from ruleout._labels.labels import Labels
from ruleout._labels.reliability import learn_labellers
from ruleout._labels.statements import Source
from ruleout._metrics.indicators import FALSE_ALARMS

_GUESSING = np.append(0, np.geomspace(0.002, 0.9, 60))
_SCALES = np.exp(np.linspace(-1.5, 2, 29))
# In nats of likelihood: the gain at which guesses are evident, and the loss that bounds them.
# True labels need more. Among them, a model's own rare, sure mistakes look the same.
_EVIDENT = {Source.COMPLEMENTARY: 2.0, Source.TRUE: 6.0}
_BOUND = 1.92
# Below this λ, the figure is left as it is. A few rows of any data set defy their class.
_LEAST = 0.03
# Past this part of a guesser's error rate, only drawn labels can still be corrected.
_OFTEN = 0.15
_MOST_CELLS, _MOST_ROWS = 2**21, 30_000
_RULE_NAME = re.compile(r"(?i)(^|[\W_])(rules?|lfs?|weak|heuristics?|regex|keywords?)(\d|[\W_]|$)")


@dataclass(frozen=True)
class Errors:
    """What a model's probabilities show of the labels.

    Attributes:
        guessing: For each source, λ: its estimate, its least and its most.
        rate: The share of the labels that is wrong; None where nothing is known.
        often: Whether those that weren't drawn are too often wrong to measure by.
        shunned: Whether the likely classes are ruled out less often than uniform selection allows.
        unlike: Whether the labelled rows differ from the others.
    """

    guessing: dict[Source, tuple[float, float, float]] = field(default_factory=dict)
    rate: float | None = None
    often: bool = False
    shunned: bool = False
    unlike: bool = False

    def by_row(self, y: Labels) -> Floats | None:
        """λ's estimate, least and most (n, 3); None where no label is in doubt."""
        said = y.statements
        if y.label_errors:
            each = np.log((y.label_errors / said.guess).clip(max=0.95)) * said.count
            logs = np.bincount(said.item, each, len(y))
            found = np.repeat(np.exp(logs)[:, None] * (logs < 0)[:, None], 3, axis=1)
        elif self.guessing and y.label_errors is None:
            found = np.array([self.guessing.get(source, (0, 0, 0)) for source in Source], float)
            found = found[y.union.source]
        else:
            return None
        found[said.item[said.trusted]] = 0
        return found if found.any() else None


def from_rules(y: Labels) -> Bools:
    """The statements of rules that aren't trusted. A rule of several classes goes by its name."""
    said = y.statements
    named = np.array([bool(_RULE_NAME.search(name)) for name in said.annotator.categories])
    return ((said.source == Source.VOTE) | named[said.annotator.codes]) & ~said.trusted


def label_errors(
    y: Labels, p: Floats, labellers: Labellers | None = None, most: int = _MOST_ROWS
) -> Errors:
    """The errors in labels that the probabilities (n, K) didn't see.

    `labellers` are those of these very labels, where a fit has learned them already. Wrong
    labels are looked for in at `most` so many rows.
    """
    rows = np.flatnonzero(y.labelled)
    rows = rows[:: len(rows) // min(_MOST_CELLS // len(y.classes), _MOST_ROWS) + 1]
    y, p = y[rows], np.pad(p[rows], [(0, 0), (0, len(y.classes) - p.shape[1])])
    y, z = y.where(~from_rules(y)), np.log(p + 1e-12, dtype=np.float32).T
    drawn = (y.is_from(Source.COMPLEMENTARY)) & (y.sizes > 0)
    shunned = _shuns_the_likely(y[drawn], p[drawn])
    if len(y) > most:
        y, z = y[:: len(y) // most + 1], z[:, :: len(y) // most + 1]
    said, fallible = y.statements, y.fallible()
    if not fallible.any():
        return Errors({}, y.label_errors, shunned=shunned)
    doubted = np.bincount(said.item, ~fallible, len(y)) == 0
    guessing, rates, counts = {}, [], []
    for source, evident in _EVIDENT.items():
        if (at := doubted & (y.union.source == source) & (y.sizes > 0)).any():
            value, highest, gain = _profile(z[:, at], np.asarray(y[at]).T)
            disputed = source == Source.TRUE and y.contradicted.any()
            if (gain < evident or value < _LEAST) and not disputed:
                value, highest = 0.0, highest * (source == Source.COMPLEMENTARY)
            guessing[source] = value, 0.0, highest
            rates.append(value * y.sizes[at].mean() / len(y.classes))
            counts.append(at.sum())
    rate = float(np.average(rates, weights=counts)) if rates else None
    often = guessing.get(Source.TRUE, [0])[0] > _OFTEN
    others = fallible & ~np.isin(said.source, [*_EVIDENT, Source.AUDIT])
    if others.any() or y.contradicted.any():
        labellers = labellers or learn_labellers(Evidence(y), y, np.arange(len(y)), z)
        if labellers.needed:
            rate = labellers.error_rate
            part = min(rate / float(said.guess.mean()), 0.9)
            often |= part > _OFTEN
            guessing |= dict.fromkeys([Source.ANSWER, Source.PARTIAL], (part, 0.0, 1.5 * part))
    return Errors(
        {key: (a, b, min(c, 0.9)) for key, (a, b, c) in guessing.items()}, rate, often, shunned
    )


def _profile(z: Floats, mask: Bools) -> tuple[float, float, float]:
    """The likeliest λ, its upper bound, and its gain in nats, each at the logits' best scale."""
    fits = np.full(len(_GUESSING), -np.inf)
    for scale in _SCALES:
        left = (scipy.special.softmax(np.float32(scale) * z, axis=0) * ~mask).sum(axis=0)
        ratios = (left / (~mask).mean(axis=0)).astype(np.float64) + 1e-9
        fits = np.maximum(fits, np.log(ratios + np.outer(_GUESSING, 1 - ratios)).sum(axis=1))
    best = int(fits.argmax())
    most = _GUESSING[np.flatnonzero(fits > fits[best] - _BOUND)[-1]]
    return float(_GUESSING[best]), float(most), float(fits[best] - fits[0])


def _shuns_the_likely(y: Labels, p: Floats) -> bool:
    """The rank test: a uniform label is among any m classes at least (m−1)/(K−1) of the time."""
    k, total = len(y.classes), int(y.sizes.sum())
    if k < 3 or not total:
        return False
    ranks = np.argsort(np.argsort(-p, axis=1), axis=1)[np.asarray(y)]
    tops = np.unique(np.clip([2, 3, k // 4, k // 2], 2, k - 1))
    tails = scipy.special.bdtr([(ranks < m).sum() for m in tops], total, (tops - 1) / (k - 1))
    return bool(tails.min() * len(tops) < 2 * FALSE_ALARMS)
