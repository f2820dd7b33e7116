"""One step of the body from a radar's and a camera's, each weighted by its health."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oilbird.estimate import Estimate, Status
from oilbird.geometry import Array, se3
from oilbird.protocols import Drift
from oilbird.sensors import Rig

PLANE = [0, 1, 5]  # x, y and yaw: what any radar measures, and what a camera may change
MEMORY_S, PROBATION_S = 5.0, 1.0
HEALTHY_POINTS = 300
CAMERA_YAW_SIGMA = 1.5e-4  # after one metre, with that many points
CAMERA_TURN_SHARE = 0.02  # an error in the focal length is one in every angle turned
GYRO_GAIN = 5.0  # how much a gyro lessens the radar's drift in heading
CAMERA_STEP_SHARE, CAMERA_STEP_RAD = 0.02, 1e-3
MAX_MISS_SHARE, MAX_MISS_RAD, MAX_MISS_M = 0.15, 0.01, 0.05  # a step


class CameraStep(NamedTuple):
    motion: Array
    """In the camera's frame and unit of length."""
    points: int
    segment: int
    """Steps of one segment share a unit."""


class _Comparison(NamedTuple):
    seconds: float
    by_radar: Array
    """The camera's displacement in metres, in the body's axes."""
    by_camera: Array
    yaw_miss: float


class Blend:
    """The radar is the judge. While it tracks, it gives the camera's scale and checks the camera's steps."""

    def __init__(self, rig: Rig, drift: Drift) -> None:
        assert rig.camera
        self._mount, self._standby = rig.camera.T_body_sensor, rig.camera.standby
        self._radar_yaw_sigma = drift.sigmas[5] / (GYRO_GAIN if rig.imu else 1)
        self._recent: deque[_Comparison] = deque()
        self._segment = -1
        self._last: Estimate | None = None
        self._T_fused_radar = np.eye(4)
        self.healthy_scans = self.rescued_scans = 0

    def add(self, radar: Estimate, camera: CameraStep | None) -> Estimate:
        """`camera` spans the time since the radar's last estimate."""
        last, self._last = self._last, radar
        if last and camera and radar.time_ns > last.time_ns:
            step = np.linalg.solve(last.T_odom_body, radar.T_odom_body)
            seen = self._in_metres(camera, step, radar, (radar.time_ns - last.time_ns) / 1e9)
            if seen is not None and not (self._standby and radar.status is Status.TRACKED):
                radar, correction = self._weigh(radar, step, seen, camera.points)
                pose = radar.T_odom_body
                self._T_fused_radar = self._T_fused_radar @ pose @ correction @ np.linalg.inv(pose)
        pose = self._T_fused_radar @ radar.T_odom_body
        return replace(radar, T_odom_body=pose, T_world_body=pose)

    def _in_metres(self, camera: CameraStep, step: Array, radar: Estimate, seconds: float) -> Array | None:
        """The body's step according to the camera, if it has lately agreed with the radar."""
        if camera.segment != self._segment:
            self._segment, self._recent = camera.segment, deque()
        axes, lever = self._mount[:3, :3], self._mount[:3, 3]
        seen, moved = np.eye(4), axes @ camera.motion[:3, 3]
        seen[:3, :3] = axes @ camera.motion[:3, :3] @ axes.T
        if radar.status is Status.TRACKED:
            yaw_miss = se3.as_vector(np.linalg.solve(step, seen))[5]
            by_radar = se3.transform(step, lever) - lever
            # Standing still says nothing about the scale, and must not push out what does.
            if np.linalg.norm(by_radar) > MAX_MISS_M or abs(yaw_miss) > MAX_MISS_RAD:
                self._recent.append(_Comparison(seconds, by_radar[:2], moved[:2], yaw_miss))
            while sum(each.seconds for each in self._recent) > MEMORY_S:
                self._recent.popleft()
        if sum(each.seconds for each in self._recent) < PROBATION_S:
            return None

        _, by_radar, by_camera, yaw_misses = map(np.array, zip(*self._recent, strict=True))
        metres = np.linalg.norm(by_radar, axis=1)
        scale = metres.sum() / (np.linalg.norm(by_camera, axis=1).sum() + 1e-12)
        misses = np.linalg.norm(scale * by_camera - by_radar, axis=1)
        if (
            misses.mean() > MAX_MISS_M + MAX_MISS_SHARE * metres.mean()
            or np.abs(yaw_misses).max() > MAX_MISS_RAD
        ):
            return None
        self.healthy_scans += 1
        seen[:3, 3] = scale * moved + lever - seen[:3, :3] @ lever
        return seen

    def _weigh(self, radar: Estimate, step: Array, seen: Array, points: int) -> tuple[Estimate, Array]:
        difference, correction = se3.as_vector(np.linalg.solve(step, seen))[:6], np.zeros(6)
        doubt = max(HEALTHY_POINTS / points, 1.0)
        if radar.status is Status.TRACKED:
            # The noise of single steps cancels, so it is the drifts that are weighed.
            metres, radians = se3.size(step)
            by_radar = self._radar_yaw_sigma**2 * metres
            by_camera = (doubt * CAMERA_YAW_SIGMA) ** 2 * metres + (CAMERA_TURN_SHARE * radians) ** 2
            correction[5] = by_radar / (by_radar + by_camera + 1e-18) * difference[5]
            return radar, se3.from_vector(correction)

        along = CAMERA_STEP_SHARE * np.linalg.norm(seen[:3, 3]) + 1e-3
        noise = np.diag(doubt * np.array([along, along, CAMERA_STEP_RAD])) ** 2
        # A radar that is only predicting errs the same way scan after scan, so it has no say.
        covariance = radar.covariance.copy()
        correction[PLANE], covariance[np.ix_(PLANE, PLANE)] = difference[PLANE], noise
        self.rescued_scans += 1
        return replace(radar, status=Status.TRACKED, covariance=covariance), se3.from_vector(correction)
