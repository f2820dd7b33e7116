"""A vehicle's smooth motion over time, planned along waypoints or taken from a recording."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from oilbird.errors import InputError
from oilbird.geometry import Array, se2

_STEP_M = 0.5
_STEP_S = 0.1
_CORNER_M = 3.0
_CORNER_PASSES = 5
_ACCELERATION = 2.2
_BRAKING = 2.8
_CORNERING = 3.0
_SENSOR_AHEAD_M = 1.0  # of the rear axle, so the sensor slips sideways in a corner
_RECORDING_NOISE_S = 0.5


class Route:
    """The sensor's (x, y, heading), from time 0 to `duration_s`, and where the other lanes lie."""

    def __init__(self, poses: Array, step_s: float, oncoming_m: float = 3.3, passing_m: float = -3.3) -> None:
        times = np.arange(len(poses)) * step_s
        distances = _distances(poses)
        self.duration_s = float(times[-1])
        self.length_m = float(distances[-1])
        self.oncoming_m = oncoming_m
        """How far to the left the oncoming lane is."""
        self.passing_m = passing_m
        """How far to the left the other lane in this direction is."""
        self.pose = CubicSpline(times, poses)
        """`pose(times)`, and its derivatives `pose(times, 1)` and `pose(times, 2)`."""
        self.distance = CubicSpline(times, distances)
        self._distances = distances
        self._coordinates = poses.T.copy()

    def road(self, distances: Array) -> Array:
        """Poses at distances along the route, which carries straight on beyond its ends."""
        poses = np.stack([np.interp(distances, self._distances, each) for each in self._coordinates], axis=-1)
        beyond = distances - np.clip(distances, 0, self.length_m)
        return se2.compose(poses, beyond[..., None] * [1, 0, 0])


def smooth_recording(poses: Array, step_s: float) -> Array:
    """Recorded rows of x, y and yaw, without the jitter that no vehicle could follow."""
    poses = np.array(poses, float)
    if poses.ndim != 2 or poses.shape[1] != 3 or len(poses) < 4 or not np.isfinite(poses).all():
        raise InputError("a recorded route needs at least four finite rows of x, y and yaw")
    poses[:, 2] = np.unwrap(poses[:, 2])
    return _smooth(poses, _RECORDING_NOISE_S / step_s)


def plan_path(waypoints: Array, left_m: float, length_m: float, rng: np.random.Generator) -> Array:
    """Rear-axle poses every half metre, keeping about `left_m` to the left of the waypoints."""
    lane = _resample(_offset(waypoints, left_m))
    # Resampling between the passes spreads a corner's curvature evenly, as steering does.
    for _ in range(_CORNER_PASSES):
        lane = _resample(_smooth(lane, _CORNER_M / _STEP_M))
    weave = gaussian_filter1d(rng.normal(0, 2.0, len(lane)), 20 / _STEP_M)
    lane += se2.rotate(_headings(lane), np.outer(weave, [0, 1]))
    lane = _resample(lane)[: round(length_m / _STEP_M) + 1]
    return np.column_stack([lane, _headings(lane)])


def follow_path(
    path: Array, cruise_speed: float, start_speed: float, stops: dict[float, float]
) -> tuple[Array, float]:
    """Sensor poses at even times, and their spacing. `stops` maps a distance to the seconds spent there."""
    distances = np.arange(len(path)) * _STEP_M
    waits = np.zeros(len(path))
    for distance, seconds in stops.items():
        waits[round(distance / _STEP_M)] = seconds
    curvature = abs(np.gradient(path[:, 2], _STEP_M))
    limits = np.where(waits > 0, 0, np.minimum(cruise_speed**2, _CORNERING / (curvature + 1e-9)))
    limits[0] = start_speed**2
    speeds = np.sqrt(_reachable(limits, distances))
    if speeds[0] < start_speed - 1e-6:
        raise InputError(f"{start_speed} m/s is too fast for the first corner; take the straight route")

    travel = np.append(0, 2 * _STEP_M / (speeds[1:] + speeds[:-1]))
    arrivals_and_departures = np.cumsum(np.column_stack([travel, waits]).ravel())
    times = np.arange(0, arrivals_and_departures[-1] + _STEP_S, _STEP_S)
    speed = np.interp(times, arrivals_and_departures, np.repeat(speeds, 2))
    speed = gaussian_filter1d(speed, 0.3 / _STEP_S, mode="nearest")  # limits the jerk
    axle = CubicSpline(distances, path)(cumulative_trapezoid(speed, times, initial=0))
    return se2.compose(axle, np.array([_SENSOR_AHEAD_M, 0, 0])), _STEP_S


def _offset(waypoints: Array, left_m: float) -> Array:
    """A parallel polyline, with mitred corners."""
    sides = np.diff(waypoints, axis=0)
    headings = np.pad(np.unwrap(np.arctan2(sides[:, 1], sides[:, 0])), 1, mode="edge")
    half_turns = np.diff(headings) / 2
    return waypoints + se2.rotate(headings[:-1] + half_turns, np.outer(left_m / np.cos(half_turns), [0, 1]))


def _reachable(squared_limits: Array, distances: Array) -> Array:
    """The highest squared speeds under the limits that the engine and the brakes allow: v² = u² + 2as."""
    gain, loss = 2 * _ACCELERATION * distances, 2 * _BRAKING * distances
    accelerating = np.minimum.accumulate(squared_limits - gain) + gain
    braking = np.minimum.accumulate((squared_limits + loss)[::-1])[::-1] - loss
    return np.minimum(accelerating, braking).clip(0)


def _smooth(values: Array, sigma: float) -> Array:
    """Gaussian smoothing that keeps the slope at both ends."""
    margin = int(4 * sigma) + 1
    padded = np.pad(values, ((margin, margin), (0, 0)), mode="reflect", reflect_type="odd")
    return gaussian_filter1d(padded, sigma, axis=0)[margin:-margin]


def _distances(points: Array) -> Array:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(points[:, :2], axis=0), axis=1)))


def _resample(points: Array) -> Array:
    distances = _distances(points)
    even = np.arange(0, distances[-1], _STEP_M)
    return np.column_stack([np.interp(even, distances, coordinate) for coordinate in points.T])


def _headings(points: Array) -> Array:
    dx, dy = np.gradient(points, axis=0).T
    return np.unwrap(np.arctan2(dy, dx))
