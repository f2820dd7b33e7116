"""A car with point radars and an IMU, driving through a town that may have hills."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.errors import InputError
from oilbird.geometry import Array, Trajectory, se2
from oilbird.sensors import Imu, ImuSample, PointRadar, PointScan, Rig
from oilbird.simulate import scatterers as shapes
from oilbird.simulate.imu import ImuModel
from oilbird.simulate.itinerary import Itinerary, Lane, town_route
from oilbird.simulate.point_radar import IMAGING_RADAR, PointRadarModel, detect
from oilbird.simulate.randomness import stream
from oilbird.simulate.route import Route
from oilbird.simulate.scenery import Scenery
from oilbird.simulate.town import Town
from oilbird.simulate.traffic import Traffic

START_NS = 1_700_000_000 * 10**9
SPARSE_POINTS = 8
CYCLE_S, SPARSE_S, TRUCK_S = 60.0, (20.0, 26.0), (38.0, 46.0)  # when in each minute the trials come

_GRAVITY = np.array([0, 0, 9.80665])
_IMU_STEP_S = 0.005
_FORCE_SIGMA, _FORCE_BIAS = 0.03, 0.05
_AXLE = np.array([-1.0, 0, 0])  # from the point that a route follows
_SLIP_RAD = 0.004  # for each m/s² of cornering
_MOUNT_ERROR_DEG = 0.4
_DELTA_S = 0.02  # for derivatives
_CORNERS = {
    "front_left": (3.7, 0.7, 35),
    "front_right": (3.7, -0.7, -35),
    "rear_left": (-0.8, 0.7, 135),
    "rear_right": (-0.8, -0.7, -135),
}


@dataclass(frozen=True, eq=False)
class PointDrive:
    """Iterating yields the same measurements every time, in time order. `len` counts scans."""

    town: Town
    route: Route
    mounts: dict[str, Array]
    """As the rig states them. The true ones are turned a little."""
    radar: PointRadarModel = field(default_factory=PointRadarModel)
    imu: ImuModel | None = None
    hills_m: float = 0.0
    traffic: float = 1.0
    trials: bool = True
    """Each minute has a stretch of eight points a scan, and a truck that fills the view."""
    seed: int = 0
    crossing: float = 0.0
    """Vehicles that cross the road ahead, where 1 is one every five seconds."""

    @property
    def rig(self) -> Rig:
        elevation = self.radar.elevation_sigma_deg is not None
        radars = {
            name: PointRadar(self.radar.max_range_m, elevation, T_body_sensor=T)
            for name, T in self.mounts.items()
        }
        return Rig(radars, Imu() if self.imu else None)

    @cached_property
    def true_mounts(self) -> dict[str, Array]:
        rng, mounts = stream("mounts", self.seed), {name: T.copy() for name, T in self.mounts.items()}
        for mount in mounts.values():
            error = Rotation.from_rotvec(rng.normal(0, _MOUNT_ERROR_DEG, 3), degrees=True)
            mount[:3, :3] = error.as_matrix() @ mount[:3, :3]
        return mounts

    def __len__(self) -> int:
        return len(self._schedule)

    def __iter__(self) -> Iterator[ImuSample | PointScan]:
        scans = (scan for scan, _ in self.labelled_scans())
        return heapq.merge(self.imu_samples(), scans, key=lambda measurement: measurement.time_ns)

    def reference(self) -> Trajectory:
        """The exact pose of the body, whose origin is on the road under the rear axle, at each scan."""
        times_s = np.array([time_s for time_s, _ in self._schedule])
        return Trajectory(_stamps_ns(times_s), self._poses(times_s))

    def imu_samples(self) -> Iterator[ImuSample]:
        if not self.imu:
            return
        rng, count = stream("imu", self.seed), int(self.route.duration_s / _IMU_STEP_S)
        gyro_bias = self.imu.gyro_bias * rng.uniform(0.7, 1.3, 3) * rng.choice([-1, 1], 3)
        force_bias = rng.normal(0, _FORCE_BIAS, 3)
        for first in range(0, count, 2000):
            times_s = np.arange(first, min(first + 2000, count)) * _IMU_STEP_S
            before, now, after = (self._poses(times_s + step) for step in (-_DELTA_S, 0, _DELTA_S))
            turns = Rotation.from_matrix(before[:, :3, :3].transpose(0, 2, 1) @ after[:, :3, :3]).as_rotvec()
            forces = np.einsum(
                "nij,ni->nj", now[:, :3, :3], (before - 2 * now + after)[:, :3, 3] / _DELTA_S**2 + _GRAVITY
            )
            biases = gyro_bias + rng.normal(
                0, self.imu.gyro_bias_walk * _IMU_STEP_S**0.5, turns.shape
            ).cumsum(axis=0)
            gyro_bias = biases[-1]
            rates = rng.normal(
                turns / (2 * _DELTA_S) + biases, self.imu.gyro_noise_density / _IMU_STEP_S**0.5
            )
            stamps_ns = _stamps_ns(times_s + self.imu.clock_offset_s).tolist()
            yield from map(ImuSample, stamps_ns, rates, rng.normal(forces + force_bias, _FORCE_SIGMA))

    def labelled_scans(self) -> Iterator[tuple[PointScan, Array]]:
        """Each scan, and which of its points are of something that stands still."""
        return (
            (scan, np.abs(velocities).sum(axis=1) == 0) for scan, _, velocities in self.scans_with_motion()
        )

    def scans_with_motion(self) -> Iterator[tuple[PointScan, Array, Array]]:
        """Each scan, its true `T_world_radar`, and each point's velocity in the world: NaN for clutter."""
        scenery = Scenery(self._tile, self.radar.max_range_m)
        traffic = Traffic(self.route, self.traffic, self.seed, self.crossing)
        truck = _truck(stream("truck", self.seed))
        for index, (time_s, name) in enumerate(self._schedule):
            before, now, after = (
                self._poses(time_s + np.array([-_DELTA_S, 0, _DELTA_S])) @ self.true_mounts[name]
            )
            moving = np.vstack([traffic.at(time_s), self._truck_at(truck, time_s)])
            moving = np.column_stack([moving, self._ground(moving) + _heights(moving)])
            rows = np.vstack([scenery.around(now[:2, 3]), moving])
            sparse = self.trials and SPARSE_S[0] <= time_s % CYCLE_S < SPARSE_S[1]
            velocity, most = (
                (after - before)[:3, 3] / (2 * _DELTA_S),
                SPARSE_POINTS if sparse else self.radar.detections,
            )
            found, own = detect(
                self.radar, rows, rows[:, -1], now, velocity, most, stream("scan", self.seed, index)
            )
            yield PointScan(int(_stamps_ns(time_s)), found[:, :3], found[:, 3], found[:, 4], name), now, own

    @cached_property
    def _schedule(self) -> list[tuple[float, str]]:
        """The radars run freely, each at its own pace."""
        rng, scans = stream("schedule", self.seed), []
        for name in self.mounts:
            period_s = self.radar.period_s * rng.uniform(0.98, 1.02)
            times_s = np.arange(rng.uniform(0.2, 1.2) * period_s, self.route.duration_s, period_s)
            scans += [(time_s, name) for time_s in times_s.tolist()]
        return sorted(scans)

    def _tile(self, column: int, row: int) -> Array:
        """Scatterers, with their z as a last column."""
        rows = np.vstack([self.town.structure(column, row), self.town.parked_cars(column, row, self.seed)])
        return np.column_stack([rows, self._ground(rows) + _heights(rows)])

    def _ground(self, places: Array) -> Array:
        x, y = places[:, 0], places[:, 1]
        return self.hills_m * (0.7 * np.sin(x / 110 + 1) * np.cos(y / 140) + 0.3 * np.sin((x + y) / 60))

    def _poses(self, times_s: Array) -> Array:
        """The car lies on the ground, leans out of corners, dips when it brakes, and slips a little."""
        planar, rates = se2.compose(self.route.pose(times_s), _AXLE), self.route.pose(times_s, 1)
        forward, sideways = se2.rotate(-planar[:, 2], self.route.pose(times_s, 2)).T
        cornering = np.hypot(rates[:, 0], rates[:, 1]) * rates[:, 2]
        here, ahead, left = (
            self._ground(se2.transform(planar, np.array(p))) for p in ([0, 0], [0.1, 0], [0, 0.1])
        )
        pitch, roll = -np.arctan((ahead - here) / 0.1), np.arctan((left - here) / 0.1)
        if self.hills_m:
            pitch, roll = pitch - 0.003 * forward, roll + 0.006 * sideways
        angles = np.column_stack([roll, pitch, planar[:, 2] + _SLIP_RAD * cornering])
        poses = se2.as_matrix(planar)
        poses[:, :3, :3], poses[:, 2, 3] = Rotation.from_euler("xyz", angles).as_matrix(), here
        return poses

    def _truck_at(self, body: Array, time_s: float) -> Array:
        """Its tail closes to four metres from the bumper, stays, and draws away."""
        phase = (time_s % CYCLE_S - sum(TRUCK_S) / 2) / (TRUCK_S[1] - TRUCK_S[0]) * 2
        if not self.trials or abs(phase) > 2:
            return shapes.NOTHING
        steps = np.array([0, _DELTA_S])
        gaps = 4 + 60 * np.maximum(np.abs(phase + steps * 2 / (TRUCK_S[1] - TRUCK_S[0])) - 1, 0) ** 2
        now, later = self.route.road(self.route.distance(time_s + steps) + 2.7 + 6 + gaps)
        rows = shapes.placed(body, now)
        rows[:, shapes.VELOCITY_X : shapes.VELOCITY_Y + 1] = (later - now)[:2] / _DELTA_S
        return rows


def _truck(rng: np.random.Generator) -> Array:
    """Its tall, ribbed tail gives hundreds of strong echoes."""
    corners = shapes.rectangle(12.0, 2.5)
    tail = np.vstack([shapes.wall(corners[3], corners[0], shapes.LORRY, rng) for _ in range(120)])
    tail[:, shapes.Y] += rng.uniform(-0.5, 0.5, len(tail)) * shapes.SPACING_M
    tail[:, shapes.STRENGTH] *= 10
    return np.vstack([shapes.solid(corners, shapes.LORRY, rng), tail])


def _heights(rows: Array) -> Array:
    """Above the ground. Each scatterer keeps its own, and what stops more of a ray stands taller."""
    tallest = np.interp(rows[:, shapes.LOSS], [0, 1.8, 4, 7, 24, 25], [0.15, 6, 2.5, 1.5, 8, 3])
    return tallest * (rows[:, shapes.PHASE] * 1000 % 1)


def _stamps_ns(times_s: Array | float) -> Array:
    return START_NS + np.rint(np.multiply(times_s, 1e9)).astype(np.int64)


def _mount(x: float, y: float, yaw_deg: float) -> Array:
    mount = se2.as_matrix(np.array([x, y, np.radians(yaw_deg)]))
    mount[2, 3] = 0.6
    return mount


def point_drive(
    kind: Literal["car", "4d"],
    town: Town | None = None,
    *,
    seed: int = 0,
    route: Itinerary = "loop",
    lane: Lane = "inner",
    length_m: float = 1000.0,
    start_speed: float = 0.0,
    parked_s: float = 0.0,
    traffic: float = 1.0,
    trials: bool = True,
    crossing: float = 0.0,
) -> PointDrive:
    """A car with four corner radars on level ground, or with one 4D radar and an IMU among hills."""
    if not (0 <= traffic <= 10 and 0 <= crossing <= 10):
        raise InputError("traffic is between 0 and 10, and so is crossing traffic")
    town = town or Town()
    motion = town_route(town, seed, route, lane, length_m, start_speed, parked_s)
    if kind == "car":
        mounts = {name: _mount(*corner) for name, corner in _CORNERS.items()}
        return PointDrive(town, motion, mounts, traffic=traffic, trials=trials, seed=seed, crossing=crossing)
    return PointDrive(
        town,
        motion,
        {"front": _mount(3.7, 0, 0)},
        IMAGING_RADAR,
        ImuModel(),
        4.0,
        traffic,
        trials,
        seed,
        crossing,
    )
