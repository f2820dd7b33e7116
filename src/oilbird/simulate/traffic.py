"""Other vehicles on the route: oncoming, overtaking and keeping pace."""

import numpy as np

from oilbird.geometry import Array, se2
from oilbird.simulate import scatterers as shapes
from oilbird.simulate.randomness import stream
from oilbird.simulate.route import Route

_IN_SIGHT_S = 20.0  # before and after a vehicle draws level
_EVERY_S = 5.0
_LEAVING_M = 120.0


class Traffic:
    def __init__(self, route: Route, density: float, seed: int) -> None:
        self._route = route
        self._seed = seed
        rng = stream("traffic", seed)
        count = round(density * route.duration_s / _EVERY_S)
        self._level_times = np.sort(rng.uniform(0, route.duration_s, count))
        self._in_sight: dict[int, _Vehicle] = {}

    def at(self, time_s: float) -> Array:
        """The vehicles' scatterers, with their velocities."""
        first, last = np.searchsorted(self._level_times, [time_s - _IN_SIGHT_S, time_s + _IN_SIGHT_S])
        self._in_sight = {
            index: self._in_sight.get(index) or self._make(index) for index in range(first, last)
        }
        return np.vstack([shapes.NOTHING, *(vehicle.at(time_s) for vehicle in self._in_sight.values())])

    def _make(self, index: int) -> "_Vehicle":
        return _Vehicle(self._route, self._level_times[index], stream("vehicle", self._seed, index))


class _Vehicle:
    def __init__(self, route: Route, level_time_s: float, rng: np.random.Generator) -> None:
        self._body = shapes.lorry(rng) if rng.random() < 0.15 else shapes.car(rng)
        elapsed = np.linspace(-_IN_SIGHT_S, _IN_SIGHT_S, 401)
        self._times = level_time_s + elapsed
        own = route.distance(self._times.clip(0, route.duration_s))
        kind = rng.choice(("oncoming", "overtaking", "pacing"), p=(0.7, 0.15, 0.15))
        if kind == "oncoming":
            distances = route.distance(level_time_s) - rng.uniform(8, 15) * elapsed
        elif kind == "overtaking":
            distances = own + rng.uniform(3, 6) * elapsed
        else:
            # It lingers alongside, yet comes and goes from afar instead of appearing there.
            distances = own + rng.uniform(-8, 8) + _LEAVING_M * (elapsed / _IN_SIGHT_S) ** 5
        lane_m = route.oncoming_m if kind == "oncoming" else route.passing_m
        poses = se2.compose(route.road(distances), np.array([0, lane_m, 0]))
        self._states = np.vstack([poses.T, np.gradient(poses[:, :2], self._times, axis=0).T])

    def at(self, time_s: float) -> Array:
        state = np.array([np.interp(time_s, self._times, each) for each in self._states])
        rows = shapes.placed(self._body, state[:3])
        rows[:, shapes.VELOCITY_X : shapes.VELOCITY_Y + 1] = state[3:]
        return rows
