"""A spinning radar's view as a lidar would have it (Yin et al., Radar-on-Lidar, 2020, and RaLL, 2021).

A picture's cells are too coarse for a fit to centimetres. So the occupancy is read at each return, and a
small network says how likely the lidar is to show that return, how far to trust it, and where it belongs.
"""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from oilbird.estimate import Estimate
from oilbird.models.layers import birds_eye, cloud_of, device_of, padded, sample, transform
from oilbird.models.occupancy import OccupancyNet
from oilbird.protocols import FrontEnd, Submap
from oilbird.sensors import Measurement

SIZE, CELL_M = 256, 0.5
HALF_WIDTH_M = SIZE * CELL_M / 2
PATCH_M = (-1.0, -0.45, 0.0, 0.45, 1.0)
SHIFT_M, TYPICAL_SPEED = 0.2, 10.0


class Translation(NamedTuple):
    pictures: Tensor
    logits: Tensor
    """(B, SIZE, SIZE) of the lidar's occupancy. The rest have a row for each return."""
    mapped: Tensor
    """The logit of lying on something that the lidar shows."""
    trust: Tensor
    shifts: Tensor

    def weighed(self, weights: Tensor) -> Tensor:
        """The fit's thresholds count weight, so it is only moved about."""
        moved = weights * self.mapped.detach().sigmoid() * self.trust
        return moved * weights.sum(1, keepdim=True) / (moved.sum(1, keepdim=True) + 1e-9)


def translate(
    network: OccupancyNet, clouds: Tensor, wides: Tensor, speeds: Tensor, poses: Tensor, sighted: Tensor
) -> Translation:
    """The pictures are drawn at `poses` in the body frame. They are left blank where `sighted` is 0."""
    points, weights = clouds[..., :2], clouds[..., 2] * sighted[:, None]
    placed = transform(poses, points)
    layers = (placed, weights), (transform(poses, wides[..., :2]), wides[..., 2] * sighted[:, None])
    pictures = torch.stack([birds_eye(*layer, SIZE, CELL_M) for layer in layers], 1).sqrt()
    logits, context = network(pictures)

    ranges = points.norm(dim=-1, keepdim=True) + 1e-3
    outward = points / ranges
    sideways = outward.flip(-1) * points.new_tensor([-1, 1])
    axes = torch.stack([outward, sideways], -2)
    steps = points.new_tensor(PATCH_M)
    around = points[:, :, None] + torch.cartesian_prod(steps, steps) @ axes
    cos, sin = outward.split(1, -1)
    features = [
        sample(pictures, transform(poses, around.flatten(1, 2)), HALF_WIDTH_M).reshape(*weights.shape, -1),
        sample(context, placed, HALF_WIDTH_M),
        sample(logits.detach()[:, None], placed, HALF_WIDTH_M).sigmoid(),
        weights[..., None],
        torch.log(ranges / 30 + 0.05),
        # A radar's errors of range and of bearing go with the bearing, and with the speed along the beam.
        *(outward, outward * speeds[:, None, None] / TYPICAL_SPEED, cos * sin, cos * cos - sin * sin),
    ]
    mapped, trust, shifts = network.judge(torch.cat(features, -1)).split([1, 1, 2], -1)
    shifts = SHIFT_M * (shifts[..., :1] * outward + shifts[..., 1:] * sideways)
    return Translation(pictures, logits, mapped[..., 0], trust[..., 0].tanh().exp(), shifts)


@torch.inference_mode()
def translate_one(
    network: OccupancyNet, view: Submap, wide: Submap, speed: float, blind: bool
) -> Translation:
    clouds = padded([cloud_of(view)]), padded([cloud_of(wide)])
    inputs = *clouds, torch.tensor([speed]), torch.zeros(1, 3), torch.tensor([float(not blind)])
    return translate(network, *(each.to(device_of(network)) for each in inputs))


def translated(front: FrontEnd, network: OccupancyNet, blind: bool = False) -> FrontEnd:
    """A front end whose views are translated. Its odometry is left as it is.

    If `blind`, the network is shown blank pictures, as it also is in part of its training.
    """
    return cast(FrontEnd, _Translated(front, network, blind))


class _Translated:
    def __init__(self, front: FrontEnd, network: OccupancyNet, blind: bool) -> None:
        self._front, self._network, self._blind, self._speed = front, network, blind, 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._front, name)

    def add(self, measurement: Measurement) -> Estimate | None:
        if (estimate := self._front.add(measurement)) is not None:
            self._speed = float(estimate.velocity[0])
        return estimate

    def view(self, wide: bool) -> Submap | None:
        context = self._front.view(wide=True)
        view = context if wide else self._front.view(wide=False)
        if view is None or context is None or not len(view.points):
            return view
        found = translate_one(self._network, view, context, self._speed, self._blind)
        weights = found.weighed(torch.from_numpy(view.weights)[None].to(found.trust))[0].cpu().numpy()
        if wide:  # a search is verified by how much of the map gave an echo, so no echo may fade
            weights = np.maximum(weights, view.weights)
        return replace(
            view, points=view.points + np.pad(found.shifts[0].cpu(), ((0, 0), (0, 1))), weights=weights
        )
