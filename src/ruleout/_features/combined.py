"""Blocks that are made of other blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from ruleout._arrays import Floats
from ruleout._features.columns import Block, Columns, Matrix
from ruleout._io.model_records import stored

_SAMPLE = 8000
_GRID = 1e-4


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
