"""Hide true labels behind ruled-out ones."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from ruleout._arrays import Floats, Ints
from ruleout._labels.classes import class_array, mentions, sorted_classes
from ruleout._labels.labels import Labels, labels_from_pairs
from ruleout._labels.selection import GAO_SHARES, checked_matrix, selection_matrix
from ruleout._labels.statements import Source
from ruleout._messages import check_choice, check_count, check_number
from ruleout.errors import InputError

PROCESSES = ("uniform", "propose", "propose-no", *GAO_SHARES)


def simulate(
    truth: Any,
    size: int | str = 1,
    selection: Any = "uniform",
    random_state: int | np.random.RandomState | None = 0,
    *,
    classes: Iterable[Any] | None = None,
) -> Labels:
    """Draw ruled-out labels for rows whose true classes are known.

    Args:
        truth: One class a row. A row with a gap gets no label.
        size: Labels a row, or "random" for Feng et al.'s P(s) = C(K, s) / (2^K − 2).
        selection: "uniform" draws evenly among the wrong classes. "propose" draws any `size`
            classes and asks whether the true one is among them: a no rules them out, and a yes
            rules out the others. "propose-no" leaves the yeses unlabelled. "set1", "set2" and
            "set3" are Gao and Zhang's biased matrices. A K×K matrix gives Q[y, j], the chance of
            "not j" for class y; its draws are independent, so repeats make a set smaller.
        random_state: The seed; None gives new labels each time.
        classes: All classes, where `truth` doesn't hold them all.

    Returns:
        `Labels` that never rule out a row's true class, unless Q has a diagonal.

    Example:
        >>> import ruleout
        >>> ruleout.simulate(["cat", "dog", "fox"], size=2).mask.astype(int).tolist()
        [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
    """
    known = mentions(truth, "truth").one_a_row()
    names = sorted_classes(known.names) if classes is None else class_array(classes)
    if len(names) < 2:
        raise InputError(f"The truth has {len(names)} class(es), and ruling out needs two or more.")
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31))
    if random_state is not None:
        check_count("The seed", random_state, 0)
    true = known.columns(names)
    # A stream of our own: the truth may itself have been drawn with this very seed.
    rng = np.random.default_rng(None if random_state is None else [random_state, 0x6E6F74])
    sizes = draw_sizes(size, len(true), len(names), rng)
    if isinstance(selection, str):
        check_choice("selection", selection, PROCESSES)
        if selection in GAO_SHARES:
            selection = selection_matrix(selection, len(names), random_state)
    if not isinstance(selection, str):
        rows, columns = _draw_by_q(true, sizes, checked_matrix(selection, names), rng)
    else:
        if selection != "uniform":
            # Given the answer, the set that it rules out is uniform among the wrong classes.
            yes = rng.random(len(true)) < sizes / len(names)
            sizes = np.where(yes, len(names) - sizes if selection == "propose" else 0, sizes)
        rows, columns = _draw_uniform(true, sizes, len(names), rng)
    return labels_from_pairs(
        known.rows[rows], columns, known.n_rows, names, Source.COMPLEMENTARY, candidates=False
    )


def draw_sizes(size: int | str, n: int, k: int, rng: np.random.Generator) -> Ints:
    if size == "random":
        sizes = np.zeros(n, dtype=np.int64)
        while (again := (sizes == 0) | (sizes == k)).any():
            sizes[again] = rng.binomial(k, 0.5, again.sum())
        return sizes
    wanted = f"'random' or a whole number from 1 to {k - 1}, one less than the classes"
    check_number("The size", size, wanted, lambda s: isinstance(s, Integral) and 1 <= int(s) < k)
    return np.full(n, size)


def _draw_uniform(true: Ints, sizes: Ints, k: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Row and class of each label, for sets that are uniform among a row's wrong classes."""
    wrong = k - 1
    if sizes.max(initial=0) <= 1:
        rows = np.flatnonzero(sizes)
        picks = rng.integers(wrong, size=len(rows))
    else:
        step = max(1, 2**22 // wrong)
        blocks = [
            sparse.csr_array(rng.permuted(np.arange(wrong) < some[:, None], axis=1))
            for some in np.split(sizes, range(step, len(sizes), step))
        ]
        rows, picks = sparse.vstack(blocks).nonzero()
    return rows, picks + (picks >= true[rows])


def _draw_by_q(true: Ints, sizes: Ints, q: Floats, rng: np.random.Generator) -> tuple[Ints, Ints]:
    rows = np.repeat(np.arange(len(true)), sizes)
    columns = np.empty_like(rows)
    for name in np.unique(true):
        own = np.flatnonzero(true[rows] == name)
        columns[own] = rng.choice(len(q), size=len(own), p=q[name])
    return rows, columns
