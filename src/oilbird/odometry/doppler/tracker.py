"""The filter that follows a rig of point radars, one scan at a time."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.estimate import Status
from oilbird.geometry import Array
from oilbird.odometry.doppler import local_map, model, readout, state, submaps, trust, update, velocity
from oilbird.odometry.doppler.algebra import rotation
from oilbird.odometry.doppler.constraints import Wheels, stand_still
from oilbird.odometry.doppler.propagation import SILENT_S, coast_in_map, propagate
from oilbird.odometry.doppler.settings import DopplerSettings
from oilbird.protocols import Submap
from oilbird.sensors import Imu, PointRadar

LEAST_POINTS = 3
CONTESTED_SHARE = 0.3  # with fewer standing points than this, a rival velocity is sought
PATIENCE_S, PATIENCE_IF_COMPACT_S = 1.0, 30.0  # before a rival wins

LOST_S, LOST_WITH_IMU_S = 10.0, 20.0
STILL_MPS, STILL_AFTER_S = 0.04, 0.3
FULL_WEIGHT_M, YOUNG_SCANS = 0.5, 10
RECENT_SCANS, VIEW_POINTS = 8, 800
UNMATCHED_S, TURN_LASTS_S = 0.5, 2.0
LEVELLED_AFTER_S = 1.5
MOUNT_MEMORY_M = 5000.0  # the map echoes the mounts that drew it, so they must never seem certain
NO_SAMPLES = np.zeros((0, 7))


class Scan(NamedTuple):
    time_s: float
    radar: int
    points: Array
    doppler: Array
    strengths: Array
    samples: Array
    """Those of the IMU since the scan before: time, angular velocity and specific force, in its own frame."""


class Step(NamedTuple):
    status: Status
    T_odom_body: Array
    velocity: Array
    covariance: Array
    points: int


class Tracker:
    def __init__(
        self,
        radars: list[PointRadar],
        imu: Imu | None,
        use_force: bool,
        settings: DopplerSettings,
        earlier: list[Step] | None = None,
        up: Array | None = None,
    ) -> None:
        """It carries on from the `earlier` steps. `up` is in the body's axes at its first scan."""
        self.steps, self.imu, self.use_force = earlier or [], imu, use_force
        self.usual, self._settings = model.class_of(*radars), settings
        self._spatial = spatial = any(radar.elevation for radar in radars)
        self._origin = imu.T_body_sensor[:3, 3].copy() if imu and use_force else np.zeros(3)
        self._radars = [model.radar_model(radar, self._origin, use_force) for radar in radars]
        self._motion = model.motion_model(self.usual, spatial, imu, use_force)
        self._memories = [trust.empty_memory() for _ in radars]
        self._to_body = np.eye(7)
        if imu:
            self._to_body[1:4, 1:4] = self._to_body[4:, 4:] = imu.T_body_sensor[:3, :3].T
        mounted = any(radar.T_body_sensor[:3, 3].any() for radar in radars)
        self.wheels = Wheels(
            settings.wheeled if settings.wheeled is not None or self.usual.scale == 1 else False, spatial
        )
        self._follows_wheels = mounted and settings.self_calibrate and not use_force

        self.values = np.zeros(state.MOUNTS + 3 * len(radars))
        self.rotations = np.array([np.eye(3), np.eye(3), *(radar.T_body_sensor[:3, :3] for radar in radars)])
        self._first_mount = self.rotations[state.FIRST_MOUNT].copy()
        self.values[state.AXLE] = self._origin[0]
        if self.steps:
            self.rotations[0] = self.steps[-1].T_odom_body[:3, :3]
            self.values[:3] = self.steps[-1].T_odom_body[:3, 3] + self.rotations[0] @ self._origin
        self._covariance = model.first_covariance(self.usual, self._motion, len(radars), imu, settings)
        self._mount_covariance = self._covariance[state.MOUNTS :, state.MOUNTS :]
        self._mount_walk = self._mount_covariance / MOUNT_MEMORY_M
        self._state = self.values, self.rotations, self._covariance
        self.grid = local_map.empty_grid(self.usual.cell_m, self.usual.memory_m, 0.2 * self.usual.cell_m)
        self._matched_grid = (
            self.grid if settings.use_map else local_map.empty_grid(self.usual.cell_m, 1.0, 0.0)
        )
        self._recent: deque[Array] = deque(maxlen=RECENT_SCANS * len(radars))
        self.submaps: deque[Submap] = deque()
        self._submap_at_m = 0.0
        self.odometer_m = self.moving_s = 0.0
        self.recoveries = 0
        self._drawn_at_m = [0.0] * len(radars)
        self._samples = NO_SAMPLES
        self._now_s: float | None = None
        self._locked = self._levelled = False
        self._blind_s = self._contested_s = self._still_s = self._unmatched_s = 0.0
        self._young, self._age_s = YOUNG_SCANS * len(radars), 0.0
        self.first_up: Array | None = None
        """`up`, with a little hindsight. The first samples alone cannot tell braking from a slope."""
        if up is not None:
            self._level(up)

    def add(self, scan: Scan) -> Array:
        """Adds a step, and returns which points stand still."""
        radar = self._radars[scan.radar]
        dt, late_s, acceleration = self._predict(scan)
        fits, count = update.gate(*self._state, radar, scan.radar, scan.points, scan.doppler)
        jump_m = 0.0
        if self._locked and count >= CONTESTED_SHARE * len(fits):
            self._contested_s *= count < LEAST_POINTS
        elif (jump_m := self._recover(scan, count, dt)) or self._locked:
            fits, count = update.gate(*self._state, radar, scan.radar, scan.points, scan.doppler)

        matched, usable = 0.0, self._locked and count >= LEAST_POINTS
        if usable:
            if late_s:
                coast_in_map(self.values, self.rotations, -late_s)
            weights = trust.weigh(*self._memories[scan.radar], radar, scan.points, scan.strengths, fits)
            fits, count, matched = update.update(
                *self._state,
                *self._matched_grid,
                radar,
                scan.radar,
                scan.points,
                scan.doppler,
                fits,
                weights,
                acceleration,
            )
            self._draw(scan, weights * fits)
            if late_s:
                coast_in_map(self.values, self.rotations, late_s)
        if dt and self._locked:
            self._constrain(dt, usable)

        pose, twist, covariance = readout.body_motion(*self._state, self._origin, self.R_body_filter, dt)
        if jump_m:
            covariance[:3, :3] += np.diag(self._motion["axes"][0, :3] * jump_m**2)
        status = self._status(usable and not jump_m, matched, dt)
        if (
            status is Status.TRACKED
            and not self.use_force
            and readout.depth(scan.points, fits) < self.usual.vehicle_m / 4
        ):
            status = Status.DEGENERATE  # all that seems to stand may be the back of one vehicle
        self.steps.append(Step(status, pose, twist, covariance, count * usable))
        if self.odometer_m - self._submap_at_m >= submaps.LENGTH_M * self.usual.scale:
            self.close_submap()
        return fits

    def close_submap(self) -> None:
        is_new = not self._submap_at_m or self.odometer_m - self._submap_at_m > self.usual.scale
        if is_new and (submap := self.view(wide=True)):
            self.submaps.append(submap)
            self._submap_at_m = self.odometer_m + 1e-9

    def view(self, wide: bool) -> Submap | None:
        """The landmarks of the last stretch; or, if not `wide`, the standing points of the last few scans."""
        if not self._recent or self.steps[-1].status is Status.LOST:
            return None
        if wide:
            landmarks = local_map.seen_since(
                *self.grid[:2], self.odometer_m - submaps.REACH_M * self.usual.scale
            )
        else:
            landmarks = np.concatenate(self._recent)
            landmarks = landmarks[:: len(landmarks) // VIEW_POINTS + 1]
        up = self.steps[-1].T_odom_body[2, :3] if self.use_force else np.eye(3)[2] if self._spatial else None
        return (
            submaps.as_submap(len(self.steps) - 1, landmarks, self._T_body_map(), up)
            if len(landmarks)
            else None
        )

    @property
    def R_body_filter(self) -> Array:
        """The body's axes are set by what is known best: the IMU, else the first radar or the wheels."""
        if self.imu and self.use_force and not self.imu.mount_known:
            return self._first_mount @ self.rotations[state.FIRST_MOUNT].T
        return rotation((0.0, 0.0, -self.wheels.crab_rad * self._follows_wheels))

    def _T_body_map(self) -> Array:
        pose = np.eye(4)
        pose[:3, :3] = self.rotations[1].T
        pose[:3, 3] = self._origin - self.rotations[1].T @ self.values[state.MAP : state.MAP + 3]
        pose[:3] = self.R_body_filter @ pose[:3]
        return pose

    def _predict(self, scan: Scan) -> tuple[float, float, tuple[float, float, float]]:
        """The time that passed, by how much the scan is late, and the acceleration."""
        time_s = scan.time_s + self.values.item(state.LAG)
        start_s = time_s if self._now_s is None else self._now_s
        if self.imu and len(scan.samples):
            samples = np.concatenate([self._samples, scan.samples @ self._to_body])
            samples = samples[samples[:, 0].argsort(kind="stable")]
            self._samples = samples[max(samples[:, 0].searchsorted(start_s - 0.05) - 1, 0) :]
            if self.use_force and not self._levelled:
                self._level(self._samples[:, 4:].mean(axis=0))
        self._now_s, dt = max(time_s, start_s), max(time_s - start_s, 0.0)
        acceleration = 0.0, 0.0, 0.0
        if dt > self._lost_after_s:
            self._blind_s, dt = dt, 0.0
            self._unlock()
        elif dt and (self._locked or len(self._samples)):
            acceleration = propagate(*self._state, self._motion, self._samples, start_s, time_s)
            if not self._locked:
                self.values[state.VELOCITY : state.VELOCITY + 3] = 0
        return dt, self._now_s - time_s, acceleration

    def _level(self, up: Array) -> None:
        up = self.rotations[0] @ up
        if up.any():
            position = self.values[:3] - self.rotations[0] @ self._origin
            self.rotations[0] = Rotation.align_vectors([0, 0, 1], up)[0].as_matrix() @ self.rotations[0]
            self.values[:3], self._levelled = position + self.rotations[0] @ self._origin, True

    def _recover(self, scan: Scan, standing: int, dt: float) -> float:
        """Adopt the scan's own velocity if it keeps outvoting the prediction. Returns the error so far."""
        if len(scan.points) <= LEAST_POINTS:
            return 0.0
        radar = self._radars[scan.radar]
        rays = velocity.as_rays(scan.points, scan.doppler, self.rotations[state.FIRST_MOUNT + scan.radar])
        rival, votes = velocity.consensus(rays, radar)
        if votes.sum() <= max(LEAST_POINTS, 2 * standing * self._locked, CONTESTED_SHARE * len(votes)):
            return 0.0
        self._contested_s += dt
        compact = readout.depth(scan.points, votes) < self.usual.vehicle_m
        if self._locked and self._contested_s < (PATIENCE_IF_COMPACT_S if compact else PATIENCE_S):
            return 0.0
        change = np.subtract(rival, update.radar_velocity(self.values, radar))
        error_m = float(np.linalg.norm(change)) * min(self._contested_s, self._lost_after_s) * self._locked
        self.recoveries += self._locked
        self._unlock()
        self.values[state.VELOCITY : state.VELOCITY + 3] = rival * self._motion["axes"][0, :3]
        self._locked = True
        return error_m

    def _unlock(self) -> None:
        """Forget the map and the motion, but not the calibration."""
        fresh = model.first_covariance(self.usual, self._motion, len(self._radars), self.imu, self._settings)
        self._covariance[: state.GYRO_BIAS] = fresh[: state.GYRO_BIAS]
        self._covariance[:, : state.GYRO_BIAS] = fresh[:, : state.GYRO_BIAS]
        self.values[state.RATE : state.RATE + 3] = 0
        self.grid[1].fill(0)
        self._recent.clear()
        self._locked, self._contested_s, self._young = False, 0.0, YOUNG_SCANS * len(self._radars)

    def _draw(self, scan: Scan, weights: Array) -> None:
        """In proportion to the way travelled, so that a vehicle at rest adds nothing and cannot drift."""
        frames = self.rotations[1], self.rotations[state.FIRST_MOUNT + scan.radar], self._radars[scan.radar]
        placed = readout.in_map(self.values, *frames, scan.points, scan.strengths, weights)
        self._recent.append(placed)
        share = (self.odometer_m - self._drawn_at_m[scan.radar]) / (FULL_WEIGHT_M * self.usual.scale)
        if self._young:
            self._young, share = self._young - 1, 1.0
        if share > 0.1:
            self._drawn_at_m[scan.radar] = self.grid[2][local_map.ODOMETER_M] = self.odometer_m
            local_map.insert(*self.grid, placed, min(share, 1.0))

    def _constrain(self, dt: float, measured: bool) -> None:
        vx, vy, vz, wx, wy, wz = self.values[state.VELOCITY : state.VELOCITY + 6].tolist()
        speed, rate = (vx * vx + vy * vy + vz * vz) ** 0.5, (wx * wx + wy * wy + wz * wz) ** 0.5
        self._still_s = self._still_s + dt if speed < STILL_MPS else 0.0
        self.wheels.roll(self._state, speed, dt)
        at_rest = self._still_s > STILL_AFTER_S and measured and stand_still(*self._state, self._samples, dt)
        if not at_rest:
            self.odometer_m += (speed + 3 * self.usual.scale * rate) * dt
        if self._unmatched_s > UNMATCHED_S:  # or a wrong rate could keep the map from ever matching again
            self.values[state.RATE : state.RATE + 3] *= np.exp(-dt / TURN_LASTS_S)
        self._age_s += dt
        self._mount_covariance += self._mount_walk * (speed * dt)
        if self.use_force and self.first_up is None and self._age_s > LEVELLED_AFTER_S:
            self.first_up = self.rotations[1] @ self.rotations[0][2]  # the map's frame is the first body's
        self.moving_s += dt * (not self._still_s)

    def _status(self, measured: bool, matched: float, dt: float) -> Status:
        was_lost = self._blind_s > self._lost_after_s
        self._blind_s = 0.0 if measured else self._blind_s + dt
        self._unmatched_s = 0.0 if matched >= 1 or self._has_gyro else self._unmatched_s + dt
        if was_lost:
            if not measured and self._locked:
                self._unlock()
            return Status.LOST
        if not measured:
            return Status.COASTING
        return Status.DEGENERATE if self._unmatched_s > UNMATCHED_S else Status.TRACKED

    @property
    def _has_gyro(self) -> bool:
        return bool(len(self._samples)) and self._samples.item(-1, 0) > (self._now_s or 0) - SILENT_S

    @property
    def _lost_after_s(self) -> float:
        return LOST_WITH_IMU_S if self.use_force else LOST_S
