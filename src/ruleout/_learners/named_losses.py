"""Train with a loss that the user names. The papers define those on the mask, not the evidence."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ruleout import losses
from ruleout._arrays import Bools, Ints
from ruleout._labels.evidence import Evidence
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._learners.objectives import Likelihood
from ruleout._learners.protocol import Options, Problem
from ruleout._messages import warn
from ruleout._training.objective import LossObjective, Objective, decomposed
from ruleout.errors import InputError


class _BySource(Objective):
    """A loss that has a selection matrix for the drawn labels, and none for the others."""

    def __init__(
        self, loss: losses.Loss, y: Labels, drawn: Bools, runs: int, device: torch.device
    ) -> None:
        super().__init__()
        options = {name: value for name, value in loss.options.items() if name != "Q"}
        pairs = (loss, drawn), (losses.Loss(loss.name, loss.decompose, options), ~drawn)
        self._parts = [
            LossObjective([one] * runs, [y.where(at[y.statements.item])] * runs, device)
            for one, at in pairs
        ]
        # A loss that takes one label at a time is a mean over labels, and any other over rows.
        counts = np.stack([drawn, ~drawn]) * (y.sizes if loss.decompose else 1)
        self._counts = torch.tensor(counts, dtype=torch.float32, device=device)

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        counts = self._counts[:, examples].sum(1)
        return counts / counts.sum() @ torch.stack([part(z, examples) for part in self._parts])


def _by_weight(problem: Problem, rows: Ints) -> Ints:
    """The rows, each about as often as it counts. A named loss takes no weights."""
    if problem.evidence.weights is None:
        return rows
    ends = np.round(np.cumsum(problem.weights[rows], dtype=np.float64)).astype(np.int64)
    return np.repeat(rows, np.diff(ends, prepend=0)) if ends[-1:].any() else rows


def named_loss(options: Options, evidence: Evidence) -> Any:
    """The user's loss, with the selection matrix if it takes one and has none; None for ours."""
    if not options.names_a_loss:
        return None
    loss = options.loss
    loss = losses.get(loss, decompose=options.decompose) if isinstance(loss, str) else loss
    return (
        loss.with_defaults(Q=evidence.label_model.transition_matrix)
        if isinstance(loss, losses.Loss)
        else loss
    )


def objective_for(
    problem: Problem, runs: int, device: torch.device, recurring: bool = True
) -> tuple[Objective, Ints]:
    """The objective of runs that all leave out the first fold, and each example's row.

    Rows that are streamed or come in batches aren't `recurring`.
    """
    rows: Ints = np.flatnonzero(problem.seen[0])
    if (loss := named_loss(problem.options, problem.evidence)) is None:
        rows = problem.evidence.examples(rows)
        return Likelihood(problem, rows, device), rows
    if problem.options.loss_name == "pocr" and not recurring:
        raise InputError("The loss pocr needs all pictures in memory. Raise memory, and use fit.")
    rows = _by_weight(problem, rows[problem.evidence.y.sizes[rows] > 0])
    drawn = problem.evidence.y.is_from(Source.COMPLEMENTARY)
    mixed = "Q" in getattr(loss, "options", ()) and not drawn[rows].all()
    if mixed and loss.name == "cpe":
        if not drawn[rows].any():
            raise InputError("Under a selection matrix, the loss cpe needs ruled-out labels.")
        warn("Under a selection matrix, the loss cpe learns from the ruled-out labels alone.")
        rows, mixed = rows[drawn[rows]], False
    y = problem.evidence.y[rows]
    if getattr(loss, "decompose", None) == "before":
        owners, y = decomposed(y)
        rows = rows[owners]
    if mixed:
        return _BySource(loss, y, drawn[rows], runs, device), rows
    return LossObjective([loss] * runs, [y] * runs, device, recurring), rows
