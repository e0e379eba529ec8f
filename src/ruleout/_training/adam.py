"""Adam with a learning rate and a weight decay for each run of a stack."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

import torch
from torch import Tensor


class Adam:
    """Torch's fused Adam, called once for each stretch of runs that share their settings."""

    def __init__(
        self, parameters: list[Tensor], settings: Sequence[tuple[float, float]], decoupled: bool
    ) -> None:
        """`settings` holds each run's rate and decay. The decay is L2 unless `decoupled`."""
        # The kernels themselves: `torch.optim`'s checks take longer than a small model's update.
        kernel = torch._fused_adamw_ if decoupled else torch._fused_adam_
        self._step = partial(
            kernel, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False
        )
        self._groups = []
        start = 0
        for (rate, decay), members in groupby(settings):
            count = len(list(members))
            runs = None if count == len(settings) else slice(start, start + count)
            views = [p.detach() if runs is None else p.detach()[runs] for p in parameters]
            state = (
                [torch.zeros_like(view) for view in views],
                [torch.zeros_like(view) for view in views],
                [torch.zeros((), device=view.device) for view in views],
            )
            self._groups.append((runs, rate, decay, views, state))
            start += count

    @property
    def state(self) -> list[Tensor]:
        """The moments and step counts, which change in place."""
        return [tensor for *_, state in self._groups for part in state for tensor in part]

    def step(self, gradients: list[Tensor], scale: float = 1.0) -> None:
        """Update the parameters in place, with every rate multiplied by `scale`."""
        for runs, rate, decay, views, (means, squares, steps) in self._groups:
            torch._foreach_add_(steps, 1)
            own = gradients if runs is None else [gradient[runs] for gradient in gradients]
            self._step(views, own, means, squares, [], steps, lr=rate * scale, weight_decay=decay)
