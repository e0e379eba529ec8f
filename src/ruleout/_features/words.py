"""Texts as tf-idf of words and of runs of characters."""

import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ruleout._arrays import Array, Floats
from ruleout._features.columns import Columns
from ruleout._io.model_file import added_in, stored

_MOST_TERMS = {"word": 100_000, "char_wb": 30_000}
# Runs of characters help with short texts and cost much on long ones, so they see only the start.
_MOST_CHARACTERS = {"word": 50_000, "char_wb": 300}
_SHORT_TEXT = 300


@stored("tf-idf", added_in(3, marks=False))
@dataclass(frozen=True)
class Tfidf:
    """Sublinear tf-idf of one text column, each row of length 1.

    Without `marks`, as in older models, a vowel sign or another combining mark ends a word.
    """

    column: int
    analyzer: str
    sizes: list[int]
    characters: int
    terms: list[str]
    idf: Floats
    marks: bool = True

    @classmethod
    def fit(cls, columns: Columns, column: int, analyzer: str) -> "Tfidf":
        texts = columns.texts[column]
        short = np.mean([len(text) for text in texts]) <= _SHORT_TEXT
        sizes = [2, 4] if analyzer == "char_wb" else [1, 2 if short else 1]
        characters = _MOST_CHARACTERS[analyzer]
        counts, terms = _count(_counter(analyzer, sizes, None, marks=True), _cut(texts, characters))
        if not len(terms):
            return cls(column, analyzer, sizes, characters, [" "], np.ones(1, dtype=np.float32))
        rows = np.bincount(counts.indices, minlength=counts.shape[1])
        most = max(min(_MOST_TERMS[analyzer], np.count_nonzero(rows > 1)), min(len(rows), 5000))
        kept = np.sort(np.argsort(-rows, kind="stable")[:most])
        idf = (np.log((1 + len(texts)) / (1 + rows[kept])) + 1).astype(np.float32)
        block = cls(column, analyzer, sizes, characters, terms[kept].tolist(), idf)
        columns.keep(block, block._weighted(counts[:, kept]))
        return block

    def __call__(self, columns: Columns) -> sparse.csr_array:
        counts = self._fitted.transform(_cut(columns.texts[self.column], self.characters))
        return self._weighted(sparse.csr_array(counts))

    @cached_property
    def _fitted(self) -> Any:
        return _counter(self.analyzer, self.sizes, self.terms, self.marks)

    def _weighted(self, counts: sparse.csr_array) -> sparse.csr_array:
        from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        inplace_csr_row_normalize_l2(counts)
        return counts


def word_counts(texts: Array) -> tuple[sparse.csr_array, Array]:
    """How often each text holds each word, and the words. One such as "didn't" stays whole."""
    counter = _counter("word", [1, 1], None, marks=True)
    counter.token_pattern += r"(?:'\w{1,2}\b)?"
    return _count(counter, [t.replace("’", "'") for t in _cut(texts, _MOST_CHARACTERS["word"])])


def _count(counter: Any, texts: list[str]) -> tuple[sparse.csr_array, Array]:
    try:
        return sparse.csr_array(counter.fit_transform(texts)), counter.get_feature_names_out()
    except ValueError:  # No text holds a term.
        return sparse.csr_array((len(texts), 0)), np.empty(0, dtype=object)


@cache
def word_pattern() -> str:
    """A word with its combining marks and joiners, which `\\w` doesn't match."""
    marks = [one for one in map(chr, range(0x1F000)) if unicodedata.category(one)[0] == "M"]
    # Those past 0xFFFF are looked up one by one, so only where there is such a character.
    common, rare = ("".join(one for one in marks if (one > "\uffff") == far) for far in (0, 1))
    return rf"\w(?:[\w{common}\u200c\u200d]+|(?=[^\0-\uffff])[{rare}])*"


def _counter(analyzer: str, sizes: list[int], terms: list[str] | None, marks: bool) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer  # Slow, and only texts need it.

    pattern = {"token_pattern": word_pattern() if marks else r"\w+"} if analyzer == "word" else {}
    return CountVectorizer(
        analyzer=analyzer, ngram_range=tuple(sizes), vocabulary=terms, dtype=np.float32, **pattern
    )


def _cut(texts: Array, characters: int) -> list[str]:
    return [text[:characters] for text in texts]
