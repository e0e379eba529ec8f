"""Losses for one complementary label ȳ. A row with several counts once for each."""

import math

import torch
from torch import Tensor

from ruleout.losses import _bases
from ruleout.losses._batch import Batch, Option, log_candidate_mass, log_complement, log_matrix


def l_uw(z: Tensor, batch: Batch, *, base: _bases.Base = _bases.cce) -> Tensor:
    """The base loss of ȳ, with 1 − p as the logits. Gao and Zhang 2021, Eq. 5."""
    return batch.label_mean(base(1 - z.softmax(-2)))


def l_w(z: Tensor, batch: Batch, *, base: _bases.Base = _bases.cce, lam: float = 1.0) -> Tensor:
    """(1 + λw) times `l-uw`, with w = (1 − p_ȳ)/(K−1) not detached. Gao and Zhang 2021, Eq. 14."""
    p_not = 1 - z.softmax(-2)
    return batch.label_mean((1 + lam / (batch.n_classes - 1) * p_not) * base(p_not))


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


def forward(z: Tensor, batch: Batch, *, Q: Option = None) -> Tensor:
    """Forward correction: −log (Qᵀp)_ȳ, with a uniform Q unless given. Yu et al. 2018."""
    if Q is None and batch.largest == 1:  # 1 − p_ȳ is then S, which costs half as much.
        return batch.row_mean(math.log(batch.n_classes - 1) - log_candidate_mass(z, batch.mask))
    if Q is None:
        return batch.label_mean(math.log(batch.n_classes - 1) - log_complement(z))
    slots = batch.slots()
    values = -(z.log_softmax(-2) + log_matrix(Q, z) @ slots).logsumexp(-2)
    return batch.per_label((values * slots.sum(-2)).sum(0))


def free(z: Tensor, batch: Batch, *, shares: Option = None, Q_inverse: Option = None) -> Tensor:
    """The assumption-free unbiased risk Σ_j r_j. Ishida et al. 2019."""
    return _class_risks(z, batch, shares, Q_inverse)[0].sum(-1)


def nn(z: Tensor, batch: Batch, *, shares: Option = None, Q_inverse: Option = None) -> Tensor:
    """Non-negative correction: Σ_j max(r_j, 0). Ishida et al. 2019."""
    return _class_risks(z, batch, shares, Q_inverse)[0].clamp(min=0).sum(-1)


def ga(z: Tensor, batch: Batch, *, shares: Option = None, Q_inverse: Option = None) -> Tensor:
    """Gradient ascent: Σ_j r_j while all r_j ≥ 0, else −Σ_j min(n_j r_j, 0). Ishida et al. 2019."""
    risks, counts = _class_risks(z, batch, shares, Q_inverse)
    ascent = -(counts * risks).clamp(max=0).sum(-1)
    return torch.where((risks >= 0).all(-1), risks.sum(-1), ascent)


def _class_risks(
    z: Tensor, batch: Batch, shares: Option, Q_inverse: Option
) -> tuple[Tensor, Tensor]:
    """Each class's risk r_j = Σ_k π̄_k Q⁻¹[k, j] m_kj, and n_j, the batch's count of each label.

    π̄_k is the share of label k, and m_kj the mean of −log p_j over the rows with label k. A
    uniform Q has Q⁻¹[k, j] = 1 − (K−1)·[k = j].
    """
    counts = batch.mask.sum(-1)
    shares = batch.shares if shares is None else shares.to(z)
    if shares is None:
        shares = counts / counts.sum(-1, keepdim=True).clamp(min=1)
    label_weights = batch.mask * (shares / counts.clamp(min=1)).unsqueeze(-1)
    if Q_inverse is None:
        weights = (batch.n_classes - 1) * label_weights - label_weights.sum(-2, keepdim=True)
    else:
        weights = -Q_inverse.to(z).T @ label_weights
    return (z.log_softmax(-2) * weights).sum(-1), counts


def scl_nl(z: Tensor, batch: Batch) -> Tensor:
    """−log(1 − p_ȳ). Chou et al. 2020."""
    return batch.label_mean(-log_complement(z))


def scl_exp(z: Tensor, batch: Batch) -> Tensor:
    """exp(p_ȳ). Chou et al. 2020."""
    return batch.label_mean(z.softmax(-2).exp())


def op(z: Tensor, batch: Batch) -> Tensor:
    """Order-preserving: −log softmax(−z)_ȳ. Liu et al. 2023."""
    return batch.label_mean(-(-z).log_softmax(-2))


def cpe(z: Tensor, batch: Batch, *, Q: Option = None) -> Tensor:
    """Cross-entropy of the K outputs against ȳ. Lin and Lin 2023. Q serves `cpe_scores` alone."""
    return batch.label_mean(-z.log_softmax(-2))


def cpe_scores(z: Tensor, *, Q: Option = None) -> Tensor:
    """Minus the L1 distance from the outputs' softmax to each class's row of Q."""
    q = z.softmax(-2)
    if Q is None:
        gaps = (q - 1 / (z.shape[-2] - 1)).abs()
        return gaps - q - gaps.sum(-2, keepdim=True)
    return -torch.cdist(Q.to(z), q.transpose(-1, -2), p=1)


LOSSES = (l_uw, l_w, forward, pc, ova, free, nn, ga, scl_nl, scl_exp, op, cpe)
