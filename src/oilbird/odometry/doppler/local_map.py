"""Landmarks near the vehicle, in a grid that wraps around and fades with the distance driven.

A detection's score is the logarithm of the landmarks' density under its own polar noise. No landmark is
picked as its match, so a wall holds it only across, and a point that meets nothing adds nothing.
"""

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler.algebra import (
    Triple,
    cross,
    dot,
    kernel,
    plus,
    scaled,
    soften,
    store,
    triple,
    turned,
)
from oilbird.odometry.doppler.velocity import RADIAL, RANGE, SIDEWAYS, UPWARD

CELLS, SLOTS = 128, 12
WEIGHT, STRENGTH, SEEN_AT = 3, 4, 5  # the columns of a landmark, after x, y and z
COUNT, FADED_AT = 0, 1  # the columns of a cell
CELL_M, MEMORY_M, MERGE_M, ODOMETER_M = range(4)  # the grid's own numbers
MOST_POINTS = 400
BOTH_NOISY = 1.4  # the landmark is about as uncertain as the detection
ACROSS = 0.7  # in its place across the beam, where a wide kernel lets mirror images pull
FLOOR = 3.0  # the density at which a match is half believed
LEAST_CURVATURE, REACH_SIGMAS = 0.2, 3.2
FORGOTTEN = 0.05


def empty_grid(cell_m: float, memory_m: float, merge_m: float) -> tuple[Array, Array, Array]:
    """Landmarks, cells and the grid's numbers."""
    return np.zeros((CELLS**2, SLOTS, 6)), np.zeros((CELLS**2, 2)), np.array([cell_m, memory_m, merge_m, 0.0])


@kernel
def _line(metres: float, cell_m: float) -> int:
    return int(np.floor(metres / cell_m))


@kernel
def _cell(column: int, row: int) -> int:
    return (column & (CELLS - 1)) * CELLS + (row & (CELLS - 1))


@kernel
def _fade(landmarks: Array, cells: Array, grid: Array, cell: int) -> None:
    """Lazily, and in coarse steps."""
    age = (grid[ODOMETER_M] - cells[cell, FADED_AT]) / grid[MEMORY_M]
    if age > 0.1:
        factor, kept = np.exp(-age), 0
        for slot in range(int(cells[cell, COUNT])):
            landmarks[cell, slot, WEIGHT] *= factor
            if landmarks[cell, slot, WEIGHT] > FORGOTTEN:
                for column in range(6):
                    landmarks[cell, kept, column] = landmarks[cell, slot, column]
                kept += 1
        cells[cell, COUNT], cells[cell, FADED_AT] = kept, grid[ODOMETER_M]


@kernel
def _neighbours(
    landmarks: Array, cells: Array, grid: Array, place: Triple, axes: tuple[Triple, Triple, Triple]
) -> tuple[float, ...]:
    """The weight of the landmarks around a place, with their first and second moments along scaled axes."""
    cell_m, spread_x, spread_y = grid[CELL_M], 0.0, 0.0
    for axis in axes:
        variance = 1 / (dot(axis, axis) + 1e-30)
        spread_x, spread_y = spread_x + (axis[0] * variance) ** 2, spread_y + (axis[1] * variance) ** 2
    reach_x, reach_y = (
        min(REACH_SIGMAS * np.sqrt(spread_x), cell_m),
        min(REACH_SIGMAS * np.sqrt(spread_y), cell_m),
    )
    total, r, s, u, rr, rs, ss, uu = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for column in range(_line(place[0] - reach_x, cell_m), _line(place[0] + reach_x, cell_m) + 1):
        for row in range(_line(place[1] - reach_y, cell_m), _line(place[1] + reach_y, cell_m) + 1):
            cell = _cell(column, row)
            age = (grid[ODOMETER_M] - cells[cell, FADED_AT]) / grid[MEMORY_M]
            for slot in range(int(cells[cell, COUNT])):
                landmark = landmarks[cell, slot, 0], landmarks[cell, slot, 1], landmarks[cell, slot, 2]
                offset = plus(landmark, place, -1.0)
                a, b, c = dot(offset, axes[0]), dot(offset, axes[1]), dot(offset, axes[2])
                squared = a * a + b * b + c * c
                if squared < REACH_SIGMAS**2:
                    k = landmarks[cell, slot, WEIGHT] * np.exp(-squared / 2 - age)
                    total, r, s, u = total + k, r + k * a, s + k * b, u + k * c
                    rr, rs, ss, uu = rr + k * a * a, rs + k * a * b, ss + k * b * b, uu + k * c * c
    return total, r, s, u, rr, rs, ss, uu


@kernel
def map_system(
    landmarks: Array,
    cells: Array,
    grid: Array,
    rays: Array,
    fits: Array,
    weights: Array,
    radars: Array,
    R: Array,
    origin: Triple,
) -> tuple[Array, float]:
    """(6, 7) normal equations for moving the radar along and about the body's axes, and the points matched.

    `R` turns the body's axes into the map's, and `origin` is the radar's place in the map.
    """
    radar, cell_m = radars[0], grid[CELL_M]
    system, jacobian, matched = np.zeros((6, 7)), np.zeros((3, 6)), 0.0
    for i in range(0, len(rays), len(rays) // MOST_POINTS + 1):
        distance = rays[i, RANGE]
        if not (fits[i] and radar.min_range <= distance < CELLS * cell_m / 2):
            continue
        # The detection's polar axes, in units of its noise.
        across = ACROSS * np.sqrt(radar.range**2 + (radar.azimuth * distance) ** 2)
        height = BOTH_NOISY * np.sqrt(radar.range**2 + (radar.elevation * distance) ** 2)
        ray = rays[i]
        radial = scaled(triple(ray, RADIAL), 1 / (BOTH_NOISY * radar.range))
        sideways = scaled(triple(ray, SIDEWAYS), 1 / min(across, cell_m / 2))
        upward = scaled(triple(ray, UPWARD), (not radar.flat) / height)
        arm = scaled(triple(ray, RADIAL), distance)
        place = plus(origin, turned(R, arm), 1.0)
        axes = turned(R, radial), turned(R, sideways), turned(R, upward)
        total, r, s, u, rr, rs, ss, uu = _neighbours(landmarks, cells, grid, place, axes)
        if total < 1e-3:
            continue
        belief = total / (total + FLOOR)
        matched += belief

        # The landmarks' own spread flattens the score.
        r, s, u = r / total, s / total, u / total
        h_rr, h_rs, h_ss = 1 - rr / total + r * r, r * s - rs / total, 1 - ss / total + s * s
        lift = max(LEAST_CURVATURE - (h_rr + h_ss) / 2 + np.sqrt((h_rr - h_ss) ** 2 / 4 + h_rs**2), 0.0)
        h_rr, h_ss, h_uu = h_rr + lift, h_ss + lift, max(1 - uu / total + u * u, LEAST_CURVATURE)
        for row in range(3):
            axis = (radial, sideways, upward)[row]
            jacobian[row, 0], jacobian[row, 1], jacobian[row, 2] = axis
            jacobian[row, 3], jacobian[row, 4], jacobian[row, 5] = cross(arm, axis)
        weight = belief * radar.map_weight * weights[i] / (1 + (radar.near / distance) ** 2)
        for m in range(6):
            j_r, j_s, j_u = weight * jacobian[0, m], weight * jacobian[1, m], weight * jacobian[2, m]
            system[m, 6] += j_r * r + j_s * s + j_u * u
            j_r, j_s, j_u = j_r * h_rr + j_s * h_rs, j_r * h_rs + j_s * h_ss, j_u * h_uu
            for n in range(6):
                system[m, n] += j_r * jacobian[0, n] + j_s * jacobian[1, n] + j_u * jacobian[2, n]
    shared = np.zeros(6)
    for m in range(3):
        shared[m], shared[3 + m] = radar.shared_position**2, radar.shared_angle**2
    soften(system, shared)
    return system, matched


@kernel
def insert(landmarks: Array, cells: Array, grid: Array, points: Array, weight: float) -> None:
    """Each row of x, y, z, weight and strength joins the nearest landmark, or replaces the weakest."""
    for i in range(len(points)):
        point = triple(points[i], 0)
        cell = _cell(_line(point[0], grid[CELL_M]), _line(point[1], grid[CELL_M]))
        _fade(landmarks, cells, grid, cell)
        count, nearest, weakest, least = int(cells[cell, COUNT]), -1, 0, grid[MERGE_M] ** 2
        for slot in range(count):
            offset = plus(triple(landmarks[cell, slot], 0), point, -1.0)
            squared = offset[0] ** 2 + offset[1] ** 2 + (offset[2] / 2) ** 2
            if squared < least:
                nearest, least = slot, squared
            if landmarks[cell, slot, WEIGHT] < landmarks[cell, weakest, WEIGHT]:
                weakest = slot
        if nearest < 0:
            nearest = count if count < SLOTS else weakest
            landmarks[cell, nearest, WEIGHT], cells[cell, COUNT] = 0.0, min(count + 1, SLOTS)
        landmark = landmarks[cell, nearest]
        landmark[WEIGHT] += weight * points[i, WEIGHT]
        share = weight * points[i, WEIGHT] / landmark[WEIGHT]
        store(landmark, 0, plus(scaled(triple(landmark, 0), 1 - share), point, share))
        landmark[STRENGTH] += share * (points[i, STRENGTH] - landmark[STRENGTH])
        landmark[SEEN_AT] = grid[ODOMETER_M]


@kernel
def seen_since(landmarks: Array, cells: Array, odometer_m: float) -> Array:
    found, count = np.empty((len(cells) * SLOTS, 6)), 0
    for cell in range(len(cells)):
        for slot in range(int(cells[cell, COUNT])):
            if landmarks[cell, slot, SEEN_AT] >= odometer_m:
                for column in range(6):
                    found[count, column] = landmarks[cell, slot, column]
                count += 1
    return found[:count]
