"""A radar's velocity from its Doppler: a standing point in direction u recedes at -(u . v)."""

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler.algebra import (
    Triple,
    cross,
    dot,
    kernel,
    scaled,
    soften,
    solve,
    store,
    triple,
    turned,
)

RADIAL, SIDEWAYS, UPWARD, RANGE, DOPPLER = 0, 3, 6, 9, 10  # the columns of a ray
GATE_SIGMAS = 3.5
CAUCHY_SIGMAS = 1.5
DRAWS = 100


@kernel
def as_rays(points: Array, doppler: Array, mount: Array) -> Array:
    """Each detection's polar axes in the body's axes, its range and its Doppler."""
    rays = np.zeros((len(points), 11))
    for i in range(len(points)):
        point, ray = triple(points[i], 0), rays[i]
        distance, level = np.sqrt(dot(point, point)) + 1e-9, np.hypot(point[0], point[1]) + 1e-9
        radial = turned(mount, scaled(point, 1 / distance))
        sideways = turned(mount, (-point[1] / level, point[0] / level, 0.0))
        store(ray, RADIAL, radial)
        store(ray, SIDEWAYS, sideways)
        store(ray, UPWARD, cross(radial, sideways))
        ray[RANGE], ray[DOPPLER] = distance, doppler[i]
    return rays


@kernel
def _misfit(ray: Array, radars: Array, velocity: Triple) -> tuple[float, float]:
    """The Doppler residual and its variance, to which an error of bearing adds in proportion to speed."""
    radar = radars[0]
    variance = radar.doppler**2 + (radar.azimuth * dot(triple(ray, SIDEWAYS), velocity)) ** 2
    variance += (radar.elevation * dot(triple(ray, UPWARD), velocity)) ** 2
    return ray[DOPPLER] + dot(triple(ray, RADIAL), velocity), variance


@kernel
def standing(rays: Array, radars: Array, velocity: Triple, covariance: Array) -> tuple[Array, int]:
    """Which detections fit the standing world, and how many, for a velocity that is known this well."""
    fits, count, shared = np.zeros(len(rays), np.bool_), 0, 0.004**2 * dot(velocity, velocity)
    for i in range(len(rays)):
        residual, variance = _misfit(rays[i], radars, velocity)
        radial = triple(rays[i], RADIAL)
        fits[i] = residual**2 < GATE_SIGMAS**2 * (variance + shared + dot(radial, turned(covariance, radial)))
        count += fits[i]
    return fits, count


@kernel
def doppler_system(rays: Array, fits: Array, radars: Array, velocity: Triple, doubt: Array) -> Array:
    """(3, 4) normal equations for a change of the velocity, whose covariance so far is `doubt`."""
    system, radar = np.zeros((3, 4)), radars[0]
    for i in range(len(rays)):
        # Leakage between the antennas shows as near points with no Doppler.
        if fits[i] and rays[i, RANGE] >= radar.min_range:
            residual, variance = _misfit(rays[i], radars, velocity)
            radial = triple(rays[i], RADIAL)
            expected = variance + dot(radial, turned(doubt, radial))
            weight = 1 / (variance * (1 + residual**2 / (CAUCHY_SIGMAS**2 * expected)))
            for a in range(3):
                system[a, 3] -= weight * radial[a] * residual
                for b in range(3):
                    system[a, b] += weight * radial[a] * radial[b]
    shared = np.zeros(3)
    for a in range(3):
        shared[a] = radar.shared_speed**2 + radar.shared_share**2 * dot(velocity, velocity)
    soften(system, shared)
    return system


@kernel
def consensus(rays: Array, radars: Array) -> tuple[Triple, Array]:
    """RANSAC, with no prediction. Far points count for more, since the near ones may be one vehicle."""
    best, best_score, certain = (0.0, 0.0, 0.0), -1.0, np.zeros((3, 3))
    count, seed = len(rays), 12345
    for _ in range(DRAWS if count else 0):
        chosen = np.zeros(count, np.bool_)
        for _ in range(2 if radars[0].flat else 3):
            seed = (seed * 1103515245 + 12345) % 2**31
            chosen[(seed >> 8) % count] = True
        velocity, score = _fit(rays, chosen), 0.0
        for i in range(0, count, count // 200 + 1):
            residual, variance = _misfit(rays[i], radars, velocity)
            # The last term keeps an absurd speed from winning by its wide tolerance.
            likelihood = max(
                GATE_SIGMAS**2 - residual**2 / variance - np.log(variance / radars[0].doppler ** 2), 0.0
            )
            score += np.sqrt(rays[i, RANGE]) * likelihood
        if score > best_score:
            best, best_score = velocity, score
    for _ in range(2):
        best = _fit(rays, standing(rays, radars, best, certain)[0])
    return best, standing(rays, radars, best, certain)[0]


@kernel
def _fit(rays: Array, chosen: Array) -> Triple:
    matrix, right = np.zeros((3, 3)), np.zeros((3, 1))
    for a in range(3):
        matrix[a, a] = 1e-5
    for i in range(len(rays)):
        if chosen[i]:
            for a in range(3):
                right[a, 0] -= rays[i, a] * rays[i, DOPPLER]
                for b in range(3):
                    matrix[a, b] += rays[i, a] * rays[i, b]
    solve(matrix, right)
    return right[0, 0], right[1, 0], right[2, 0]
