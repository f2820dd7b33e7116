"""Keypoints with locations, weights and descriptors (Barnes and Posner, Under the Radar, 2020).

A U-Net places and weights them, and each is described by its surroundings, whatever the heading.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.geometry import Array, se2
from oilbird.models import patches
from oilbird.models.kabsch import consensus
from oilbird.models.layers import UNet, birds_eye, cloud_of, device_of, padded, sample
from oilbird.protocols import Registrar, Registration, Submap, Target

SIZE, CELL_M = 192, 0.8
KEYPOINTS = 192
LENGTH = 64
INLIER_M = 1.0
MIN_INLIERS = 3.5


class Keypoints(NamedTuple):
    points: Tensor
    """(B, KEYPOINTS, 2) metres."""
    weights: Tensor
    """(B, KEYPOINTS) from 0 to 1; exactly 0 where the picture had too few peaks."""
    descriptors: Tensor
    """(B, KEYPOINTS, LENGTH) of length 1."""

    def part(self, rows: slice) -> "Keypoints":
        return Keypoints(*(column[rows] for column in self))


class KeypointNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.config: dict[str, Any] = {}
        self.detect = UNet(4, (8, 16, 24), 5)
        nn.init.zeros_(self.detect.last.weight)  # so it starts from the picture's own peaks
        self.describe = nn.Sequential(
            patches.Magnitudes(),
            nn.BatchNorm1d(patches.WIDTH),
            nn.Linear(patches.WIDTH, 128),
            nn.ReLU(),
            nn.Linear(128, LENGTH),
            nn.BatchNorm1d(LENGTH),
        )

    def forward(self, clouds: Tensor) -> Keypoints:
        mass = birds_eye(clouds[..., :2], clouds[..., 2], SIZE, CELL_M)[:, None]
        picture, blurred = mass.sqrt(), patches.blur(mass)
        outputs = self.detect(functional.pixel_unshuffle(picture, 2))
        scores = torch.log(blurred + 1e-3) + functional.pixel_shuffle(outputs[:, :4], 2)
        cells, present = patches.peaks(scores, blurred > 0.01, KEYPOINTS)
        weights = sample(outputs[:, 4:], cells.detach(), SIZE / 2)[..., 0].sigmoid() * present
        harmonics = patches.harmonics(picture, cells.detach(), torch.zeros_like(weights))
        descriptors = functional.normalize(self.describe(harmonics))
        return Keypoints(cells * CELL_M, weights, descriptors.view(-1, KEYPOINTS, LENGTH))


@torch.no_grad()
def detect(network: KeypointNet, cloud: Array) -> Keypoints:
    return network(padded([cloud]).to(device_of(network)))


@torch.no_grad()
def register(source: Keypoints, target: Keypoints) -> Array | None:
    """The source's x, y and heading in the target's frame, for batches of one. None if too few agree."""
    weights = source.weights[0, :, None] * target.weights[0]
    similarities = (source.descriptors[0] @ target.descriptors[0].T).masked_fill(weights == 0, -1)
    likelihoods = (10 * similarities).softmax(0) * (10 * similarities).softmax(1) * (weights > 0)
    best = likelihoods.flatten().topk(KEYPOINTS).indices
    rows, columns = best // KEYPOINTS, best % KEYPOINTS
    pose, inliers = consensus(
        source.points[0, rows], target.points[0, columns], weights[rows, columns], INLIER_M
    )
    return np.array(pose.tolist()) if inliers >= MIN_INLIERS else None


class KeypointRegistrar:
    """Where the classical search finds nothing, keypoints propose a pose for it to refine and verify."""

    def __init__(self, network: KeypointNet, classical: Registrar) -> None:
        self._network, self._classical = network, classical

    def prepare(self, target: Submap) -> "KeypointTarget":
        return KeypointTarget(self._network, target, self._classical.prepare(target))


class KeypointTarget:
    def __init__(self, network: KeypointNet, submap: Submap, classical: Target) -> None:
        self._network, self._submap, self._classical = network, submap, classical

    def locate(self, source: Submap) -> Registration | None:
        if found := self._classical.locate(source):
            return found
        pose = register(detect(self._network, cloud_of(source)), self._keypoints)
        return None if pose is None else self.refine(source, se2.as_matrix(pose))

    def refine(self, source: Submap, T_target_source: Array) -> Registration | None:
        return self._classical.refine(source, T_target_source)

    @cached_property
    def _keypoints(self) -> Keypoints:
        return detect(self._network, cloud_of(self._submap))
