"""Build `Labels` from what users know."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Array, Floats, Ints
from ruleout._labels.classes import (
    Mentions,
    as_cells,
    class_array,
    matrix_mentions,
    mentions,
    refuse_rows,
    sorted_classes,
    warn_of_lookalikes,
)
from ruleout._labels.columns import (
    StatementColumn,
    annotator_names,
    as_candidates,
    as_complementary,
    by_class,
    from_ranked,
    from_scores,
    from_votes,
    headings,
    log_statements,
    with_negations,
    without_abstentions,
)
from ruleout._labels.labels import Labels, gather
from ruleout._labels.statements import Source
from ruleout._messages import check_count, check_lengths, shown
from ruleout.errors import InputError

ANSWERS: dict[str, bool | None] = {
    **dict.fromkeys(["yes", "y", "true", "1", "1.0", "accept"], True),
    **dict.fromkeys(["no", "n", "false", "0", "0.0", "reject"], False),
    **dict.fromkeys(["", "ignore", "skip"], None),
}


def labels(
    not_: Any = None,
    *,
    is_: Any = None,
    one_of: Any = None,
    suggested: Any = None,
    answer: Any = None,
    propensity: Any = None,
    classes: Iterable[Any] | None = None,
    by: Any = None,
    item: Any = None,
    n_items: int | None = None,
    votes: Any = None,
    counts: Any = None,
    rejected: Any = None,
    scores: Any = None,
    ranked: Any = None,
    abstain: Any = None,
    otherwise: Any = None,
) -> Labels:
    """Gather what is said of each row. Statements may contradict; `None` and NaN say nothing.

    Args:
        not_: A class or a collection of classes a row, which the row is not. Or a boolean n×K
            array, sparse matrix or DataFrame that is true where a class is ruled out. If any
            collection repeats a class, each entry counts as a separate draw.
        is_: The true class. `"!cat"` rules `"cat"` out, where that is a class and it isn't.
        one_of: Candidates, one of which is true, in the forms that `not_` takes.
        suggested: A class that was put to someone.
        answer: Their yes or no to `suggested`: a boolean, or a word such as "yes" or "reject".
        propensity: The chance with which `suggested` was picked, where that was partly random.
        classes: All classes, in the order to keep. By default, those that the labels name, sorted.
        by: Who or what made each entry's statements.
        item: The row of X that each entry is about, counted from 0. By default, its own.
        n_items: How many rows X has. By default, as many as reach the last `item`.
        votes: A matrix or DataFrame with a column for each person or rule. A cell holds a class,
            `"!class"` to rule one out, or a list of candidates. A gap or −1 abstains.
        counts: A matrix or DataFrame with a column for each class, holding its number of votes.
        rejected: Suggestions that were turned down: a class or a collection of classes.
        scores: Each model's name, with its scores: a matrix or DataFrame with a column for each
            class. A cell of `votes` may hold scores too, as a mapping from class to score.
        ranked: Each voter's name, with a list a row in which the likeliest class comes first.
        abstain: The vote that says nothing, or several, in place of −1.
        otherwise: The class that rows lean to when no rule fires on them.

    Returns:
        The `Labels`, which `fit` and the estimates take as `y`.

    Example:
        >>> import ruleout
        >>> y = ruleout.labels(suggested=["cat", "dog", "fox"], answer=["no", "yes", "no"])
        >>> y.sizes.tolist()
        [1, 2, 1]
    """
    if (suggested is None) != (answer is None):
        raise InputError("suggested and answer go together: pass both.")
    if propensity is not None and suggested is None:
        raise InputError("propensity is the chance of each suggestion: pass suggested and answer.")
    order = None if classes is None else class_array(classes)
    columns: list[StatementColumn] = []
    for values, name in ((not_, "not_"), (one_of, "one_of")):
        if values is not None:
            masked = mask_mentions(values, name, order)
            if masked and order is None:
                order = class_array(masked.names)
            cells = masked or mentions(values, name)
            partial = StatementColumn(cells, Source.PARTIAL, True)
            columns.append(partial if name == "one_of" else as_complementary(cells))
    if is_ is not None:
        usual = () if by is None else ("abstain",)  # In a log, −1 may well be a class.
        named = without_abstentions(mentions(is_, "is_"), order, abstain, usual)
        columns += _true_labels(named, order, by is not None)
    if suggested is not None:
        yeses, noes = _answered(mentions(suggested, "suggested").one_a_row(), answer)
        chances = None if propensity is None else _propensities(propensity, yeses.n_rows)
        columns.append(StatementColumn(yeses, Source.ANSWER, True, propensity=chances))
        columns.append(StatementColumn(noes, Source.ANSWER, False, propensity=chances))
    if rejected is not None:
        columns.append(StatementColumn(mentions(rejected, "rejected"), Source.ANSWER, False))
    if counts is not None:
        tally = by_class(counts, order, "counts")
        columns.append(StatementColumn(tally, Source.TRUE, True, is_vote=True))
        order = class_array(tally.names) if order is None else order
    if votes is not None:
        columns += from_votes(votes, order, abstain)
    if scores is not None:
        columns += from_scores(scores, order)
    if ranked is not None:
        columns += from_ranked(ranked)
    if not columns:
        raise InputError("No labels were given. Pass some, such as not_, is_, one_of or votes.")
    lengths = {column.mentions.argument: column.mentions.n_rows for column in columns}
    by = None if by is None else annotator_names(as_cells(by, "by"))
    item = None if item is None else np.asarray(as_cells(item, "item"))
    check_lengths(**lengths | {k: len(v) for k, v in (("by", by), ("item", item)) if v is not None})
    item, n_items = _items(item, n_items, columns[0].mentions.n_rows)

    if order is None:
        names = [name for column in columns for name in column.mentions.names]
        scored = [column.mentions for column in columns if column.source == Source.SCORE]
        for one in scored if any(isinstance(name, str) for name in names) else ():
            if one.argument != "ranked" and one.names == list(range(len(one.names) or 1)):
                raise InputError(
                    f"The columns of {one.argument} have no names, but other labels name classes. "
                    "Pass a DataFrame, or classes=[...] in the columns' order."
                )
        order = sorted_classes(names if otherwise is None else [*names, otherwise])
    if len(order) == 0:
        raise InputError("There is no usable label: every cell is blank. Label some rows.")
    if len(order) == 1:
        raise InputError(f"The labels name only one class, {shown(order[0])}. Pass classes=[...].")
    if classes is None:
        warn_of_lookalikes(order)
    return gather([log_statements(columns, order, item, by)], n_items, order, otherwise)


def as_labels(y: Any, classes: Array | None = None) -> Labels:
    """Any accepted form of `y` as `Labels`, over `classes` where they are given."""
    if y is None:  # scikit-learn looks for these words.
        raise InputError(
            "Give the labels too: the call requires y to be passed, but the target y is None."
        )
    if isinstance(y, Labels):
        same = classes is None or y.classes.tolist() == classes.tolist()
        return y if classes is None or same else y.with_classes(classes)
    return labels(not_=y, classes=classes)


def _true_labels(named: Mentions, classes: Array | None, voted: bool) -> list[StatementColumn]:
    """One class a row. "!cat" rules out "cat", where that is a class."""
    spelled = {str(name) for name in (named.names if classes is None else classes)}
    if any(name[1:] in spelled for name in map(str, named.names) if name[0] == "!"):
        (named,) = with_negations([named], classes)
    named.split()[0].one_a_row()
    return as_candidates(named, Source.TRUE, voted)


def _propensities(values: Any, n_rows: int) -> Floats:
    cells = pd.Series(as_cells(values, "propensity"), dtype=object)
    check_lengths(suggested=n_rows, propensity=len(cells))
    chances = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64)
    wrong = cells.notna().to_numpy() & ~((chances > 0) & (chances <= 1))
    refuse_rows("propensity", cells, wrong, "Give the suggestion's chance: above 0, at most 1.")
    return chances


def _items(item: Array | None, n_items: int | None, n_entries: int) -> tuple[Ints, int]:
    if n_items is not None:
        check_count("n_items", n_items, 1)
    rows = np.arange(n_entries) if item is None else item
    if rows.dtype.kind not in "iu" or rows.ndim != 1 or rows.min(initial=0) < 0:
        raise InputError(
            "item must hold rows of X, as whole numbers from 0. To turn IDs into those, use "
            "pandas.Index(ids_of_X).get_indexer(ids), and leave out the entries that get −1."
        )
    needed = int(rows.max(initial=0)) + bool(rows.size)
    if n_items is not None and n_items < needed:
        raise InputError(f"The labels reach row {needed - 1:,}, but n_items is {n_items:,}.")
    return rows.astype(np.int64), n_items or needed


def mask_mentions(values: Any, argument: str, classes: Array | None) -> Mentions | None:
    """The mentions in a matrix with a column a class; None if `values` is no such matrix."""
    if sparse.issparse(values):
        return matrix_mentions(values.astype(bool), argument, headings(values, classes))
    matrix = as_cells(values, argument)
    if isinstance(matrix, list):
        first = matrix[0] if matrix else None
        if not isinstance(first, list | tuple | np.ndarray):
            return None
        # Up to two of 0 and 1 could as well be classes. More would repeat one, so are a mask.
        flags = len(first) > 2 and all(cell in (0, 1) for cell in first)
        if not flags and np.array(first).dtype != bool:
            return None
        if len({np.size(row) for row in matrix}) > 1:
            raise InputError(f"The rows of the mask {argument} differ in length.")
        matrix = np.array(matrix)
    if matrix.ndim != 2 or matrix.shape[1] < 2:
        return None
    matrix = np.where(pd.isna(matrix), 0, matrix) if matrix.dtype.kind in "fO" else matrix
    if matrix.dtype != bool and not ((matrix == 0) | (matrix == 1)).all():
        return None
    return matrix_mentions(matrix.astype(bool, copy=False), argument, headings(values, classes))


def _answered(suggested: Mentions, answer: Any) -> tuple[Mentions, Mentions]:
    """The suggestions that got a yes, and those that got a no."""
    cells = as_cells(answer, "answer")
    check_lengths(suggested=suggested.n_rows, answer=len(cells))
    words = pd.Series(cells, dtype=object).map(str, na_action="ignore").fillna("")
    words = words.astype(str).str.strip().str.lower()
    refuse_rows("answer", cells, ~words.isin(ANSWERS).to_numpy(), "Write yes, no, or nothing.")
    meaning = words.map(ANSWERS).to_numpy()
    if orphans := np.setdiff1d(np.flatnonzero(pd.notna(meaning)), suggested.rows).tolist():
        raise InputError(f"Row {orphans[0]} has an answer but no suggested class.")

    meaning = meaning[suggested.rows]
    return suggested.only(np.equal(meaning, True)), suggested.only(np.equal(meaning, False))
