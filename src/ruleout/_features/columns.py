"""`Columns`: rows sorted by kind of column; and blocks, which make features of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from ruleout._arrays import Array, Floats, Ints
from ruleout._io.model_file import stored

Matrix: TypeAlias = Array | sparse.csr_array
_SAMPLE = 8000
_GRID = 1e-4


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
        kinds = ("categories", "texts", "images")
        lists: dict[str, Any] = {kind: [one[rows] for one in getattr(self, kind)] for kind in kinds}
        wide = None if self.wide is None else self.wide[rows]
        return replace(self, numbers=self.numbers[rows], wide=wide, _cache={}, **lists)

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
                if flat.dtype in ("i8", "u8"):  # IDs that no float holds count by every digit.
                    total += np.where(abs(flat[:, index]) > 2**53, flat[:, index], 0).astype("u8")
        paths = [column for column in self.images if column.ndim == 1]
        for column in (*self.categories, *self.texts, *paths):
            words = np.array(column, dtype=object)
            words[pd.isna(words)] = ""
            total = total * np.uint64(1_000_003) + pd.util.hash_array(words)
        if self.wide is not None:
            sums = self.wide.astype(np.float64) @ np.sqrt(np.arange(2.0, self.wide.shape[1] + 2))
            total += pd.util.hash_array(sums)
        return total


def flat(x: Matrix) -> Matrix:
    """A 2-D matrix. Images keep their channels last, as they lie in memory."""
    return x if x.ndim == 2 else x.transpose(0, 2, 3, 1).reshape(x.shape[0], -1)


def sample(x: Matrix) -> Matrix:
    """A random sample of the rows, the same each time."""
    if x.shape[0] <= _SAMPLE:
        return x
    return x[np.sort(np.random.default_rng(0).choice(x.shape[0], _SAMPLE, replace=False))]


def spread(x: Matrix) -> float:
    """The root mean squared distance of the rows from their mean; 1 where they are all alike."""
    x = sample(flat(x)).astype(np.float64)
    variance = float((x * x).sum() / x.shape[0] - (x.mean(axis=0) ** 2).sum())
    return variance**0.5 if variance > 1e-12 else 1.0


def principal_axes(x: Matrix, count: int) -> tuple[Floats, Floats]:
    """The leading axes (d, count), and where the rows' mean lies along them."""
    x = sample(x)
    count = min(count, *x.shape)
    # Subspace iteration: the exact decomposition of a wide matrix would cost far more.
    mean = np.asarray(x.mean(axis=0), dtype=np.float32)
    rng = np.random.default_rng(0)
    axes = rng.standard_normal((x.shape[1], min(count + 20, *x.shape)), dtype=np.float32)
    for _ in range(3):
        left = linalg.qr(x @ axes - mean @ axes, mode="economic", check_finite=False)[0]
        axes = x.T @ left - np.outer(mean, left.sum(axis=0))
    axes = linalg.svd(axes, full_matrices=False, check_finite=False)[0][:, :count]
    return np.ascontiguousarray(axes), mean @ axes


@stored("joined")
@dataclass(frozen=True)
class Joined:
    """Blocks side by side, each times its weight. The result is sparse if any of them is."""

    blocks: list[Block]
    weights: list[float]

    def __call__(self, columns: Columns) -> Matrix:
        pairs = zip(self.blocks, self.weights, strict=True)
        pieces = [flat(columns.through(block)) * weight for block, weight in pairs]
        if any(map(sparse.issparse, pieces)):
            return sparse.hstack([sparse.csr_array(piece) for piece in pieces], format="csr")
        return np.hstack(pieces) if len(pieces) > 1 else pieces[0]


@stored("reduced")
@dataclass(frozen=True)
class Reduced:
    """A block's leading principal components."""

    block: Block
    axes: Floats
    shift: Floats

    @classmethod
    def fit(cls, columns: Columns, block: Block, count: int) -> "Reduced":
        return cls(block, *principal_axes(flat(columns.through(block)), count))

    def on_a_grid(self, columns: Columns) -> "Reduced":
        """Round the training rows' features, so that trees don't split on rounding errors.

        Such splits would predict otherwise in ONNX. The mean moves off 0, where LightGBM always
        splits.
        """
        x = columns.through(self)
        step = _GRID * float(np.abs(x + self.shift).max()) or 1.0
        moved = replace(self, shift=self.shift - step / 2)
        columns.keep(moved, (np.round(x / step) + 0.5) * step)
        return moved

    def __call__(self, columns: Columns) -> Floats:
        return flat(columns.through(self.block)) @ self.axes - self.shift


def parts(block: Block) -> list[Block]:
    """The blocks that a block is made of."""
    if isinstance(block, Joined):
        return block.blocks
    return [block.block] if isinstance(block, Reduced) else []


def leaves(block: Block) -> Iterator[Block]:
    """The blocks inside it that read the columns themselves."""
    if not parts(block):
        yield block
    for part in parts(block):
        yield from leaves(part)
