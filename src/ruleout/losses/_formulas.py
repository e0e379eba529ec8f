"""The losses' formulas: base losses, losses for one complementary label, and losses for sets."""

import math
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ruleout.errors import InputError
from ruleout.losses._batch import Batch

Option: TypeAlias = Tensor | None
# A base loss for true labels maps logits (..., K, B) to the loss of every class.
Base: TypeAlias = Callable[[Tensor], Tensor]
# Stands for log 0. Unlike −inf, it gives 0 and not NaN when multiplied by 0.
LOG_ZERO = -1e30


def cce(z: Tensor) -> Tensor:
    """−log p_y."""
    return -z.log_softmax(-2)


def mae(z: Tensor) -> Tensor:
    """2 − 2 p_y."""
    return 2 - 2 * z.softmax(-2)


def mse(z: Tensor) -> Tensor:
    """1 − 2 p_y + Σ_j p_j²."""
    p = z.softmax(-2)
    return 1 + (p * p).sum(-2, keepdim=True) - 2 * p


def gce(z: Tensor, q: float = 0.7) -> Tensor:
    """(1 − p_y^q) / q."""
    return (1 - (q * z.log_softmax(-2)).exp()) / q


def phuber(z: Tensor, tau: float = 10.0) -> Tensor:
    """−log p_y where p_y ≥ 1/τ, and its tangent −τ p_y + log τ + 1 below."""
    log_p = z.log_softmax(-2)
    return torch.where(log_p >= -math.log(tau), -log_p, math.log(tau) + 1 - tau * log_p.exp())


def own_base(loss: Callable[[Tensor, Tensor], Tensor], z: Tensor) -> Tensor:
    """A user's `loss(logits (n, K), classes (n,)) -> (n,)`, taken at every class."""
    rows = z.transpose(-1, -2).flatten(end_dim=-2)
    columns = []
    for k in range(z.shape[-2]):
        values = loss(rows, torch.full((len(rows),), k, device=z.device))
        if getattr(values, "shape", None) != (len(rows),):
            raise InputError(
                "A base loss takes logits (n, K) and classes (n,), and returns one loss a row. "
                'Build a torch loss with reduction="none".'
            )
        columns.append(values.reshape(*z.shape[:-2], z.shape[-1]))
    return torch.stack(columns, dim=-2)


def l_uw(z: Tensor, batch: Batch, *, base: Base = cce) -> Tensor:
    """The base loss of ȳ, with 1 − p as the logits. Gao and Zhang 2021, Eq. 5."""
    return batch.label_mean(base(1 - z.softmax(-2)))


def l_w(z: Tensor, batch: Batch, *, base: Base = cce, lam: float = 1.0) -> Tensor:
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


def unbiased(z: Tensor, batch: Batch, *, base: Base = cce) -> Tensor:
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


def log_candidate_mass(z: Tensor, mask: Tensor) -> Tensor:
    """log S, the log of the probability left on the candidates: (..., B)."""
    return z.log_softmax(-2).add(mask, alpha=LOG_ZERO).logsumexp(-2)


def on_candidates(z: Tensor, mask: Tensor) -> Tensor:
    """The probabilities, renormalised on the candidates and detached: (..., K, B)."""
    return z.detach().add(mask, alpha=LOG_ZERO).softmax(-2)


def log_complement(z: Tensor) -> Tensor:
    """log(1 − p) of every class: (..., K, B). Exact where p rounds to 1."""
    log_p = z.log_softmax(-2)
    # At most one class passes 0.6. Its complement is the sum of all the others.
    high = (log_p > -0.5).to(z.dtype)
    others = log_p.add(high, alpha=LOG_ZERO)
    return torch.log1p(-others.exp()) + high * others.logsumexp(-2, keepdim=True)


def log_matrix(q: Tensor, like: Tensor) -> Tensor:
    """log Q, on the device and in the type of `like`."""
    return q.to(like).log().clamp(min=LOG_ZERO)


BASES: dict[str, Base] = {"cce": cce, "mae": mae, "mse": mse, "gce": gce, "phuber": phuber}
# For one complementary label ȳ. A row with several counts once for each.
FOR_ONE_LABEL = (l_uw, l_w, forward, pc, ova, free, nn, ga, scl_nl, scl_exp, op, cpe)
# For a set Ȳ of s complementary labels, or for the partial label that it leaves.
FOR_SETS = (unbiased, exp, log, clpl, scarce, proden, pocr, likelihood)
