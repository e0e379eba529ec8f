"""Losses for sets of any size: Feng et al. 2020, "Learning with Multiple Complementary Labels"."""

from functools import partial

from torch import Tensor

from ruleout.losses import _bases
from ruleout.losses._batch import Batch, log_left


def unbiased(z: Tensor, batch: Batch, *, base: _bases.Base = _bases.cce) -> Tensor:
    """Σ_{y∉Ȳ} L(y) − ((K−1−s)/s) Σ_{y∈Ȳ} L(y), for a base loss L."""
    weights = 1 - batch.mask * ((batch.n_classes - 1) / batch.sizes.clamp(min=1)).unsqueeze(-2)
    return batch.row_mean((base(z) * weights).sum(-2))


def cce(z: Tensor, batch: Batch) -> Tensor:
    """The unbiased risk of cross-entropy."""
    return unbiased(z, batch, base=_bases.cce)


def mae(z: Tensor, batch: Batch) -> Tensor:
    """The unbiased risk of the mean absolute error."""
    return unbiased(z, batch, base=_bases.mae)


def mse(z: Tensor, batch: Batch) -> Tensor:
    """The unbiased risk of the mean squared error."""
    return unbiased(z, batch, base=_bases.mse)


def gce(z: Tensor, batch: Batch, *, q: float = 0.7) -> Tensor:
    """The unbiased risk of generalised cross-entropy."""
    return unbiased(z, batch, base=partial(_bases.gce, q=q))


def phuber(z: Tensor, batch: Batch, *, tau: float = 10.0) -> Tensor:
    """The unbiased risk of partially Huberised cross-entropy."""
    return unbiased(z, batch, base=partial(_bases.phuber, tau=tau))


def exp(z: Tensor, batch: Batch) -> Tensor:
    """((2K−2)/s) exp(−S), where S is the probability left on the candidates."""
    ruled_out = (z.softmax(-2) * batch.mask).sum(-2)
    return batch.row_mean(_weight(batch) * (ruled_out - 1).exp())


def log(z: Tensor, batch: Batch) -> Tensor:
    """−((2K−2)/s) log S."""
    return batch.row_mean(-_weight(batch) * log_left(z, batch.mask))


def _weight(batch: Batch) -> Tensor:
    return (2 * batch.n_classes - 2) / batch.sizes.clamp(min=1)
