"""Train a stack, and keep the run and epoch that held-out labels like best."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor

from ruleout._arrays import Floats, Ints
from ruleout._learners.protocol import Problem
from ruleout._training.trainer import Trainer, check_finite

T = TypeVar("T")
_MOST_CHECKS = 30
# In nats. The end of a cycle is usually best, so an earlier epoch must win by more than noise.
_MARGIN = 3.0


@dataclass(frozen=True)
class Kept(Generic[T]):
    """A copy of the chosen weights, their logits of the validation rows, and that run's curves."""

    weights: T
    logits: Floats
    history: dict[str, list[float]]


def best_checkpoint(
    problem: Problem,
    trainer: Trainer,
    x: Tensor,
    rows: Ints,
    copy: Callable[[int], T],
    decode: Callable[[Floats], Floats] | None = None,
) -> Kept[T]:
    """`copy` takes a run's weights. `decode` turns its outputs (K, n) into the classes' scores."""
    held, runs = x[problem.validation], trainer.stack.runs
    notes = trainer.notes  # These outlive an interrupted fit.
    histories: list[dict[str, list[float]]] = notes.setdefault(
        "histories", [{"step": [], "train": [], "validation": []} for _ in range(runs)]
    )

    def check(epoch: int, losses: Floats, bonus: float) -> None:
        outputs = trainer.stack.logits(held if len(held) else x[:1]).cpu().numpy()
        sound = np.isfinite(losses) & np.isfinite(outputs).all(axis=(1, 2))
        check_finite(np.array(0.0 if sound.any() else np.nan), epoch)
        for run in np.flatnonzero(sound).tolist():
            z = (outputs[run] if decode is None else decode(outputs[run]))[:, : len(held)]
            score = problem.score(z)
            if epoch not in histories[run]["step"]:
                for key, value in zip(histories[run], (epoch, losses[run], score), strict=True):
                    histories[run][key].append(float(value))
            if "best" not in notes or score * len(held) - bonus < notes["best"][0]:
                notes["best"] = score * len(held) - bonus, copy(run), z, run

    stride = -(-trainer.schedule.epochs // _MOST_CHECKS)
    epoch = 0
    losses: Floats = np.zeros(runs)
    title = "Training" if problem.options.verbose else None
    for epoch, losses in enumerate(trainer.epochs(x, rows, title), 1):
        if epoch % stride == 0 and trainer.resumed < epoch < trainer.schedule.epochs:
            check(epoch, losses, 0.0)
    check(epoch, losses, _MARGIN)
    _, weights, z, run = notes["best"]
    return Kept(weights, z, histories[run])
