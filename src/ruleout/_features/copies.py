"""Find near-duplicate rows."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Array, Ints
from ruleout._features.columns import Columns
from ruleout._features.rows import Rows, spread_rows
from ruleout._features.words import word_pattern

_CLAUSE_END = re.compile(r"[.,!?;:\n]+(?:\s|$)|\n| [-–—]+ ")
_COURTESY = (
    r"hi|hello|hey|dear|greetings|(?:good )?(?:morning|afternoon|evening)|good day|there|team|"
    r"support|all|sirs?|madam|please|(?:many )?thanks|thank you|a lot|in advance|"
    r"(?:kind |best )?regards|cheers|sincerely|re|fwd?"
)
_COURTESIES = re.compile(rf"^(?:(?:{_COURTESY})(?: |$))+|(?: (?:{_COURTESY})){{1,6}}$")
_FEWEST_WORDS, _MOST_CHARACTERS = 4, 4000
# A clause in more than this share of the texts, and in this many, is boilerplate.
_BOILERPLATE_SHARE, _BOILERPLATE_COUNT = 0.05, 20
# Equal rows are copies if a row would have a twin by chance less often than this.
_TWINS_BY_CHANCE = 0.05


def likenesses(columns: Columns) -> Array:
    """A hash of each row, which its near-duplicates share.

    A text counts by its longest clause, without greetings and boilerplate, and a picture's file
    by its bytes.
    """
    texts = [_main_clauses(column) for column in columns.texts]
    digests = np.vectorize(cache(_digest), [object])
    images = [one if one.ndim > 1 else digests(one) for one in columns.images]
    return replace(columns, texts=texts, images=images).hashes()


def with_copies(rows: Rows, groups: Ints | None, among: Ints, most: int = 8192) -> Ints | None:
    """Merge the groups that share copies of a row. None if every row is alone.

    Only the rows `among` are compared, and at `most` so many are read at once.
    """
    if len(among) < 2 or _equal_by_chance(rows, among, most):
        return groups
    pieces = np.array_split(among, -(-len(among) // most))
    codes, distinct = pd.factorize(np.concatenate([likenesses(rows.take(some)) for some in pieces]))
    # A row that very many share, such as an empty text, is no one item.
    sizes = np.bincount(codes)[codes]
    common = sizes > max(_BOILERPLATE_SHARE * len(codes), _BOILERPLATE_COUNT)
    if (common | (sizes == 1)).all():
        return groups
    alone = len(distinct) + np.arange(len(rows))
    alone[among[~common]] = codes[~common]
    codes = pd.factorize(alone)[0]
    if groups is None:
        return codes
    from scipy.sparse.csgraph import connected_components

    n = int(codes.max()) + int(groups.max()) + 2
    links = sparse.coo_array((np.ones(len(codes)), (codes, n - 1 - groups)), shape=(n, n))
    return pd.factorize(connected_components(links, directed=False)[1][codes])[0]


def _equal_by_chance(rows: Rows, among: Ints, most: int) -> bool:
    """Whether the columns have so few values that different items are bound to be equal."""
    if rows.schema.form != "table" or {"text", "image"} & {*rows.schema.kinds.values()}:
        return False
    some = rows.take(among[spread_rows(len(among), min(most, 2000))])
    frame = pd.DataFrame(dict(enumerate([*some.numbers.T[:256], *some.categories])))
    distinct = frame.drop_duplicates()
    shares = [distinct[name].value_counts(normalize=True, dropna=False) for name in distinct]
    n = len(among) * len(distinct) / len(frame)
    return bool(n * np.prod([one @ one for one in shares]) > _TWINS_BY_CHANCE)


def _main_clauses(texts: Array) -> Array:
    codes, distinct = pd.factorize(texts, use_na_sentinel=False)
    split = [_clauses(text if isinstance(text, str) else "") for text in distinct]
    counts = Counter(clause for clauses in split for clause in set(clauses))
    most = max(_BOILERPLATE_SHARE * len(distinct), _BOILERPLATE_COUNT)

    def main_clause(clauses: list[str]) -> str:
        own = [clause for clause in clauses if counts[clause] <= most] or clauses
        longest = max(own, key=len, default="")
        enough = longest.count(" ") + 1 >= _FEWEST_WORDS and 3 * len(longest) >= sum(map(len, own))
        return longest if enough else " ".join(own)

    mains = [main_clause(clauses) or text for clauses, text in zip(split, distinct, strict=True)]
    return np.array(mains, dtype=object)[codes]


def _clauses(text: str) -> list[str]:
    parts = _CLAUSE_END.split(text[:_MOST_CHARACTERS].casefold())
    plain = (_COURTESIES.sub("", " ".join(re.findall(word_pattern(), part))) for part in parts)
    return [part for part in plain if part]


def _digest(path: object) -> object:
    """A file's hash. A path that can't be read stands for itself, and is refused later."""
    with suppress(OSError, ValueError):
        if Path(str(path)).is_file():
            with Path(str(path)).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return path
