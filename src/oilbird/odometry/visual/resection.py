"""The pose of a view among known points, from descriptors alone."""

from typing import NamedTuple

import cv2
import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.visual.adjustment import locate
from oilbird.odometry.visual.lens import sights_along
from oilbird.odometry.visual.matching import match, match_near

MIN_SEEDS, MIN_MATCHES = 10, 25
SIGMA_PX, INLIER_SIGMAS, SEARCH_PX = 1.5, 2.5, 12.0


class Resection(NamedTuple):
    pose: Array
    covariance: Array
    known: Array
    """The rows of the points that fit."""
    seen: Array
    """The rows of the directions that they fit."""


def resect(
    points: Array,
    known_vectors: Array,
    directions: Array,
    seen_vectors: Array,
    pixel_rad: float,
    guess: Array | None = None,
) -> Resection | None:
    """Three-point RANSAC unless there is a guess, then a search around where each point should be."""
    radii = [SEARCH_PX * pixel_rad] if guess is None else [3 * SEARCH_PX * pixel_rad, SEARCH_PX * pixel_rad]
    if guess is None:
        known, seen = match(known_vectors, seen_vectors)
        guess = _consensus(points[known], directions[seen], SIGMA_PX * INLIER_SIGMAS * pixel_rad)
    if guess is None:
        return None
    pose = guess
    for radius in radii:
        offsets = points - pose[:3, 3]
        distances = np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-9
        known, seen = match_near(
            known_vectors, seen_vectors, offsets / distances @ pose[:3, :3], directions, radius
        )
        if len(known) < MIN_MATCHES:
            return None
        lengths = np.linalg.norm(points[known], axis=1, keepdims=True) + 1e-9
        landmarks = np.hstack([np.zeros((len(known), 3)), points[known] / lengths, 1 / lengths])
        sights = sights_along(directions[seen], SIGMA_PX * pixel_rad)
        spreads = np.zeros(len(known))
        pose, covariance, errors = locate(pose, landmarks, spreads, sights, (8.0, 4.0, 2.0, 1.5, 1.5))
    fits = errors < INLIER_SIGMAS
    if fits.sum() < max(MIN_MATCHES, len(fits) / 3):
        return None
    return Resection(pose, covariance, known[fits], seen[fits])


def _consensus(points: Array, directions: Array, tolerance: float) -> Array | None:
    ahead = directions[:, 2] > 0.3
    if ahead.sum() < MIN_SEEDS:
        return None
    found, turn, shift, inliers = cv2.solvePnPRansac(
        points[ahead].astype(np.float64),
        (directions[ahead, :2] / directions[ahead, 2:]).astype(np.float64),
        np.eye(3),
        np.zeros(4),
        iterationsCount=500,
        reprojectionError=1.5 * tolerance,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not (found and len(inliers) >= MIN_SEEDS and np.isfinite([turn, shift]).all()):
        return None
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(turn)[0].T
    pose[:3, 3] = -pose[:3, :3] @ shift.ravel()
    return pose
