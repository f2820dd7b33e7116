"""Other vehicles on the route: oncoming, overtaking, keeping pace and crossing."""

import numpy as np

from oilbird.geometry import Array, se2
from oilbird.simulate import scatterers as shapes
from oilbird.simulate.randomness import stream
from oilbird.simulate.route import Route

_IN_SIGHT_S = 20.0  # before and after a vehicle draws level
_EVERY_S = 5.0
_CROSSING_S = 3.0  # before and after a vehicle crosses the route
_LEAVING_M = 120.0


class Traffic:
    def __init__(self, route: Route, density: float, seed: int, crossing: float = 0.0) -> None:
        self._route = route
        self._seed = seed
        rng = stream("traffic", seed)
        count = round(density * route.duration_s / _EVERY_S)
        self._level_times = np.sort(rng.uniform(0, route.duration_s, count))
        self._in_sight: dict[int, _Vehicle] = {}
        count = round(crossing * route.duration_s / _EVERY_S)
        self._crossing_times = stream("crossing", seed).uniform(0, route.duration_s, count)
        self._crossers = [
            _Crosser(route, time_s, stream("crosser", seed, index))
            for index, time_s in enumerate(self._crossing_times)
        ]

    def at(self, time_s: float) -> Array:
        """The vehicles' scatterers, with their velocities."""
        first, last = np.searchsorted(self._level_times, [time_s - _IN_SIGHT_S, time_s + _IN_SIGHT_S])
        self._in_sight = {
            index: self._in_sight.get(index) or self._make(index) for index in range(first, last)
        }
        crossers = (
            self._crossers[k] for k in np.flatnonzero(abs(self._crossing_times - time_s) < _CROSSING_S)
        )
        vehicles: list[_Vehicle | _Crosser] = [*self._in_sight.values(), *crossers]
        return np.vstack([shapes.NOTHING, *(vehicle.at(time_s) for vehicle in vehicles)])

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


class _Crosser:
    """Drives across the road at right angles, some way ahead. It needs no side street."""

    def __init__(self, route: Route, time_s: float, rng: np.random.Generator) -> None:
        self._body, self._time_s = shapes.lorry(rng) if rng.random() < 0.15 else shapes.car(rng), time_s
        passed_m = route.distance(min(time_s + 1.5, route.duration_s))
        place = route.road(np.array([passed_m + rng.uniform(12, 40)]))[0]
        self._pose = se2.compose(place, np.array([0, 0, rng.choice([-1, 1]) * np.pi / 2]))
        self._velocity = se2.rotate(self._pose[2], np.array([rng.uniform(3, 12), 0]))

    def at(self, time_s: float) -> Array:
        rows = shapes.placed(self._body, self._pose + np.append(self._velocity * (time_s - self._time_s), 0))
        rows[:, shapes.VELOCITY_X : shapes.VELOCITY_Y + 1] = self._velocity
        return rows
