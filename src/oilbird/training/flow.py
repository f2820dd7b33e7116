"""Scene flow without labels. Each loss is on points that the network was not shown, or it would copy them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from oilbird.geometry import Array, se3
from oilbird.models.flow import MOST_POINTS, FlowNet, Prediction
from oilbird.models.flow_geometry import Cloud, nearest, places, stacked, take, thinned, turned
from oilbird.models.flow_motion import Motion
from oilbird.training.flow_clips import Clip, Pair
from oilbird.training.task import Validation

CLIPS, PAIRS = 2, 2  # in a batch, and in each of its clips
HIDDEN = (0.15, 0.35)  # of a scan's points
OWN_SHARE = 0.6  # of the batches, when other sensors help
SMOOTHNESS, ODOMETRY = 0.1, 1.0
SURPRISE_FLOOR = 3.0  # added to a log-likelihood, so that the report can draw it above zero
MIRROR = np.array([1, -1, 1, 1, 1], np.float32)


class FlowTask:
    steps = 1500
    learning_rate = 1e-2

    def __init__(
        self, sensors: Sequence[Sequence[Clip]], scale: float, validate: Callable[[FlowNet], Validation]
    ) -> None:
        """`sensors` holds the clips of each, and the first is the one that the model is for."""
        self.network, self._validate = FlowNet(scale, len(sensors)), validate
        self._starts = [[(clip, k) for clip in clips for k in range(len(clip))] for clips in sensors]

    def batch(self, rng: np.random.Generator) -> dict[str, Tensor]:
        helps = len(self._starts) > 1 and rng.random() > OWN_SHARE
        sensor = int(rng.integers(1, len(self._starts))) if helps else 0
        starts = self._starts[sensor]
        runs = [_run(starts[k][0], starts[k][1], rng) for k in rng.integers(len(starts), size=CLIPS)]
        pairs = [pair for step in zip(*runs, strict=True) for pair in step]
        shown, hidden = zip(*(_split(pair.first, rng) for pair in pairs), strict=True)
        known = [pair.T_second_first is not None for pair in pairs]
        odometry = [
            np.zeros(6) if (T := pair.T_second_first) is None else se3.as_vector(T)[:6] for pair in pairs
        ]
        follows = [step > 0 and run[step] is not run[step - 1] for step in range(PAIRS) for run in runs]
        tensors = {
            "shown": stacked(shown),
            "hidden": stacked(hidden),
            "target": stacked([thinned(pair.second, MOST_POINTS) for pair in pairs]),
            "dt": torch.tensor([[pair.dt_s] for pair in pairs]),
            "odometry": torch.tensor(np.column_stack([odometry, known]), dtype=torch.float32),
            "follows": torch.tensor(follows, dtype=torch.float32),
            "sensor": torch.full((len(pairs),), sensor),
        }
        return {name: each.unflatten(0, (PAIRS, CLIPS)) for name, each in tensors.items()}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        motion, steps = Motion.unknown(batch["dt"][0]), []
        for step in range(PAIRS):
            shown, hidden, target = (Cloud.of(batch[name][step]) for name in ("shown", "hidden", "target"))
            dt, follows = batch["dt"][step], batch["follows"][step]
            before = Motion._make([*(each * follows[:, None] for each in motion[:3]), follows])
            found = self.network(shown, target, hidden, dt, before, batch["sensor"][step])
            motion, shares = found.motion, hidden.valid / hidden.valid.sum()
            steps.append(
                {
                    "Doppler": (shares * (found.surprise + _off_doppler(found, hidden))).sum()
                    + SURPRISE_FLOOR,
                    "Chamfer": (shares * chamfer(found, hidden, target, dt)).sum(),
                    "smoothness": SMOOTHNESS * found.roughness,
                    "odometry": ODOMETRY * _odometry_error(found, hidden, batch["odometry"][step]),
                }
            )
        return {name: torch.stack([step[name] for step in steps]).mean() for name in steps[0]}

    def validate(self) -> Validation:
        return self._validate(self.network)


def chamfer(found: Prediction, cloud: Cloud, target: Cloud, dt: Tensor) -> Tensor:
    """(B, Q) from each carried point to the nearest of the target, robustly and in units of its noise."""
    carried = found.carried(cloud.points, dt)
    rows = nearest(places(carried), places(target.points), 6)
    offsets = cloud.in_polar_axes(take(target.points, rows) - carried[:, :, None]) / cloud.spread()
    return offsets.square().sum(-1).amin(-1).log1p() * (1 - found.chances[..., 2].detach())


def _off_doppler(found: Prediction, cloud: Cloud) -> Tensor:
    """(B, Q) a range changes as its Doppler says, so the matches must not pull the flow far from that."""
    return ((cloud.radial * found.extra[:, None]).sum(-1) / cloud.spread()[..., 0, 0]).square() / 2


def _odometry_error(found: Prediction, cloud: Cloud, odometry: Tensor) -> Tensor:
    """The mean distance between where the two motions carry a standing point."""
    ours = turned(found.turn, cloud.points) + found.shift[:, None]
    theirs = turned(odometry[:, 3:6], cloud.points) + odometry[:, None, :3]
    weights = cloud.valid * odometry[:, 6:]
    return (weights * (ours - theirs).norm(dim=-1).log1p()).sum() / (weights.sum() + 1)


def _run(clip: Clip, start: int, rng: np.random.Generator) -> list[Pair]:
    """Consecutive pairs, perhaps mirrored or each taken backward. A clip that ends repeats its last."""
    backward, mirrored = rng.random(2) < 0.5
    pairs = [_reversed(pair) if backward else pair for pair in clip[start : start + PAIRS]]
    pairs = [_mirrored(pair) if mirrored else pair for pair in pairs]
    return pairs + pairs[-1:] * (PAIRS - len(pairs))


def _reversed(pair: Pair) -> Pair:
    pose = pair.T_second_first
    return Pair(pair.second, pair.first, -pair.dt_s, None if pose is None else np.linalg.inv(pose))


def _mirrored(pair: Pair) -> Pair:
    pose, flips = pair.T_second_first, np.outer(MIRROR[:4], MIRROR[:4])
    return Pair(pair.first * MIRROR, pair.second * MIRROR, pair.dt_s, None if pose is None else pose * flips)


def _split(rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    rows, hidden = rng.permutation(rows), int(rng.uniform(*HIDDEN) * len(rows)) + 1
    return rows[hidden:][:MOST_POINTS], rows[:hidden][:MOST_POINTS]
