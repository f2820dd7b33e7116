"""Teach an overhead image what the radar saw from its streets. The radar is the only teacher."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from oilbird.errors import InputError
from oilbird.formats.prior_maps import Plan
from oilbird.formats.prior_maps.overhead import CELL_M, Overhead
from oilbird.geometry import Array, se2
from oilbird.models.layers import birds_eye, padded
from oilbird.models.occupancy import OccupancyNet
from oilbird.models.occupancy_overhead import edges, radar_occupancy, structure
from oilbird.slam.foreign.correlation import EVEN_RANGE_M
from oilbird.slam.foreign.target import REACH_M
from oilbird.slam.settings import Settings
from oilbird.training.occupancy import picture_losses
from oilbird.training.occupancy_drives import compared, localization_errors
from oilbird.training.task import Panel, Validation
from oilbird.training.tracks import Track, seen_from

PATCH, CROP, CROPS = 144, 96, 6  # cells, cells, and how many to a batch
PATCH_EVERY_M, GATHER_M = 8.0, 45.0
BLUR_CELLS = 0.7
HALF_OCCUPIED = 0.08  # the weight that a cell gets from the average scan
GOLDEN_TURN = np.pi * (3 - np.sqrt(5))


class Patch(NamedTuple):
    picture: Array
    shown: Array
    teacher: Array


def patch(track: Track, image: Overhead, number: int, heading: float) -> Patch:
    """Around a frame. Traffic and weather fade from the teacher, as it is the mean of many scans."""
    pose, near = np.append(track.poses[number, :2], heading), track.near(number, GATHER_M)
    cloud = np.vstack([seen_from(se2.between(track.poses[k], pose), track.frames[k].single) for k in near])
    # Beams crowd together near the radar, where the traffic and the spray are.
    ranges = np.hstack([np.hypot(*track.frames[k].single[:, :2].T) for k in near])
    weights = cloud[:, 2] * np.minimum(ranges / EVEN_RANGE_M, 1.5) ** 2 / (HALF_OCCUPIED * len(near))
    mass = birds_eye(padded([cloud[:, :2]]), padded([weights]), PATCH, CELL_M)[0].numpy()
    mass = cv2.GaussianBlur(mass, (0, 0), BLUR_CELLS)
    picture, shown = image.window(pose, PATCH)
    return Patch(picture.astype(np.float16), shown, (mass**2 / (1 + mass**2)).astype(np.float16))


class OverheadTask:
    steps, learning_rate = 8000, 6e-3

    def __init__(
        self,
        training: Sequence[tuple[Track, Overhead]],
        held: Sequence[tuple[Track, Overhead]],
        settings: Settings,
        adversarial: bool = False,
    ) -> None:
        """Each track's poses are in its image's frame."""
        self.network = OccupancyNet("overhead", adversarial)
        self._held, self._settings = held, settings
        self._patches: list[Patch] = []
        for track, image in training:
            numbers = np.unique(track.driven_m // PATCH_EVERY_M, return_index=True)[1]
            patches = (patch(track, image, k, GOLDEN_TURN * count) for count, k in enumerate(numbers))
            if not (covered := [each for each in patches if each.shown.mean() > 0.5]):
                raise InputError(
                    f"{image.path} does not cover the drive; give an image in the reference's frame"
                )
            self._patches += covered

    def batch(self, rng: np.random.Generator) -> dict[str, Tensor]:
        crops = [_varied(self._patches[k], rng) for k in rng.integers(len(self._patches), size=CROPS)]
        columns = zip(Patch._fields, zip(*crops, strict=True), strict=True)
        return {name: torch.from_numpy(np.array(rows, np.float32)) for name, rows in columns}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        logits, _ = self.network(batch["picture"])
        return picture_losses(self.network, batch["picture"], logits, batch["teacher"], batch["shown"])

    def validate(self) -> Validation:
        learned = partial(radar_occupancy, self.network)
        track, image = self._held[0]
        shown = patch(track, image, len(track) // 2, np.pi / 2)
        picture = shown.picture.astype(np.float32)
        methods = edges, learned, partial(ignoring, learned(self._patches[0].picture))
        errors = []
        for track, image in self._held:
            box = np.vstack([track.poses[:, :2] - REACH_M, track.poses[:, :2] + REACH_M])
            plans = [Plan(structure(method, image, box), guessed=True) for method in methods]
            errors.append(localization_errors(track, [(plan, None) for plan in plans], self._settings))
        panels = {
            "Held-out road": (0.45 + picture.transpose(1, 2, 0) / 5).clip(0, 1),
            "Its edges": edges(picture),
            "Learned occupancy": learned(picture),
            "What the radar saw": shown.teacher.astype(np.float32),
        }
        north_up = [Panel(title, values[::-1, ::-1], cloud=False) for title, values in panels.items()]
        return Validation(compared(errors), north_up, default="The image's edges")


def ignoring(street: Array, picture: Array) -> Array:
    """The same street everywhere, whatever the picture shows."""
    return np.pad(street, [(0, max(0, side - len(street))) for side in picture.shape[1:]], mode="symmetric")


def _varied(whole: Patch, rng: np.random.Generator) -> Patch:
    """A part of it, turned and mirrored, in another light."""
    (top, left), (down, across) = rng.integers(PATCH - CROP + 1, size=2), rng.choice([-1, 1], 2)
    parts = [each[..., top : top + CROP, left : left + CROP][..., ::down, ::across] for each in whole]
    picture, shown, teacher = (each.swapaxes(-1, -2) for each in parts) if rng.random() < 0.5 else parts
    greyness = 1.0 if rng.random() < 0.05 else rng.uniform(-0.3, 0.4)
    mixture = np.exp(rng.normal(0, 0.2)) * (
        (1 - greyness) * np.eye(3) + greyness / 3 + rng.normal(0, 0.04, (3, 3))
    )
    cast = rng.normal(0, 0.25) + rng.normal(0, 0.1, (3, 1, 1))
    return Patch((np.tensordot(mixture, picture.astype(np.float32), 1) + cast) * shown, shown, teacher)
