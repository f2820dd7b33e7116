"""What the radar networks share. A cloud is (N, 3) float32: x, y and a weight. A batch pads with zeros."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.geometry import Array
from oilbird.protocols import Submap


def cloud_of(submap: Submap) -> Array:
    return np.column_stack([submap.points[:, :2], submap.weights]).astype(np.float32)


def submap_of(cloud: Array) -> Submap:
    return Submap(0, cloud * np.array([1, 1, 0], np.float32), cloud[:, 2])


def padded(rows: Sequence[Array]) -> Tensor:
    batch = np.zeros((len(rows), max(1, *map(len, rows)), *rows[0].shape[1:]), np.float32)
    for slot, each in zip(batch, rows, strict=True):
        slot[: len(each)] = each
    return torch.from_numpy(batch)


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def rotate(angles: Tensor, points: Tensor) -> Tensor:
    """(B,) and (B, N, 2)."""
    cos, sin, (x, y) = angles.cos()[:, None], angles.sin()[:, None], points.unbind(-1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


def transform(poses: Tensor, points: Tensor) -> Tensor:
    """(B, 3) x, y and heading, and (B, N, 2)."""
    return rotate(poses[:, 2], points) + poses[:, None, :2]


def birds_eye(points: Tensor, values: Tensor, size: int, cell_m: float) -> Tensor:
    """(B, size, size), with x along the first axis. Each value is shared among its four cells."""
    rows, columns = (
        (points / cell_m + (size + 1) / 2).clamp(0, size + 1).unbind(-1)
    )  # in a margin of one cell
    top, left, stride = rows.detach().floor(), columns.detach().floor(), size + 3
    lower, right = values * (rows - top), columns - left
    upper, corner = values - lower, (top * stride + left).long()
    canvas = values.new_zeros(len(values), stride**2)
    for offset, share in ((0, upper), (stride, lower)):
        canvas.scatter_add_(1, corner + offset, share * (1 - right))
        canvas.scatter_add_(1, corner + offset + 1, share * right)
    return canvas.view(-1, stride, stride)[:, 1:-2, 1:-2]


def sample(images: Tensor, points: Tensor, half_width_m: float) -> Tensor:
    """(B, N, C) from (B, C, size, size) bird's-eye images, at (B, N, 2) metres."""
    grid = points.flip(-1)[:, None] / half_width_m
    return functional.grid_sample(images, grid, align_corners=False)[:, :, 0].transpose(1, 2)


class UNet(nn.Module):
    """The sides of its input must be multiples of 2 ** (len(widths) - 1)."""

    def __init__(self, inputs: int, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.first = _convolution(inputs, widths[0])
        self.downs = nn.ModuleList(
            nn.Sequential(_convolution(fine, coarse, 2), _convolution(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.narrows = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(_convolution(fine, fine) for fine in widths[:-1])
        self.last = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, images: Tensor) -> Tensor:
        levels = [self.first(images.contiguous(memory_format=torch.channels_last))]
        for down in self.downs:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for narrow, up in zip(self.narrows[::-1], self.ups[::-1], strict=True):
            features = up(levels.pop() + functional.interpolate(narrow(features), scale_factor=2.0))
        return self.last(features)


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.ReLU(inplace=True))
