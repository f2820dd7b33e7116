"""The filter that follows a rig of point radars, one scan at a time."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.estimate import Status
from oilbird.geometry import Array
from oilbird.odometry.doppler import model, readout, state, trust, update, velocity
from oilbird.odometry.doppler.advice import Advice, agrees, expect_turn
from oilbird.odometry.doppler.algebra import Triple, rotation
from oilbird.odometry.doppler.constraints import Wheels, stand_still
from oilbird.odometry.doppler.mapper import Mapper
from oilbird.odometry.doppler.propagation import SILENT_S, coast_in_map, propagate
from oilbird.odometry.doppler.settings import DopplerSettings
from oilbird.protocols import Submap
from oilbird.sensors import Imu, PointRadar

LEAST_POINTS, VEHICLE_POINTS = 3, 10
CHANCE_SHARE = 0.02  # of a scan's points; so much of its clutter may fit any velocity
CONTESTED_SHARE = 0.3  # with fewer standing points than this, a rival velocity is sought
# How long a rival velocity must outvote the prediction. A compact one may be a vehicle.
PATIENCE_S, PATIENCE_WITH_IMU_S, PATIENCE_IF_COMPACT_S = 0.7, 2.0, 30.0

LOST_S, LOST_WITH_IMU_S = 10.0, 20.0
STILL_MPS, STILL_AFTER_S = 0.04, 0.3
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
    advice: Advice | None = None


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
        self._spatial = any(radar.elevation for radar in radars)
        self._origin = imu.T_body_sensor[:3, 3].astype(float) if imu and use_force else np.zeros(3)
        self._radars = [model.radar_model(radar, self._origin, use_force) for radar in radars]
        self._motion = model.motion_model(self.usual, self._spatial, imu, use_force)
        self._to_body = np.eye(7)  # for rows of IMU samples
        if imu:
            self._to_body[1:4, 1:4] = self._to_body[4:, 4:] = imu.T_body_sensor[:3, :3].T

        self.values = np.zeros(state.MOUNTS + 3 * len(radars))
        self.rotations = np.array([np.eye(3), np.eye(3), *(radar.T_body_sensor[:3, :3] for radar in radars)])
        self._covariance = model.first_covariance(self.usual, self._motion, len(radars), imu, settings)
        self._state = self.values, self.rotations, self._covariance
        self._first_mount = self.rotations[state.FIRST_MOUNT].copy()
        self._mount_covariance = self._covariance[state.MOUNTS :, state.MOUNTS :]
        self._mount_walk = self._mount_covariance / MOUNT_MEMORY_M
        self.values[state.AXLE] = self._origin[0]
        if self.steps:
            self.rotations[0] = self.steps[-1].T_odom_body[:3, :3]
            self.values[:3] = self.steps[-1].T_odom_body[:3, 3] + self.rotations[0] @ self._origin

        self.mapper = Mapper(self.usual, len(radars))
        self._grid = (self.mapper if settings.use_map else Mapper(self.usual, 0)).grid
        self._memories = [trust.empty_memory() for _ in radars]
        self._wheels = Wheels(settings.wheeled or (self.usual.scale == 1 and settings.wheeled), self._spatial)
        mounted = any(radar.T_body_sensor[:3, 3].any() for radar in radars)
        self._follows_wheels = mounted and settings.self_calibrate and not use_force
        self._samples = NO_SAMPLES
        self._now_s: float | None = None
        self._locked = self._levelled = False
        self._blind_s = self._contested_s = self._outvoted = self._still_s = self._unmatched_s = 0.0
        self._age_s, self.moving_s, self.recoveries = 0.0, 0.0, 0
        self.first_up: Array | None = None
        """`up`, with a little hindsight. The first samples alone cannot tell braking from a slope."""
        if up is not None:
            self._level(up)

    def add(self, scan: Scan) -> Array:
        """Adds a step, and returns which points stand still."""
        dt, late_s, acceleration = self._predict(scan)

        # The prediction says which points stand. A vote is held only when few do.
        fits, count = self._gate(scan)
        error_m = 0.0
        if not self._locked or count < CONTESTED_SHARE * len(fits):
            error_m = self._recover(scan, count, dt)
            fits, count = self._gate(scan)
        elif count >= LEAST_POINTS:
            self._contested_s = self._outvoted = 0.0

        enough = count >= LEAST_POINTS + int(CHANCE_SHARE * len(fits))
        matched, usable = 0.0, self._locked and enough and not self._suspects_vehicle(scan, fits, count)
        if usable:
            fits, count, matched = self._measure(scan, fits, late_s, acceleration)
        if dt and self._locked:
            self._constrain(dt, usable)

        pose, twist, covariance = readout.body_motion(*self._state, self._origin, self.R_body_filter, dt)
        if not usable and self._has_gyro:  # blind steps add up as one error: the gyro's bias, not its noise
            covariance[3:, 3:] = self._covariance[state.GYRO_BIAS :, state.GYRO_BIAS :][:3, :3] * dt**2
        if error_m:
            covariance[:3, :3] += np.diag(self._motion["axes"][0, :3] * error_m**2)
        status = self._status(scan, fits, usable and not error_m, matched, dt)
        self.steps.append(Step(status, pose, twist, covariance, count * usable))
        self.cut_submap(at_end=False)
        return fits

    def cut_submap(self, at_end: bool) -> None:
        if self.mapper.is_due(at_end) and (submap := self.view(wide=True)):
            self.mapper.keep(submap)

    def view(self, wide: bool) -> Submap | None:
        if not self.steps or not self._locked:
            return None
        up = self.steps[-1].T_odom_body[2, :3] if self.use_force else np.eye(3)[2] if self._spatial else None
        return self.mapper.view(wide, len(self.steps) - 1, self._T_body_map(), up)

    @property
    def R_body_filter(self) -> Array:
        """The body's axes are set by what is known best: the IMU, else the first radar or the wheels."""
        if self.imu and self.use_force and not self.imu.mount_known:
            return self._first_mount @ self.rotations[state.FIRST_MOUNT].T
        return rotation((0.0, 0.0, -self._wheels.crab_rad * self._follows_wheels))

    def _T_body_map(self) -> Array:
        pose = np.eye(4)
        pose[:3, :3] = self.rotations[1].T
        pose[:3, 3] = self._origin - self.rotations[1].T @ self.values[state.MAP : state.MAP + 3]
        pose[:3] = self.R_body_filter @ pose[:3]
        return pose

    def _predict(self, scan: Scan) -> tuple[float, float, Triple]:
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
        self._outvoted += dt / (
            PATIENCE_IF_COMPACT_S if compact else PATIENCE_WITH_IMU_S if self.use_force else PATIENCE_S
        )
        if self._locked and self._outvoted < 1:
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
        self.mapper.clear()
        self._locked, self._contested_s, self._outvoted = False, 0.0, 0.0

    def _gate(self, scan: Scan) -> tuple[Array, int]:
        return update.gate(*self._state, self._radars[scan.radar], scan.radar, scan.points, scan.doppler)

    def _suspects_vehicle(self, scan: Scan, fits: Array, count: int) -> bool:
        """One that fills the view passes the gate while its own speed is near zero. An IMU can do without."""
        if not self.use_force or count < VEHICLE_POINTS or self._blind_s >= LOST_WITH_IMU_S * 0.75:
            return False
        if self._still_s and abs(np.median(scan.doppler[fits])) < STILL_MPS:  # whatever it is, it stands too
            return False
        # The few of its points that enter the gate first are mixed with ghosts, and so seem deep.
        depth_m = min(readout.depth(scan.points, chosen) for chosen in (fits, np.ones_like(fits)))
        return depth_m < self.usual.vehicle_m / 3

    def _measure(
        self, scan: Scan, fits: Array, late_s: float, acceleration: Triple
    ) -> tuple[Array, int, float]:
        radar, mount = self._radars[scan.radar], self.rotations[state.FIRST_MOUNT + scan.radar]
        if late_s:
            coast_in_map(self.values, self.rotations, -late_s)
        weights = trust.weigh(*self._memories[scan.radar], radar, scan.points, scan.strengths, fits)
        if scan.advice and agrees(scan.advice, fits):
            weights *= scan.advice.standing
            if not self._has_gyro:
                expect_turn(self._state, scan.advice, mount, radar["azimuth"].item())
        detections = scan.points, scan.doppler, fits, weights * self.usual.beside_gyro**self._has_gyro
        fits, count, matched = update.update(
            *self._state, *self._grid, radar, scan.radar, *detections, acceleration
        )
        placed = readout.in_map(
            self.values, self.rotations[1], mount, radar, scan.points, scan.strengths, weights * fits
        )
        self.mapper.draw(scan.radar, placed)
        if late_s:
            coast_in_map(self.values, self.rotations, late_s)
        return fits, count, matched

    def _constrain(self, dt: float, measured: bool) -> None:
        vx, vy, vz, wx, wy, wz = self.values[state.VELOCITY : state.VELOCITY + 6].tolist()
        speed, rate = (vx * vx + vy * vy + vz * vz) ** 0.5, (wx * wx + wy * wy + wz * wz) ** 0.5
        self._still_s = self._still_s + dt if speed < STILL_MPS else 0.0
        self._wheels.roll(self._state, speed, dt)
        samples = self._samples if self._has_gyro else NO_SAMPLES
        if not (self._still_s > STILL_AFTER_S and measured and stand_still(*self._state, samples, dt)):
            self.mapper.travel(speed * dt, rate * dt)
        if self._unmatched_s > UNMATCHED_S:  # or a wrong rate could keep the map from ever matching again
            self.values[state.RATE : state.RATE + 3] *= np.exp(-dt / TURN_LASTS_S)
        self._age_s += dt
        self._mount_covariance += self._mount_walk * (speed * dt)
        if self.use_force and self.first_up is None and self._age_s > LEVELLED_AFTER_S:
            self.first_up = self.rotations[1] @ self.rotations[0][2]  # the map's frame is the first body's
        self.moving_s += dt * (not self._still_s)

    def _status(self, scan: Scan, fits: Array, measured: bool, matched: float, dt: float) -> Status:
        was_lost = self._blind_s > self._lost_after_s
        self._blind_s = 0.0 if measured else self._blind_s + dt
        self._unmatched_s = 0.0 if matched >= 1 or self._has_gyro else self._unmatched_s + dt
        if was_lost:
            if not measured and self._locked:
                self._unlock()
            return Status.LOST
        if not measured:
            return Status.COASTING
        # All that seems to stand may be the back of one vehicle, and only an accelerometer could tell.
        shallow = not self.use_force and readout.depth(scan.points, fits) < self.usual.vehicle_m / 6
        return Status.DEGENERATE if shallow or self._unmatched_s > UNMATCHED_S else Status.TRACKED

    @property
    def _has_gyro(self) -> bool:
        return bool(len(self._samples)) and self._samples.item(-1, 0) > (self._now_s or 0) - SILENT_S

    @property
    def _lost_after_s(self) -> float:
        return LOST_WITH_IMU_S if self.use_force else LOST_S
