"""The keyframes and landmarks near the camera. Its size is bounded: what is culled lives on in submaps."""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.visual import patches
from oilbird.odometry.visual.adjustment import NEARNESS, Adjusted, Observations, adjust, rays

MIN_SHARED = 15  # landmarks, for two keyframes to be covisible
OUTLIER_SIGMAS = 4.0
MEASURED = 8.0  # an inverse distance, in its standard deviations
ROUNDS, LENS_ROUNDS = 3, 8


@dataclass(eq=False)
class Keyframe:
    frame: int
    pose: Array
    ids: Array
    sights: Array
    descriptors: Array
    points: Array | None = None
    """Of its submap, if it has one. They keep the scale of the landmarks."""

    def keep(self, rows: Array) -> None:
        self.ids, self.sights, self.descriptors = self.ids[rows], self.sights[rows], self.descriptors[rows]


class LocalMap:
    """A landmark's id is its row in each array. Rows that no keyframe sees are used again."""

    def __init__(self) -> None:
        self.keyframes: list[Keyframe] = []
        self.landmarks = np.empty((0, 7))
        self.spreads = np.empty(0)
        """The standard deviation of each inverse distance."""
        self.patches = np.empty((0, patches.SIDE**2), np.float32)
        self.warps = np.empty((0, 2, 3))
        """Where each patch was last seen."""
        self.descriptors = np.empty((0, 0))
        self.nearness = 0.0
        """The usual inverse distance in view. Zero until there is parallax."""

    def create(self, pose: Array, directions: Array, in_use: Array) -> Array:
        """Ids for new landmarks, at the usual distance until they are seen again."""
        taken = self._marked(np.concatenate([in_use, *(keyframe.ids for keyframe in self.keyframes)]))
        if (missing := len(directions) - (~taken).sum()) > 0:
            more = max(missing, len(taken))
            for name in ("landmarks", "spreads", "patches", "warps", "descriptors"):
                rows = getattr(self, name)
                setattr(self, name, np.concatenate([rows, np.zeros((more, *rows.shape[1:]), rows.dtype)]))
            taken = np.pad(taken, (0, more))
        ids = np.flatnonzero(~taken)[: len(directions)]
        self.landmarks[ids] = [*pose[:3, 3], 0, 0, 0, self.nearness]
        self.landmarks[ids, 3:6], self.spreads[ids] = directions @ pose[:3, :3].T, 2 * self.nearness
        return ids

    def measured(self, ids: Array) -> Array:
        return self.landmarks[ids, NEARNESS] > MEASURED * self.spreads[ids]

    def points(self, ids: Array, pose: Array) -> Array:
        """Measured landmarks in a camera's frame."""
        return rays(self.landmarks[ids], pose) / self.landmarks[ids, NEARNESS, None]

    def shared(self, ids: Array) -> Array:
        """How many of these landmarks each keyframe sees."""
        marked = self._marked(ids)
        return np.array([np.count_nonzero(marked[keyframe.ids]) for keyframe in self.keyframes])

    def around(self, ids: Array) -> Array:
        """The other measured landmarks of the keyframes that are covisible with these."""
        near = [
            k.ids for k, count in zip(self.keyframes, self.shared(ids), strict=True) if count >= MIN_SHARED
        ]
        others = np.flatnonzero(self._marked(np.concatenate([ids, *near])) & ~self._marked(ids))
        return others[self.measured(others)]

    def adjust(self, window: int, lens_prior: Array | None = None) -> Adjusted | None:
        """Move the newest keyframes and their landmarks, held by the older keyframes that see them too."""
        keyframes, free = self.keyframes[::-1], min(window, len(self.keyframes) - 1)
        ids = np.concatenate([keyframe.ids for keyframe in keyframes])
        cameras = np.repeat(np.arange(len(keyframes)), [len(keyframe.ids) for keyframe in keyframes])
        active = self._marked(ids[cameras < free]) & (np.bincount(ids, minlength=len(self.spreads)) > 1)
        rows = np.flatnonzero(active[ids])
        if not len(rows):
            return None
        sights = np.concatenate([keyframe.sights for keyframe in keyframes[: cameras[rows[-1]] + 1]])
        rows = rows[np.argsort(ids[rows], kind="stable")]
        seen = Observations((np.cumsum(active) - 1)[ids[rows]], cameras[rows], sights[rows])
        poses = np.array([keyframe.pose for keyframe in keyframes])
        rounds = ROUNDS if lens_prior is None else LENS_ROUNDS
        result = adjust(poses, free, self.landmarks[active], seen, 2 * self.nearness, rounds, lens_prior)
        depths = [self._depth(keyframe) for keyframe in keyframes[:free] if keyframe.points is not None]
        poses, self.landmarks[active], self.spreads[active], errors, *_ = result
        for keyframe, pose in zip(keyframes, poses, strict=True):
            keyframe.pose = pose
        for keyframe in keyframes[:free]:
            if keyframe.points is not None:
                keyframe.points *= self._depth(keyframe) / depths.pop(0)

        wrong = (self.landmarks[:, NEARNESS] < -OUTLIER_SIGMAS * self.spreads)[ids]
        wrong[rows] |= errors > OUTLIER_SIGMAS
        for number, keyframe in enumerate(keyframes):
            if (dropped := wrong[cameras == number]).any():
                keyframe.keep(~dropped)
        self.nearness = 1 / self._depth(keyframes[0])
        return result

    def _depth(self, keyframe: Keyframe) -> float:
        known = keyframe.ids[self.measured(keyframe.ids)]
        if len(known) < MIN_SHARED:
            return 1 / self.nearness
        return float(np.median(np.linalg.norm(self.points(known, keyframe.pose), axis=1)))

    def _marked(self, ids: Array) -> Array:
        marked = np.zeros(len(self.spreads), bool)
        marked[ids] = True
        return marked
