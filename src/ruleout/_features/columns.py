"""`Columns`: rows sorted by kind of column, and the blocks of features made from them."""

from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Array, Ints

Matrix: TypeAlias = Array | sparse.csr_array


class Block(Protocol):
    """Makes features from rows, with whatever it learned from the training rows."""

    def __call__(self, columns: "Columns") -> Matrix: ...


@dataclass
class Columns:
    """The columns of n rows.

    Attributes:
        numbers: (n, d), with NaN for a gap. A date is several of these.
        categories: A column each, whose levels are text.
        texts: A column of strings each.
        images: For each column, pixels (n, H, W, C) or paths (n,).
        wide: A sparse matrix with too many columns to make dense.
        encoder: Where to find the encoder, if not where the model says.
    """

    numbers: Array
    categories: list[pd.Categorical] = field(default_factory=list)
    texts: list[Array] = field(default_factory=list)
    images: list[Array] = field(default_factory=list)
    wide: sparse.csr_array | None = None
    device: str = "auto"
    verbose: bool = False
    encoder: str | None = None
    _cache: dict[int, tuple[Block, Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Ints | slice) -> "Columns":
        if isinstance(rows, np.ndarray) and np.array_equal(rows, np.arange(len(self))):
            return self
        return Columns(
            self.numbers[rows],
            [column[rows] for column in self.categories],
            [column[rows] for column in self.texts],
            [column[rows] for column in self.images],
            None if self.wide is None else self.wide[rows],
            self.device,
            self.verbose,
            self.encoder,
        )

    def with_features(self, rows: Ints) -> "Columns":
        """These sorted rows, with their cached features."""
        some = self[rows]
        if some is not self:
            some._cache = {key: (block, x[rows]) for key, (block, x) in self._cache.items()}
        return some

    def through(self, block: Block) -> Any:
        """The block's features of these rows. They are cached."""
        if id(block) not in self._cache:
            self.keep(block, block(self))
        return self._cache[id(block)][1]

    def keep(self, block: Block, features: Matrix) -> None:
        """Remember features that came out of fitting the block."""
        self._cache[id(block)] = block, features

    def hashes(self) -> Array:
        """A hash of each row, which is the same in every process."""
        total = np.zeros(len(self), dtype=np.uint64)
        arrays = [self.numbers, *(column for column in self.images if column.ndim > 1)]
        for array in arrays:
            flat = array.reshape(len(array), -1)
            some = np.unique(np.linspace(0, flat.shape[1], 256, endpoint=False).astype(int))
            for index in some if flat.shape[1] else ():
                values = np.nan_to_num(flat[:, index].astype(np.float32), nan=-1e-30) + 0
                total = total * np.uint64(1_000_003) + pd.util.hash_array(values)
        paths = [column for column in self.images if column.ndim == 1]
        for column in (*self.categories, *self.texts, *paths):
            words = np.array(column, dtype=object)
            words[pd.isna(words)] = ""
            total = total * np.uint64(1_000_003) + pd.util.hash_array(words)
        if self.wide is not None:
            sums = self.wide.astype(np.float64) @ np.sqrt(np.arange(2.0, self.wide.shape[1] + 2))
            total += pd.util.hash_array(sums)
        return total
