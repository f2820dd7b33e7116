"""What learned scene flow is held against. Each gives a `T_second_first` for a pair of scans."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from oilbird.geometry import Array, se3
from oilbird.models.flow_geometry import Cloud, stacked, vote_velocity
from oilbird.models.flow_motion import Motion
from oilbird.training.flow_clips import Clip, Pair

ICP_ITERATIONS = 30
ICP_SETTINGS = tuple(product((0.5, 2.0), (False, True), (False, True)))


def rigid_icp(pair: Pair, width_m: float = 1.0, by_doppler: bool = False, level: bool = True) -> Array:
    """Point to point, with a robust kernel that narrows to `width_m`.

    With `by_doppler` it starts from the Doppler's translation, and leaves out the points that move.
    With `level` it works in plan, where a radar's poor heights cannot tilt it.
    """
    pose, sources, targets = np.eye(4), pair.first[:, :3].astype(float), pair.second[:, :3]
    if level:
        sources, targets = sources * [1, 1, 0], targets * [1, 1, 0]
    if by_doppler:
        (velocity, ours), (_, theirs) = standing(pair.first), standing(pair.second)
        pose[:3, 3] = -velocity * pair.dt_s * [1, 1, not level]
        if min(ours.sum(), theirs.sum()) >= 3:
            sources, targets = sources[ours], targets[theirs]
    tree = KDTree(targets)
    for width in np.geomspace(3.0, width_m, ICP_ITERATIONS // 3).tolist() + [width_m] * ICP_ITERATIONS:
        distances, rows = tree.query(se3.transform(pose, sources))
        before, pose = pose, _kabsch(sources, targets[rows], (1 + (distances / width) ** 2) ** -2)
        if width == width_m and np.abs(pose - before).max() < 1e-4:
            break
    return pose


def standing(rows: Array, gate_mps: float = 0.5) -> tuple[Array, Array]:
    """The radar's velocity by RANSAC, and the points whose Doppler fits it."""
    cloud = Cloud.of(stacked([rows]))
    unknown = Motion.unknown(cloud.ranges)
    velocity = vote_velocity(cloud, unknown.velocity, unknown.known)
    return velocity[0].numpy(), cloud.own_speed(velocity)[0, : len(rows)].abs().numpy() < gate_mps


def usual_step(clips: Sequence[Clip]) -> Array:
    """The best that a model could do if it ignored its input: the median step of its training data."""
    pairs = [pair for clip in clips for pair in clip]
    sample = pairs[:: len(pairs) // 100 + 1]
    steps = [rigid_icp(pair) if pair.T_second_first is None else pair.T_second_first for pair in sample]
    return se3.from_vector(np.median([se3.as_vector(step)[:6] for step in steps], axis=0))


def rigid_flow(T_second_first: Array, rows: Array) -> Array:
    return se3.transform(T_second_first, rows[:, :3]) - rows[:, :3]


def _kabsch(sources: Array, targets: Array, weights: Array) -> Array:
    source_mean, target_mean = (np.average(each, axis=0, weights=weights) for each in (sources, targets))
    # The small identity settles the axes that points in a plane, or on a line, leave open.
    moments = (targets - target_mean).T * weights @ (sources - source_mean) + 1e-6 * np.eye(3)
    u, _, vt = np.linalg.svd(moments)
    pose = np.eye(4)
    pose[:3, :3] = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    pose[:3, 3] = target_mean - pose[:3, :3] @ source_mean
    return pose
