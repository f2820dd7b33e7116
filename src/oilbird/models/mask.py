"""A U-Net that weights a spinning radar's returns (Barnes et al., Masking by Moving, 2019)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.geometry import Array
from oilbird.models.layers import UNet, birds_eye, device_of, padded, sample
from oilbird.sensors import PolarScan
from oilbird.weighing import Echoes

SIZE, CELL_M = 160, 0.9
PATCH_BEAMS, PATCH_M = np.arange(-2, 3), np.array([-0.9, -0.35, 0, 0.35, 0.9])
PATCH = len(PATCH_BEAMS) * len(PATCH_M)
CONTEXT = 8


def patches(scan: PolarScan, echoes: Echoes, metres_per_bin: float) -> Array:
    """(N, PATCH) uint8: the power around each return, above the scan's floor."""
    beams = (echoes.beams[:, None] + PATCH_BEAMS) % len(scan.power)
    bins = (echoes.bins[:, None] + np.rint(PATCH_M / metres_per_bin).astype(int)).clip(
        0, scan.power.shape[1] - 1
    )
    floor = np.uint8(np.median(scan.power[::8, ::8]))
    return (np.maximum(scan.power[beams[:, :, None], bins[:, None]], floor) - floor).reshape(-1, PATCH)


class MaskNet(nn.Module):
    """The U-Net sees what a return is part of, and its patch shows how sharp and strong it is."""

    def __init__(self) -> None:
        super().__init__()
        self.config: dict[str, Any] = {}
        self.context = UNet(5, (8, 16, 32, 32), CONTEXT)
        self.judge = nn.Sequential(
            nn.Linear(CONTEXT + PATCH + 2, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 1)
        )

    def forward(self, clouds: Tensor, patches: Tensor) -> Tensor:
        """(B, N) from 0 to 1: what to multiply each return's weight by."""
        points, weights = clouds[..., :2], clouds[..., 2]
        images = functional.pixel_unshuffle(birds_eye(points, weights, SIZE, CELL_M).sqrt()[:, None], 2)
        axis = torch.linspace(-1, 1, SIZE // 2).to(images)
        nearness = torch.exp(-4 * torch.hypot(axis[:, None], axis)).expand(len(images), 1, -1, -1)
        context = sample(self.context(torch.cat([images, nearness], 1)), points, SIZE * CELL_M / 2)
        ranges = torch.log(points.norm(dim=-1, keepdim=True) / 30 + 0.05)
        features = torch.cat([context, patches / 32 - 0.5, ranges, 2 * clouds[..., 2:] - 1], -1)
        return self.judge(features)[..., 0].sigmoid()


class MaskWeigher:
    def __init__(self, network: MaskNet, metres_per_bin: float) -> None:
        self._network, self._metres_per_bin = network, metres_per_bin

    def weigh(self, scan: PolarScan, echoes: Echoes) -> Array:
        cloud = np.column_stack([echoes.points, echoes.weights])
        inputs = padded([cloud]), padded([patches(scan, echoes, self._metres_per_bin)])
        with torch.inference_mode():
            masks = self._network(*(each.to(device_of(self._network)) for each in inputs))
        # The root suits a tracker whose robust loss already rejects much of what the matcher cannot.
        weights = echoes.weights * masks[0].sqrt().cpu().numpy()
        # The tracker's thresholds count weight, so the mask only moves it about.
        return weights * (echoes.weights.sum() / (weights.sum() + 1e-9))
