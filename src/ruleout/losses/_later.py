"""Later methods that researchers compare with."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ruleout.losses._batch import Batch, log_not, on_candidates


def scl_nl(z: Tensor, batch: Batch) -> Tensor:
    """−log(1 − p_ȳ). Chou et al. 2020."""
    return batch.label_mean(-log_not(z))


def scl_exp(z: Tensor, batch: Batch) -> Tensor:
    """exp(p_ȳ). Chou et al. 2020."""
    return batch.label_mean(z.softmax(-2).exp())


def op(z: Tensor, batch: Batch) -> Tensor:
    """Order-preserving: −log softmax(−z)_ȳ. Liu et al. 2023."""
    return batch.label_mean(-(-z).log_softmax(-2))


def scarce(z: Tensor, batch: Batch, *, priors: Tensor | None = None) -> Tensor:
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
    weights = now = on_candidates(z, batch.mask)
    if batch.kept is not None:
        weights = batch.kept.clone()
        batch.kept.copy_(now)
    return batch.row_mean(-(weights * z.log_softmax(-2)).sum(-2))


def pocr(z: Tensor, batch: Batch) -> Tensor:
    """−Σ_{j∈Ȳ} log(1 − p_j), to which training adds `consistency`. Wang et al. 2021."""
    return batch.row_mean(-(log_not(z) * batch.mask).sum(-2))


def consistency(weak: Tensor, strong: Tensor, mask: Tensor) -> Tensor:
    """The mean KL divergence from logits (K, B), on their candidates, to those of (views, K, B)."""
    target = on_candidates(weak, mask)
    return (target.xlogy(target) - target * strong.log_softmax(-2)).sum(-2).mean()


def cpe(z: Tensor, batch: Batch, *, Q: Tensor | None = None) -> Tensor:
    """Cross-entropy of the K outputs against ȳ. Lin and Lin 2023. Q serves `cpe_scores` alone."""
    return batch.label_mean(-z.log_softmax(-2))


def cpe_scores(z: Tensor, *, Q: Tensor | None = None) -> Tensor:
    """Minus the L1 distance from the outputs' softmax to each class's row of Q."""
    q = z.softmax(-2)
    if Q is None:
        gaps = (q - 1 / (z.shape[-2] - 1)).abs()
        return gaps - q - gaps.sum(-2, keepdim=True)
    return -torch.cdist(Q.to(z), q.transpose(-1, -2), p=1)
