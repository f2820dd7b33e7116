"""From the radar's points to the camera's: geometry first, and a Gaussian process for what remains."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from oilbird.drone.process import Process
from oilbird.drone.spherical import covariances, to_points, to_spherical
from oilbird.errors import InputError
from oilbird.geometry import Array, se3

# How large a radar's own errors are expected to be: the bias of range, the shift of the left and up
# direction cosines (a phase ramp over the antennas), and their scale (the antennas' spacing).
_DISTORTION_SIGMAS = np.array([0.2, 0.03, 0.03, 0.05, 0.05])
_SHORTEST_LENGTHS = np.array([1.5, 0.35, 0.35])
_FINEST_SIGMAS = np.array([1e-3, 3e-4, 3e-4])
_INDEPENDENT_PAIRS = 80  # neighbours along a flight share their errors
_FEWEST_PAIRS = 6


@dataclass(frozen=True, eq=False)
class Mapping:
    T_camera_radar: Array
    distortion: Array
    residuals: tuple[Process, ...]
    sigmas: Array
    """Of one measurement's range, azimuth and elevation."""
    lasting_sigmas: Array
    """The part of those errors that averaging over time does not remove."""
    bounds: Array
    """(2, 3) the least and greatest coordinates that were calibrated."""

    @classmethod
    def fit(cls, radar_points: Array, camera_points: Array) -> "Mapping":
        """Rows of x, y, z in metres, in time order. Some pairs may be wrong.

        The radar's x is forward, and its z may be left out. The camera's frame is any right-handed one.
        """
        radar_points, camera_points = _rows(radar_points), _rows(camera_points)
        if not _FEWEST_PAIRS <= len(radar_points) == len(camera_points):
            raise InputError(f"a calibration needs {_FEWEST_PAIRS} or more points, as many from each sensor")
        if not np.isfinite([radar_points, camera_points]).all() or not radar_points.any(axis=1).all():
            raise InputError("some points are not finite, or lie at the radar itself; leave those pairs out")
        if (radar_points[:, 0] < 0).mean() > 0.1:
            raise InputError("the points lie behind the radar; give them with x forward, y left and z up")
        T_radar_camera, distortion = _fit_geometry(radar_points, camera_points)
        measured = _undistort(radar_points, distortion)
        errors = to_spherical(se3.transform(T_radar_camera, camera_points)) - measured
        sound = (abs(errors - np.median(errors, axis=0)) < 6 * _spread(errors)).all(axis=1)
        measured, errors = measured[sound], errors[sound]

        places, offsets = _group_means(measured), _group_means(errors)
        residuals = tuple(Process.fit(places, offset, _SHORTEST_LENGTHS) for offset in offsets.T)
        errors -= np.column_stack([process.predict(measured) for process in residuals])
        return cls(
            np.linalg.inv(T_radar_camera),
            distortion,
            residuals,
            np.maximum(errors.std(axis=0), _FINEST_SIGMAS),
            np.maximum(offsets.std(axis=0), _FINEST_SIGMAS),
            np.percentile(measured, [2, 98], axis=0),
        )

    @classmethod
    def identity(cls) -> "Mapping":
        """For a radar that is not calibrated yet."""
        sigmas = np.array([0.04, 0.08, 0.08])
        return cls(np.eye(4), np.zeros(5), (), sigmas, sigmas, np.array([[-np.inf] * 3, [np.inf] * 3]))

    def apply(self, radar_points: Array) -> Array:
        measured = _undistort(_rows(radar_points), self.distortion)
        if self.residuals:
            # Past the calibrated volume the process knows nothing, so its last value is held.
            inside = np.clip(measured, *self.bounds)
            measured += np.column_stack([process.predict(inside) for process in self.residuals])
        return se3.transform(self.T_camera_radar, to_points(measured))

    def noise(self, camera_points: Array) -> tuple[Array, Array]:
        """(N, 3, 3) covariances of one measurement there, and of the lasting error, which grows outside."""
        rotation, origin = self.T_camera_radar[:3, :3], self.T_camera_radar[:3, 3]
        spherical = to_spherical((camera_points - origin) @ rotation)
        outside = np.linalg.norm((spherical - np.clip(spherical, *self.bounds)) / _SHORTEST_LENGTHS, axis=1)
        lasting = self.lasting_sigmas * (1 + 4 * outside[:, None])
        each, always = (rotation @ covariances(spherical, s) @ rotation.T for s in (self.sigmas, lasting))
        return each, always


def _rows(points: Array) -> Array:
    points = np.array(points, float, ndmin=2)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise InputError(f"points have shape {points.shape}; give one row of x, y, z for each")
    return points if points.shape[1] == 3 else np.pad(points, ((0, 0), (0, 1)))


def _fit_geometry(radar_points: Array, camera_points: Array) -> tuple[Array, Array]:
    """A rigid fit, refined with the radar's distortion under a robust loss in its own coordinates."""
    radar_centre, camera_centre = radar_points.mean(axis=0), camera_points.mean(axis=0)
    extent = np.linalg.svd(camera_points - camera_centre, compute_uv=False) / np.sqrt(len(camera_points))
    if extent[1] < 0.05:
        raise InputError("the target kept to one line or spot; move it across the view, and near and far")
    rotation = Rotation.align_vectors(radar_points - radar_centre, camera_points - camera_centre)[0]
    state = np.concatenate([radar_centre - rotation.apply(camera_centre), rotation.as_rotvec(), np.zeros(5)])
    weight = np.sqrt(min(1, _INDEPENDENT_PAIRS / len(radar_points)))

    def errors(state: Array) -> Array:
        seen = se3.transform(se3.from_vector(state[:6]), camera_points)
        # The camera's points are the ones distorted: scaling the noisier side would reward shrinking it.
        return _distort(seen, state[6], state[7:9], 1 + state[9:]) - to_spherical(radar_points)

    def costs(state: Array, sigmas: Array) -> Array:
        scaled = errors(state) / sigmas
        tempered = scaled / np.sqrt(1 + (scaled**2).sum(axis=1, keepdims=True) / 16)  # Geman-McClure
        return np.append(weight * tempered, state[6:] / _DISTORTION_SIGMAS)

    for _ in range(3):
        state = least_squares(costs, state, args=(_spread(errors(state)),), method="lm", xtol=1e-5).x
    return se3.from_vector(state[:6]), state[6:]


def _undistort(points: Array, distortion: Array) -> Array:
    scale = 1 + distortion[3:]
    return _distort(points, -distortion[0], -distortion[1:3] / scale, 1 / scale)


def _distort(points: Array, range_bias: float, shift: Array, scale: Array) -> Array:
    """Points in, spherical coordinates out."""
    distance = np.linalg.norm(points, axis=1)
    left_up = points[:, 1:] / distance[:, None] * scale + shift
    forward = np.sqrt(np.maximum(1 - (left_up**2).sum(axis=1), 0))
    spherical = to_spherical(np.column_stack([forward, left_up]))
    spherical[:, 0] = distance + range_bias
    return spherical


def _spread(errors: Array) -> Array:
    return np.maximum(1.4826 * np.median(abs(errors), axis=0), _FINEST_SIGMAS)


def _group_means(rows: Array) -> Array:
    groups = min(len(rows), max(_INDEPENDENT_PAIRS, min(len(rows) // 10, 400)))
    return np.array([group.mean(axis=0) for group in np.array_split(rows, groups)])
