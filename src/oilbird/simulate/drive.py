"""A world, a route and sensors, put together as a stream of measurements."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array, Trajectory, se2
from oilbird.sensors import Imu, ImuSample, PolarScan, Rig, SpinningRadar
from oilbird.simulate.imu import ImuModel, imu_samples
from oilbird.simulate.itinerary import Itinerary, Lane, town_route
from oilbird.simulate.randomness import stream
from oilbird.simulate.raster import Raster, RasterWorld
from oilbird.simulate.route import Route, smooth_recording
from oilbird.simulate.scenery import Scenery
from oilbird.simulate.spinning import BEAMS, PERIOD_S, RadarModel, Renderer, azimuths
from oilbird.simulate.town import Town
from oilbird.simulate.traffic import Traffic

_LANE_M = 3.2


class World(Protocol):
    """Scatterers, tile by tile."""

    def structure(self, column: int, row: int) -> Array: ...

    def parked_cars(self, column: int, row: int, seed: int) -> Array: ...


@dataclass(frozen=True)
class Conditions:
    """The sensors, and what gets in their way."""

    weather: float = 0.2
    """From 0, dry, to 1, heavy snow."""
    traffic: float = 1.0
    """1 is a vehicle every five seconds, 0 an empty road."""
    radar: RadarModel = field(default_factory=RadarModel)
    imu: ImuModel | None = field(default_factory=ImuModel)

    def __post_init__(self) -> None:
        if not (0 <= self.weather <= 1 and 0 <= self.traffic <= 10):
            raise InputError("weather is between 0 and 1, and traffic between 0 and 10")


@dataclass(frozen=True, eq=False)
class Drive:
    """Iterating yields the same measurements every time, ordered by their stamps. `len` counts scans."""

    world: World
    route: Route
    conditions: Conditions = field(default_factory=Conditions)
    seed: int = 0

    @property
    def rig(self) -> Rig:
        radar, imu = self.conditions.radar, self.conditions.imu
        nominal = SpinningRadar(
            radar.metres_per_bin, radar.range_offset_m, radar.doppler_beta_s, period_s=PERIOD_S
        )
        return Rig({"radar": nominal}, Imu(imu.gyro_noise_density, imu.gyro_bias_walk) if imu else None)

    @property
    def start_ns(self) -> int:
        """The clock at the route's time 0: a date on which Boreas had this kind of chirp."""
        return (1_740_000_000 if self.conditions.radar.triangular_chirp else 1_620_000_000) * 10**9

    @property
    def scan_times_s(self) -> Array:
        """On the route's clock."""
        return (np.arange(len(self)) + 0.5) * PERIOD_S

    def __len__(self) -> int:
        return int(self.route.duration_s / PERIOD_S)

    def __iter__(self) -> Iterator[ImuSample | PolarScan]:
        return heapq.merge(self.imu_samples(), self.scans(), key=lambda measurement: measurement.time_ns)

    def reference(self) -> Trajectory:
        """The radar's exact pose at each scan's time."""
        return Trajectory(self._stamps_ns(), se2.as_matrix(self.route.pose(self.scan_times_s)))

    def imu_samples(self) -> Iterator[ImuSample]:
        if self.conditions.imu:
            yield from imu_samples(self.conditions.imu, self.route, self.start_ns, self.seed)

    def scans(self, first: int = 0) -> Iterator[PolarScan]:
        radar = self.conditions.radar
        renderer = Renderer(radar, self.conditions.weather, self.seed)
        scenery = Scenery(self._tile, radar.reach_m)
        traffic = Traffic(self.route, self.conditions.traffic, self.seed)
        times_s, stamps_ns = self.scan_times_s, self._stamps_ns()
        for index in range(first, len(self)):
            time_s = times_s[index]
            groups = [scenery.around(self.route.pose(time_s)[:2]), traffic.at(time_s)]
            power = renderer.render(groups, self.route, time_s, stream("scan", self.seed, index))
            signs = radar.chirp_signs if radar.triangular_chirp else None
            yield PolarScan(int(stamps_ns[index]), power, azimuths(np.arange(BEAMS)), PERIOD_S, signs)

    def _stamps_ns(self) -> Array:
        return self.start_ns + np.rint(self.scan_times_s * 1e9).astype(np.int64)

    def _tile(self, column: int, row: int) -> Array:
        return np.vstack([self.world.structure(column, row), self.world.parked_cars(column, row, self.seed)])


def town_drive(
    town: Town | None = None,
    *,
    seed: int = 0,
    route: Itinerary = "loop",
    lane: Lane = "inner",
    length_m: float = 1000.0,
    start_speed: float = 0.0,
    parked_s: float = 0.0,
    conditions: Conditions | None = None,
) -> Drive:
    """A drive through a town. `seed` sets stops, later turns, vehicles and noise, but not the town."""
    town = town or Town()
    motion = town_route(town, seed, route, lane, length_m, start_speed, parked_s)
    return Drive(town, motion, conditions or Conditions(), seed)


def raster_drive(
    raster: Raster,
    poses: Array,
    *,
    step_s: float = 0.25,
    keeps_left: bool = True,
    changed: float = 0.0,
    world_seed: int = 0,
    seed: int = 0,
    conditions: Conditions | None = None,
) -> Drive:
    """A drive along rows of x, y and yaw, recorded every `step_s`, through an occupancy raster.

    `changed` is the share of the structure that is no longer where the raster shows it.
    `world_seed` chooses that share, and how well each pixel reflects.
    """
    if not step_s > 0:
        raise InputError(f"the time between a route's rows must be positive, not {step_s}")
    other_lane_m = -_LANE_M if keeps_left else _LANE_M
    route = Route(smooth_recording(poses, step_s), step_s, other_lane_m, other_lane_m)
    return Drive(RasterWorld(raster, route, changed, world_seed), route, conditions or Conditions(), seed)
