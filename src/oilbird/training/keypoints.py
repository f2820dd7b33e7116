"""Train keypoints through a Kabsch solve: from poses, or by expectation-maximization (as in HERO)."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oilbird.geometry import Array, se2
from oilbird.models.kabsch import agreement, kabsch
from oilbird.models.keypoints import INLIER_M, KeypointNet, KeypointRegistrar, detect, register
from oilbird.models.layers import padded, submap_of, transform
from oilbird.odometry.planar.registrar import PlanarRegistrar
from oilbird.protocols import Registrar
from oilbird.training.task import Comparison, Panel, Validation
from oilbird.training.tracks import Track, pick, seen_from, weathered

PAIRS = 3
BASELINE_M = 25.0
SCANS_APART = 8  # without poses, only time can say which scans overlap
SHARPNESS = 12.0  # turns similarities into logits
LEVER_M = 30.0  # makes an error in heading count as one in position
RIGHT_M, RIGHT_DEG = 0.5, 1.0
MOST_PAIRS = 100


class KeypointsTask:
    steps, learning_rate = 2000, 4e-3

    def __init__(self, training: Sequence[Track], held: Sequence[Track], unsupervised: bool = False) -> None:
        self.network = KeypointNet()
        self._training, self._held, self._unsupervised = training, held, unsupervised

    def batch(self, rng: np.random.Generator) -> dict[str, Tensor]:
        targets: list[Array] = []
        sources: list[Array] = []
        poses = []
        for _ in range(PAIRS):
            number, first = pick(self._training, rng)
            track, mirror = self._training[number], rng.choice([-1, 1])
            in_time = range(max(first - SCANS_APART, 0), min(first + SCANS_APART + 1, len(track)))
            nearby = in_time if self._unsupervised else track.near(first, BASELINE_M)
            second = rng.choice([k for k in nearby if k != first] or [first])
            viewpoints = rng.uniform(-1, 1, (2, 3)) * [4, 4, np.pi]
            for clouds, k, viewpoint in ((targets, first, viewpoints[0]), (sources, second, viewpoints[1])):
                cloud = track.frames[k].wide if rng.random() < 0.6 else track.frames[k].single
                clouds.append(
                    weathered(seen_from(viewpoint, cloud), rng) * [1, mirror, np.exp(rng.normal(0, 0.2))]
                )
            poses.append(
                se2.between(*se2.compose(track.poses[[first, second]], viewpoints)) * [1, mirror, mirror]
            )
        return {"clouds": padded(targets + sources)} | (
            {} if self._unsupervised else {"poses": padded(poses)}
        )

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        found = self.network(batch["clouds"])
        target, source = found.part(slice(PAIRS)), found.part(slice(PAIRS, None))
        if self._unsupervised:  # the expectation: the poses that the network's own matches agree on
            guesses = [
                register(source.part(slice(k, k + 1)), target.part(slice(k, k + 1))) for k in range(PAIRS)
            ]
            poses = padded([np.zeros(3) if guess is None else guess for guess in guesses]).to(found.points)
            known = poses.new_tensor([guess is not None for guess in guesses])
        else:
            poses, known = batch["poses"], found.points.new_ones(PAIRS)

        real = (source.weights > 0) * known[:, None]
        absent = (target.weights == 0)[:, None]
        moved = transform(poses, source.points)
        gaps, partners = torch.cdist(moved.detach(), target.points.detach()).masked_fill(absent, 1e3).min(2)
        paired = real * (gaps < 1.5 * INLIER_M)
        logits = (SHARPNESS * source.descriptors @ target.descriptors.transpose(1, 2)).masked_fill(
            absent, -30
        )
        confusion = functional.cross_entropy(logits.transpose(1, 2), partners, reduction="none")
        strayed = (moved - target.points.gather(1, partners[..., None].expand(-1, -1, 2))).square().sum(-1)

        matches = (3 * logits).softmax(2) @ target.points
        right = agreement(poses, source.points, matches, INLIER_M).detach()
        solved = kabsch(source.points, matches, source.weights * right)
        turned = torch.sin((solved[:, 2] - poses[:, 2]) / 2).abs() * 2
        error = (solved[:, :2] - poses[:, :2]).abs().sum(1) + LEVER_M * turned
        return {
            "pose": 0.3 * _mean(torch.log1p(error), known),
            "location": _mean(torch.log1p(strayed / 0.1), paired),
            "weight": _mean(functional.binary_cross_entropy(source.weights, right, reduction="none"), real),
            "descriptor": _mean(confusion, paired),
        }

    def validate(self) -> Validation:
        comparisons, rng = [], np.random.default_rng(0)
        for least_m, most_m in ((0, 10), (15, 25)):
            pairs = [
                (track, first, int(rng.choice(seconds)))
                for track in self._held
                for first in range(len(track))
                if (seconds := sorted(set(track.near(first, most_m)) - set(track.near(first, least_m))))
            ]
            scores = []
            for track, first, second in pairs[:: len(pairs) // MOST_PAIRS + 1]:
                turn = np.array([0, 0, rng.uniform(-np.pi, np.pi)])
                truth = se2.between(track.poses[first], track.poses[second] + turn)
                clouds = track.frames[first].single, seen_from(turn, track.frames[second].single)
                registrars = PlanarRegistrar(), KeypointRegistrar(self.network, PlanarRegistrar())
                scores.append([is_right(located(registrar, *clouds), truth) for registrar in registrars])
            if scores:
                default, learned = (100 * np.mean(scores, axis=0)).tolist()
                measure = f"Scans {least_m} to {most_m} m apart: within {RIGHT_M} m and {RIGHT_DEG:g}°, %"
                comparisons.append(Comparison(measure, default, learned, True, True))
        cloud = self._held[0].frames[len(self._held[0]) // 2].single
        points, weights, _ = (column[0].cpu().numpy() for column in detect(self.network, cloud))
        keypoints = np.column_stack([points, weights / (weights.max() + 1e-9)])
        return Validation(
            comparisons, [Panel("A held-out scan", cloud), Panel("Its keypoints, by weight", keypoints)]
        )


def located(registrar: Registrar, target: Array, source: Array) -> Array | None:
    match = registrar.prepare(submap_of(target)).locate(submap_of(source))
    return match and se2.from_matrix(match.T_target_source)


def is_right(pose: Array | None, truth: Array) -> bool:
    return pose is not None and bool(
        np.hypot(*(pose - truth)[:2]) <= RIGHT_M
        and abs(se2.wrap(pose[2] - truth[2])) <= np.radians(RIGHT_DEG)
    )


def _mean(values: Tensor, shares: Tensor) -> Tensor:
    return (values * shares).sum() / shares.sum().clamp(min=1)
