"""The one-label losses that both papers compare with."""

import math

import torch
from torch import Tensor

from ruleout.losses._batch import Batch, log_left, log_matrix, log_not


def pc(z: Tensor, batch: Batch) -> Tensor:
    """Pairwise comparison: (K−1) Σ_{j≠ȳ} σ(z_ȳ − z_j) − K(K−1)/2 + (K−1). Ishida et al. 2017."""
    k, slots = batch.n_classes, batch.slots()
    z_label = (z * slots).sum(-2, keepdim=True)
    pairs = (z_label - z).sigmoid().sum(-2) - 0.5
    values = (k - 1) * pairs - k * (k - 1) / 2 + (k - 1)
    return batch.per_label((values * slots.sum(-2)).sum(0))


def ova(z: Tensor, batch: Batch) -> Tensor:
    """One versus all: (1/(K−1)) Σ_{j≠ȳ} σ(−z_j) + σ(z_ȳ). Ishida et al. 2017."""
    below = (-z).sigmoid()
    others = below.sum(-2, keepdim=True) - below
    return batch.label_mean(others / (batch.n_classes - 1) + 1 - below)


def forward(z: Tensor, batch: Batch, *, Q: Tensor | None = None) -> Tensor:
    """Forward correction: −log (Qᵀp)_ȳ, with a uniform Q unless given. Yu et al. 2018."""
    if Q is None and batch.largest == 1:  # 1 − p_ȳ is then S, which costs half as much.
        return batch.row_mean(math.log(batch.n_classes - 1) - log_left(z, batch.mask))
    if Q is None:
        return batch.label_mean(math.log(batch.n_classes - 1) - log_not(z))
    slots = batch.slots()
    values = -(z.log_softmax(-2) + log_matrix(Q, z) @ slots).logsumexp(-2)
    return batch.per_label((values * slots.sum(-2)).sum(0))


def free(z: Tensor, batch: Batch, *, shares: Tensor | None = None) -> Tensor:
    """The assumption-free unbiased risk Σ_j r_j. Ishida et al. 2019."""
    return _class_risks(z, batch, shares)[0].sum(-1)


def nn(z: Tensor, batch: Batch, *, shares: Tensor | None = None) -> Tensor:
    """Non-negative correction: Σ_j max(r_j, 0). Ishida et al. 2019."""
    return _class_risks(z, batch, shares)[0].clamp(min=0).sum(-1)


def ga(z: Tensor, batch: Batch, *, shares: Tensor | None = None) -> Tensor:
    """Gradient ascent: Σ_j r_j while all r_j ≥ 0, else −Σ_j min(n_j r_j, 0). Ishida et al. 2019."""
    risks, counts = _class_risks(z, batch, shares)
    ascent = -(counts * risks).clamp(max=0).sum(-1)
    return torch.where((risks >= 0).all(-1), risks.sum(-1), ascent)


def _class_risks(z: Tensor, batch: Batch, shares: Tensor | None) -> tuple[Tensor, Tensor]:
    """r_j = Σ_k π̄_k m_kj − (K−1) π̄_j m_jj, and n_j, the batch's count of each label.

    π̄_k is the share of label k, and m_kj the mean of −log p_j over the rows with label k.
    """
    counts = batch.mask.sum(-1)
    shares = batch.shares if shares is None else shares.to(z)
    if shares is None:
        shares = counts / counts.sum(-1, keepdim=True).clamp(min=1)
    own = batch.mask * (shares / counts.clamp(min=1)).unsqueeze(-1)
    weights = (batch.n_classes - 1) * own - own.sum(-2, keepdim=True)
    return (z.log_softmax(-2) * weights).sum(-1), counts
