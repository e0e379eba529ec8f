"""Adam for a stack, whose runs may differ in learning rate and weight decay."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby

import torch
from torch import Tensor

_BETA1, _BETA2, _EPS = 0.9, 0.999, 1e-8
_OPTIONS = {"beta1": _BETA1, "beta2": _BETA2, "eps": _EPS, "amsgrad": False, "maximize": False}


class Adam:
    """Updates the parameters in place, and with them `state`: the moments and step counts."""

    def __init__(
        self, parameters: list[Tensor], settings: Sequence[tuple[float, float]], decoupled: bool
    ) -> None:
        """`settings` holds each run's rate and decay. The decay is L2 unless `decoupled`."""
        # The kernels themselves: `torch.optim`'s checks take longer than a small model's update.
        self._kernel = torch._fused_adamw_ if decoupled else torch._fused_adam_
        means, squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
        self._steps = [torch.zeros((), device=p.device) for p in parameters]
        self.state = [*means, *squares, *self._steps]
        self._tensors, self._settings = (parameters, means, squares), settings
        self._groups, start = [], 0
        for (rate, decay), members in groupby(settings):
            count = len(list(members))
            runs = ... if count == len(settings) else slice(start, start + count)
            views = [[tensor.detach()[runs] for tensor in part] for part in self._tensors]
            self._groups.append((runs, rate, decay, views))
            start += count

    def step(self, gradients: list[Tensor], scale: float) -> None:
        """Multiply the rates by `scale`. Neighbours with one setting share a kernel call."""
        torch._foreach_add_(self._steps, 1)
        for runs, rate, decay, (weights, means, squares) in self._groups:
            own = [gradient[runs] for gradient in gradients]
            tensors = weights, own, means, squares, list[Tensor](), self._steps
            self._kernel(*tensors, lr=rate * scale, weight_decay=decay, **_OPTIONS)  # type: ignore[call-overload]

    def traceable_step(self) -> Callable[[list[Tensor]], None]:
        """A `DenseStack`'s step with L2 decay, as a formula that a compiler makes one kernel of."""
        columns = torch.tensor(self._settings, device=self._steps[0].device).T
        rates, decays = (column[:, None, None].clone() for column in columns)

        def step(gradients: list[Tensor]) -> None:
            tensors = zip(*self._tensors, self._steps, gradients, strict=True)
            for p, mean, square, t, gradient in tensors:
                t += 1
                mean.lerp_(decayed := gradient + decays * p, 1 - _BETA1)
                square.lerp_(decayed.square(), 1 - _BETA2)
                # The bias corrections 1 - βᵗ, which a subtraction would round badly in float32.
                first, second = (-torch.expm1(t * math.log(beta)) for beta in (_BETA1, _BETA2))
                rate, second = _materialized(rates / first), _materialized(second)
                p -= rate * mean / ((square / second).sqrt() + _EPS)

        return step


def _materialized(value: Tensor) -> Tensor:
    """The same value. The compiler must store it, where it would work it out for every weight."""
    return value.as_strided(value.shape, value.stride())
