"""The first landmarks, from a few views. While a rotation explains them, there are none."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.visual.adjustment import NEARNESS, Observations, adjust, cost

MIN_POINTS = 40
MIN_PARALLAX_RAD = 0.01  # the median that is left after the best rotation
MAX_MEDIAN_SIGMAS = 2.0
AMPLE_PARALLAX_PX = 8.0
RIVAL_COST, SAME_COURSE = 1.15, np.cos(0.25)
SCENE_DEPTH = 20.0  # sets the unit of length


class Start(NamedTuple):
    cost: float
    T_first_last: Array
    landmarks: Array
    spreads: Array
    errors: Array
    """The largest of each landmark."""


def initialise(sights: Array, turns: Array, pixel_rad: float) -> Start | None:
    """`sights` is (views, points, 3, 3), and `turns` holds each view's rotation into the first, roughly.

    A plane allows two motions between two views. The views in between tell them apart, or else we wait.
    """
    first, last = sights[0, :, 2], sights[-1, :, 2]
    if len(first) < MIN_POINTS:
        return None
    parallax = np.median(np.linalg.norm(first - last @ turns[-1].T, axis=1))
    if parallax < max(MIN_PARALLAX_RAD, 3 * pixel_rad):
        return None
    starts = [_refine(sights, turns, *motion) for motion in _motions(first, last, pixel_rad)]
    if not starts:
        return None
    best, *others = sorted(starts, key=lambda start: start.cost)
    # Plenty of parallax excuses larger errors, such as a rolling shutter's.
    best = best._replace(errors=best.errors / np.clip(parallax / pixel_rad / AMPLE_PARALLAX_PX, 1, 2))
    nearness = best.landmarks[:, NEARNESS]
    measured = (nearness > 8 * best.spreads) & (best.errors < 4)
    rivals = (
        other.cost < RIVAL_COST * best.cost and _course(other) @ _course(best) < SAME_COURSE
        for other in others
    )
    if any(rivals) or measured.sum() < max(0.4 * len(first), 0.75 * MIN_POINTS):
        return None
    if np.median(best.errors) > MAX_MEDIAN_SIGMAS:
        return None
    scale = SCENE_DEPTH * np.median(nearness[measured])
    best.T_first_last[:3, 3] *= scale
    nearness /= scale
    return best._replace(spreads=best.spreads / scale)


def _course(start: Start) -> Array:
    return start.T_first_last[:3, 3] / np.linalg.norm(start.T_first_last[:3, 3])


def _motions(first: Array, last: Array, pixel_rad: float) -> Iterator[tuple[Array, Array]]:
    """Rotations and directions of travel of the last view, from the essential matrix and the homography."""
    ahead = np.minimum(first[:, 2], last[:, 2]) > 0.3
    a, b = first[ahead, :2] / first[ahead, 2:], last[ahead, :2] / last[ahead, 2:]
    if len(a) < MIN_POINTS / 2:
        return
    essential, inliers = cv2.findEssentialMat(b, a, np.eye(3), cv2.USAC_DEFAULT, 0.999, pixel_rad)
    if essential is not None:
        _, rotation, course, _ = cv2.recoverPose(essential[:3], b, a, np.eye(3), mask=inliers)
        yield rotation, course.ravel()
    homography, inliers = cv2.findHomography(b, a, cv2.USAC_DEFAULT, 2 * pixel_rad)
    if homography is not None and inliers.mean() > 0.5:
        _, rotations, courses, normals = cv2.decomposeHomographyMat(homography, np.eye(3))
        for rotation, course, normal in zip(rotations, courses, normals, strict=True):
            if np.median(last @ normal) > 0 and np.linalg.norm(course) > 1e-6:
                yield rotation, course.ravel() / np.linalg.norm(course)


def _refine(sights: Array, turns: Array, rotation: Array, course: Array) -> Start:
    views, count = sights.shape[:2]
    first, last = sights[0, :, 2], sights[-1, :, 2] @ rotation.T
    across = np.cross(last, course)
    nearness = np.vecdot(np.cross(last, first), across) / (np.vecdot(across, across) + 1e-6)
    landmarks = np.column_stack([np.zeros((count, 3)), first, nearness])

    # The views in between are as far along as their parallax.
    parallax = np.median(np.linalg.norm(first - sights[:, :, 2] @ turns.mT, axis=2), axis=1)
    correction = cv2.Rodrigues(rotation @ turns[-1].T)[0]
    poses = np.tile(np.eye(4), (views, 1, 1))
    for pose, turn, share in zip(poses, turns, parallax / parallax[-1], strict=True):
        pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(share * correction)[0] @ turn, share * course

    seen = Observations(
        np.repeat(np.arange(count), views),
        np.tile(np.arange(views), count),
        np.ascontiguousarray(sights[::-1].swapaxes(0, 1).reshape(-1, 3, 3)),
    )
    spread = 3 * float(np.median(np.abs(nearness))) + 1e-6
    poses, landmarks, spreads, errors, *_ = adjust(poses[::-1].copy(), views - 1, landmarks, seen, spread, 15)
    errors = errors.reshape(count, views)
    errors[landmarks[:, NEARNESS] < -3 * spreads] = 10.0
    return Start(cost(errors), poses[0], landmarks, spreads, errors.max(axis=1))
