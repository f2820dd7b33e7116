"""What an estimator says about one scan."""

from dataclasses import dataclass, replace
from enum import StrEnum
from heapq import merge

import numpy as np

from oilbird.geometry import Array, Trajectory, se3


class Status(StrEnum):
    TRACKED = "tracked"
    """The scan fixed the whole pose."""
    DEGENERATE = "degenerate"
    """The scan left one direction open, as a tunnel does. Along it the pose is a prediction."""
    COASTING = "coasting"
    """The scan matched nothing, and the pose is a prediction."""
    LOST = "lost"
    """There is no match and no prediction worth trusting."""
    SKIPPED = "skipped"
    """The scan was unreadable, repeated or out of order. The estimate repeats the one before."""


@dataclass(frozen=True, eq=False)
class Estimate:
    time_ns: int
    """The middle of the sweep, with a late stamp repaired."""
    status: Status
    T_odom_body: Array
    """(4, 4). Continuous, for controllers. The odom frame is the body at the first scan."""
    T_world_body: Array
    """(4, 4). The best pose known at the time. It may jump."""
    velocity: Array
    """(6,) in the body frame: vx, vy, vz in m/s, then wx, wy, wz in rad/s."""
    covariance: Array
    """(6, 6) of the step since the last scan, in the body frame, ordered x, y, z, roll, pitch, yaw.
    A planar front end does not model z, roll or pitch, and leaves their rows zero."""
    points: int
    """How many returns were used."""

    @property
    def placed(self) -> bool:
        """Whether the pose belongs in a trajectory."""
        return self.status not in (Status.LOST, Status.SKIPPED)

    def moved_to(self, T_world_body: Array) -> "Estimate":
        return replace(self, T_world_body=se3.without_scale(T_world_body))


def as_trajectory(estimates: list[Estimate]) -> Trajectory:
    placed = [estimate for estimate in estimates if estimate.placed]
    poses = np.array([estimate.T_world_body for estimate in placed]).reshape(-1, 4, 4)
    return Trajectory(np.array([estimate.time_ns for estimate in placed], np.int64), poses)


def in_order(history: list[Estimate], skipped: list[tuple[int, Estimate]]) -> list[Estimate]:
    """Put each skipped scan before the scan of that index."""
    merged = merge(skipped, enumerate(history), key=lambda pair: pair[0])
    return [estimate for _, estimate in merged]


def skipped(time_ns: int, latest: Estimate | None) -> Estimate:
    if latest is None:
        return Estimate(time_ns, Status.SKIPPED, np.eye(4), np.eye(4), np.zeros(6), np.zeros((6, 6)), 0)
    return replace(latest, time_ns=time_ns, status=Status.SKIPPED, points=0)
