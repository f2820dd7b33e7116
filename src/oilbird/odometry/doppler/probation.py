"""The first stretch of a drive, while the Doppler's sign and the IMU's axes are still on trial."""

from collections import deque
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.estimate import Status
from oilbird.geometry import Array
from oilbird.odometry.doppler import imu_alignment
from oilbird.odometry.doppler.imu_alignment import Motion, Outcome, Verdict
from oilbird.odometry.doppler.model import GRAVITY
from oilbird.odometry.doppler.settings import DopplerSettings
from oilbird.odometry.doppler.sign import SignTrial
from oilbird.odometry.doppler.tracker import NO_SAMPLES, Scan, Tracker
from oilbird.sensors import Imu, PointRadar

SIGN_TRIAL_S, IMU_TRIAL_S, JUDGE_EVERY_S = 20.0, 120.0, 3.0  # of motion
LOG_S, LOG_POINTS = 120.0, 2_000_000


class Probation:
    """Feeds the tracker. When a finding overturns an assumption, it tracks the kept scans again."""

    def __init__(self, radars: dict[str, PointRadar], imu: Imu | None, settings: DopplerSettings) -> None:
        self._imu_findings: list[str] = []
        self._names, self._radars, self._settings = list(radars), list(radars.values()), settings
        self._spatial = any(radar.elevation for radar in self._radars)
        self._signs = [1.0] * len(radars)
        self._sign_trial = SignTrial(self._radars)
        self._on_trial, self._imu = imu, imu if imu and imu.mount_known else None
        self._force_scale: float | None = None  # 0 where the accelerometer is of no use
        self._log: deque[Scan] = deque()
        self._logged_points, self._judged_at_s, self._concluded = 0, 0.0, False
        self._level_is_final = False
        self.tracker = Tracker(self._radars, None, False, settings)
        self._witness = self.tracker  # radar alone

    @property
    def findings(self) -> list[str]:
        names = ", ".join(name for name, sign in zip(self._names, self._signs, strict=True) if sign < 0)
        reversal = (
            f"The Doppler of {names} disagrees with how the ranges change, so its sign was reversed. "
            "Switch reversed_doppler in the rig file to state that."
        )
        return [reversal] * bool(names) + self._imu_findings

    def sign(self, radar: int) -> float:
        return self._signs[radar]

    @property
    def first_open_scan(self) -> int:
        """Earlier steps are final."""
        return len(self.tracker.steps) - len(self._log)

    def add(self, scan: Scan) -> Array:
        if not self._concluded:
            self._try(scan)
        scan = self._corrected(scan)
        if self._on_trial and self._witness is not self.tracker:
            self._witness.add(scan)
        return self.tracker.add(scan)

    def conclude(self) -> None:
        self._settle_signs(last_chance=True)
        if self._on_trial:
            self._judge_imu(last_chance=True)
        self._log.clear()
        self._concluded, self._witness = True, self.tracker

    def _try(self, scan: Scan) -> None:
        if self._on_trial and self._force_scale is None and len(scan.samples):
            self._meet_imu(float(np.linalg.norm(scan.samples[:, 4:].mean(axis=0))))
        moving_s = self._witness.moving_s
        if self._sign_trial.open:
            self._sign_trial.add(scan)
            self._settle_signs(last_chance=moving_s > SIGN_TRIAL_S)
        if self.tracker.first_up is not None and not self._level_is_final:
            self._track_again(self.tracker.first_up)
        if self._on_trial and not self._sign_trial.open and moving_s > self._judged_at_s + JUDGE_EVERY_S:
            self._judged_at_s = moving_s
            self._judge_imu(last_chance=moving_s > IMU_TRIAL_S)
        if not (
            self._on_trial or self._sign_trial.open or (self.tracker.use_force and not self._level_is_final)
        ):
            return self.conclude()
        self._log.append(scan)
        self._logged_points += len(scan.points)
        while len(self._log) > 1 and (
            scan.time_s - self._log[0].time_s > LOG_S or self._logged_points > LOG_POINTS
        ):
            self._logged_points -= len(self._log.popleft().points)

    def _settle_signs(self, last_chance: bool) -> None:
        if last_chance:
            self._sign_trial.close()
        if self._signs != self._sign_trial.signs:
            self._signs = self._sign_trial.signs.copy()
            self._log = deque(scan._replace(advice=None) for scan in self._log)  # it took the old signs
            self._track_again()

    def _meet_imu(self, force: float) -> None:
        self._force_scale = 1.0 if force > 3 else GRAVITY if force > 0.7 else 0.0
        if self._force_scale == GRAVITY and self._spatial:
            self._imu_findings.append("The accelerometer reads about 1, so it is taken to be in g, not m/s².")
        if not self._force_scale and self._spatial:
            self._imu_findings.append("The IMU does not report gravity, so only its gyro can be used.")
        if self._imu:
            self._track_again()

    def _corrected(self, scan: Scan) -> Scan:
        if self._signs[scan.radar] < 0:
            scan = scan._replace(doppler=-scan.doppler)
        if self._force_scale == GRAVITY:
            scan = scan._replace(samples=scan.samples * np.repeat([1, GRAVITY], [4, 3]))
        return scan

    def _track_again(self, up: Array | None = None) -> None:
        final, self._level_is_final = self.tracker.steps[: self.first_open_scan], up is not None
        use_force = bool(self._imu and self._spatial and self._force_scale)
        imu = None if self._force_scale is None else self._imu
        self.tracker = self._witness = Tracker(self._radars, imu, use_force, self._settings, final, up)
        if self._on_trial and imu:
            self._witness = Tracker(self._radars, None, False, self._settings, final.copy())
        for scan in map(self._corrected, self._log):
            self.tracker.add(scan)
            if self._witness is not self.tracker:
                self._witness.add(scan)

    def _judge_imu(self, last_chance: bool) -> None:
        assert self._on_trial
        imu, samples = (
            self._on_trial,
            np.vstack([NO_SAMPLES, *(self._corrected(s).samples for s in self._log)]),
        )
        samples = samples[np.unique(samples[:, 0], return_index=True)[1]]
        verdict = self._verdict(samples, imu.T_body_sensor[:3, :3] if imu.mount_known else None)
        if verdict and verdict.outcome is Outcome.REFUTED:
            self._use(None)
            verdict = Verdict(Outcome.INCONSISTENT) if last_chance else None
        if verdict is None and not last_chance:
            return
        self._on_trial = None
        if verdict is None and imu.mount_known:
            self._use(imu)
            self._imu_findings.append(
                "The IMU was used as stated. The motion was too plain to check its axes."
            )
        elif verdict is None and not self._spatial and len(samples):
            up = samples[:, 4:].mean(axis=0) if self._force_scale else np.array([0, 0, 1.0])
            self._adopt(imu, Verdict(Outcome.FOUND, imu_alignment.upright(up)))
            self._imu_findings.append(
                "No turn showed how the IMU is mounted, so the radar is assumed to be upright."
            )
        elif verdict is None:
            need = "turns and changes of speed" if self._force_scale else "an accelerometer"
            self._imu_findings.append(
                f"The IMU was left out: finding its rotation takes {need}, which this recording lacks. "
                "State its mount in a rig file."
            )
        elif verdict.outcome is Outcome.CONFIRMED:
            self._use(imu)
            self._imu_findings.append("The IMU's axes agree with the radar's motion, and it was used.")
        elif verdict.outcome is Outcome.INCONSISTENT:
            self._use(None)
            self._imu_findings.append(
                "The IMU was left out: its axes disagree with the radar's motion however it is turned. "
                "Look for a mirrored axis, degrees in place of radians, or another clock."
            )
        else:
            angles = self._adopt(imu, verdict)
            cause = (
                "The IMU's axes disagree with its stated mount, so its" if imu.mount_known else "The IMU's"
            )
            what = "rotation" if verdict.position is not None else "axis of turning"
            self._imu_findings.append(
                f"{cause} {what} was estimated from the motion: roll_pitch_yaw_deg = {angles}."
            )

    def _use(self, imu: Imu | None) -> None:
        if imu is not self._imu:
            self._imu = imu
            self._track_again()

    def _adopt(self, imu: Imu, verdict: Verdict) -> list[float]:
        mount = imu.T_body_sensor.copy()
        mount[:3, :3] = verdict.R_body_imu
        if verdict.position is not None and not imu.mount_known:
            mount[:3, 3] = verdict.position
        self._use(replace(imu, T_body_sensor=mount, mount_known=False))
        return (Rotation.from_matrix(mount[:3, :3]).as_euler("xyz", degrees=True).round(1) + 0.0).tolist()

    def _verdict(self, samples: Array, stated: Array | None) -> Verdict | None:
        if len(samples) < 2:
            return None
        steps = self._witness.steps[self.first_open_scan :]
        times_s = np.array([scan.time_s for scan in self._log])
        sound = np.array([step.status is Status.TRACKED for step in steps], bool)
        rows = np.flatnonzero(sound & (samples[0, 0] < times_s) & (times_s < samples[-1, 0]))
        rows = rows[np.unique(times_s[rows] // 0.1, return_index=True)[1]]
        if len(rows) < 10:
            return None
        attitudes = np.array([steps[row].T_odom_body[:3, :3] for row in rows])
        motion = Motion(times_s[rows], attitudes, np.array([steps[row].velocity[:3] for row in rows]))
        if not (self._spatial and self._force_scale):
            verdict = imu_alignment.judge_gyro(motion, samples, stated)
            # In space, one axis is not enough to use a gyro by.
            if verdict and verdict.outcome is Outcome.FOUND and self._spatial:
                return None if stated is None else Verdict(Outcome.INCONSISTENT)
            return verdict
        if self.tracker.usual.scale < 1:  # such a radar's own heading is too poor to judge by
            return imu_alignment.judge_imu(motion, samples, stated, None)
        by_turns = imu_alignment.judge_gyro(motion, samples, stated)
        if by_turns is None or by_turns.R_body_imu is None:
            return by_turns
        verdict = imu_alignment.judge_imu(motion, samples, stated, by_turns.R_body_imu[2])
        refuted = stated is not None and by_turns.outcome is Outcome.FOUND
        return verdict or (Verdict(Outcome.REFUTED) if refuted else None)
