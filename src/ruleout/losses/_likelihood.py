"""The negative log-likelihood of the labels."""

import torch
from torch import Tensor

from ruleout.losses._batch import LOG_ZERO, Batch, log_left, log_matrix


def likelihood(z: Tensor, batch: Batch, *, Q: Tensor | None = None) -> Tensor:
    """−log S; with a selection matrix, −log Σ_y p_y Π_{j∈Ȳ} Q[y, j].

    Above two classes, a row that leaves one candidate is a true label, to which Q doesn't apply.
    """
    if Q is None:
        return batch.row_mean(-log_left(z, batch.mask))
    evidence = log_matrix(Q, z) @ batch.mask
    if batch.n_classes > 2:
        true = (batch.sizes == batch.n_classes - 1).unsqueeze(-2)
        evidence = torch.where(true, batch.mask * LOG_ZERO, evidence)
    return batch.row_mean(-(z.log_softmax(-2) + evidence).logsumexp(-2))
