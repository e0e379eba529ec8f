"""Extend a fitted view with later rows' levels, words and scales, for `partial_fit`."""

from dataclasses import dataclass, replace

import numpy as np

from ruleout._arrays import Floats, Ints
from ruleout._features.columns import Block, Columns, Joined, Reduced, flat
from ruleout._features.tabular import ALL_LEVELS, DENSE_LEVELS, OneHot, Scaled
from ruleout._features.words import Tfidf
from ruleout._messages import warn

_MOST_TERMS = 100_000
_SETTLED_ROWS = 1000
_FEWEST_AXES = 50
# A weight that was learned on a scale far too narrow is worth little on the real one.
_MOST_STRETCH = 2.0


@dataclass(frozen=True)
class Grown:
    """A view whose feature i stands in for the old `source[i]`, or for none where that is −1.

    The old one is the new one × `factor[i]` + `shift[i]`.
    """

    view: Block
    source: Ints
    factor: Floats
    shift: Floats

    @classmethod
    def of(cls, view: Block, source: Ints) -> "Grown":
        """For a view that rescales no feature."""
        return cls(view, source, np.ones(len(source)), np.zeros(len(source)))


def grow_view(view: Block, columns: Columns, seen: int) -> Grown:
    """Extend the view with these rows. `seen` counts all rows so far, with these."""
    if isinstance(view, Joined):
        return _joined(view, [grow_view(block, columns, seen) for block in view.blocks])
    if isinstance(view, OneHot):
        return _levels(view, columns)
    if isinstance(view, Tfidf):
        return _terms(view, columns, seen)
    if isinstance(view, Scaled) and seen - len(columns) < _SETTLED_ROWS:
        return _scales(view, columns, len(columns) / seen)
    if isinstance(view, Reduced) and view.axes.shape[1] < min(_FEWEST_AXES, len(view.axes)):
        warn(
            f"The first fit had so few rows that this model sees only {view.axes.shape[1]} "
            "directions of its features, for good. Start with a few hundred rows."
        )
    return Grown.of(view, np.arange(flat(columns.through(view)).shape[1]))


def _joined(view: Joined, parts: list[Grown]) -> Grown:
    starts = np.cumsum([0, *((part.source >= 0).sum() for part in parts)])
    sources = [
        np.where(part.source < 0, -1, part.source + start)
        for part, start in zip(parts, starts, strict=False)
    ]
    return Grown(
        replace(view, blocks=[part.view for part in parts]),
        np.concatenate(sources),
        np.concatenate([part.factor for part in parts]),
        np.concatenate([part.shift * w for part, w in zip(parts, view.weights, strict=True)]),
    )


def _levels(view: OneHot, columns: Columns) -> Grown:
    most = DENSE_LEVELS if view.dense else ALL_LEVELS
    levels, source, start = [], [], 0
    for old, column, codes in zip(
        view.levels, columns.categories, view.codes(columns), strict=True
    ):
        new = column[codes < 0].unique().tolist()[: max(0, most - len(old))]
        levels.append([*old, *new])
        source += [*range(start, start + len(old)), *[-1] * len(new), start + len(old)]
        start += len(old) + 1
    return Grown.of(replace(view, levels=levels) if -1 in source else view, np.array(source))


def _terms(view: Tfidf, columns: Columns, seen: int) -> Grown:
    fresh, known = Tfidf.fit(columns, view.column, view.analyzer), set(view.terms)
    new = [index for index, term in enumerate(fresh.terms) if term not in known]
    new = new[: max(0, _MOST_TERMS - len(known))]
    source = np.append(np.arange(len(view.terms)), np.full(len(new), -1))
    if new:  # No earlier row had these, which makes them rarer than they are here.
        idf = np.append(view.idf, fresh.idf[new] + np.log((1 + seen) / (1 + len(columns))))
        terms = [*view.terms, *(fresh.terms[index] for index in new)]
        view = replace(view, terms=terms, idf=idf.astype(np.float32))
    return Grown.of(view, source)


def _scales(view: Scaled, columns: Columns, share: float) -> Grown:
    new = view.pooled(columns, share)
    factor, width = new.scale / view.scale, len(view.mean)
    kept = np.minimum(1, _MOST_STRETCH / factor)
    flags = np.arange(width, width + len(new.gaps))
    flags[len(view.gaps) :] = -1
    return Grown(
        new,
        np.append(np.arange(width), flags),
        np.append(factor * kept, np.ones(len(flags))),
        np.append((new.mean - view.mean) / view.scale * kept, np.zeros(len(flags))),
    )
