"""Retrieval and registration of point-radar submaps.

Both work on a levelled bird's-eye view, brought to a car's scale. Height is fitted afterwards, and radar
cross-section re-ranks the matches.
"""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from oilbird.geometry import Array, se3
from oilbird.odometry.planar.registrar import PlanarTarget
from oilbird.places.spectrum import SpectrumDescriber
from oilbird.protocols import Registration, Submap

STRENGTH_BINS = np.linspace(-40, 80, 31)  # dB
NEAR_M = 0.5  # in plan, for two points to be one thing
HEIGHT_SIGMAS = np.array([0.15, 3e-3, 3e-3])  # height, roll and pitch


def _levelling(submap: Submap) -> Array:
    """`T_level_body`. Every row of the extra holds the same up direction."""

    pose = np.eye(4)
    if len(up := submap.extras.get("up", np.zeros(0))):
        pose[:3, :3] = Rotation.align_vectors([0, 0, 1], up[0].astype(float))[0].as_matrix()
    return pose


def _plan(submap: Submap, T_level_body: Array, scale: float) -> Submap:
    return Submap(submap.scan, se3.transform(T_level_body, submap.points) / scale, submap.weights)


def _strength_shares(submap: Submap) -> Array:
    counts = np.histogram(submap.extras["strength_db"], STRENGTH_BINS, weights=submap.weights)[0] + 1e-6
    return counts / counts.sum()


class PointDescriber:
    def __init__(self, scale: float) -> None:
        self._scale, self._describer = scale, SpectrumDescriber()
        self.name = f"{self._describer.name} at scale {scale:g}"

    def describe(self, submap: Submap) -> Array:
        return self._describer.describe(_plan(submap, _levelling(submap), self._scale))


class PointRegistrar:
    def __init__(self, scale: float, spatial: bool) -> None:
        self.scale, self.spatial = scale, spatial

    def prepare(self, target: Submap) -> "PointTarget":
        return PointTarget(target, self.scale, self.spatial)


class PointTarget:
    def __init__(self, submap: Submap, scale: float, spatial: bool) -> None:
        self._scale, self._spatial = scale, spatial
        self._T_level_body, self._shares = _levelling(submap), _strength_shares(submap)
        self._plan = _plan(submap, self._T_level_body, scale)
        self._planar = PlanarTarget(self._plan)

    def locate(self, source: Submap) -> Registration | None:
        T_level_source = _levelling(source)
        plan = _plan(source, T_level_source, self._scale)
        match = self._planar.locate(plan)
        if match is None:
            return None
        # As in AutoPlace, a place whose echoes are of other strengths ranks lower.
        likeness = float(np.sqrt(self._shares * _strength_shares(source)).sum())
        match = match._replace(
            quality=match.quality * likeness**2, evidence=match.evidence | {"rcs_likeness": likeness}
        )
        return self._in_space(match, plan, T_level_source)

    def refine(self, source: Submap, T_target_source: Array) -> Registration | None:
        T_level_source = _levelling(source)
        plan, guess = (
            _plan(source, T_level_source, self._scale),
            self._T_level_body @ T_target_source @ T_level_source.T,
        )
        guess[:3, 3] /= self._scale
        match = self._planar.refine(plan, guess)
        return match and self._in_space(match, plan, T_level_source)

    def _in_space(self, match: Registration, plan: Submap, T_level_source: Array) -> Registration:
        pose, covariance = match.T_target_source.copy(), match.covariance.copy()
        if self._spatial:
            pose = pose @ se3.from_vector(np.r_[0, 0, self._fit_height(pose, plan), 0])
            covariance[2:5, 2:5] = np.diag(HEIGHT_SIGMAS**2)
        pose[:3, 3] *= self._scale
        to_source = np.kron(np.diag([self._scale, 1]), T_level_source[:3, :3].T)
        return match._replace(
            T_target_source=self._T_level_body.T @ pose @ T_level_source,
            covariance=to_source @ covariance @ to_source.T,
        )

    def _fit_height(self, pose: Array, plan: Submap) -> Array:
        """Height, roll and pitch, from points that coincide in plan and are nearest in height."""
        points = plan.points[:: len(plan.points) // 500 + 1]
        distances, partners = self._tree.query(
            se3.transform(pose, points)[:, :2], 4, distance_upper_bound=NEAR_M
        )
        paired = np.isfinite(distances[:, 0])
        if paired.sum() < 10:
            return np.zeros(3)
        points, heights = points[paired], np.append(self._plan.points[:, 2], np.inf)[partners[paired]]
        gaps, slopes = (
            heights - points[:, 2:],
            np.column_stack([np.ones(len(points)), points[:, 1], -points[:, 0]]),
        )
        fit = np.array([np.median(gaps[:, 0]), 0, 0])
        for width in (1.0, 1.0, 0.5, 0.5, 0.3, 0.3):
            misses = gaps - (slopes @ fit)[:, None]
            miss = misses[np.arange(len(misses)), np.abs(misses).argmin(axis=1)]
            weighted = slopes.T / (1 + (miss / width) ** 2)
            fit += np.linalg.solve(weighted @ slopes + np.diag([1e-3, 1e2, 1e2]), weighted @ miss)
        return fit

    @cached_property
    def _tree(self) -> KDTree:

        return KDTree(self._plan.points[:, :2])
