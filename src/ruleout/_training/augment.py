"""Random changes to a whole batch of images."""

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample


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
        return moved(x, moves[0], moves[1], torch.rand(n, device=device) < self.flip / 2)


def moved(x: Tensor, down: Tensor, right: Tensor, mirrored: Tensor) -> Tensor:
    """Images (n, C, H, W), each moved as its entries say. The edges repeat."""
    n, channels, height, width = x.shape
    rows = (torch.arange(height, device=x.device) - down[:, None]).clamp(0, height - 1)
    columns = (torch.arange(width, device=x.device) - right[:, None]).clamp(0, width - 1)
    columns = torch.where(mirrored[:, None], width - 1 - columns, columns)
    places = (width * rows[:, :, None] + columns[:, None, :]).reshape(n, -1, 1)
    pixels = x.permute(0, 2, 3, 1).reshape(n, -1, channels)
    return pixels.gather(1, places.expand_as(pixels)).view(n, height, width, -1).permute(0, 3, 1, 2)


def distorted(x: Tensor) -> Tensor:
    """Images, each turned, stretched and sheared, with other contrast and a blank patch."""
    n, _, height, width = x.shape

    def uniform(*shape: int) -> Tensor:
        return 2 * torch.rand(n, *shape, device=x.device) - 1

    maps = torch.eye(2, 3, device=x.device) + 0.15 * uniform(2, 3)
    grid = affine_grid(maps, list(x.shape), align_corners=False)
    warped = grid_sample(x, grid, padding_mode="border", align_corners=False)
    patch = ((grid - uniform(1, 1, 2)).abs() < 0.35).all(-1).view(n, 1, height, width)
    return (warped * (1 + 0.3 * uniform(1, 1, 1))).masked_fill(patch, 0)
