"""Point-radar odometry: measurements in, poses of the body and submaps out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.errors import InputError
from oilbird.estimate import Estimate, skipped
from oilbird.geometry import Array, se2
from oilbird.odometry.doppler import state
from oilbird.odometry.doppler.advice import Advice, Adviser
from oilbird.odometry.doppler.estimate import PointEstimate
from oilbird.odometry.doppler.mapper import SUBMAP_M
from oilbird.odometry.doppler.places import PointDescriber, PointRegistrar
from oilbird.odometry.doppler.probation import Probation
from oilbird.odometry.doppler.settings import DopplerSettings
from oilbird.odometry.doppler.tracker import NO_SAMPLES, Scan, Tracker
from oilbird.protocols import Drift, Group, PlaceDescriber, Registrar, Submap
from oilbird.sensors import Imu, ImuSample, Measurement, PointRadar, PointScan, UnreadableScan

LATE_NS, APART_NS = 100_000_000, 1000
ABSURD = 1e4  # metres, m/s or dB


class DopplerFrontEnd:
    """Scans of different radars may arrive up to 0.1 s out of order."""

    def __init__(self, radars: dict[str, PointRadar], imu: Imu | None, settings: DopplerSettings) -> None:
        self.flow: Array | None = None
        """With advisers, a row for each point of the last scan: how far it came along x, y and z since the
        radar's scan before, and the chance that it stands. NaN where that is unknown."""
        self._advisers: list[Adviser] = []
        self._radars, self._numbers, self._has_imu = (
            radars,
            {name: k for k, name in enumerate(radars)},
            bool(imu),
        )
        self._probation = Probation(radars, imu, settings)
        scale = self._tracker.usual.scale
        spatial = any(radar.elevation for radar in radars.values())
        self.kind = "4D radar" if spatial else "planar point radar"
        self.group: Group = "SE3" if spatial else "SE2"
        sigmas = np.array([0.03, 0.03, 0.04 * spatial, 1e-4 * spatial, 1e-4 * spatial, 5e-4])
        self.drift = Drift(sigmas / np.repeat([1, scale**1.5], 3), 0.04, SUBMAP_M * scale)
        self.describer: PlaceDescriber = PointDescriber(scale)
        self.registrar: Registrar = PointRegistrar(scale, spatial)
        self._samples: list[tuple[float, ...]] = []
        self._epoch_ns: int | None = None
        self._times_ns: list[int] = []
        self._stamps_ns: dict[int, int] = {}
        self._latest: Estimate | None = None
        self._T_live_odom: Array | None = None  # hides the jump when the first scans are tracked again

    def take_advice(self, adviser: Callable[[], Adviser]) -> None:
        """Makes one for each radar."""
        self._advisers, self.flow = [adviser() for _ in self._radars], np.zeros((0, 4))

    def doppler_sign(self, radar: str) -> float:
        """-1 if it was found to be reversed."""
        return self._probation.sign(self._number(radar))

    def add(self, measurement: Measurement) -> Estimate | None:
        match measurement:
            case ImuSample():
                if self._has_imu:
                    force = (0, 0, 0) if measurement.acceleration is None else measurement.acceleration
                    self._samples.append(
                        (self._seconds(measurement.time_ns), *measurement.angular_velocity, *force)
                    )
                return None
            case PointScan():
                return self._add_scan(measurement)
            case UnreadableScan():
                return self._skip(measurement.time_ns, 0)
        raise InputError(f"a point radar's odometry cannot use a {type(measurement).__name__}")

    def _add_scan(self, scan: PointScan) -> Estimate:
        radar, time_ns = self._number(scan.radar), int(scan.time_ns)
        latest_ns = self._times_ns[-1] if self._times_ns else time_ns - APART_NS
        if time_ns < latest_ns - LATE_NS or time_ns <= self._stamps_ns.get(radar, time_ns - 1):
            return self._skip(time_ns, len(scan.points))
        self._stamps_ns[radar] = time_ns
        columns, usable = usable_columns(scan)
        time_s = self._seconds(time_ns)
        advice = self._advice(time_s, radar, columns, usable) if self._advisers else None

        before = self._tracker
        standing = self._probation.add(Scan(time_s, radar, *columns, self._take_samples(), advice))
        if self._tracker is not before and self._latest:
            self._hide_jump(self._latest.T_odom_body, self._tracker.steps[-2].T_odom_body)
        if usable is not None:
            usable[usable] = standing
            standing = usable

        self._times_ns.append(max(time_ns, latest_ns + APART_NS))  # radars may fire together; poses may not
        status, pose, velocity, covariance, points = self._tracker.steps[-1]
        pose = pose if self._T_live_odom is None else self._T_live_odom @ pose
        labels = len(standing), np.packbits(~standing).tobytes()
        self._latest = PointEstimate(
            self._times_ns[-1], status, pose, pose, velocity, covariance, points, *labels
        )
        return self._latest

    def _advice(
        self, time_s: float, radar: int, columns: tuple[Array, Array, Array], usable: Array | None
    ) -> Advice | None:
        points, doppler, strengths = columns
        advice = self._advisers[radar].add(time_s, points, self._probation.sign(radar) * doppler, strengths)
        self.flow = np.full((len(points if usable is None else usable), 4), np.nan)
        if advice:
            self.flow[slice(None) if usable is None else usable] = np.column_stack(
                [-advice.flow, advice.standing]
            )
        return advice

    def take_submaps(self) -> list[Submap]:
        submaps, final = self._tracker.mapper.submaps, self._probation.first_open_scan
        return (
            [submaps.popleft() for _ in range(sum(each.scan < final for each in submaps))] if submaps else []
        )

    def view(self, wide: bool) -> Submap | None:
        return self._tracker.view(wide)

    def finish(self) -> None:
        self._probation.conclude()
        self._tracker.cut_submap(at_end=True)

    def history(self) -> list[Estimate]:
        return [
            Estimate(time_ns, step.status, step.T_odom_body, *step[1:])
            for time_ns, step in zip(self._times_ns, self._tracker.steps, strict=True)
        ]

    def findings(self) -> dict[str, Any]:

        tracker, sentences = self._tracker, self._probation.findings
        mounts = Rotation.from_matrix(tracker.R_body_filter @ tracker.rotations[state.FIRST_MOUNT :])
        stated = Rotation.from_matrix([radar.T_body_sensor[:3, :3] for radar in self._radars.values()])
        turns_deg = dict(
            zip(self._radars, (mounts * stated.inv()).as_rotvec(degrees=True).round(3).tolist(), strict=True)
        )
        if max(abs(turn[2]) for turn in turns_deg.values()) >= 0.2:
            listed = ", ".join(f"{name} {turn[2]:+.2f}°" for name, turn in turns_deg.items())
            sentences.append(f"The mounting yaw was refined: {listed}.")
        if tracker.recoveries:
            sentences.append(f"The velocity was lost and found again {tracker.recoveries} times.")
        calibration: dict[str, Any] = {"mount_turns_deg": turns_deg}
        if tracker.imu:
            calibration["gyro_bias_rad_s"] = tracker.values[state.GYRO_BIAS :][:3].tolist()
        if tracker.use_force:
            calibration["accelerometer_bias_m_s2"] = tracker.values[state.FORCE_BIAS :][:3].tolist()
            calibration["radar_to_imu_clock_s"] = tracker.values.item(state.LAG)
        return {"refined": calibration, "imu_used": bool(tracker.imu), "findings": sentences}

    @property
    def _tracker(self) -> Tracker:
        return self._probation.tracker

    def _number(self, name: str) -> int:
        if name not in self._numbers and len(self._numbers) > 1:
            raise InputError(f"the rig has no radar called {name}; it has {', '.join(self._numbers)}")
        return self._numbers.get(name, 0)

    def _take_samples(self) -> Array:
        if not self._samples:
            return NO_SAMPLES
        samples, self._samples = np.array(self._samples), []
        return samples[np.isfinite(samples).all(axis=1)]

    def _hide_jump(self, T_live_body: Array, T_odom_body: Array) -> None:
        """Position and heading carry on. Roll and pitch take their better values."""
        turn = T_live_body[:3, :3] @ T_odom_body[:3, :3].T
        offset = se2.as_matrix(np.array([0, 0, np.arctan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1])]))
        offset[:3, 3] = T_live_body[:3, 3] - offset[:3, :3] @ T_odom_body[:3, 3]
        self._T_live_odom = offset

    def _skip(self, time_ns: int, detections: int) -> Estimate:
        """With no velocity to judge by, no point is called standing."""
        self.flow = np.full((detections, 4), np.nan) if self._advisers else None
        labels: dict[str, Any] = {
            "detections": detections,
            "packed_moving": np.packbits(np.ones(detections, bool)).tobytes(),
        }
        return PointEstimate(**vars(skipped(time_ns, self._latest)) | labels)

    def _seconds(self, time_ns: int) -> float:
        if self._epoch_ns is None:
            self._epoch_ns = time_ns
        return (time_ns - self._epoch_ns) / 1e9


def usable_columns(scan: PointScan) -> tuple[tuple[Array, Array, Array], Array | None]:
    """Points, Doppler and strength as the kernels want them; and, if some had to go, which are left."""
    points, doppler = np.array(scan.points, float, order="C"), np.array(scan.doppler, float)
    strengths = np.zeros(len(doppler)) if scan.strength_db is None else np.array(scan.strength_db, float)
    if not points.shape == (*doppler.shape, 3) == (*strengths.shape, 3):
        raise InputError(
            f"a PointScan needs (N, 3) points and N Doppler values, not {points.shape} and {doppler.shape}"
        )
    if np.vdot(points, points) + doppler @ doppler + strengths @ strengths < ABSURD**2:
        return (points, doppler, strengths), None
    usable = np.abs(np.column_stack([points, doppler, strengths])).max(axis=1) < ABSURD
    return (points[usable], doppler[usable], strengths[usable]), usable
