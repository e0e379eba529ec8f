"""Change pictures in ways that keep their class, and `pocr`, which asks for one class under all."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample

from ruleout._arrays import Floats
from ruleout._features.columns import flat, principal_axes
from ruleout._labels.evidence import softmax
from ruleout._learners.linear import fit_at
from ruleout._learners.protocol import MOST_CELLS, Problem
from ruleout._training.objective import LossObjective, Objective
from ruleout._training.stack import ModuleStack, Share
from ruleout.losses._formulas import consistency

_SAMPLE = 2000
_PROBE_ROWS = 30_000
_LEAST_AGREEMENT = 0.6
_STRONG_VIEWS = 2


class Augment(nn.Module):
    """While training, moves each image by up to `shift` pixels, and mirrors half if `flip`."""

    def __init__(self, shift: int, flip: bool) -> None:
        super().__init__()
        self.shift, self.flip = shift, flip

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not (self.shift or self.flip):
            return x
        n, device = len(x), x.device
        moves = torch.randint(-self.shift, self.shift + 1, (2, n), device=device)
        return move(x, moves[0], moves[1], torch.rand(n, device=device) < self.flip / 2)


def move(x: Tensor, down: Tensor, right: Tensor, mirrored: Tensor) -> Tensor:
    """Images (n, C, H, W), each moved as its entries say. The edges repeat."""
    n, channels, height, width = x.shape
    rows = (torch.arange(height, device=x.device) - down[:, None]).clamp(0, height - 1)
    columns = (torch.arange(width, device=x.device) - right[:, None]).clamp(0, width - 1)
    columns = torch.where(mirrored[:, None], width - 1 - columns, columns)
    places = (width * rows[:, :, None] + columns[:, None, :]).reshape(n, -1, 1)
    pixels = x.permute(0, 2, 3, 1).reshape(n, -1, channels)
    return pixels.gather(1, places.expand_as(pixels)).view(n, height, width, -1).permute(0, 3, 1, 2)


def distort(x: Tensor) -> Tensor:
    """Images, each turned, stretched and sheared, with other contrast and a blank patch."""
    n, _, height, width = x.shape

    def uniform(*shape: int) -> Tensor:
        return 2 * torch.rand(n, *shape, device=x.device) - 1

    maps = torch.eye(2, 3, device=x.device) + 0.15 * uniform(2, 3)
    grid = affine_grid(maps, list(x.shape), align_corners=False)
    warped = grid_sample(x, grid, padding_mode="border", align_corners=False)
    patch = ((grid - uniform(1, 1, 2)).abs() < 0.35).all(-1).view(n, 1, height, width)
    return (warped * (1 + 0.3 * uniform(1, 1, 1))).masked_fill(patch, 0)


def choose_augmentation(problem: Problem, images: Floats) -> Augment:
    """The shifts and the mirroring under which every class's probability mostly stays as it was."""
    # A linear model of a sample judges that. It trains in a second or two.
    most = min(_PROBE_ROWS, MOST_CELLS // problem.n_classes)
    rows = np.flatnonzero(problem.seen[0])[:: len(images) // most + 1]
    axes, centre = principal_axes(pixels := flat(images[rows]), 40)
    model = fit_at(Problem(problem.evidence[rows], problem.options), pixels @ axes - centre)

    def predict_centred(x: Tensor) -> Floats:
        p = softmax(np.ascontiguousarray(model(flat(x.numpy()) @ axes - centre, "cpu").T))
        return p - p.mean(axis=1, keepdims=True)

    before = predict_centred(x := torch.tensor(images[:: len(images) // _SAMPLE + 1]))

    def agreement(down: int, right: int, mirrored: bool) -> float:
        each = (torch.full((len(x),), value) for value in (down, right, mirrored))
        after = predict_centred(move(x, *each))
        sizes = np.sqrt((before**2).sum(axis=1) * (after**2).sum(axis=1))
        return float(((before * after).sum(axis=1) / sizes.clip(1e-12)).min())

    shift = 0
    for far in range(1, round(min(x.shape[2:]) / 14) + 1):
        moves = (far, 0), (-far, 0), (0, far), (0, -far)
        if min(agreement(down, right, False) for down, right in moves) < _LEAST_AGREEMENT:
            break
        shift = far
    return Augment(shift, agreement(0, 0, True) >= _LEAST_AGREEMENT)


class AugmentedStack(ModuleStack):
    """A network whose training logits are (views, K, B). The lightly changed view comes first."""

    def __init__(
        self, module: nn.Module, augment: Augment, n_classes: int, device: torch.device
    ) -> None:
        super().__init__(module, n_classes, device, mixed=True)
        self._augment = augment

    def forward(self, x: Tensor, share: Share = None) -> Tensor:
        views = [self._augment(x), *(distort(self._augment(x)) for _ in range(_STRONG_VIEWS))]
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
