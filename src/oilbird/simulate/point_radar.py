"""A radar that reports detections: what it picks out of a street, and how it errs."""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array
from oilbird.simulate import scatterers as shapes

_SHADOW_BIN_RAD = np.radians(1.0)
_SHADOW_MARGIN = 1.15  # a wall seen at a slant must not shade itself
_OPAQUE_DB = 20.0
_FLUCTUATION_DB = 4.0
_OUTLIER_SHARE, _OUTLIER_FACTOR = 0.1, 4.0  # unresolved neighbours throw the bearing off
_NEAREST_M = 1.0


@dataclass(frozen=True)
class PointRadarModel:
    """The defaults are those of a corner radar without elevation."""

    period_s: float = 0.075
    max_range_m: float = 90.0
    half_azimuth_deg: float = 60.0
    half_elevation_deg: float = 10.0
    detections: int = 130
    range_sigma_m: float = 0.12
    azimuth_sigma_deg: float = 0.5
    """On the boresight. It grows toward the edges."""
    elevation_sigma_deg: float | None = None
    doppler_sigma_mps: float = 0.05
    clutter: float = 0.08
    """False detections, as a share of the true ones."""
    ghosts: float = 0.05
    """Double bounces, which lie too far away but have the right Doppler."""


IMAGING_RADAR = PointRadarModel(0.1, 120.0, 55.0, 15.0, 400, 0.1, 0.4, 0.8)


def detect(
    model: PointRadarModel,
    rows: Array,
    heights: Array,
    T_world_radar: Array,
    velocity: Array,
    most: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Rows of x, y, z, Doppler and RCS, and the velocity of each in the world, which is NaN for clutter.

    `rows` are scatterers, `heights` their z, and `velocity` is the radar's, in the world.
    """
    offsets = np.column_stack([rows[:, shapes.X : shapes.Y + 1], heights]) - T_world_radar[:3, 3]
    x, y, z = (offsets @ T_world_radar[:3, :3]).T
    ranges, azimuths = np.sqrt(x * x + y * y + z * z), np.arctan2(y, x)
    facing = (offsets[:, :2] * rows[:, shapes.NORMAL_X : shapes.NORMAL_Y + 1]).sum(axis=1) <= 0
    seen = (np.abs(azimuths) < np.radians(model.half_azimuth_deg)) & (
        facing | (rows[:, shapes.ONE_SIDED] == 0)
    )
    seen &= (ranges > _NEAREST_M) & (ranges < model.max_range_m)
    rows, offsets, ranges, azimuths = rows[seen], offsets[seen], ranges[seen], azimuths[seen]
    elevations = np.arcsin(z[seen] / ranges)

    rcs = 10 * np.log10(rows[:, shapes.STRENGTH]) - 35 + rng.normal(0, _FLUCTUATION_DB, len(rows))
    visible = _unshaded(rows, ranges, azimuths) & (np.abs(elevations) < np.radians(model.half_elevation_deg))
    order = np.flatnonzero(visible)[np.argsort((20 * np.log10(ranges) - rcs)[visible], kind="stable")]
    chosen = rng.permutation(order[:most])

    own = np.pad(rows[chosen, shapes.VELOCITY_X : shapes.VELOCITY_Y + 1], ((0, 0), (0, 1)))
    doppler = ((own - velocity) * offsets[chosen]).sum(axis=1) / ranges[chosen]
    truth = np.column_stack([ranges[chosen], azimuths[chosen], elevations[chosen], doppler, rcs[chosen]])
    measured = np.vstack([_disturbed(model, truth, rng), _clutter(model, len(truth), rng)])
    own = np.pad(own, ((0, len(measured) - len(truth)), (0, 0)), constant_values=np.nan)
    return _cartesian(model, measured), own


def _unshaded(rows: Array, ranges: Array, azimuths: Array) -> Array:
    bins = ((azimuths + np.pi) / _SHADOW_BIN_RAD).astype(int)
    opaque = rows[:, shapes.LOSS] >= _OPAQUE_DB
    nearest = np.full(round(2 * np.pi / _SHADOW_BIN_RAD) + 8, np.inf)
    half_widths = rows[:, shapes.WIDTH] / ranges / _SHADOW_BIN_RAD / 2
    for side in range(-3, 4):  # a near patch covers several bins
        covering = opaque & (abs(side) < half_widths + 0.5)
        np.minimum.at(nearest, bins[covering] + side, ranges[covering])
    return ranges < nearest[bins] * _SHADOW_MARGIN + 1


def _disturbed(model: PointRadarModel, truth: Array, rng: np.random.Generator) -> Array:
    count = len(truth)
    sigmas = [model.range_sigma_m, *np.radians([model.azimuth_sigma_deg, model.elevation_sigma_deg or 0])]
    noise = rng.normal(0, [*sigmas, model.doppler_sigma_mps, 0], (count, 5))
    noise[:, 1] /= np.cos(truth[:, 1])
    noise[rng.random(count) < _OUTLIER_SHARE, 1:3] *= _OUTLIER_FACTOR
    noise[:, 0] += (rng.random(count) < model.ghosts) * rng.uniform(2, 20, count)
    return truth + noise


def _clutter(model: PointRadarModel, detections: int, rng: np.random.Generator) -> Array:
    azimuth, elevation = np.radians([model.half_azimuth_deg, model.half_elevation_deg])
    lowest, highest = (2, -azimuth, -elevation, -20, -15), (model.max_range_m, azimuth, elevation, 20, 5)
    return rng.uniform(lowest, highest, (int(model.clutter * detections), 5))


def _cartesian(model: PointRadarModel, measured: Array) -> Array:
    ranges, azimuths, elevations = measured[:, :3].T
    if model.elevation_sigma_deg is None:  # a row of antennas measures the angle to its own axis
        azimuths, elevations = np.arcsin(np.sin(azimuths) * np.cos(elevations)), np.zeros(len(ranges))
    level = ranges * np.cos(elevations)
    points = [level * np.cos(azimuths), level * np.sin(azimuths), ranges * np.sin(elevations)]
    return np.column_stack([*points, measured[:, 3:]])
