"""Losses for a set Ȳ of s complementary labels, or for the partial label that it leaves."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ruleout.losses import _bases
from ruleout.losses._batch import (
    LOG_ZERO,
    Batch,
    Option,
    log_candidate_mass,
    log_complement,
    log_matrix,
    on_candidates,
)


def likelihood(z: Tensor, batch: Batch, *, Q: Option = None) -> Tensor:
    """−log S; with a selection matrix, −log Σ_y p_y Π_{j∈Ȳ} Q[y, j].

    Above two classes, a row that leaves one candidate is a true label, to which Q doesn't apply.
    """
    if Q is None:
        return batch.row_mean(-log_candidate_mass(z, batch.mask))
    evidence = log_matrix(Q, z) @ batch.mask
    if batch.n_classes > 2:
        true = (batch.sizes == batch.n_classes - 1).unsqueeze(-2)
        evidence = torch.where(true, batch.mask * LOG_ZERO, evidence)
    return batch.row_mean(-(z.log_softmax(-2) + evidence).logsumexp(-2))


def unbiased(z: Tensor, batch: Batch, *, base: _bases.Base = _bases.cce) -> Tensor:
    """Σ_{y∉Ȳ} L(y) − ((K−1−s)/s) Σ_{y∈Ȳ} L(y), for a base loss L. Feng et al. 2020."""
    weights = 1 - batch.mask * ((batch.n_classes - 1) / batch.sizes.clamp(min=1)).unsqueeze(-2)
    return batch.row_mean((base(z) * weights).sum(-2))


def exp(z: Tensor, batch: Batch) -> Tensor:
    """((2K−2)/s) exp(−S), where S is the probability left on the candidates. Feng et al. 2020."""
    ruled_out = (z.softmax(-2) * batch.mask).sum(-2)
    return batch.row_mean(_size_weight(batch) * (ruled_out - 1).exp())


def log(z: Tensor, batch: Batch) -> Tensor:
    """−((2K−2)/s) log S. Feng et al. 2020."""
    return batch.row_mean(-_size_weight(batch) * log_candidate_mass(z, batch.mask))


def _size_weight(batch: Batch) -> Tensor:
    return (2 * batch.n_classes - 2) / batch.sizes.clamp(min=1)


def clpl(z: Tensor, batch: Batch) -> Tensor:
    """ψ(the candidates' mean z) + Σ_{j∈Ȳ} ψ(−z_j), with ψ(t) = max(0, 1 − t)². Cour et al. 2011."""
    candidate_mean = (z * (1 - batch.mask)).sum(-2) / (batch.n_classes - batch.sizes)
    ruled_out = ((1 + z).relu().square() * batch.mask).sum(-2)
    return batch.row_mean((1 - candidate_mean).relu().square() + ruled_out)


def scarce(z: Tensor, batch: Batch, *, priors: Option = None) -> Tensor:
    """Σ_k c_k E_k[φ(−z_k)] + |E_all[φ(z_k)] − c_k E_k[φ(z_k)]|. Wang et al. 2024.

    φ(t) = log(1 + e^−t), c_k = 1 − P(y = k), and E_k is the mean over the rows that rule out k.
    """
    c = 1 - (1 / batch.n_classes if priors is None else priors.to(z))
    weights = c / batch.mask.sum(-1).clamp(min=1)
    labelled, phi = batch.labelled.unsqueeze(-2), softplus(-z)
    over_all = (phi * labelled).sum(-1) / labelled.sum(-1).clamp(min=1)
    positive = over_all - weights * (phi * batch.mask).sum(-1)
    return (weights * (softplus(z) * batch.mask).sum(-1) + positive.abs()).sum(-1)


def proden(z: Tensor, batch: Batch) -> Tensor:
    """−Σ_k w_k log p_k, where w is the row's last p on its candidates. Lv et al. 2020.

    Where no trainer keeps w, it is the present p.
    """
    weights = current = on_candidates(z, batch.mask)
    if batch.label_weights is not None:
        weights = batch.label_weights.clone()
        batch.label_weights.copy_(current)
    return batch.row_mean(-(weights * z.log_softmax(-2)).sum(-2))


def pocr(z: Tensor, batch: Batch) -> Tensor:
    """−Σ_{j∈Ȳ} log(1 − p_j), to which training adds `consistency`. Wang et al. 2021."""
    return batch.row_mean(-(log_complement(z) * batch.mask).sum(-2))


def consistency(weak: Tensor, strong: Tensor, mask: Tensor) -> Tensor:
    """The mean KL divergence from logits (K, B), on their candidates, to those of (views, K, B)."""
    target = on_candidates(weak, mask)
    return (target.xlogy(target) - target * strong.log_softmax(-2)).sum(-2).mean()


LOSSES = (unbiased, exp, log, clpl, scarce, proden, pocr, likelihood)
