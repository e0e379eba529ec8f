"""Gao and Zhang 2021, "Discriminative Complementary-Label Learning with Weighted Loss"."""

from torch import Tensor

from ruleout.losses import _bases
from ruleout.losses._batch import Batch


def l_uw(z: Tensor, batch: Batch, *, base: _bases.Base = _bases.cce) -> Tensor:
    """Eq. 5: the base loss of ȳ with 1 − p as the logits; by default −log softmax(1 − p)_ȳ."""
    return batch.label_mean(base(1 - z.softmax(-2)))


def l_w(z: Tensor, batch: Batch, *, base: _bases.Base = _bases.cce, lam: float = 1.0) -> Tensor:
    """Eq. 14: (1 + λw) times `l-uw`, with w = (1 − p_ȳ)/(K−1). The gradient flows through w."""
    p_not = 1 - z.softmax(-2)
    return batch.label_mean((1 + lam / (batch.n_classes - 1) * p_not) * base(p_not))
