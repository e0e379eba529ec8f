"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ruleout._arrays import Array, Floats, Ints
from ruleout._devices import seeded
from ruleout._messages import progress
from ruleout._training.adam import Adam
from ruleout._training.context import Checkpoints, current
from ruleout._training.objective import Objective
from ruleout._training.replay import Replay
from ruleout._training.stack import DenseStack, Inputs, Stack
from ruleout.errors import TrainingError

_STEPS_TO_COMPILE_FOR = 10_000  # Fewer don't repay it, at under a millisecond each.
_OBJECTIVE_RATE = 0.03  # The learning rate of an objective's own parameters.


@dataclass(frozen=True)
class Schedule:
    """How to train.

    Attributes:
        learning_rate: One for all runs, or one a run. So is `weight_decay`.
        seed: Sets the batch order and any noise, which the runs share.
        one_cycle: Warm the rate up and anneal it to zero, with decoupled decay (AdamW).
            Otherwise the rate is constant and the decay is L2, as in the papers.
        seconds: Stop after this long. A cycle speeds up so as to end in time.
    """

    epochs: int
    batch_size: int = 256
    learning_rate: float | Sequence[float] = 1e-3
    weight_decay: float | Sequence[float] = 0.0
    seed: int = 0
    one_cycle: bool = False
    seconds: float | None = None


@dataclass(frozen=True)
class Piece:
    """The examples of one epoch.

    Attributes:
        x: The inputs; or, given `rows`, a function that makes those of some sorted rows.
        rows: The row of `x` for each of the objective's examples; by default, every row.
        step: Takes the place of the trainer's own, given a batch's rows and its examples.
    """

    objective: Objective
    x: Inputs | Callable[[Ints], Inputs]
    rows: Ints | None = None
    step: Callable[[Tensor, Tensor], Tensor] | None = None


class Trainer:
    """Trains every run of a stack with Adam. The data stays on its device.

    Several workers each pass their share of a batch through the stack. They exchange the logits,
    so each computes the loss of the whole batch, whatever its form, and they add their gradients.

    Attributes:
        notes: What the caller keeps from epoch to epoch. It is saved with each checkpoint.
        resumed: How many epochs a checkpoint held. Their losses are yielded again, at once.
    """

    def __init__(self, stack: Stack, objective: Objective, schedule: Schedule) -> None:
        self.stack, self.objective, self.schedule = stack, objective, schedule
        rates = np.broadcast_to(schedule.learning_rate, stack.runs).tolist()
        decays = np.broadcast_to(schedule.weight_decay, stack.runs).tolist()
        settings = list(zip(rates, decays, strict=True))
        self._adam = Adam(stack.parameters, settings, schedule.one_cycle)
        self._objective_adam = Adam(objective.parameters, [(_OBJECTIVE_RATE, 0.0)], False)
        self._device = stack.parameters[0].device
        self._epoch = self.resumed = 0
        self._started = time.monotonic()
        self._curve: list[Floats] = []
        self.notes: dict[str, Any] = {}
        self._workers, self._checkpoints = current().workers, current().checkpoints
        if (workers := self._workers) is not None:
            # Every worker takes the first one's weights, as a user's module may start at random.
            weights = [tensor.detach() for tensor in self._weights() if tensor.is_floating_point()]
            workers.agree(f"{schedule} {[w.shape for w in weights]}", "the models that they chose")
            put(weights, workers.total([w * 0 if workers.rank else w for w in weights]))
        if self._checkpoints is not None:
            self._resume(self._checkpoints)

    @property
    def moments(self) -> list[Tensor]:
        """The optimiser's state, which changes in place."""
        return [*self._adam.state, *self._objective_adam.state]

    def epochs(
        self, x: Inputs, rows: Ints | None = None, title: str | None = None, fixed: bool = False
    ) -> Iterator[Floats]:
        """Train, and yield each run's mean loss after each epoch. A diverged run's isn't finite.

        Args:
            x: The inputs, on the stack's device.
            rows: The row of `x` for each of the objective's examples; by default, every row.
            title: Shows a progress bar.
            fixed: Every step does the same work on the device and none on the host: no noise, no
                changing rate and no workers. A long run's step is then compiled, and on CUDA it
                is recorded and replayed.
        """
        step = self._fixed_step(x, len(x if rows is None else rows)) if fixed else None
        return self.pieces(lambda _: Piece(self.objective, x, rows, step), title)

    def _fixed_step(self, x: Tensor, n_examples: int) -> Callable[[Tensor, Tensor], Tensor]:
        size, compiled = self.schedule.batch_size, None
        steps = n_examples // size * self.schedule.epochs  # A resumed run must round alike.
        if isinstance(self.stack, DenseStack) and steps >= _STEPS_TO_COMPILE_FOR:
            compiled = self._compile(x)

        def step(index: Tensor, examples: Tensor) -> Tensor:
            inputs = x.index_select(0, index)
            if compiled is not None and len(index) == size:
                return compiled(inputs, examples)
            return self._step(self.objective, inputs, examples, None, 1.0)

        return Replay(step, self._device) if self._device.type == "cuda" else step

    def _compile(self, x: Tensor) -> Callable[[Tensor, Tensor], Tensor] | None:
        """The step on a full batch, or None if there is no compiler.

        Autograd is traced first, as running it on compiled losses would cost all that they save.
        """
        from torch.fx.experimental.proxy_tensor import make_fx

        update = self._adam.traceable_step()

        def step(inputs: Tensor, examples: Tensor) -> Tensor:
            losses, gradient = self.objective.differentiate(self.stack.forward(inputs), examples)
            update(self.stack.backward(gradient))
            return losses

        tensors = [*self._weights(), *self.moments]
        saved = [tensor.clone() for tensor in tensors]
        first = x.new_zeros(self.schedule.batch_size, dtype=torch.int64)
        batch = x[first], first
        try:
            with torch.enable_grad():
                (compiled := torch.compile(make_fx(step)(*batch), dynamic=False))(*batch)
        except (RuntimeError, OSError):
            return None
        finally:
            put(tensors, saved)  # Tracing and compiling each took a step.
        return compiled

    def pieces(self, piece: Callable[[int], Piece], title: str | None = None) -> Iterator[Floats]:
        """As `epochs`, with other examples in each. `piece` gives those of an epoch."""
        with progress(title or "", self.schedule.epochs, title is not None) as advance:
            advance(self.resumed)
            yield from self._curve[: self.resumed]
            while not self._finished():
                seed = np.random.SeedSequence([self.schedule.seed, self._epoch]).generate_state(1)
                self.objective.before_epoch(self._epoch, self.schedule.epochs)
                examples = piece(self._epoch)
                # Weights that decay towards zero would otherwise slow the arithmetic manyfold.
                torch.set_flush_denormal(True)
                try:
                    with seeded(int(seed[0])), torch.enable_grad():
                        losses = self._one_epoch(examples, advance).cpu().numpy()
                finally:
                    torch.set_flush_denormal(False)
                self._epoch += 1
                self._curve.append(losses)
                yield losses
                if self._checkpoints is not None:
                    self._checkpoints.save(self._key, self._state, self._finished())

    def _one_epoch(self, piece: Piece, advance: Callable[[float], None]) -> Tensor:
        rows = np.arange(piece.x.shape[0]) if piece.rows is None else piece.rows  # type: ignore[union-attr]
        order = torch.randperm(len(rows))
        if (lengths := piece.objective.lengths) is not None:
            full = order[: len(rows) - len(rows) % self.schedule.batch_size]
            alike = full[torch.tensor(lengths)[full].argsort(stable=True)]
            alike = alike.view(-1, self.schedule.batch_size)
            full[:] = alike[torch.randperm(len(alike))].flatten()
        sizes = _batch_sizes(len(rows), self.schedule.batch_size)
        shares = [self._workers.share(size) if self._workers else None for size in sizes]
        own = [b[share or slice(None)] for b, share in zip(order.split(sizes), shares, strict=True)]
        x, own_rows = piece.x, rows[torch.cat(own).numpy()]
        if callable(x):
            needed, own_rows = np.unique(own_rows, return_inverse=True)
            x = x(needed)
        row_index = torch.as_tensor(own_rows, dtype=torch.int64).to(self._device)
        batches = order.to(self._device).split(sizes)
        total = torch.zeros(self.stack.runs, device=self._device)
        for step, index in enumerate(row_index.split([len(part) for part in own])):
            done = (self._epoch + (step + 0.5) / len(sizes)) / self.schedule.epochs
            done = max(done, self._time_spent())
            scale = _one_cycle_scale(done) if self.schedule.one_cycle else 1.0
            if piece.step is not None:
                total += piece.step(index, batches[step])
            else:
                inputs = x.index_select(0, index) if isinstance(x, Tensor) else x[index.numpy()]
                total += self._step(piece.objective, inputs, batches[step], shares[step], scale)
            advance(1 / len(sizes))
            if done >= 1:
                break
        if self._workers and (buffers := [b for b in self.stack.buffers if b.is_floating_point()]):
            put(buffers, [part / self._workers.size for part in self._workers.total(buffers)])
        return total / (step + 1)

    def _step(
        self, objective: Objective, x: Inputs, examples: Tensor, share: slice | None, scale: float
    ) -> Tensor:
        workers = self._workers
        z = self.stack.forward(x, (share, len(examples)) if share else None)
        if workers and share:
            z = workers.total([pad(z, (share.start, len(examples) - share.stop))])[0]
        losses, gradient, *objective_gradients = objective.differentiate(z, examples)
        if workers:
            gradient = gradient[..., share] if share else gradient / workers.size
        gradients = self.stack.backward(gradient)
        self._adam.step(workers.total(gradients) if workers else gradients, scale)
        if objective_gradients:
            self._objective_adam.step([part.contiguous() for part in objective_gradients], scale)
        return losses

    def _finished(self) -> bool:
        return self._epoch >= self.schedule.epochs or self._time_spent() >= 1

    def _weights(self) -> list[Tensor]:
        stack, objective = self.stack, self.objective
        return [*stack.parameters, *stack.buffers, *objective.parameters, *objective.buffers]

    def _resume(self, checkpoints: Checkpoints) -> None:
        start = b"".join(array.tobytes() for array in copies(self._weights()))
        self._key = checkpoints.key(repr(replace(self.schedule, seconds=None)).encode() + start)
        if (saved := checkpoints.load(self._key)) is not None:
            put([*self._weights(), *self.moments], saved["tensors"])
            self._curve, self.notes = list(saved["curve"]), saved["notes"]
            self._epoch = self.resumed = len(self._curve)
            self._started -= saved["spent"] * max(self.schedule.seconds or 0, 0.05)

    def _state(self) -> dict[str, Any]:
        return {
            "tensors": copies([*self._weights(), *self.moments]),
            "curve": np.array(self._curve),
            "notes": self.notes,
            "spent": self._time_spent(),
        }

    def _time_spent(self) -> float:
        """The share of the allowed time that is gone."""
        if self.schedule.seconds is None:
            return 0.0
        return (time.monotonic() - self._started) / max(self.schedule.seconds, 0.05)


def copies(tensors: list[Tensor]) -> list[Array]:
    """The tensors' values, on the host."""
    return [np.array(tensor.detach().cpu().numpy(), order="C") for tensor in tensors]


def state_of(module: nn.Module) -> dict[str, Array]:
    """A module's weights and buffers by name, on the host."""
    state = module.state_dict()
    return dict(zip(state, copies([*state.values()]), strict=True))


def put(tensors: list[Tensor], values: Sequence[Array | Tensor]) -> None:
    """Set the tensors in place."""
    for tensor, value in zip(tensors, values, strict=True):
        tensor.detach().copy_(value if isinstance(value, Tensor) else torch.tensor(value))


def _batch_sizes(examples: int, size: int) -> list[int]:
    sizes = [min(size, examples - start) for start in range(0, examples, size)]
    if len(sizes) > 1 and sizes[-1] == 1:  # Batch normalisation can't train on a single row.
        sizes[-2:] = [size + 1]
    return sizes


def _one_cycle_scale(done: float, warm_up: float = 0.15) -> float:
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
