"""Where landmarks are in a picture: optical flow proposes, and each landmark's own patch decides."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from oilbird.geometry import Array
from oilbird.odometry.visual import patches
from oilbird.odometry.visual.adjustment import rays
from oilbird.odometry.visual.exposure import Picture
from oilbird.odometry.visual.lens import Lens
from oilbird.odometry.visual.local_map import LocalMap

MIN_CORRELATION, STALE_CORRELATION = 0.75, 0.9
STALE_WARP = 0.35  # how far a patch may be stretched before it is cut afresh
MAX_SLIDE_PX, MAX_SIGMA_PX = 4.0, 1.5
FLOW_WINDOW, FLOW_LEVELS = 15, 3


class Tracks(NamedTuple):
    ids: Array
    warps: Array
    sights: Array
    correlations: Array

    @property
    def pixels(self) -> Array:
        return self.warps[:, :, 2]

    def take(self, rows: Array) -> Self:
        return type(self)(*(column[rows] for column in self))

    def join(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(self, other, strict=True)))


NO_TRACKS = Tracks(np.empty(0, int), np.empty((0, 2, 3)), np.empty((0, 3, 3)), np.empty(0))


def follow(
    tracks: Tracks, before: Picture, now: Picture, expected_pose: Array, map_: LocalMap, lens: Lens
) -> Tracks:
    if not len(tracks.ids):
        return tracks
    expected = lens.project(rays(map_.landmarks[tracks.ids], expected_pose))
    expected = np.where(np.isfinite(expected), expected.clip(-1e4, 1e4), tracks.pixels)
    flowed, _, _ = cv2.calcOpticalFlowPyrLK(
        before.even,
        now.even,
        tracks.pixels.astype(np.float32),
        expected.astype(np.float32),
        winSize=(FLOW_WINDOW, FLOW_WINDOW),
        maxLevel=FLOW_LEVELS,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.05),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    found = find(tracks.ids, flowed, now, map_, lens)
    missed = ~np.isin(tracks.ids, found.ids)  # flow is often dragged off by something nearer
    return found.join(find(tracks.ids[missed], expected[missed], now, map_, lens))


def find(ids: Array, near: Array, picture: Picture, map_: LocalMap, lens: Lens) -> Tracks:
    """The landmarks whose patches fit within a few pixels of where they are sought."""
    warps = map_.warps[ids]
    warps[:, :, 2] = near
    correlations, covariances = patches.align(picture.smooth, map_.patches[ids], warps)
    area = warps[:, 0, 0] * warps[:, 1, 1] - warps[:, 0, 1] * warps[:, 1, 0]
    rows = np.flatnonzero(
        (correlations > MIN_CORRELATION)
        & (np.linalg.norm(warps[:, :, 2] - near, axis=1) < MAX_SLIDE_PX)
        & (covariances[:, 0, 0] + covariances[:, 1, 1] < MAX_SIGMA_PX**2)
        & (area > 0.2)
    )
    sights = lens.sights(warps[rows, :, 2])
    sights[:, :2] = patches.whitening(warps[rows], covariances[rows]) @ sights[:, :2] / picture.doubt
    return Tracks(ids[rows], warps[rows], sights, correlations[rows]).take(
        np.isfinite(sights.sum(axis=(1, 2)))
    )


def begin(ids: Array, pixels: Array, picture: Picture, map_: LocalMap, lens: Lens) -> Tracks:
    """Give landmarks the patches around these pixels."""
    map_.warps[ids] = patches.upright(pixels)
    map_.patches[ids] = patches.cut(picture.smooth, map_.warps[ids])
    return find(ids, pixels, picture, map_, lens)


def remember(tracks: Tracks, picture: Picture, map_: LocalMap) -> None:
    """Keep each warp for the next frame, and renew the patches that no longer look like their landmark."""
    map_.warps[tracks.ids] = tracks.warps
    stretch = np.abs(tracks.warps[:, :, :2] - np.eye(2)).max(axis=(1, 2))
    stale = tracks.take((stretch > STALE_WARP) | (tracks.correlations < STALE_CORRELATION))
    map_.warps[stale.ids] = patches.upright(stale.pixels)
    map_.patches[stale.ids] = patches.cut(picture.smooth, map_.warps[stale.ids])


def apart(candidates: Array, taken: Array, spacing: float) -> Array:
    """The rows of the candidates that keep their distance from what is taken, and from earlier rows."""
    free = KDTree(taken).query(candidates, distance_upper_bound=spacing)[0] > spacing
    rows = np.flatnonzero(free)
    pairs = KDTree(candidates[rows]).query_pairs(spacing, output_type="ndarray")
    for first, second in rows[pairs[pairs[:, 0].argsort()]].tolist():
        free[second] &= not free[first]
    return np.flatnonzero(free)
