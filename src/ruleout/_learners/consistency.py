"""`pocr` (Wang et al. 2021): strongly changed pictures get the class of a lightly changed one."""

import torch
from torch import Tensor, nn

from ruleout._training.networks.augment import Augment, distorted
from ruleout._training.objective import LossObjective, Objective
from ruleout._training.stack import ModuleStack, Share
from ruleout.losses._later import consistency

_STRONG_VIEWS = 2


class AugmentedStack(ModuleStack):
    """A network whose training logits are (views, K, B). The lightly changed view comes first."""

    def __init__(
        self, module: nn.Module, augment: Augment, n_classes: int, device: torch.device
    ) -> None:
        super().__init__(module, n_classes, device, mixed=True)
        self._augment = augment

    def forward(self, x: Tensor, share: Share = None) -> Tensor:
        views = [self._augment(x), *(distorted(self._augment(x)) for _ in range(_STRONG_VIEWS))]
        super().forward(torch.cat(views))
        self._last = self._last[0].unflatten(1, (len(views), len(x))).transpose(0, 1)
        return self._last.detach()


class Consistency(Objective):
    """A loss on the first of those views, plus a term that grows over half of the epochs."""

    def __init__(self, labels: LossObjective) -> None:
        super().__init__()
        self._labels, self._weight = labels, 0.0

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        gap = consistency(z[0], z[1:], self._labels.masks[examples][0])
        return self._labels(z[:1], examples) + self._weight * gap

    def before_epoch(self, epoch: int, epochs: int) -> None:
        self._weight = min(2 * epoch / epochs, 1.0)
