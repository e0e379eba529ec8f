"""Sum up the training rows as the centres of clusters, none of which stands for a single row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._features.columns import Block, Columns, Matrix
from ruleout._features.combined import flat, leaves
from ruleout._features.embedded import Embedded
from ruleout._features.familiarity import (
    Familiar,
    Familiarity,
    Part,
    StrangestSide,
    placed,
    places,
    squares,
    strangeness,
)
from ruleout._features.images import Pixels
from ruleout._features.raw import Raw
from ruleout._features.rows import spread_rows
from ruleout._features.schema import Schema
from ruleout._features.tabular import DENSE_LEVELS, OneHot, Scaled, Wide, levels_of
from ruleout._features.values import DATE_PARTS
from ruleout._features.words import Tfidf
from ruleout._fit.choice import Choice
from ruleout._fit.job import Job
from ruleout._learners.predictors import Member

_MOST_ROWS, _MOST_COLUMNS, _MOST_CENTRES = 4000, 2048, 128
_FEWEST_LABELLED, _FEWEST_HELD_OUT = 200, 5
_HELD_OUT = 0.2
# A centre is the mean of at least so many rows, which lie this part of their reach apart or more.
_FEWEST_ROWS, _APART = 5, 0.03
_ROUNDS, _SKETCH, _MOST_AXES = 6, 24, 256


def learn_familiarity(job: Job, choice: Choice) -> Familiar | None:
    """None where too few rows differ."""
    rows = choice.rows if job.in_memory is None else job.in_memory
    at = np.flatnonzero(job.counts[rows])
    at = at if len(at) >= _FEWEST_LABELLED else np.arange(len(rows))
    if len(at) > (most := min(_MOST_ROWS, job.capacity)):
        at = np.sort(np.random.default_rng([job.options.seed, 7]).choice(at, most, replace=False))
    held = job.places(rows[at], 8) < _HELD_OUT
    if not _FEWEST_HELD_OUT <= held.sum() <= len(at) - _FEWEST_ROWS:
        return None
    columns = job.take(rows[at]) if job.in_memory is None else job.take(rows).with_features(at)
    order = np.random.default_rng([job.options.seed, 9]).permutation(np.flatnonzero(~held))
    sides = _sides(choice.members, columns, job.rows.schema)
    found = [one for parts in sides if (one := _summed_up(parts, columns, order, held))]
    if len(found) < 2:
        return found[0][0] if found else None
    highest = np.max([places(side.scores, scores) for side, scores in found], axis=0)
    return StrangestSide([side for side, _ in found], np.sort(highest))


def _summed_up(
    parts: list[Part], columns: Columns, order: Ints, held: Bools
) -> tuple[Familiarity, Floats] | None:
    """Clusters of the rows in `order`, and the scores of those `held` out."""
    x, rest = placed(parts, columns)
    order = order[_distinct(x[order])]
    if len(order) < _FEWEST_ROWS:
        return None
    # Among vectors of one length, a wide cluster is a vague one, and must not reach further.
    directions = any(isinstance(part.block, Embedded | Tfidf | Wide) for part in parts)
    axes = None
    if not (directions or sparse.issparse(x)) and x.shape[1] <= _MOST_AXES:
        units = np.concatenate([_units(part, columns) for part in parts])
        axes = (units[:, None] * _whitening(x[order] * units, rest[order])).astype(np.float32)
        x = x @ axes
    centres, radii, _ = _clusters(x[order], rest[order])
    shape = (centres, np.ones_like(radii), 1.0) if directions else (centres, radii, 0.5)
    scores = strangeness(x[np.flatnonzero(held)], rest[held], *shape)
    return Familiarity(parts, axes, *shape, np.sort(scores)), scores


def _sides(members: list[Member], columns: Columns, schema: Schema) -> list[list[Part]]:
    """The table, and each text or image by itself."""
    blocks = [leaf for member in members for leaf in leaves(member.view)]
    sides = [list(_table(blocks, columns)), *([one] for one in _others(blocks, columns))]
    found = [[Part(one, _varied(one, columns, schema)) for one in side] for side in sides]
    return [kept for side in found if (kept := [part for part in side if part.kept.size])]


def _varied(block: Block, columns: Columns, schema: Schema) -> Ints:
    """The block's columns that vary most."""
    x = flat(columns.through(block))
    x = x[spread_rows(x.shape[0], 1000)].astype(np.float64)
    kept = np.argsort(np.asarray(x.mean(axis=0) ** 2 - (x * x).mean(axis=0)), kind="stable")
    if isinstance(block, Scaled):  # New rows have later dates, and are no stranger for it.
        dates = _dates(schema)
        kept = kept[~np.append(dates, dates[block.gaps])[kept]]
    return np.sort(kept[:_MOST_COLUMNS])


def _table(blocks: list[Block], columns: Columns) -> Iterator[Block]:
    """The members' own blocks where they have them, as their features cost nothing more."""
    if columns.numbers.shape[1]:
        pixels = [one for one in blocks if isinstance(one, Pixels) and one.column is None]
        yield next(iter(pixels + _of(Scaled, blocks)), None) or Scaled.fit(columns)
    if columns.categories:
        own = next(iter(_of(OneHot, blocks)), None)
        yield own or OneHot(levels_of(columns, DENSE_LEVELS), dense=True)


def _others(blocks: list[Block], columns: Columns) -> Iterator[Block]:
    """For each text or image, its embedding, or else its terms or pixels."""
    embedded, terms = _of(Embedded, blocks), _of(Tfidf, blocks)
    if columns.wide is not None:
        yield next(iter(_of(Wide, blocks)), Wide(damped=False))
    for at in range(len(columns.texts)):
        # Runs of characters suit the short texts, whose words are read in pairs too.
        own = [one for one in terms if one.column == at]
        own.sort(key=lambda one: one.analyzer == "word" and one.sizes[1] > 1)
        yield from [*(one for one in embedded if one.column == at and not one.pixels), *own][:1]
    for at in range(len(columns.images)):
        own = [one for one in embedded if one.pixels] + _of(Pixels, blocks)
        yield from [*(one for one in own if one.column == at), *_of(Raw, blocks)][:1]


def _of(kind: type, blocks: list[Block]) -> list[Any]:
    return [block for block in blocks if isinstance(block, kind)]


def _dates(schema: Schema) -> Bools:
    """Which of a table's numbers are parts of dates."""
    dated = np.array(
        [kind == "date" for kind in schema.kinds.values() if kind in ("number", "date")]
    )
    return np.repeat(dated, np.where(dated, DATE_PARTS, 1))


def _distinct(x: Matrix) -> Bools:
    """The rows that no earlier one nearly equals. Distances are taken in a random projection."""
    if x.shape[1] > _SKETCH or sparse.issparse(x):
        x = x @ np.random.default_rng(0).standard_normal((x.shape[1], _SKETCH))
    x = (x - x.mean(axis=0)).astype(np.float32)
    lengths = squares(x)
    # The outermost twentieth gives the reach, even where most rows are copies of one.
    near, found = _APART**2 * np.sort(lengths)[-len(x) // 20 :].mean() + 1e-9, []
    for start in range(0, len(x), 256):
        end = start + 256
        apart = lengths[start:end, None] - 2 * x[start:end] @ x[:end].T + lengths[:end]
        found.append((apart <= near).argmax(axis=1) >= np.arange(start, start + len(apart)))
    return np.concatenate(found)


def _units(part: Part, columns: Columns) -> Floats:
    """Factors that undo the scaling where most numbers span one range, as grades and pixels do."""
    if not isinstance(block := part.block, Scaled) or block.knee.any():
        return np.ones(len(part.kept))
    low, high = np.fmin.reduce(columns.numbers), np.fmax.reduce(columns.numbers)
    shared = np.mean((low == np.fmin.reduce(low)) & (high == np.fmax.reduce(high))) >= 0.5
    units = block.scale / np.sqrt(np.mean(block.scale**2)) if shared else np.ones_like(block.scale)
    return np.append(units, np.ones(len(block.gaps)))[part.kept]


def _whitening(x: Array, rest: Floats) -> Floats:
    """Axes that shrink the directions in which rows vary within their clusters."""
    centres, _, own = _clusters(x, rest)
    within = x - centres[own]
    variances, axes = np.linalg.eigh(within.T @ within)
    return axes / np.sqrt(1 + variances.clip(0) / (variances.mean() + 1e-12))


def _clusters(x: Matrix, rest: Floats) -> tuple[Floats, Floats, Ints]:
    """Centres, radii and each row's cluster, by k-means on shuffled rows. Small ones dissolve."""
    n, x = x.shape[0], x.astype(np.float32)
    centres = _dense(x[: min(_MOST_CENTRES, n // _FEWEST_ROWS)])
    for done in range(1, _ROUNDS + _MOST_CENTRES):
        apart = squares(centres) - 2 * (x @ centres.T)
        own: Ints = np.unique(apart.argmin(axis=1), return_inverse=True)[1]
        sizes = np.bincount(own)
        shares = (1 / sizes[own]).astype(np.float32)
        centres = _dense(sparse.csr_array((shares, (own, np.arange(n)))) @ x)
        small = np.flatnonzero(sizes < _FEWEST_ROWS)
        if done >= _ROUNDS and not small.size:
            break
        if done >= _ROUNDS // 2:  # Half at a time, so that the others may take their rows.
            centres = np.delete(centres, small[np.argsort(sizes[small])[: -(-len(small) // 2)]], 0)
    scatter = (np.bincount(own, squares(x) + rest) - sizes * squares(centres)).clip(1e-9)
    # Three rows' worth of the usual scatter steadies the radius of a small cluster.
    usual = scatter.sum() / (n - len(sizes))
    return centres, np.sqrt((scatter + 3 * usual) / (sizes + 2)), own


def _dense(x: Any) -> Array:
    return np.asarray(x.toarray() if sparse.issparse(x) else x)
