"""Tf-idf as ONNX operations.

ONNX's own lower case depends on the locale, and its tokenizers don't read words as Python does. So
a text is only split into characters, tables say what Python makes of each, and a term is counted as
a run of characters: a word is one with a space at each end.
"""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from onnx import TensorProto

from ruleout._export.graph import Graph, floats, ints
from ruleout._features.words import Tfidf, word_pattern

# The symbols for no character, and for one that neither Unicode nor any term knows.
_NOTHING, _UNKNOWN = 0, 1
_ZERO, _ONE, _LAST = ints(0), ints(1), ints([-1])


class Texts:
    """Reads the input (rows, columns) of strings. A character is a symbol: its place in a list."""

    def __init__(self, graph: Graph, given: str, blocks: Iterable[Tfidf]) -> None:
        self._graph, self._op = graph, graph.op
        used = {letter for block in blocks for term in block.terms for letter in term}
        letters = sorted(used.union(_assigned()))
        self._letters = ["", "\uffff", *letters]
        self._symbol = {letter: index for index, letter in enumerate(letters, 2)}
        self._table = cache(lambda test: [False, *map(bool, map(test, self._letters[1:]))])
        by_character = {"mark": 0, "mincharnum": 1, "pad_value": "none", "separators": [""]}
        split = self._op("Tokenizer", given, domain="com.microsoft", **by_character)
        graph.declare(split, TensorProto.STRING, 3)
        symbols = {one.encode(errors="surrogatepass"): n for one, n in self._symbol.items()}
        self._symbols = graph.look_up(split, {b"none": _NOTHING} | symbols, _UNKNOWN)

    def tfidf(self, block: Tfidf) -> str:
        """The block's features (n, terms)."""
        op, space = self._op, ints(self._symbol[" "])
        x = op("Gather", self._symbols, ints(block.column), axis=1)
        x = self._lower_rows(op("Slice", x, ints([0]), ints([block.characters]), _LAST))
        if block.analyzer == "word":
            terms, inside = [f" {term} " for term in block.terms], self._is(x, _starts_a_word)
            if block.marks:
                mark = self._is(x, _is_a_mark)
                others, places = self._pack(x, op("Not", mark))
                inside = self._is(op("GatherElements", others, places, axis=1), _starts_a_word)
        else:
            terms, inside = block.terms, self._is(x, _is_no_space)
        # Whatever stands between two words becomes one space.
        after = op("Slice", op("Pad", inside, ints([0, 1, 0, 0])), ints([0]), _LAST, _LAST)
        x, _ = self._pack(op("Where", inside, x, space), op("Or", inside, after))
        x = op("Slice", x, ints([1]), ints([sys.maxsize]), _LAST)
        counts = self._count_terms(op("Pad", x, ints([0, 1, 0, 0]), space), terms)
        damped = op("Relu", op("Add", op("Log", counts), floats(1)))
        return op("LpNormalization", op("Mul", damped, floats(block.idf)), axis=1)

    def _lower_rows(self, x: str) -> str:
        """As `str.lower`, with the blank symbol at both ends of each row."""
        op = self._op
        x = op("Pad", x, ints([0, 0, 0, 1]))
        # Σ becomes ς at the end of a word, and apostrophes and the like don't end one.
        others, places = self._pack(x, op("Not", self._is(x, _is_ignorable)))
        cased = op("Pad", self._is(others, _is_cased), ints([0, 1, 0, 1]))
        before, after = (
            op("GatherElements", cased, op("Add", places, ints(step)), axis=1) for step in (0, 2)
        )
        final = op("And", op("Equal", x, ints(self._symbol["Σ"])), before)
        x = op("Where", op("And", final, op("Not", after)), ints(self._symbol["ς"]), x)
        # İ becomes two characters.
        both = op("Unsqueeze", x, _LAST)
        both = op("Concat", *(self._lower(both, part) for part in (0, 1)), axis=2)
        both = op("Flatten", both)
        return op("Pad", self._pack(both, op("Greater", both, _ZERO))[0], ints([0, 0, 0, 1]))

    def _lower(self, x: str, part: int) -> str:
        changed = {
            index: self._symbol.get(letter.lower()[part : part + 1], _NOTHING)
            for index, letter in enumerate(self._letters)
            if letter.lower() != letter
        }
        lower = self._graph.look_up(x, changed, _NOTHING)
        return lower if part else self._op("Where", self._op("Greater", lower, _ZERO), lower, x)

    def _is(self, x: str, test: Callable[[str], Any]) -> str:
        """Whether each symbol's character passes."""
        return self._op("Gather", np.array(self._table(test)), x)

    def _pack(self, x: str, kept: str) -> tuple[str, str]:
        """Move the kept symbols to places 1, 2, …. Also give how many were kept up to each."""
        op = self._op
        kept = self._graph.cast(kept, TensorProto.INT64)
        places = op("CumSum", kept, _ONE)
        width = op("Add", op("ReduceMax", places, keepdims=0), ints([1]))
        blank = op("Expand", _ZERO, op("Concat", op("Shape", x, end=1), width, axis=0))
        packed = op("ScatterElements", blank, places, op("Mul", x, kept), axis=1, reduction="add")
        return packed, places

    def _count_terms(self, x: str, terms: list[str]) -> str:
        """How often each term is a run in each row."""
        order = sorted(range(len(terms)), key=lambda index: len(terms[index]))
        longest = max(2, len(terms[order[-1]]))
        sizes = np.bincount([len(term) for term in terms], minlength=longest + 1)
        return self._op(
            "TfIdfVectorizer",
            x,
            mode="TF",
            min_gram_length=2,
            max_gram_length=longest,
            max_skip_count=0,
            ngram_counts=np.cumsum(sizes * np.arange(longest + 1))[:-1].tolist(),
            ngram_indexes=order,
            pool_int64s=[self._symbol[letter] for index in order for letter in terms[index]],
        )


@cache
def _assigned() -> list[str]:
    letters = map(chr, range(sys.maxunicode + 1))
    return [one for one in letters if unicodedata.category(one) not in ("Cn", "Co", "Cs")]


_starts_a_word = re.compile(r"\w").match
_is_no_space = re.compile(r"\S").match


def _is_a_mark(letter: str) -> bool:
    """Whether it can continue a word, but not start one."""
    return not _starts_a_word(letter) and bool(re.fullmatch(word_pattern(), f"a{letter}"))


def _is_cased(letter: str) -> bool:
    return f"{letter}Σ".lower()[-1] == "ς"


def _is_ignorable(letter: str) -> bool:
    return f"a{letter}Σ".lower()[-1] == "ς" and not _is_cased(letter)
