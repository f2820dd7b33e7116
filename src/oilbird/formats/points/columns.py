"""From named columns, as each driver and data set spells them, to a scan."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.limits import check_points
from oilbird.geometry import Array
from oilbird.sensors import PointScan

Columns = Mapping[str, Array]

# Compensated velocities are left out on purpose: they are computed from the reference.
_DOPPLER = (
    *("doppler", "doppler_velocity", "v_doppler_mps", "v_doppler", "doppler_mps", "range_rate"),
    *("radial_speed", "radial_velocity", "speed_radial", "v_r", "vr", "velocity", "v"),
)
_STRENGTH = ("rcs", "snr_db", "snr", "power", "amplitude", "intensity")
_ALTOS = ("x", "y", "z", "h", "s", "v")
"""Its driver borrows PCL's colour point: h is Doppler, s is RCS, and v only says which way a target moves."""


@dataclass(frozen=True)
class PointLayout:
    doppler_field: str | None = None
    strength_field: str | None = None
    reversed_doppler: bool = False


def column_names(columns: Array) -> Columns:
    """A structured array as a mapping."""
    return {name: columns[name] for name in columns.dtype.names or ()}


def has_doppler(names: Iterable[str]) -> bool:
    names = tuple(names)
    return has_radial_doppler(names) or bool(_find(names, "vx") and _find(names, "vy"))


def has_radial_doppler(names: Iterable[str]) -> bool:
    return bool(_find(tuple(names), *_DOPPLER))


def point_scan(time_ns: int, radar: str, columns: Columns, layout: PointLayout) -> PointScan:
    """A point that lacks a finite value in any column used is dropped from all of them."""
    names = tuple(columns)
    if names == _ALTOS:
        layout = replace(
            layout, doppler_field=layout.doppler_field or "h", strength_field=layout.strength_field or "s"
        )

    def column(*spellings: str) -> Array | None:
        name = _find(names, *spellings)
        if name is None:
            return None
        values = np.asarray(columns[name], float)
        return np.radians(values) if "deg" in name.lower() or "°" in name else values

    def missing(what: str, remedy: str) -> InputError:
        return InputError(f"there is no {what} among the fields {', '.join(names)}; {remedy}")

    x, y, z = column("x"), column("y"), column("z")
    if x is None or y is None:
        ranges, azimuths = column("range"), column("azimuth", "azimuth_angle")
        if ranges is None or azimuths is None:
            raise missing("position", "name them x, y and z, or range, azimuth and elevation")
        elevations = column("elevation", "elevation_angle")
        if elevations is not None:
            ranges, z = ranges * np.cos(elevations), ranges * np.sin(elevations)
        x, y = ranges * np.cos(azimuths), ranges * np.sin(azimuths)
    check_points("a scan", len(x))
    points = np.column_stack([x, y, np.zeros(len(x)) if z is None else z])

    doppler = column(layout.doppler_field) if layout.doppler_field else column(*_DOPPLER)
    if doppler is None:
        vx, vy = column("vx"), column("vy")
        if layout.doppler_field or vx is None or vy is None:
            raise missing(layout.doppler_field or "Doppler", "name one as doppler_field in a rig file")
        doppler = (x * vx + y * vy) / np.maximum(np.hypot(x, y), 1e-9)
    strength = column(layout.strength_field) if layout.strength_field else column(*_STRENGTH)
    if layout.strength_field and strength is None:
        raise missing(layout.strength_field, "correct strength_field in the rig file")

    if strength is not None and not np.isfinite(strength).any():
        strength = None
    kept = np.isfinite(points).all(axis=1) & np.isfinite(doppler) & points.any(axis=1)
    if strength is not None:
        kept &= np.isfinite(strength)
        strength = strength[kept]
    sign = -1.0 if layout.reversed_doppler else 1.0
    return PointScan(time_ns, points[kept], sign * doppler[kept], strength, radar)


@lru_cache(maxsize=256)
def _find(names: tuple[str, ...], *spellings: str) -> str | None:
    by_key = {_key(name): name for name in reversed(names)}
    return next((by_key[key] for key in map(_key, spellings) if key in by_key), None)


def _key(name: str) -> str:
    return re.sub(r"\s*[\[(].*|_(m|deg|rad|dbsm)$", "", name.strip().lower()).replace(" ", "_")
