"""Pose graphs in SE(2), SE(3) and Sim(3), behind one interface of 4 x 4 matrices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gtsam
import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array, se2
from oilbird.protocols import Group

# Cauchy widths in standard deviations. The first lets a true loop bend a drifted path; the last ignores
# a loop that the rest of the graph contradicts.
ROBUST_WIDTHS = (30.0, 10.0, 3.0)
REJECT_SIGMAS = 8.0


class Edge(NamedTuple):
    first: int
    second: int
    T_first_second: Array
    covariance: Array


class Fix(NamedTuple):
    """A measured horizontal position of a node."""

    node: int
    position: Array
    sigma_m: float


class _Manifold:
    """Translates between matrices and GTSAM, whose tangent vectors put rotation first in three dimensions."""

    def __init__(self, group: Group) -> None:
        self.group = group
        name = {"SE2": "Pose2", "SE3": "Pose3", "Sim3": "Similarity3"}[group]
        self._axes = {"SE2": [0, 1, 5], "SE3": [3, 4, 5, 0, 1, 2], "Sim3": [3, 4, 5, 0, 1, 2, 6]}[group]
        self._between, self._prior = (
            getattr(gtsam, f"BetweenFactor{name}"),
            getattr(gtsam, f"PriorFactor{name}"),
        )

    def element(self, matrix: Array) -> Any:
        if self.group == "SE2":
            return gtsam.Pose2(*se2.from_matrix(matrix))
        scale = np.cbrt(np.linalg.det(matrix[:3, :3]))
        rotation = gtsam.Rot3.ClosestTo(matrix[:3, :3] / scale)
        if self.group == "SE3":
            return gtsam.Pose3(rotation, matrix[:3, 3])
        return gtsam.Similarity3(rotation, matrix[:3, 3] / scale, scale)  # GTSAM scales after translating

    def matrices(self, values: gtsam.Values) -> Array:
        if self.group == "SE2":
            return se2.as_matrix(gtsam.utilities.extractPose2(values).reshape(-1, 3))
        if self.group == "SE3":
            return np.array([values.atPose3(key).matrix() for key in range(values.size())])
        homogeneous = np.array([values.atSimilarity3(key).matrix() for key in range(values.size())])
        return homogeneous / homogeneous[:, 3:, 3:]

    def values(self, poses: Sequence[Array] | Array, first: int = 0) -> gtsam.Values:
        values = gtsam.Values()
        for key, pose in enumerate(poses, first):
            values.insert(key, self.element(pose))
        return values

    def between(self, edge: Edge, robust_width: float | None = None) -> Any:
        noise = gtsam.noiseModel.Gaussian.Covariance(edge.covariance[np.ix_(self._axes, self._axes)])
        return self._between(
            edge.first, edge.second, self.element(edge.T_first_second), _robust(noise, robust_width)
        )

    def anchor(self, pose: Array, sigma: float) -> Any:
        return self._prior(0, self.element(pose), gtsam.noiseModel.Isotropic.Sigma(len(self._axes), sigma))

    def fix(self, fix: Fix, robust_width: float) -> Any:
        if self.group == "Sim3":  # GTSAM's position factors take rigid poses only
            raise InputError("a camera's map has no scale, so GPS cannot place it; finish without the track")
        if self.group == "SE2":
            noise = _robust(gtsam.noiseModel.Isotropic.Sigma(2, fix.sigma_m), robust_width)
            return gtsam.PoseTranslationPrior2D(fix.node, gtsam.Pose2(0.0, fix.position[:2]), noise)
        noise = _robust(gtsam.noiseModel.Diagonal.Sigmas(fix.sigma_m * np.array([1, 1, 100])), robust_width)
        return gtsam.GPSFactor(fix.node, fix.position, noise)


def _robust(noise: Any, width: float | None) -> Any:
    if width is None:
        return noise
    return gtsam.noiseModel.Robust.Create(gtsam.noiseModel.mEstimator.Cauchy.Create(width), noise)


def optimise(
    group: Group, poses: Array, odometry: Sequence[Edge], loops: Sequence[Edge], fixes: Sequence[Fix] = ()
) -> tuple[Array, list[bool]]:
    """The best poses, and which loops they honour. Without fixes, the first pose stays where it is."""
    manifold = _Manifold(group)
    trusted = gtsam.NonlinearFactorGraph()
    trusted.add(manifold.anchor(poses[0], 1e3 if fixes else 1e-6))
    for edge in odometry:
        trusted.add(manifold.between(edge))

    def solve(values: gtsam.Values, kept: Sequence[bool], width: float) -> gtsam.Values:
        graph = gtsam.NonlinearFactorGraph(trusted)
        for loop in (loop for loop, keep in zip(loops, kept, strict=True) if keep):
            graph.add(manifold.between(loop, width))
        for fix in fixes:
            graph.add(manifold.fix(fix, width))
        return gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()

    values, kept = manifold.values(poses), [True] * len(loops)
    for width in ROBUST_WIDTHS:
        values = solve(values, kept, width)
    kept = [manifold.between(loop).error(values) < REJECT_SIGMAS**2 / 2 for loop in loops]
    return manifold.matrices(values if all(kept) else solve(values, kept, ROBUST_WIDTHS[-1])), kept


class LiveGraph:
    """Grows a node at a time, and re-solves only the part that a loop touches."""

    def __init__(self, group: Group) -> None:
        self._manifold = _Manifold(group)
        settings = gtsam.ISAM2Params()
        settings.relinearizeSkip = 1  # GTSAM's 10 would leave the second update of `solve` nothing to do
        settings.setFactorization("QR")  # Cholesky fails on the conditioning of a chain of several kilometres
        self._solver = gtsam.ISAM2(settings)
        self._poses = np.empty((64, 4, 4))
        self._count = self._solved = 0
        self._waiting = gtsam.NonlinearFactorGraph()

    @property
    def poses(self) -> Array:
        return self._poses[: self._count]

    def add_node(self, pose: Array, from_previous: Edge | None) -> None:
        if self._count == len(self._poses):
            self._poses = np.concatenate([self._poses, np.empty_like(self._poses)])
        self._poses[self._count] = pose
        self._count += 1
        self._waiting.add(
            self._manifold.between(from_previous) if from_previous else self._manifold.anchor(pose, 1e-3)
        )
        if self._count - self._solved >= 50:  # so that the first loop does not pay for the whole drive
            self._update()

    def add_loop(self, edge: Edge) -> None:
        self._waiting.add(self._manifold.between(edge, ROBUST_WIDTHS[0]))

    def solve(self) -> None:
        self._update()
        self._solver.update()
        self._poses[: self._count] = self._manifold.matrices(self._solver.calculateEstimate())

    def _update(self) -> None:
        self._solver.update(self._waiting, self._manifold.values(self.poses[self._solved :], self._solved))
        self._waiting, self._solved = gtsam.NonlinearFactorGraph(), self._count
