"""Train a stack, and keep the run and epoch that held-out labels like best."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor

from ruleout._arrays import Floats, Ints
from ruleout._learners.task import Task
from ruleout._training.trainer import Trainer, check_finite

T = TypeVar("T")
_MOST_CHECKS = 30
# In nats. The end of a cycle is usually best, so an earlier epoch must win by more than noise.
_MARGIN = 3.0


@dataclass(frozen=True)
class Kept(Generic[T]):
    """A copy of the chosen weights, their logits of the checked rows, and that run's curves."""

    weights: T
    logits: Floats
    history: dict[str, list[float]]


def best_checkpoint(
    task: Task,
    trainer: Trainer,
    x: Tensor,
    rows: Ints,
    copy: Callable[[int], T],
    decode: Callable[[Floats], Floats] | None = None,
) -> Kept[T]:
    """`copy` takes a run's weights. `decode` turns its outputs (K, n) into the classes' scores."""
    held, runs = x[task.checked], trainer.stack.runs
    histories: list[dict[str, list[float]]] = [
        {"step": [], "train": [], "validation": []} for _ in range(runs)
    ]
    best: tuple[float, Kept[T]] | None = None

    def check(epoch: int, losses: Floats, bonus: float) -> None:
        nonlocal best
        outputs = trainer.stack.logits(held if len(held) else x[:1]).cpu().numpy()
        sound = np.isfinite(losses) & np.isfinite(outputs).all(axis=(1, 2))
        check_finite(np.array(0.0 if sound.any() else np.nan), epoch)
        for run in np.flatnonzero(sound).tolist():
            z = (outputs[run] if decode is None else decode(outputs[run]))[:, : len(held)]
            score = task.score(z)
            if epoch not in histories[run]["step"]:
                for key, value in zip(histories[run], (epoch, losses[run], score), strict=True):
                    histories[run][key].append(float(value))
            if best is None or score * len(held) - bonus < best[0]:
                best = score * len(held) - bonus, Kept(copy(run), z, histories[run])

    stride = -(-trainer.schedule.epochs // _MOST_CHECKS)
    epoch, losses = 0, np.zeros(runs)
    title = "Training" if task.options.verbose else None
    for epoch, losses in enumerate(trainer.epochs(x, rows, title), 1):
        if epoch % stride == 0 and epoch < trainer.schedule.epochs:
            check(epoch, losses, 0.0)
    check(epoch, losses, _MARGIN)
    assert best is not None
    return best[1]
