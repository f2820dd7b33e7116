"""A front end for any group, over numbered landmarks, with drifting odometry and a registrar that can lie."""

import numpy as np

from oilbird import Estimate, Status
from oilbird.geometry import se3
from oilbird.protocols import Drift, Registration, Submap

LAP, EVERY = 160, 4
FREEDOMS = {"SE2": [1, 1, 0, 0, 0, 1], "SE3": [1] * 6, "Sim3": [1] * 7}


def true_pose(group, step):
    angle, lift = 2 * np.pi * step / LAP, group != "SE2"
    place = [80 * np.cos(angle), 80 * np.sin(angle), 5 * lift * np.sin(2 * angle)]
    tilt = se3.from_vector(np.array([0, 0, 0, 0.1 * lift * np.sin(angle), 0.1 * lift * np.cos(3 * angle), 0]))
    return se3.from_vector(np.array([*place, 0, 0, np.arctan2(np.cos(angle), -np.sin(angle))])) @ tilt


class LandmarkFrontEnd:
    """Its measurements are step numbers along a ring road."""

    kind = name = "landmarks"

    def __init__(self, group, lie_every=0):
        self.group, self.describer, self.registrar = group, self, self
        self._free = np.array(FREEDOMS[group], float)
        self.drift = Drift(
            self._free * [0.02, 0.02, 0.02, 1e-3, 1e-3, 1e-3, 2e-3][: len(self._free)], 0.05, 12.5
        )
        self._landmarks = np.random.default_rng(0).uniform(-110, 110, (600, 3)) * [
            1,
            1,
            0.1 * (group != "SE2"),
        ]
        self._rng, self._lie_every, self._matches = np.random.default_rng(1), lie_every, 0
        self._history, self._steps, self._odom, self._submaps = [], [], [], []

    def add(self, step):
        pose = np.eye(4)
        if self._steps:
            motion = np.linalg.solve(true_pose(self.group, self._steps[-1]), true_pose(self.group, step))
            error = self.drift.sigmas * (self._rng.normal(size=len(self._free)) + 0.25)
            pose = self._odom[-1] @ motion @ se3.from_vector(error)
        self._steps.append(step)
        self._odom.append(pose)
        rigid = se3.without_scale(pose)
        self._history.append(
            Estimate(step * 10**8, Status.TRACKED, rigid, rigid, np.zeros(6), np.zeros((6, 6)), 1)
        )
        if len(self._steps) % EVERY == 1:
            self._submaps.append(self.view(wide=True))
        return self._history[-1]

    def view(self, wide):
        seen = se3.transform(np.linalg.inv(true_pose(self.group, self._steps[-1])), self._landmarks)
        ids = np.flatnonzero(np.linalg.norm(seen, axis=1) < 40)
        points = seen[ids] * se3.scale(self._odom[-1])  # a drifted scale distorts all that is seen
        return Submap(
            len(self._steps) - 1, points.astype(np.float32), np.ones(len(ids), np.float32), {"id": ids}
        )

    def take_submaps(self):
        submaps, self._submaps = self._submaps, []
        return submaps

    def finish(self):
        pass

    def history(self):
        return self._history

    def findings(self):
        return {}

    def describe(self, submap):
        return (np.bincount(submap.extras["id"], minlength=600) / np.sqrt(len(submap.points))).astype(
            np.float32
        )

    def prepare(self, target):
        return LandmarkTarget(self, target)

    def match(self, source, target):
        _, ours, theirs = np.intersect1d(source.extras["id"], target.extras["id"], return_indices=True)
        if len(ours) < 15:
            return None
        a, b = source.points[ours].astype(float), target.points[theirs].astype(float)
        u, s, vt = np.linalg.svd((b - b.mean(0)).T @ (a - a.mean(0)))
        pose, signs = np.eye(4), np.array([1, 1, np.linalg.det(u @ vt)])
        pose[:3, :3] = (
            u * signs @ vt * (s @ signs / ((a - a.mean(0)) ** 2).sum() if self.group == "Sim3" else 1)
        )
        pose[:3, 3] = b.mean(0) - pose[:3, :3] @ a.mean(0)
        self._matches += 1
        if self._lie_every and self._matches % self._lie_every == 0:
            pose[:2, 3] += self._rng.choice([-1, 1], 2) * self._rng.uniform(1.5, 10, 2)
        return Registration(pose, np.diag((self.drift.sigmas / 2) ** 2), len(ours), {})


class LandmarkTarget:
    def __init__(self, front, submap):
        self.locate = lambda source: front.match(source, submap)
        self.refine = lambda source, guess: front.match(source, submap)
