"""Teach a spinning radar's views a lidar map: its picture, each return's place on it, and the pose."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from oilbird.errors import InputError
from oilbird.formats.prior_maps import Plan
from oilbird.geometry import Array, se2
from oilbird.models.layers import birds_eye, padded, submap_of, transform
from oilbird.models.occupancy import OccupancyNet
from oilbird.models.occupancy_scans import CELL_M, SIZE, translate, translate_one, translated
from oilbird.slam.foreign.structure import Structure
from oilbird.slam.foreign.target import REACH_M, ForeignTarget, RangeError
from oilbird.slam.settings import Settings
from oilbird.training.occupancy import picture_losses
from oilbird.training.occupancy_drives import compared, localization_errors
from oilbird.training.places import lidar_view
from oilbird.training.task import Panel, Validation
from oilbird.training.tracks import Track

SCANS = 4
BLIND_SHARE = 0.1
MAPPED_M, NEIGHBOURS, SMOOTHING_M = 0.7, 6, 0.4
LEVER_M, POSE_SCALE_M = 15.0, 0.1
BLIND_NOTE = "Ignoring its input, the model weights and moves each return by its range and bearing alone."
OWN_POSES_NOTE = "The poses are the default localizer's own, so they cannot judge it; --reference can."


class Lesson(NamedTuple):
    """One scan, in the body frame. All from `mapped` on have a row for each return."""

    cloud: Array
    wide: Array
    lidar: Array
    speed: Array
    mapped: Array
    to_surface: Array
    gradients: Array
    curvatures: Array
    """These two are of the localizer's score, at the true pose."""


def lesson(track: Track, structure: Structure, number: int) -> Lesson | None:
    frame, pose = track.frames[number], track.poses[number]
    surfaces, points = se2.rotate(-pose[2], structure.within(pose[:2], REACH_M)), frame.single[:, :2]
    if len(surfaces) < NEIGHBOURS:
        return None
    distances, nearest = KDTree(surfaces).query(points, NEIGHBOURS)
    shares = np.exp(-0.5 * (distances**2 - distances[:, :1] ** 2) / SMOOTHING_M**2)[..., None]
    to_surface = (shares * surfaces[nearest]).sum(axis=1) / shares.sum(axis=1) - points
    pull = ForeignTarget(surfaces, RangeError()).pull(points.astype(float))
    before, after = max(number - 1, 0), min(number + 1, len(track) - 1)
    seconds = (track.frames[after].time_ns - track.frames[before].time_ns) / 1e9
    speed = se2.between(track.poses[before], track.poses[after])[:1] / seconds
    parts = speed, distances[:, 0] < MAPPED_M, to_surface, pull.gradients, pull.curvatures
    return Lesson(
        frame.single, frame.wide, lidar_view(structure, pose), *(p.astype(np.float32) for p in parts)
    )


class ScanTask:
    steps, learning_rate = 2500, 3e-3

    def __init__(
        self,
        training: Sequence[tuple[Track, Plan]],
        held: Sequence[tuple[Track, Plan]],
        settings: Settings,
        adversarial: bool = False,
        independent: bool = True,
    ) -> None:
        """Each track's poses are in its map's frame. They are `independent` if no localizer made them."""
        self.network = OccupancyNet("scan", adversarial)
        self._held, self._settings, self._independent = held, settings, independent
        self._lessons: list[Lesson] = []
        for track, plan in training:
            structure = Structure(plan.points)
            self._lessons += filter(None, (lesson(track, structure, k) for k in range(len(track))))
        if not self._lessons:
            raise InputError("the lidar map shows nothing along the drive; give one in the reference's frame")

    def batch(self, rng: np.random.Generator) -> dict[str, Tensor]:
        chosen = [self._lessons[k] for k in rng.integers(len(self._lessons), size=SCANS)]
        batch = {
            name: padded(rows) for name, rows in zip(Lesson._fields, zip(*chosen, strict=True), strict=True)
        }
        poses = rng.uniform(-1, 1, (SCANS, 3)) * [2, 2, np.pi]
        sighted = rng.random(SCANS) > BLIND_SHARE
        return batch | {
            "poses": torch.from_numpy(poses).float(),
            "sighted": torch.from_numpy(sighted).float(),
        }

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        clouds, poses, lidar, mapped = batch["cloud"], batch["poses"], batch["lidar"], batch["mapped"]
        found = translate(self.network, clouds, batch["wide"], batch["speed"][:, 0], poses, batch["sighted"])
        teacher = birds_eye(transform(poses, lidar[..., :2]), 3 * lidar[..., 2], SIZE, CELL_M).clamp(max=1)
        weights = clouds[..., 2]
        shares = weights / weights.sum()
        missed = functional.smooth_l1_loss(found.shifts, batch["to_surface"], reduction="none", beta=0.2).sum(
            -1
        )
        errors = pose_errors(
            clouds[..., :2], found.weighed(weights), found.shifts, batch["gradients"], batch["curvatures"]
        )
        return picture_losses(self.network, found.pictures, found.logits, teacher) | {
            "mapped": functional.binary_cross_entropy_with_logits(
                found.mapped, mapped, shares, reduction="sum"
            ),
            "shift": 4 * (shares * mapped * missed).sum(),
            "pose": torch.log1p((errors / POSE_SCALE_M).square().sum(-1)).mean(),
        }

    def validate(self) -> Validation:
        changes = [partial(translated, network=self.network, blind=b) for b in (False, True)]
        errors = [
            localization_errors(track, [(plan, change) for change in (None, *changes)], self._settings)
            for track, plan in self._held
        ]
        track, plan = self._held[0]
        frame, pose = track.frames[len(track) // 2], track.poses[len(track) // 2]
        found = translate_one(self.network, submap_of(frame.single), submap_of(frame.wide), 0.0, False)
        occupancy = found.logits[0].sigmoid().cpu().numpy()
        cells = np.argwhere(occupancy > 0.25)
        panels = [
            Panel("A held-out scan", frame.single),
            Panel("Its occupancy", np.column_stack([(cells - (SIZE - 1) / 2) * CELL_M, occupancy[*cells.T]])),
            Panel("The lidar map", lidar_view(Structure(plan.points), pose) * [1, 1, 2]),
        ]
        panels = [panel._replace(reach_m=SIZE * CELL_M / 2) for panel in panels]
        notes = (BLIND_NOTE,) if self._independent else (BLIND_NOTE, OWN_POSES_NOTE)
        return Validation(compared(errors, self._independent), panels, notes)


def pose_errors(
    points: Tensor, weights: Tensor, shifts: Tensor, gradients: Tensor, curvatures: Tensor
) -> Tensor:
    """(B, 3) in metres: how far one step of the localizer's fit would move away from the true pose."""
    swing = points.flip(-1) * points.new_tensor([-1, 1]) / LEVER_M
    jacobians = torch.cat([torch.eye(2).to(points).expand_as(curvatures), swing[..., None]], -1)
    stiffness = (curvatures[..., None] * jacobians[:, :, None]).sum(-2)
    pulls = (jacobians * gradients[..., None] - stiffness * shifts[..., None]).sum(-2)
    information = (weights[..., None, None] * jacobians).flatten(1, 2).mT @ stiffness.flatten(1, 2)
    return torch.linalg.solve(information + torch.eye(3).to(points), (weights[..., None] * pulls).sum(1))
