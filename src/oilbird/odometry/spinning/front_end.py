"""Spinning-radar odometry: measurements in, planar poses of the body and submaps out."""

from collections import deque
from dataclasses import asdict
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.estimate import Estimate, Status, skipped
from oilbird.geometry import Array, se2
from oilbird.odometry import gyro
from oilbird.odometry.aided_heading import AidedHeading
from oilbird.odometry.clouds import condense
from oilbird.odometry.planar.registrar import PlanarRegistrar
from oilbird.odometry.spinning.clock import SweepClock
from oilbird.odometry.spinning.extraction import Extractor
from oilbird.odometry.spinning.local_map import MAX_SHARE_M
from oilbird.odometry.spinning.motion import POSE, VELOCITY
from oilbird.odometry.spinning.settings import SpinningSettings
from oilbird.odometry.spinning.tracker import Keyframe, Tracker
from oilbird.places.spectrum import SpectrumDescriber
from oilbird.protocols import Drift, Group, PlaceDescriber, Registrar, Submap
from oilbird.sensors import ImuSample, Measurement, PolarScan, Rig, SpinningRadar, UnreadableScan
from oilbird.weighing import PointWeigher

SUBMAP_M = 15.0
SUBMAP_VOXEL_M, SUBMAP_POINTS = 0.3, 3000
RECENT_KEYFRAMES = 6
MAX_TILT_DEG = 20.0


class SpinningFrontEnd:
    kind = "spinning"
    group: Group = "SE2"
    drift = Drift(sigmas=np.array([0.02, 0.01, 0, 0, 0, 2.5e-4]), worst_share=0.02, submap_length=SUBMAP_M)

    def __init__(self, rig: Rig, settings: SpinningSettings, weigher: PointWeigher | None = None) -> None:
        (self._radar,) = (radar for radar in rig.radars.values() if isinstance(radar, SpinningRadar))
        if abs(self._radar.T_body_sensor[2, 2]) < np.cos(np.radians(MAX_TILT_DEG)):
            raise InputError(f"a spinning radar must be mounted within {MAX_TILT_DEG:g} degrees of level")
        self.describer: PlaceDescriber = SpectrumDescriber()
        self.registrar: Registrar = PlanarRegistrar()
        self._extractor = Extractor(self._radar, settings, weigher)
        self._tracker = Tracker(self._radar, settings)
        self._clock = SweepClock()
        self._gyro = AidedHeading(rig.imu, self._headings) if rig.imu else None
        self._gyro_report: gyro.GyroReport | None = None
        self._mount = se2.from_matrix(self._radar.T_body_sensor)
        self._epoch_ns: int | None = None
        self._tracked_pose, self._live_pose = np.zeros(3), np.zeros(3)
        self._latest: Estimate | None = None
        self._first_scan: PolarScan | None = None
        self._keyframes: list[Keyframe] = []
        self._recent: deque[Keyframe] = deque(maxlen=RECENT_KEYFRAMES)
        self._submaps: list[Submap] = []

    def add(self, measurement: Measurement) -> Estimate | None:
        match measurement:
            case ImuSample():
                if self._gyro:
                    self._gyro.add(measurement, self._seconds(measurement.time_ns))
                return None
            case UnreadableScan():
                self._clock.skip(measurement.time_ns, self._radar.period_s)
                return skipped(measurement.time_ns, self._latest)
            case PolarScan():
                return self._add_scan(measurement)
        raise InputError(f"a spinning radar's odometry cannot use a {type(measurement).__name__}")

    def _add_scan(self, scan: PolarScan) -> Estimate:
        _check(scan)
        period_s, beams_stamped = scan.period_s or self._radar.period_s, scan.period_s is not None
        possible_turns = self._clock.possible_turns(scan.time_ns, period_s, beams_stamped)
        if not possible_turns:
            return skipped(scan.time_ns, self._latest)
        returns = self._extractor(scan)
        if self._first_scan:  # only now is there another scan to show which beams it lost
            self._tracker.replace_waiting(self._extractor(self._first_scan))
        self._first_scan = None if self._latest or beams_stamped else scan
        step = self._tracker.add(returns, possible_turns, period_s)
        self._clock.advance(scan.time_ns, step.turns, period_s, beams_stamped)
        self._collect_keyframes(close=step.status is Status.LOST)

        index = len(self._tracker.steps) - 1
        error = self._gyro.live_error(index) if self._gyro else 0.0
        position = self._live_pose[:2] + se2.rotate(-error, step.state[POSE] - self._tracked_pose)
        self._tracked_pose, self._live_pose = step.state[POSE], np.append(position, step.state[2] - error)
        self._latest = self._estimate(index, self._body_pose(self._live_pose))
        return self._latest

    def take_submaps(self) -> list[Submap]:
        submaps, self._submaps = self._submaps, []
        return submaps

    def view(self, wide: bool) -> Submap | None:
        latest = self._tracker.latest()
        return latest and self._submap([*self._recent, latest] if wide else [latest], latest.scan)

    def undistorted(self) -> Array | None:
        """(N, 2) the last scan's returns in the body frame, in the order in which they were weighed."""
        latest = self._tracker.latest()
        return latest and se2.transform(self._mount, latest.points)

    def finish(self) -> None:
        self._tracker.finish()
        self._clock.finish()
        self._collect_keyframes(close=True)

    def history(self) -> list[Estimate]:
        poses = self._poses(0, len(self._tracker.steps))
        if self._gyro and len(poses):
            poses, self._gyro_report = self._gyro.corrected(poses)
        return [self._estimate(index, pose) for index, pose in enumerate(self._body_pose(poses))]

    def findings(self) -> dict[str, Any]:
        beta, offset, *encoder = self._tracker.calibrator.values.tolist()
        return {
            "calibration": {"doppler_beta_s": beta, "range_offset_m": offset, "encoder_error_rad": encoder},
            "gyro": asdict(self._gyro_report) if self._gyro_report else None,
            "gaps": [
                {"time_s": self._clock.times_ns[scan] / 1e9, "missing": missing}
                for scan, missing in self._clock.gaps()
            ],
            "late_stamps": self._clock.late_count(),
            "lost_beams": self._extractor.lost_beam_count,
        }

    def _collect_keyframes(self, close: bool) -> None:
        self._keyframes += self._tracker.keyframes
        self._recent += self._tracker.keyframes
        if close:
            self._recent.clear()
        if self._keyframes and (close or sum(frame.travelled_m for frame in self._keyframes) >= SUBMAP_M):
            self._submaps.append(
                self._submap(self._keyframes, self._keyframes[len(self._keyframes) // 2].scan)
            )
            self._keyframes = []

    def _submap(self, keyframes: list[Keyframe], anchor: int) -> Submap:
        steps = self._tracker.steps
        shares = np.minimum([frame.travelled_m for frame in keyframes], MAX_SHARE_M)
        poses = se2.compose(
            self._mount,
            se2.between(steps[anchor].state[POSE], np.array([steps[f.scan].state[POSE] for f in keyframes])),
        )
        points, weights = condense(
            np.vstack(
                [se2.transform(pose, frame.points) for pose, frame in zip(poses, keyframes, strict=True)]
            ),
            np.hstack(
                [frame.weights * share for share, frame in zip(shares / shares.sum(), keyframes, strict=True)]
            ),
            SUBMAP_VOXEL_M,
            SUBMAP_POINTS,
        )
        heights = np.full(len(points), self._radar.T_body_sensor[2, 3])
        return Submap(
            anchor, np.column_stack([points, heights]).astype(np.float32), weights.astype(np.float32)
        )

    def _estimate(self, index: int, T_odom_body: Array) -> Estimate:
        step, (x, y, yaw) = self._tracker.steps[index], self._mount
        to_body = np.zeros((6, 3))
        to_body[se2.AXES] = [[np.cos(yaw), -np.sin(yaw), y], [np.sin(yaw), np.cos(yaw), -x], [0, 0, 1]]
        velocity, covariance = to_body @ step.state[VELOCITY], to_body @ step.covariance @ to_body.T
        time_ns = self._clock.times_ns[index]
        return Estimate(time_ns, step.status, T_odom_body, T_odom_body, velocity, covariance, step.points)

    def _body_pose(self, sensor_pose: Array) -> Array:
        mount = se2.as_matrix(self._mount)
        return mount @ se2.as_matrix(sensor_pose) @ np.linalg.inv(mount)

    def _poses(self, first: int, stop: int) -> Array:
        return np.array([step.state[POSE] for step in self._tracker.steps[first:stop]]).reshape(-1, 3)

    def _headings(self, first: int, stop: int) -> gyro.Headings:
        poses = self._poses(max(first - 1, 0), stop)
        distances = np.hypot(*np.diff(poses[:, :2], axis=0, prepend=poses[:1, :2]).T)
        return gyro.Headings(
            np.array([self._seconds(time_ns) for time_ns in self._clock.times_ns[first:stop]]),
            poses[first - stop :, 2],
            distances[first - stop :],
            np.array(
                [
                    s.covariance[2, 2] * (s.status is not Status.TRACKED)
                    for s in self._tracker.steps[first:stop]
                ]
            ),
        )

    def _seconds(self, time_ns: int) -> float:
        if self._epoch_ns is None:
            self._epoch_ns = time_ns
        return (time_ns - self._epoch_ns) / 1e9


def _check(scan: PolarScan) -> None:
    power, azimuths = scan.power, scan.azimuths
    if not isinstance(scan.time_ns, int | np.integer):
        raise InputError(f"a scan's time must be an integer of nanoseconds, not {scan.time_ns!r}")
    if power.dtype != np.uint8 or power.ndim != 2 or azimuths.shape != power.shape[:1]:
        raise InputError(
            f"a scan's power must be uint8, with one row for each of its {len(azimuths)} azimuths, "
            f"not {power.dtype} of shape {power.shape}"
        )
    if not np.abs(se2.wrap(np.diff(azimuths))).sum() < 3 * np.pi:
        raise InputError("a scan's azimuths must be finite radians, in the order measured, within one turn")
