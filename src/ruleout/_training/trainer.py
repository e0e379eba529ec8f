"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ruleout._arrays import Floats, Ints
from ruleout._devices import seeded
from ruleout._progress import progress
from ruleout._training.adam import Adam
from ruleout._training.objective import Objective
from ruleout._training.stack import Stack
from ruleout.errors import TrainingError


@dataclass(frozen=True)
class Schedule:
    """How to train.

    Attributes:
        learning_rate: One for all runs, or one a run. So is `weight_decay`.
        seed: Sets the batch order and any noise, which the runs share.
        one_cycle: Warm the rate up and anneal it to zero, with decoupled decay (AdamW).
            Otherwise the rate is constant and the decay is L2, as in the papers.
        objective_rate: The learning rate of the objective's own parameters.
        seconds: Stop after this long. A cycle speeds up so as to end in time.
    """

    epochs: int
    batch_size: int = 256
    learning_rate: float | Sequence[float] = 1e-3
    weight_decay: float | Sequence[float] = 0.0
    seed: int = 0
    one_cycle: bool = False
    objective_rate: float = 0.03
    seconds: float | None = None


class Trainer:
    """Trains every run of a stack with Adam. The data stays on its device."""

    def __init__(self, stack: Stack, objective: Objective, schedule: Schedule) -> None:
        self.stack, self.objective, self.schedule = stack, objective, schedule
        rates = np.broadcast_to(schedule.learning_rate, stack.runs).tolist()
        decays = np.broadcast_to(schedule.weight_decay, stack.runs).tolist()
        settings = list(zip(rates, decays, strict=True))
        self._adam = Adam(stack.parameters, settings, schedule.one_cycle)
        self._objective_adam = Adam(objective.parameters, [(schedule.objective_rate, 0.0)], False)
        self._epoch = 0
        self._started = time.monotonic()

    def epochs(
        self, x: Tensor, rows: Ints | None = None, title: str | None = None
    ) -> Iterator[Floats]:
        """Train, and yield each run's mean loss after each epoch. A diverged run's isn't finite.

        Args:
            x: The inputs, on the stack's device.
            rows: The row of `x` for each of the objective's examples; by default, every row.
            title: Shows a progress bar.
        """
        at = None if rows is None else torch.as_tensor(rows, dtype=torch.int64, device=x.device)
        with progress(title or "", self.schedule.epochs, title is not None) as advance:
            while self._epoch < self.schedule.epochs and self._time_spent() < 1:
                seed = np.random.SeedSequence([self.schedule.seed, self._epoch]).generate_state(1)
                # Weights that decay towards zero would otherwise slow the arithmetic manyfold.
                torch.set_flush_denormal(True)
                try:
                    with seeded(int(seed[0])), torch.enable_grad():
                        losses = self._one_epoch(x, at, advance)
                finally:
                    torch.set_flush_denormal(False)
                self._epoch += 1
                yield losses

    def _one_epoch(
        self, x: Tensor, rows: Tensor | None, advance: Callable[[float], None]
    ) -> Floats:
        order = torch.randperm(len(x if rows is None else rows)).to(x.device)
        batches = list(order.split(self.schedule.batch_size))
        if len(batches) > 1 and len(batches[-1]) == 1:
            # Batch normalisation can't train on a single row.
            batches[-2:] = [torch.cat(batches[-2:])]
        total = torch.zeros(self.stack.runs, device=x.device)
        for step, examples in enumerate(batches):
            done = (self._epoch + (step + 0.5) / len(batches)) / self.schedule.epochs
            done = max(done, self._time_spent())
            scale = _cycle(done) if self.schedule.one_cycle else 1.0
            inputs = x.index_select(0, examples if rows is None else rows[examples])
            total += self._step(inputs, examples, scale)
            advance(1 / len(batches))
            if done >= 1:
                break
        return total.cpu().numpy() / (step + 1)

    def _step(self, inputs: Tensor, examples: Tensor, scale: float) -> Tensor:
        z = self.stack.forward(inputs).requires_grad_()
        losses = self.objective(z, examples)
        gradient, *own = torch.autograd.grad(losses.sum(), [z, *self.objective.parameters])
        self._adam.step(self.stack.backward(gradient), scale)
        if own:
            self._objective_adam.step([part.contiguous() for part in own], scale)
        return losses.detach()

    def _time_spent(self) -> float:
        """The share of the allowed time that is gone."""
        if self.schedule.seconds is None:
            return 0.0
        return (time.monotonic() - self._started) / max(self.schedule.seconds, 0.05)


def _cycle(done: float, warm_up: float = 0.15) -> float:
    if done < warm_up:
        return done / warm_up
    return (1 + math.cos(math.pi * min((done - warm_up) / (1 - warm_up), 1))) / 2


def check_finite(values: Floats, epoch: int) -> None:
    """Refuse to go on from losses or logits that aren't finite."""
    if not np.isfinite(values).all():
        raise TrainingError(
            f"Training diverged in epoch {epoch}: the loss or the outputs are no longer finite. "
            "Lower the learning rate, or scale down very large features."
        )
