"""Learn what familiar rows look like: k-means centres, none of which stands for a single row."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._features.columns import Block, Columns, Matrix, flat, leaves
from ruleout._features.embedded import Embedded
from ruleout._features.familiarity import (
    Clusters,
    Familiarity,
    HighestRank,
    Part,
    join_parts,
    rank_among,
    score_rows,
    squared_norms,
)
from ruleout._features.images import Pixels
from ruleout._features.schema import DATE_PARTS, Schema
from ruleout._features.tabular import DENSE_LEVELS, OneHot, Raw, Scaled, Wide, levels_of
from ruleout._features.words import Tfidf
from ruleout._learners.predictors import Member
from ruleout._learners.protocol import shuffled_units

_MOST_ROWS, _MOST_COLUMNS, _MOST_CENTRES, _MOST_AXES = 4000, 2048, 128, 256
_FEWEST_LABELLED, _HELD_OUT = 200, 0.2
# A centre is the mean of so many rows or more, which lie this share of the data's radius apart.
_FEWEST_ROWS, _APART = 5, 0.03


def pick_familiar_rows(labelled: Bools, capacity: int, seed: int) -> Ints:
    """Sorted positions of the rows to learn from: labelled ones, unless those are few."""
    rows = np.flatnonzero(labelled | (labelled.sum() < _FEWEST_LABELLED))
    return np.sort(np.random.default_rng([seed, 7]).permutation(rows)[: min(_MOST_ROWS, capacity)])


def learn_familiarity(
    members: list[Member], columns: Columns, groups: Array | None, schema: Schema, seed: int
) -> Familiarity | None:
    """Cluster most of the rows and score the others. None where too few rows differ."""
    held_out = shuffled_units(len(columns), groups, [seed, 8]) < _HELD_OUT
    if min(held_out.sum(), (~held_out).sum()) < _FEWEST_ROWS:
        return None
    sides, ranks = [], []
    for blocks in _pick_blocks(members, columns):
        parts = [Part(block, _pick_columns(block, columns, schema)) for block in blocks]
        parts = [part for part in parts if part.kept.size]
        if parts and (side := _fit_side(parts, columns, held_out, seed)):
            sides.append(replace(side, scores=np.sort(side.scores)))
            ranks.append(rank_among(sides[-1].scores, side.scores))
    if len(sides) > 1:
        return HighestRank(sides, np.sort(np.max(ranks, axis=0)))
    return sides[0] if sides else None


def _pick_blocks(members: list[Member], columns: Columns) -> list[list[Block]]:
    """The blocks of each side: the table, and each text or picture by itself."""
    blocks = [leaf for member in members for leaf in leaves(member.view)]

    def find(kind: type, column: int | None = None) -> list[Any]:
        return [b for b in blocks if isinstance(b, kind) and getattr(b, "column", None) == column]

    table = []
    if columns.numbers.shape[1]:
        table += find(Pixels)[:1] or [_scale_numbers(columns)]
    if columns.categories:
        table.append(OneHot(levels_of(columns, DENSE_LEVELS), dense=True))
    if columns.wide is not None:
        table += find(Wide)[:1] or [Wide(damped=False)]
    sides = [table]
    for column in range(len(columns.texts)):
        # Runs of characters suit the short texts, whose words are read in pairs too.
        terms = sorted(find(Tfidf, column), key=lambda b: b.analyzer == "word" and b.sizes[1] > 1)
        # A tuned encoder draws any text towards some class, so the frozen one is used.
        read = [replace(b, tuned=None) if b.tuned else b for b in find(Embedded, column)]
        sides.append([*(b for b in read if not b.pixels), *terms][:1])
    for column in range(len(columns.images)):
        embedded = [b for b in find(Embedded, column) if b.pixels]
        sides.append([*embedded, *find(Pixels, column), *find(Raw)][:1])
    return sides


def _scale_numbers(columns: Columns) -> Scaled:
    """Where most columns span one range, as grades and pixels do, all get one scale."""
    block = Scaled.fit(columns)
    low, high = np.fmin.reduce(columns.numbers), np.fmax.reduce(columns.numbers)
    span_all = (low == np.fmin.reduce(low)) & (high == np.fmax.reduce(high))
    if block.knee.any() or span_all.mean() < 0.5:
        return block
    return replace(block, scale=np.full_like(block.scale, np.sqrt(np.mean(block.scale**2))))


def _pick_columns(block: Block, columns: Columns, schema: Schema) -> Ints:
    """The block's columns that vary most. Dates are left out: new rows always have later ones."""
    x = flat(columns.through(block))[:: len(columns) // 1000 + 1].astype(np.float64)
    kept = np.argsort(np.asarray(x.mean(axis=0) ** 2 - (x * x).mean(axis=0)), kind="stable")
    if isinstance(block, Scaled):
        dates = np.array([k == "date" for k in schema.kinds.values() if k in ("number", "date")])
        dates = np.repeat(dates, np.where(dates, DATE_PARTS, 1))
        kept = kept[~np.append(dates, dates[block.gaps])[kept]]
    return np.sort(kept[:_MOST_COLUMNS])


def _fit_side(parts: list[Part], columns: Columns, held_out: Bools, seed: int) -> Clusters | None:
    """Clusters of the training rows, with the scores of the held-out ones in their order."""
    x, residual = join_parts(parts, columns)
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    train = train[~_find_near_copies(x[train])]
    if len(train) < _FEWEST_ROWS:
        return None
    by_direction = isinstance(parts[0].block, Embedded | Tfidf | Wide)
    centres, cluster = _kmeans(x[train], seed)
    axes = None
    if not by_direction and x.shape[1] <= _MOST_AXES:
        # Shrink the directions in which rows vary within their clusters.
        within = x[train] - centres[cluster]
        variances, axes = np.linalg.eigh(within.T @ within)
        x = x @ (axes := axes / np.sqrt(1 + variances.clip(0) / (variances.mean() + 1e-12)))
        centres, cluster = _kmeans(x[train], seed)
    sizes = np.bincount(cluster)
    scatter = np.bincount(cluster, (squared_norms(x) + residual)[train])
    scatter = (scatter - sizes * squared_norms(centres)).clip(1e-9)
    # Three rows' worth of the mean scatter steadies the radius of a small cluster.
    radii = np.sqrt((scatter + 3 * scatter.sum() / (sizes - 1).sum()) / (sizes + 2))
    # Among vectors of one length, a wide cluster is a vague one, and must not reach further.
    shape = (centres, np.ones_like(radii), 1.0) if by_direction else (centres, radii, 0.5)
    return Clusters(parts, axes, *shape, score_rows(x[test], residual[test], *shape))


def _find_near_copies(x: Matrix) -> Bools:
    """Whether an earlier row nearly equals each row, in a random projection."""
    x = x @ np.random.default_rng(0).standard_normal((x.shape[1], 24))
    x = (x - x.mean(axis=0)).astype(np.float32)
    norms = squared_norms(x)
    # The outermost twentieth gives the radius, even where most rows are copies of one.
    near = _APART**2 * np.sort(norms)[-len(x) // 20 :].mean() + 1e-9
    return np.tril(2 * x @ x.T - norms >= norms[:, None] - near, -1).any(axis=1)


def _kmeans(x: Any, seed: int) -> tuple[Floats, Ints]:
    """The centres, and each row's cluster. Clusters of too few rows dissolve, smallest first."""
    from sklearn.cluster import KMeans

    x = (x.toarray() if sparse.issparse(x) else x).astype(np.float32)
    count = min(_MOST_CENTRES, len(x) // _FEWEST_ROWS)
    kmeans = KMeans(count, init="random", n_init=1, max_iter=6, random_state=seed % 2**32)
    distances = kmeans.fit_transform(x)
    while True:
        cluster = distances.argmin(axis=1)
        sizes = np.bincount(cluster, minlength=distances.shape[1])
        if sizes.min() >= _FEWEST_ROWS:
            return np.stack([x[cluster == one].mean(axis=0) for one in range(len(sizes))]), cluster
        distances = np.delete(distances, sizes.argmin(), axis=1)
